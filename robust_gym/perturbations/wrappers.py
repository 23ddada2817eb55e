"""Wrappers that give any Gymnasium environment parameters, and draw them at random."""

import pkgutil
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs

from robust_gym._checks import Range, check_choice
from robust_gym.perturbations import access
from robust_gym.perturbations.param import Knob, Param
from robust_gym.perturbations.physics import physics_of
from robust_gym.perturbations.physics.base import Physics
from robust_gym.perturbations.signals import RANDOMIZATION_STREAM, NoiseLevel, Signals, stream
from robust_gym.perturbations.world import Reset, Step, World, check_values


class Perturb(access.HasParams, gym.Wrapper, RecordConstructorArgs):
    """Give any environment noise, delay, its simulator's physics and parameters of your own.

    A parameter that `env` already has stays with `env`, so nothing is shifted twice.

    Args:
        env: The environment.
        params: Parameters of your own simulator, by name.
        **values: Starting values, as for `set_params`.
    """

    def __init__(
        self, env: gym.Env, params: Mapping[str, Param] | None = None, **values: Any
    ) -> None:
        gym.Wrapper.__init__(self, env)
        custom = {name: _as_param(name, param) for name, param in (params or {}).items()}
        self._inner = access.knobs_of(env) if access.has_params(env) else {}
        physics = Physics(env) if self._inner else physics_of(env.unwrapped)
        signals = Signals(env.observation_space, env.action_space)
        if taken := custom.keys() & {*self._inner, *physics.knobs, *signals.knobs}:
            raise ValueError(f"params must use new names, but env has {', '.join(sorted(taken))}")
        self._world = World(signals, physics, custom)
        self.set_params(**values)

        recorded = check_values(self._param_knobs(), values)
        if custom:
            recorded["params"] = {name: _as_data(param) for name, param in custom.items()}
        RecordConstructorArgs.__init__(self, **recorded, _disable_deepcopy=True)

    def set_params(self, **params: Any) -> None:
        """Change parameters from the next reset on. Bad input raises and changes nothing."""
        self._check_params(params)
        inner, own = self._split(params)
        if inner:
            access.set_params(self.env, **inner)
        self._world.set(own)

    def get_params(self) -> dict[str, Any]:
        """Every parameter and its value."""
        return {**self._world.get(), **(access.get_params(self.env) if self._inner else {})}

    def _split(self, params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        inner = {name: value for name, value in params.items() if name in self._inner}
        return inner, {name: value for name, value in params.items() if name not in inner}

    def _param_knobs(self) -> dict[str, Knob]:
        return {**self._world.knobs, **self._inner}

    def _check_params(self, params: dict[str, Any]) -> None:
        inner, own = self._split(check_values(self._param_knobs(), params))
        self._world.checked(own)
        if inner:
            self.env.get_wrapper_attr("_check_params")(inner)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        return self._world.reset(self.unwrapped, self.env.reset, seed, options=options)

    def step(self, action: Any) -> Step:
        return self._world.step(self.env.step, action)


class _FunctionName(str):
    """An import path in an `EnvSpec`'s JSON. In memory it keeps the function, so lambdas work."""

    function: Any


def _as_data(param: Param) -> dict[str, Any]:
    apply: Any = param.apply
    name = _FunctionName(f"{apply.__module__}:{getattr(apply, '__qualname__', '?')}")
    name.function = apply
    numbers = {field: float(getattr(param, field)) for field in ("nominal", "low", "high")}
    return {"apply": name, **numbers, "integer": param.integer, "after_reset": param.after_reset}


def _as_param(name: str, given: Any) -> Param:
    if isinstance(given, Mapping) and isinstance(path := given.get("apply"), str):
        function = path.function if isinstance(path, _FunctionName) else pkgutil.resolve_name(path)
        return Param(**{**given, "apply": function})
    if not isinstance(given, Param):
        raise ValueError(f"params[{name!r}] must be a robust_gym.Param, got {given!r}")
    return given


def with_params(env: gym.Env) -> gym.Env:
    """`env`, inside a `Perturb` if it has no parameters."""
    return env if access.has_params(env) else Perturb(env)


class DomainRandomization(gym.Wrapper, RecordConstructorArgs):
    """Draw parameters afresh at each reset. The draws follow the reset seed.

    Args:
        env: The environment. One without parameters gains a `Perturb`.
        ranges: `(low, high)` for each parameter. Draws are uniform, over the whole numbers from
            `low` to `high` where the parameter takes only those.
    """

    def __init__(self, env: gym.Env, ranges: Mapping[str, Sequence[float]]) -> None:
        gym.Wrapper.__init__(self, with_params(env))
        if not isinstance(ranges, Mapping) or not ranges:
            raise ValueError(f"ranges must map parameters to (low, high), got {ranges!r}")
        self.ranges = {name: self._checked(name, ends) for name, ends in ranges.items()}
        self._rng = stream(None, RANDOMIZATION_STREAM)
        RecordConstructorArgs.__init__(self, ranges=self.ranges)

    def _checked(self, name: str, ends: Any) -> tuple[Any, Any]:
        knobs = access.knobs_of(self.env)
        domain = knobs[check_choice("parameter", name, knobs)].domain
        pair = list(ends) if isinstance(ends, Iterable) else []
        numbers = len(pair) == 2 and all(end in Range() for end in pair)
        if not (numbers and pair[0] <= pair[1] and isinstance(domain, Range | NoiseLevel)):
            raise ValueError(f"ranges[{name!r}] must be two numbers, low then high, got {ends!r}")
        for end in pair:
            self.env.get_wrapper_attr("_check_params")({name: end})
        return domain.check(name, pair[0]), domain.check(name, pair[1])

    def set_params(self, **params: Any) -> None:
        """Set parameters from the next reset on, and stop drawing them."""
        access.set_params(self.env, **params)
        self.ranges = {name: ends for name, ends in self.ranges.items() if name not in params}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        if seed is not None:
            self._rng = stream(seed, RANDOMIZATION_STREAM)
        access.set_params(self.env, **{k: self._draw(*ends) for k, ends in self.ranges.items()})
        return self.env.reset(seed=seed, options=options)

    def _draw(self, low: Any, high: Any) -> float:
        if isinstance(low, int):
            return int(self._rng.integers(low, high, endpoint=True))
        return self._rng.uniform(low, high)
