"""A PD servo on each joint, inside MuJoCo: `torque = kp (target - position) - kd velocity`.

A control is the target's offset from the default pose, since a delay line starts full of zeros.

A speed limit must act at every substep too, so it is made of further actuators:

- Alone, it is two stops. Each is a damper that sets in at nine tenths of the limit, one each way,
  and that cancels the motor's whole torque at the limit.
- With a stall torque, the motor has at most `stall_torque (1 - velocity / speed_limit)` left. Its
  servo adds `velocity stall_torque / speed_limit`, and is clamped at the stall torque. A brake
  takes that term away again, and the joint clamps their sum at the torque limit.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import mujoco
import numpy as np

from robust_gym.core.checks import check_choice
from robust_gym.robots.io.urdf import SPEED_LIMIT

_ONE_AXIS = (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE))
_ON_A_JOINT = (int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT))


@dataclass(frozen=True)
class Servos:
    """Each array has the shape `(servos,)`. The policy's joints come first, in its order.

    Attributes:
        names: Of the joints.
        qpos: Each joint's place in `qpos`.
        dofs: Its place in `qvel`.
        actuators: Its actuator's place, which is also that of its control.
        gear: Its actuator's.
        default: The default pose, rad.
        kp: N m/rad.
        kd: N m s/rad.
        kd_in_joint: The model keeps this servo's `kd` in the joint's damping, so `kd` is 0.
        torque_range: N m, `(servos, 2)`; infinite where there is no limit.
        speed_limit: rad/s; infinite where there is none.
        stall_torque: N m; infinite where there is none.
        stops: Their places, `(servos that have them, 2)`: against going forward, and backward.
        brakes: The place of one for each servo that has a stall torque.
    """

    names: tuple[str, ...]
    qpos: np.ndarray
    dofs: np.ndarray
    actuators: np.ndarray
    gear: np.ndarray
    default: np.ndarray
    kp: np.ndarray
    kd: np.ndarray
    kd_in_joint: np.ndarray
    torque_range: np.ndarray
    speed_limit: np.ndarray
    stall_torque: np.ndarray
    stops: np.ndarray
    brakes: np.ndarray

    def __len__(self) -> int:
        return len(self.names)

    @property
    def has_stops(self) -> np.ndarray:
        return np.isfinite(self.speed_limit) & np.isinf(self.stall_torque)


class Gains(NamedTuple):
    """What the user gives for the policy's joints, each `(joints,)`. None leaves the model's."""

    kp: np.ndarray | None = None
    kd: np.ndarray | None = None
    torque_limit: np.ndarray | None = None
    speed_limit: np.ndarray | None = None
    stall_torque: np.ndarray | None = None


class Motor(NamedTuple):
    """What the model has at one joint. A `kp` of 0 is a torque motor, or no actuator at all."""

    actuator: int | None
    gear: float
    kp: float
    kd: float
    torque_range: tuple[float, float]
    target_range: np.ndarray | None


def movable_joints(model: mujoco.MjModel) -> list[str]:
    """The named hinges and slides, in the model's order."""
    joints = (model.joint(index) for index in range(model.njnt))
    return [joint.name for joint in joints if joint.name and joint.type[0] in _ONE_AXIS]


def actuated_joints(model: mujoco.MjModel) -> list[str]:
    """In the actuators' order. A model with no actuators, as a URDF is, gives all its joints.

    Those that mimic another are left out.
    """
    names = []
    for index in range(model.nactuator):
        _check_is_simple(model, index)
        name = model.joint(model.actuator_trnid[index, 0]).name
        if not name or name in names:
            raise ValueError(
                f"Each actuator needs a named joint of its own, which {_label(model, index)} lacks"
            )
        names.append(name)
    followers = {model.joint(model.eq_obj1id[each]).name for each in _mimics(model)}
    return names or [name for name in movable_joints(model) if name not in followers]


def _mimics(model: mujoco.MjModel) -> np.ndarray:
    """The equalities by which one joint follows another."""
    joins_two = (model.eq_type == int(mujoco.mjtEq.mjEQ_JOINT)) & (model.eq_obj2id >= 0)
    return np.flatnonzero(joins_two & model.eq_active0)


