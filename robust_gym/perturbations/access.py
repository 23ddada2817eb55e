"""Reading and changing parameters through wrappers and vector environments."""

from typing import Any

import gymnasium as gym

from robust_gym.perturbations.param import Knob


def has_params(env: gym.Env) -> bool:
    return env.has_wrapper_attr("_param_knobs")


def knobs_of(env: gym.Env) -> dict[str, Knob]:
    return _call(env, "_param_knobs")[0]


def _call(env: Any, method: str, *args: Any, **kwargs: Any) -> list[Any]:
    """Call a method on one env, or on each env of an SB3 or Gymnasium vector env."""
    if isinstance(env, gym.vector.VectorEnv):
        vector: Any = env.unwrapped
        if hasattr(vector, "call") and all(vector.call("has_wrapper_attr", "_param_knobs")):
            return list(vector.call(method, *args, **kwargs))
    elif hasattr(env, "env_method"):
        if env.has_attr("_param_knobs"):
            return env.env_method(method, *args, **kwargs)
    elif has_params(env):
        return [env.get_wrapper_attr(method)(*args, **kwargs)]
    raise ValueError(
        "env has no parameters: use one of robust_gym's ids, or wrap it in robust_gym.Perturb"
    )


def set_params(env: Any, /, **params: Any) -> None:
    """Change parameters from the next reset on, through any wrappers or a vector env.

    An unknown name or a value out of range raises `ValueError` and changes nothing.
    """
    # Ask first: an exception inside a worker process would kill that worker.
    for problem in _call(env, "_param_problem", params):
        if problem:
            raise ValueError(problem)
    _call(env, "set_params", **params)


def get_params(env: Any) -> dict[str, Any]:
    """Every parameter and its value, as a plain dict. A vector env gives those of its first env."""
    return _call(env, "get_params")[0]


class HasParams:
    """The methods through which the functions above reach an env or a wrapper."""

    def _param_knobs(self) -> dict[str, Knob]:
        raise NotImplementedError

    def _check_params(self, params: dict[str, Any]) -> None:
        raise NotImplementedError

    def _param_problem(self, params: dict[str, Any]) -> str | None:
        try:
            self._check_params(params)
        except ValueError as error:
            return str(error)
        return None
