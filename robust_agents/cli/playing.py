"""Commands that play policies in the worlds that a user names."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import gymnasium as gym
import typer

import robust_gym
from robust_agents.cli import terminal
from robust_agents.cli.subjects import Loader, OnePolicy, Policies, RobotFiles, Subject
from robust_agents.cli.terminal import Overwrite, Playing
from robust_gym.core.run_folder import run_beside, run_folder

PLOT = "robustness.png"


def sweep(
    env: terminal.Env,
    loader: Loader,
    files: RobotFiles,
    playing: Playing,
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
    jobs: terminal.Workers = None,
    scheduler: terminal.Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Stress-test policies, and print their returns and breaking points."""
    from robust_gym.evaluation import requirements

    if require and threshold is not None:
        raise ValueError("Give one of --threshold and --require")
    columns = [rule.column for rule in requirements.parse(require)]
    levels = terminal.number_lists("--grid", grid)
    subject = files.open(env, policies or [], loader)
    with run_folder(output, "sweep", overwrite) if output else nullcontext() as folder:
        if folder:
            folder.claim(PLOT)
        report = robust_gym.sweep(
            subject.policies,
            subject.env,
            levels,
            episodes=episodes,
            n_jobs=subject.n_jobs(jobs),
            scheduler=scheduler,
            cross=cross,
            info_keys=requirements.info_keys_for(columns),
            output=folder,
            **playing._asdict(),
        )
        terminal.show_report(report)
        require = require or (report.settings.get("require") if threshold is None else None)
        if threshold is None and not require:
            threshold = _threshold_for(subject, playing, subject.n_jobs(jobs))
        if folder:
            report.plot(folder.drafts / PLOT, threshold=threshold)
    if output:
        print(f"Saved the report and {PLOT} in {output}")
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


def _threshold_for(subject: Subject, playing: Playing, n_jobs: int) -> float | None:
    """The one that the env registers, or else an audit's default. If there is none, it says why."""
    from robust_gym.analysis.methods.baseline import default_threshold
    from robust_gym.evaluation.simulator import Options

    if isinstance(subject.env, str) and playing.max_episode_steps is None:
        own = gym.spec(subject.env.rpartition(":")[2]).reward_threshold
        if own is not None:
            return own
    options = Options(
        deterministic=playing.deterministic,
        n_jobs=n_jobs,
        max_episode_steps=playing.max_episode_steps,
    )
    try:
        return default_threshold(subject.policies, subject.env, playing.seed, options)
    except ValueError as error:  # the sweep itself has succeeded
        print(f"\nThere are no breaking points. {error}")
        return None


def record(
    given: OnePolicy,
    shift: Annotated[list[str], typer.Option(metavar="NAME=VALUE", help="The shifted world.")],
    output: Annotated[Path, typer.Option(help="Where to save the GIF.")] = Path("policy.gif"),
    steps: Annotated[int, typer.Option(min=1, max=2000, help="The most steps to show.")] = 500,
    seed: terminal.Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Write a GIF of a policy in the nominal and a shifted world, side by side."""
    values, subject = terminal.values("--shift", shift), given.open(output)
    robust_gym.record(
        subject.policies, subject.env, values, output, steps=steps, seed=seed, overwrite=overwrite
    )
    print(f"Saved {output}")


def replay(
    given: OnePolicy,
    playing: Playing,
    param: terminal.ParamTexts = None,
    film: Annotated[Path | None, typer.Option(help="A GIF to write.")] = None,
    trace: Annotated[Path | None, typer.Option(help="A CSV to write, with every step.")] = None,
    view: Annotated[bool, typer.Option("--view", help="Show a robot in MuJoCo's viewer.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Play one episode again, and print how it went."""
    from robust_gym.evaluation.report.storage import write_table

    values, subject = terminal.values("--param", param), given.open(trace, film)
    run = robust_gym.replay(subject.policies, subject.env, values, **playing._asdict())
    print(run)
    if trace or film:
        with run_beside(*filter(None, [trace, film]), overwrite=overwrite) as folder:
            if trace:
                write_table(run.trace, folder.drafts / trace.name)
            if film:
                run.save(folder.drafts / film.name)
    if view:
        run.view()
