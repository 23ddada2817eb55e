"""The sensors that a compiled robot has: its IMU, those that its terms read, and its torques."""

import mujoco
import numpy as np

from robust_gym.core.checks import check_choice
from robust_gym.robots.io.description import Description
from robust_gym.robots.io.own_code import is_own_function, sees_the_true_state
from robust_gym.robots.model.base import TRUNK
from robust_gym.robots.model.drives import Servos
from robust_gym.robots.model.rotations import UP, about

IMU, UPRIGHT, TORQUE = "robust-gym imu", "robust-gym upright", "robust-gym torque"
SENSOR = "sensor:"
_Sensor, _Object = mujoco.mjtSensor, mujoco.mjtObj
OF_AN_IMU = (
    *(_Sensor.mjSENS_GYRO, _Sensor.mjSENS_ACCELEROMETER, _Sensor.mjSENS_VELOCIMETER),
    *(_Sensor.mjSENS_MAGNETOMETER, _Sensor.mjSENS_FRAMEQUAT),
    *(_Sensor.mjSENS_FRAMEXAXIS, _Sensor.mjSENS_FRAMEYAXIS, _Sensor.mjSENS_FRAMEZAXIS),
)


def keep_those_that_are_read(spec: mujoco.MjSpec, description: Description) -> bool:
    """The others would only cost time. Returns whether the policy reads any."""
    terms = description.observation.all_terms
    own = filter(is_own_function, terms)
    reads_all = any(sees_the_true_state(term, description.modules) for term in own)
    for sensor in list(spec.sensors):
        if not reads_all and f"{SENSOR}{sensor.name}" not in terms:
            spec.delete(sensor)
    spec.option.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
    return reads_all or any(term.startswith(SENSOR) for term in terms)


def site_for(spec: mujoco.MjSpec, key: str, name: str | None) -> str:
    """That of the frame which a description names under `key`. By default, the trunk's."""
    if name is None:
        return TRUNK
    places = [part.name for part in (*spec.sites, *spec.bodies[1:]) if part.name != TRUNK]
    return check_choice(f"site or body for {key}", name, dict.fromkeys(filter(None, places)))


def add_imu(spec: mujoco.MjSpec, site: str, heading: float) -> None:
    """Its velocity, its spin, the way up and the way ahead, which `BatchPhysics` reads as one."""
    at_site = {"objtype": _Object.mjOBJ_SITE, "objname": site}
    spec.worldbody.add_site(name=UPRIGHT, group=5, quat=about(UP, heading))
    spec.add_sensor(name=IMU, type=_Sensor.mjSENS_VELOCIMETER, **at_site)
    spec.add_sensor(type=_Sensor.mjSENS_GYRO, **at_site)
    for kind in _Sensor.mjSENS_FRAMEZAXIS, _Sensor.mjSENS_FRAMEXAXIS:
        axis = spec.add_sensor(type=kind, objtype=_Object.mjOBJ_SITE, objname=UPRIGHT)
        axis.reftype, axis.refname = _Object.mjOBJ_SITE, site


def add_torque_sensors(spec: mujoco.MjSpec, servos: Servos, substeps: int) -> None:
    """Each keeps every substep, so that no peak between two actions is missed."""
    for name in servos.names:
        spec.add_sensor(
            name=f"{TORQUE} {name}",
            type=_Sensor.mjSENS_JOINTACTFRC,
            objtype=_Object.mjOBJ_JOINT,
            objname=name,
            nsample=substeps,
        )


def imu_sites(model: mujoco.MjModel, imu: int) -> list[int]:
    """The IMU's, and any on the same link whose frame a sensor of an IMU's kind reads."""
    is_read = np.isin(model.sensor_type, [int(kind) for kind in OF_AN_IMU])
    sites = model.sensor_objid[is_read & (model.sensor_objtype == int(_Object.mjOBJ_SITE))]
    links = model.body_weldid[model.site_bodyid]
    on_robot = model.site_bodyid[sites] > 0
    return sorted({imu, *sites[on_robot & (links[sites] == links[imu])].tolist()})
