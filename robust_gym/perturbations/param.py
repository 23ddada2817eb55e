"""Descriptions of the things that can shift: a nominal value and the values allowed."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from robust_gym._checks import NON_NEGATIVE, POSITIVE, PROBABILITY, Range, check_choice


class Domain(Protocol):
    """A set of allowed values, which `str` describes."""

    def check(self, name: str, value: Any) -> Any:
        """Return `value` as plain data, or raise `ValueError`."""


@dataclass(frozen=True)
class Choice:
    """One of a few words."""

    options: tuple[str, ...]

    def __str__(self) -> str:
        return f"one of {', '.join(self.options)}"

    def check(self, name: str, value: Any) -> str:
        return check_choice(name, value, self.options)


@dataclass(frozen=True)
class Knob:
    """One parameter of an environment."""

    nominal: Any
    domain: Domain


SCALE = Knob(1.0, POSITIVE)
FORCE_SCALE = Knob(1.0, NON_NEGATIVE)
CHANCE = Knob(0.0, PROBABILITY)


@dataclass(frozen=True)
class Param:
    """A parameter of your own simulator, for `Perturb(env, params={name: Param(...)})`.

    Args:
        apply: `apply(env.unwrapped, value)` puts the value into effect. It is called at every
            reset, so it should set the quantity outright rather than multiply it.
        nominal: The value in the unshifted world.
        low: The smallest value allowed.
        high: The largest value allowed.
        integer: Take and draw whole numbers only.
        after_reset: Apply it just after the simulator's `reset`, instead of just before. Use it
            when `reset` rebuilds the simulator, or sets this quantity itself.
    """

    apply: Callable[[Any, Any], object]
    nominal: float
    low: float = -math.inf
    high: float = math.inf
    integer: bool = False
    after_reset: bool = False

    def __post_init__(self) -> None:
        if not callable(self.apply):
            raise ValueError(f"apply must be a function (env, value), got {self.apply!r}")
        if not self.low <= self.high:
            raise ValueError(f"low must not exceed high, got low={self.low}, high={self.high}")
        self._knob()

    def _knob(self) -> Knob:
        allowed = Range(self.low, self.high, integer=self.integer)
        return Knob(allowed.check("nominal", self.nominal), allowed)
