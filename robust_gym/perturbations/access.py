"""Reading and changing parameters through wrappers and vector environments."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Protocol, runtime_checkable

import gymnasium as gym

from robust_gym.core.layers import layers
from robust_gym.parameters.knobs import Knobs, Values
from robust_gym.parameters.spans import Span, Tunable
from robust_gym.perturbations.physics.base import ResetResult
from robust_gym.perturbations.shifter import Shifter, shifter_of, shifters_of


@runtime_checkable
class VecEnv(Protocol):
    """A vector env in the style of Stable-Baselines3."""

    def has_attr(self, attr_name: str) -> bool: ...

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]: ...


AnyEnv = gym.Env | gym.vector.VectorEnv | VecEnv
NO_PARAMS = "env has no parameters: use one of robust_gym's ids, or wrap it in robust_gym.Perturb"


class OwnParameters(Tunable, Protocol):
    """The first two methods are a `Simulator`'s."""

    def steps_to_shift(self, name: str, params: Values) -> int: ...

    def may_be_idle(self, name: str) -> bool: ...

    def bypassed(self, spans: Sequence[Span]) -> dict[str, str]:
        """The faults that a policy can see past, each with why."""


class Visitable(gym.Env):
    """A layer with parameters. It may be in a worker process, where only a method can reach it."""

    def _param_visit(self, function: Callable[[gym.Env], Any]) -> Any:
        return function(self)


class SelfTuned(Visitable, ABC):
    """An env that applies its parameters with no `Shifter`, as a robot's does."""

    @abstractmethod
    def own_parameters(self) -> OwnParameters:
        """As they are before any is set."""

    @abstractmethod
    def has_diverged(self) -> bool:
        """Has the physics blown up in this episode?"""


def has_diverged(env: gym.Env) -> bool:
    core = env.unwrapped
    if isinstance(core, SelfTuned):
        return core.has_diverged()
    return shifters_of(env)[-1].physics.diverged(core)


def own_parameters(env: gym.Env) -> OwnParameters | None:
    return env.unwrapped.own_parameters() if isinstance(env.unwrapped, SelfTuned) else None


def has_params(env: gym.Env) -> bool:
    return env.has_wrapper_attr("_param_knobs")


def knobs_of(env: gym.Env) -> Knobs:
    return _call(env, "_param_knobs")[0]


def _call(env: AnyEnv, method: str, *args: Any, **kwargs: Any) -> list[Any]:
    """Call a method on one env, or on each env of an SB3 or Gymnasium vector env."""
    if isinstance(env, gym.Env):
        if has_params(env):
            return [env.get_wrapper_attr(method)(*args, **kwargs)]
    elif isinstance(env, gym.vector.VectorEnv):
        core = env.unwrapped
        if hasattr(core, "call") and all(core.call("has_wrapper_attr", "_param_knobs")):
            return list(core.call(method, *args, **kwargs))
    elif isinstance(env, VecEnv) and env.has_attr("_param_knobs"):
        return env.env_method(method, *args, **kwargs)
    raise ValueError(NO_PARAMS)


def set_params(env: AnyEnv, values: Values | None = None, /, **params: Any) -> None:
    """Change parameters from the next reset on, through any wrappers or a vector env.

    Give them as keywords, or in a dict, where `"name:part"` picks out one body, motor or sensor.
    An unknown name or a value out of range raises `ValueError` and changes nothing.
    """
    params = joined(values, params)
    check_params(env, params)
    _call(env, "set_params", **params)


def set_params_now(env: AnyEnv, values: Values | None = None, /, **params: Any) -> None:
    """As `set_params`, but from the next step on. The simulator's state stays as it is."""
    params = joined(values, params)
    check_params(env, params, now=True)
    _call(env, "set_params_now", **params)


def check_params(env: AnyEnv, params: Values, now: bool = False) -> None:
    """Raise if `env` would refuse `params`."""
    # Returned and not raised: an exception inside a worker process would kill that worker.
    for problem in _call(env, "_param_problem", params, now):
        if problem:
            raise ValueError(problem)


def get_params(env: AnyEnv) -> dict[str, Any]:
    """Every whole parameter, and each part that has been set, with its value, as a plain dict.

    A vector env gives those of its first env.
    """
    return _call(env, "get_params")[0]


def joined(values: Values | None, params: Values) -> dict[str, Any]:
    if values is not None and not hasattr(values, "keys"):  # a table's row will do
        raise ValueError(f"Give parameters as keywords or in a dict, got {values!r}")
    return {**(values or {}), **params}


class HasParams(Visitable):
    """A layer with a `Shifter`. Its methods reach the shifters of the layers inside it too."""

    _shifter: Shifter
    _knobs: Knobs  # of this layer and those inside it

    def set_params(self, values: Values | None = None, /, **params: Any) -> None:
        """Change parameters from the next reset on. Bad input raises and changes nothing."""
        self._set(joined(values, params), now=False)

    def set_params_now(self, values: Values | None = None, /, **params: Any) -> None:
        """Change parameters from the next step on. Bad input raises and changes nothing."""
        self._set(joined(values, params), now=True)

    def get_params(self) -> dict[str, Any]:
        """Every whole parameter, and each part that has been set, with its value."""
        inner = self._inner_layer()
        hidden = self._shifter.knobs
        values = get_params(inner) if inner else {}
        shown = {k: v for k, v in values.items() if k.partition(":")[0] not in hidden}
        return shown | self._shifter.get()

    def _reset_with(
        self, reset: Callable[..., ResetResult], seed: int | None, options: dict[str, Any] | None
    ) -> ResetResult:
        """Parameters among `options` hold for this episode alone. Other keys go to `reset`."""
        params = self._knobs.among(options)
        if not options or not params:
            return self._shifter.reset(self, reset, seed, options, own={}, inner={})
        own, inner = self._checked(params, now=False)
        rest = {key: value for key, value in options.items() if key not in own}
        return self._shifter.reset(self, reset, seed, rest or None, own, inner)

    def _inner_layer(self) -> gym.Env | None:
        """The env that this layer wraps, if that has parameters."""
        return None

    def _set(self, params: Values, now: bool) -> None:
        own, rest = self._checked(params, now)
        if rest and (inner := self._inner_layer()):  # through any wrapper that wants to know
            inner.get_wrapper_attr("set_params_now" if now else "set_params")(**rest)
        self._shifter.set(self, own, now)

    def _checked(self, params: Values, now: bool) -> tuple[Values, Values]:
        """Check everything, and return this layer's values and those of the layers inside."""
        rest, shares = self._knobs.check(params), []
        for layer in layers(self):
            if shifter := shifter_of(layer):
                own = {name: rest.pop(name) for name in shifter.knobs.among(rest)}
                shares.append((shifter, own))
        innermost, its_values = shares[-1]
        timing = innermost.timing(its_values)
        for shifter, own in shares:
            shifter.check(own, timing, now)
        return shares[0][1], {name: value for _, own in shares[1:] for name, value in own.items()}

    def _param_knobs(self) -> Knobs:
        return self._knobs

    def _param_problem(self, params: Values, now: bool) -> str | None:
        try:
            self._checked(params, now)
        except ValueError as error:
            return str(error)
        return None
