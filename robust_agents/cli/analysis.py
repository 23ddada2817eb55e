"""Commands that look for what breaks a policy."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Protocol

import typer

import robust_gym
from robust_agents.cli import terminal
from robust_agents.cli.policies import Loader, PolicyName
from robust_agents.cli.subjects import RobotFiles, Subject
from robust_agents.cli.terminal import (
    Deterministic,
    Env,
    RangesFile,
    RangeTexts,
    RequireTexts,
    Seed,
    TimeLimit,
    Workers,
)

if TYPE_CHECKING:
    import pandas as pd

NOT_CERTIFIED = 3  # the exit status; errors have 1 and 2

Threshold = Annotated[float | None, typer.Option(help="The return, or other metric, that passes.")]
FailureRate = Annotated[float, typer.Option(help="The share of episodes that may fail.")]
Confidence = Annotated[float, typer.Option(help="With which the answer must be shown.")]
MostWorlds = Annotated[int, typer.Option(help="The most worlds to play.")]


class Result(Protocol):
    """What an analysis returns. It prints as a few sentences."""

    def to_dict(self) -> Mapping[str, object]: ...


class Shared(NamedTuple):
    """The options of every analysis."""

    ranges: RangeTexts = None
    ranges_file: RangesFile = None
    metric: Annotated[str, typer.Option(help="A column, or a key of the last info.")] = (
        "episode_return"
    )
    higher_is_better: Annotated[
        bool | None, typer.Option("--higher-is-better/--lower-is-better")
    ] = None
    deterministic: Deterministic = True
    max_episode_steps: TimeLimit = None
    seed: Seed = 0
    jobs: Workers = None
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")] = False

    def arguments(self, subject: Subject) -> dict[str, Any]:
        return {
            "env": subject.env,
            "ranges": terminal.ranges(self.ranges, self.ranges_file),
            "metric": self.metric,
            "higher_is_better": self.higher_is_better,
            "deterministic": self.deterministic,
            "max_episode_steps": self.max_episode_steps,
            "seed": self.seed,
            "n_jobs": subject.n_jobs(self.jobs),
        }

    def show(self, result: Result, table: "pd.DataFrame | None" = None) -> None:
        if self.as_json:
            print(json.dumps(result.to_dict(), indent=1))
            return
        if table is not None:
            terminal.show(table)
        print(result)


def sensitivity(
    env: Env,
    loader: Loader,
    files: RobotFiles,
    shared: Shared,
    policy: PolicyName = None,
    worlds: MostWorlds = 4096,
) -> None:
    """Rank the parameters by how much they matter."""
    subject = files.open(env, policy, loader)
    effects = robust_gym.sensitivity(subject.policies, **shared.arguments(subject), worlds=worlds)
    shared.show(effects, effects.table.round(3))


def find_failure(
    env: Env,
    loader: Loader,
    files: RobotFiles,
    shared: Shared,
    policy: PolicyName = None,
    threshold: Threshold = None,
    require: RequireTexts = None,
    worlds: MostWorlds = 1024,
    episodes: Annotated[int, typer.Option(help="Episodes in each world.")] = 5,
) -> None:
    """Search for the smallest change that breaks a policy."""
    subject = files.open(env, policy, loader)
    failure = robust_gym.find_failure(
        subject.policies,
        **shared.arguments(subject),
        threshold=threshold,
        require=require or None,
        worlds=worlds,
        episodes=episodes,
    )
    shared.show(failure)


def certify(
    env: Env,
    loader: Loader,
    files: RobotFiles,
    shared: Shared,
    policy: PolicyName = None,
    threshold: Threshold = None,
    require: RequireTexts = None,
    failure_rate: FailureRate = 0.05,
    confidence: Confidence = 0.95,
    episodes: Annotated[
        int | None, typer.Option(help="For each share; 10 / failure rate by default.")
    ] = None,
    shrink: Annotated[bool, typer.Option(help="Test growing shares of the ranges.")] = True,
) -> None:
    """Test that few episodes fail within the ranges. Exits with 0 if so, and with 3 if not."""
    subject = files.open(env, policy, loader)
    promise = robust_gym.certify(
        subject.policies,
        **shared.arguments(subject),
        threshold=threshold,
        require=require or None,
        failure_rate=failure_rate,
        confidence=confidence,
        episodes=episodes,
        shrink=shrink,
    )
    shared.show(promise, promise.table)
    if not promise.passed:
        raise typer.Exit(NOT_CERTIFIED)
