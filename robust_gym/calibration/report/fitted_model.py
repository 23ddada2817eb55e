"""The user's own model, written again with fitted values."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np

from robust_gym.calibration.fixed_base import FixedBaseModel, read_bare
from robust_gym.robots.faults.table import ABSORBED
from robust_gym.robots.io.model_files import read_spec

# The others belong to the controller, which a model's file does not describe.
IN_A_MODEL = ("mass_scale", "armature_kgm2", "armature_scale", "joint_friction_nm", "joint_damping")


def is_in_a_model(name: str) -> bool:
    return name.partition(":")[0] in IN_A_MODEL


def fitted_xml(machine: FixedBaseModel, params: Mapping[str, float], folder: Path) -> str:
    """MJCF for a file in `folder`. It has all the decoration whose files can be read."""
    spec, model, lost = _most_of(machine)
    own = machine.mechanics({})
    fitted = machine.mechanics({name: params[name] for name in params if is_in_a_model(name)})
    for index, name in enumerate(machine.joints):
        joint = spec.joint(name)
        joint.armature, joint.frictionloss = fitted.armature[index], fitted.dry_friction[index]
        if fitted.damping[index] != own.damping[index]:
            joint.damping[0] = fitted.damping[index]
    if (fitted.mass != own.mass).any():
        _set_masses(spec, model, fitted.mass, fitted.inertia)
    _note_the_scales(spec, params)
    spec.compile()
    note = f"<!-- The {lost} are left out, since some of their files cannot be read. -->\n"
    return (note if lost else "") + _with_paths_from(spec, folder)


def _note_the_scales(spec: mujoco.MjSpec, params: Mapping[str, float]) -> None:
    """So that the same fit's ranges, which would apply them again, can be refused."""
    for numeric in [each for each in spec.numerics if each.name.startswith(ABSORBED)]:
        spec.delete(numeric)
    for scale in "mass_scale", "armature_scale":
        factors = [v for name, v in params.items() if name.partition(":")[0] == scale and v != 1]
        if factors:
            spec.add_numeric(name=f"{ABSORBED}{scale}", data=factors, size=len(factors))


def _most_of(machine: FixedBaseModel) -> tuple[mujoco.MjSpec, mujoco.MjModel, str]:
    """A fit needs no texture and few meshes, so their files may be missing. It names those lost."""
    path = machine.path
    for lost, read in {
        "": lambda: read_spec(path, meshes=True, textures=True),
        "textures": lambda: read_spec(path, meshes=True),
        "textures and visual meshes": lambda: read_spec(path, stand_ins=True),
    }.items():
        with suppress(ValueError):
            spec = read()
            return spec, machine.prepare(spec), lost
    spec = read_bare(path)
    return spec, machine.prepare(spec), "textures and meshes, even those that collide,"


def _set_masses(
    spec: mujoco.MjSpec, model: mujoco.MjModel, mass: np.ndarray, inertia: np.ndarray
) -> None:
    """Each body states its own inertia, so that no rule of the compiler's undoes the fit."""
    spec.compiler.settotalmass = -1
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO
    for body in spec.bodies[1:]:
        body.explicitinertial, body.fullinertia[0] = True, np.nan
        body.ialt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
        body.mass, body.inertia = mass[body.id], inertia[body.id]
        body.ipos, body.iquat = model.body_ipos[body.id], model.body_iquat[body.id]


def _with_paths_from(spec: mujoco.MjSpec, folder: Path) -> str:
    root = ElementTree.fromstring(spec.to_xml())
    compiler = root.find("compiler")
    places = {} if compiler is None else compiler.attrib
    meshes, textures = places.pop("meshdir", ""), places.pop("texturedir", "")
    for asset in root.iter():
        inner = textures if asset.tag == "texture" else meshes
        for key in [key for key in asset.attrib if key.startswith("file")]:
            file = Path(spec.modelfiledir, inner, asset.attrib[key]).resolve()
            is_near = file.drive == folder.drive
            asset.set(key, Path(os.path.relpath(file, folder) if is_near else file).as_posix())
    return ElementTree.tostring(root, encoding="unicode") + "\n"
