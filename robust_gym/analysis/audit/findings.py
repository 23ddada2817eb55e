"""The results of an audit. Every figure is worked out here, and other modules only show it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from robust_gym.analysis.audit.budget import budget_for
from robust_gym.analysis.audit.verdict import Decision, Word
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.evidence import Paired, Rate
from robust_gym.analysis.methods.certificate import Certificate
from robust_gym.analysis.methods.curves import Curve, CurvePoint
from robust_gym.analysis.methods.failing_episode import Exhibit
from robust_gym.analysis.methods.failure import Failure
from robust_gym.analysis.methods.sensitivity import Effects
from robust_gym.analysis.retraining import RangesToRetrain
from robust_gym.analysis.space import inward

LIMITS_COLUMNS = (
    *("parameter", "unit", "nominal", "low", "high", "alone_low", "alone_high"),
    *("together_low", "together_high", "uncovered"),
)


@dataclass(frozen=True)
class Findings:
    """One policy's results in an audit.

    Attributes:
        verdict (str): `"pass"`, `"fail"` or `"undecided"`.
        limits (DataFrame): A row for each parameter, as `Audit.limits` describes.
        nominal_score (float): The metric's mean with no parameter changed.
        failure: The nearest failure that was found.
        certificate: The ranges that hold with all the parameters moving at once.
        decision: The episodes over the whole ranges, on which `verdict` rests.
        failed: Which of those failed. Every policy meets the same ones.
        nominal: What was seen with nothing shifted.
        nominal_diverged: How many of those episodes diverged or gave NaN.
        curves: Each parameter moved alone.
        effects: Which parameters matter most. None if the budget was too small to rank them.
        exhibit: An episode of the nearest failure, or else one that counted toward a `"fail"`.
        diagnosis: What the simulator makes of a policy that fails in the nominal world.
        retrain: The ranges to retrain with, the tightest first. None unless the verdict is fail.
    """

    decision: Decision
    failed: np.ndarray
    nominal: CurvePoint
    nominal_diverged: int
    curves: list[Curve]
    effects: Effects | None
    failure: Failure
    certificate: Certificate
    exhibit: Exhibit | None = None
    diagnosis: tuple[str, ...] = ()
    retrain: RangesToRetrain | None = None

    @property
    def verdict(self) -> Word:
        return self.decision.verdict

    @property
    def nominal_score(self) -> float:
        return self.nominal.mean

    @cached_property
    def limits(self) -> pd.DataFrame:
        rows = [_limits_of(curve, self.certificate) for curve in tightest_first(self.curves)]
        return pd.DataFrame(rows, columns=LIMITS_COLUMNS)

    @property
    def rate_at_the_limits(self) -> float | None:
        """The highest of the upper confidence limits at the levels that are limits alone."""
        confidence = self.decision.claim.confidence
        bounds = [
            level.rate.high(confidence)
            for curve in self.curves
            if curve.span.name not in self.certificate.idle
            for held in {curve.limit(side).value for side in curve.sides} - {curve.span.nominal}
            for level in curve.levels
            if level.value == held
        ]
        return max(bounds, default=None)

    @property
    def episodes_needed(self) -> int | None:
        """A budget that might decide an undecided verdict."""
        needed = self.decision.episodes_to_decide
        return None if needed is None else budget_for(needed)

    @property
    def failure_is_certified(self) -> bool:
        """The nearest failure lies inside the ranges that hold together."""
        ranges, params = self.certificate.ranges, self.failure.params
        inside = (ranges[name][0] <= value <= ranges[name][1] for name, value in params.items())
        return self.failure.found and bool(ranges) and all(inside)

    @property
    def unconfirmed(self) -> int:
        """Levels of the curves that failed, and lie nearer than the nearest confirmed failure."""
        return sum(
            level.fails and 0 < abs(curve.span.position(level.value)) < self.failure.distance
            for curve in self.curves
            for level in curve.levels
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "whole_ranges": self.decision.to_dict(),
            "episodes_needed": self.episodes_needed,
            "nominal": {**self.nominal.rate._asdict(), "diverged": self.nominal_diverged},
            "nominal_score": self.nominal_score,
            "limits": self.limits,
            "rate_at_the_limits": self.rate_at_the_limits,
            "levels": {
                curve.span.name: [
                    {"value": level.value, **level.rate._asdict(), "mean": level.mean}
                    for level in curve.levels
                ]
                for curve in self.curves
            },
            "effects": self.effects.to_dict() if self.effects else None,
            "failure": self.failure.to_dict(),
            "certificate": self.certificate.to_dict(),
            "diagnosis": self.diagnosis,
            "retrain": self.retrain.to_dict() if self.retrain else None,
        }


def reconciled(curves: list[Curve], failure: Failure, criterion: Criterion) -> list[Curve]:
    """A search can find a failure between two levels that held. No limit may then cover it."""
    if len(failure.params) != 1:
        return curves
    ((name, value),) = failure.params.items()
    margin = criterion.metric.margins(np.array([failure.score]), criterion.line)
    level = CurvePoint(
        value, Rate(len(failure.failed_seeds), len(failure.seeds)), failure.score, margin
    )
    return [curve.knowing(level) if curve.span.name == name else curve for curve in curves]


def ranked(policies: Mapping[str, Findings]) -> dict[str, Findings]:
    """The one that fails least comes first, whatever order they were given in."""
    order = sorted(policies, key=lambda name: (policies[name].decision.rate.failures, name))
    return {name: policies[name] for name in order}


def ranking(policies: Mapping[str, Findings]) -> pd.DataFrame:
    """Of policies that are `ranked`. The intervals hold together, so each is a little wider."""
    best, rows = next(iter(policies.values())), []
    pairs = max(1, len(policies) * (len(policies) - 1) // 2)  # any of them might have been the best
    confidence = 1 - (1 - best.decision.claim.confidence) / pairs
    for name, found in policies.items():
        paired = Paired.of(best.failed, found.failed)
        low, high = (0.0, 0.0) if found is best else paired.interval(confidence)
        rate = found.decision.rate
        rows.append([name, found.verdict, *rate, rate.share, paired.difference, low, high])
    columns = "policy verdict failures episodes failure_rate difference low high"
    return pd.DataFrame(rows, columns=columns.split())


def tightest_first(curves: Sequence[Curve]) -> list[Curve]:
    return sorted(curves, key=lambda curve: curve.reach)


def _limits_of(curve: Curve, certificate: Certificate) -> list[Any]:
    """A limit is NaN where nothing was shown to hold. `uncovered` is a reason, or empty."""
    span, reason = curve.span, certificate.idle.get(curve.span.name, "")
    alone = [None if reason else curve.limit(side).value for side in (-1, 1)]
    together: list[float | None] = [None, None]
    if span.name in certificate.ranges and span.name not in certificate.reasons:
        together = [inward(span, end) for end in certificate.ranges[span.name]]
    limits = [math.nan if value is None else value for value in (*alone, *together)]
    return [span.name, span.unit, span.nominal, span.low, span.high, *limits, reason]
