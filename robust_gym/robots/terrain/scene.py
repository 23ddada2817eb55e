"""What a robot stands on: its model's level floor or ground of any shape, or else our floor."""

from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np

from robust_gym.core.checks import MissingArgumentError
from robust_gym.robots.io.decoration import collides, is_fixed, paired_geoms, sensed
from robust_gym.robots.io.description import Description
from robust_gym.robots.model.base import Base
from robust_gym.robots.model.rotations import UP, about, as_matrix
from robust_gym.robots.terrain import bumps

FLOOR = "floor"
GROUND_GROUP = np.arange(mujoco.mjNGROUP) == 0  # which rays meet, after `mark_ground`
_LOWEST_OBSTACLE_M = 0.005  # anything lower is part of the floor
_HIGHEST_START_M, _FIRST_STEP_M, _HALVINGS = 5.0, 0.02, 16
_ROOM_M = 0.3  # between the robot and the first stair, at the start
_MOST_BURIED_M = 0.05  # a keyframe that is deeper in the floor was made for another floor
_Geom = mujoco.mjtGeom
_FLAT_TOPPED = (int(_Geom.mjGEOM_BOX), int(_Geom.mjGEOM_CYLINDER))
_DOWN = np.array([0.0, 0.0, -1.0])


@dataclass(frozen=True)
class Terrain:
    """The ground as the model has it, before any slope or bumps.

    Attributes:
        origin: The point of the floor under the trunk's centre at the start, m.
        start_height: Of that centre above it, m.
        footprint: How far a body reaches from that centre then, ahead or aside, m.
        friction: Of the robot's first contact with the floor.
        has_level_floor: The robot starts on an endless level plane, over which bumps can be laid.
        is_flat: That plane is all that it can meet. Otherwise rays find the ground.
        obstacles_m: How far from the start each obstacle is, unless the user accepts them.
    """

    origin: np.ndarray
    start_height: float
    footprint: float
    friction: float
    has_level_floor: bool
    is_flat: bool
    obstacles_m: np.ndarray

    @property
    def first_stair_m(self) -> float:
        """How far from the start its edge is."""
        return self.footprint + _ROOM_M


class Footing(NamedTuple):
    """Where a robot first touches the ground, as it is lowered.

    Attributes:
        root_z: The root's coordinate then, m.
        floor_z: The ground's, m.
        floor: The geom that it touches.
        friction: That contact's coefficient.
        is_level: Its normal is upright.
    """

    root_z: float
    floor_z: float
    floor: int
    friction: float
    is_level: bool


def has_floor(spec: mujoco.MjSpec) -> bool:
    """A plane or a height field that collides, or any other such shape under the robot."""
    paired = paired_geoms(spec)
    solid = [g for g in spec.geoms if is_fixed(g.parent) and (collides(g) or g.name in paired)]
    if any(geom.type in (_Geom.mjGEOM_PLANE, _Geom.mjGEOM_HFIELD) for geom in solid):
        return True
    if not solid or _absent_geoms(spec):
        return False
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    base = data.xpos[model.jnt_bodyid[0]] if model.njnt else np.zeros(3)
    return any(_is_under(base, model, data, geom.id) for geom in solid)


