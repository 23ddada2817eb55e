"""A servo on each joint, inside MuJoCo. Its drive says what a target is:

    position, increment    torque = kp (target - position) - kd velocity
    velocity               torque = kd (target - velocity)
    torque                 torque = target - kd velocity
    actuator               the model's own actuator takes the target as its control

A control is the target's offset from its rest, since a delay line starts full of zeros.

A speed limit must act at every substep too, so it is made of further actuators:

- Alone, it is two stops. Each is a damper that sets in at nine tenths of the limit, one each way,
  and that cancels the motor's whole torque at the limit.
- With a stall torque, the motor has at most `stall_torque (1 - velocity / speed_limit)` left. Its
  servo adds `velocity stall_torque / speed_limit`, and is clamped at the stall torque. A brake
  takes that term away again, and the joint clamps their sum at the torque limit.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import mujoco
import numpy as np

from robust_gym.robots.io.urdf import SPEED_LIMIT
from robust_gym.robots.model.motors import Motor, actuated_joints, motor_at

POSITIONAL = ("position", "increment")


@dataclass(frozen=True)
class Servos:
    """Each array has the shape `(servos,)`. The policy's joints come first, in its order.

    Attributes:
        names: Of the joints.
        qpos: Each joint's place in `qpos`.
        dofs: Its place in `qvel`.
        actuators: Its actuator's place, which is also that of its control.
        gear: Its actuator's.
        drives: Each one's kind.
        default: The default pose, rad.
        rest: The target that holds that pose, or else 0.
        kp: N m/rad.
        kd: N m s/rad.
        kd_in_joint: The model keeps this servo's `kd` in the joint's damping, so `kd` is 0.
        torque_range: N m, `(servos, 2)`; infinite where there is no limit.
        speed_limit: rad/s; infinite where there is none.
        stall_torque: N m; infinite where there is none.
        torque_tables: By a servo's place, rising angles and the share of its limit at each.
        stops: Their places, `(servos that have them, 2)`: against going forward, and backward.
        brakes: The place of one for each servo that has a stall torque.
    """

    names: tuple[str, ...]
    qpos: np.ndarray
    dofs: np.ndarray
    actuators: np.ndarray
    gear: np.ndarray
    drives: np.ndarray
    default: np.ndarray
    rest: np.ndarray
    kp: np.ndarray
    kd: np.ndarray
    kd_in_joint: np.ndarray
    torque_range: np.ndarray
    speed_limit: np.ndarray
    stall_torque: np.ndarray
    torque_tables: dict[int, tuple[np.ndarray, np.ndarray]]
    stops: np.ndarray
    brakes: np.ndarray

    def __len__(self) -> int:
        return len(self.names)

    @property
    def is_positional(self) -> np.ndarray:
        return np.isin(self.drives, POSITIONAL)

    @property
    def has_stops(self) -> np.ndarray:
        return np.isfinite(self.speed_limit) & np.isinf(self.stall_torque)


class Gains(NamedTuple):
    """What the user gives for the policy's joints, each `(joints,)`.

    None leaves the model's, and so does NaN in a limit or an armature.

    Attributes:
        drives: By a joint's place, unless it is `"position"`.
        torque_tables: By a joint's place, pairs of an angle and a torque limit.
        filter_s: The time constant of a filter on the targets, which runs at every substep.
    """

    kp: np.ndarray | None = None
    kd: np.ndarray | None = None
    torque_limit: np.ndarray | None = None
    speed_limit: np.ndarray | None = None
    stall_torque: np.ndarray | None = None
    armature: np.ndarray | None = None
    drives: Mapping[int, str] = {}
    torque_tables: Mapping[int, Sequence[tuple[float, float]]] = {}
    filter_s: float = 0.0


def fit_servos(
    spec: mujoco.MjSpec,
    model: mujoco.MjModel,
    joints: Sequence[str],
    pose: np.ndarray,
    gains: Gains,
) -> Servos:
    """Make a servo of each actuator in `spec`, which was compiled to `model`.

    `pose` is a `qpos` with the default pose. An actuated joint beyond `joints` is held there, by
    its own servo or else with the highest gains of the others.
    """
    names = tuple(dict.fromkeys([*joints, *actuated_joints(model)]))
    motors = [motor_at(model, name) for name in names]
    drives = np.array([gains.drives.get(place, "position") for place in range(len(names))])
    for name, motor, drive in zip(names, motors, drives, strict=True):
        _check_fits(name, motor, drive)
    qpos = np.array([model.joint(name).qposadr[0] for name in names])
    dofs = np.array([model.joint(name).dofadr[0] for name in names])
    is_positional, has_servo = np.isin(drives, POSITIONAL), np.array([m.kp > 0 for m in motors])
    kd_in_joint = has_servo & is_positional & (model.dof_damping[dofs] > 0)
    kd_in_joint &= [motor.kd == 0 for motor in motors]
    kp, kd = _gains(names, motors, drives, len(joints), gains)
    for index in np.flatnonzero(kd_in_joint[: 0 if gains.kd is None else len(joints)]).tolist():
        spec.joint(names[index]).damping[0] = kd[index]
    kd[kd_in_joint] = 0
    armatures = _in_place_of(model.dof_armature[dofs], gains.armature)
    for name, armature in zip(names, armatures, strict=True):
        spec.joint(name).armature = armature
    torque_range, torque_tables = _torque_limits(motors, gains)
    speed_limit, stall_torque = _speed_limits(spec, names, drives, gains)
    is_limited = np.isfinite(speed_limit)
    if (is_limited & ~is_positional & np.isinf(torque_range).all(axis=1)).any():
        raise ValueError("A speed_limit needs a torque_limit, unless the drive is a position's")
    if gains.filter_s and "actuator" in drives:
        raise ValueError('action.smoothing_dt does not go with the drive "actuator"')
    adds_damping = kd[~(has_servo & is_positional)].any() or is_limited.any()
    if adds_damping and spec.option.integrator == mujoco.mjtIntegrator.mjINT_EULER:
        # A real driver damps at several kHz. Explicit steps at our rate would chatter.
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST

    places, rest = [], np.where(is_positional, pose[qpos], 0)
    for index, (name, motor) in enumerate(zip(names, motors, strict=True)):
        places.append(len(spec.actuators) if motor.actuator is None else motor.actuator)
        actuator = _limited_actuator(spec, name, motor)
        if drives[index] == "actuator":
            continue
        if is_positional[index]:
            keeps_range = has_servo[index] and (gains.kp is None or index >= len(joints))
        else:
            keeps_range = drives[index] == "velocity" and gains.kd is None
        target_range = motor.target_range if keeps_range else None
        _convert(actuator, None if target_range is None else target_range - rest[index])
        if gains.filter_s:
            actuator.dyntype, actuator.actearly = mujoco.mjtDyn.mjDYN_FILTEREXACT, True
            actuator.dynprm[0] = gains.filter_s
    stopped = compress(names, is_limited & np.isinf(stall_torque))
    stops = [_add_stops(spec, name) for name in stopped]
    brakes = [_add_brake(spec, name) for name in compress(names, np.isfinite(stall_torque))]
    return Servos(
        names=names,
        qpos=qpos,
        dofs=dofs,
        actuators=np.array(places),
        gear=np.array([motor.gear for motor in motors]),
        drives=drives,
        default=pose[qpos],
        rest=rest,
        kp=kp,
        kd=kd,
        kd_in_joint=kd_in_joint,
        torque_range=torque_range,
        speed_limit=speed_limit,
        stall_torque=stall_torque,
        torque_tables=torque_tables,
        stops=np.array(stops, int).reshape(-1, 2),
        brakes=np.array(brakes, int),
    )


def _check_fits(joint: str, motor: Motor, drive: str) -> None:
    if drive == "actuator" and motor.actuator is None:
        raise ValueError(f'The drive of {joint!r} is "actuator", and the model has none there')
    if drive != "actuator" and not motor.is_simple:
        raise ValueError(
            f"The model's actuator on {joint!r} is not supported as a servo, since it is no plain "
            '<motor>, <position> or <velocity>. To use it as it is, give it the drive "actuator".'
        )


def _in_place_of(own: Sequence[float] | np.ndarray, given: np.ndarray | None) -> np.ndarray:
    """`given` covers the first of them."""
    found = np.array(own, float)
    if given is not None:
        found[: len(given)] = np.where(np.isnan(given), found[: len(given)], given)
    return found


def _gains(
    names: Sequence[str], motors: Sequence[Motor], drives: np.ndarray, given: int, gains: Gains
) -> tuple[np.ndarray, np.ndarray]:
    """Each servo's `kp` and `kd`. The first `given` servos are the policy's."""
    is_positional, is_given = np.isin(drives, POSITIONAL), np.arange(len(names)) < given
    own_kp, own_kd = np.array([(motor.kp, motor.kd) for motor in motors]).T
    lacks_servo = is_positional & (own_kp == 0)
    if (lacks_servo & is_given).any() and (gains.kp is None or gains.kd is None):
        raise ValueError(
            f"Give kp and kd: the model has no position servo at {names[lacks_servo.argmax()]!r}"
        )
    own_kd[(drives == "torque") | (~is_positional & (own_kp > 0))] = 0
    kp, kd = _in_place_of(own_kp, gains.kp), _in_place_of(own_kd, gains.kd)
    kp[~is_positional], kd[drives == "actuator"] = 0, 0
    kp[lacks_servo & ~is_given], kd[lacks_servo & ~is_given] = kp.max(), kd.max()
    is_dead = (drives == "velocity") & (kd == 0)
    if is_dead.any():
        raise ValueError(f"The velocity drive of {names[is_dead.argmax()]!r} needs a kd above 0")
    return kp, kd


def _torque_limits(
    motors: Sequence[Motor], gains: Gains
) -> tuple[np.ndarray, dict[int, tuple[np.ndarray, np.ndarray]]]:
    """The `torque_range` and the `torque_tables` of `Servos`."""
    own, tables = np.array([motor.torque_range for motor in motors]), {}
    limits = _in_place_of(np.full(len(motors), np.nan), gains.torque_limit)
    for place, pairs in gains.torque_tables.items():
        angles, torques = np.transpose(sorted(pairs))
        limits[place] = np.fmin(limits[place], torques.max())
        tables[place] = angles, np.minimum(torques / max(limits[place], 1e-12), 1)
    return np.where(np.isnan(limits)[:, None], own, np.outer(limits, [-1, 1])), tables


def _speed_limits(
    spec: mujoco.MjSpec, names: Sequence[str], drives: np.ndarray, gains: Gains
) -> tuple[np.ndarray, np.ndarray]:
    """Each servo's speed limit and stall torque."""
    stored = {numeric.name: numeric.data[0] for numeric in spec.numerics if len(numeric.data)}
    own = [stored.get(f"{SPEED_LIMIT}{name}", np.inf) for name in names]
    speed_limit = _in_place_of(own, gains.speed_limit)
    stall_torque = _in_place_of(np.full(len(names), np.inf), gains.stall_torque)
    stalls = np.isfinite(stall_torque)
    if (stalls & np.isinf(speed_limit)).any():
        raise ValueError("action.stall_torque needs a speed_limit for each joint")
    if stalls[list(gains.torque_tables)].any() or stalls[drives == "actuator"].any():
        raise ValueError('action.stall_torque goes with no torque_table, nor the drive "actuator"')
    return speed_limit, stall_torque


