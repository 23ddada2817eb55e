"""Commands that say whether a policy may ship, and show why not."""

from pathlib import Path
from typing import Annotated

import typer

import robust_gym
from robust_agents.cli import terminal
from robust_agents.cli.analysis import Confidence, FailureRate, Result, Shared
from robust_agents.cli.policies import Loader, Policies, PolicyName, name_and_source
from robust_agents.cli.subjects import RobotFiles
from robust_agents.cli.terminal import (
    Deterministic,
    Env,
    Overwrite,
    ParamTexts,
    RequireTexts,
    Seed,
    TimeLimit,
)
from robust_gym.core.files import claimed

STATUS = {"worse": 3, "mixed": 3, "undecided": 4}  # errors have 1 and 2

AuditThreshold = Annotated[
    float | None,
    typer.Option(help="What passes; by default a fifth of the way to a random policy's mean."),
]
TotalEpisodes = Annotated[int, typer.Option(help="The whole budget of each policy.")]
Page = Annotated[Path, typer.Option(help="The page; resumable.")]
Summary = Annotated[Path | None, typer.Option(help="A file for the first screen, as Markdown.")]


def audit(
    env: Env,
    loader: Loader,
    files: RobotFiles,
    shared: Shared,
    policies: Policies = None,
    threshold: AuditThreshold = None,
    require: RequireTexts = None,
    failure_rate: FailureRate = 0.05,
    confidence: Confidence = 0.95,
    episodes: TotalEpisodes = 8000,
    output: Page = Path("audit.html"),
    summary: Summary = None,
    overwrite: Overwrite = False,
) -> None:
    """Write one page: a verdict, each parameter's limits, and the nearest failure."""
    subject = files.open(env, policies, loader)
    found = robust_gym.audit(
        subject.policies,
        **shared.arguments(subject),
        threshold=threshold,
        require=require or None,
        failure_rate=failure_rate,
        confidence=confidence,
        episodes=episodes,
        output=output,
        summary=summary,
        overwrite=overwrite,
    )
    _show(found, shared, output)


def compare(
    env: Env,
    old: Annotated[str, typer.Argument(help="The policy in use.")],
    new: Annotated[str, typer.Argument(help="The one that would replace it.")],
    loader: Loader,
    files: RobotFiles,
    shared: Shared,
    threshold: AuditThreshold = None,
    require: RequireTexts = None,
    episodes: TotalEpisodes = 2000,
    margin: Annotated[float, typer.Option(help="Failure rates this close are the same.")] = 0.02,
    confidence: Confidence = 0.95,
    output: Page = Path("compare.html"),
    summary: Summary = None,
    overwrite: Overwrite = False,
) -> None:
    """Is the new policy worse anywhere? Exits with 3 if so, with 4 if undecided, and else 0."""
    named = [f"old={name_and_source(old)[1]}", f"new={name_and_source(new)[1]}"]
    subject = files.open(env, named, loader)
    change = robust_gym.compare(
        subject.policies["old"],
        subject.policies["new"],
        **shared.arguments(subject),
        threshold=threshold,
        require=require or None,
        episodes=episodes,
        margin=margin,
        confidence=confidence,
        output=output,
        summary=summary,
        overwrite=overwrite,
    )
    _show(change, shared, output)
    if change.verdict in STATUS:
        raise typer.Exit(STATUS[change.verdict])


def _show(result: Result, shared: Shared, page: Path) -> None:
    shared.show(result)
    if not shared.as_json:
        print(f"\nSaved {page} and {page.with_suffix('.json')}")


def replay(
    env: Env,
    loader: Loader,
    files: RobotFiles,
    policy: PolicyName = None,
    param: ParamTexts = None,
    seed: Seed = 0,
    film: Annotated[Path | None, typer.Option(help="A GIF to write.")] = None,
    trace: Annotated[Path | None, typer.Option(help="A CSV to write, with every step.")] = None,
    deterministic: Deterministic = True,
    max_episode_steps: TimeLimit = None,
    overwrite: Overwrite = False,
) -> None:
    """Play one episode again, and print how it went."""
    from robust_gym.evaluation.report import storage

    subject = files.open(env, policy, loader)
    run = robust_gym.replay(
        subject.policies,
        subject.env,
        terminal.values("--param", param),
        seed,
        deterministic=deterministic,
        max_episode_steps=max_episode_steps,
    )
    print(run)
    if trace:
        with claimed(trace, overwrite):
            storage.write_table(run.trace, trace)
    if film:
        run.save(film, overwrite=overwrite)
