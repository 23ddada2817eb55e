"""A description and its model, checked against each other and compiled for playing."""

import itertools
import math
import threading
from collections.abc import Sequence

import mujoco
import numpy as np

from robust_gym.core.checks import check_choice
from robust_gym.robots.io.description import Description, Limits, Numbers
from robust_gym.robots.io.model_files import Mount, read_model
from robust_gym.robots.model import drives, motors, sensing
from robust_gym.robots.model.base import PAYLOAD, TRUNK, Base, add_payload_body, hang_payload_at
from robust_gym.robots.model.mechanics import delay_steps
from robust_gym.robots.terrain.scene import Terrain, lay_terrain, mark_ground
from robust_gym.robots.terrain.stairs import add_stairs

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
        scanner: The name of the site that carries a height scan.
        anchor: That of the site by which a clip is followed.
        sensor_names: Those of the user's model.
    """

    def __init__(
        self, description: Description, is_floating: bool = True, visuals: bool = False
    ) -> None:
        self.description, self.is_floating = description, is_floating
        mount = Mount(is_floating, description.joints, description.frames, description.keyframe)
        spec = self.spec = read_model(description.model, visuals, mount)
        motors.gather_in_joints(spec)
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
        elif description.task.site:
            hang_payload_at(spec.site(sensing.site_for(spec, "task.site", description.task.site)))
        for key in list(spec.keys):  # they would not fit the new actuators
            spec.delete(key)
        self.servos = drives.fit_servos(spec, plain, self.joints, pose, self._gains())
        imu = self._fit_sensors(plain, base)
        spec.option.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_SLEEP)

        model = self.model = spec.compile()
        self.base = Base.of(model, int(model.body_rootid[model.site(TRUNK).bodyid[0]]), self.start)
        self.imu = model.site(imu).id
        scan = description.observation.scan
        self.scanner = sensing.site_for(spec, "observation.scan.body", scan.body if scan else None)
        self.anchor = sensing.site_for(spec, "task.anchor", description.task.anchor)
        self.imu_sites = sensing.imu_sites(model, self.imu)
        self._own_latency_ms = 1000 * float(model.actuator_delay.max())
        self._variants: dict[tuple[float, bool], mujoco.MjModel] = {}
        self._compiling = threading.Lock()

    def __getstate__(self) -> dict[str, object]:
        """A copy has every model that playing needs, and so reads none of the user's files."""
        for latency_ms, has_stairs in itertools.product(_DELAY_LINES_MS, (False, True)):
            self.model_for(latency_ms, has_stairs)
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

    def for_each_joint(self, key: str, given: Numbers | Limits | None) -> np.ndarray | None:
        """NaN for a joint that a table leaves out."""
        if isinstance(given, dict):
            found = motors.by_pattern(f"action.{key}", given, self.joints)
            return np.array([found.get(place, np.nan) for place in range(len(self.joints))])
        if given is None:
            return None
        return one_for_each(f"action.{key}", given, len(self.joints), "joints")

    def model_for(self, latency_ms: float, has_stairs: bool = False) -> mujoco.MjModel:
        """With delay lines that are long enough, and with stairs if they are wanted and can be."""
        latency_ms = max(latency_ms, self._own_latency_ms)
        line_ms = next((ms for ms in _DELAY_LINES_MS if ms >= latency_ms), latency_ms)
        has_stairs = has_stairs and self.terrain is not None and self.terrain.is_flat
        with self._compiling:
            if (line_ms, has_stairs) not in self._variants:
                spec = self.spec.copy()
                for place in self.servos.actuators:
                    actuator = spec.actuators[place]
                    actuator.nsample = delay_steps(line_ms / 1000, self.model.opt.timestep)
                    actuator.interp = 0  # hold each target until the next
                if has_stairs:
                    add_stairs(spec)
                model = self._variants[line_ms, has_stairs] = spec.compile()
                mark_ground(model, self.base.root)
            return self._variants[line_ms, has_stairs]

    def _gains(self) -> drives.Gains:
        action = self.description.action
        keys = "kp", "kd", "torque_limit", "speed_limit", "stall_torque", "armature"
        kinds = action.drive if isinstance(action.drive, dict) else {"*": action.drive}
        filter_s = 0.0
        if action.smoothing and action.smoothing_dt:
            filter_s = -action.smoothing_dt / math.log(action.smoothing)
        return drives.Gains(
            **{key: self.for_each_joint(key, getattr(action, key)) for key in keys},
            drives=motors.by_pattern("action.drive", kinds, self.joints),
            torque_tables=motors.by_pattern(
                "action.torque_table", action.torque_table, self.joints
            ),
            filter_s=filter_s,
        )

    def _find_joints(self, plain: mujoco.MjModel) -> None:
        description = self.description
        self.joints = description.joints or tuple(motors.actuated_joints(plain))
        if not self.joints:
            raise ValueError(f"{description.model} has no named hinge or slide to drive")
        motors.check_joints("joints", self.joints, motors.movable_joints(plain))
        driven = description.action.joints or self.joints
        motors.check_joints("action.joints", driven, self.joints)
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
            motors.pose_followers(plain, pose, self.joints)
        if keyframe is None:
            self.start = pose.copy()
        return pose

    def _fit_sensors(self, plain: mujoco.MjModel, base: Base) -> str:
        """Returns the IMU's site."""
        spec = self.spec
        self.sensor_names = [sensor.name for sensor in spec.sensors if sensor.name]
        reads_sensors = sensing.keep_those_that_are_read(spec, self.description)
        imu = sensing.site_for(spec, "imu", self.description.imu)
        is_on_trunk = plain.site(imu).bodyid[0] in base.trunk
        self.needs_sensors = reads_sensors or not (self.is_floating and is_on_trunk)
        if self.needs_sensors:
            sensing.add_imu(spec, imu, base.heading)
        sensing.add_torque_sensors(spec, self.servos, self.substeps)
        return imu


def one_for_each(key: str, given: float | Sequence[float], count: int, what: str) -> np.ndarray:
    if np.size(given) not in (1, count):
        raise ValueError(
            f"{key} has {np.size(given)} numbers. Give one, or one for each of the {count} {what}."
        )
    return np.broadcast_to(np.array(given, float), count).copy()
