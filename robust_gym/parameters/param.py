"""Descriptions of the things that can shift: a nominal value and the values allowed."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

from robust_gym.core.checks import NON_NEGATIVE, POSITIVE, PROBABILITY, Range, check_choice
from robust_gym.parameters.parts import Parts


class Domain(Protocol):
    """A set of allowed values, which `str` describes."""

    def check(self, name: str, value: object) -> Any:
        """Return `value` as plain data, or raise `ValueError`."""


@dataclass(frozen=True)
class Choice:
    """One of a few words."""

    options: tuple[str, ...]

    def __str__(self) -> str:
        return f"one of {', '.join(self.options)}"

    def check(self, name: str, value: object) -> str:
        return check_choice(name, value, self.options)


@dataclass(frozen=True)
class Knob:
    """One parameter of an environment.

    Attributes:
        nominal: Its value in the unshifted simulator.
        domain: The values allowed.
        usual: How far it usually drifts.
        usual_in_spreads: `usual` counts standard deviations of the observation.
        is_factor: It is a built-in scale or gain, which its parts multiply. Other levels add.
        live: It can change in mid-episode.
        parts: What `name:part` can pick out.
        unit: What its values count, such as `"steps"`. A factor or a chance has none.
        phrase: What a policy that copes with it does, such as `"carries {}"` for "up to 5 kg".
        absorbed: Fitted factors by which the model's own values have been multiplied already.
        own: Each part's nominal value, if a part is set outright whatever the whole is.
    """

    nominal: Any
    domain: Domain
    usual: tuple[float, float] | None = None
    usual_in_spreads: bool = False
    is_factor: bool = False
    live: bool = True
    parts: Parts | None = None
    unit: str = ""
    phrase: str = ""
    absorbed: tuple[float, ...] = ()
    own: tuple[float, ...] = ()


SCALE = Knob(1.0, POSITIVE, usual=(0.5, 2.0), is_factor=True)
FORCE_SCALE = replace(SCALE, domain=NON_NEGATIVE)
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
        live: It may be applied in mid-episode, as `onset`, `ramp` and `set_params_now` do.
    """

    apply: Callable[[Any, Any], object]
    nominal: float
    low: float = -math.inf
    high: float = math.inf
    integer: bool = False
    after_reset: bool = False
    live: bool = False

    def __post_init__(self) -> None:
        if not callable(self.apply):
            raise ValueError(f"apply must be a function (env, value), got {self.apply!r}")
        if not self.low <= self.high:
            raise ValueError(f"low must not exceed high, got low={self.low}, high={self.high}")
        self._knob()

    def _knob(self) -> Knob:
        allowed = Range(self.low, self.high, integer=self.integer)
        low, high = float(self.low), float(self.high)
        if self.integer:
            low = math.ceil(low) if math.isfinite(low) else low
            high = math.floor(high) if math.isfinite(high) else high
        nominal = allowed.check("nominal", self.nominal)
        return Knob(nominal, allowed, usual=(low, high), live=self.live)
