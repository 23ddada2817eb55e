"""The worlds within some ranges, and their distance from the nominal one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real

import numpy as np

from robust_gym.analysis import phrases
from robust_gym.parameters.knobs import Values
from robust_gym.parameters.spans import Ends, Span

MOST_PARAMETERS = 1_000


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

    def shrunk(self, share: float) -> "Space":
        """With each side of each range cut to this share."""
        return Space([replace(s, low=s.at(-share), high=s.at(share)) for s in self.spans])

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
