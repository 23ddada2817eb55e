"""Each parameter moved alone, and how far it can go."""

import math
from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from robust_gym.analysis.evidence import SURE_OF_A_FAILURE, Rate
from robust_gym.analysis.methods.baseline import Baseline
from robust_gym.analysis.sequential import Claim
from robust_gym.analysis.space import level
from robust_gym.analysis.study import Study
from robust_gym.evaluation.play.grid import Point
from robust_gym.evaluation.simulator import Row
from robust_gym.parameters.knobs import Values
from robust_gym.parameters.spans import Span

AT_THE_ENDS, FEWEST_AT_AN_END, MOST_AT_AN_END = 64, 2, 16  # in all; at each
FIRST_AT_A_LEVEL, MOST_AT_A_LEVEL, MOST_IN_A_GAP = 8, 64, 16
HALVINGS, NARROW_ENOUGH = 4, 0.07  # of the gap in which a limit lies; a share of its side
Level = tuple[str, float]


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
        """Most of its episodes did, or their mean does. No fresh seeds have confirmed that."""
        return bool(self.rate.share > 0.5 or self.margins.mean() < 0)


class Limit(NamedTuple):
    """On one side of nominal.

    Attributes:
        held: The furthest level that held, short of any that failed. With none of those, the end.
        failing: The nearest level that was shown to fail too often. Without one, there is no limit.
    """

    held: float
    failing: CurvePoint | None


class Curve(NamedTuple):
    """`levels` rise, and include the nominal one."""

    span: Span
    levels: list[CurvePoint]
    claim: Claim

    @property
    def nominal(self) -> CurvePoint:
        return next(each for each in self.levels if each.value == self.span.nominal)

    def holds(self, rate: Rate) -> bool:
        return rate.share <= max(self.claim.failure_rate, self.nominal.rate.share)

    def is_shown_to_fail(self, rate: Rate) -> bool:
        """More often than is allowed, and by Fisher's exact test, than with nothing shifted."""
        if rate.episodes < FIRST_AT_A_LEVEL or not self.claim.is_refuted(rate):
            return False
        failures, episodes = np.add(rate, self.nominal.rate)
        chance = stats.hypergeom.sf(rate.failures - 1, episodes, failures, rate.episodes)
        return bool(chance <= 1 - SURE_OF_A_FAILURE)

    def outward(self, sign: int) -> list[CurvePoint]:
        return [each for each in self.levels if sign * (each.value - self.span.nominal) > 0][::sign]

    def limit(self, sign: int) -> Limit:
        """Downward for -1, and upward for 1."""
        outward, held = self.outward(sign), self.span.nominal
        failing = next((each for each in outward if self.is_shown_to_fail(each.rate)), None)
        for each in outward:
            if each is failing or each.rate.share > 0.5:
                return Limit(held, failing)
            if self.holds(each.rate):
                held = each.value
        return Limit(self.span.at(sign), None)

    def stated(self, sign: int) -> float:
        """The limit, or the end where none was found. It is NaN where neither can be said."""
        held, failing = self.limit(sign)
        is_played = self.outward(sign) or held == self.span.nominal
        is_known = failing or (is_played and held == self.span.at(sign))
        return held if is_known and not self.claim.is_refuted(self.nominal.rate) else math.nan

    @property
    def limited(self) -> list[int]:
        """The sides on which a limit is stated."""
        signs = [sign for sign in (-1, 1) if self.limit(sign).failing]
        return [sign for sign in signs if not math.isnan(self.stated(sign))]

    @property
    def reach(self) -> float:
        """The share of the way to a range's end at which its nearer limit lies; 2 with no limit."""
        return min((abs(self.span.position(self.stated(s))) for s in self.limited), default=2.0)


