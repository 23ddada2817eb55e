"""Commands that make or use saved models."""

import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import gymnasium as gym
import typer

from robust_agents.cli import terminal
from robust_agents.cli.policies import Loader, Policies, PolicyName
from robust_agents.cli.subjects import RobotFiles, Subject
from robust_agents.cli.terminal import (
    Deterministic,
    Env,
    Overwrite,
    ParamTexts,
    Seed,
    TimeLimit,
    Workers,
)
from robust_gym import DomainRandomization
from robust_gym.core.files import claimed

if TYPE_CHECKING:
    from robust_gym.evaluation.simulator import Options


def train(
    agent: terminal.Agent,
    env: Env,
    steps: terminal.Steps = 50_000,
    output: Annotated[Path, typer.Option(help="Where to save the model.")] = Path("model.zip"),
    settings: terminal.SettingTexts = None,
    param: ParamTexts = None,
    randomize: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=LOW,HIGH", help="Draw a parameter at each reset."),
    ] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Train an agent and save it. Ctrl-C saves what it has learned so far."""
    from robust_agents._saving import save_atomically
    from robust_agents.experiments.building import env_factory, make_model
    from robust_agents.sb3.loading import agent_class

    output = output if output.suffix else output.with_name(f"{output.name}.zip")
    world = env_factory(env, terminal.values("--param", param))()
    ranges = terminal.number_lists("--randomize", randomize)
    if ranges:
        world = DomainRandomization(world, ranges)
    with claimed(output, overwrite):
        model = make_model(agent_class(agent), world, terminal.values("--set", settings), seed)
        try:
            model.learn(steps, progress_bar=True)
        except KeyboardInterrupt:
            output = _unused(output.with_stem(f"{output.stem}-interrupted-{model.num_timesteps}"))
            save_atomically(model, output)
            print(f"Interrupted. Saved {output}")
            raise
        save_atomically(model, output)
    print(f"Saved {output}")


def _unused(path: Path) -> Path:
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(each for each in itertools.chain([path], numbered) if not each.exists())


def sweep(
    env: Env,
    loader: Loader,
    files: RobotFiles,
    grid: Annotated[list[str], typer.Option(metavar="NAME=A,B,C", help="A parameter's levels.")],
    policies: Policies = None,
    episodes: Annotated[int, typer.Option(help="Episodes for each model in each world.")] = 100,
    threshold: Annotated[
        float | None, typer.Option(help="The return that passes: the env's own, or an audit's.")
    ] = None,
    require: terminal.RequireTexts = None,
    output: Annotated[
        Path | None, typer.Option(help="A folder for the report and plot; resumable.")
    ] = None,
    cross: Annotated[bool, typer.Option("--cross", help="Every combination of levels.")] = False,
    deterministic: Deterministic = True,
    max_episode_steps: TimeLimit = None,
    seed: Seed = 0,
    jobs: Workers = None,
    overwrite: Overwrite = False,
) -> None:
    """Stress-test policies, and print their returns and breaking points."""
    import robust_gym
    from robust_gym.evaluation import requirements
    from robust_gym.evaluation.simulator import Options

    if require and threshold is not None:
        raise ValueError("Give one of --threshold and --require")
    columns = [rule.column for rule in requirements.parse(require or None)]
    levels = terminal.number_lists("--grid", grid)
    if output and (output / "robustness.png").exists() and not overwrite:
        raise FileExistsError(f"{output} holds a picture. Choose another folder, or overwrite it.")
    subject = files.open(env, policies, loader)
    report = robust_gym.sweep(
        subject.policies,
        subject.env,
        levels,
        episodes=episodes,
        seed=seed,
        deterministic=deterministic,
        n_jobs=subject.n_jobs(jobs),
        cross=cross,
        info_keys=requirements.info_keys_for(columns),
        max_episode_steps=max_episode_steps,
        output=output,
        overwrite=overwrite,
    )
    terminal.show_report(report)
    require = require or (report.settings.get("require") if threshold is None else None)
    if threshold is None and not require:
        options = Options(
            deterministic=deterministic,
            n_jobs=subject.n_jobs(jobs),
            max_episode_steps=max_episode_steps,
        )
        threshold = _threshold_for(subject, seed, options)
    if output:
        report.plot(output / "robustness.png", threshold=threshold)
        print(f"Saved the report and robustness.png in {output}")
    if require:
        requirements.met_in(report.episodes, requirements.parse(require))  # are they its columns?
        print(f"\nBreaking points, where most episodes break {' or '.join(require)}:")
    elif threshold is None:
        return
    else:
        print(f"\nBreaking points, where the mean return falls below {threshold:.5g}:")
    try:
        terminal.show(report.breaking_point(threshold, require=require))
    except ValueError as error:  # the sweep itself has succeeded
        print(f"None: {error}")


def _threshold_for(subject: Subject, seed: int, options: "Options") -> float | None:
    """The one that the env registers, or else an audit's default. If there is none, it says why."""
    from robust_gym.analysis.methods.baseline import default_threshold

    if isinstance(subject.env, str) and options.max_episode_steps is None:
        own = gym.spec(subject.env.rpartition(":")[2]).reward_threshold
        if own is not None:
            return own
    try:
        return default_threshold(subject.policies, subject.env, seed, options)
    except ValueError as error:  # the sweep itself has succeeded
        print(f"\nThere are no breaking points. {error}")
        return None


def record(
    env: Env,
    loader: Loader,
    files: RobotFiles,
    shift: Annotated[list[str], typer.Option(metavar="NAME=VALUE", help="The shifted world.")],
    policy: PolicyName = None,
    output: Annotated[Path, typer.Option(help="Where to save the GIF.")] = Path("policy.gif"),
    steps: Annotated[int, typer.Option(min=1, max=2000, help="The most steps to show.")] = 500,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Write a GIF of a policy in the nominal and a shifted world, side by side."""
    import robust_gym

    values = terminal.values("--shift", shift)
    subject = files.open(env, policy, loader)
    robust_gym.record(
        subject.policies, subject.env, values, output, steps=steps, seed=seed, overwrite=overwrite
    )
    print(f"Saved {output}")
