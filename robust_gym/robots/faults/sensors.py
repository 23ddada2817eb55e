"""Faults of what a robot measures. None touches the command, the clock or the last action."""

import math

import numpy as np

from robust_gym.core.checks import NON_NEGATIVE, Range
from robust_gym.parameters.param import Knob
from robust_gym.robots.faults.joints import joint_parts
from robust_gym.robots.faults.world import Fault, World, setting
from robust_gym.robots.model.compiled import CompiledRobot

OF_THE_SCAN = "scan_noise_m", "scan_offset_m", "scan_drift_m"


def _bound_encoders(world: World, bounds: np.ndarray) -> None:
    world.encoder_bound = bounds


def sensor_faults(compiled: CompiledRobot) -> dict[str, Fault]:
    offset = Knob(
        0.0, Range(0, math.pi), (0.0, 0.05), parts=joint_parts(compiled.servos), unit="rad"
    )
    askew = Knob(0.0, Range(-180, 180), (-3.0, 3.0), unit="°")
    imu = {
        "imu_pitch_deg": Fault(askew, setting("imu_pitch", math.radians)),
        "imu_roll_deg": Fault(askew, setting("imu_roll", math.radians)),
    }
    has_imu = compiled.is_floating or compiled.description.imu is not None
    return {
        "encoder_offset_rad": Fault(offset, _bound_encoders),
        **(imu if has_imu else {}),
        "noise_scale": Fault(Knob(0.0, NON_NEGATIVE, (0.0, 1.0)), setting("noise")),
    }


def scan_faults(compiled: CompiledRobot) -> dict[str, Fault]:
    scan = compiled.description.observation.scan
    if scan is None:
        return {}
    noise = Knob(0.0, NON_NEGATIVE, (0.0, 0.05), unit="m")
    offset = Knob(0.0, Range(-1, 1), None if scan.above_lowest else (-0.05, 0.05), unit="m")
    return {
        "scan_noise_m": Fault(noise, setting("scan_noise")),
        "scan_offset_m": Fault(offset, setting("scan_offset")),
        "scan_drift_m": Fault(Knob(0.0, Range(-1, 1), unit="m"), setting("scan_drift")),
    }
