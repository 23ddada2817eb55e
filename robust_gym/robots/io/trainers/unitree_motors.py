"""Which joint of a model each of Unitree's motor numbers means."""

import re
from collections.abc import Sequence

import mujoco

from robust_gym.robots.model.drives import actuated_joints

# The orders of its SDK, for the robots whose models often list their joints in another.
_QUADRUPED = [
    f"{leg}_{part}" for leg in ("FR", "FL", "RR", "RL") for part in ("hip", "thigh", "calf")
]
_ARM = "shoulder_pitch", "shoulder_roll", "shoulder_yaw", "elbow"
_H1 = [
    *(f"{side}_{part}" for side in ("right", "left") for part in ("hip_roll", "hip_pitch", "knee")),
    *("torso", "left_hip_yaw", "right_hip_yaw", "", "left_ankle", "right_ankle"),
    *(f"{side}_{part}" for side in ("right", "left") for part in _ARM),
]
_QUADRUPED_NAME = re.compile(r"(?<![a-z])(go1|go2|a1|a2|b2)(?![0-9])", re.IGNORECASE)


def motor_joints(model: mujoco.MjModel) -> list[str]:
    """In the actuators' order, unless the model is of a robot whose motors we know."""
    joints = actuated_joints(model)
    by_motor = {name.removesuffix("_joint"): name for name in joints}
    title = model.names.partition(b"\0")[0].decode()
    if by_motor.keys() == set(_H1) - {""}:
        return [by_motor.get(motor, "") for motor in _H1]  # it has no motor 9
    if by_motor.keys() == set(_QUADRUPED) and _QUADRUPED_NAME.search(title):
        return [by_motor[motor] for motor in _QUADRUPED]
    return joints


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
