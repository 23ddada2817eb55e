"""A description and its model, checked against each other and compiled for playing."""

import math
import threading
from collections.abc import Sequence

import mujoco
import numpy as np

from robust_gym._checks import check_choice
from robust_gym.robots.io.description import Description, Numbers
from robust_gym.robots.io.model_files import read_model
from robust_gym.robots.model.drives import (
    Gains,
    actuated_joints,
    check_joints,
    fit_servos,
    gather_in_joints,
    movable_joints,
)
from robust_gym.robots.model.mechanics import delay_steps
from robust_gym.robots.model.rotations import as_matrix
from robust_gym.robots.terrain import ground, obstacles

IMU, LEVEL, TORQUE = "robust-gym imu", "robust-gym level", "robust-gym torque"
SENSOR = "sensor:"
MOST_LATENCY_MS, MOST_SUBSTEPS = 500, 1000
_DELAY_LINES_MS = (0, 40, 120, MOST_LATENCY_MS)  # a longer line costs time, even unused
_Sensor, _SITE = mujoco.mjtSensor, mujoco.mjtObj.mjOBJ_SITE
_IN_THE_WORLDS_FRAME = (
    *(_Sensor.mjSENS_FRAMEPOS, _Sensor.mjSENS_FRAMEQUAT, _Sensor.mjSENS_FRAMEXAXIS),
    *(_Sensor.mjSENS_FRAMEYAXIS, _Sensor.mjSENS_FRAMEZAXIS),
    *(_Sensor.mjSENS_FRAMELINVEL, _Sensor.mjSENS_FRAMEANGVEL),
)
_INERTIAL = (_Sensor.mjSENS_GYRO, _Sensor.mjSENS_ACCELEROMETER, _Sensor.mjSENS_VELOCIMETER)
_OF_AN_IMU = (*_INERTIAL, *_IN_THE_WORLDS_FRAME)


