"""Ranges within which a policy's failure rate is shown to be low."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from robust_gym.analysis import phrases
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.evidence import Claim, Rate
from robust_gym.analysis.methods import coverage
from robust_gym.analysis.study import Stage, Study, set_up
from robust_gym.core.checks import COUNT, Range
from robust_gym.core.files import PathLike
from robust_gym.evaluation.report.report import Report
from robust_gym.evaluation.requirements import Require
from robust_gym.evaluation.simulator import EnvSource, Options, Row
from robust_gym.parameters.knobs import Values
from robust_gym.parameters.spans import Ends, Ranges

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHARES = tuple(tenths / 10 for tenths in range(1, 11))
CHANCE = Range(0, 1, open_low=True, open_high=True)


def read_claim(failure_rate: float, confidence: float) -> Claim:
    return Claim(CHANCE.check("failure_rate", failure_rate), CHANCE.check("confidence", confidence))


@dataclass(frozen=True, repr=False)
class Certificate(phrases.Told):
    """What `certify` found. It is about the average over the ranges, not every world in them.

    Attributes:
        passed: Whether the whole of the ranges is certified, with no parameter `uncovered`.
        share: The largest share of them that is. It is 0 if every parameter is uncovered.
        ranges: That share of each range, or the nominal value alone for a parameter that is
            uncovered. It is empty if the share is 0.
        uncovered: The parameters that the certificate says nothing about.
        reasons: Why each of those is uncovered.
        idle: Those of the reasons that would hold at any share.
        broken: How many episodes of the last share tested broke each requirement that any did.
        table: `share, episodes, failures, bound, passed` for each share that was tested. `bound`
            is the upper confidence limit on its failure rate.
        report: The episodes.
    """

    passed: bool
    share: float
    ranges: dict[str, Ends]
    reasons: dict[str, str]
    idle: dict[str, str]
    broken: dict[str, int]
    table: pd.DataFrame
    report: Report
    _criterion: Criterion
    _claim: Claim

    @property
    def uncovered(self) -> list[str]:
        return list(self.reasons)

    def sentences(self) -> list[str]:
        claim, refused = self._claim, self.table[~self.table["passed"]].to_dict("records")
        rate, confidence = phrases.percent(claim.failure_rate), phrases.percent(claim.confidence)
        failing, found = self._criterion.failing(), []
        if self.share:
            but = f", but for {phrases.listed(self.uncovered)}" if self.uncovered else ""
            found += [
                f"Certified over {phrases.part_of_the_ranges(self.share)}{but}: with {confidence} "
                f"confidence, at most {rate} of episodes {failing}.",
                "That is an average over worlds drawn evenly, not a promise about each world.",
                *self.report.settings["scope"],
            ]
        for last in refused[-1:]:
            found.append(
                f"Not certified over {phrases.part_of_the_ranges(last['share'])}: "
                f"{last['failures']:,} of {last['episodes']:,} episodes {failing}, too many to "
                f"show a rate of {rate} or less."
            )
            if len(self._criterion.rules) > 1 and self.broken:
                found.append(phrases.on_broken(self.broken))
        if self.table["passed"].any():
            if not self.share:
                found.append("Nothing is certified.")
            found += coverage.sentences(self.reasons)
        return found + phrases.on_divergence(self.report, "count as failures")

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw each share's failure rate and its bound, and save them to `path`."""
        from robust_gym.analysis.methods import plots

        return plots.save(plots.certificate(self.table, self._claim), path)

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
        return phrases.for_json(found | self._criterion.to_dict() | self._claim._asdict())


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
    claim = read_claim(failure_rate, confidence)
    least = claim.least_episodes()
    if episodes is None:
        episodes = claim.usual_episodes()
    if (episodes := COUNT.check("episodes", episodes)) < least:
        raise ValueError(
            f"episodes must be at least {least} to show a failure rate of {failure_rate} with "
            f"confidence {confidence}, even if none fails, got {episodes}"
        )
    shares = SHARES if shrink else SHARES[-1:]
    options = Options(
        deterministic=deterministic,
        n_jobs=n_jobs,
        info_keys=info_keys,
        max_episode_steps=max_episode_steps,
    )
    with set_up(policy, env, ranges, criterion, seed, options) as setup:
        player, most = setup.only_player(), episodes * len(shares) + coverage.most_episodes(setup)
        setup.criterion.check_judges()
        if shrink:
            setup.space.check_holds_nominal()
        setup.check_budget(most)
        if progress:
            setup.evaluator.show_progress("Certifying", most)
        certifier = Certifier(Study(setup, player, Stage.CERTIFICATE), claim)
        certifier.test_in_turn(shares, episodes)
        return certifier.certificate()


class Tested(NamedTuple):
    """One share of the ranges, its episodes, and the parameters that they say nothing of."""

    share: float
    worlds: list[Values]
    seeds: range
    rows: list[Row]
    failed: np.ndarray
    passed: bool
    reasons: dict[str, str]


class Certifier:
    """Tests shares of the ranges against a claim, and certifies the largest that passes."""

    def __init__(self, study: Study, claim: Claim) -> None:
        self._study, self._claim = study, claim
        self._tested: list[Tested] = []

    @cached_property
    def _idle(self) -> dict[str, str]:
        return coverage.find_idle(self._study.setup, self._study.player)

    def test(self, share: float, episodes: int) -> Tested:
        study = self._study
        space = study.space.shrunk(share)
        worlds = space.draw(study.rng.random((episodes, len(space))))
        seeds = study.fresh_seeds(episodes)
        rows = study.play(worlds, seeds)
        failed = study.criterion.margins(rows) < 0
        passed = self._claim.is_shown(Rate.of(failed))
        reasons = coverage.uncovered(study.setup, space, worlds, rows, self._idle)
        self._tested.append(Tested(share, worlds, seeds, rows, failed, passed, reasons))
        return self._tested[-1]

    def test_in_turn(self, shares: Iterable[float], episodes: int) -> None:
        """Stopping at the first that does not pass keeps the confidence, with no correction."""
        for share in shares:
            if not self.test(share, episodes).passed:
                return

    def certificate(self) -> Certificate:
        study, tested = self._study, sorted(self._tested, key=lambda each: each.share)
        share, ranges = 0.0, {}
        reasons = dict.fromkeys(study.space.nominal, coverage.NOMINAL_ONLY)
        if passed := [each for each in tested if each.passed]:
            reasons = passed[-1].reasons
        if len(reasons) < len(study.space):
            share = passed[-1].share
            ranges = study.space.shrunk(share).ranges
            nominal_alone = study.space.shrunk(0).ranges
            ranges |= {name: nominal_alone[name] for name in reasons}
        table = []
        for each in tested:
            rate = Rate.of(each.failed)
            bound = rate.high(self._claim.confidence)
            table.append((each.share, rate.episodes, rate.failures, bound, each.passed))
        widest = tested[-1]
        return Certificate(
            passed=share == 1 and not reasons,
            share=share,
            ranges=ranges,
            reasons=reasons,
            idle={
                name: why
                for name, why in widest.reasons.items()
                if why != coverage.NOMINAL_ONLY or widest.share == 1
            },
            broken=study.criterion.broken(pd.DataFrame(widest.rows)),
            table=pd.DataFrame(table, columns=["share", "episodes", "failures", "bound", "passed"]),
            report=study.report(),
            _criterion=study.criterion,
            _claim=self._claim,
        )
