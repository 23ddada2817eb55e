"""Reading a robot's MJCF or URDF file."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import mujoco

from robust_gym.robots.io import decoration, urdf
from robust_gym.robots.io.description import SIM_DT
from robust_gym.robots.model import base
from robust_gym.robots.terrain import scene

_SENSOR_NOISE_FLAG = re.compile(rb"""\bsensornoise\s*=\s*["']\w*["']""")
_INCLUDE = re.compile(rb"""<include\s+file\s*=\s*["']([^"']+)["']""")


class Mount(NamedTuple):
    """How a task needs the robot. The last three are as in its description."""

    is_floating: bool = True
    joints: tuple[str, ...] | None = None
    frames: tuple[str, ...] = ()
    keyframe: str | None = None


def read_model(path: Path, visuals: bool = False, mount: Mount = Mount()) -> mujoco.MjSpec:  # noqa: B008
    """A model that compiles: floating over a floor, or held still. Only `visuals` keeps decoration.

    If some of that cannot be read, it does without textures, and then without meshes too.
    """
    if not visuals:
        return _mounted(path, read_spec(path), mount)
    spec = _as_decorated_as_can_be(path, mount)
    decoration.add_bones(spec)
    return spec


def _as_decorated_as_can_be(path: Path, mount: Mount) -> mujoco.MjSpec:
    for textures in (True, False):
        with suppress(ValueError):
            return _mounted(path, read_spec(path, meshes=True, textures=textures), mount)
    return _mounted(path, read_spec(path, stand_ins=True), mount)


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
            decoration.shrink_meshes(spec)
    except ValueError as error:
        raise unusable(path, error) from error
    except RecursionError:
        raise unusable(path, ValueError("its tags are nested too deeply")) from None
    _let_solver_converge(spec.option)
    return spec


def _read_mjcf(path: Path) -> mujoco.MjSpec:
    """Older models have the flag `sensornoise`, which MuJoCo now refuses. It moved no body."""
    try:
        return mujoco.MjSpec.from_file(str(path))
    except ValueError as error:
        if "sensornoise" not in str(error):
            raise
    texts = {file: _SENSOR_NOISE_FLAG.sub(b"", text) for file, text in files_of(path).items()}
    return mujoco.MjSpec.from_file(str(path.absolute()), include=texts)


def files_of(path: Path) -> dict[str, bytes]:
    """The text of a model's file and of each that it includes, by their absolute paths."""
    path = path.expanduser().absolute()
    texts: dict[str, bytes] = {}
    unread = [path]
    while unread:
        file = unread.pop()
        if file.is_file() and os.path.normpath(file) not in texts:
            text = texts[os.path.normpath(file)] = file.read_bytes()
            for name in map(os.fsdecode, _INCLUDE.findall(text)):
                unread += [path.parent / name, file.parent / name]  # MuJoCo tries both
    return texts


def _let_solver_converge(option: mujoco.MjOption) -> None:
    """Models made for a GPU stop it after a few iterations, and their feet can then grip on ice."""
    usual = mujoco.MjOption()
    option.iterations = max(option.iterations, usual.iterations)
    option.ls_iterations = max(option.ls_iterations, usual.ls_iterations)


def _mounted(path: Path, spec: mujoco.MjSpec, mount: Mount) -> mujoco.MjSpec:
    try:
        for name in mount.frames:
            if spec.site(name) is None and spec.body(name) is not None:
                spec.body(name).add_site(name=name, group=5)  # which outlasts a fusing
        fuses, spec.compiler.fusestatic = spec.compiler.fusestatic, False
        root = base.root_of(spec, mount.joints)
        base.free_slides_and_a_ball(spec, root)
        base.mark_trunk(root)
        if not mount.is_floating:
            key = spec.key(mount.keyframe) if mount.keyframe else None
            base.hold_still(spec, [root], None if key is None else spec.compile().key_qpos[key.id])
        elif urdf.is_urdf(path):
            urdf.set_free(spec)
        elif fuses:
            spec.fuse_static()
        if mount.is_floating and not scene.has_floor(spec):
            scene.add_floor(spec)
        spec.compile()
    except ValueError as error:
        raise unusable(path, error) from error
    return spec


def unusable(path: Path, error: ValueError) -> ValueError:
    cause = " ".join(str(error).replace("Error: ", "").split()).rstrip(".")
    if "opening file" in cause and path.suffix.lower() not in cause.lower():
        cause += ". The physics needs that file, for a shape that collides or has mass"
    return ValueError(f"Cannot use the model {path}: {cause}.")
