"""Many copies of one robot's physics, on `mujoco.batch`. It knows no policy and no task.

A lane is one copy. `lanes`, as an argument, is a sorted array of their indices.
"""

from collections.abc import Callable
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from robust_gym.robots.faults.world import World
from robust_gym.robots.model.base import in_frame_of
from robust_gym.robots.model.compiled import CompiledRobot
from robust_gym.robots.model.rotations import UP, about, as_matrices, as_matrix
from robust_gym.robots.model.sensing import IMU, TORQUE
from robust_gym.robots.terrain.ground import Ground

_Stage = mujoco.mjtStage
_CURRENT = int(_Stage.mjSTAGE_VEL)  # without it, sensors would be one substep old
_NO_STAGE = int(_Stage.mjSTAGE_NONE)
_X, _Y = np.eye(3)[:2]
_VELOCITY, _SPIN, _DOWN, _AHEAD, _NORMAL = range(5)

# Changes a `qpos` and a `qvel` in place, with a generator for its draws.
Start = Callable[[np.ndarray, np.ndarray, np.random.Generator], None]


class Motion(NamedTuple):
    """The true state of some lanes. A fixed base has no speed or height, and is upright.

    Attributes:
        speed: The trunk's x, y and yaw in its own frame, m/s and rad/s, `(lanes, 3)`.
        upright: The cosine of its tilt from the floor's normal, `(lanes,)`.
        height: Above the ground under it, m, `(lanes,)`.
        angles: rad, `(lanes, servos)`.
        rates: rad/s, `(lanes, servos)`.
        down: The way of gravity in the trunk's frame, `(lanes, 3)`.
        seconds: Since the episode began, `(lanes,)`.
    """

    speed: np.ndarray
    upright: np.ndarray
    height: np.ndarray
    angles: np.ndarray
    rates: np.ndarray
    down: np.ndarray
    seconds: np.ndarray


