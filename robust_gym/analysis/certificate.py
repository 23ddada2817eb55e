"""Ranges within which a policy's failure rate is shown to be low."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd
from scipy import stats

from robust_gym._checks import COUNT, FINITE, Range
from robust_gym._files import PathLike
from robust_gym.analysis import words
from robust_gym.analysis.study import Metric, Stage, Study, set_up
from robust_gym.evaluation.envs import EnvSource
from robust_gym.evaluation.report import Report
from robust_gym.parameters.spans import Ends, Ranges

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHARES = tuple(tenths / 10 for tenths in range(1, 11))
CHANCE = Range(0, 1, open_low=True, open_high=True)


class Claim(NamedTuple):
    """With `confidence`, at most `failure_rate` of episodes are worse than `threshold`."""

    threshold: float
    failure_rate: float
    confidence: float

    def least_episodes(self) -> int:
        """The fewest that could show it, if none failed."""
        return math.ceil(math.log1p(-self.confidence) / math.log1p(-self.failure_rate))

    def usual_episodes(self) -> int:
        return math.ceil(10 / self.failure_rate)

    def bound(self, failures: int, episodes: int) -> float:
        """Clopper and Pearson's upper limit on the failure rate."""
        test = stats.binomtest(failures, episodes, alternative="less")
        return float(test.proportion_ci(self.confidence, method="exact").high)


@dataclass(frozen=True, repr=False)
class Certificate(words.Told):
    """What `certify` found. It is about the average over the ranges, not every world in them.

    Attributes:
        passed: Whether the whole of the ranges is certified.
        share: The largest share of them that is, or 0.
        ranges: That share of each range; empty if it is 0.
        table: `share, episodes, failures, bound, passed` for each share that was tested. `bound`
            is the upper confidence limit on its failure rate.
        report: The episodes.
    """

    passed: bool
    share: float
    ranges: dict[str, Ends]
    table: pd.DataFrame
    report: Report
    _metric: Metric
    _claim: Claim

    def sentences(self) -> list[str]:
        claim, last = self._claim, self.table.iloc[-1]
        rate, confidence = words.percent(claim.failure_rate), words.percent(claim.confidence)
        failing = f"a {self._metric.noun} {self._metric.worse} {words.number(claim.threshold)}"
        found = []
        if self.share:
            found += [
                f"Certified over {words.part_of_the_ranges(self.share)}: with {confidence} "
                f"confidence, at most {rate} of episodes have {failing}.",
                "That is an average over worlds drawn evenly, not a promise about each world.",
            ]
        if not self.passed:
            found.append(
                f"Not certified over {words.part_of_the_ranges(last['share'])}: "
                f"{last['failures']:,} of {last['episodes']:,} episodes had {failing}, too many to "
                f"show a rate of {rate} or less."
            )
        return found + words.on_divergence(self.report, "count as failures")

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw each share's failure rate and its bound, and save them to `path`."""
        from robust_gym.analysis import plots

        figure = plots.certificate(self.table, self._claim.failure_rate, self._claim.confidence)
        return plots.save(figure, path)

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain data, ready for JSON."""
        found = {name: getattr(self, name) for name in ("passed", "share", "ranges", "table")}
        return words.for_json(found | self._claim._asdict() | {"text": str(self)})


def certify(
    policy: Any,
    env: EnvSource,
    ranges: Ranges = None,
    *,
    threshold: float,
    failure_rate: float = 0.05,
    confidence: float = 0.95,
    episodes: int | None = None,
    shrink: bool = True,
    metric: str = "episode_return",
    higher_is_better: bool = True,
    seed: int = 0,
    n_jobs: int = 1,
    deterministic: bool = True,
    max_episode_steps: int | None = None,
    info_keys: Iterable[str] = (),
    progress: bool = True,
) -> Certificate:
    """Test whether at most `failure_rate` of episodes fail, when each draws its own world.

    The confidence holds for one call. Trying seeds or budgets until one passes voids it.

    Args:
        policy: One policy, as for `sweep`, whose other arguments these are.
        env: An id, or a function that makes an env.
        ranges: `(low, high)` for each parameter or pattern; `usual_ranges` by default. Worlds are
            drawn evenly, and for scales and gains evenly in logs.
        threshold: An episode fails if it is worse than this, or if it diverges.
        failure_rate: The most that is claimed.
        confidence: A false claim passes with a chance of at most `1 - confidence`.
        episodes: For each share; `ceil(10 / failure_rate)` by default.
        shrink: Test 10% of each side of each range, then 20% and so on, up to the first share
            that does not pass. Otherwise test the whole alone, which need not hold nominal.
        metric: A column of the report, or an entry of each episode's last `info`.
        higher_is_better: False for a cost.
    """
    claim = Claim(
        threshold=FINITE.check("threshold", threshold),
        failure_rate=CHANCE.check("failure_rate", failure_rate),
        confidence=CHANCE.check("confidence", confidence),
    )
    least = claim.least_episodes()
    if episodes is None:
        episodes = max(claim.usual_episodes(), least)
    if (episodes := COUNT.check("episodes", episodes)) < least:
        raise ValueError(
            f"episodes must be at least {least} to show a failure rate of {failure_rate} with "
            f"confidence {confidence}, even if none fails, got {episodes}"
        )
    shares = SHARES if shrink else SHARES[-1:]
    with set_up(
        policy,
        env,
        ranges,
        metric=metric,
        higher_is_better=higher_is_better,
        seed=seed,
        n_jobs=n_jobs,
        deterministic=deterministic,
        max_episode_steps=max_episode_steps,
        info_keys=info_keys,
    ) as setup:
        run, most = setup.only_run(), episodes * len(shares)
        if shrink:
            setup.space.check_holds_nominal()
        setup.check_budget(most)
        if progress:
            setup.evaluator.show_progress("Certifying", most)
        certificate = check_shares(Study(setup, run, Stage.CERTIFICATE), claim, episodes, shares)
        setup.evaluator.note_progress("Certifying", unspent=most - setup.evaluator.played)
        return certificate


def check_shares(study: Study, claim: Claim, episodes: int, shares: Iterable[float]) -> Certificate:
    """Stopping at the first that does not pass keeps the confidence, with no correction."""
    rows, certified, ranges = [], 0.0, {}
    for share in shares:
        space = study.space.shrunk(share)
        worlds = space.draw(study.rng.random((episodes, len(space))))
        values = study.play(worlds, study.fresh_seeds(episodes))
        failures = int((study.metric.margins(values, claim.threshold) < 0).sum())
        bound = claim.bound(failures, episodes)
        rows.append((share, episodes, failures, bound, bound <= claim.failure_rate))
        if bound > claim.failure_rate:
            break
        certified, ranges = share, space.ranges
    return Certificate(
        passed=certified == 1,
        share=certified,
        ranges=ranges,
        table=pd.DataFrame(rows, columns=["share", "episodes", "failures", "bound", "passed"]),
        report=study.report(),
        _metric=study.metric,
        _claim=claim,
    )