class Tracer:
    """Plays the ends of the ranges, and then closes in on the limits. Each level has own seeds."""

    def __init__(self, study: Study, claim: Claim) -> None:
        self.study, self._claim = study, claim
        self._rows: dict[Level, list[Row]] = {}
        space = study.space
        self._ends = [(s.name, s.at(side.sign)) for side in space.sides for s in [space[side]]]

    def curves(self) -> list[Curve]:
        levels: dict[str, list[CurvePoint]] = {name: [] for name in self.study.space.nominal}
        for name, value in sorted(self._rows):
            levels[name].append(self._point((name, value)))
        return [Curve(span, levels[span.name], self._claim) for span in self.study.space.spans]

    def outcomes(self) -> tuple[Sequence[Values], np.ndarray]:
        """Each episode's world, and whether it failed. The nominal ones count once."""
        nominal = self.study.space.nominal
        levels = [at for at in self._rows if at[1] != nominal[at[0]]] + list(nominal.items())[:1]
        worlds = [self._as_played(at).params for at in levels for _ in self._rows[at]]
        return worlds, np.concatenate([self._point(at).margins < 0 for at in levels])

    def _point(self, at: Level) -> CurvePoint:
        rows, criterion = self._rows[at], self.study.criterion
        margins, mean = criterion.margins(rows), float(np.mean(criterion.values(rows)))
        return CurvePoint(at[1], Rate.of(margins < 0), mean, margins)

    def _as_played(self, at: Level) -> Point:
        name, value = at
        return Point(name, float(value), self.study.space.nominal | {name: value})

    def _add(self, at: Level, rows: Sequence[Row]) -> None:
        known = self._rows.setdefault(at, [])
        for row in rows:
            row["episode"] = len(known)
            known.append(row)

    def adopt(self, at: Level, seed: int, rows: Sequence[Row]) -> None:
        """Count episodes that another stage has played, whose seeds count up from `seed`."""
        copies = [dict(row) for row in rows]
        self.study.adopt(self._as_played(at), seed, copies)
        self._add(at, copies)

    def adopt_nominal(self, nominal: Baseline) -> None:
        for at in self.study.space.nominal.items():
            self.adopt(at, nominal.seed, nominal.rows)

    def _play(self, levels: Sequence[Level], each: int) -> bool:
        """Returns whether the cap left room for any."""
        study = self.study
        levels = levels[: study.left // each]
        if levels:
            seeds = [study.fresh_seeds(each).start for _ in levels]
            rows = study.play_points([self._as_played(at) for at in levels], seeds, each)
            for place, at in enumerate(levels):
                self._add(at, rows[place * each :][:each])
        return bool(levels)

    def try_the_ends(self, each: int | None = None) -> bool:
        """Returns whether any episode failed there."""
        count = max(len(self._ends), 1)
        each = each or min(max(AT_THE_ENDS // count, FEWEST_AT_AN_END), MOST_AT_AN_END)
        self._play(self._ends, max(min(each, self.study.left // count), 1))
        return any(self._point(at).rate.failures for at in self._ends if at in self._rows)

    def settle_the_ends(self, suspected: Sequence[Level]) -> None:
        """Play on at those where an episode has failed, or where one might."""
        self._play([at for at in suspected if len(self._rows.get(at, ())) < 8], FIRST_AT_A_LEVEL)
        self._settle([at for at in self._ends if at in self._rows], MOST_AT_A_LEVEL)

    def _settle(self, levels: Sequence[Level], most: int) -> None:
        """Until each holds or is shown to fail, or has had `most` episodes."""
        while True:
            curves = {curve.span.name: curve for curve in self.curves()}
            rates = {at: self._point(at).rate for at in levels if at in self._rows}
            levels = [
                at
                for at, rate in rates.items()
                if _is_promising(curves[at[0]], rate, most)
                and not curves[at[0]].is_shown_to_fail(rate)
            ]
            if not self._play(levels, FIRST_AT_A_LEVEL):
                return

    def close_in(self, names: Container[str]) -> None:
        """Narrow the interval in which each limit of these parameters lies."""
        for _ in range(HALVINGS):
            levels = [
                (curve.span.name, between)
                for curve in sorted(self.curves(), key=lambda curve: curve.reach)
                for sign in curve.limited
                if curve.span.name in names
                for between in _in_the_widest_gap(curve, sign)
            ]
            self._play(levels, FIRST_AT_A_LEVEL)
            self._settle(levels, MOST_IN_A_GAP)


def _in_the_widest_gap(curve: Curve, sign: int) -> list[float]:
    """A level to try, if one is worth it. Doubtful levels may split the gap."""
    span, (held, failing) = curve.span, curve.limit(sign)
    assert failing
    low, high = sorted([held, failing.value])
    values = [each.value for each in curve.levels if low <= each.value <= high][::sign]
    positions = np.array([span.position(value) for value in values])
    widest = int(np.abs(np.diff(positions)).argmax())
    near, far = positions[widest : widest + 2].tolist()
    between = level(span, (near + far) / 2)
    return [between] if between not in values and abs(far - near) > NARROW_ENOUGH else []


def _is_promising(curve: Curve, rate: Rate, most: int) -> bool:
    """Might it be shown to fail within `most` episodes, if it went on as it has?"""
    if curve.holds(rate) or rate.episodes >= most:
        return False
    hoped = Rate(math.ceil(rate.high(0.7) * most), most)
    return rate.episodes < FIRST_AT_A_LEVEL or curve.is_shown_to_fail(hoped)
