"""Ranges within which a policy's failure rate is shown to be low."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from robust_gym.analysis import phrases
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.limits import coverage
from robust_gym.analysis.limits.inquiry import FEWEST_EPISODES, Inquiry
from robust_gym.analysis.limits.verdict import Decision, Word, read_claim
from robust_gym.analysis.space import Space, kept_share
from robust_gym.analysis.study import joined, set_up
from robust_gym.core.checks import Range
from robust_gym.core.files import PathLike
from robust_gym.evaluation.report.report import Report
from robust_gym.evaluation.requirements import Require
from robust_gym.evaluation.simulator import EnvSource, Options
from robust_gym.parameters.spans import Ends, Ranges

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CAP = Range(FEWEST_EPISODES, integer=True)
USUAL_CAP = 200  # over the failure rate
MOST_TOLD = 6  # ranges


@dataclass(frozen=True, repr=False)
class Certificate(phrases.Told):
    """What `certify` found. It is about the average over the ranges, not every world in them.

    Attributes:
        passed: Whether the claim was shown over the whole ranges, with no parameter `uncovered`.
        verdict (str): `"pass"` if so, `"fail"` if it was refuted there, and else `"undecided"`.
        ranges: The certified box. A parameter that is uncovered has its nominal value alone. It
            leaves out any level that was seen to fail, even if `passed`. It is empty if no box was
            certified, or if every parameter is uncovered.
        share: The mean share of each range's width that the box keeps.
        uncovered (list[str]): The parameters that the certificate says nothing about.
        reasons: Why each of those is uncovered.
        idle: Those of the reasons that hold over the whole ranges too.
        broken: How many episodes over the whole ranges broke each requirement that any did.
        table: `share, episodes, failures, bound, passed` for the whole ranges, and then for each
            box that was tested. `bound` is the upper confidence limit on its failure rate.
        report: The episodes.
    """

    share: float
    ranges: dict[str, Ends]
    reasons: dict[str, str]
    idle: dict[str, str]
    table: pd.DataFrame
    report: Report
    _decision: Decision
    _criterion: Criterion
    _space: Space

    @property
    def verdict(self) -> Word:
        return self._decision.verdict

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    @property
    def broken(self) -> dict[str, int]:
        return self._decision.broken

    @property
    def uncovered(self) -> list[str]:
        return list(self.reasons)

    @property
    def kept(self) -> dict[str, float]:
        """The share of each range that the box keeps."""
        return _kept(self._space, self.ranges, self.reasons)

    def sentences(self) -> list[str]:
        decision, failing, found = self._decision, self._criterion.failing(), []
        rate, confidence = map(phrases.percent, decision.claim)
        if not decision.claim.is_shown(decision.rate):
            outcome = "too many" if self.verdict == "fail" else "which cannot tell"
            found.append(
                f"Not certified over the whole ranges: {phrases.count(decision.rate)} episodes "
                f"{failing}, {outcome} for a rate of {rate} or less."
            )
            if len(self._criterion.rules) > 1 and self.broken:
                found.append(phrases.on_broken(self.broken))
        elif not self.share and len(self.idle) < len(self._space):
            found.append(
                f"Over the whole ranges, at most {rate} of episodes {failing}. But they hold a "
                "level that fails, and no box without it was certified. More episodes might do it."
            )
        if decision.cap_needed:
            found.append(f"Run it again with episodes={decision.cap_needed}, and this seed.")
        if self.share:
            but = f", but for {phrases.listed(self.uncovered)}" if self.uncovered else ""
            found += [
                f"Certified {self._where()}{but}: with {confidence} confidence, at most {rate} of "
                f"episodes {failing}.",
                "That is an average over worlds drawn evenly, not a promise about each world.",
                *self.report.settings["scope"],
            ]
        if self.table["passed"].any():
            if len(self.idle) == len(self._space):
                found.append("Nothing is certified.")
            found += coverage.sentences(self.reasons if self.share else self.idle)
        return found + phrases.on_divergence(self.report, "count as failures")

    def _where(self) -> str:
        kept, spans = self.kept, self._space.spans
        cut = [span for span in spans if kept[span.name] < 1 and span.name not in self.reasons]
        cut.sort(key=lambda span: kept[span.name])
        told = [f"{s.name} {phrases.stretch(s, *self.ranges[s.name])}" for s in cut[:MOST_TOLD]]
        if len(cut) > MOST_TOLD:
            told.append(f"{len(cut) - MOST_TOLD} more ranges cut")
        return f"with {phrases.listed(told)}" if told else "over the whole ranges"

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw each box's failure rate and its bound, and save them to `path`."""
        from robust_gym.analysis.methods import plots

        return plots.save(plots.certificate(self.table, self._decision.claim), path)

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain data, ready for JSON."""
        found = {
            "passed": self.passed,
            "verdict": self.verdict,
            "share": self.share,
            "ranges": self.ranges,
            "uncovered": self.uncovered,
            "reasons": self.reasons,
            "broken": self.broken,
            "table": self.table,
            "text": str(self),
        }
        return phrases.for_json(found | self._criterion.to_dict() | self._decision.claim._asdict())


def certify(
    policy: object,
    env: EnvSource,
    ranges: Ranges = None,
    *,
    threshold: float | None = None,
    require: Require = None,
    failure_rate: float | str = 0.05,
    confidence: float = 0.95,
    episodes: int | None = None,
    shrink: bool = True,
    metric: str = "episode_return",
    higher_is_better: bool | None = None,
    seed: int = 0,
    n_jobs: int = 1,
    scheduler: str | None = None,
    deterministic: bool = True,
    max_episode_steps: int | None = None,
    info_keys: Iterable[str] = (),
    progress: bool = True,
) -> Certificate:
    """Test whether at most `failure_rate` of episodes fail, when each draws its own world.

    It stops as soon as it knows. The confidence holds if you run an undecided one again with a
    larger cap and the same seed. Trying seeds until one passes voids it.

    Args:
        policy: One policy, as for `sweep`, whose other arguments these are.
        env: An id, or a function that makes an env.
        ranges: `(low, high)` for each parameter or pattern; `usual_ranges` by default. Worlds are
            drawn evenly, and for scales and gains evenly in logs.
        threshold: An episode fails if it is worse than this, or if it diverges.
        require: In place of a threshold, what each episode must meet, such as
            `["terminated == 0", "episode_return >= 900"]`. A robot has its own by default.
        failure_rate: The most that is claimed: a share, or a rate in time such as `"1/h"`.
        confidence: A false claim passes with a chance of at most `1 - confidence`.
        episodes: The most to play; `ceil(200 / failure_rate)` by default.
        shrink: If the whole ranges do not pass, look for the widest box within them that does.
            Otherwise test the whole alone, which need not hold nominal.
        metric: A column of the report, or an entry of each episode's last `info`.
        higher_is_better: Needed for any metric but the return and `is_success`.
    """
    criterion = Criterion.read(require, threshold, metric, higher_is_better)
    options = Options(
        deterministic=deterministic,
        n_jobs=n_jobs,
        scheduler=scheduler,
        info_keys=info_keys,
        max_episode_steps=max_episode_steps,
    )
    with set_up(policy, env, ranges, criterion, seed, options) as setup:
        player = setup.only_player()
        setup.criterion.check_judges()
        claim = read_claim(failure_rate, confidence, setup.evaluator.simulator)
        usual = min(math.ceil(USUAL_CAP / claim.failure_rate), 1_000_000)
        episodes = CAP.check("episodes", usual if episodes is None else episodes)
        if shrink:
            setup.space.check_holds_nominal()
        setup.check_budget(episodes)
        if progress:
            setup.evaluator.show_progress("Certifying")
        inquiry = Inquiry(setup, player, failure_rate, confidence, episodes)
        inquiry.begin(share=0.5 if shrink else 1)
        inquiry.decide()
        is_spotless = inquiry.decision.verdict == "pass" and not inquiry.decision.rate.failures
        if shrink and (inquiry.try_the_ends(each=1 if is_spotless else None) or not is_spotless):
            inquiry.play_nominal()
            inquiry.fill_the_pool()
            inquiry.find_limits()
            inquiry.find_the_box()
        return certificate_of(inquiry)


def certificate_of(inquiry: Inquiry) -> Certificate:
    space, (whole, *boxes) = inquiry.space, inquiry.tested
    best = next((box for box in (boxes if inquiry.needs_a_box else [whole]) if box.passed), None)
    reasons = dict.fromkeys(space.nominal, coverage.NOMINAL_ONLY)
    ranges: dict[str, Ends] = {}
    if best:
        reasons = inquiry.uncovered_in(best)
        if len(reasons) < len(space):
            nominal_alone = space.cut({}).ranges
            ranges = best.space.ranges | {name: nominal_alone[name] for name in reasons}

    def share(ranges: dict[str, Ends], reasons: Iterable[str] = ()) -> float:
        return float(np.mean([*_kept(space, ranges, reasons).values()]))

    table = [
        (share(box.space.ranges), *box.rate[::-1], box.claim.high(box.rate), box.passed)
        for box in inquiry.tested
    ]
    studies = inquiry.boxes, inquiry.whole.study
    return Certificate(
        share=share(ranges, reasons),
        ranges=ranges,
        reasons=reasons,
        idle=inquiry.uncovered_in(whole),
        table=pd.DataFrame(table, columns=["share", "episodes", "failures", "bound", "passed"]),
        report=joined([study.report() for study in studies if not study.is_empty]),
        _decision=inquiry.decision,
        _criterion=inquiry.setup.criterion,
        _space=space,
    )


def _kept(space: Space, ranges: dict[str, Ends], uncovered: Iterable[str]) -> dict[str, float]:
    kept = dict.fromkeys(space.nominal, 0.0)
    for span in space.spans:
        if span.name in ranges and span.name not in uncovered:
            low, high = ranges[span.name]
            kept[span.name] = kept_share(span, replace(span, low=low, high=high))
    return kept
