"""The code that a name in a file or on a command line stands for. Nothing here loads torch."""

import pkgutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import gymnasium as gym

from robust_gym.envs import ROBOTS

# A model alone is no robot, and `robots.load` says what it lacks.
_ROBOT_FILES = (".toml", ".yaml", ".yml", ".onnx", ".xml", ".urdf")


def resolve(path: str) -> Any:
    """Import `package.module:name`."""
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"Cannot import {path!r}: {error}") from error


def is_robot(name: str) -> bool:
    """Does this stand for a robot, as against a Gymnasium env?"""
    is_a_run = Path(name).is_dir() and name.rpartition(":")[2] not in gym.registry
    is_a_file = Path(name).suffix.lower() in _ROBOT_FILES
    return robot_source(name) in ROBOTS.values() or is_a_file or is_a_run


def robot_source(name: str) -> str:
    """What `robots.load` takes: the same, unless it is a robot's id."""
    return ROBOTS.get(name.removeprefix("robust_gym:"), name)


def env_source(name: str) -> Any:
    """An id as it stands, or the function that `package.module:function` names."""
    module, _, tail = name.rpartition(":")
    if module and tail.isidentifier():
        return resolve(name)
    if module:
        resolve(f"{module}:")
    return name


def instance(path: str) -> Any:
    """What `path` names, or if that is a class, one made with no arguments."""
    found = resolve(path)
    if not isinstance(found, type):
        return found
    try:
        return found()
    except TypeError as error:
        raise ValueError(
            f"{path} is a class, so it is made with no arguments, and that fails: {error}. "
            "Give its arguments defaults, or name an instance."
        ) from error


def name_of(argument: str, given: object) -> str:
    """Text as it stands, or the `package.module:name` of a function or class."""
    if isinstance(given, str):
        return given
    name = f"{getattr(given, '__module__', '')}:{getattr(given, '__qualname__', '?')}"
    with suppress(ValueError):
        if resolve(name) is given:
            return name
    raise ValueError(
        f"{argument} must be a name, or be defined at the top level of a module so that a rerun "
        f"can find it, got {given!r}"
    )
