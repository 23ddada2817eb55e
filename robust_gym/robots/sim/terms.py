"""The terms of an observation. Each turns `Readings` into an array of `(lanes, width)`."""

import math

import mujoco
import numpy as np

from robust_gym._checks import check_choice
from robust_gym.robots.io.own_code import find_function
from robust_gym.robots.model.compiled import SENSOR, CompiledRobot, is_own_function
from robust_gym.robots.model.drives import check_joints
from robust_gym.robots.sim.sensors import Readings, Term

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


def _joints(compiled: CompiledRobot, term: str) -> tuple[np.ndarray, list[str]]:
    """The places and names of the joints that a term reads."""
    names = compiled.description.observation.joints.get(term, compiled.joints)
    check_joints(f"observation.joints.{term}", names, compiled.joints)
    return np.array([compiled.joints.index(name) for name in names], int), list(names)


def base_lin_vel(compiled: CompiledRobot) -> Term:
    return Term(lambda now: now.imu[:, 0:3], _axes(), LINEAR_NOISE_MPS)


def base_ang_vel(compiled: CompiledRobot) -> Term:
    return Term(lambda now: now.imu[:, 3:6], _axes(), GYRO_NOISE)


def projected_gravity(compiled: CompiledRobot) -> Term:
    return Term(lambda now: now.imu[:, 6:9], _axes(), GRAVITY_NOISE)


def joint_pos(compiled: CompiledRobot) -> Term:
    places, names = _joints(compiled, "joint_pos")
    return Term(lambda now: now.angles[:, places], names, ANGLE_NOISE)


def joint_pos_rel(compiled: CompiledRobot) -> Term:
    places, names = _joints(compiled, "joint_pos_rel")
    default = compiled.servos.default[places]
    return Term(lambda now: now.angles[:, places] - default, names, ANGLE_NOISE)


def joint_vel(compiled: CompiledRobot) -> Term:
    places, names = _joints(compiled, "joint_vel")
    return Term(lambda now: now.rates[:, places], names, RATE_NOISE)


def last_action(compiled: CompiledRobot) -> Term:
    return Term(lambda now: now.last_action, [compiled.joints[place] for place in compiled.driven])


def command(compiled: CompiledRobot) -> Term:
    return Term(lambda now: now.command, ["x", "y", "yaw"])


def _clock(compiled: CompiledRobot, *waves: np.ufunc) -> Term:
    settings = compiled.description.observation.clock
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


def clock(compiled: CompiledRobot) -> Term:
    return _clock(compiled, np.sin, np.cos)


def clock_sin(compiled: CompiledRobot) -> Term:
    return _clock(compiled, np.sin)


def clock_cos(compiled: CompiledRobot) -> Term:
    return _clock(compiled, np.cos)


OF_THE_IMU = (base_lin_vel, base_ang_vel, projected_gravity)
OF_THE_JOINTS = (joint_pos, joint_pos_rel, joint_vel)
TERMS = {
    make.__name__: make
    for make in (*OF_THE_IMU, *OF_THE_JOINTS, last_action, command, clock, clock_sin, clock_cos)
}


def make_term(name: str, compiled: CompiledRobot) -> Term:
    if name.startswith(SENSOR):
        return _sensor(name.removeprefix(SENSOR), compiled)
    if name.startswith("constant:"):
        return _constant(name)
    if is_own_function(name):
        return _own_function(name, compiled)
    forms = "sensor:NAME", "constant:NUMBERS", "module:function"
    return TERMS[check_choice("term", name, [*TERMS, *forms])](compiled)


def _numbered(count: int) -> list[str]:
    return [str(index) for index in range(count)]


def _sensor(name: str, compiled: CompiledRobot) -> Term:
    sensor = compiled.model.sensor(check_choice("sensor", name, compiled.sensor_names))
    kind, places = _Sensor(sensor.type[0]), sensor.adr[0] + np.arange(sensor.dim[0])
    joint = compiled.model.joint(sensor.objid[0]).name if kind == _Sensor.mjSENS_JOINTPOS else None
    encoder = compiled.servos.names.index(joint) if joint in compiled.servos.names else None

    def read(now: Readings) -> np.ndarray:
        values = now.physics.sensors(now.lanes, places)
        if encoder is not None:
            values += now.physics.encoder_error[now.lanes, encoder, None]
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


def _own_function(name: str, compiled: CompiledRobot) -> Term:
    """`function(model, data)` gives the numbers of one robot, as in a plain MuJoCo loop."""
    try:
        function = find_function(name, compiled.description.modules)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"Cannot import the term {name!r}: {error}") from error
    data = mujoco.MjData(compiled.model)
    data.qpos = compiled.start
    mujoco.mj_forward(compiled.model, data)

    def read(now: Readings) -> np.ndarray:
        return np.array([np.array(function(*now.physics.inspect(i))).ravel() for i in now.lanes])

    return Term(read, _numbered(np.size(function(compiled.model, data))))
