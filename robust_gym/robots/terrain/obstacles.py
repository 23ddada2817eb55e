"""Stairs, walls and the like. Vendors' demo scenes have them, and a blind policy trips on them."""

import mujoco
import numpy as np

from robust_gym.robots.io.description import Task
from robust_gym.robots.terrain.ground import Footing, is_static

_LOWEST_M = 0.005  # anything lower is part of the floor


def distances_m(
    model: mujoco.MjModel, base: int, start: np.ndarray, footing: Footing
) -> np.ndarray:
    """Along the floor, from the base in the pose `start` to the box around each obstacle."""
    data = mujoco.MjData(model)
    data.qpos = start
    mujoco.mj_kinematics(model, data)
    geoms = np.flatnonzero(_meets_robot(model, base) & is_static(model, np.arange(model.ngeom)))
    geoms = geoms[
        (geoms != footing.floor) & (model.geom_type[geoms] != mujoco.mjtGeom.mjGEOM_PLANE)
    ]
    turns, boxes = data.geom_xmat[geoms].reshape(-1, 3, 3), model.geom_aabb[geoms]
    centres = data.geom_xpos[geoms] + np.einsum("gij,gj->gi", turns, boxes[:, :3])
    halves = np.einsum("gij,gj->gi", np.abs(turns), boxes[:, 3:])
    gaps = (np.abs(centres - data.xpos[base]) - halves).clip(min=0)
    rises = centres[:, 2] + halves[:, 2] > footing.floor_z + _LOWEST_M
    return np.linalg.norm(gaps[rises, :2], axis=1)


def _meets_robot(model: mujoco.MjModel, base: int) -> np.ndarray:
    """`(geoms,)`: whether each can touch the robot, by their masks or as a pair."""
    of_robot = model.body_rootid[model.geom_bodyid] == base
    meets = model.geom_contype & np.bitwise_or.reduce(model.geom_conaffinity[of_robot])
    meets |= model.geom_conaffinity & np.bitwise_or.reduce(model.geom_contype[of_robot])
    meets[model.pair_geom1[of_robot[model.pair_geom2]]] = 1
    meets[model.pair_geom2[of_robot[model.pair_geom1]]] = 1
    return meets != 0


def check_none_in_reach(distances_m: np.ndarray, task: Task) -> None:
    """An audit would put the falls on them down to the policy, or to whatever was shifted."""
    top_speed_mps = np.hypot(np.abs(task.command.x).max(), np.abs(task.command.y).max())
    near = distances_m[distances_m <= top_speed_mps * task.seconds]
    if near.size:
        raise ValueError(
            f"The model has obstacles on its floor: {near.size} within the robot's reach, the "
            f"nearest {near.min():.1f} m from its start. Give the robot's own file as `model`, "
            "which gets a level floor. To walk among them, set obstacles = true in a TOML file."
        )
