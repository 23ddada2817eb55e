"""Targets to play on a machine, so that its log shows what a fit needs."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import mujoco
import numpy as np
import pandas as pd

from robust_gym.calibration.fixed_base import FixedBaseModel
from robust_gym.calibration.logs.columns import TIME, column
from robust_gym.core.checks import FINITE, INDEX, POSITIVE, Range, check_choice
from robust_gym.core.files import PathLike
from robust_gym.robots.io import decoration
from robust_gym.robots.io.model_files import read_spec
from robust_gym.robots.model.compiled import one_for_each
from robust_gym.robots.robot import Robot

SECONDS, RATE = Range(5, 600), Range(20, 2000)
CLEARANCE = 0.05  # kept from each limit, as a share of the joint's range
REST = 0.5  # s, at each end
SLOWEST_MOVE, FASTEST_MOVE = 2.0, 0.12  # s
SPEEDING_UP = (0.25, 0.7)  # from and until, as shares of the time
_PEAK = np.pi / 2  # a half cosine's top speed, over its mean
_HALVINGS = 5  # of the amplitude, in search of one at which nothing touches
_GROUND = (mujoco.mjtGeom.mjGEOM_PLANE, mujoco.mjtGeom.mjGEOM_HFIELD)


class Shapes:
    """Every collision shape can meet every other, even where the model turns that off for speed.

    Neighbouring links do not count, nor shapes that already overlap at `home`, which is a pose of
    the driven joints. The scene does not count if the base is free, since the stand is not in it.
    """

    def __init__(self, machine: FixedBaseModel, home: np.ndarray) -> None:
        spec = read_spec(machine.path)
        machine.prepare(spec)
        is_free = any(joint.type == mujoco.mjtJoint.mjJNT_FREE for joint in spec.joints)
        paired = decoration.paired_geoms(spec)
        for geom in spec.geoms:
            collides = decoration.collides(geom) or geom.name in paired
            geom.contype = geom.conaffinity = int(collides and geom.type not in _GROUND)
        spec.option.disableflags = 0
        self._model = model = spec.compile()
        self._data = mujoco.MjData(model)
        joints = [model.joint(name) for name in machine.joints]
        self._data.qpos[[joint.qposadr[0] for joint in joints]] = machine.pose
        self._driven = np.array([joint.qposadr[0] for joint in joints[: len(home)]])
        roots = model.body_rootid[[joint.bodyid[0] for joint in joints]]
        is_own = np.isin(model.body_rootid[model.geom_bodyid], roots) | (not is_free)
        self._counts = is_own & (model.geom_contype > 0)
        self.can_touch = self._counts.sum() > 1
        self._at_home = self._touching(home)

    def first_touch(self, poses: np.ndarray) -> tuple[int, str, str] | None:
        """The first of `poses`, `(samples, driven joints)`, in which bodies touch, and which."""
        for sample, pose in enumerate(poses):
            if new := self._touching(pose) - self._at_home:
                bodies = self._model.geom_bodyid[list(min(new))]
                first, second = (self._model.body(b).name or f"body {b}" for b in bodies)
                return sample, first, second
        return None

    def _touching(self, pose: np.ndarray) -> set[tuple[int, int]]:
        """Pairs of shapes."""
        model, data = self._model, self._data
        data.qpos[self._driven] = pose
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        pairs = data.contact.geom[data.contact.dist < 0]
        links = model.body_weldid[model.geom_bodyid[pairs]]
        parents = model.body_weldid[model.body_parentid[links]]
        are_neighbours = (parents == links[:, ::-1]).any(axis=1)
        kept = pairs[self._counts[pairs].all(axis=1) & ~are_neighbours]
        return {(min(pair), max(pair)) for pair in kept.tolist()}


@dataclass(frozen=True)
class MotionBounds:
    """What bounds the targets. The arrays are `(joints,)`, but `limits`, which is `(joints, 2)`."""

    pose: np.ndarray
    limits: np.ndarray
    amplitude: np.ndarray
    speed: float
    seed: int

    def targets(self, time: np.ndarray) -> np.ndarray:
        """`(samples, joints)`. Each joint goes from point to point by half cosines."""
        columns = [self._of_joint(joint, time) for joint in range(len(self.pose))]
        return np.column_stack(columns)

    def _of_joint(self, joint: int, time: np.ndarray) -> np.ndarray:
        stamps, points = self._waypoints(joint, time[-1])
        move = np.minimum(np.searchsorted(stamps, time, side="right"), len(stamps) - 1) - 1
        done = (time - stamps[move]) / np.diff(stamps)[move]
        return points[move] + np.diff(points)[move] * (1 - np.cos(np.pi * done)) / 2

    def _waypoints(self, joint: int, seconds: float) -> tuple[np.ndarray, np.ndarray]:
        rng, home = np.random.default_rng([self.seed, joint]), self.pose[joint]
        way_home = np.clip(_PEAK * self.amplitude[joint] / self.speed, 1.0, seconds / 4)
        low, high = self._room(joint, reach=self.speed * way_home / _PEAK)
        until = seconds - REST - way_home
        stamps, points = [0.0, REST], [home, home]
        while True:
            progress = np.interp(stamps[-1] / until, SPEEDING_UP, (0, 1))
            slowest = min(SLOWEST_MOVE, until / 6)
            duration = slowest * (FASTEST_MOVE / slowest) ** progress * rng.uniform(0.6, 1.4)
            if stamps[-1] + duration > until:
                break
            goes_up = points[-1] + (high - low) * rng.uniform(-0.1, 0.1) < (low + high) / 2
            goal = low + (high - low) * abs(goes_up - max(rng.uniform(-0.15, 0.4), 0))
            furthest = self.speed * duration / _PEAK
            points.append(np.clip(goal, points[-1] - furthest, points[-1] + furthest))
            stamps.append(stamps[-1] + duration)
        return np.array([*stamps, seconds - REST, seconds]), np.array([*points, home, home])

    def _room(self, joint: int, reach: float) -> tuple[float, float]:
        home, (lowest, highest) = self.pose[joint], self.limits[joint]
        clearance = CLEARANCE * np.nan_to_num(highest - lowest, posinf=0)
        reach = min(reach, self.amplitude[joint])
        low, high = max(home - reach, lowest + clearance), min(home + reach, highest - clearance)
        return min(low, home), max(high, home)


def excite(
    model: PathLike | Robot,
    amplitude: float | Sequence[float] = 0.3,
    speed: float = 3.0,
    seconds: float = 40.0,
    rate: float = 200.0,
    *,
    pose: Mapping[str, float] | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Make targets to play on a machine whose base is held still, while you log it.

    They start and end at rest in the default pose, and keep clear of the joints' limits. Slow
    moves, which show friction, give way to fast ones, which show latency and armature. Targets at
    which two links' collision shapes touch are refused. The stand and cables are not checked.

    Args:
        model: An MJCF or URDF file, or a robot.
        amplitude: The furthest from the default pose, rad (m if the joint slides). One number, or
            one for each driven joint.
        speed: The fastest that a target moves, rad/s.
        seconds: How long it lasts, from 5 to 600.
        rate: Rows a second, from 20 to 2,000.
        pose: Joints' angles, in place of those of the robot's default pose or the first keyframe.
        seed: Another gives other moves.

    Returns:
        The columns `time`, and `JOINT.target` for each driven joint.
    """
    machine = FixedBaseModel(model)
    count = len(machine.driven)
    sizes = [Range(0).check("amplitude", size) for size in np.ravel(amplitude).tolist()]
    motion = MotionBounds(
        pose=_home(machine, pose or {}),
        limits=machine.limits[:count],
        amplitude=one_for_each("amplitude", sizes, count, "joints"),
        speed=POSITIVE.check("speed", speed),
        seed=INDEX.check("seed", seed),
    )
    rate = RATE.check("rate", rate)
    time = np.arange(round(SECONDS.check("seconds", seconds) * rate) + 1) / rate
    _refuse_collisions(Shapes(machine, motion.pose), motion, time)
    names = [column(joint, "target") for joint in machine.driven]
    return pd.DataFrame({TIME: time} | dict(zip(names, motion.targets(time).T, strict=True)))


