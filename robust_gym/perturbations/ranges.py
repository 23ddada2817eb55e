"""The nominal values and usual ranges of a Gymnasium env's parameters."""

import math
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Protocol, runtime_checkable

import gymnasium as gym

from robust_gym.core.layers import layers
from robust_gym.parameters.knobs import Knobs, Values
from robust_gym.parameters.spans import Ends
from robust_gym.perturbations import spreads
from robust_gym.perturbations.access import check_params, get_params, knobs_of, own_parameters
from robust_gym.perturbations.wrappers import with_params


@dataclass(frozen=True)
class EnvParameters:
    """An env that has parameters, as a `Tunable`.

    Attributes:
        may_play: If `env` cannot be copied, it may take the random steps that size sensor faults.
    """

    env: gym.Env
    may_play: bool = True

    @property
    def knobs(self) -> Knobs:
        return knobs_of(self.env)

    def nominal(self, names: Iterable[str]) -> dict[str, Any]:
        return nominal_values(self.env, names)

    def usual_ranges(self, *patterns: str) -> dict[str, Ends]:
        if own := own_parameters(self.env):
            usual = own.usual_ranges(*patterns)
            return {name: _holding(usual[name], now) for name, now in self.nominal(usual).items()}
        if not patterns:
            self._refuse_unbounded()
            return self._usual_of(self.knobs)
        ranges: dict[str, Ends] = {}
        for pattern in patterns:
            if not (found := self._usual_of(self.knobs.matching(pattern))):
                raise ValueError(
                    f"{pattern!r} matches nothing that has a usual range. Give its range."
                )
            ranges |= found
        return ranges

    def check(self, params: Values) -> None:
        check_params(self.env, params)

    def _refuse_unbounded(self) -> None:
        """Leaving out a user's own parameter would pass for a result about everything."""
        for name, knob in self.knobs.items():
            if knob.usual and not all(map(math.isfinite, knob.usual)):
                raise ValueError(
                    f"{name} has no usual range, because its Param has an infinite bound. Give "
                    "the Param a finite low and high, or say which ranges you want."
                )

    def _usual_of(self, names: Iterable[str]) -> dict[str, Ends]:
        """Skips those that have none. Noise that was set by dimension or key moves by its parts."""
        knobs = self.knobs
        ranges: dict[str, Ends] = {}
        for name, nominal in self.nominal(list(names)).items():
            parts = knobs.describe(name).parts
            if parts and not isinstance(nominal, Real):
                ranges |= self._usual_of(f"{name}:{label}" for label in parts.labels())
            elif ends := self._unwidened(knobs, name):
                ranges[name] = _holding(ends, nominal)
        return ranges

    def _unwidened(self, knobs: Knobs, name: str) -> Ends | None:
        knob, (whole, part) = knobs.describe(name), knobs.locate(name)
        if knob.usual is None or not all(map(math.isfinite, knob.usual)):
            return None
        low, high = knob.usual
        if knob.usual_in_spreads or (part is not None and spreads.distorts_readings(whole)):
            keys = knob.parts.names if knob.parts else ()
            spread = self._spreads.of(keys[part] if keys and part is not None else part)
            if spread == 0 or (spread is None and knob.usual_in_spreads):  # nothing shows its unit
                return None
            if spread and knob.usual_in_spreads:
                low, high = (float(f"{end * spread:.3g}") for end in (low, high))
        return low, high

    @cached_property
    def _spreads(self) -> spreads.Spreads:
        return spreads.measure(self.env, self.may_play)


def _holding(ends: Ends, nominal: float) -> Ends:
    return min(ends[0], nominal), max(ends[1], nominal)


def nominal_values(env: gym.Env, names: Iterable[str]) -> dict[str, Any]:
    """These parameters in the env as the user made it, whatever a `DomainRandomization` drew."""
    knobs, values = knobs_of(env), list(get_params(env).items())
    for layer in layers(env):
        values += vars(layer).get("_undrawn", {}).items()
    found = {knobs.locate(name): value for name, value in values}
    if own := own_parameters(env):
        found = {place: value for place, value in found.items() if value is not None}
        return {k: found.get(knobs.locate(k), v) for k, v in own.nominal(names).items()}
    return {name: found.get(knobs.locate(name), knobs.describe(name).nominal) for name in names}


@runtime_checkable
class HasEnv(Protocol):
    """A robot."""

    def env(self) -> gym.Env: ...


def usual_ranges(
    env: gym.Env | str | Callable[[], gym.Env] | HasEnv, *patterns: str
) -> dict[str, Ends]:
    """How far each parameter usually drifts, as `(low, high)`, widened to hold its nominal value.

    The ranges of `obs_noise` and `obs_bias` follow the observations' spread over seeded random
    steps, which a copy of `env` takes. A `Param` has its own bounds, which must be finite.

    Args:
        env: An environment, which is left as it was; or its id, a function that makes one, or a
            robot.
        *patterns: Names or `fnmatch` patterns, such as `"force_scale:*"` for each motor. A pattern
            skips what has no usual range. With none, every whole parameter that has one.
    """
    if isinstance(env, gym.Env):
        return EnvParameters(with_params(env), may_play=False).usual_ranges(*patterns)
    make = env.env if isinstance(env, HasEnv) else env
    with closing(gym.make(make) if isinstance(make, str) else make()) as made:
        return EnvParameters(with_params(made)).usual_ranges(*patterns)
