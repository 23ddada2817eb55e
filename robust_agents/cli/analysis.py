"""Commands that look for what breaks a policy, and say whether it may ship."""

from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

import robust_gym
from robust_agents.cli import terminal
from robust_agents.cli.subjects import (
    Loader,
    OnePolicy,
    Policies,
    RobotFiles,
    Subject,
    name_and_source,
)
from robust_agents.cli.terminal import NO, Env, RequireTexts, show_result

STATUS = {"worse": NO, "mixed": NO, "undecided": 4}  # of a comparison

Threshold = Annotated[float | None, typer.Option(help="The return, or other metric, that passes.")]
FailureRate = Annotated[
    str, typer.Option(help="The share of episodes that may fail, or a rate in time such as 1/h.")
]
Confidence = Annotated[float, typer.Option(help="With which the answer must be shown.")]
MostWorlds = Annotated[int, typer.Option(help="The most worlds to play.")]
TotalEpisodes = Annotated[int, typer.Option(help="The most to play for each policy.")]
Page = Annotated[Path, typer.Option(help="The page; resumable.")]


class Shared(NamedTuple):
    """The options of every analysis."""

    ranges: terminal.Ranges
    playing: terminal.Playing
    metric: Annotated[str, typer.Option(help="A column, or a key of the last info.")] = (
        "episode_return"
    )
    higher_is_better: Annotated[
        bool | None, typer.Option("--higher-is-better/--lower-is-better")
    ] = None
    jobs: terminal.Workers = None
    as_json: terminal.AsJson = False

    def arguments(self, subject: Subject) -> dict[str, Any]:
        return self.playing._asdict() | {
            "env": subject.env,
            "ranges": self.ranges.read(),
            "metric": self.metric,
            "higher_is_better": self.higher_is_better,
            "n_jobs": subject.n_jobs(self.jobs),
        }


def sensitivity(given: OnePolicy, shared: Shared, worlds: MostWorlds = 4096) -> None:
    """Rank the parameters by how much they matter."""
    subject = given.open()
    effects = robust_gym.sensitivity(subject.policies, **shared.arguments(subject), worlds=worlds)
    show_result(effects, shared.as_json, effects.table.round(3))


class SearchOptions(NamedTuple):
    threshold: Threshold = None
    require: RequireTexts = None
    worlds: MostWorlds = 1024
    episodes: Annotated[int, typer.Option(help="Episodes in each world.")] = 5


def find_failure(given: OnePolicy, own: SearchOptions, shared: Shared) -> None:
    """Search for the smallest change that breaks a policy."""
    subject = given.open()
    found = robust_gym.find_failure(subject.policies, **shared.arguments(subject), **own._asdict())
    show_result(found, shared.as_json)


class CertifyOptions(NamedTuple):
    threshold: Threshold = None
    require: RequireTexts = None
    failure_rate: FailureRate = "0.05"
    confidence: Confidence = 0.95
    episodes: Annotated[
        int | None, typer.Option(help="The most to play; 200 / failure rate by default.")
    ] = None
    shrink: Annotated[bool, typer.Option(help="Look for the widest box that passes.")] = True
    scheduler: terminal.Scheduler = None


def certify(given: OnePolicy, own: CertifyOptions, shared: Shared) -> None:
    """Test that few episodes fail within the ranges. Exits with 0 if so, and with 3 if not."""
    subject = given.open()
    options: dict[str, Any] = own._asdict() | {"failure_rate": _share_or_text(own.failure_rate)}
    promise = robust_gym.certify(subject.policies, **shared.arguments(subject), **options)
    show_result(promise, shared.as_json, promise.table)
    if not promise.passed:
        raise typer.Exit(NO)


def _share_or_text(failure_rate: str) -> float | str:
    try:
        return float(failure_rate)
    except ValueError:
        return failure_rate


class VerdictOptions(NamedTuple):
    """Those that `audit` and `compare` share."""

    threshold: Annotated[
        float | None,
        typer.Option(help="What passes; by default a fifth of the way to a random policy's mean."),
    ] = None
    require: RequireTexts = None
    confidence: Confidence = 0.95
    summary: Annotated[
        Path | None, typer.Option(help="A file for the first screen, as Markdown.")
    ] = None
    scheduler: terminal.Scheduler = None
    overwrite: terminal.Overwrite = False


def audit(
    env: Env,
    loader: Loader,
    files: RobotFiles,
    verdict: VerdictOptions,
    shared: Shared,
    policies: Policies = None,
    failure_rate: FailureRate = "0.05",
    episodes: TotalEpisodes = 8000,
    output: Page = Path("audit.html"),
) -> None:
    """Write one page: a verdict, the causes, the safe limits and the nearest failure."""
    subject = files.open(env, policies or [], loader, verdict.summary)
    options = shared.arguments(subject) | verdict._asdict()
    options["failure_rate"] = _share_or_text(failure_rate)
    found = robust_gym.audit(subject.policies, episodes=episodes, output=output, **options)
    _show(found, shared.as_json, output)


def compare(
    env: Env,
    old: Annotated[str, typer.Argument(help="The policy in use.")],
    new: Annotated[str, typer.Argument(help="The one that would replace it.")],
    loader: Loader,
    files: RobotFiles,
    verdict: VerdictOptions,
    shared: Shared,
    episodes: TotalEpisodes = 2000,
    margin: Annotated[float, typer.Option(help="How much more often it may fail.")] = 0.02,
    output: Page = Path("compare.html"),
) -> None:
    """Is the new policy worse anywhere? Exits with 3 if so, with 4 if undecided, and else 0."""
    named = [f"old={name_and_source(old)[1]}", f"new={name_and_source(new)[1]}"]
    subject = files.open(env, named, loader, verdict.summary)
    options: dict[str, Any] = subject.policies | shared.arguments(subject) | verdict._asdict()
    change = robust_gym.compare(episodes=episodes, margin=margin, output=output, **options)
    _show(change, shared.as_json, output)
    if change.verdict in STATUS:
        raise typer.Exit(STATUS[change.verdict])


def _show(result: object, as_json: bool, page: Path) -> None:
    show_result(result, as_json)
    if not as_json:
        print(f"\nSaved {page} and {page.with_suffix('.json')}")
