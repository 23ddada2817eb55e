"""Level shoves on a robot's root body, or on a named one, at random times and directions."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import mujoco
import numpy as np

from robust_gym.core.seeding import Stream
from robust_gym.parameters.knobs import Level
from robust_gym.perturbations.physics.mujoco import bodies

SECONDS = 0.1  # that a shove lasts
PERIOD = 2.0  # s: the mean time between shoves, and the most until the first is over
EARTH = 9.81  # what a weight means where there is no gravity


class Pusher:
    """All the shoves on one model.

    Attributes:
        directions: For each body that can be shoved, rows that span the level ways it can go.
        roots: The body that `push` shoves. None if the robot is fixed in place, and several if
            nothing tells which is the robot.
    """

    def __init__(self, model: mujoco.MjModel) -> None:
        self._trees, data = bodies.trees(model), mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)
        moving = np.flatnonzero(self._trees).tolist()
        free = {root: bodies.free_axes(model, data, root) for root in set(self._trees[moving])}
        ways = {root: _level(model, axes) for root, (axes, _) in free.items()}
        self.directions = {b: ways[self._trees[b]] for b in moving if len(ways[self._trees[b]])}
        self.roots = [int(free[root][1]) for root in bodies.robot_roots(model) if len(ways[root])]
        self._shoves: dict[int, Shoves] = {}
        self._seed: int | None = None
        self._weights = np.zeros(model.nbody)  # N, of the tree that each body belongs to

    def weigh(self, masses: np.ndarray, gravity: np.ndarray) -> None:
        totals = np.bincount(self._trees, masses[: len(self._trees)])
        self._weights = totals[self._trees] * (float(np.linalg.norm(gravity)) or EARTH)

    def start(self, seed: int | None) -> None:
        self._seed = self._seed if seed is None else seed
        for shoves in self._shoves.values():
            shoves.start(seed)

    @contextmanager
    def shoving(self, model: mujoco.MjModel, data: mujoco.MjData, level: Level) -> Iterator[None]:
        """Around one step."""
        shares = dict(level.parts)
        if level.whole:
            shares[self.roots[0]] = shares.get(self.roots[0], 0.0) + level.whole
        with ExitStack() as stack:
            for body, share in shares.items():
                if body not in self._shoves:
                    self._shoves[body] = Shoves(body, self.directions[body], self._seed)
                newtons = share * self._weights[body]
                stack.enter_context(self._shoves[body].shoving(model, data, newtons))
            yield


def _level(model: mujoco.MjModel, axes: np.ndarray) -> np.ndarray:
    """Unit rows that span the level part of these axes."""
    gravity = model.opt.gravity if model.opt.gravity.any() else np.array([0, 0, -1.0])
    down = gravity / np.linalg.norm(gravity)
    _, sizes, rows = np.linalg.svd(axes - np.outer(axes @ down, down))
    return rows[: (sizes > 1e-6).sum()]


class Shoves:
    """Those on one body.

    They go in as joint forces, because MuJoCo counts `xfrc_applied` in `cfrc_ext`, which envs
    observe and charge for as contact forces.
    """

    def __init__(self, body: int, directions: np.ndarray, seed: int | None) -> None:
        self._body, self._directions = body, directions
        self._stream = Stream("push")
        self.start(seed)

    def start(self, seed: int | None) -> None:
        self._stream.seed(seed)
        self._begins: float | None = None  # in the simulator's own time
        self._step_seconds = 0.0  # of the last step
        self._as_joint_forces = True

    @contextmanager
    def shoving(self, model: mujoco.MjModel, data: mujoco.MjData, newtons: float) -> Iterator[None]:
        """Around one step. Any force that the user's own code applies is there afterwards."""
        time = data.time
        if self._is_due(time):
            # A long step gets the same impulse.
            diluted = SECONDS / max(self._step_seconds, SECONDS)
            with self._applying(model, data, diluted * newtons * self._direction):
                yield
        else:
            yield
        self._step_seconds = data.time - time

    @contextmanager
    def _applying(
        self, model: mujoco.MjModel, data: mujoco.MjData, force: np.ndarray
    ) -> Iterator[None]:
        if self._as_joint_forces:
            slots, added = data.qfrc_applied, self._joint_forces(model, data, force)
        else:
            slots, added = data.xfrc_applied[self._body, :3], force
        before, complaints = slots.copy(), data.warning.number.sum()
        slots += added
        written = slots.copy()
        try:
            yield
        finally:
            untouched = np.isclose(slots, written, rtol=1e-12, atol=0)
            slots[untouched] = before[untouched]
        if untouched[added != 0].all():
            self._landed = True
        elif data.warning.number.sum() == complaints:  # or MuJoCo diverged, and cleared them
            self._give_way()

    def _joint_forces(
        self, model: mujoco.MjModel, data: mujoco.MjData, force: np.ndarray
    ) -> np.ndarray:
        if not data.cdof.any():  # the env's reset has not placed the bodies yet
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
        forces = np.zeros(model.nv)
        point = data.xipos[self._body]
        mujoco.mj_applyFT(model, data, force, np.zeros(3), point, self._body, forces)
        return forces

    def _is_due(self, time: float) -> bool:
        begins = self._begins
        if begins is None:
            begins = self._plan(after=time, within=PERIOD - SECONDS)
        elif self._landed and begins + SECONDS <= time:
            begins = self._plan(after=begins + SECONDS, within=np.inf)
        if self._step_seconds > SECONDS:  # the whole shove could fall inside this step
            return begins < time + self._step_seconds and not self._landed
        return begins <= time

    def _plan(self, after: float, within: float) -> float:
        rng = self._stream.rng
        self._begins = after + rng.exponential(PERIOD - SECONDS) % within
        self._landed = False
        direction = rng.standard_normal(len(self._directions)) @ self._directions
        self._direction = direction / np.linalg.norm(direction)
        return self._begins

    def _give_way(self) -> None:
        """The env's own step has written over the shove, so use MuJoCo's other input."""
        if not self._as_joint_forces:
            raise ValueError(
                "push cannot act, because env's step overwrites both qfrc_applied and "
                "xfrc_applied. Leave one of them alone, or leave push at 0."
            )
        self._as_joint_forces = False
