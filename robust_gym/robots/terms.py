"""The terms of an observation. Each turns `Readings` into an array of `(lanes, width)`."""

import math

import mujoco
import numpy as np

from robust_gym._checks import check_choice
from robust_gym.robots.own_functions import find_function
from robust_gym.robots.readings import Readings, Term
from robust_gym.robots.rig import SENSOR, Rig, is_own_function
from robust_gym.robots.servos import check_joints

# The usual noise, uniform within plus or minus this, as legged_gym and Isaac Lab add it.
LINEAR_NOISE_MPS, GYRO_NOISE, GRAVITY_NOISE, ANGLE_NOISE, RATE_NOISE = 0.1, 0.2, 0.05, 0.01, 1.5
_Sensor = mujoco.mjtSensor
_SENSOR_NOISE = {
    _Sensor.mjSENS_VELOCIMETER: LINEAR_NOISE_MPS,
    _Sensor.mjSENS_FRAMELINVEL: LINEAR_NOISE_MPS,
    _Sensor.mjSENS_GYRO: GYRO_NOISE,
    _Sensor.mjSENS_FRAMEANGVEL: GYRO_NOISE,
    _Sensor.mjSENS_FRAMEXAXIS: GRAVITY_NOISE,
    _Sensor.mjSENS_FRAMEYAXIS: GRAVITY_NOISE,
    _Sensor.mjSENS_FRAMEZAXIS: GRAVITY_NOISE,
    _Sensor.mjSENS_JOINTPOS: ANGLE_NOISE,
    _Sensor.mjSENS_JOINTVEL: RATE_NOISE,
}


def _axes(prefix: str = "") -> list[str]:
    return [f"{prefix}{axis}" for axis in "xyz"]


def _joints(rig: Rig, term: str) -> tuple[np.ndarray, list[str]]:
    """The places and names of the joints that a term reads."""
    names = rig.description.observation.joints.get(term, rig.joints)
    check_joints(f"observation.joints.{term}", names, rig.joints)
    return np.array([rig.joints.index(name) for name in names], int), list(names)


def base_lin_vel(rig: Rig) -> Term:
    return Term(lambda now: now.imu[:, 0:3], _axes(), LINEAR_NOISE_MPS)


def base_ang_vel(rig: Rig) -> Term:
    return Term(lambda now: now.imu[:, 3:6], _axes(), GYRO_NOISE)


def projected_gravity(rig: Rig) -> Term:
    return Term(lambda now: now.imu[:, 6:9], _axes(), GRAVITY_NOISE)


def joint_pos(rig: Rig) -> Term:
    places, names = _joints(rig, "joint_pos")
    return Term(lambda now: now.angles[:, places], names, ANGLE_NOISE)


def joint_pos_rel(rig: Rig) -> Term:
    places, names = _joints(rig, "joint_pos_rel")
    default = rig.servos.default[places]
    return Term(lambda now: now.angles[:, places] - default, names, ANGLE_NOISE)


def joint_vel(rig: Rig) -> Term:
    places, names = _joints(rig, "joint_vel")
    return Term(lambda now: now.rates[:, places], names, RATE_NOISE)


def last_action(rig: Rig) -> Term:
    return Term(lambda now: now.last_action, [rig.joints[place] for place in rig.driven])


def command(rig: Rig) -> Term:
    return Term(lambda now: now.command, ["x", "y", "yaw"])


def _clock(rig: Rig, *waves: np.ufunc) -> Term:
    settings = rig.description.observation.clock
    if settings is None:
        raise ValueError("A clock term needs a period: give observation.clock = { period = 0.8 }")

    def read(now: Readings) -> np.ndarray:
        turns = now.seconds[:, None] / settings.period + settings.offsets
        is_resting = np.linalg.norm(now.command, axis=1) < settings.rest_below
        if settings.rest != "zero":
            turns[is_resting] = settings.rest
        hands = np.hstack([wave(2 * math.pi * turns) for wave in waves])
        if settings.rest == "zero":
            hands[is_resting] = 0
        return hands

    hands = range(len(settings.offsets))
    return Term(read, [f"{wave.__name__} {hand}" for wave in waves for hand in hands])


def clock(rig: Rig) -> Term:
    return _clock(rig, np.sin, np.cos)


def clock_sin(rig: Rig) -> Term:
    return _clock(rig, np.sin)


def clock_cos(rig: Rig) -> Term:
    return _clock(rig, np.cos)


OF_THE_IMU = (base_lin_vel, base_ang_vel, projected_gravity)
OF_THE_JOINTS = (joint_pos, joint_pos_rel, joint_vel)
TERMS = {
    make.__name__: make
    for make in (*OF_THE_IMU, *OF_THE_JOINTS, last_action, command, clock, clock_sin, clock_cos)
}


def make_term(name: str, rig: Rig) -> Term:
    if name.startswith(SENSOR):
        return _sensor(name.removeprefix(SENSOR), rig)
    if name.startswith("constant:"):
        return _constant(name)
    if is_own_function(name):
        return _own_function(name, rig)
    forms = "sensor:NAME", "constant:NUMBERS", "module:function"
    return TERMS[check_choice("term", name, [*TERMS, *forms])](rig)


def _numbered(count: int) -> list[str]:
    return [str(index) for index in range(count)]


def _sensor(name: str, rig: Rig) -> Term:
    sensor = rig.model.sensor(check_choice("sensor", name, rig.sensor_names))
    kind, places = _Sensor(sensor.type[0]), sensor.adr[0] + np.arange(sensor.dim[0])
    joint = rig.model.joint(sensor.objid[0]).name if kind == _Sensor.mjSENS_JOINTPOS else None
    encoder = rig.servos.names.index(joint) if joint in rig.servos.names else None

    def read(now: Readings) -> np.ndarray:
        values = now.plant.sensors(now.lanes, places)
        if encoder is not None:
            values += now.plant.encoder_error[now.lanes, encoder, None]
        return values

    return Term(read, _numbered(len(places)), _SENSOR_NOISE.get(kind, float(sensor.noise[0])))


def _constant(name: str) -> Term:
    try:
        values = [float(text) for text in name.partition(":")[2].split(",")]
    except ValueError:
        values = [math.nan]
    if not np.isfinite(values).all():
        raise ValueError(f"The term {name!r} must list numbers, as 'constant:0,0.5' does")
    return Term(lambda now: np.tile(values, (len(now.lanes), 1)), _numbered(len(values)))


def _own_function(name: str, rig: Rig) -> Term:
    """`function(model, data)` gives the numbers of one robot, as in a plain MuJoCo loop."""
    try:
        function = find_function(name, rig.description.modules)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"Cannot import the term {name!r}: {error}") from error
    data = mujoco.MjData(rig.model)
    data.qpos = rig.start
    mujoco.mj_forward(rig.model, data)

    def read(now: Readings) -> np.ndarray:
        return np.array([np.array(function(*now.plant.inspect(i))).ravel() for i in now.lanes])

    return Term(read, _numbered(np.size(function(rig.model, data))))
