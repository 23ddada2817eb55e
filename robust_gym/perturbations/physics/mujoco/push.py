"""Level shoves on a robot's root body, at random times and in random directions."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import mujoco
import numpy as np

from robust_gym.perturbations.streams import Purpose, Stream

SECONDS, MEAN_PERIOD = 0.1, 2.0
EARTH = 9.81  # what a weight means where there is no gravity


class Pusher:
    """Shoves `body` along the rows of `directions`, which span the level ways that it can move."""

    def __init__(self, body: int, robot: np.ndarray, directions: np.ndarray) -> None:
        self._body, self._robot, self._directions = body, robot, directions
        self._stream = Stream(Purpose.PUSH)
        self._weight = 0.0
        self.start(None)

    @classmethod
    def of(cls, model: mujoco.MjModel) -> Self | None:
        """None for a robot that is fixed in place."""
        if not model.nv:
            return None
        robot = _trees(model) == _robot_root(model)
        axes, body = _free_axes(model, robot)
        gravity = model.opt.gravity if model.opt.gravity.any() else np.array([0, 0, -1.0])
        down = gravity / np.linalg.norm(gravity)
        _, sizes, rows = np.linalg.svd(axes - np.outer(axes @ down, down))
        directions = rows[: (sizes > 1e-6).sum()]
        return cls(body, robot, directions) if len(directions) else None

    def weigh(self, masses: np.ndarray, gravity: np.ndarray) -> None:
        self._weight = masses[self._robot].sum() * (float(np.linalg.norm(gravity)) or EARTH)

    def start(self, seed: int | None) -> None:
        self._stream.seed(seed)
        self._begins: float | None = None  # in the simulator's own time
        self._as_joint_forces = False

    @contextmanager
    def shoving(self, model: mujoco.MjModel, data: mujoco.MjData, share: float) -> Iterator[None]:
        """Around one step. Any force that the user's own code applies is there afterwards."""
        if not self._is_due(data.time):
            yield
            return
        force = share * self._weight * self._direction
        slots = data.qfrc_applied if self._as_joint_forces else data.xfrc_applied[self._body, :3]
        before = slots.copy()
        if self._as_joint_forces:
            point = data.xipos[self._body]
            mujoco.mj_applyFT(model, data, force, np.zeros(3), point, self._body, slots)
        else:
            slots += force
        written = slots.copy()
        try:
            yield
        finally:
            untouched = np.isclose(slots, written, rtol=1e-12, atol=0)
            slots[untouched] = before[untouched]
            if not untouched.all():
                self._give_way()

    def _is_due(self, time: float) -> bool:
        begins = self._plan(after=time) if self._begins is None else self._begins
        while begins + SECONDS <= time:
            begins = self._plan(after=begins + SECONDS)
        return begins <= time

    def _plan(self, after: float) -> float:
        rng = self._stream.rng
        self._begins = after + rng.exponential(MEAN_PERIOD - SECONDS)
        direction = rng.standard_normal(len(self._directions)) @ self._directions
        self._direction = direction / np.linalg.norm(direction)
        return self._begins

    def _give_way(self) -> None:
        """The env's own step has written over the shove, so use MuJoCo's other input."""
        if self._as_joint_forces:
            message = "push may not act: env's step overwrites both xfrc_applied and qfrc_applied"
            warnings.warn(message, stacklevel=2)
        self._as_joint_forces = True


def _trees(model: mujoco.MjModel) -> np.ndarray:
    """For each body, the first one on the way to it that has a joint; 0 for the fixed ones."""
    roots = np.zeros(model.nbody, int)
    for body in range(1, model.nbody):
        roots[body] = roots[model.body_parentid[body]] or (body if model.body_jntnum[body] else 0)
    return roots


def _robot_root(model: mujoco.MjModel) -> int:
    """The tree that most actuators move, or the heaviest. Others are balls, boxes and targets."""
    data, trees = mujoco.MjData(model), _trees(model)
    data.ctrl[:] = data.act[:] = 0.5
    data.qpos += 0.1
    mujoco.mj_forward(model, data)
    driven = np.bincount(trees[model.dof_bodyid], data.qfrc_actuator != 0, model.nbody)
    masses = np.bincount(trees, model.body_mass, model.nbody)
    return int(max(set(trees[trees > 0]), key=lambda root: (driven[root], masses[root], -root)))


def _free_axes(model: mujoco.MjModel, robot: np.ndarray) -> tuple[np.ndarray, int]:
    """The axes along which the whole robot can slide, as rows, and the body that they carry.

    A planar robot may spread its root's joints over a chain of bodies.
    """
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    axes, body = [np.zeros(3)], int(robot.argmax())
    while True:
        joints = np.flatnonzero(model.jnt_bodyid == body)
        kinds = model.jnt_type[joints]
        if (kinds == mujoco.mjtJoint.mjJNT_FREE).any():
            return np.eye(3), body
        slides = kinds == mujoco.mjtJoint.mjJNT_SLIDE
        axes += list(data.xaxis[joints[slides]])
        (children,) = np.nonzero(model.body_parentid == body)
        goes_on = len(children) == 1 and slides.all() and _slides(model, children[0])
        if not goes_on:
            return np.array(axes), body
        body = int(children[0])


def _slides(model: mujoco.MjModel, body: int) -> bool:
    return bool((model.jnt_type[model.jnt_bodyid == body] == mujoco.mjtJoint.mjJNT_SLIDE).any())