def pose_followers(model: mujoco.MjModel, pose: np.ndarray, given: Sequence[str]) -> None:
    """In the `qpos` `pose`, put each joint that mimics another where that one asks."""
    for mimic in _mimics(model):
        follower, leader = model.joint(model.eq_obj1id[mimic]), model.joint(model.eq_obj2id[mimic])
        if follower.name not in given:
            moved = pose[leader.qposadr[0]] - leader.qpos0[0]
            pose[follower.qposadr] = follower.qpos0 + np.polyval(model.eq_data[mimic, 4::-1], moved)


def check_joints(what: str, names: Sequence[str], known: Iterable[str]) -> None:
    known = list(known)
    for name in names:
        check_choice(f"joint in {what}", name, known)
        if names.count(name) > 1:
            raise ValueError(f"{what} names {name!r} twice")


def _label(model: mujoco.MjModel, index: int) -> str:
    return f"actuator {model.actuator(index).name or index!r}"


def _check_is_simple(model: mujoco.MjModel, index: int) -> None:
    actuator = model.actuator(index)
    gain, bias = actuator.gainprm[0], actuator.biasprm[:3]
    is_motor = actuator.biastype[0] == mujoco.mjtBias.mjBIAS_NONE
    is_affine = actuator.biastype[0] == mujoco.mjtBias.mjBIAS_AFFINE
    is_servo = is_affine and bias[0] == 0 and np.isclose(bias[1], -gain)
    if not (
        actuator.trntype[0] in _ON_A_JOINT
        and model.jnt_type[actuator.trnid[0]] in _ONE_AXIS
        and actuator.dyntype[0] == mujoco.mjtDyn.mjDYN_NONE
        and actuator.gaintype[0] == mujoco.mjtGain.mjGAIN_FIXED
        and actuator.gear[0] != 0
        and (is_motor or is_servo)
    ):
        raise ValueError(
            f"The model's {_label(model, index)} is not supported. Each must be a <motor> or a "
            "<position> on one hinge or slide, with no dynamics of its own."
        )


def motor_at(model: mujoco.MjModel, name: str) -> Motor:
    joint = model.joint(name).id
    ranges = [np.array([-np.inf, np.inf])]
    if model.jnt_actfrclimited[joint]:
        ranges.append(model.jnt_actfrcrange[joint])
    index, gear, kp, kd, target_range = None, 1.0, 0.0, 0.0, None
    if found := np.flatnonzero(model.actuator_trnid[:, 0] == joint).tolist():
        actuator = model.actuator(index := found[0])
        gear, gain = actuator.gear[0], actuator.gainprm[0]
        if actuator.forcelimited[0]:
            ranges.append(np.sort(actuator.forcerange * gear))
        if actuator.biastype[0] == mujoco.mjtBias.mjBIAS_AFFINE:
            kp, kd = gain * gear**2, -actuator.biasprm[2] * gear**2
            if actuator.ctrllimited[0]:
                target_range = np.sort(actuator.ctrlrange / gear)
        elif actuator.ctrllimited[0]:
            ranges.append(np.sort(actuator.ctrlrange * gain * gear))
    lows, highs = np.transpose(ranges)
    return Motor(index, gear, kp, kd, (lows.max(), highs.min()), target_range)


