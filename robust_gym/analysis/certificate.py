"""Ranges within which a policy's failure rate is shown to be low."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd
from scipy import stats

from robust_gym._checks import COUNT, Range
from robust_gym._files import PathLike
from robust_gym.analysis import coverage, words
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.study import Stage, Study, set_up
from robust_gym.evaluation.report import Report
from robust_gym.evaluation.requirements import Require
from robust_gym.evaluation.simulator import EnvSource, Options
from robust_gym.parameters.spans import Ends, Ranges

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHARES = tuple(tenths / 10 for tenths in range(1, 11))
CHANCE = Range(0, 1, open_low=True, open_high=True)


class Claim(NamedTuple):
    """With `confidence`, at most `failure_rate` of episodes fail."""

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
        passed: Whether the whole of the ranges is certified, with no parameter `uncovered`.
        share: The largest share of them that is. It is 0 if every parameter is uncovered.
        ranges: That share of each range, or the nominal value alone for a parameter that is
            uncovered. It is empty if the share is 0.
        uncovered: The parameters that the certificate says nothing about.
        reasons: Why each of those is uncovered.
        broken: How many episodes of the last share tested broke each requirement that any did.
        table: `share, episodes, failures, bound, passed` for each share that was tested. `bound`
            is the upper confidence limit on its failure rate.
        report: The episodes.
    """

    passed: bool
    share: float
    ranges: dict[str, Ends]
    reasons: dict[str, str]
    broken: dict[str, int]
    table: pd.DataFrame
    report: Report
    _criterion: Criterion
    _claim: Claim

    @property
    def uncovered(self) -> list[str]:
        return list(self.reasons)

    def sentences(self) -> list[str]:
        claim, last = self._claim, self.table.iloc[-1]
        rate, confidence = words.percent(claim.failure_rate), words.percent(claim.confidence)
        failing, found = self._criterion.failing(), []
        if self.share:
            but = f", but for {words.listed(self.uncovered)}" if self.uncovered else ""
            found += [
                f"Certified over {words.part_of_the_ranges(self.share)}{but}: with {confidence} "
                f"confidence, at most {rate} of episodes {failing}.",
                "That is an average over worlds drawn evenly, not a promise about each world.",
            ]
        if not last["passed"]:
            found.append(
                f"Not certified over {words.part_of_the_ranges(last['share'])}: "
                f"{last['failures']:,} of {last['episodes']:,} episodes {failing}, too many to "
                f"show a rate of {rate} or less."
            )
            if len(self._criterion.rules) > 1 and self.broken:
                found.append(words.on_broken(self.broken))
        if self.table["passed"].any():
            found += ["Nothing is certified."] * (not self.share)
            found += coverage.sentences(self.reasons)
        return found + words.on_divergence(self.report, "count as failures")

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw each share's failure rate and its bound, and save them to `path`."""
        from robust_gym.analysis import plots

        figure = plots.certificate(self.table, self._claim.failure_rate, self._claim.confidence)
        return plots.save(figure, path)

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain data, ready for JSON."""
        found = {
            "passed": self.passed,
            "share": self.share,
            "ranges": self.ranges,
            "uncovered": self.uncovered,
            "reasons": self.reasons,
            "broken": self.broken,
            "table": self.table,
            "text": str(self),
        }
        return words.for_json(found | self._criterion.to_dict() | self._claim._asdict())


def certify(
    policy: object,
    env: EnvSource,
    ranges: Ranges = None,
    *,
    threshold: float | None = None,
    require: Require = None,
    failure_rate: float = 0.05,
    confidence: float = 0.95,
    episodes: int | None = None,
    shrink: bool = True,
    metric: str = "episode_return",
    higher_is_better: bool | None = None,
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
        require: In place of a threshold, what each episode must meet, such as
            `["terminated == 0", "episode_return >= 900"]`. A robot has its own by default.
        failure_rate: The most that is claimed.
        confidence: A false claim passes with a chance of at most `1 - confidence`.
        episodes: For each share; `ceil(10 / failure_rate)` by default.
        shrink: Test 10% of each side of each range, then 20% and so on, up to the first share
            that does not pass. Otherwise test the whole alone, which need not hold nominal.
        metric: A column of the report, or an entry of each episode's last `info`.
        higher_is_better: Needed for any metric but the return and `is_success`.
    """
    criterion = Criterion.read(require, threshold, metric, higher_is_better)
    claim = Claim(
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
    options = Options(deterministic, n_jobs, info_keys, max_episode_steps)
    with set_up(policy, env, ranges, criterion, seed, options) as setup:
        player, most = setup.only_player(), episodes * len(shares) + coverage.most_episodes(setup)
        setup.criterion.check_judges()
        if shrink:
            setup.space.check_holds_nominal()
        setup.check_budget(most)
        if progress:
            setup.evaluator.show_progress("Certifying", most)
        certificate = check_shares(Study(setup, player, Stage.CERTIFICATE), claim, episodes, shares)
        setup.evaluator.note_progress("Certifying", unspent=most - setup.evaluator.played)
        return certificate


def check_shares(study: Study, claim: Claim, episodes: int, shares: Iterable[float]) -> Certificate:
    """Stopping at the first that does not pass keeps the confidence, with no correction."""
    setup, criterion = study.setup, study.criterion
    table, certified, ranges = [], 0.0, {}
    reasons = dict.fromkeys(study.space.nominal, coverage.NOMINAL_ONLY)
    idle = cache(lambda: coverage.find_idle(setup, study.player))
    for share in shares:
        space = study.space.shrunk(share)
        worlds = space.draw(study.rng.random((episodes, len(space))))
        rows = study.play(worlds, study.fresh_seeds(episodes))
        failures = int((criterion.margins(rows) < 0).sum())
        bound = claim.bound(failures, episodes)
        table.append((share, episodes, failures, bound, bound <= claim.failure_rate))
        if bound > claim.failure_rate:
            break
        reasons = coverage.uncovered(setup, space, worlds, rows, idle())
        certified = share
        ranges = space.ranges | {name: (space.nominal[name],) * 2 for name in reasons}
    if len(reasons) == len(study.space):
        certified, ranges = 0.0, {}
    return Certificate(
        passed=certified == 1 and not reasons,
        share=certified,
        ranges=ranges,
        reasons=reasons,
        broken=criterion.broken(pd.DataFrame(rows)),
        table=pd.DataFrame(table, columns=["share", "episodes", "failures", "bound", "passed"]),
        report=study.report(),
        _criterion=criterion,
        _claim=claim,
    )
