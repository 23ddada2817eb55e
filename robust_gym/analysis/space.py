"""The worlds within some ranges, and their distance from the nominal one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np

from robust_gym.analysis import phrases
from robust_gym.parameters.knobs import Values
from robust_gym.parameters.spans import Ends, Span

MOST_PARAMETERS = 1_000


class Side(NamedTuple):
    """One way in which a parameter can leave its nominal value: -1 down, or 1 up."""

    place: int
    sign: int


class Space:
    """A box of parameters.

    A world's position has one number for each: its share of the way from nominal to the high end,
    or if negative to the low end. Its distance is the Euclidean norm of its position.
    """

    def __init__(self, spans: Sequence[Span]) -> None:
        if len(spans) > MOST_PARAMETERS:
            raise ValueError(
                f"ranges has {len(spans):,} parameters, and the limit is {MOST_PARAMETERS:,}"
            )
        self.spans = list(spans)
        self.nominal = {span.name: span.nominal for span in spans}
        self.ranges: dict[str, Ends] = {span.name: span.ends for span in spans}
        self.fitted = {span.name: span.nominal for span in spans if span.is_fitted}

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, side: Side) -> Span:
        return self.spans[side.place]

    @property
    def sides(self) -> list[Side]:
        every = (Side(place, sign) for place in range(len(self)) for sign in (-1, 1))
        return [side for side in every if self[side].at(side.sign) != self[side].nominal]

    def centred(self) -> "Space":
        """With the nearest value of each range as its nominal one, where it does not hold that."""

        def rest(span: Span) -> float:
            if not isinstance(span.nominal, Real):
                return span.quantile(np.array(0.5)).item()
            return min(max(span.nominal, span.low), span.high)

        return Space([replace(span, nominal=rest(span)) for span in self.spans])

    def check_holds_nominal(self) -> None:
        for span in self.spans:
            if not (isinstance(span.nominal, Real) and span.low <= span.nominal <= span.high):
                raise ValueError(
                    f"ranges[{span.name!r}] must hold the nominal value {span.nominal}, from "
                    f"which distances start, got ({span.low}, {span.high})"
                )

    def draw(self, even: np.ndarray) -> list[Values]:
        """A world for each row of even draws from the unit cube."""
        pairs = zip(self.spans, even.T, strict=True)
        columns = [span.quantile(shares).tolist() for span, shares in pairs]
        return [dict(zip(self.nominal, row, strict=True)) for row in zip(*columns, strict=True)]

    def cut(self, shares: Mapping[Side, float]) -> "Space":
        """With each side cut to its share of the way to its end."""
        return Space([cut(span, place, shares) for place, span in enumerate(self.spans)])

    def coordinates(self, worlds: Sequence[Values]) -> np.ndarray:
        """Their positions, `(worlds, parameters)`."""
        columns = (np.array([world[span.name] for world in worlds], float) for span in self.spans)
        pairs = zip(self.spans, columns, strict=True)
        return np.column_stack([span.positions(values) for span, values in pairs])

    def steps(self) -> tuple[np.ndarray, np.ndarray]:
        """How many values each parameter has below nominal and above: 0, a count or infinity."""

        def count(span: Span, end: float) -> float:
            gap = abs(end - span.nominal)
            return gap if span.whole_numbers or not gap else math.inf

        below = [count(span, span.low) for span in self.spans]
        above = [count(span, span.high) for span in self.spans]
        return np.array(below, float), np.array(above, float)

    def world(self, position: np.ndarray) -> dict[str, float]:
        """The world at a position, in numbers short enough to type."""
        pairs = zip(self.spans, position.tolist(), strict=True)
        return {span.name: level(span, share) for span, share in pairs}

    def distance(self, world: Mapping[str, float]) -> float:
        return math.hypot(*self.positions(world).values())

    def positions(self, world: Mapping[str, float]) -> dict[str, float]:
        """Of the parameters that have moved, the furthest first."""
        shares = {s.name: s.position(world[s.name]) for s in self.spans if s.name in world}
        moved = [name for name, share in shares.items() if share]
        return {name: shares[name] for name in sorted(moved, key=lambda k: -abs(shares[k]))}


def cut(span: Span, place: int, shares: Mapping[Side, float]) -> Span:
    """Its ends are short enough to type. A side that has no share shrinks to nominal."""
    low, high = (span.at(sign * shares.get(Side(place, sign), 0)) for sign in (-1, 1))
    return replace(span, low=inward(span, low), high=inward(span, high))


def kept_share(whole: Span, part: Span) -> float:
    """Of the range's width, which for scales and gains is in logs."""
    if whole.low == whole.high:
        return 1.0
    if whole.in_logs:
        return math.log(part.high / part.low) / math.log(whole.high / whole.low)
    return (part.high - part.low) / (whole.high - whole.low)


def level(span: Span, share: float) -> float:
    """`span.at(share)`, in the digits that are shown of it."""
    value = span.at(share)
    if span.whole_numbers or value in (span.nominal, span.low, span.high):
        return value
    return min(max(round(value, phrases.decimals(span, value)), span.low), span.high)


def inward(span: Span, value: float) -> float:
    """Rounded toward nominal, so that a limit never claims more than was shown."""
    if span.whole_numbers or value in (span.nominal, span.low, span.high):
        return value
    digits = phrases.decimals(span, value)
    toward = math.floor if value > span.nominal else math.ceil
    return round(toward(round(value * 10**digits, 6)) / 10**digits, digits)
