"""The ranges over which parameters are drawn or searched."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from robust_gym.core.checks import FINITE, Range
from robust_gym.core.files import PathLike
from robust_gym.parameters.knobs import Knobs, Place, Values
from robust_gym.parameters.param import Choice
from robust_gym.parameters.ranges_file import Fitted, load_ranges

Ends = tuple[float, float]
Ranges = Mapping[str, Sequence[float] | None] | Sequence[str] | PathLike | None
WHOLE_ENDS = Range(-1e15, 1e15, integer=True)  # each of these is exact as a float
REAL_ENDS = Range(-1e300, 1e300)  # so that a range's width is finite


class Tunable(Protocol):
    """Something that has parameters."""

    @property
    def knobs(self) -> Knobs: ...

    def nominal(self, names: Iterable[str]) -> dict[str, Any]:
        """These parameters' values in the world that the user made."""

    def usual_ranges(self, *patterns: str) -> dict[str, Ends]:
        """How far these usually drift. With no pattern, every whole parameter that has a range."""

    def check(self, params: Values) -> None:
        """Raise `ValueError` if these values make no world."""


@dataclass(frozen=True)
class Span:
    """One parameter's range.

    Attributes:
        whole_numbers: It takes only those.
        in_logs: It is a built-in scale or gain, and stays above 0.
        unit: What its values count, such as `"steps"`.
        phrase: As its knob has it, if it is a whole parameter.
        is_fitted: Its nominal value came with its range, and may not be the simulator's own.
    """

    name: str
    low: float
    high: float
    nominal: float
    whole_numbers: bool
    in_logs: bool
    unit: str = ""
    phrase: str = ""
    is_fitted: bool = False

    @property
    def ends(self) -> Ends:
        """As `read_ranges` would read them back."""
        ends = self.low, self.high
        return Fitted(*ends, self.nominal) if self.is_fitted else ends

    def ends_other_than(self, level: float) -> list[float]:
        """What to try against `level`. A range of that one value is tried against the nominal."""
        if self.low == self.high == level:
            return [self.nominal]
        return [end for end in dict.fromkeys((self.high, self.low)) if end != level]

    def quantile(self, share: np.ndarray) -> np.ndarray:
        """Turns even draws from [0, 1) into even draws from the range."""
        if self.whole_numbers:
            values = np.floor(self.low + share * (self.high - self.low + 1)).astype(int)
        elif self.in_logs:
            values = self.low * (self.high / self.low) ** share
        else:
            values = self.low + share * (self.high - self.low)
        return np.clip(values, self.low, self.high)

    def share_below(self, value: float) -> float:
        """The inverse of `quantile`. A value outside the range counts as the nearer end."""
        value = min(max(value, self.low), self.high)
        if self.whole_numbers or self.low == self.high:
            return (value - self.low + 0.5) / (self.high - self.low + 1)
        if self.in_logs:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    def at(self, position: float) -> float:
        """The value this share of the way from nominal to the high end, or if negative the low.

        Whole numbers round toward nominal.
        """
        end, share = (self.high if position > 0 else self.low), abs(position)
        if share == 0 or share >= 1:
            return end if share else self.nominal
        if self.whole_numbers:
            return self.nominal + int(round(share * (end - self.nominal), 9))
        if self.in_logs:
            return float(self.nominal * (end / self.nominal) ** share)
        return float(self.nominal + share * (end - self.nominal))

    def position(self, value: float) -> float:
        """The inverse of `at`."""
        if value == self.nominal:
            return 0.0
        end, sign = (self.high, 1) if value > self.nominal else (self.low, -1)
        if self.in_logs:
            return sign * math.log(value / self.nominal) / math.log(end / self.nominal)
        return sign * (value - self.nominal) / (end - self.nominal)

    def positions(self, values: np.ndarray) -> np.ndarray:
        """`position`, of many values within the range."""
        warp = np.log if self.in_logs else np.asarray
        ends = {-1.0: self.low, 1.0: self.high}
        knots = {end: sign for sign, end in ends.items()} | {self.nominal: 0.0}
        places = sorted(knots)
        return np.interp(warp(values), warp(places), [knots[place] for place in places])


def read_ranges(subject: Tunable, ranges: Ranges) -> list[Span]:
    """Check ranges against a simulator. None means the usual ones, and a list names some of those.

    A key may be a pattern, and None in place of its ends means the usual range. A pattern gives
    way to a key that names the parameter, and a usual range to one that was given. A path names
    a ranges file.
    """
    if isinstance(ranges, str | os.PathLike):
        ranges = load_ranges(ranges)
    if ranges is None or _are_patterns(ranges):
        ranges = subject.usual_ranges(*(ranges or ()))
    if not isinstance(ranges, Mapping) or not ranges:
        raise ValueError(f"ranges must map parameters to (low, high) or None, got {ranges!r}")
    knobs = subject.knobs
    named = [key for key in ranges if knobs.matching(key) == [key]]
    named += [key for key in ranges if isinstance(ranges[key], Fitted) and knobs.is_shared(key)]
    knobs.check({name: knobs.describe(name).nominal for name in named})  # no part twice
    chosen: dict[Place, tuple[str, Any]] = {}
    precedence: dict[Place, tuple[bool, bool]] = {}
    for key, ends in ranges.items():
        rank = key in named, ends is not None
        names = [key] if key in named else knobs.matching(key)
        found: Mapping[str, Any] = (
            subject.usual_ranges(key) if ends is None else dict.fromkeys(names, ends)
        )
        for name in found:
            place = knobs.locate(name)
            if rank >= precedence.get(place, rank):
                chosen[place], precedence[place] = (name, found[name]), rank
    nominal = subject.nominal([name for name, _ in chosen.values()])
    return [_span(subject, name, ends, nominal[name]) for name, ends in chosen.values()]


def _are_patterns(ranges: object) -> bool:
    return isinstance(ranges, list | tuple) and all(isinstance(item, str) for item in ranges)


def _span(subject: Tunable, name: str, ends: object, nominal: float) -> Span:
    knob = subject.knobs.describe(name)
    pair = list(ends) if isinstance(ends, Iterable) else []
    numbers = len(pair) == 2 and all(end in FINITE for end in pair)
    if not (numbers and pair[0] <= pair[1]) or isinstance(knob.domain, Choice):
        raise ValueError(f"ranges[{name!r}] must be two numbers, low then high, got {ends!r}")
    for end in pair:
        subject.check({name: end})
    whole_numbers = isinstance(knob.domain, Range) and knob.domain.integer
    limits = WHOLE_ENDS if whole_numbers else REAL_ENDS
    low, high = (limits.check(f"Each end of ranges[{name!r}]", end) for end in pair)
    if isinstance(ends, Fitted):
        nominal = limits.check(f"The nominal value of ranges[{name!r}]", ends.nominal)
        if any(math.isclose(nominal, factor, rel_tol=1e-3) for factor in knob.absorbed):
            raise ValueError(
                f"The model already holds the fitted {name} of {nominal:g}, which would count "
                "twice. Give fitted ranges to the model that was calibrated, not to the fitted one."
            )
    return Span(
        name=name,
        low=low,
        high=high,
        nominal=nominal,
        whole_numbers=whole_numbers,
        in_logs=knob.is_factor and low > 0,
        unit=knob.unit,
        phrase=knob.phrase if name in subject.knobs else "",
        is_fitted=isinstance(ends, Fitted),
    )
