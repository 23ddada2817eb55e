"""Commands that run experiments."""

from importlib import resources
from pathlib import Path
from typing import Annotated

import typer

from robust_agents.cli import terminal
from robust_agents.cli.terminal import (
    Agent,
    Env,
    Overwrite,
    Processes,
    RangesFile,
    RangeTexts,
    SettingTexts,
    Steps,
)
from robust_gym.core.files import claimed, write_bytes, write_text

Redo = Annotated[bool, typer.Option("--overwrite", help="Redo finished runs, and replace files.")]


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
    from robust_agents.experiments.ownership import LEARNING, PLOT, TABLE, claim_extras
    from robust_agents.experiments.running import run_experiment
    from robust_agents.experiments.spec import read_experiment

    output = output or Path("runs") / experiment.stem
    spec = read_experiment(experiment)
    extras = [PLOT, *[LEARNING] * bool(spec.sweep.every), *[TABLE] * bool(spec.tasks)]
    ledger = claim_extras(output, extras, overwrite)
    report = run_experiment(
        experiment, output, tasks=task, n_jobs=jobs, scheduler=scheduler, overwrite=overwrite
    )
    terminal.show_report(report)
    with ledger.writing(PLOT) as scratch:
        report.plot(scratch)
    print(f"Saved the models, the report and {PLOT} in {output}")
    if LEARNING in extras:
        with ledger.writing(LEARNING) as scratch:
            report.plot_learning(scratch)
        print(f"Saved {output / LEARNING}")
    if TABLE in extras:
        with ledger.writing(TABLE) as scratch:
            write_text(scratch, report.to_latex())
        print(f"Saved {output / TABLE}")
    if failed := report.settings["failed"]:
        raise ValueError("\n  ".join(["The report leaves out these failed runs:", *failed]))


def benchmark(
    output: Annotated[Path, typer.Argument(help="Where to write it.")] = Path("benchmark.toml"),
    overwrite: Overwrite = False,
) -> None:
    """Write the benchmark's experiment file, to add an agent of your own to."""
    shipped = resources.files("robust_agents.experiments") / "benchmark.toml"
    with claimed(output, overwrite):
        write_bytes(output, shipped.read_bytes())
    print(f"Saved {output}. Add an [agents.mine] table, then: robust-gym run {output} --task NAME")


def harden(
    agent: Agent,
    env: Env,
    ranges: RangeTexts = None,
    ranges_file: RangesFile = None,
    steps: Steps = 200_000,
    output: Annotated[Path, typer.Option(help="A folder; resumable.")] = Path("hardened"),
    settings: SettingTexts = None,
    seeds: Annotated[int, typer.Option(help="Runs for each recipe.")] = 2,
    tolerance: Annotated[float, typer.Option(help="The nominal loss allowed, as a share.")] = 0.05,
    worlds: Annotated[int, typer.Option(help="Shifted worlds to choose on.")] = 120,
    jobs: Processes = 1,
    overwrite: Redo = False,
) -> None:
    """Try several ways to train, and save the policy that lasts best as policy.zip."""
    import robust_agents
    from robust_agents.experiments.ownership import POLICY, claim_extras

    ledger = claim_extras(output, [POLICY], overwrite)
    result = robust_agents.harden(
        agent,
        env,
        terminal.ranges(ranges, ranges_file),
        total_timesteps=steps,
        output=output,
        settings=terminal.values("--set", settings),
        seeds=seeds,
        tolerance=tolerance,
        worlds=worlds,
        n_jobs=jobs,
        overwrite=overwrite,
    )
    with ledger.writing(POLICY) as scratch:
        result.policy.save(scratch)
    print(f"{result}\nSaved {output / POLICY}")