class CompiledRobot:
    """The user's model, with servos, an IMU and bumps added. It never changes once built.

    Attributes:
        spec: What `model` was compiled from.
        model: The compiled model. Its gains and limits are in `servos`, until a lane gets them.
        joints: The policy's, in its order. They are the first of `servos`.
        driven: The places among them of those that its actions drive.
        substeps: Steps of the physics for each action.
        base: The body with the free joint.
        base_qpos: Where that joint's numbers start in `qpos`.
        base_dof: Where they start in `qvel`.
        start: The `qpos` near which episodes start.
        footing: How the robot meets the floor in that pose.
        axes: The robot's ahead, left and up, as columns in the base's frame, `(3, 3)`.
        heading: Radians from the world's x axis to the robot's ahead, at the start.
        needs_sensors: The policy reads more than the base's and the joints' state can tell.
        imu: The site.
        imu_sites: That one, and any on the same body whose frame a sensor of the model reads.
    """

    def __init__(self, description: Description, visuals: bool = False) -> None:
        self.description = description
        spec = self.spec = read_model(description.model, visuals)
        gather_in_joints(spec)
        plain = spec.compile()
        self._find_joints(plain)
        self._set_time_step(plain)
        pose = self._find_start(plain)
        self._find_axes()
        if not description.obstacles:
            distances_m = obstacles.distances_m(plain, self.base, self.start, self.footing)
            obstacles.check_none_in_reach(distances_m, description.task)
        action = description.action
        gains = Gains(
            kp=self.for_each_joint("kp", action.kp),
            kd=self.for_each_joint("kd", action.kd),
            torque_limit=self.for_each_joint("torque_limit", action.torque_limit),
        )
        floor = next(geom for geom in spec.geoms if geom.id == self.footing.floor)
        base = next(body for body in spec.bodies if body.id == self.base)
        for key in list(spec.keys):  # they would not fit the new actuators
            spec.delete(key)
        self.servos = fit_servos(spec, plain, self.joints, pose, gains)
        self._fit_sensors(base)
        ground.add_bumps(spec, floor)
        spec.option.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_SLEEP)
        spec.option.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
        self.model = spec.compile()
        self.imu = self.model.site(description.imu or IMU).id
        self.imu_sites = self._find_imu_sites()
        self._own_latency_ms = 1000 * float(self.model.actuator_delay.max())
        self._delayed: dict[float, mujoco.MjModel] = {}
        self._compiling = threading.Lock()

    @property
    def control_dt(self) -> float:
        return self.description.control_dt

    @property
    def bodies(self) -> np.ndarray:
        """Those of the robot, as against the scene."""
        return np.flatnonzero(self.model.body_rootid == self.base)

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
                for actuator in self.spec.actuators:
                    actuator.nsample = delay_steps(line_ms / 1000, self.model.opt.timestep)
                    actuator.interp = 0  # hold each target until the next
                self._delayed[line_ms] = self.spec.compile()
            return self._delayed[line_ms]

    def _find_joints(self, plain: mujoco.MjModel) -> None:
        description = self.description
        self.joints = description.joints or tuple(actuated_joints(plain))
        if not self.joints:
            raise ValueError(f"{description.model} has no named hinge or slide to drive")
        check_joints("joints", self.joints, movable_joints(plain))
        driven = description.action.joints or self.joints
        check_joints("action.joints", driven, self.joints)
        self.driven = np.array([self.joints.index(name) for name in driven])
        self.base = int(plain.body_rootid[plain.joint(self.joints[0]).bodyid[0]])
        free = plain.body_jntadr[self.base]
        if free < 0 or plain.jnt_type[free] != mujoco.mjtJoint.mjJNT_FREE:
            raise ValueError(
                f"The base of {description.model}, {plain.body(self.base).name!r}, has no free "
                "joint, so the robot cannot walk"
            )
        self.base_qpos, self.base_dof = int(plain.jnt_qposadr[free]), int(plain.jnt_dofadr[free])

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
        self.start = pose.copy()
        if default is not None:
            pose[[plain.joint(name).qposadr[0] for name in self.joints]] = default
        if keyframe is None:
            self.start = pose.copy()
        self.footing = ground.find_footing(plain, self.start, self.base)
        if keyframe is None:
            self.start[self.base_qpos + 2] = self.footing.base_z
        return pose

    def _find_axes(self) -> None:
        """They are the base's own, unless its z is not up. The robot then faces the world's x."""
        quat = self.start[self.base_qpos + 3 : self.base_qpos + 7]
        quat /= np.linalg.norm(quat)
        turn = as_matrix(quat)
        self.axes = np.eye(3) if turn[2, 2] > math.sqrt(0.5) else turn.T.copy()
        ahead = turn @ self.axes[:, 0]
        self.heading = math.atan2(ahead[1], ahead[0])

    def _find_imu_sites(self) -> list[int]:
        model = self.model
        is_read = np.isin(model.sensor_type, [int(kind) for kind in _OF_AN_IMU])
        sites = model.sensor_objid[is_read & (model.sensor_objtype == int(_SITE))]
        welds = model.body_weldid[model.site_bodyid]
        return sorted({self.imu, *sites[welds[sites] == welds[self.imu]].tolist()})

    def _fit_sensors(self, base: mujoco.MjsBody) -> None:
        """A slope tilts gravity and the site `LEVEL`, in whose frame sensors read the world."""
        spec, imu = self.spec, self.description.imu
        terms = self.description.observation.terms
        has_own_function = any(is_own_function(term) for term in terms)
        self.sensor_names = [sensor.name for sensor in spec.sensors if sensor.name]
        for sensor in list(spec.sensors):
            if not has_own_function and f"{SENSOR}{sensor.name}" not in terms:
                spec.delete(sensor)  # it would only cost time
            elif sensor.type in _IN_THE_WORLDS_FRAME and not sensor.refname:
                sensor.reftype, sensor.refname = _SITE, LEVEL
        spec.worldbody.add_site(name=LEVEL, group=5)
        if imu is None:
            imu = base.add_site(name=IMU, group=5).name
        else:
            check_choice("site for imu", imu, filter(None, (site.name for site in spec.sites)))
        is_on_base = spec.site(imu).parent == base
        reads_sensors = has_own_function or any(term.startswith(SENSOR) for term in terms)
        self.needs_sensors = reads_sensors or not is_on_base
        if self.needs_sensors:  # in this order, `BatchPhysics` reads them as one block
            spec.add_sensor(name=IMU, type=_Sensor.mjSENS_VELOCIMETER, objtype=_SITE, objname=imu)
            spec.add_sensor(type=_Sensor.mjSENS_GYRO, objtype=_SITE, objname=imu)
            up = spec.add_sensor(type=_Sensor.mjSENS_FRAMEZAXIS, objtype=_SITE, objname=LEVEL)
            up.reftype, up.refname = _SITE, imu
        for name, place in zip(self.servos.names, self.servos.actuators, strict=True):
            spec.add_sensor(
                name=f"{TORQUE} {name}",
                type=_Sensor.mjSENS_ACTUATORFRC,
                objtype=mujoco.mjtObj.mjOBJ_ACTUATOR,
                objname=spec.actuators[place].name,
                nsample=self.substeps,  # so that no peak between two actions is missed
            )


def is_own_function(term: str) -> bool:
    return ":" in term and not term.startswith((SENSOR, "constant:"))


def one_for_each(key: str, given: float | Sequence[float], count: int, what: str) -> np.ndarray:
    if np.size(given) not in (1, count):
        raise ValueError(
            f"{key} has {np.size(given)} numbers. Give one, or one for each of the {count} {what}."
        )
    return np.broadcast_to(np.array(given, float), count).copy()
