"""The nominal values and usual ranges of a Gymnasium env's parameters."""

import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import Any

import gymnasium as gym

from robust_gym._layers import layers
from robust_gym.parameters.knobs import Knobs, Values
from robust_gym.parameters.spans import Ends
from robust_gym.perturbations import spreads
from robust_gym.perturbations.access import check_params, get_params, knobs_of
from robust_gym.perturbations.wrappers import with_params


@dataclass(frozen=True)
class EnvParameters:
    """An env that has parameters, as a `Tunable`."""

    env: gym.Env

    @property
    def knobs(self) -> Knobs:
        return knobs_of(self.env)

    def nominal(self, names: Iterable[str]) -> dict[str, Any]:
        return nominal_values(self.env, names)

    def usual_ranges(self, *patterns: str) -> dict[str, Ends]:
        return usual_ranges(self.env, *patterns)

    def check(self, params: Values) -> None:
        check_params(self.env, params)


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
