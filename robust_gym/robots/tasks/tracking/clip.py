"""A clip, checked against the robot and laid out with a row for each of its steps."""

import math
from typing import NamedTuple

import mujoco
import numpy as np

from robust_gym.core.checks import MissingArgumentError
from robust_gym.robots.io.description import FPS, MOST_SECONDS
from robust_gym.robots.io.trainers.source import joints_in, unprefixed
from robust_gym.robots.model.compiled import CompiledRobot
from robust_gym.robots.model.motors import check_joints, movable_joints
from robust_gym.robots.model.rotations import UP, about, as_matrices, as_matrix, yaw_between
from robust_gym.robots.tasks.tracking.files import Frames, is_a_table, read_frames

_BEYOND_RANGE_RAD, _FARTHEST_RAD = 0.7, 4 * math.pi  # retargeting overshoots a range a little
_SAMPLED = 50  # frames, by which a clip is seen to be on the floor
_SAME_RATE = 0.01  # as a share


class Clip(NamedTuple):
    """Row `k` is what the robot should do after `k` actions. It starts where the robot does.

    Attributes:
        seconds: Where each row is in the file.
        qpos: `(rows, nq)`.
        angles: rad, `(rows, joints)`, in the policy's order.
        rates: rad/s, likewise.
        bodies: Where each of the robot's is, m, `(rows, bodies, 3)`. The first is the root.
        root_axes: The root's, as columns, `(rows, 3, 3)`.
        anchor: Where that is, m, `(rows, 3)`.
        anchor_axes: `(rows, 3, 3)`.
        length_s: Of the whole file.
        joints: The file's, in its order.
        fps: The file's frames in a second.
    """

    seconds: np.ndarray
    qpos: np.ndarray
    angles: np.ndarray
    rates: np.ndarray
    bodies: np.ndarray
    root_axes: np.ndarray
    anchor: np.ndarray
    anchor_axes: np.ndarray
    length_s: float
    joints: tuple[str, ...]
    fps: float


def read_clip(compiled: CompiledRobot) -> Clip:
    settings, model = compiled.description.task, compiled.model
    assert settings.motion
    frames = read_frames(settings.motion, movable_joints(model))
    arrays = [part for part in frames if isinstance(part, np.ndarray)]
    if len(frames.angles) < 2 or not all(np.isfinite(array).all() for array in arrays):
        raise ValueError("It must have two frames or more, and only finite numbers")
    joints, fps = _joints(compiled, frames), _frame_rate(compiled, frames)
    _check_angles(model, joints, frames.angles)
    poses = _poses(compiled, frames, joints)
    rates = np.zeros((len(poses), model.nv))
    dofs = [model.joint(name).dofadr[0] for name in joints]
    rates[:, dofs] = _forward_rates(frames.angles, fps) if frames.rates is None else frames.rates

    last_s, control_dt = (len(poses) - 1) / fps, compiled.control_dt
    end_s = min(settings.end or last_s, last_s)
    steps = math.floor(round((end_s - settings.start) / control_dt, 6))
    if steps < 1 or end_s - settings.start > MOST_SECONDS:
        raise ValueError(
            f"It lasts {last_s:.4g} s, so an episode from {settings.start:g} to {end_s:.4g} s is "
            f"empty, or past the limit of {MOST_SECONDS:,} s"
        )
    seconds = settings.start + control_dt * np.arange(steps + 1)
    qpos = _aligned(compiled, _between_frames(poses, seconds * fps))
    policys = slice(len(compiled.joints))
    return Clip(
        seconds,
        qpos,
        qpos[:, compiled.servos.qpos[policys]],
        _between_frames(rates, seconds * fps)[:, compiled.servos.dofs[policys]],
        *_kinematics(compiled, qpos),
        length_s=len(poses) / fps,
        joints=tuple(joints),
        fps=fps,
    )


