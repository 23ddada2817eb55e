"""Environments and models from the names and plain settings in a file or on a command line."""

import copy
import inspect
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium as gym
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from robust_agents._names import env_source, instance, is_robot, robot_source
from robust_agents.deep.ppo.agent import RobustPPO
from robust_agents.deep.ppo.opening import open_env
from robust_gym.core.checks import check_choice, is_out_of_memory
from robust_gym.envs import ROBOTS
from robust_gym.evaluation.gym.envs import EnvMaker
from robust_gym.evaluation.simulator import Options, Simulator

if TYPE_CHECKING:
    from robust_gym.robots import Robot

_SET_FOR_YOU = {"self", "env", "seed", "_init_setup_model"}


def env_factory(
    name: str, params: Mapping[str, Any] | None = None, max_episode_steps: int | None = None
) -> Callable[[], gym.Env]:
    """A function that makes the env, with its parameters set to `params`."""
    make: Callable[[], gym.Env]
    if is_robot(name):
        make = (RobotMaker if params else BatchedRobotMaker)(name, params or {}, max_episode_steps)
    else:
        make = partial(EnvMaker(env_source(name), max_episode_steps), params)
    make.__qualname__ = name  # type: ignore[union-attr]  # what a report calls it
    return make


class RobotMaker:
    """Makes a robot's env. A worker reads the robot's files for itself."""

    def __init__(self, name: str, params: Mapping[str, Any], max_episode_steps: int | None) -> None:
        source = robot_source(name)
        self._source = source if source in ROBOTS.values() else Path(source).absolute()
        self._params, self._steps = params, max_episode_steps

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "robot"}

    @cached_property
    def robot(self) -> "Robot":
        from robust_gym import robots

        return robots.load(self._source)

    def __call__(self) -> gym.Env:
        env = self.robot.env(max_episode_steps=self._steps)
        env.set_params(self._params)
        return env


class BatchedRobotMaker(RobotMaker):
    """With no parameter set, the same episodes can be scored side by side."""

    def simulator(self, options: Options) -> Simulator:
        return self.robot.simulator(options)


def constructor_defaults(cls: type) -> dict[str, Any]:
    """Follows `**kwargs` up to the parents that take them."""
    defaults: dict[str, Any] = {}
    for parent in (parent for parent in cls.__mro__ if "__init__" in vars(parent)):
        parameters = inspect.signature(vars(parent)["__init__"]).parameters.values()
        for p in parameters:
            if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL) and p.name not in _SET_FOR_YOU:
                defaults.setdefault(p.name, p.default)
        if not any(p.kind is p.VAR_KEYWORD for p in parameters):
            break
    return defaults


def own_backup(settings: Mapping[str, Any]) -> str | None:
    """The `module:Class` of a backup of the user's."""
    backup = settings.get("backup")
    return backup if isinstance(backup, str) and ":" in backup else None


def own_lanes(cls: type, name: str, settings: Mapping[str, Any]) -> VecEnv | None:
    """The many lanes that `RobustPPO` plays an id or a robot in. None for anything else."""
    if not issubclass(cls, RobustPPO):
        return None
    source = RobotMaker(name, {}, None).robot if is_robot(name) else env_source(name)
    if callable(source):
        return None
    return open_env(source, settings.get("ranges"), settings.get("n_envs"))


def make_model(
    cls: Any, env: gym.Env | VecEnv, settings: Mapping[str, Any], seed: int
) -> BaseAlgorithm:
    """An untrained model. Whatever is wrong with `settings` becomes a `ValueError`."""
    defaults = constructor_defaults(cls)
    for name, value in settings.items():
        default = defaults[check_choice(f"{cls.__name__} setting", name, defaults)]
        if isinstance(value, str) and isinstance(default, int | float):
            raise ValueError(f"{name} takes values such as {default}, got the text {value!r}")
    policy = "MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy"
    options = {"policy": policy, **copy.deepcopy(dict(settings))}
    if isinstance(options.get("train_freq"), list):  # TOML and JSON have no tuples
        options["train_freq"] = tuple(options["train_freq"])
    if backup := own_backup(settings):
        options["backup"] = instance(backup)
    try:
        return cls(env=env, seed=seed, **options)
    except (AssertionError, TypeError, RuntimeError) as error:  # SB3 asserts, or leaves it to torch
        if is_out_of_memory(error):
            raise
        raise ValueError(
            f"{cls.__name__} cannot be built with {dict(settings)}: {error}"
        ) from error