class BatchPhysics:
    """What happens in a lane depends on no other lane, and not on the number of threads.

    Attributes:
        ground: None for a fixed base.
        encoder_error: rad, `(lanes, servos)`.
        torque_range: N m, `(lanes, servos, 2)`.
    """

    def __init__(
        self,
        compiled: CompiledRobot,
        count: int,
        most_latency_ms: float,
        threads: int = 1,
        has_stairs: bool = False,
    ) -> None:
        self.compiled, base = compiled, compiled.base
        model = compiled.model_for(most_latency_ms, has_stairs)
        # Without sensors, lanes can share one MjData, which then stays in the cache.
        batch = self.batch = Batch(model, count, threads, persistent=compiled.needs_sensors)
        self.ground = Ground(batch, compiled.terrain, base) if compiled.terrain else None
        self._stage = _CURRENT if compiled.needs_sensors else _NO_STAGE
        self._qpos, self._qvel, self._ctrl = batch.qpos, batch.qvel, batch.ctrl
        self._history, self._sensors = batch.history, batch.sensordata
        self._body_pos, self._body_axes = batch.xpos, batch.xmat.reshape(count, -1, 3, 3)

        # In the root's frame: its velocity and spin, the ways down and ahead, the floor's normal.
        self._root = np.zeros((count, 5, 3))
        self._root[:, _NORMAL], self._root[:, _DOWN] = base.axes[:, 2], -base.axes[:, 2]
        self._ahead = as_matrix(about(UP, base.heading))[:, 0]  # as the robot faces at the start
        self._centre = np.zeros((count, 3))  # the trunk's, in the world's frame
        self._centre_lever = np.cross(np.eye(3), base.centre)  # from a spin to a velocity
        self._imu = model.sensor(IMU).adr[0] + np.arange(12) if compiled.needs_sensors else None
        self._imu_axes = np.zeros((count, 3, 3))  # in the root's frame, if there are no sensors
        if self._imu is None:
            site = model.site(compiled.imu)
            pos, _ = in_frame_of(model, base.root, site.bodyid[0], site.pos)
            self._imu_lever = np.cross(np.eye(3), pos)
        # A sensor's history holds two numbers of its own, its time stamps, and then its readings.
        torques = [model.sensor(f"{TORQUE} {name}").id for name in compiled.servos.names]
        readings = model.sensor_historyadr[torques] + 2 + compiled.substeps
        self._torques = readings + np.arange(compiled.substeps)[:, None]
        self.encoder_error = np.zeros((count, len(compiled.servos)))
        self.torque_range = np.zeros((count, len(compiled.servos), 2))
        self._full_torque_range = self.torque_range.copy()
        self._scratch: tuple[mujoco.MjModel, mujoco.MjData] | None = None

    def reset(self, lane: int, world: World, start: Start, rng: np.random.Generator) -> None:
        """Put the robot in this world, in the state that `start` makes of its starting pose."""
        compiled, batch = self.compiled, self.batch
        errors = world.encoder_bound * rng.uniform(-1, 1, len(compiled.servos))
        self.encoder_error[lane] = world.mechanics.encoder_error = errors
        self.torque_range[lane] = self._full_torque_range[lane] = world.mechanics.torque_range
        world.mechanics.install(batch, lane, compiled.servos)
        self._install_imu(lane, world)
        if self.ground and compiled.terrain:
            flight = world.stairs(compiled.terrain)
            self.ground.install(lane, world.friction, world.slope, world.bumps, flight)
        batch.set_const([lane])
        batch.reset([lane], stage=_NO_STAGE)

        self._qpos[lane] = compiled.start
        start(self._qpos[lane], self._qvel[lane], rng)
        if self.ground:
            self.ground.settle(lane, compiled.base, rng)
        batch.forward([lane], _CURRENT)
        self._read_root(np.array([lane]))

    def fill_delay_lines(self, lane: int, targets: np.ndarray) -> None:
        """As if `targets`, `(servos,)`, had always been held. The lines start full of zeros."""
        model, servos = self.batch.model, self.compiled.servos
        controls = targets - servos.rest
        for servo in np.flatnonzero(controls):
            actuator = servos.actuators[servo]
            samples = model.actuator_history[actuator, 0]
            first = model.actuator_historyadr[actuator] + 2 + samples  # as in a sensor's history
            self._history[lane, first : first + samples] = controls[servo]

    def _install_imu(self, lane: int, world: World) -> None:
        compiled, model = self.compiled, self.batch.model
        sites, askew = self.batch.expand("site_quat")[lane], np.zeros(4)
        mujoco.mju_mulQuat(askew, about(_Y, world.imu_pitch), about(_X, world.imu_roll))
        for site in compiled.imu_sites:
            mujoco.mju_mulQuat(sites[site], model.site_quat[site], askew)
        if self._imu is None:
            body = model.site_bodyid[compiled.imu]
            _, quat = in_frame_of(model, compiled.base.root, body, quat=sites[compiled.imu])
            self._imu_axes[lane] = as_matrix(quat)

    def push(self, lane: int, jump: np.ndarray) -> None:
        """Add `jump`, m/s in the floor's x and y, to the trunk's velocity."""
        dof = self.compiled.base.dof
        assert self.ground
        assert dof is not None
        self._qvel[lane, dof : dof + 3] += self.ground.axes[lane, :, :2] @ jump

    def step(self, lanes: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Hold `targets`, `(lanes, servos)`, for one action. Returns which lanes diverged."""
        servos = self.compiled.servos
        self._ctrl[lanes[:, None], servos.actuators] = targets - servos.rest
        self._follow_torque_tables(lanes)
        if self.ground:
            self.ground.keep_bumps_under(lanes, self._centre[lanes])
        try:
            self.batch.step(lanes, self.compiled.substeps, self._stage)
        except SimulationError as error:
            return np.isin(lanes, error.ids) | self._was_warned(lanes)
        finally:
            self._read_root(lanes)
        return self._was_warned(lanes)

    def _follow_torque_tables(self, lanes: np.ndarray) -> None:
        """For this action, each such motor has the limit of its present angle."""
        servos = self.compiled.servos
        for place, table in servos.torque_tables.items():
            shares = np.interp(self._qpos[lanes, servos.qpos[place]], *table)
            ends = self._full_torque_range[lanes, place] * shares[:, None]
            self.torque_range[lanes, place] = ends
            forces = self.batch.expand("actuator_forcerange")
            forces[lanes, servos.actuators[place]] = np.sort(ends / servos.gear[place])

    def _was_warned(self, lanes: np.ndarray) -> np.ndarray:
        """MuJoCo warns, resets the lane and goes on."""
        return self.batch.warning[lanes].reshape(len(lanes), -1).any(axis=1)

    def _read_root(self, lanes: np.ndarray) -> None:
        base = self.compiled.base
        if self.ground is None or base.qpos is None or base.dof is None:
            return
        pose = self._qpos[lanes, base.qpos : base.qpos + 7]
        twist = self._qvel[lanes, base.dof : base.dof + 6]
        turns, root = as_matrices(pose[:, 3:]), np.empty((len(lanes), 5, 3))
        root[:, _VELOCITY] = (twist[:, None, :3] @ turns)[:, 0]
        root[:, _SPIN] = twist[:, 3:]
        root[:, _DOWN] = -turns[:, 2]
        root[:, _AHEAD] = self._ahead @ turns
        root[:, _NORMAL] = (self.ground.axes[lanes, None, :, 2] @ turns)[:, 0]
        self._root[lanes], self._centre[lanes] = root, pose[:, :3] + turns @ base.centre

    def motion(self, lanes: np.ndarray) -> Motion:
        servos, root = self.compiled.servos, self._root[lanes]
        root[:, :1] += root[:, 1:2] @ self._centre_lever
        trunk, height = root @ self.compiled.base.axes, np.zeros(len(lanes))
        if self.ground:
            height = self.ground.clearance(lanes, self._centre[lanes, None])[:, 0]
        return Motion(
            speed=trunk[:, (_VELOCITY, _VELOCITY, _SPIN), (0, 1, 2)],
            upright=trunk[:, _NORMAL, 2],
            height=height,
            angles=self._qpos[lanes[:, None], servos.qpos],
            rates=self._qvel[lanes[:, None], servos.dofs],
            down=trunk[:, _DOWN],
            seconds=self.batch.time[lanes],
        )

    def points(self, lanes: np.ndarray, bodies: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Where points of these bodies are, m, `(lanes, points, 3)`. They may be a substep old."""
        at = lanes[:, None], bodies
        return self._body_pos[at] + np.einsum("lpij,pj->lpi", self._body_axes[at], offsets)

    def bodies(self, lanes: np.ndarray, bodies: np.ndarray) -> np.ndarray:
        """Where their frames are, as `points` has it."""
        return self._body_pos[lanes[:, None], bodies]

    def axes(self, lanes: np.ndarray, body: int) -> np.ndarray:
        """Those of a body, as columns, `(lanes, 3, 3)`. They may be a substep old."""
        return self._body_axes[lanes, body]

    def torques(self, lanes: np.ndarray) -> np.ndarray:
        """N m in each substep of the last action, in no set order, `(substeps, lanes, servos)`."""
        torques = self._history[lanes[:, None], self._torques[:, None]]
        if len(self.compiled.servos.stops):  # what a stop adds beyond the limit is not the motor's
            return torques.clip(*self.torque_range[lanes].transpose(2, 0, 1))
        return torques

    def imu(self, lanes: np.ndarray) -> np.ndarray:
        """Its velocity and spin, and the ways down and ahead, in its frame, `(lanes, 12)`."""
        if self._imu is None:
            vectors = self._root[lanes, :_NORMAL]
            vectors[:, :1] += vectors[:, 1:2] @ self._imu_lever
            return (vectors @ self._imu_axes[lanes]).reshape(-1, 12)
        readings = self.sensors(lanes, self._imu)
        readings[:, 6:9] *= -1
        return readings

    def sensors(self, lanes: np.ndarray, places: np.ndarray) -> np.ndarray:
        return self._sensors[lanes[:, None], places]

    def inspect(self, lane: int) -> tuple[mujoco.MjModel, mujoco.MjData]:
        """A copy of one lane, good until the next call."""
        model, data = self._scratch or (None, None)
        self._scratch = self.batch.get_model(lane, model), self.batch.get_data(lane, data)
        if not self.batch.persistent:
            mujoco.mj_forward(*self._scratch)
        return self._scratch


class Truth(NamedTuple):
    """The simulation itself, which no sensor fault reaches. It has a row for each of `lanes`."""

    physics: BatchPhysics
    lanes: np.ndarray

    def site(self, name: str) -> np.ndarray:
        """Where it is in the world, m, `(lanes, 3)`."""
        site = self.physics.batch.model.site(name)
        return self.physics.points(self.lanes, site.bodyid, site.pos[None])[:, 0]

    def axes(self, name: str) -> np.ndarray:
        """Those of a site, as columns in the world's frame, `(lanes, 3, 3)`."""
        site = self.physics.batch.model.site(name)
        return self.physics.axes(self.lanes, site.bodyid[0]) @ as_matrix(site.quat)
