"""The ranges over which parameters are drawn or searched."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import Any

import gymnasium as gym
import numpy as np

from robust_gym._checks import FINITE, Range
from robust_gym._layers import layers
from robust_gym.perturbations import spreads
from robust_gym.perturbations.access import check_params, get_params, knobs_of
from robust_gym.perturbations.knobs import Knobs, Place
from robust_gym.perturbations.param import Choice
from robust_gym.perturbations.wrappers import with_params

Ends = tuple[Any, Any]
Ranges = Mapping[str, Sequence[float]] | Sequence[str] | None


@dataclass(frozen=True)
class Span:
    """One parameter's range.

    Attributes:
        whole_numbers: It takes only those.
        in_logs: It is a built-in scale or gain, and stays above 0.
    """

    name: str
    low: Any
    high: Any
    nominal: Any
    whole_numbers: bool
    in_logs: bool

    def quantile(self, share: np.ndarray) -> np.ndarray:
        """Turns even draws from [0, 1) into even draws from the range."""
        if self.whole_numbers:
            values = np.floor(self.low + share * (self.high - self.low + 1)).astype(int)
        elif self.in_logs:
            values = self.low * (self.high / self.low) ** share
        else:
            values = self.low + share * (self.high - self.low)
        return np.clip(values, self.low, self.high)

    def at(self, position: float) -> Any:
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


def nominal_values(env: gym.Env, names: Iterable[str]) -> dict[str, Any]:
    """These parameters in the env as the user made it, whatever a `DomainRandomization` drew."""
    knobs, values = knobs_of(env), list(get_params(env).items())
    for layer in layers(env):
        values += vars(layer).get("_undrawn", {}).items()
    found = {knobs.locate(name): value for name, value in values}
    return {name: found.get(knobs.locate(name), knobs.describe(name).nominal) for name in names}


def usual_ranges(env: gym.Env | str, *patterns: str) -> dict[str, Ends]:
    """How far each parameter usually drifts, as `(low, high)`, widened to hold its nominal value.

    The ranges of `obs_noise` and `obs_bias` follow the observations' spread over seeded random
    steps, which a copy of `env` takes. A `Param` has its own bounds, and is left out with a warning
    if one is infinite.

    Args:
        env: An environment, or its id. It is left as it was.
        *patterns: Names or `fnmatch` patterns, such as `"force_scale:*"` for each motor. With none,
            every whole parameter that has a range.
    """
    env = with_params(gym.make(env) if isinstance(env, str) else env)
    knobs = knobs_of(env)
    groups = {pattern: knobs.matching(pattern) for pattern in patterns} or {"": list(knobs)}
    nominal = nominal_values(env, {name for names in groups.values() for name in names})
    measured = cache(lambda: spreads.measure(env))
    ranges: dict[str, Ends] = {}
    for pattern, names in groups.items():
        found = {name: _usual(knobs, name, nominal[name], measured) for name in names}
        if pattern and not any(found.values()):
            raise ValueError(f"{pattern!r} matches nothing that has a usual range. Give its range.")
        ranges |= {name: ends for name, ends in found.items() if ends}
    return ranges


def _usual(
    knobs: Knobs, name: str, nominal: Any, measured: Callable[[], spreads.Spreads]
) -> Ends | None:
    knob, (whole, part) = knobs.describe(name), knobs.locate(name)
    if knob.usual is None:
        return None
    low, high = knob.usual
    if not (math.isfinite(low) and math.isfinite(high) and isinstance(nominal, Real)):
        reason = "a bound is infinite" if isinstance(nominal, Real) else "it is not one number"
        warnings.warn(f"{name} is left out of the usual ranges: {reason}", stacklevel=3)
        return None
    if knob.usual_in_spreads or (part is not None and whole in spreads.OF_READINGS):
        keys = knob.parts.names if knob.parts else ()
        spread = measured().of(keys[part] if keys and part is not None else part)
        if spread == 0 or (spread is None and knob.usual_in_spreads):  # nothing shows its unit
            return None
        if spread and knob.usual_in_spreads:
            low, high = (float(f"{end * spread:.3g}") for end in (low, high))
    return min(low, nominal), max(high, nominal)


def read_ranges(env: gym.Env, ranges: Ranges) -> list[Span]:
    """Check ranges against an env. None means the usual ones, and a list names some of those.

    A key may be a pattern, which gives way to a key that names the parameter.
    """
    if ranges is None or _are_patterns(ranges):
        ranges = usual_ranges(env, *(ranges or ()))
    if not isinstance(ranges, Mapping) or not ranges:
        raise ValueError(f"ranges must map parameters to (low, high), got {ranges!r}")
    knobs = knobs_of(env)
    matches = {key: knobs.matching(key) for key in ranges}
    named = [key for key, names in matches.items() if names == [key]]
    knobs.check({name: knobs.describe(name).nominal for name in named})  # no part twice
    chosen: dict[Place, tuple[str, Any]] = {}
    for key, names in matches.items():
        for name in names:
            if key in named or chosen.get(knobs.locate(name), ("",))[0] not in named:
                chosen[knobs.locate(name)] = name, ranges[key]
    nominal = nominal_values(env, [name for name, _ in chosen.values()])
    return [_span(env, name, ends, nominal[name]) for name, ends in chosen.values()]


def _are_patterns(ranges: Any) -> bool:
    return isinstance(ranges, list | tuple) and all(isinstance(item, str) for item in ranges)


def _span(env: gym.Env, name: str, ends: Any, nominal: Any) -> Span:
    knob = knobs_of(env).describe(name)
    pair = list(ends) if isinstance(ends, Iterable) else []
    numbers = len(pair) == 2 and all(end in FINITE for end in pair)
    if not (numbers and pair[0] <= pair[1]) or isinstance(knob.domain, Choice):
        raise ValueError(f"ranges[{name!r}] must be two numbers, low then high, got {ends!r}")
    for end in pair:
        check_params(env, {name: end})
    low, high = (knob.domain.check(name, end) for end in pair)
    return Span(
        name=name,
        low=low,
        high=high,
        nominal=nominal,
        whole_numbers=isinstance(knob.domain, Range) and knob.domain.integer,
        in_logs=knob.is_factor and low > 0,
    )
