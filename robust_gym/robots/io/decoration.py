"""Dropping what is only there to be seen. The physics stays exactly as it was."""

import math

import mujoco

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
