"""The nominal values and usual ranges of a Gymnasium env's parameters."""

import copy
import math
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Real
from typing import Any, Protocol, runtime_checkable

import gymnasium as gym
import numpy as np

from robust_gym.core.layers import layers
from robust_gym.core.seeding import seeded_globals
from robust_gym.parameters.knobs import Knobs, Values
from robust_gym.parameters.spans import Ends, Ranges, Span, read_ranges
from robust_gym.perturbations.access import (
    NO_PARAMS,
    VecEnv,
    check_params,
    get_params,
    knobs_of,
    own_parameters,
    set_params,
)
from robust_gym.perturbations.boxes import WorkingRange, float_leaves
from robust_gym.perturbations.faults import snapshot
from robust_gym.perturbations.shifter import shifter_of
from robust_gym.perturbations.signals import OBSERVATION_FAULTS
from robust_gym.perturbations.wrappers import with_params

STEPS, LONGEST_EPISODE = 1000, 200  # of the random play that measures the spreads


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
        if knob.usual_in_spreads or (part is not None and _distorts_readings(whole)):
            keys = knob.parts.names if knob.parts else ()
            spread = self._spread_of(keys[part] if keys and part is not None else part)
            if spread == 0 or (spread is None and knob.usual_in_spreads):  # nothing shows its unit
                return None
            if spread and knob.usual_in_spreads:
                low, high = (float(f"{end * spread:.3g}") for end in (low, high))
        return low, high

    def _spread_of(self, part: str | int | None) -> float | None:
        """A dimension's own, or the median for a key or the whole. None if it was not measured.

        Where nothing varies at all, the whole's is 1, so that sensor faults are still tried.
        """
        if isinstance(part, int):
            return float(self._spreads[None][part]) if self._spreads else None
        chosen = [stds for key, stds in self._spreads.items() if part in (None, key)]
        if not chosen:
            return None
        stds = np.concatenate(chosen)
        if not stds.any():
            return 1.0 if part is None else 0.0
        return float(np.median(stds) or np.median(stds[stds > 0]))

    @cached_property
    def _spreads(self) -> dict[str | None, np.ndarray]:
        """The standard deviation of each dimension, by the Dict key that holds it, or by None."""
        for layer in layers(self.env):
            shifter = shifter_of(layer)
            if shifter and "obs_noise" in shifter.knobs:  # where faults meet the observation
                return _measure_spreads(self._twin(layer), _undrawn(self.env))
        return {}

    def _twin(self, layer: gym.Env) -> gym.Env:
        try:
            twin = copy.deepcopy(layer)
        except Exception as error:  # each simulator's handles refuse in their own way
            if self.may_play:
                return layer
            raise ValueError(
                "The usual ranges of sensor faults are measured on a copy of env, which failed: "
                f"{error}. Pass a function that makes the env in its place."
            ) from error
        if twin.render_mode == "human":
            twin.unwrapped.render_mode = None
        return twin


def spans_in(envs: VecEnv, ranges: Ranges) -> list[Span]:
    """Check ranges against the first of these envs, wherever it runs."""
    if not envs.has_attr("_param_visit"):
        raise ValueError(NO_PARAMS)
    (found,) = envs.env_method("_param_visit", partial(_spans_or_error, ranges), indices=[0])
    if isinstance(found, Exception):
        raise found
    return found


def _spans_or_error(ranges: Ranges, env: gym.Env) -> list[Span] | Exception:
    """An exception that was raised inside a worker process would kill that worker."""
    try:
        return read_ranges(EnvParameters(env), ranges)
    except (ValueError, OSError) as error:
        return error


def _distorts_readings(name: str) -> bool:
    """Is this a fault of the observation, or a part of one? A delay changes no value."""
    return name.partition(":")[0] in OBSERVATION_FAULTS and name != "obs_delay"


def _measure_spreads(env: gym.Env, undrawn: Values) -> dict[str | None, np.ndarray]:
    """Over seeded random steps in the nominal world, with sound sensors."""
    knobs, before = knobs_of(env), get_params(env)
    sound = {name: knobs.describe(name).nominal for name in filter(_distorts_readings, before)}
    set_params(env, {name: undrawn.get(name, value) for name, value in before.items()} | sound)
    try:
        with seeded_globals(0):
            observations = _wander(env)
    finally:
        set_params(env, before)
    spreads: dict[str | None, np.ndarray] = {}
    for leaf in float_leaves(env.observation_space):
        values = np.array([np.ravel(leaf.within(each)) for each in observations], float)
        finite = np.ma.masked_invalid(values)
        varies = np.ma.ptp(finite, axis=0).filled(0) > 0
        key = str(leaf.path[0]) if leaf.path else None
        spreads[key] = np.append(spreads.get(key, []), varies * finite.std(axis=0).filled(0))
    return spreads


def _wander(env: gym.Env) -> list[Any]:
    actions = copy.deepcopy(WorkingRange(env.action_space).space)
    actions.seed(0)
    observations: list[Any] = []
    while len(observations) < STEPS:
        observations.append(snapshot(env.reset(seed=len(observations))[0]))
        for _ in range(LONGEST_EPISODE):
            observation, _reward, terminated, truncated, _info = env.step(actions.sample())
            observations.append(snapshot(observation))
            if terminated or truncated:
                break
    return observations


def _holding(ends: Ends, nominal: float) -> Ends:
    return min(ends[0], nominal), max(ends[1], nominal)


def nominal_values(env: gym.Env, names: Iterable[str]) -> dict[str, Any]:
    """These parameters in the env as the user made it, whatever a `DomainRandomization` drew."""
    knobs, values = knobs_of(env), [*get_params(env).items(), *_undrawn(env).items()]
    found = {knobs.locate(name): value for name, value in values}
    if own := own_parameters(env):
        found = {place: value for place, value in found.items() if value is not None}
        return {k: found.get(knobs.locate(k), v) for k, v in own.nominal(names).items()}
    return {name: found.get(knobs.locate(name), knobs.describe(name).nominal) for name in names}


def _undrawn(env: gym.Env) -> dict[str, Any]:
    return {k: v for layer in layers(env) for k, v in vars(layer).get("_undrawn", {}).items()}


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