def _add_damper(spec: mujoco.MjSpec, joint: str, force_range: tuple[float, float]) -> int:
    """Returns its place. Each episode sets its strength."""
    damper = spec.add_actuator(
        default=mujoco.MjSpec().default,
        trntype=mujoco.mjtTrn.mjTRN_JOINT,
        target=joint,
        biastype=mujoco.mjtBias.mjBIAS_AFFINE,
        forcelimited=True,
        forcerange=force_range,
    )
    damper.gainprm[0] = 0
    return len(spec.actuators) - 1


def _add_stops(spec: mujoco.MjSpec, joint: str) -> list[int]:
    return [_add_damper(spec, joint, ends) for ends in ((-np.inf, 0), (0, np.inf))]


def _add_brake(spec: mujoco.MjSpec, joint: str) -> int:
    spec.joint(joint).actfrclimited, spec.joint(joint).actfrcrange = True, [-1, 1]
    return _add_damper(spec, joint, (-np.inf, np.inf))


def _limited_actuator(spec: mujoco.MjSpec, joint: str, motor: Motor) -> mujoco.MjsActuator:
    """The joint's, or a new one. Each episode sets its range of force."""
    if motor.actuator is None:
        actuator = spec.add_actuator(trntype=mujoco.mjtTrn.mjTRN_JOINT, target=joint)
        actuator.gear[0] = 1
    else:
        actuator = spec.actuators[motor.actuator]
    actuator.name = actuator.name or f"servo of {joint}"
    actuator.forcelimited, actuator.forcerange = True, [-1, 1]
    spec.joint(joint).actfrclimited = False  # the actuator's own range holds that limit now
    return actuator


def _convert(actuator: mujoco.MjsActuator, control_range: np.ndarray | None) -> None:
    """Make it our servo, whose gains each episode sets."""
    actuator.inheritrange = 0
    actuator.ctrllimited = control_range is not None
    if control_range is not None:
        actuator.ctrlrange = control_range
    actuator.dyntype = mujoco.mjtDyn.mjDYN_NONE
    actuator.gaintype = mujoco.mjtGain.mjGAIN_FIXED
    actuator.biastype = mujoco.mjtBias.mjBIAS_AFFINE
    actuator.biasprm[:] = 0
