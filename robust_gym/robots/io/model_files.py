"""Reading a robot's MJCF or URDF file."""

from contextlib import suppress
from pathlib import Path

import mujoco

from robust_gym.robots.io import decoration, hulls, urdf
from robust_gym.robots.model import floor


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
        spec = urdf.read(path) if urdf.is_urdf(path) else mujoco.MjSpec.from_file(str(path))
        if not textures:
            decoration.drop_textures(spec)
        if not meshes and decoration.drop_meshes(spec) and stand_ins:
            decoration.show_collision_shapes(spec)
        if not (meshes or stand_ins):
            hulls.shrink_meshes(spec)
    except ValueError as error:
        raise _unusable(path, error) from error
    _let_solver_converge(spec.option)
    return spec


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
