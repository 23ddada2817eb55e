"""The command that repairs a policy."""

from pathlib import Path
from typing import Annotated

import typer

from robust_agents.cli import terminal
from robust_agents.cli.policies import Loader, PolicyName
from robust_agents.cli.subjects import RobotFiles
from robust_agents.cli.terminal import (
    Env,
    Overwrite,
    RangesFile,
    RangeTexts,
    RequireTexts,
    Seed,
    TimeLimit,
)

NOT_IMPROVED = 3  # the exit status; errors have 1 and 2


def repair(
    env: Env,
    loader: Loader,
    files: RobotFiles,
    policy: PolicyName = None,
    ranges: RangeTexts = None,
    ranges_file: RangesFile = None,
    require: RequireTexts = None,
    steps: terminal.Steps = 2_000_000,
    tolerance: Annotated[
        float, typer.Option(help="The share by which its nominal behaviour may worsen.")
    ] = 0.15,
    episodes: Annotated[int, typer.Option(help="The comparison's budget for each policy.")] = 1400,
    output: Annotated[Path, typer.Option(help="A folder; resumable.")] = Path("out"),
    max_episode_steps: TimeLimit = None,
    seed: Seed = 0,
    jobs: Annotated[int, typer.Option("--jobs", "--n-jobs", help="Cores; -1 for all.")] = -1,
    overwrite: Overwrite = False,
) -> None:
    """Train a policy further where it fails. Exits with 0 if it got better, and with 3 if not."""
    import robust_agents

    subject = files.open(env, policy, loader)
    ((original,),) = subject.policies.values()
    fixed = robust_agents.repair(
        original,
        subject.env,
        terminal.ranges(ranges, ranges_file),
        require or None,
        steps,
        output,
        seed,
        tolerance=tolerance,
        episodes=episodes,
        n_jobs=jobs,
        max_episode_steps=max_episode_steps,
        overwrite=overwrite,
    )
    print(fixed)
    if not fixed.improved:
        raise typer.Exit(NOT_IMPROVED)
