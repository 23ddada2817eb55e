"""The terms of an observation. Each turns `Readings` into an array of `(lanes, width)`."""

import math
from collections.abc import Callable

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from robust_gym.core.checks import check_choice
from robust_gym.robots.io import own_code
from robust_gym.robots.io.validation import refuse_a_camera
from robust_gym.robots.model.compiled import CompiledRobot
from robust_gym.robots.model.motors import check_joints
from robust_gym.robots.model.rotations import as_euler, from_euler, in_order
from robust_gym.robots.model.sensing import OF_AN_IMU, SENSOR
from robust_gym.robots.sim import sensors
from robust_gym.robots.sim.scan import grid
from robust_gym.robots.sim.sensors import Readings, Term
from robust_gym.robots.tasks.task import Task

_Sensor = mujoco.mjtSensor
_SENSOR_NOISE = {
    _Sensor.mjSENS_VELOCIMETER: sensors.LINEAR_NOISE_MPS,
    _Sensor.mjSENS_FRAMELINVEL: sensors.LINEAR_NOISE_MPS,
    _Sensor.mjSENS_GYRO: sensors.GYRO_NOISE,
    _Sensor.mjSENS_FRAMEANGVEL: sensors.GYRO_NOISE,
    _Sensor.mjSENS_FRAMEXAXIS: sensors.GRAVITY_NOISE,
    _Sensor.mjSENS_FRAMEYAXIS: sensors.GRAVITY_NOISE,
    _Sensor.mjSENS_FRAMEZAXIS: sensors.GRAVITY_NOISE,
    _Sensor.mjSENS_FRAMEQUAT: sensors.GRAVITY_NOISE / 2,  # a quaternion holds half angles
    _Sensor.mjSENS_ACCELEROMETER: 9.81 * sensors.GRAVITY_NOISE,
    _Sensor.mjSENS_JOINTPOS: sensors.ANGLE_NOISE,
    _Sensor.mjSENS_JOINTVEL: sensors.RATE_NOISE,
}
_SHOW_ANGLES = (_Sensor.mjSENS_ACTUATORPOS, _Sensor.mjSENS_TENDONPOS, _Sensor.mjSENS_FRAMEPOS)
_MOST_CONSTANT = 1e9
_HALF_WIDTH = math.sqrt(3)  # of uniform noise whose standard deviation is 1


def _joints(compiled: CompiledRobot, term: str) -> tuple[np.ndarray, list[str]]:
    """The places and names of the joints that a term reads."""
    names = compiled.description.observation.joints.get(term, compiled.joints)
    check_joints(f"observation.joints.{term}", names, compiled.joints)
    return np.array([compiled.joints.index(name) for name in names], int), list(names)


def base_lin_vel(compiled: CompiledRobot) -> Term:
    return Term(lambda now: now.lin_vel, list("xyz"))


def base_ang_vel(compiled: CompiledRobot) -> Term:
    return Term(lambda now: now.ang_vel, list("xyz"))


def projected_gravity(compiled: CompiledRobot) -> Term:
    return Term(lambda now: now.gravity, list("xyz"))


def base_euler(compiled: CompiledRobot) -> Term:
    return Term(lambda now: as_euler(now.orientation), ["roll", "pitch", "yaw"])


def base_roll_pitch(compiled: CompiledRobot) -> Term:
    return Term(lambda now: as_euler(now.orientation)[:, :2], ["roll", "pitch"])


def base_quat(compiled: CompiledRobot) -> Term:
    order = compiled.description.observation.quaternion

    def read(now: Readings) -> np.ndarray:
        quats = from_euler(as_euler(now.orientation))
        return in_order(np.where(quats[:, :1] < 0, -quats, quats), order)

    return Term(read, list(order))


def height_scan(compiled: CompiledRobot) -> Term:
    scan = compiled.description.observation.scan
    if scan is None or compiled.terrain is None:
        raise ValueError(
            "The term height_scan needs a robot on a floor, and a grid: give observation.scan = "
            "{ size = [1.6, 1.0], resolution = 0.1 }"
        )
    labels = [f"({x:z.3g} {y:z.3g})" for x, y, _ in grid(scan).round(9)]
    if scan.above_lowest:
        return Term(lambda now: now.scan.max(axis=1, keepdims=True) - now.scan, labels)
    return Term(lambda now: now.scan - scan.offset, labels)


def joint_pos(compiled: CompiledRobot) -> Term:
    places, names = _joints(compiled, "joint_pos")
    return Term(lambda now: now.angles[:, places], names)


def joint_pos_rel(compiled: CompiledRobot) -> Term:
    places, names = _joints(compiled, "joint_pos_rel")
    default = compiled.servos.default[places]
    return Term(lambda now: now.angles[:, places] - default, names)


def joint_vel(compiled: CompiledRobot) -> Term:
    places, names = _joints(compiled, "joint_vel")
    return Term(lambda now: now.rates[:, places], names)


def joint_target(compiled: CompiledRobot) -> Term:
    places, names = _joints(compiled, "joint_target")
    return Term(lambda now: now.targets[:, places], names)


def last_action(compiled: CompiledRobot) -> Term:
    return Term(lambda now: now.last_action, [compiled.joints[place] for place in compiled.driven])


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


