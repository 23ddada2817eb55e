"""A range that brings its own nominal value."""

from typing import Self

from robust_gym.core.checks import FINITE, Range


class Fitted(tuple[float, float]):
    """`(low, high)`, around a value that was measured. Analyses take that value as nominal.

    On a robot, a pattern that has such a range is one parameter, shared by the parts that fit it.
    """

    nominal: float

    def __new__(cls, low: float, high: float, nominal: float) -> Self:
        low = FINITE.check("low", low)
        high = Range(low).check("high", high)
        fitted = super().__new__(cls, (low, high))
        fitted.nominal = Range(low, high).check("nominal", nominal)
        return fitted

    def __reduce__(self) -> tuple[type[Self], tuple[float, float, float]]:
        return type(self), (self[0], self[1], self.nominal)

    def __repr__(self) -> str:
        return f"Fitted(low={self[0]!r}, high={self[1]!r}, nominal={self.nominal!r})"