def _is_under(point: np.ndarray, model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> bool:
    frame, (centre, size) = data.geom_xmat[geom], model.geom_aabb[geom].reshape(2, 3)
    centre = data.geom_xpos[geom] + frame.reshape(3, 3) @ centre
    return bool(mujoco.mju_rayGeom(centre, frame, size, point, _DOWN, _Geom.mjGEOM_BOX) >= 0)


def _absent_geoms(spec: mujoco.MjSpec) -> list[str]:
    """A robot's pairs and sensors may name the floor of a scene that would include it."""
    named = paired_geoms(spec) | sensed(spec, mujoco.mjtObj.mjOBJ_GEOM)
    return sorted(named - {geom.name for geom in spec.geoms} - {""})


def add_floor(spec: mujoco.MjSpec) -> None:
    """It meets each geom that collides with anything. If none does, it meets every plain shape."""
    moving = [geom for geom in spec.geoms if not is_fixed(geom.parent)]
    name = next(iter(_absent_geoms(spec)), FLOOR if spec.geom(FLOOR) is None else f"our {FLOOR}")
    if name not in paired_geoms(spec) and not any(map(collides, moving)):
        for geom in moving:
            geom.conaffinity = int(geom.type != _Geom.mjGEOM_MESH)
    spec.worldbody.add_geom(
        default=mujoco.MjSpec().default,  # not the model's, which describes the robot's geoms
        name=name,
        type=_Geom.mjGEOM_PLANE,
        size=[0, 0, 0.05],
        contype=int(np.bitwise_or.reduce([0, *(geom.conaffinity for geom in moving)])),
        conaffinity=int(np.bitwise_or.reduce([0, *(geom.contype for geom in moving)])),
    )


def lay_terrain(
    spec: mujoco.MjSpec,
    model: mujoco.MjModel,
    base: Base,
    start: np.ndarray,
    description: Description,
) -> Terrain:
    """Set `start` down on the floor of `spec`, which was compiled to `model`, and add the bumps.

    Unless the user accepts obstacles, a level floor becomes endless and nothing stands on it.
    """
    assert base.qpos is not None
    footing = _find_footing(model, start, base)
    if description.keyframe is None or start[base.qpos + 2] < footing.root_z - _MOST_BURIED_M:
        start[base.qpos + 2] = footing.root_z
    centre, geoms = base.centre_at(start), {geom.id: geom for geom in spec.geoms}
    floor, kind = geoms[footing.floor], model.geom_type[footing.floor]
    is_plane = kind == int(_Geom.mjGEOM_PLANE)
    if footing.is_level and kind in _FLAT_TOPPED and not description.obstacles:
        floor, is_plane = _endless(spec, floor, footing.floor_z), True
    has_level_floor = bool(is_plane and footing.is_level)
    if has_level_floor:
        bumps.add_bumps(spec, floor)
    obstacles = {} if description.obstacles else _obstacles(model, base, centre, footing)
    for obstacle in obstacles:  # a longer episode or a faster command could come that far
        geoms[obstacle].contype = geoms[obstacle].conaffinity = 0
    data = mujoco.MjData(model)
    data.qpos = start
    mujoco.mj_kinematics(model, data)
    around = (data.xpos[model.body_rootid == base.root] - centre) @ as_matrix(
        about(UP, base.heading)
    )
    return Terrain(
        footprint=float(abs(around[:, :2]).max()),
        origin=np.array([*centre[:2], footing.floor_z]),
        start_height=centre[2] - footing.floor_z,
        friction=footing.friction,
        has_level_floor=has_level_floor,
        is_flat=has_level_floor and not description.obstacles,
        obstacles_m=np.array(list(obstacles.values())),
    )


def check_reach(
    terrain: Terrain, model: mujoco.MjModel, reach_m: float, accepts_obstacles: bool
) -> None:
    """An audit would put the falls at an obstacle or an edge down to the policy, or to a shift.

    A scene that the user has accepted is refused only once a robot leaves it.
    """
    near = terrain.obstacles_m[terrain.obstacles_m <= reach_m]
    if near.size:
        raise MissingArgumentError(
            f"The model has obstacles on its floor: {near.size} within the robot's reach, the "
            f"nearest {near.min():.1f} m from its start.",
            "Give the robot's own file {model}, which gets a level floor. To walk among them, set "
            "obstacles = true in a TOML file.",
        )
    if terrain.has_level_floor or accepts_obstacles:
        return
    data, groups = mujoco.MjData(model), GROUND_GROUP.view(np.uint8)
    mujoco.mj_kinematics(model, data)
    for distance_m in np.linspace(0, reach_m, 41):
        for angle in np.linspace(0, 2 * np.pi, 24, endpoint=False):
            offset = np.array([distance_m * np.cos(angle), distance_m * np.sin(angle), 1000])
            if mujoco.mj_ray(model, data, terrain.origin + offset, _DOWN, groups, 1, -1, None) < 0:
                raise ValueError(
                    f"The model's floor ends {distance_m:.1f} m from the start, and the robot can "
                    f"be told to go {reach_m:.1f} m. Enlarge it, or put a plane under it."
                )


def is_static(model: mujoco.MjModel, geoms: np.ndarray) -> np.ndarray:
    return model.body_dofnum[model.body_weldid[model.geom_bodyid[geoms]]] == 0


def mark_ground(model: mujoco.MjModel, root: int) -> None:
    """Let rays of `GROUND_GROUP` meet what the robot can stand on, even if unseen, and no more."""
    is_ground = _is_ground(model, root)
    model.geom_group[:] = ~is_ground
    model.geom_size[model.geom_type == int(_Geom.mjGEOM_PLANE), :2] = 0  # endless, as in contacts
    model.geom_matid[is_ground], model.geom_rgba[is_ground, 3] = -1, 1


def _is_ground(model: mujoco.MjModel, root: int) -> np.ndarray:
    """`(geoms,)`: whether each is static and can touch the robot, by their masks or as a pair."""
    of_robot = model.body_rootid[model.geom_bodyid] == root
    meets = model.geom_contype & np.bitwise_or.reduce(model.geom_conaffinity[of_robot])
    meets |= model.geom_conaffinity & np.bitwise_or.reduce(model.geom_contype[of_robot])
    meets[model.pair_geom1[of_robot[model.pair_geom2]]] = 1
    meets[model.pair_geom2[of_robot[model.pair_geom1]]] = 1
    return (meets != 0) & is_static(model, np.arange(model.ngeom)) & ~of_robot


def _find_footing(model: mujoco.MjModel, pose: np.ndarray, base: Base) -> Footing:
    assert base.qpos is not None
    data, height = mujoco.MjData(model), base.qpos + 2

    def touching(root_z: float) -> list[int]:
        data.qpos = pose
        data.qpos[height] = root_z
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        geoms = data.contact.geom
        of_robot = model.body_rootid[model.geom_bodyid[geoms]] == base.root
        on_ground = of_robot.any(axis=1) & is_static(model, geoms).any(axis=1)
        return np.flatnonzero(on_ground & (data.contact.dist <= 0)).tolist()

    clear = pose[height]
    while touching(clear) and clear < pose[height] + _HIGHEST_START_M:
        clear += _FIRST_STEP_M
    sunk = clear
    while not touching(sunk):
        clear, sunk = sunk, sunk - _FIRST_STEP_M
        if sunk < pose[height] - _HIGHEST_START_M:
            raise ValueError(
                "The robot falls through the floor: none of its geoms collides with the ground "
                "below it. Check their contype and conaffinity, or the model's contact pairs."
            )
    for _ in range(_HALVINGS):
        middle = (clear + sunk) / 2
        clear, sunk = (clear, middle) if touching(middle) else (middle, sunk)
    first = touching(sunk)[0]
    contact = data.contact[first]
    floor = int(contact.geom[is_static(model, contact.geom)][0])
    is_level = bool(
        abs(data.geom_xmat[floor, 6:]).max() > 1 - 1e-12 and abs(contact.frame[2]) > 0.999
    )
    return Footing(float(sunk), float(contact.pos[2]), floor, float(contact.friction[0]), is_level)


def _endless(spec: mujoco.MjSpec, slab: mujoco.MjsGeom, top_z: float) -> mujoco.MjsGeom:
    """A plane that takes the slab's name, and its place in every contact."""
    name, slab.name = slab.name, ""
    plane = spec.worldbody.add_geom(
        default=mujoco.MjSpec().default,
        name=name,
        type=_Geom.mjGEOM_PLANE,
        size=[0, 0, 0.05],
        pos=[0, 0, top_z],
        **{setting: getattr(slab, setting) for setting in bumps.CONTACT_SETTINGS},
    )
    slab.contype = slab.conaffinity = 0
    slab.group = mujoco.mjNGROUP - 1
    return plane


def _obstacles(
    model: mujoco.MjModel, base: Base, centre: np.ndarray, footing: Footing
) -> dict[int, float]:
    """Each geom that rises above the floor, and how far the box around it is from `centre`."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    geoms = np.flatnonzero(
        _is_ground(model, base.root) & (model.geom_type != int(_Geom.mjGEOM_PLANE))
    )
    geoms = geoms[geoms != footing.floor]
    turns, boxes = data.geom_xmat[geoms].reshape(-1, 3, 3), model.geom_aabb[geoms]
    middles = data.geom_xpos[geoms] + np.einsum("gij,gj->gi", turns, boxes[:, :3])
    halves = np.einsum("gij,gj->gi", np.abs(turns), boxes[:, 3:])
    gaps = (np.abs(middles - centre) - halves).clip(min=0)
    rises = middles[:, 2] + halves[:, 2] > footing.floor_z + _LOWEST_OBSTACLE_M
    distances_m = np.linalg.norm(gaps[rises, :2], axis=1)
    return dict(zip(geoms[rises].tolist(), distances_m.tolist(), strict=True))
