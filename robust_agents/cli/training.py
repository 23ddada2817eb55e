"""Commands that train: one agent, an experiment, several recipes, or a policy that fails."""

import itertools
from importlib import resources
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

import robust_agents
from robust_agents.cli import terminal
from robust_agents.cli.playing import PLOT
from robust_agents.cli.subjects import OnePolicy
from robust_agents.cli.terminal import Env, Overwrite
from robust_gym import DomainRandomization
from robust_gym.core.files import write_text
from robust_gym.core.run_folder import run_folder, writing

LEARNING, TABLE, POLICY = "learning.png", "table.tex", "policy.zip"

Agent = Annotated[str, typer.Argument(help="One of ours, one of SB3's, or package:Class.")]
Steps = Annotated[int, typer.Option("--steps", min=1, help="Env steps to train for.")]
SettingTexts = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="An argument of the agent.")
]
Processes = Annotated[
    int, typer.Option("--jobs", "--n-jobs", help="Processes; -1 for one per core.")
]
Resumable = Annotated[Path, typer.Option(help="A folder; resumable.")]
Redo = Annotated[bool, typer.Option("--overwrite", help="Redo finished runs, and replace files.")]


def train(
    agent: Agent,
    env: Env,
    steps: Steps = 50_000,
    output: Annotated[Path, typer.Option(help="Where to save the model.")] = Path("model.zip"),
    settings: SettingTexts = None,
    param: terminal.ParamTexts = None,
    randomize: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=LOW,HIGH", help="Draw a parameter at each reset."),
    ] = None,
    seed: terminal.Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Train an agent and save it. Ctrl-C saves what it has learned so far."""
    from robust_agents._saving import save_atomically
    from robust_agents.experiments.building import env_factory, make_model, own_lanes
    from robust_agents.sb3.loading import agent_class

    output = output if output.suffix else output.with_name(f"{output.name}.zip")
    cls, arguments = agent_class(agent), terminal.values("--set", settings)
    world = env_factory(env, terminal.values("--param", param))()
    if randomize:
        world = DomainRandomization(world, terminal.number_lists("--randomize", randomize))
    lanes = None if param or randomize else own_lanes(cls, env, arguments)
    model = make_model(cls, lanes or world, arguments, seed)
    try:
        with writing(output, overwrite) as draft:
            model.learn(steps, progress_bar=True)
            save_atomically(model, draft)
    except (KeyboardInterrupt, FileExistsError):  # the second, if a file came as it trained
        if model.num_timesteps:
            output = _unused(output.with_stem(f"{output.stem}-interrupted-{model.num_timesteps}"))
            save_atomically(model, output)
            print(f"Interrupted. Saved {output}")
        raise
    print(f"Saved {output}")


def _unused(path: Path) -> Path:
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(each for each in itertools.chain([path], numbered) if not each.exists())


def run(
    experiment: Annotated[Path, typer.Argument(help="A TOML file.")],
    output: Annotated[
        Path | None, typer.Option(help="The folder for results; runs/<file name> by default.")
    ] = None,
    task: Annotated[list[str] | None, typer.Option(help="Run only this task.")] = None,
    jobs: Processes = 1,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    overwrite: Redo = False,
) -> None:
    """Train and sweep agents x settings x seeds. Running it again does only what is missing."""
    from robust_agents.experiments.spec import read_experiment

    output, spec = output or Path("runs") / experiment.stem, read_experiment(experiment)
    extras = [PLOT, *[LEARNING] * bool(spec.sweep.every), *[TABLE] * bool(spec.tasks)]
    with run_folder(output, "experiment", overwrite, inputs=[experiment]) as folder:
        folder.claim(*extras, rebuild=True)
        report = robust_agents.run_experiment(
            experiment, folder, tasks=task, n_jobs=jobs, scheduler=scheduler, overwrite=overwrite
        )
        terminal.show_report(report)
        report.plot(folder.drafts / PLOT)
        if LEARNING in extras:
            report.plot_learning(folder.drafts / LEARNING)
        if TABLE in extras:
            write_text(folder.drafts / TABLE, report.to_latex())
    print(f"Saved the models, the report and {', '.join(extras)} in {output}")
    failed = report.settings["failed"]
    if failed:
        raise ValueError("\n  ".join(["The report leaves out these failed runs:", *failed]))


def benchmark(
    output: Annotated[Path, typer.Argument(help="Where to write it.")] = Path("benchmark.toml"),
    overwrite: Overwrite = False,
) -> None:
    """Write the benchmark's experiment file, to add an agent of your own to."""
    shipped = resources.files("robust_agents.experiments") / "benchmark.toml"
    with writing(output, overwrite) as draft:
        draft.write_bytes(shipped.read_bytes())
    print(f"Saved {output}. Add an [agents.mine] table, then: robust-gym run {output} --task NAME")


class HardenOptions(NamedTuple):
    total_timesteps: Steps = 200_000
    seeds: Annotated[int, typer.Option(help="Runs for each recipe.")] = 2
    tolerance: Annotated[float, typer.Option(help="The nominal loss allowed, as a share.")] = 0.05
    worlds: Annotated[int, typer.Option(help="Shifted worlds to choose on.")] = 120
    n_jobs: Processes = 1
    overwrite: Redo = False


def harden(
    agent: Agent,
    env: Env,
    ranges: terminal.Ranges,
    own: HardenOptions,
    output: Resumable = Path("hardened"),
    settings: SettingTexts = None,
) -> None:
    """Try several ways to train, and save the policy that lasts best as policy.zip."""
    options = own._asdict()
    options["settings"] = terminal.values("--set", settings)
    with run_folder(output, "harden", own.overwrite) as folder:
        folder.claim(POLICY, rebuild=True)
        result = robust_agents.harden(agent, env, ranges.read(), output=folder, **options)
        result.policy.save(folder.drafts / POLICY)
    print(f"{result}\nSaved {output / POLICY}")


class RepairOptions(NamedTuple):
    require: terminal.RequireTexts = None
    total_timesteps: Steps = 2_000_000
    tolerance: Annotated[
        float, typer.Option(help="The share by which its nominal behaviour may worsen.")
    ] = 0.15
    episodes: Annotated[int, typer.Option(help="The comparison's budget for each policy.")] = 1400
    output: Resumable = Path("out")
    max_episode_steps: terminal.TimeLimit = None
    seed: terminal.Seed = 0
    n_jobs: Annotated[int, typer.Option("--jobs", "--n-jobs", help="Cores; -1 for all.")] = -1
    overwrite: Overwrite = False


def repair(given: OnePolicy, ranges: terminal.Ranges, own: RepairOptions) -> None:
    """Train a policy further where it fails. Exits with 0 if it got better, and with 3 if not."""
    subject = given.open()
    ((original,),) = subject.policies.values()
    fixed = robust_agents.repair(original, subject.env, ranges.read(), **own._asdict())
    print(fixed)
    if not fixed.improved:
        raise typer.Exit(terminal.NO)
