"""The results of an audit. Every figure is worked out here, and other modules only show it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from robust_gym.analysis.evidence import Rate
from robust_gym.analysis.limits.causes import Causes
from robust_gym.analysis.limits.certificate import Certificate
from robust_gym.analysis.limits.curves import Curve, CurvePoint
from robust_gym.analysis.limits.verdict import Decision, Word
from robust_gym.analysis.methods.failing_episode import Exhibit
from robust_gym.analysis.methods.failure import Failure
from robust_gym.analysis.retraining import RangesToRetrain
from robust_gym.analysis.sequential import Paired
from robust_gym.analysis.space import Space

LIMITS_COLUMNS = (
    *("parameter", "unit", "nominal", "low", "high", "alone_low", "alone_high"),
    *("fails_low", "fails_high", "together_low", "together_high", "uncovered"),
)


@dataclass(frozen=True)
class Findings:
    """One policy's results in an audit.

    Attributes:
        verdict (str): `"pass"`, `"fail"` or `"undecided"`.
        limits (DataFrame): A row for each parameter, as `Audit.limits` describes.
        causes (DataFrame): What makes it fail, as `Audit.causes` describes.
        nominal_score (float): The metric's mean with no parameter changed.
        failure: The nearest failure that was found.
        certificate: The ranges that hold with all the parameters moving at once.
        decision: The episodes over the whole ranges, on which `verdict` rests.
        rate: Those, and any more over the whole ranges that were played to learn where it fails.
        failed: Which failed, of the episodes that every policy has played.
        nominal: What was seen with nothing shifted.
        nominal_diverged: How many of those episodes diverged or gave NaN.
        curves: Each parameter moved alone.
        why: The causes, and the episodes with and without them.
        episode_seconds: The length of an episode that passes, if they all have one.
        exhibit: An episode of the nearest failure, or else one that counted toward a `"fail"`.
        diagnosis: What the simulator makes of a policy that fails in the nominal world.
        retrain: The ranges to retrain with, the worst first. None unless the verdict is fail.
    """

    decision: Decision
    rate: Rate
    failed: np.ndarray
    nominal: CurvePoint
    nominal_diverged: int
    curves: list[Curve]
    why: Causes
    failure: Failure
    certificate: Certificate
    episode_seconds: float | None = None
    exhibit: Exhibit | None = None
    diagnosis: tuple[str, ...] = ()
    retrain: RangesToRetrain | None = None

    @property
    def verdict(self) -> Word:
        return self.decision.verdict

    @property
    def nominal_score(self) -> float:
        return self.nominal.mean

    @property
    def causes(self) -> pd.DataFrame:
        return self.why.table

    @cached_property
    def worst_first(self) -> list[Curve]:
        """The causes, and then the others by their share of the box and by their limit alone."""
        blamed = [cause.span.name for cause in self.why.found]
        kept, idle = self.certificate.kept, self.certificate.idle

        def order(curve: Curve) -> tuple[float, ...]:
            name = curve.span.name
            rank = blamed.index(name) if name in blamed else len(blamed)
            return rank, name in idle, kept[name], curve.reach

        return sorted(self.curves, key=order)

    @cached_property
    def limits(self) -> pd.DataFrame:
        rows = [_limits_of(curve, self.certificate) for curve in self.worst_first]
        return pd.DataFrame(rows, columns=LIMITS_COLUMNS)

    @property
    def rate_at_the_limits(self) -> float | None:
        """The highest of the upper confidence limits at the levels that are limits alone."""
        confidence = self.decision.claim.confidence
        bounds = [
            level.rate.high(confidence)
            for curve in self.curves
            if curve.span.name not in self.certificate.idle
            for sign in curve.limited
            for level in curve.outward(sign)
            if level.value == curve.stated(sign)
        ]
        return max(bounds, default=None)

    @property
    def episodes_needed(self) -> int | None:
        """A cap that might decide an undecided verdict."""
        return self.decision.cap_needed

    @property
    def shown(self) -> dict[str, Any] | None:
        """The episode that the page shows: the shifts of its world, and its seed."""
        if self.exhibit is None:
            return None
        world, space = self.exhibit.world, Space([curve.span for curve in self.curves])
        shifts = {name: world[name] for name in space.positions(world)}
        return {"params": shifts, "seed": self.exhibit.seed}

    @property
    def failure_is_certified(self) -> bool:
        """The nearest failure lies inside the ranges that hold together."""
        ranges, params = self.certificate.ranges, self.failure.params
        inside = (ranges[name][0] <= value <= ranges[name][1] for name, value in params.items())
        return self.failure.found and bool(ranges) and all(inside)

    def to_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "whole_ranges": self.decision.to_dict(),
            "pool": self.rate._asdict(),
            "episode_seconds": self.episode_seconds,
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
            "causes": self.causes,
            "failure": self.failure.to_dict(),
            "shown": self.shown,
            "certificate": self.certificate.to_dict(),
            "diagnosis": self.diagnosis,
            "retrain": self.retrain.to_dict() if self.retrain else None,
        }


def ranked(policies: Mapping[str, Findings]) -> dict[str, Findings]:
    """The one that fails least comes first, whatever order they were given in."""
    order = sorted(policies, key=lambda name: (policies[name].failed.sum(), name))
    return {name: policies[name] for name in order}


def ranking(policies: Mapping[str, Findings]) -> pd.DataFrame:
    """Of policies that are `ranked`. The intervals hold together, so each is a little wider."""
    best, rows = next(iter(policies.values())), []
    pairs = max(1, len(policies) * (len(policies) - 1) // 2)  # any of them might have been the best
    confidence = 1 - (1 - best.decision.claim.confidence) / pairs
    for name, found in policies.items():
        paired = Paired.of(best.failed, found.failed)
        low, high = (0.0, 0.0) if found is best else paired.interval(confidence)
        rate = Rate.of(found.failed)
        rows.append([name, found.verdict, *rate, rate.share, paired.difference, low, high])
    columns = "policy verdict failures episodes failure_rate difference low high"
    return pd.DataFrame(rows, columns=columns.split())


def _limits_of(curve: Curve, certificate: Certificate) -> list[Any]:
    """`uncovered` is a reason, or empty."""
    span, reason = curve.span, certificate.idle.get(curve.span.name, "")
    alone, fails, together = np.full((3, 2), math.nan).tolist()
    for place, sign in enumerate((-1, 1)) if not reason else ():
        alone[place], failing = curve.stated(sign), curve.limit(sign).failing
        if failing and sign in curve.limited:
            fails[place] = failing.value
    if span.name in certificate.ranges and span.name not in certificate.reasons:
        together = list(certificate.ranges[span.name])
    limits = *alone, *fails, *together
    return [span.name, span.unit, span.nominal, span.low, span.high, *limits, reason]
