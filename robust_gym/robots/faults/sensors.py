"""Faults of what a robot measures. None touches the command, the clock or the last action."""

import math

import numpy as np

from robust_gym.core.checks import NON_NEGATIVE, Range
from robust_gym.parameters.param import Knob
from robust_gym.robots.faults.joints import joint_parts
from robust_gym.robots.faults.world import Fault, World
from robust_gym.robots.model.compiled import CompiledRobot


def _bound_encoders(world: World, bounds: np.ndarray) -> None:
    world.encoder_bound = bounds


def _pitch_imu(world: World, degrees: np.ndarray) -> None:
    world.imu_pitch = math.radians(degrees.item())


def _roll_imu(world: World, degrees: np.ndarray) -> None:
    world.imu_roll = math.radians(degrees.item())


def _scale_noise(world: World, multiple: np.ndarray) -> None:
    world.noise = multiple.item()


def sensor_faults(compiled: CompiledRobot) -> dict[str, Fault[World]]:
    offset = Knob(
        0.0, Range(0, math.pi), (0.0, 0.05), parts=joint_parts(compiled.servos), unit="rad"
    )
    askew = Knob(0.0, Range(-180, 180), (-3.0, 3.0), unit="°")
    imu = {"imu_pitch_deg": Fault(askew, _pitch_imu), "imu_roll_deg": Fault(askew, _roll_imu)}
    has_imu = compiled.is_floating or compiled.description.imu is not None
    return {
        "encoder_offset_rad": Fault(offset, _bound_encoders),
        **(imu if has_imu else {}),
        "noise_scale": Fault(Knob(0.0, NON_NEGATIVE, (0.0, 1.0)), _scale_noise),
    }
