"""URDF files, read as the trainers read them. MuJoCo's own rules differ in paths and masses."""

import math
from pathlib import Path
from xml.etree import ElementTree

import mujoco

SPEED_LIMIT = "robust-gym speed limit "  # then a joint's name. MuJoCo would drop the number
_MESH_SUFFIXES = (".stl", ".obj", ".msh")
_COMPILER = {
    "meshdir": "",
    "strippath": "false",
    "fusestatic": "false",  # it would fuse the base into the world
    "discardvisual": "false",
    "inertiafromgeom": "false",  # a link with no <inertial> has no mass
    "balanceinertia": "true",  # other simulators take inertias that no solid has
}
_TOKEN_KG, _TOKEN_KG_M2 = 1e-4, 1e-8
_VISUAL_GROUP, _HIDDEN_GROUP = 1, 3


def is_urdf(path: Path) -> bool:
    if path.suffix.lower() == ".xacro":
        raise ValueError("it is a template. Run xacro on it, and give the URDF that it writes")
    return path.suffix.lower() == ".urdf"


def read(path: Path) -> mujoco.MjSpec:
    """Links collide with the ground, and not with each other, as URDF cannot say which may."""
    try:
        robot = ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise ValueError(f"it is not valid XML: {error}") from error
    namespace = robot.tag.removesuffix("robot")  # Drake's files have one, which MuJoCo refuses
    for element in robot.iter():
        element.tag = element.tag.removeprefix(namespace)
    hangs_from_world = robot.find("joint/parent[@link='world']") is not None
    if hangs_from_world and robot.find("link[@name='world']") is None:
        ElementTree.SubElement(robot, "link", name="world")  # Drake takes it for granted
    compiler = _child(_child(robot, "mujoco"), "compiler")
    for mesh in robot.iterfind("link/*/geometry/mesh"):
        found = _find_mesh(mesh.get("filename", ""), path.parent, compiler.get("meshdir", ""))
        mesh.set("filename", str(found))
    for link in robot.iterfind("link"):
        for part in [*link.iterfind("visual"), *link.iterfind("collision")]:
            part.attrib.pop("name", None)  # exporters repeat them
    compiler.attrib.update(_COMPILER)
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(robot, encoding="unicode"))
    has_visuals = any(not geom.contype for geom in spec.geoms)
    for geom in spec.geoms:
        geom.conaffinity = 0
        geom.group = _HIDDEN_GROUP if geom.contype and has_visuals else _VISUAL_GROUP
    for body in spec.bodies:
        if body.joints:
            _check_mass(body)
    for joint in robot.iterfind("joint/limit[@velocity]/.."):
        speed = float(joint.find("limit").get("velocity"))  # type: ignore[union-attr, arg-type]
        if 0 < speed < math.inf:  # exporters write 0 for none
            spec.add_numeric(name=f"{SPEED_LIMIT}{joint.get('name')}", data=[speed], size=1)
    return spec


def set_free(spec: mujoco.MjSpec) -> None:
    """Give the root a free joint, and merge each fixed link into its parent."""
    roots = spec.worldbody.bodies
    if not any(joint.type == mujoco.mjtJoint.mjJNT_FREE for joint in spec.joints) and roots:
        roots[0].add_freejoint()
        _check_mass(roots[0])
    spec.fuse_static()


def _child(parent: ElementTree.Element, tag: str) -> ElementTree.Element:
    found = parent.find(tag)
    return ElementTree.SubElement(parent, tag) if found is None else found


def _find_mesh(name: str, folder: Path, meshdir: str) -> Path:
    """The first place that has it, or else where it should be. An STL can stand for a DAE."""
    if name.startswith("package://"):
        package, _, inner = name.removeprefix("package://").partition("/")
        above = [folder, *folder.parents]
        named = [place / inner for place in above if place.name == package]
        places = [*named, *(place / package / inner for place in above)]
        places += [folder / inner, folder.parent / inner]  # a package under another name
    else:
        places = [folder / name.removeprefix("file://").replace("\\", "/")]
    places.append(folder / meshdir / places[0].name)
    if places[0].suffix.lower() not in _MESH_SUFFIXES:
        twins = [place.with_suffix(end) for place in places for end in (".stl", ".STL", ".obj")]
        places = [*filter(Path.is_file, twins), *places]
    return next(filter(Path.is_file, places), places[0]).resolve()


def _rigid_with(body: mujoco.MjsBody) -> list[mujoco.MjsBody]:
    fixed = (child for child in body.bodies if not child.joints)
    return [body, *(link for child in fixed for link in _rigid_with(child))]


def _check_mass(body: mujoco.MjsBody) -> None:
    """A bare frame between two joints gets a token mass, without which it cannot be simulated."""
    links = _rigid_with(body)
    if any(link.mass > 0 for link in links):
        return
    if any(link.geoms for link in links):
        raise ValueError(f"the link {body.name!r} moves and has no mass. Give it an <inertial>")
    body.mass, body.inertia, body.ipos = _TOKEN_KG, [_TOKEN_KG_M2] * 3, [0, 0, 0]
    body.fullinertia[0], body.explicitinertial = float("nan"), True
