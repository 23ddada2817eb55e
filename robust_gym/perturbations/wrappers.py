"""The wrapper that gives any Gymnasium environment parameters."""

import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs

from robust_gym.core.imports import lazy_getattr
from robust_gym.parameters.knobs import Knobs
from robust_gym.parameters.param import Param
from robust_gym.perturbations import access
from robust_gym.perturbations.boxes import float_leaves
from robust_gym.perturbations.physics import physics_of
from robust_gym.perturbations.physics.base import Physics, ResetResult, StepResult
from robust_gym.perturbations.shifter import Shifter, shifters_of

RESERVED = {"action_noise", "action_delay", "obs_noise", "obs_delay"}
# An `EnvSpec` that was saved as JSON may name it here.
__getattr__ = lazy_getattr(__package__, {"DomainRandomization": "randomization"})


class Perturb(access.HasParams, gym.Wrapper, RecordConstructorArgs):
    """Give any environment faults, its simulator's physics and parameters of your own.

    A parameter that `env` already has stays with `env`, so nothing is shifted twice.

    Args:
        env: The environment.
        params: Parameters of your own simulator, by name. One takes the place of a built-in
            parameter of its name, except for the two noises and the two delays.
        **values: Starting values, as for `set_params`.
    """

    def __init__(
        self, env: gym.Env, params: Mapping[str, Param] | None = None, **values: Any
    ) -> None:
        gym.Wrapper.__init__(self, env)
        if isinstance(env.unwrapped, access.SelfTuned):
            raise ValueError(
                "Perturb does not take a robot's env, whose command it would shift along with the "
                "sensors. Use set_params with the robot's own, such as noise_scale and latency_ms."
            )
        custom = {name: _as_param(name, param) for name, param in (params or {}).items()}
        self._is_nested = access.has_params(env)
        inner = access.knobs_of(env) if self._is_nested else Knobs()
        physics = Physics(env) if self._is_nested else physics_of(env.unwrapped)
        _check_names(env, custom)
        self._shifter = Shifter(env, physics, custom, inner)
        self._knobs = Knobs(inner | self._shifter.knobs)
        self.set_params(values)

        recorded = self._knobs.check(values)
        if custom:
            recorded["params"] = {name: _as_data(param) for name, param in custom.items()}
        RecordConstructorArgs.__init__(self, **recorded, _disable_deepcopy=True)

    def _inner_layer(self) -> gym.Env | None:
        return self.env if self._is_nested else None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> ResetResult:
        return self._reset_with(self.env.reset, seed, options)

    def step(self, action: Any) -> StepResult:
        return self._shifter.step(self, self.env.step, action)


def _check_names(env: gym.Env, custom: Mapping[str, Param]) -> None:
    takes_noise = any(float_leaves(env.observation_space))
    reserved = RESERVED - (set() if takes_noise else {"obs_noise"})
    if taken := custom.keys() & reserved.union(*(shifter.custom for shifter in shifters_of(env))):
        raise ValueError(f"params must use new names, but env has {', '.join(sorted(taken))}")


class _FunctionName(str):
    """An import path in an `EnvSpec`'s JSON. In memory it keeps the function, so lambdas work."""

    function: Callable[..., object]


def _as_data(param: Param) -> dict[str, Any]:
    apply = param.apply
    name = _FunctionName(f"{apply.__module__}:{getattr(apply, '__qualname__', '?')}")
    name.function = apply
    numbers = {key: float(getattr(param, key)) for key in ("nominal", "low", "high")}
    return vars(param) | numbers | {"apply": name}


def _as_param(name: str, given: object) -> Param:
    if isinstance(given, Mapping) and isinstance(path := given.get("apply"), str):
        function = path.function if isinstance(path, _FunctionName) else pkgutil.resolve_name(path)
        return Param(**{**given, "apply": function})
    if not isinstance(given, Param):
        raise ValueError(f"params[{name!r}] must be a robust_gym.Param, got {given!r}")
    return given


def with_params(env: gym.Env) -> gym.Env:
    """`env`, inside a `Perturb` if it has no parameters."""
    return env if access.has_params(env) else Perturb(env)
