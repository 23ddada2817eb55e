"""URDF files, read as the trainers read them. MuJoCo's own rules differ in paths and masses."""

import math
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np

from robust_gym.robots.io import loose_xml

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
_LEAST_KG_M2 = 1e-13  # MuJoCo takes a principal moment near this for 0
_ABSURD = 1e12  # kg, or kg m²
_MOMENTS, _PRODUCTS = ("ixx", "iyy", "izz"), ("ixy", "ixz", "iyz")
_VISUAL_GROUP, _HIDDEN_GROUP = 1, 3
MOST_DEPTH = 200  # links, from the root to a tip


def is_urdf(path: Path) -> bool:
    if path.suffix.lower() == ".xacro":
        raise ValueError("it is a template. Run xacro on it, and give the URDF that it writes")
    return path.suffix.lower() == ".urdf"


def read(path: Path) -> mujoco.MjSpec:
    """Links collide with the ground, and not with each other, as URDF cannot say which may."""
    robot = loose_xml.parse(path.read_bytes())
    namespace = robot.tag.removesuffix("robot")  # Drake's files have one, which MuJoCo refuses
    robot.attrib.pop("xmlns", None)
    for element in robot.iter():
        element.tag = element.tag.removeprefix(namespace)
    _check_depth(robot)
    for joint in robot.iterfind("joint"):
        _mend_limit(joint)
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
            for material in part.findall("material")[1:]:  # and list all those of a mesh
                part.remove(material)
        _mend_inertia(link)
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


def _check_depth(robot: ElementTree.Element) -> None:
    parents = {}
    for joint in robot.iterfind("joint"):
        parent, child = joint.find("parent"), joint.find("child")
        if parent is not None and child is not None:
            parents[child.get("link", "")] = parent.get("link", "")
    for tip in parents:
        link, depth = tip, 1
        while link in parents:
            link, depth = parents[link], depth + 1
            if depth > MOST_DEPTH:
                raise ValueError(
                    f"the link {tip!r} is in a loop, or past the limit of {MOST_DEPTH} links from "
                    "the root"
                )


def _number(element: ElementTree.Element, key: str, owner: str) -> float:
    """One that is missing is 0."""
    text = element.get(key, "0")
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if math.isnan(number):
        raise ValueError(f"{owner} has {key}={text!r}, which is not a number")
    return number


def _mend_limit(joint: ElementTree.Element) -> None:
    """MuJoCo drops a limit that lacks an end, or whose ends leave no room. A missing end is 0.

    With neither end, the joint turns freely, as ANYmal's do in legged_gym.
    """
    limit, owner = joint.find("limit"), f"the joint {joint.get('name')!r}"
    if limit is None or joint.get("type") not in ("revolute", "prismatic", "continuous"):
        return
    keys = "lower", "upper", "effort", "velocity"
    lower, upper, effort, velocity = (_number(limit, key, owner) for key in keys)
    is_blank = lower == upper == effort == velocity == 0  # as CAD exporters leave it
    if is_blank or joint.get("type") == "continuous":
        limit.attrib.pop("lower", None)
        limit.attrib.pop("upper", None)
    elif "lower" in limit.attrib or "upper" in limit.attrib:
        if lower >= upper:
            raise ValueError(
                f"{owner} has no room between its lower limit, {lower:g}, and its upper, "
                f"{upper:g}. Give both ends, or make it a fixed or a continuous joint"
            )
        limit.attrib.update(lower=repr(lower), upper=repr(upper))


def _mend_inertia(link: ElementTree.Element) -> None:
    """Other simulators take a matrix that is not positive definite. We keep only its diagonal."""
    inertia, owner = link.find("inertial/inertia"), f"the link {link.get('name')!r}"
    if inertia is None:
        return
    mass = link.find("inertial/mass")
    mass_kg = 0.0 if mass is None else _number(mass, "value", owner)
    moments = [_number(inertia, key, owner) for key in _MOMENTS]
    xy, xz, yz = (_number(inertia, key, owner) for key in _PRODUCTS)
    matrix = np.diag(moments) + np.array([[0, xy, xz], [xy, 0, yz], [xz, yz, 0]])
    if min(mass_kg, *moments) < 0 or max(mass_kg, abs(matrix).max()) > _ABSURD:
        raise ValueError(f"{owner} has a mass or a moment of inertia that is negative or absurd")
    is_a_bare_frame = mass_kg == 0 and not matrix.any()
    if not is_a_bare_frame and np.linalg.eigvalsh(matrix).min() < _LEAST_KG_M2:
        inertia.attrib.update(dict.fromkeys(_PRODUCTS, "0"))
        for key, moment in zip(_MOMENTS, moments, strict=True):
            inertia.set(key, repr(max(moment, _TOKEN_KG_M2)))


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
