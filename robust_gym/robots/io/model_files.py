"""Reading a robot's MJCF or URDF file."""

import os
import re
from contextlib import suppress
from pathlib import Path

import mujoco

from robust_gym.robots.io import decoration, hulls, urdf
from robust_gym.robots.io.description import SIM_DT
from robust_gym.robots.model import floor

_SENSOR_NOISE_FLAG = re.compile(rb"""\bsensornoise\s*=\s*["']\w*["']""")
_INCLUDE = re.compile(rb"""<include\s+file\s*=\s*["']([^"']+)["']""")


def read_model(path: Path, visuals: bool = False) -> mujoco.MjSpec:
    """A model that compiles, with a free base and a floor. Only `visuals` keeps decoration.

    If some of that cannot be read, it does without textures, and then without meshes too.
    """
    if not visuals:
        return _standing(path, read_spec(path))
    spec = _as_decorated_as_can_be(path)
    decoration.add_bones(spec)
    return spec


def _as_decorated_as_can_be(path: Path) -> mujoco.MjSpec:
    for textures in (True, False):
        with suppress(ValueError):
            return _standing(path, read_spec(path, meshes=True, textures=textures))
    return _standing(path, read_spec(path, stand_ins=True))


def read_spec(
    path: Path, *, meshes: bool = False, textures: bool = False, stand_ins: bool = False
) -> mujoco.MjSpec:
    """The file's model with no part added, so a URDF's base is fixed.

    Args:
        path: An MJCF or URDF file.
        meshes: Keep those that are only decoration.
        textures: Keep them.
        stand_ins: Show the collision shapes, in the place of meshes that are dropped.
    """
    if not path.is_file():
        raise FileNotFoundError(f"There is no model file {path}")
    try:
        spec = urdf.read(path) if urdf.is_urdf(path) else _read_mjcf(path)
        SIM_DT.check("its timestep, in seconds,", spec.option.timestep)
        if not textures:
            decoration.drop_textures(spec)
        if not meshes and decoration.drop_meshes(spec) and stand_ins:
            decoration.show_collision_shapes(spec)
        if not (meshes or stand_ins):
            hulls.shrink_meshes(spec)
    except ValueError as error:
        raise _unusable(path, error) from error
    except RecursionError:
        raise _unusable(path, ValueError("its tags are nested too deeply")) from None
    _let_solver_converge(spec.option)
    return spec


def _read_mjcf(path: Path) -> mujoco.MjSpec:
    """Older models have the flag `sensornoise`, which MuJoCo now refuses. It moved no body."""
    try:
        return mujoco.MjSpec.from_file(str(path))
    except ValueError as error:
        if "sensornoise" not in str(error):
            raise
    path = path.absolute()
    texts: dict[str, bytes] = {}
    unread = [path]
    while unread:
        file = unread.pop()
        if file.is_file() and os.path.normpath(file) not in texts:
            text = texts[os.path.normpath(file)] = _SENSOR_NOISE_FLAG.sub(b"", file.read_bytes())
            for name in map(os.fsdecode, _INCLUDE.findall(text)):
                unread += [path.parent / name, file.parent / name]  # MuJoCo tries both
    return mujoco.MjSpec.from_file(str(path), include=texts)


def _let_solver_converge(option: mujoco.MjOption) -> None:
    """Models made for a GPU stop it after a few iterations, and their feet can then grip on ice."""
    usual = mujoco.MjOption()
    option.iterations = max(option.iterations, usual.iterations)
    option.ls_iterations = max(option.ls_iterations, usual.ls_iterations)


def _standing(path: Path, spec: mujoco.MjSpec) -> mujoco.MjSpec:
    try:
        if urdf.is_urdf(path):
            urdf.set_free(spec)
        if not floor.has_floor(spec):
            floor.add_floor(spec)
        spec.compile()
    except ValueError as error:
        raise _unusable(path, error) from error
    return spec


def _unusable(path: Path, error: ValueError) -> ValueError:
    cause = " ".join(str(error).replace("Error: ", "").split()).rstrip(".")
    if "opening file" in cause and path.suffix.lower() not in cause.lower():
        cause += ". The physics needs that file, for a shape that collides or has mass"
    return ValueError(f"Cannot use the model {path}: {cause}.")
