"""The ground, shoves, and what the robot is told to do."""

import math
from functools import partial

import numpy as np

from robust_gym.core.checks import FINITE, NON_NEGATIVE, POSITIVE, Range
from robust_gym.parameters.param import Knob
from robust_gym.robots.faults.world import Fault, World, setting
from robust_gym.robots.model.compiled import CompiledRobot
from robust_gym.robots.tasks.task import Command, Task
from robust_gym.robots.terrain.bumps import MOST_BUMPS_MM
from robust_gym.robots.terrain.stairs import USUAL_TREAD_M


def _fix_command(part: int, world: World, speed: np.ndarray) -> None:
    world.command[part] = speed.item()


def surrounding_faults(compiled: CompiledRobot) -> dict[str, Fault]:
    terrain = compiled.terrain
    if terrain is None:
        return {}
    own = terrain.friction
    friction = Knob(own, POSITIVE, (min(0.3, own), max(1.25, own)), phrase="walks on friction {}")
    bumps = Knob(
        0.0, Range(0, MOST_BUMPS_MM / 1000), (0.0, 0.03), unit="m", phrase="walks over bumps of {}"
    )
    slope = Knob(0.0, Range(-60, 60), (-10.0, 10.0), unit="°", phrase="walks on slopes {}")
    push = Knob(0.0, NON_NEGATIVE, (0.0, 1.0), unit="m/s", phrase="takes shoves of {}")
    faults = {
        "friction": Fault(friction, setting("friction")),
        "slope_deg": Fault(slope, setting("slope", math.radians)),
        "bumps_m": Fault(bumps, setting("bumps")),
        "push_mps": Fault(push, setting("push")),
    }
    if not terrain.has_level_floor:  # they would float over such ground, or lie buried in it
        del faults["bumps_m"]
    if terrain.is_flat:
        rise = Knob(0.0, Range(-0.5, 0.5), unit="m", phrase="takes stairs of {}")
        faults["stairs_m"] = Fault(rise, setting("rise"))
        faults["tread_m"] = Fault(Knob(USUAL_TREAD_M, Range(0.1, 5), unit="m"), setting("tread"))
    return faults


def command_faults(task: Task) -> dict[str, Fault]:
    faults = {}
    for index, (name, part) in enumerate(task.commands.items()):
        low, high, unit = Command(*part)
        knob = Knob(min(max(0.0, low), high), FINITE, (low, high), unit=unit)
        faults[f"command_{name}"] = Fault(knob, partial(_fix_command, index), always=True)
    return faults