def _kinematics(
    compiled: CompiledRobot, poses: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The `bodies`, `root_axes`, `anchor` and `anchor_axes` of a `Clip`, for each `qpos`."""
    model, data, bodies = compiled.model, mujoco.MjData(compiled.model), compiled.bodies
    anchor, root, rows = data.site(compiled.anchor), data.body(compiled.base.root), []
    for pose in poses:
        data.qpos = pose
        mujoco.mj_kinematics(model, data)
        axes = root.xmat.reshape(3, 3).copy(), anchor.xmat.reshape(3, 3).copy()
        rows.append((data.xpos[bodies], axes[0], anchor.xpos.copy(), axes[1]))
    places, root_axes, anchors, anchor_axes = map(np.array, zip(*rows, strict=True))
    return places, root_axes, anchors, anchor_axes


def heights_over_standing(compiled: CompiledRobot, poses: np.ndarray) -> np.ndarray:
    """Of the robot's lowest shape in each `qpos`, over where that is in the starting pose, m."""
    model, data, lowest = compiled.model, mujoco.MjData(compiled.model), []
    geoms = np.isin(model.geom_bodyid, compiled.bodies)
    for pose in compiled.start, *poses:
        data.qpos = pose
        mujoco.mj_kinematics(model, data)
        lowest.append(data.geom_xpos[geoms, 2].min())
    return np.subtract(lowest[1:], lowest[0])


def _joints(compiled: CompiledRobot, frames: Frames) -> list[str]:
    settings, known = compiled.description.task, movable_joints(compiled.model)
    assert settings.motion
    usual = compiled.joints
    if is_a_table(settings.motion):
        usual = tuple(name for name in known if name in compiled.servos.names)
    joints = joints_in(compiled.model, frames.joints or settings.joints or usual)
    check_joints("the clip", joints, known)
    if settings.joints and joints_in(compiled.model, settings.joints) != joints:
        raise ValueError(f"It names the joints {joints}, and task.joints is {[*settings.joints]}")
    if len(joints) != frames.angles.shape[1]:
        raise ValueError(
            f"It has {frames.angles.shape[1]} joints after its position and quaternion, and should "
            f"have {len(joints)}. If it is for this robot, list its joints as task.joints."
        )
    root = unprefixed(compiled.model.body(compiled.base.root).name)
    if frames.root and unprefixed(frames.root) != root:
        raise ValueError(f"Its first body is {frames.root!r}, and must be the root, {root!r}")
    return joints


def _frame_rate(compiled: CompiledRobot, frames: Frames) -> float:
    """A policy that holds its clip has a frame for each action."""
    settings = compiled.description.task
    assert settings.motion
    own = 1 / compiled.control_dt if settings.motion.suffix.lower() == ".onnx" else frames.fps
    if own and settings.fps and not math.isclose(own, settings.fps, rel_tol=_SAME_RATE):
        raise ValueError(f"It has {own:.4g} frames a second, and task.fps is {settings.fps:g}")
    if not (own or settings.fps):
        raise MissingArgumentError("It states no frame rate.", "Give that {fps}, or as task.fps.")
    return FPS.check("its frame rate", settings.fps or own)


def _check_angles(model: mujoco.MjModel, joints: list[str], angles: np.ndarray) -> None:
    ids = [model.joint(name).id for name in joints]
    ranges = model.jnt_range[ids] + [-_BEYOND_RANGE_RAD, _BEYOND_RANGE_RAD]
    is_limited = model.jnt_limited[ids].astype(bool)
    if not is_limited.any():  # otherwise, one that has no range is a wheel
        ranges[:], is_limited[:] = (-_FARTHEST_RAD, _FARTHEST_RAD), True

    def strays(values: np.ndarray) -> np.ndarray:
        return is_limited & ((values < ranges[:, 0]) | (values > ranges[:, 1]))

    if not strays(angles).any():
        return
    frame, place = np.argwhere(strays(angles))[0]
    cause = "Its joints may be in another order, which task.joints can give."
    if abs(angles[:, is_limited]).max() > 2 * math.pi and not strays(np.radians(angles)).any():
        cause = "Its angles are in degrees, and must be in radians."
    raise ValueError(
        f"In frame {frame + 1}, {joints[place]} is at {angles[frame, place]:.4g}, far outside its "
        f"range. {cause}"
    )


def _poses(compiled: CompiledRobot, frames: Frames, joints: list[str]) -> np.ndarray:
    """A `qpos` for each frame. Only the floor shows in which order a bare quaternion is."""
    assert compiled.terrain
    sizes = np.linalg.norm(frames.quats, axis=1)
    if abs(sizes - 1).max() > 0.05:
        raise ValueError(
            f"In frame {abs(sizes - 1).argmax() + 1}, the four numbers after the position are no "
            "unit quaternion"
        )
    floor_z, root = compiled.terrain.origin[2], compiled.base.qpos or 0

    def read_as(order: str) -> tuple[np.ndarray, float, float]:
        """The poses, and on average their feet's gap to the floor and the cosine of their tilt."""
        quats = (frames.quats / sizes[:, None])[:, [order.index(letter) for letter in "wxyz"]]
        quats[1:] *= np.cumprod(np.copysign(1, (quats[1:] * quats[:-1]).sum(axis=1)))[:, None]
        poses = np.tile(compiled.start, (len(quats), 1))
        poses[:, root : root + 7] = np.column_stack([frames.positions + floor_z * UP, quats])
        poses[:, [compiled.model.joint(name).qposadr[0] for name in joints]] = frames.angles
        gaps = heights_over_standing(compiled, poses[:: max(1, len(poses) // _SAMPLED)])
        upright = as_matrices(quats)[:, 2] @ compiled.base.axes[:, 2]
        return poses, abs(gaps).mean(), upright.mean()

    given = compiled.description.task.quaternion
    stated = frames.quaternion or given
    if given and given != stated:
        raise ValueError(f"Its quaternion's order is {stated!r}, and task.quaternion is {given!r}")
    poses, gap_m, upright = read_as(stated or "xyzw")
    _, other_gap_m, other_upright = read_as("wxyz")
    height_m = compiled.terrain.start_height
    stands_better = other_upright > upright + 0.1 and other_gap_m < max(gap_m, 0.1 * height_m)
    if not stated and (stands_better or gap_m > 2 * other_gap_m + 0.01 * height_m):
        raise ValueError(
            'Its quaternion is in the order "wxyz": as "xyzw", the robot would not stand on the '
            'floor. Set task.quaternion = "wxyz".'
        )
    if gap_m > height_m / 2:
        raise ValueError(
            f"Its feet are {gap_m:.3g} m from the floor on average. Positions must be in metres, "
            "with z up from a floor at 0."
        )
    return poses


def _forward_rates(angles: np.ndarray, fps: float) -> np.ndarray:
    """As deploy code takes them, with the last one repeated."""
    rates = np.diff(angles, axis=0) * fps
    return np.vstack([rates, rates[-1]])


def _between_frames(rows: np.ndarray, frames: np.ndarray) -> np.ndarray:
    before = np.floor(frames.round(6)).astype(int).clip(max=len(rows) - 2)
    shares = (frames - before)[:, None]
    return rows[before] * (1 - shares) + rows[before + 1] * shares


def _aligned(compiled: CompiledRobot, poses: np.ndarray) -> np.ndarray:
    """Turned and moved, so that the anchor starts with the robot's heading and above its place."""
    root = compiled.base.qpos or 0
    positions, quats = poses[:, root : root + 3], poses[:, root + 3 : root + 7]
    quats /= np.linalg.norm(quats, axis=1, keepdims=True)
    _, _, anchors, axes = _kinematics(compiled, np.array([compiled.start, poses[0]]))
    turn = about(UP, yaw_between(axes[:1], axes[1:]).item())
    positions[:, :2] = ((positions - anchors[1]) @ as_matrix(turn).T + anchors[0])[:, :2]
    for quat in quats:
        mujoco.mju_mulQuat(quat, turn, quat.copy())
    return poses
