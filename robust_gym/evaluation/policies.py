"""Whatever a user calls a policy, behind SB3's `predict`."""

import copy
import inspect
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import joblib
from gymnasium import spaces

# Large or unpicklable parts of an SB3 model that `predict` does not need.
_TRAINING_STATE = (
    "env",
    "_vec_normalize_env",
    "replay_buffer",
    "rollout_buffer",
    "_logger",
    "_update",
)


class Run(NamedTuple):
    """One trained instance of a named policy."""

    name: str
    number: int
    policy: Any


def list_runs(policies: Any) -> list[Run]:
    """Flatten one policy, a list of training runs, or a dict of either."""
    if not isinstance(policies, Mapping):
        first = policies[0] if isinstance(policies, list | tuple) and policies else policies
        policies = {name_of(first): policies}
    runs: list[Run] = []
    for name, given in policies.items():
        group = given if isinstance(given, list | tuple) else [given]
        if not group or not all(hasattr(p, "predict") or callable(p) for p in group):
            raise ValueError(
                f"policy {name!r} must have a `predict` method, be a function of one observation, "
                f"or be a list of those, got {given!r}"
            )
        runs += [Run(str(name), number, policy) for number, policy in enumerate(group)]
    if not runs or len({run[:2] for run in runs}) < len(runs) or not all(r.name for r in runs):
        raise ValueError(f"policies needs one or more distinct names, got {list(policies)}")
    return runs


def name_of(policy: Any) -> str:
    policy = getattr(policy, "model", policy)
    return getattr(policy, "__name__", type(policy).__name__).strip("<>")


def check_fit(name: str, policy: Any, env: gym.Env) -> None:
    """Refuse a model that was trained on other spaces, and warn of lost normalisation."""
    for kind in "observation_space", "action_space":
        own, given = getattr(policy, kind, None), getattr(env, kind)
        if isinstance(own, spaces.Space) and not _fits(own, given):
            raise ValueError(
                f"policy {name!r} has the {kind} {own}, but the env's is {given}. Use the env that "
                "it was trained on; robust_agents.Policy(model, n_stack=) adds frame stacking."
            )
    if hasattr(policy, "predict"):
        try:
            inspect.signature(policy.predict).bind(0, state=0, episode_start=0, deterministic=0)
        except TypeError as error:
            raise ValueError(
                f"policy {name!r} has a `predict` without SB3's arguments: {error}. Pass a "
                "function from one observation to one action in its place."
            ) from None
    if _lacks_its_statistics(policy):
        warnings.warn(
            f"policy {name!r} was trained with VecNormalize and will get raw observations. Pass "
            "robust_agents.Policy(model, vec_normalize), or --vec-normalize to the command.",
            stacklevel=3,
        )


def _lacks_its_statistics(policy: Any) -> bool:
    if getattr(policy, "vec_normalize", None) is not None:
        return False
    model = getattr(policy, "model", policy)
    if (normalizer := getattr(model, "_vec_normalize_env", None)) is not None:
        return normalizer.norm_obs
    # From a zip. An on-policy model sets this only behind VecNormalize; the others always do.
    return hasattr(model, "gae_lambda") and getattr(model, "_last_original_obs", None) is not None


def _fits(own: spaces.Space, given: spaces.Space) -> bool:
    if isinstance(own, spaces.Dict) and isinstance(given, spaces.Dict):
        return own.keys() == given.keys() and all(_fits(own[k], given[k]) for k in own)
    if isinstance(own, spaces.Box) and isinstance(given, spaces.Box):
        channels_first = (*given.shape[-1:], *given.shape[:-1])  # as SB3 keeps images
        return own.shape == given.shape or (len(own.shape) == 3 and own.shape == channels_first)
    return own == given


def portable(policy: Any) -> Any:
    """A policy that is cheap to send to a worker."""
    if not hasattr(policy, "_excluded_save_params"):
        return policy
    light = copy.copy(policy)
    vars(light).update({name: None for name in _TRAINING_STATE if name in vars(light)})
    return light


def fingerprint(policy: Any) -> str:
    """Tells a model by its weights, a plan by its table and a function by its own code."""
    if hasattr(policy, "get_parameters"):
        content = _arrays(policy.get_parameters())
    elif code := getattr(policy, "__code__", None):
        content = code.co_code, code.co_names, [c for c in code.co_consts if not inspect.iscode(c)]
    else:
        content = getattr(policy, "policy", None)
    return f"{name_of(policy)}:{joblib.hash(content)}"


def _arrays(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _arrays(item) for key, item in value.items()}
    return value.detach().cpu().numpy().tobytes() if hasattr(value, "detach") else value
