"""Each parameter moved alone, and how far it can go."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from robust_gym.analysis.evidence import Claim, Rate
from robust_gym.analysis.methods.baseline import Baseline
from robust_gym.analysis.space import level
from robust_gym.analysis.study import Study
from robust_gym.evaluation.play.grid import Point
from robust_gym.evaluation.simulator import Row
from robust_gym.parameters.spans import Span

HALVINGS = 3  # of the gap in which a limit lies


class CurvePoint(NamedTuple):
    """What was seen at one value of a parameter.

    Attributes:
        mean: Of the metric. It is NaN if an episode diverged.
        margins: Each episode's, as `Criterion.margins` gives them.
    """

    value: float
    rate: Rate
    mean: float
    margins: np.ndarray

    @property
    def fails(self) -> bool:
        """As `find_failure` judges a world, but not yet on fresh seeds."""
        return bool(self.margins.mean() < 0)


class Limit(NamedTuple):
    """The furthest level that holds on one side, if any does, and the next one out, if any."""

    value: float | None
    beyond: CurvePoint | None


class Curve(NamedTuple):
    """`levels` rise, and include the nominal one."""

    span: Span
    levels: list[CurvePoint]
    claim: Claim

    def limit(self, side: int) -> Limit:
        """Downward for -1, and upward for 1.

        A level holds if no more than the allowed share of its episodes failed. One unlucky level
        does not end the walk outward; one that is clearly worse than allowed does.
        """
        outward = [each for each in self.levels if side * (each.value - self.span.nominal) >= 0]
        outward, last = outward[::side], -1
        for place, each in enumerate(outward):
            if each.rate.share > 0.5 or each.fails or self.claim.is_refuted(each.rate):
                break
            if each.rate.share <= self.claim.failure_rate:
                last = place
        beyond = outward[last + 1] if last + 1 < len(outward) else None
        return Limit(outward[last].value if last >= 0 else None, beyond)

    @property
    def sides(self) -> list[int]:
        """Those on which the range leaves the nominal value; or one, if it never does."""
        ends = {-1: self.span.low, 1: self.span.high}
        return [side for side, end in ends.items() if end != self.span.nominal] or [1]

    def knowing(self, failing: CurvePoint) -> "Curve":
        """With a failure that was confirmed elsewhere, if its limit would reach past that."""
        side = 1 if failing.value > self.span.nominal else -1
        held = self.limit(side).value
        if held is None or side * (held - failing.value) < 0:
            return self
        others = [each for each in self.levels if each.value != failing.value]
        return self._replace(levels=sorted([*others, failing], key=lambda each: each.value))

    @property
    def reach(self) -> float:
        """The share of the way to a range's end at which its nearer limit lies; 2 with no limit."""
        found = [limit for side in self.sides if (limit := self.limit(side)).beyond]
        values = [self.span.nominal if limit.value is None else limit.value for limit in found]
        return min((abs(self.span.position(value)) for value in values), default=2.0)


def trace_curves(
    study: Study,
    nominal: Baseline,
    claim: Claim,
    grid: Mapping[str, Sequence[float]],
    episodes: int,
    spare_levels: int,
) -> list[Curve]:
    """Play the grid, and then up to `spare_levels` more, which narrow the nearest limits first.

    Every level has seeds of its own, so that one unlucky seed cannot fail them all.
    """
    space = study.space
    levels: dict[str, list[CurvePoint]] = {}
    for name, value in space.nominal.items():
        study.adopt(Point(name, float(value), dict(space.nominal)), nominal.seed, nominal.rows)
        levels[name] = [_level(study, value, nominal.rows)]

    def play(asked: Sequence[tuple[str, float]]) -> list[Curve]:
        points = [Point(name, float(v), space.nominal | {name: v}) for name, v in asked]
        seeds = [study.fresh_seeds(episodes).start for _ in points]
        rows = study.play_points(points, seeds, episodes) if points else []
        for place, (name, value) in enumerate(asked):
            levels[name].append(_level(study, value, rows[place * episodes :][:episodes]))
        return [Curve(span, sorted(levels[span.name]), claim) for span in space.spans]

    curves = play([(name, v) for name in grid for v in grid[name] if v != space.nominal[name]])
    for _ in range(HALVINGS):
        nearest_first = sorted(curves, key=lambda curve: curve.reach)
        asked = [each for curve in nearest_first for each in _midpoints(curve)][:spare_levels]
        spare_levels -= len(asked)
        curves = play(asked)
    return curves


def _level(study: Study, value: float, rows: Sequence[Row]) -> CurvePoint:
    margins, mean = study.criterion.margins(rows), float(np.mean(study.criterion.values(rows)))
    return CurvePoint(value, Rate.of(margins < 0), mean, margins)


def _midpoints(curve: Curve) -> Iterator[tuple[str, float]]:
    span = curve.span
    for side in -1, 1:
        held, beyond = curve.limit(side)
        if held is not None and beyond:
            middle = level(span, (span.position(held) + span.position(beyond.value)) / 2)
            if middle not in (held, beyond.value):
                yield span.name, middle