OF_THE_IMU = (base_lin_vel, base_ang_vel, projected_gravity, base_euler, base_roll_pitch, base_quat)
OF_THE_JOINTS = (joint_pos, joint_pos_rel, joint_vel, joint_target)
_OTHERS = (last_action, height_scan, clock, clock_sin, clock_cos)
TERMS = {make.__name__: make for make in (*OF_THE_IMU, *OF_THE_JOINTS, *_OTHERS)}


def make_term(name: str, task: Task) -> Term:
    compiled = task.compiled
    if name.startswith(SENSOR):
        return _sensor(name.removeprefix(SENSOR), compiled)
    if name.startswith("constant:"):
        return _constant(name)
    if own_code.is_own_function(name):
        is_true = own_code.sees_the_true_state(name, compiled.description.modules)
        function = own_code.find(name, compiled.description.modules)
        if is_true:
            return _of_the_true_state(function, compiled)
        return _of_readings(name, function, task)
    of_the_task = {"command": Term(lambda now: now.command, list(task.commands)), **task.terms()}
    forms = "sensor:NAME", "constant:NUMBERS", "module:function"
    if name not in TERMS and name not in of_the_task:
        refuse_a_camera(name)
    check_choice("term", name, [*TERMS, *of_the_task, *forms])
    return of_the_task.get(name) or TERMS[name](compiled)


def _numbered(count: int) -> list[str]:
    return [str(index) for index in range(count)]


def _sensor(name: str, compiled: CompiledRobot) -> Term:
    model, servos = compiled.model, compiled.servos
    sensor = model.sensor(check_choice("sensor", name, compiled.sensor_names))
    kind, places = _Sensor(sensor.type[0]), sensor.adr[0] + np.arange(sensor.dim[0])
    joint = model.joint(sensor.objid[0]).name if kind == _Sensor.mjSENS_JOINTPOS else None
    encoder = servos.names.index(joint) if joint in servos.names else None

    def read(now: Readings) -> np.ndarray:
        assert now.truth
        physics, lanes = now.truth
        values = physics.sensors(lanes, places)
        if encoder is not None:
            values += physics.encoder_error[lanes, encoder, None]
        return values

    noise = _SENSOR_NOISE.get(kind, _HALF_WIDTH * float(sensor.noise[0]))
    bypasses: frozenset[str] = frozenset()
    is_at_a_site = sensor.objtype[0] == int(mujoco.mjtObj.mjOBJ_SITE)
    if kind in OF_AN_IMU and not (is_at_a_site and sensor.objid[0] in compiled.imu_sites):
        bypasses |= sensors.IMU_FAULTS
    if kind in _SHOW_ANGLES:
        bypasses |= sensors.ENCODER_FAULTS | (set() if noise else {"noise_scale"})
    return Term(read, _numbered(len(places)), noise, bypasses)


def _constant(name: str) -> Term:
    try:
        values = [float(text) for text in name.partition(":")[2].split(",")]
    except ValueError:
        values = [math.nan]
    if not (np.abs(values) < _MOST_CONSTANT).all():
        raise ValueError(f"The term {name!r} must list numbers below 1e9, as 'constant:0,0.5' does")
    return Term(lambda now: np.tile(values, (len(now.seconds), 1)), _numbered(len(values)))


def _of_readings(name: str, function: Callable[[Readings], ArrayLike], task: Task) -> Term:
    """`function(readings)` gives a row for each copy. Every fault reaches it."""

    def read(now: Readings) -> np.ndarray:
        copies = len(now.seconds)
        rows = np.asarray(function(now.copy()), float)
        if rows.shape[:1] != (copies,):
            raise ValueError(
                f"The term {name!r} must give a row for each of the {copies} copies in its "
                f"readings, got the shape {rows.shape}"
            )
        return rows.reshape(copies, -1)

    compiled, copies = task.compiled, 7  # a number that no term's width is likely to share
    at_rest = Readings(
        lin_vel=np.zeros((copies, 3)),
        ang_vel=np.zeros((copies, 3)),
        gravity=np.tile([0.0, 0, -1], (copies, 1)),
        angles=np.tile(compiled.servos.default, (copies, 1)),
        rates=np.zeros((copies, len(compiled.servos))),
        last_action=np.zeros((copies, len(compiled.driven))),
        command=np.zeros((copies, len(task.commands))),
        seconds=np.zeros(copies),
        ahead=np.tile([1.0, 0, 0], (copies, 1)),
        targets=np.tile(compiled.servos.rest, (copies, 1)),
        scan=np.zeros((copies, len(grid(compiled.description.observation.scan)))),
    )
    return Term(read, _numbered(read(at_rest).shape[1]))


def _of_the_true_state(function: Callable[..., ArrayLike], compiled: CompiledRobot) -> Term:
    """`function(model, data)` gives the numbers of one robot, as in a plain MuJoCo loop."""
    data = mujoco.MjData(compiled.model)
    data.qpos = compiled.start
    mujoco.mj_forward(compiled.model, data)

    def read(now: Readings) -> np.ndarray:
        assert now.truth
        physics, lanes = now.truth
        return np.array([np.array(function(*physics.inspect(lane))).ravel() for lane in lanes])

    labels = _numbered(np.size(function(compiled.model, data)))
    return Term(read, labels, bypasses=sensors.SENSOR_FAULTS)
