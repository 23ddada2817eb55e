"""Dropping what is only there to be seen. The physics stays exactly as it was."""

import math
from functools import lru_cache
from pathlib import Path

import mujoco
import numpy as np
from scipy.spatial import ConvexHull, QhullError

from robust_gym.robots.model.rotations import as_matrix

LARGE_BYTES = 100_000  # of a mesh
_MESH = mujoco.mjtGeom.mjGEOM_MESH
_FromGeom = mujoco.mjtInertiaFromGeom
_SHOWN_GROUP = 2
_BONE_SHARE = 0.12  # a bone's radius, as a share of the longest one's length


def drop_textures(spec: mujoco.MjSpec) -> None:
    for material in spec.materials:
        material.textures = [""] * len(material.textures)
    for light in spec.lights:
        light.texture = ""
    for texture in list(spec.textures):
        spec.delete(texture)


def drop_meshes(spec: mujoco.MjSpec) -> bool:
    """Returns whether any geom went with them."""
    named = paired_geoms(spec) | sensed(spec, mujoco.mjtObj.mjOBJ_GEOM)
    idle = [
        geom
        for geom in spec.geoms
        if geom.meshname and not (collides(geom) or geom.name in named or gives_inertia(geom))
    ]
    for element in [*idle, *spec.skins]:
        spec.delete(element)
    used = {shape.meshname for shape in [*spec.geoms, *spec.sites]}
    used |= sensed(spec, mujoco.mjtObj.mjOBJ_MESH)
    for mesh in list(spec.meshes):
        if mesh.name not in used:
            spec.delete(mesh)
    return bool(idle)


def shrink_meshes(spec: mujoco.MjSpec) -> None:
    """A mesh collides as its convex hull, so a large one needs only the hull's corners.

    A humanoid's meshes take over 100 MB in each copy of its model, and seconds to compile. Those
    that do more than collide stay whole, as do the scene's, which rays may scan.
    """
    whole = sensed(spec, mujoco.mjtObj.mjOBJ_MESH) | {site.meshname for site in spec.sites}
    read = sensed(spec, mujoco.mjtObj.mjOBJ_GEOM)
    for geom in spec.geoms:
        if geom.type != _MESH or geom.name in read or is_fixed(geom.parent) or gives_inertia(geom):
            whole.add(geom.meshname)
    for mesh in spec.meshes:
        file = Path(spec.modelfiledir, mesh.compiler.meshdir, mesh.file)
        if mesh.name not in whole and file.is_file() and file.stat().st_size > LARGE_BYTES:
            corners = _corners(file.resolve(), file.stat().st_mtime_ns, mesh.content_type)
            mesh.file, mesh.content_type, mesh.uservert = "", "", corners.ravel()
            mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_CONVEX


@lru_cache(maxsize=256)
def _corners(file: Path, changed_ns: int, content_type: str) -> np.ndarray:
    """`(corners, 3)`, in the file's own frame and units. `changed_ns` keeps the cache fresh."""
    spec = mujoco.MjSpec()
    mesh = spec.add_mesh(name="mesh", file=str(file), content_type=content_type)
    mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL  # which any mesh has
    model = spec.compile()
    mujoco.mj_clearCache(mujoco.mj_getCache())  # or it would keep the whole mesh
    try:
        corners = model.mesh_vert[ConvexHull(model.mesh_vert).vertices]
    except QhullError as error:
        raise ValueError(f"the mesh {file} is flat, so it cannot collide") from error
    return corners @ as_matrix(model.mesh_quat[0]).T + model.mesh_pos[0]


def show_collision_shapes(spec: mujoco.MjSpec) -> None:
    for geom in spec.geoms:
        if geom.type != mujoco.mjtGeom.mjGEOM_PLANE:
            low, high = spec.compiler.inertiagrouprange
            if (low <= geom.group <= high) == (low <= _SHOWN_GROUP <= high):
                geom.group = _SHOWN_GROUP
            geom.material, geom.rgba = "", [0.45, 0.5, 0.58, 1]


def add_bones(spec: mujoco.MjSpec) -> None:
    """A robot whose links mostly have no shape at all is drawn as a stick figure."""
    links = [body for body in spec.bodies if body.joints]
    if 2 * sum(not link.geoms for link in links) <= len(links):
        return
    moving = [body for body in spec.bodies if not is_fixed(body)]
    bones = [(body, child.pos) for body in moving for child in body.bodies if child.pos.any()]
    longest = max((math.hypot(*end) for _, end in bones), default=0)
    for body, end in bones:
        body.add_geom(
            default=mujoco.MjSpec().default,
            type=mujoco.mjtGeom.mjGEOM_CAPSULE,
            fromto=[0, 0, 0, *end],
            size=[_BONE_SHARE * longest, 0, 0],
            **{"contype": 0, "conaffinity": 0, "density": 0},
        )
    show_collision_shapes(spec)


def collides(geom: mujoco.MjsGeom) -> bool:
    """By its masks. A pair can make any geom collide."""
    return bool(geom.contype or geom.conaffinity)


def paired_geoms(spec: mujoco.MjSpec) -> set[str]:
    return {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}


def sensed(spec: mujoco.MjSpec, kind: mujoco.mjtObj) -> set[str]:
    """The names of this kind that sensors use."""
    objects = {sensor.objname for sensor in spec.sensors if sensor.objtype == kind}
    return objects | {sensor.refname for sensor in spec.sensors if sensor.reftype == kind}


def gives_inertia(geom: mujoco.MjsGeom) -> bool:
    body = geom.parent
    rule, (low, high) = body.compiler.inertiafromgeom, body.compiler.inertiagrouprange
    is_inferred = rule == _FromGeom.mjINERTIAFROMGEOM_TRUE or (
        rule == _FromGeom.mjINERTIAFROMGEOM_AUTO and not body.explicitinertial
    )
    has_mass = geom.density > 0 if math.isnan(geom.mass) else geom.mass > 0
    return is_inferred and has_mass and low <= geom.group <= high and not is_fixed(body)


def is_fixed(body: mujoco.MjsBody) -> bool:
    """No joint lies between it and the world."""
    return body.name == "world" or (not body.joints and is_fixed(body.parent))
