"""The joints that a user's model has, and the motors on them."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple, TypeVar

import mujoco
import numpy as np

from robust_gym.core.checks import check_choice

Value = TypeVar("Value")
_ONE_AXIS = (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE))
_ON_A_JOINT = (int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT))


class Motor(NamedTuple):
    """What the model has at one joint. A `kp` of 0 is anything but a position servo.

    Attributes:
        is_simple: It is a torque motor or a servo, or there is none. We can put ours in its place.
    """

    actuator: int | None
    gear: float
    kp: float
    kd: float
    torque_range: tuple[float, float]
    target_range: np.ndarray | None
    is_simple: bool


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
        joint = model.actuator_trnid[index, 0]
        is_on_one = model.actuator_trntype[index] in _ON_A_JOINT and model.actuator_gear[index, 0]
        if not (is_on_one and model.jnt_type[joint] in _ONE_AXIS):
            raise ValueError(
                f"The model's {_label(model, index)} is not supported. Each must act on one hinge "
                "or slide."
            )
        name = model.joint(joint).name
        if not name or name in names:
            raise ValueError(
                f"Each actuator needs a named joint of its own, which {_label(model, index)} lacks"
            )
        names.append(name)
    followers = {model.joint(model.eq_obj1id[each]).name for each in _mimics(model)}
    return names or [name for name in movable_joints(model) if name not in followers]


def chain_to(model: mujoco.MjModel, joint: str) -> list[int]:
    """The joints from the base down to this one."""
    chain, dof = [], int(model.joint(joint).dofadr[0])
    while dof >= 0:
        chain.append(int(model.dof_jntid[dof]))
        dof = int(model.dof_parentid[dof])
    return list(dict.fromkeys(reversed(chain)))


def breadth_first(model: mujoco.MjModel, joints: Iterable[str]) -> list[str]:
    """As Isaac Lab lists them: by their depth in the tree, and then by their limbs' names."""
    paths = {name: [model.joint(each).name for each in chain_to(model, name)] for name in joints}
    return sorted(paths, key=lambda name: (len(paths[name]), paths[name]))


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


def by_pattern(what: str, table: Mapping[str, Value], joints: Sequence[str]) -> dict[int, Value]:
    """A table's values, by the place of each joint that a key names or fits. Later keys win."""
    found: dict[int, Value] = {}
    for pattern, value in table.items():
        fitting = [name for name in joints if name == pattern or fnmatchcase(name, pattern)]
        if not fitting:
            check_choice(f"joint in {what}", pattern, joints)
        found |= {joints.index(name): value for name in fitting}
    return found


def _label(model: mujoco.MjModel, index: int) -> str:
    return f"actuator {model.actuator(index).name or index!r}"


def _is_simple(model: mujoco.MjModel, index: int) -> bool:
    actuator = model.actuator(index)
    gain, (constant, by_position, by_velocity) = actuator.gainprm[0], actuator.biasprm[:3]
    is_motor = actuator.biastype[0] == mujoco.mjtBias.mjBIAS_NONE
    is_affine = actuator.biastype[0] == mujoco.mjtBias.mjBIAS_AFFINE
    is_servo = is_affine and constant == 0 and np.isclose(by_position or by_velocity, -gain)
    return bool(
        actuator.dyntype[0] == mujoco.mjtDyn.mjDYN_NONE
        and actuator.gaintype[0] == mujoco.mjtGain.mjGAIN_FIXED
        and (is_motor or is_servo)
    )


def motor_at(model: mujoco.MjModel, name: str) -> Motor:
    joint = model.joint(name).id
    ranges = [np.array([-np.inf, np.inf])]
    if model.jnt_actfrclimited[joint]:
        ranges.append(model.jnt_actfrcrange[joint])
    index, gear, kp, kd, target_range = None, 1.0, 0.0, 0.0, None
    is_simple = True
    if found := np.flatnonzero(model.actuator_trnid[:, 0] == joint).tolist():
        actuator = model.actuator(index := found[0])
        gear, gain = actuator.gear[0], actuator.gainprm[0]
        is_simple = _is_simple(model, index)
        if actuator.forcelimited[0]:
            ranges.append(np.sort(actuator.forcerange * gear))
        if is_simple and actuator.biastype[0] == mujoco.mjtBias.mjBIAS_AFFINE:
            kp = gain * gear**2 if actuator.biasprm[1] else 0.0
            kd = -actuator.biasprm[2] * gear**2
            if actuator.ctrllimited[0]:
                target_range = np.sort(actuator.ctrlrange / gear)
        elif is_simple and actuator.ctrllimited[0]:
            ranges.append(np.sort(actuator.ctrlrange * gain * gear))
    lows, highs = np.transpose(ranges)
    return Motor(index, gear, kp, kd, (lows.max(), highs.min()), target_range, is_simple)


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