def gather_in_joints(spec: mujoco.MjSpec) -> None:
    """Put all armature, damping and dry friction in the joints, where parameters reach them."""
    option, switch = spec.option, mujoco.mjtDisableBit
    for actuator in spec.actuators:
        if int(actuator.trntype) in _ON_A_JOINT and (joint := spec.joint(actuator.target)):
            joint.armature += actuator.armature * actuator.gear[0] ** 2
            joint.damping += actuator.damping * actuator.gear[0] ** 2
            actuator.armature = actuator.damping[:] = 0
    for part in (*spec.joints, *spec.tendons):
        if option.disableflags & int(switch.mjDSBL_FRICTIONLOSS):
            part.frictionloss = 0
        if option.disableflags & int(switch.mjDSBL_DAMPER):
            part.damping[:] = 0
    option.disableflags &= ~(int(switch.mjDSBL_FRICTIONLOSS) | int(switch.mjDSBL_DAMPER))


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
    motors, given = [motor_at(model, name) for name in names], slice(len(joints))
    kp, kd = np.array([m.kp for m in motors]), np.array([m.kd for m in motors])
    dofs = np.array([model.joint(name).dofadr[0] for name in names])
    has_servo = kp > 0
    kd_in_joint = has_servo & (kd == 0) & (model.dof_damping[dofs] > 0)
    if not has_servo[given].all() and (gains.kp is None or gains.kd is None):
        raise ValueError(
            f"Give kp and kd: the model has no position servo at {names[has_servo.argmin()]!r}"
        )
    torque_range = np.array([motor.torque_range for motor in motors])
    if gains.torque_limit is not None:
        torque_range[given] = np.outer(gains.torque_limit, [-1, 1])
    if gains.kp is not None:
        kp[given] = gains.kp
    if gains.kd is not None:
        kd[given] = gains.kd
        for index in np.flatnonzero(kd_in_joint[given]).tolist():
            spec.joint(names[index]).damping[0] = kd[index]
    is_held = ~has_servo & (np.arange(len(names)) >= len(joints))
    kp[is_held], kd[is_held] = kp.max(), kd.max()
    kd[kd_in_joint] = 0
    speed_limit, stall_torque = _speed_limits(spec, names, gains)
    is_limited = np.isfinite(speed_limit)
    adds_damping = kd[~has_servo].any() or is_limited.any()
    if adds_damping and spec.option.integrator == mujoco.mjtIntegrator.mjINT_EULER:
        # A real driver damps at several kHz. Explicit steps at our rate would chatter.
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST

    qpos = np.array([model.joint(name).qposadr[0] for name in names])
    places = []
    for index, (name, motor) in enumerate(zip(names, motors, strict=True)):
        places.append(len(spec.actuators) if motor.actuator is None else motor.actuator)
        keeps_range = has_servo[index] and (gains.kp is None or index >= len(joints))
        _convert(spec, name, motor, pose[qpos[index]] if keeps_range else None)
    stopped = compress(names, is_limited & np.isinf(stall_torque))
    stops = [_add_stops(spec, name) for name in stopped]
    brakes = [_add_brake(spec, name) for name in compress(names, np.isfinite(stall_torque))]
    return Servos(
        names=names,
        qpos=qpos,
        dofs=dofs,
        actuators=np.array(places),
        gear=np.array([motor.gear for motor in motors]),
        default=pose[qpos],
        kp=kp,
        kd=kd,
        kd_in_joint=kd_in_joint,
        torque_range=torque_range,
        speed_limit=speed_limit,
        stall_torque=stall_torque,
        stops=np.array(stops, int).reshape(-1, 2),
        brakes=np.array(brakes, int),
    )


def _speed_limits(
    spec: mujoco.MjSpec, names: Sequence[str], gains: Gains
) -> tuple[np.ndarray, np.ndarray]:
    """Each servo's speed limit and stall torque."""
    stored = {numeric.name: numeric.data[0] for numeric in spec.numerics if len(numeric.data)}
    speed_limit = np.array([stored.get(f"{SPEED_LIMIT}{name}", np.inf) for name in names])
    stall_torque = np.full(len(names), np.inf)
    if gains.speed_limit is not None:
        speed_limit[: len(gains.speed_limit)] = gains.speed_limit
    if gains.stall_torque is not None:
        stall_torque[: len(gains.stall_torque)] = gains.stall_torque
    if (np.isfinite(stall_torque) & np.isinf(speed_limit)).any():
        raise ValueError("action.stall_torque needs a speed_limit for each joint")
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


def _convert(spec: mujoco.MjSpec, joint: str, motor: Motor, default: float | None) -> None:
    """Each episode sets its gains and limits. With `default`, it keeps its range of targets."""
    if motor.actuator is None:
        actuator = spec.add_actuator(trntype=mujoco.mjtTrn.mjTRN_JOINT, target=joint)
        actuator.gear[0] = 1
    else:
        actuator = spec.actuators[motor.actuator]
    actuator.name = actuator.name or f"servo of {joint}"
    actuator.inheritrange = 0
    actuator.ctrllimited = False
    if default is not None and motor.target_range is not None:
        actuator.ctrllimited, actuator.ctrlrange = True, motor.target_range - default
    actuator.dyntype = mujoco.mjtDyn.mjDYN_NONE
    actuator.gaintype = mujoco.mjtGain.mjGAIN_FIXED
    actuator.biastype = mujoco.mjtBias.mjBIAS_AFFINE
    actuator.biasprm[:] = 0
    actuator.forcelimited, actuator.forcerange = True, [-1, 1]
    spec.joint(joint).actfrclimited = False  # the servo's own range holds that limit now
