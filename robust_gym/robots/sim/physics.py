"""Many copies of one robot's physics, on `mujoco.batch`. It knows no policy and no task.

A lane is one copy. `lanes`, as an argument, is a sorted array of their indices.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from robust_gym.robots.faults.world import World
from robust_gym.robots.model.compiled import IMU, LEVEL, TORQUE, CompiledRobot
from robust_gym.robots.model.rotations import about, as_matrices, as_matrix, level_frame
from robust_gym.robots.terrain import ground

START_ANGLE_RAD, START_SPEED_MPS = 0.05, 0.1  # how far a start may lie from the pose
_CURRENT = int(mujoco.mjtStage.mjSTAGE_VEL)  # without it, sensors would be one substep old
_NO_STAGE = int(mujoco.mjtStage.mjSTAGE_NONE)
_X, _Y = np.eye(3)[:2]


class Motion(NamedTuple):
    """The true state of some lanes.

    Attributes:
        speed: The base's x, y and yaw in its own frame, m/s and rad/s, `(lanes, 3)`.
        upright: The cosine of its tilt from the floor's normal, `(lanes,)`.
        height: Above the floor, m, `(lanes,)`.
        angles: rad, `(lanes, servos)`.
        rates: rad/s, `(lanes, servos)`.
    """

    speed: np.ndarray
    upright: np.ndarray
    height: np.ndarray
    angles: np.ndarray
    rates: np.ndarray


class BatchPhysics:
    """What happens in a lane depends on no other lane, and not on the number of threads.

    Attributes:
        encoder_error: rad, `(lanes, servos)`.
        torque_range: N m, `(lanes, servos, 2)`.
    """

    def __init__(
        self, compiled: CompiledRobot, count: int, most_latency_ms: float, threads: int = 1
    ) -> None:
        self.compiled, model = compiled, compiled.delayed_model(most_latency_ms)
        # Without sensors, lanes can share one MjData, which then stays in the cache.
        batch = self.batch = Batch(model, count, threads, persistent=compiled.needs_sensors)
        self._stage = _CURRENT if compiled.needs_sensors else _NO_STAGE
        self._qpos, self._qvel, self._ctrl = batch.qpos, batch.qvel, batch.ctrl
        self._history, self._sensors = batch.history, batch.sensordata
        self._imu = model.sensor(IMU).adr[0] + np.arange(9) if compiled.needs_sensors else None
        self._imu_turn, self._down = np.zeros((count, 3, 3)), np.zeros((count, 1, 3))
        self._lever = np.cross(
            np.eye(3), model.site_pos[compiled.imu]
        )  # a spin, to the IMU's velocity
        self._base = np.zeros((count, 4, 3))
        # A sensor's history holds two numbers of its own, its time stamps, and then its readings.
        torques = [model.sensor(f"{TORQUE} {name}").id for name in compiled.servos.names]
        readings = model.sensor_historyadr[torques] + 2 + compiled.substeps
        self._torques = readings + np.arange(compiled.substeps)[:, None]
        self._bumps_geom = model.geom(ground.BUMPS).id
        self._bumps_at = batch.mocap_pos[:, model.body(ground.BUMPS).mocapid[0]]
        self._is_bumpy = np.zeros(count, bool)
        self._ground_pairs = ground.is_static(model, model.pair_geom1) | ground.is_static(
            model, model.pair_geom2
        )
        self.encoder_error = np.zeros((count, len(compiled.servos)))
        self.torque_range = np.zeros((count, len(compiled.servos), 2))
        self._scratch: tuple[mujoco.MjModel, mujoco.MjData] | None = None

    def reset(self, lane: int, world: World, rng: np.random.Generator) -> None:
        """Stand the robot in this world, near its starting pose."""
        compiled, servos, batch = self.compiled, self.compiled.servos, self.batch
        errors = world.encoder_bound * rng.uniform(-1, 1, len(servos))
        self.encoder_error[lane] = world.mechanics.encoder_error = errors
        self.torque_range[lane] = world.mechanics.torque_range
        world.mechanics.install(batch, lane, servos)
        self._install_ground(lane, world)
        self._install_frames(lane, world)
        batch.set_const([lane])
        batch.reset([lane], stage=_NO_STAGE)

        qpos = self._qpos[lane]
        qpos[:] = compiled.start
        qpos[servos.qpos] += rng.uniform(-START_ANGLE_RAD, START_ANGLE_RAD, len(servos))
        qpos[compiled.base_qpos + 2] += world.bumps
        level = slice(compiled.base_dof, compiled.base_dof + 2)
        self._qvel[lane, level] = rng.uniform(-START_SPEED_MPS, START_SPEED_MPS, 2)
        self._is_bumpy[lane] = world.bumps > 0
        self._bumps_at[lane, :2] = rng.uniform(0, ground.TILE_M, 2)
        self._bumps_at[lane, 2] = compiled.footing.floor_z if world.bumps else ground.OUT_OF_REACH_M
        self._keep_bumps_underfoot(np.array([lane]))
        if compiled.needs_sensors:
            batch.forward([lane], _CURRENT)
        self._read_base(np.array([lane]))

    def _install_ground(self, lane: int, world: World) -> None:
        """With one coefficient on both sides of a contact, every rule for mixing them gives it."""
        batch, model = self.batch, self.batch.model
        geoms, pairs = model.geom_friction.copy(), model.pair_friction.copy()
        overriding = model.opt.o_friction.copy()
        if world.friction is not None:
            geoms[:, 0] = pairs[self._ground_pairs, :2] = overriding[:2] = world.friction
        batch.expand("geom_friction")[lane] = geoms
        batch.expand("opt.o_friction")[lane] = overriding
        if model.npair:
            batch.expand("pair_friction")[lane] = pairs
        field = ground.bumps_field(model, world.bumps)
        batch.expand("geom_dataid")[lane, self._bumps_geom] = field

    def _install_frames(self, lane: int, world: World) -> None:
        """The floor stays flat. A slope turns gravity, and the frame in which sensors see it."""
        batch, model = self.batch, self.batch.model
        level = level_frame(self.compiled.heading, world.slope)
        mujoco.mju_rotVecQuat(batch.expand("opt.gravity")[lane], model.opt.gravity, level)
        sites = batch.expand("site_quat")[lane]
        sites[model.site(LEVEL).id] = level
        askew = np.zeros(4)
        mujoco.mju_mulQuat(askew, about(_Y, world.imu_pitch), about(_X, world.imu_roll))
        for site in self.compiled.imu_sites:
            mujoco.mju_mulQuat(sites[site], model.site_quat[site], askew)
        self._imu_turn[lane], self._down[lane] = (
            as_matrix(sites[self.compiled.imu]),
            -as_matrix(level)[:, 2],
        )

    def _keep_bumps_underfoot(self, lanes: np.ndarray) -> None:
        """They move by whole tiles, which no foot can feel."""
        if len(lanes := lanes[self._is_bumpy[lanes]]):
            base = self._qpos[lanes, self.compiled.base_qpos : self.compiled.base_qpos + 2]
            tiles = np.round((base - self._bumps_at[lanes, :2]) / ground.TILE_M)
            self._bumps_at[lanes, :2] += tiles * ground.TILE_M

    def push(self, lane: int, jump: np.ndarray) -> None:
        """Add `jump`, m/s in x and y, to the base's velocity."""
        self._qvel[lane, self.compiled.base_dof : self.compiled.base_dof + 2] += jump

    def step(self, lanes: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Hold `targets`, rad, `(lanes, servos)`, for one action. Returns which lanes diverged."""
        servos = self.compiled.servos
        self._ctrl[lanes[:, None], servos.actuators] = targets - servos.default
        self._keep_bumps_underfoot(lanes)
        try:
            self.batch.step(lanes, self.compiled.substeps, self._stage)
        except SimulationError as error:
            return np.isin(lanes, error.ids) | self._was_warned(lanes)
        finally:
            self._read_base(lanes)
        return self._was_warned(lanes)

    def _was_warned(self, lanes: np.ndarray) -> np.ndarray:
        """MuJoCo warns, resets the lane and goes on."""
        return self.batch.warning[lanes].reshape(len(lanes), -1).any(axis=1)

    def _read_base(self, lanes: np.ndarray) -> None:
        """Its velocity, its spin, the way down and the floor's normal, all in its own frame."""
        quat, dof = self.compiled.base_qpos + 3, self.compiled.base_dof
        turns = as_matrices(self._qpos[lanes, quat : quat + 4])
        self._base[lanes, 0] = (self._qvel[lanes, None, dof : dof + 3] @ turns)[:, 0]
        self._base[lanes, 1] = self._qvel[lanes, dof + 3 : dof + 6]
        self._base[lanes, 2] = (self._down[lanes] @ turns)[:, 0]
        self._base[lanes, 3] = turns[:, 2]

    def motion(self, lanes: np.ndarray) -> Motion:
        compiled, qpos = self.compiled, self._qpos[lanes]
        base = self._base[lanes] @ compiled.axes
        return Motion(
            speed=base[:, (0, 0, 1), (0, 1, 2)],
            upright=base[:, 3, 2],
            height=qpos[:, compiled.base_qpos + 2] - compiled.footing.floor_z,
            angles=qpos.take(compiled.servos.qpos, axis=1),
            rates=self._qvel[lanes].take(compiled.servos.dofs, axis=1),
        )

    def torques(self, lanes: np.ndarray) -> np.ndarray:
        """N m in each substep of the last action, in no set order, `(lanes, substeps, servos)`."""
        return self._history[lanes[:, None, None], self._torques] * self.compiled.servos.gear

    def imu(self, lanes: np.ndarray) -> np.ndarray:
        """Linear velocity, angular velocity and the way down, in the IMU's frame, `(lanes, 9)`."""
        if self._imu is None:
            vectors = self._base[lanes, :3]
            vectors[:, :1] += vectors[:, 1:2] @ self._lever
            return (vectors @ self._imu_turn[lanes]).reshape(-1, 9)
        readings = self.sensors(lanes, self._imu)
        readings[:, 6:] *= -1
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


@contextmanager
def no_mujoco_log() -> Iterator[None]:
    """A row says that its episode diverged, so MuJoCo need not leave a file about it."""
    before, quiet = mujoco.MjLogConfig.get(), mujoco.MjLogConfig.get()
    quiet.logto_file = quiet.logto_console = False
    quiet.set()
    try:
        yield
    finally:
        before.set()