def _home(machine: FixedBaseModel, given: Mapping[str, float]) -> np.ndarray:
    home = dict(zip(machine.driven, machine.pose.tolist(), strict=False))
    for joint, angle in given.items():
        home[check_choice("joint in pose", joint, home)] = FINITE.check(f"pose[{joint!r}]", angle)
    outside = [
        f"{joint} is at {angle:g}, outside {low:g} to {high:g}"
        for (joint, angle), (low, high) in zip(home.items(), machine.limits, strict=False)
        if not low <= angle <= high
    ]
    if outside:
        raise ValueError(
            f"The default pose is past the joints' limits: {'; '.join(outside)}. Give angles to "
            "start from with `pose`, or --pose JOINT=ANGLE in a terminal."
        )
    return np.array(list(home.values()))


def _refuse_collisions(shapes: Shapes, motion: MotionBounds, time: np.ndarray) -> None:
    if not shapes.can_touch and len(motion.pose) > 1:
        message = "The model has no collision shapes, so nothing checked that its links keep apart"
        warnings.warn(message, stacklevel=3)
    touch = shapes.first_touch(motion.targets(time))
    if touch is None:
        return
    sample, first, second = touch
    advice = "Start from a pose with more room."
    for halvings in range(1, _HALVINGS + 1):
        smaller = replace(motion, amplitude=motion.amplitude / 2**halvings)
        if shapes.first_touch(smaller.targets(time)) is None:
            sizes = smaller.amplitude[:1] if np.ptp(smaller.amplitude) == 0 else smaller.amplitude
            advice = f"Nothing touches with an amplitude of {','.join(f'{a:g}' for a in sizes)}."
            break
    raise ValueError(
        f"At this amplitude {first} would hit {second}, after {time[sample]:.1f} s. {advice}"
    )
