"""Does anything but a robot's feet bear on the ground?

Many models let only their feet collide, so their knees sink into the floor with no contact. So this
looks at geometry: at the joints, and at the extreme points of each shape that does collide.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from robust_gym.robots.faults.world import World
from robust_gym.robots.model.compiled import CompiledRobot
from robust_gym.robots.model.rotations import as_matrix
from robust_gym.robots.tasks.task import Step, steps_in

FOOT_ZONE = 0.2  # of the trunk's height. Whatever is lower in the starting pose is part of a foot
JOINT_DOWN = 0.2  # of a joint's height in that pose, below which it is down
TOUCHING_M = 0.002
LOOK_EVERY_S = 0.2
_Geom = mujoco.mjtGeom
OFF_AXIS_SHARE = 0.2  # of its size, within which a wheel's centre of mass lies of its axis
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))


class Probes(NamedTuple):
    """Points of a robot that are no part of a foot.

    Attributes:
        bodies: `(points,)`.
        offsets: In their bodies' frames, m, `(points, 3)`.
        least_m: A point that is nearer to the ground than this is down.
    """

    bodies: np.ndarray
    offsets: np.ndarray
    least_m: np.ndarray


def find_probes(compiled: CompiledRobot) -> Probes:
    model, terrain = compiled.model, compiled.terrain
    assert terrain
    data = mujoco.MjData(model)
    data.qpos = compiled.start
    mujoco.mj_kinematics(model, data)
    found = []

    def height(body: int, offset: np.ndarray) -> float:
        return data.xpos[body, 2] + data.xmat[body, 6:] @ offset - terrain.origin[2]

    for joint in map(model.joint, range(model.njnt)):
        body = joint.bodyid[0]
        if body in compiled.bodies and body != compiled.base.root:
            found.append((body, joint.pos, JOINT_DOWN * height(body, joint.pos)))
    for body, offset, radius in _extreme_points(model, compiled.bodies):
        found.append((body, offset, radius + TOUCHING_M))
    zone_m = FOOT_ZONE * terrain.start_height
    wheels = _wheels(compiled, data)
    kept = [point for point in found if height(*point[:2]) - point[2] > zone_m]
    kept = [point for point in kept if point[0] not in wheels]
    bodies, offsets, least_m = zip(*kept, strict=True) if kept else ((), (), ())
    return Probes(np.array(bodies, int), np.reshape(offsets, (-1, 3)), np.array(least_m))


def _wheels(compiled: CompiledRobot, data: mujoco.MjData) -> np.ndarray:
    """The bodies that spin about their own centre, with no servo to hold their angle.

    All of a wheel is a foot. A shin differs from one in that its mass is far from the axis.
    """
    model, servos = compiled.model, compiled.servos
    spins = (model.jnt_type == int(mujoco.mjtJoint.mjJNT_HINGE)) & ~model.jnt_limited.astype(bool)
    spins[model.dof_jntid[servos.dofs[servos.is_positional]]] = False
    moving = model.body_weldid[model.jnt_bodyid]
    mujoco.mj_comPos(model, data)
    off_axis_m = np.linalg.norm(
        np.cross(data.subtree_com[moving] - data.xanchor, data.xaxis), axis=1
    )
    sizes_m = [model.geom_rbound[model.body_weldid[model.geom_bodyid] == body] for body in moving]
    spins &= off_axis_m <= OFF_AXIS_SHARE * np.array([each.max(initial=0) for each in sizes_m])
    has_limb = np.isin(moving, model.body_weldid[model.body_parentid[model.jnt_bodyid]])
    return np.flatnonzero(np.isin(model.body_weldid, moving[spins & ~has_limb]))


def _extreme_points(
    model: mujoco.MjModel, bodies: np.ndarray
) -> Iterator[tuple[int, np.ndarray, float]]:
    """Of each shape that collides: its body, a point in that body's frame, and a radius."""
    is_solid = (model.geom_contype | model.geom_conaffinity) != 0
    is_solid[model.pair_geom1] = is_solid[model.pair_geom2] = True
    for geom in map(model.geom, np.flatnonzero(is_solid & np.isin(model.geom_bodyid, bodies))):
        points, radius = _outline(model, geom)
        for point in geom.pos + points @ as_matrix(geom.quat).T:
            yield geom.bodyid[0], point, radius


def _outline(
    model: mujoco.MjModel, geom: mujoco._structs._MjModelGeomViews
) -> tuple[np.ndarray, float]:
    kind, size = _Geom(geom.type[0]), geom.size
    if kind == _Geom.mjGEOM_BOX:
        return _CORNERS * size, 0.0
    if kind == _Geom.mjGEOM_MESH:
        mesh = model.mesh(geom.dataid[0])
        vertices = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
        return vertices[np.unique((vertices @ _CORNERS.T).argmax(axis=0))].astype(float), 0.0
    if kind == _Geom.mjGEOM_CAPSULE:
        return np.outer([-1, 1], [0, 0, size[1]]), size[0]
    if kind == _Geom.mjGEOM_CYLINDER:  # as the longest capsule inside it
        radius = min(size[:2])
        return np.outer([-1, 1], [0, 0, size[1] - radius]), radius
    return np.zeros((1, 3)), size[0] if kind == _Geom.mjGEOM_SPHERE else size.min()


class OffFeet:
    """The column `off_feet`: the share of the time for which some other part is down."""

    def __init__(self, compiled: CompiledRobot, count: int) -> None:
        self._probes = find_probes(compiled)
        self._every = steps_in(LOOK_EVERY_S, compiled.control_dt)
        self._looks, self._downs = np.zeros((2, count))

    def start(self, lane: int, world: World) -> None:
        self._looks[lane] = self._downs[lane] = 0

    def add(self, step: Step) -> None:
        physics, lanes = step.truth
        lanes = lanes[step.number % self._every == 0]
        if not (len(lanes) and len(self._probes.bodies) and physics.ground):
            return
        bodies, offsets, least_m = self._probes
        clearance = physics.ground.clearance(lanes, physics.points(lanes, bodies, offsets))
        self._looks[lanes] += 1
        self._downs[lanes] += (clearance < least_m).any(axis=1)

    def figures(self, lane: int) -> dict[str, float]:
        return {"off_feet": float(self._downs[lane] / max(self._looks[lane], 1))}
