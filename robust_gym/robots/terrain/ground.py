"""What a robot stands on: the model's own floor, and bumps that can be laid over it."""

import math
from dataclasses import dataclass

import mujoco
import numpy as np

BUMPS = "robust-gym bumps"
MOST_BUMPS_MM = 150
CELL_M, CELLS = 0.2, 16
TILE_M = CELL_M * CELLS  # the bumps repeat over this distance
OUT_OF_REACH_M = -1000.0
_HIGHEST_START_M, _FIRST_STEP_M, _HALVINGS = 5.0, 0.02, 16
_CONTACT_SETTINGS = (
    *("contype", "conaffinity", "condim", "priority", "friction"),
    *("solref", "solimp", "margin", "gap"),
)
_PAIR_SETTINGS = ("condim", "friction", "solref", "solreffriction", "solimp", "margin", "gap")


@dataclass(frozen=True)
class Footing:
    """Where a robot first touches the ground, as it is lowered.

    Attributes:
        base_z: The base's coordinate then, m.
        floor_z: The ground's, m.
        floor: The geom that it touches.
        friction: That contact's coefficient.
    """

    base_z: float
    floor_z: float
    floor: int
    friction: float


def is_static(model: mujoco.MjModel, geoms: np.ndarray) -> np.ndarray:
    return model.body_dofnum[model.body_weldid[model.geom_bodyid[geoms]]] == 0


def find_footing(model: mujoco.MjModel, pose: np.ndarray, base: int) -> Footing:
    data = mujoco.MjData(model)
    height = model.jnt_qposadr[model.body_jntadr[base]] + 2

    def touching(base_z: float) -> list[int]:
        data.qpos = pose
        data.qpos[height] = base_z
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        geoms = data.contact.geom
        of_robot = model.body_rootid[model.geom_bodyid[geoms]] == base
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
    floor = contact.geom[is_static(model, contact.geom)][0]
    return Footing(float(sunk), float(contact.pos[2]), int(floor), float(contact.friction[0]))


def add_bumps(spec: mujoco.MjSpec, floor: mujoco.MjsGeom) -> None:
    """A patch of rough ground that feels like `floor`, on a mocap body that can follow the robot.

    Lanes share a height field's size, so there is one field for each millimetre of height.
    """
    tile = np.random.default_rng(0).random((CELLS, CELLS))
    heights = np.pad(tile, (0, CELLS + 1), mode="wrap")
    for millimetres in range(1, MOST_BUMPS_MM + 1):
        spec.add_hfield(
            name=f"{BUMPS} {millimetres}",
            size=[TILE_M, TILE_M, millimetres / 1000, 0.1],
            nrow=len(heights),
            ncol=len(heights),
            userdata=heights.ravel(),
        )
    body = spec.worldbody.add_body(name=BUMPS, mocap=True, pos=[0, 0, -1])
    body.add_geom(
        name=BUMPS,
        type=mujoco.mjtGeom.mjGEOM_HFIELD,
        hfieldname=f"{BUMPS} {MOST_BUMPS_MM}",
        group=0,
        **{name: getattr(floor, name) for name in _CONTACT_SETTINGS},
    )
    for pair in list(spec.pairs):
        if floor.name in (pair.geomname1, pair.geomname2):
            other = pair.geomname2 if pair.geomname1 == floor.name else pair.geomname1
            settings = {name: getattr(pair, name) for name in _PAIR_SETTINGS}
            spec.add_pair(geomname1=BUMPS, geomname2=other, **settings)


def bumps_field(model: mujoco.MjModel, bumps_m: float) -> int:
    """The height field for bumps of this height, rounded up."""
    return model.hfield(f"{BUMPS} {max(1, math.ceil(round(1000 * bumps_m, 6)))}").id
