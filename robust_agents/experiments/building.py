"""Environments and models from the names and plain settings in a file or on a command line."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm

from robust_agents.sb3.loading import resolve
from robust_gym._checks import check_choice
from robust_gym.evaluation.grid import EnvMaker
from robust_gym.perturbations.wrappers import DomainRandomization

_SET_FOR_YOU = {"self", "env", "seed", "_init_setup_model"}


def env_source(name: str) -> Any:
    """An id as it stands, or the function that `package.module:function` names."""
    module, _, tail = name.rpartition(":")
    if module and tail.isidentifier():
        return resolve(name)
    if module:
        resolve(f"{module}:")
    return name


def env_factory(name: str, params: Mapping[str, Any] | None = None) -> Callable[[], gym.Env]:
    """A function that makes the env, with its parameters set to `params`."""
    make = partial(EnvMaker(env_source(name)), params)
    make.__qualname__ = name  # type: ignore[attr-defined]  # what a report calls it
    return make


def _constructor_arguments(cls: type) -> Iterator[str]:
    """Follows `**kwargs` up to the parents that take them."""
    for parent in cls.__mro__:
        if "__init__" in vars(parent):
            parameters = inspect.signature(vars(parent)["__init__"]).parameters.values()
            yield from (
                p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
            )
            if not any(p.kind is p.VAR_KEYWORD for p in parameters):
                return


def make_model(
    cls: Any,
    env: gym.Env,
    settings: Mapping[str, Any],
    seed: int,
    randomize: Mapping[str, Any] | None = None,
) -> BaseAlgorithm:
    """An untrained model. Whatever is wrong with `settings` becomes a `ValueError`."""
    known = [name for name in _constructor_arguments(cls) if name not in _SET_FOR_YOU]
    for name in settings:
        check_choice(f"{cls.__name__} setting", name, dict.fromkeys(known))
    if randomize:
        env = DomainRandomization(env, randomize)
    policy = "MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy"
    options = {"policy": policy, **copy.deepcopy(dict(settings))}
    if isinstance(options.get("train_freq"), list):  # TOML and JSON have no tuples
        options["train_freq"] = tuple(options["train_freq"])
    try:
        return cls(env=env, seed=seed, **options)
    except (AssertionError, TypeError) as error:  # SB3 checks with assertions, or not at all
        raise ValueError(
            f"{cls.__name__} cannot be built with {dict(settings)}: {error}"
        ) from error
