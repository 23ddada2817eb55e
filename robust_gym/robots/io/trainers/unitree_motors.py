"""Which joint of a model each of Unitree's motor numbers means."""

import re
from collections.abc import Sequence
from itertools import chain

import mujoco

from robust_gym.robots.io.trainers.source import plain_name, unprefixed
from robust_gym.robots.model.motors import actuated_joints, movable_joints


def _limbs(sides: str, parts: str) -> list[list[str]]:
    return [[f"{side}_{part}" for part in parts.split()] for side in sides.split()]


# The orders of its SDK. A limb of the G1 or the H1-2 is listed from the trunk outward.
_ARM = "shoulder_pitch shoulder_roll shoulder_yaw elbow"
_ARMS_WITH_WRISTS = _limbs("left right", f"{_ARM} wrist_roll wrist_pitch wrist_yaw")
_QUADRUPED = [*chain(*_limbs("FR FL RR RL", "hip thigh calf"))]
_H1 = [
    *chain(*_limbs("right left", "hip_roll hip_pitch knee")),
    *("torso", "left_hip_yaw", "right_hip_yaw", "not_use", "left_ankle", "right_ankle"),
    *chain(*_limbs("right left", _ARM)),
]
_H1_2_LIMBS = [
    *_limbs("left right", "hip_yaw hip_pitch hip_roll knee ankle_pitch ankle_roll"),
    ["torso"],
    *_ARMS_WITH_WRISTS,
]
_G1_LIMBS = [
    *_limbs("left right", "hip_pitch hip_roll hip_yaw knee ankle_pitch ankle_roll"),
    ["waist_yaw", "waist_roll", "waist_pitch"],
    *_ARMS_WITH_WRISTS,
]
_QUADRUPED_NAME = re.compile(r"(?<![a-z])(go1|go2|a1|a2|b2)(?![0-9])", re.IGNORECASE)
_OF_A_HAND = re.compile(r"hand|thumb|index|middle|ring|pinky|little")


def motor_joints(model: mujoco.MjModel, motors: Sequence[int]) -> list[str]:
    """The joint of each of these motors."""
    by_number = _by_number(model, len(motors))
    joints = [by_number[place] for place in places("the model", motors, len(by_number))]
    if "" in joints:
        raise ValueError(
            f"joint_ids_map names motor {motors[joints.index('')]}, whose joint the model lacks"
        )
    return joints


def _by_number(model: mujoco.MjModel, count: int) -> list[str]:
    """The joints, with "" for a number that has none. The config has `count` motors."""
    actuated = actuated_joints(model)
    in_tree_order = [name for name in movable_joints(model) if name in actuated]
    hands = [name for name in actuated if _OF_A_HAND.search(unprefixed(name))]
    by_motor = {plain_name(name): name for name in in_tree_order if name not in hands}
    is_in_a_scene = all(name != unprefixed(name) for name in actuated)  # as mjlab exports one
    title = model.names.partition(b"\0")[0].decode(errors="replace")
    if by_motor.keys() == set(_QUADRUPED) and (is_in_a_scene or _QUADRUPED_NAME.search(title)):
        return [by_motor[motor] for motor in _QUADRUPED]
    if by_motor.keys() | {"not_use"} == set(_H1):
        return [by_motor.get(motor, "") for motor in _H1]
    for limbs in _G1_LIMBS, _H1_2_LIMBS:
        if _is_built_of(limbs, list(by_motor)):
            joints = [by_motor.get(motor, "") for motor in chain(*limbs)]
            if len(by_motor) == count:  # a smaller build is numbered with gaps, or without
                return [name for name in joints if name]
            return joints + hands
    return in_tree_order if is_in_a_scene else actuated  # mjlab groups actuators by their kind


def _is_built_of(limbs: list[list[str]], motors: list[str]) -> bool:
    """`motors` are in the tree's order. The R1 has the G1's names, but its waist is another."""
    for limb in limbs:
        found = [motor for motor in motors if motor in limb]
        if found != sorted(found, key=limb.index):
            return False
    return bool(motors) and set(motors) <= set(chain(*limbs))


def places(key: str, motors: Sequence[int], count: int) -> list[int]:
    """Where each motor is in a list of `count`, which has every number or only those in use.

    A robot with fewer joints than its sibling leaves gaps in the numbers.
    """
    if max(motors) < count:
        return list(motors)
    if len(motors) == count:
        return [sorted(motors).index(motor) for motor in motors]
    raise ValueError(
        f"joint_ids_map names {len(motors)} motors, up to number {max(motors)}, and {key} has "
        f"{count}"
    )
