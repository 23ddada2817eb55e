"""A description and its model, checked against each other and compiled for playing."""

import math
import threading
from collections.abc import Sequence

import mujoco
import numpy as np

from robust_gym.core.checks import check_choice
from robust_gym.robots.io.description import Description, Numbers
from robust_gym.robots.io.model_files import Mount, read_model
from robust_gym.robots.model import drives, sensing
from robust_gym.robots.model.base import PAYLOAD, TRUNK, Base, add_payload_body
from robust_gym.robots.model.mechanics import delay_steps
from robust_gym.robots.terrain.scene import Terrain, lay_terrain, mark_ground

MOST_LATENCY_MS, MOST_SUBSTEPS = 500, 1000
_DELAY_LINES_MS = (0, 40, 120, MOST_LATENCY_MS)  # a longer line costs time, even unused


class CompiledRobot:
    """The user's model, with servos, an IMU and terrain added. It never changes once built.

    Args:
        description: The robot.
        is_floating: Its base moves freely over a floor. Otherwise it is held still.
        visuals: Keep what is only there to be seen.

    Attributes:
        spec: What `model` was compiled from.
        model: The compiled model. Its gains and limits are in `servos`, until a lane gets them.
        joints: The policy's, in its order. They are the first of `servos`.
        driven: The places among them of those that its actions drive.
        substeps: Steps of the physics for each action.
        base: Its trunk, and how that is held.
        terrain: What it stands on. A fixed base has none.
        start: The `qpos` near which episodes start.
        needs_sensors: The policy reads more than the base's and the joints' state can tell.
        imu: The site.
        imu_sites: Those that turn with it when it is mounted askew.
        sensor_names: Those of the user's model.
    """

    def __init__(
        self, description: Description, is_floating: bool = True, visuals: bool = False
    ) -> None:
        self.description, self.is_floating = description, is_floating
        mount = Mount(is_floating, description.joints, description.imu, description.keyframe)
        spec = self.spec = read_model(description.model, visuals, mount)
        drives.gather_in_joints(spec)
        plain = spec.compile()
        self._find_joints(plain)
        self._set_time_step(plain)
        pose = self._find_start(plain)
        root = int(plain.body_rootid[plain.site(TRUNK).bodyid[0]])
        base = Base.of(plain, root, self.start)
        if is_floating and base.qpos is None:
            raise ValueError(
                f"The base of {description.model}, {plain.body(root).name!r}, has no free joint, "
                "nor three slides and a ball, so the robot cannot walk"
            )
        self.terrain: Terrain | None = None
        if is_floating:
            self.terrain = lay_terrain(spec, plain, base, self.start, description)
            add_payload_body(spec, plain, base)
        for key in list(spec.keys):  # they would not fit the new actuators
            spec.delete(key)
        self.servos = drives.fit_servos(spec, plain, self.joints, pose, self._gains())
        imu = self._fit_sensors(plain, base)
        spec.option.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_SLEEP)

        model = self.model = spec.compile()
        self.base = Base.of(model, int(model.body_rootid[model.site(TRUNK).bodyid[0]]), self.start)
        self.imu = model.site(imu).id
        self.imu_sites = sensing.imu_sites(model, self.imu)
        self._own_latency_ms = 1000 * float(model.actuator_delay.max())
        self._delayed: dict[float, mujoco.MjModel] = {}
        self._compiling = threading.Lock()

    def __getstate__(self) -> dict[str, object]:
        """A copy has every model that playing needs, and so reads none of the user's files."""
        for latency_ms in _DELAY_LINES_MS:
            self.delayed_model(latency_ms)
        return {**vars(self), "spec": None, "_compiling": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _compiling=threading.Lock())

    @property
    def control_dt(self) -> float:
        return self.description.control_dt

    @property
    def bodies(self) -> np.ndarray:
        """Those of the robot, as against the scene's and the payload's."""
        bodies = np.flatnonzero(self.model.body_rootid == self.base.root)
        return np.array([body for body in bodies if self.model.body(body).name != PAYLOAD])

    def for_each_joint(self, key: str, given: Numbers | None) -> np.ndarray | None:
        if given is None:
            return None
        return one_for_each(f"action.{key}", given, len(self.joints), "joints")

    def delayed_model(self, latency_ms: float) -> mujoco.MjModel:
        """The model with delay lines that are long enough for this latency."""
        latency_ms = max(latency_ms, self._own_latency_ms)
        line_ms = next((ms for ms in _DELAY_LINES_MS if ms >= latency_ms), latency_ms)
        with self._compiling:
            if line_ms not in self._delayed:
                for place in self.servos.actuators:
                    actuator = self.spec.actuators[place]
                    actuator.nsample = delay_steps(line_ms / 1000, self.model.opt.timestep)
                    actuator.interp = 0  # hold each target until the next
                self._delayed[line_ms] = self.spec.compile()
                mark_ground(self._delayed[line_ms], self.base.root)
            return self._delayed[line_ms]

    def _gains(self) -> drives.Gains:
        action = self.description.action
        given = (self.for_each_joint(key, getattr(action, key)) for key in drives.Gains._fields)
        return drives.Gains(*given)

    def _find_joints(self, plain: mujoco.MjModel) -> None:
        description = self.description
        self.joints = description.joints or tuple(drives.actuated_joints(plain))
        if not self.joints:
            raise ValueError(f"{description.model} has no named hinge or slide to drive")
        drives.check_joints("joints", self.joints, drives.movable_joints(plain))
        driven = description.action.joints or self.joints
        drives.check_joints("action.joints", driven, self.joints)
        self.driven = np.array([self.joints.index(name) for name in driven])

    def _set_time_step(self, plain: mujoco.MjModel) -> None:
        sim_dt = self.spec.option.timestep = self.description.sim_dt or plain.opt.timestep
        self.substeps = round(self.control_dt / sim_dt)
        if not math.isclose(self.substeps * sim_dt, self.control_dt, rel_tol=1e-6):
            raise ValueError(
                f"control_dt, {self.control_dt:g} s, must be a whole multiple of sim_dt, "
                f"{sim_dt:g} s. Give a sim_dt that divides it."
            )
        if self.substeps > MOST_SUBSTEPS:
            raise ValueError(
                f"control_dt is {self.substeps:,} times sim_dt, and the limit is "
                f"{MOST_SUBSTEPS:,}. Both are in seconds."
            )

    def _find_start(self, plain: mujoco.MjModel) -> np.ndarray:
        """Returns the default pose, as a `qpos`."""
        keyframe, keys = self.description.keyframe, [plain.key(i).name for i in range(plain.nkey)]
        default = self.for_each_joint("default", self.description.action.default)
        pose = plain.qpos0.copy()
        if keyframe is not None:
            pose = plain.key(check_choice("keyframe", keyframe, filter(None, keys))).qpos.copy()
        elif default is None and any(keys):
            raise ValueError(
                "Give the default pose, as action.default or as a keyframe. The model has "
                f"{', '.join(filter(None, keys))}."
            )
        mujoco.mj_normalizeQuat(plain, pose)
        self.start = pose.copy()
        if default is not None:
            pose[[plain.joint(name).qposadr[0] for name in self.joints]] = default
            drives.pose_followers(plain, pose, self.joints)
        if keyframe is None:
            self.start = pose.copy()
        return pose

    def _fit_sensors(self, plain: mujoco.MjModel, base: Base) -> str:
        """Returns the IMU's site."""
        spec = self.spec
        self.sensor_names = [sensor.name for sensor in spec.sensors if sensor.name]
        reads_sensors = sensing.keep_those_that_are_read(spec, self.description)
        imu = sensing.imu_site(spec, self.description)
        is_on_trunk = plain.site(imu).bodyid[0] in base.trunk
        self.needs_sensors = reads_sensors or not (self.is_floating and is_on_trunk)
        if self.needs_sensors:
            sensing.add_imu(spec, imu)
        sensing.add_torque_sensors(spec, self.servos, self.substeps)
        return imu


def one_for_each(key: str, given: float | Sequence[float], count: int, what: str) -> np.ndarray:
    if np.size(given) not in (1, count):
        raise ValueError(
            f"{key} has {np.size(given)} numbers. Give one, or one for each of the {count} {what}."
        )
    return np.broadcast_to(np.array(given, float), count).copy()
