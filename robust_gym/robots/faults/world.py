"""One episode's world, and what a parameter of it is."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from robust_gym.parameters.param import Knob
from robust_gym.robots.model.mechanics import Mechanics
from robust_gym.robots.terrain.scene import Terrain
from robust_gym.robots.terrain.stairs import USUAL_TREAD_M, Stairs


@dataclass
class World:
    """It starts as the nominal world, and each fault changes it.

    Attributes:
        encoder_bound: The most that each joint's zero may be off, rad, `(servos,)`.
        command: The parts of the task's; NaN for a part that is drawn.
        friction: Of every contact with the ground. None leaves the model's.
        slope: Radians uphill, ahead of the start.
        bumps: How high they reach, m.
        rise: Of each of the stairs, m.
        tread: Their depth, m.
        push: The jump in the base's velocity, m/s.
        imu_pitch: Radians by which the IMU is turned about its own y axis.
        imu_roll: The same about its x axis.
        noise: A multiple of the usual levels.
        scan_noise: The most that a point of a height scan is off by, m.
        scan_offset: How much too high all its points read the ground, m.
        scan_drift: How far ahead of their places they read it, m.
    """

    mechanics: Mechanics
    encoder_bound: np.ndarray
    command: np.ndarray
    friction: float | None = None
    slope: float = 0.0
    bumps: float = 0.0
    rise: float = 0.0
    tread: float = USUAL_TREAD_M
    push: float = 0.0
    imu_pitch: float = 0.0
    imu_roll: float = 0.0
    noise: float = 0.0
    scan_noise: float = 0.0
    scan_offset: float = 0.0
    scan_drift: float = 0.0

    def stairs(self, terrain: Terrain) -> Stairs:
        return Stairs(self.rise, self.tread, terrain.first_stair_m)


Change = Callable[[World, np.ndarray], None]


def setting(field: str, convert: Callable[[float], float] = float) -> Change:
    """The change that gives a fault's one value, in the world's unit, to this field."""
    return lambda world, value: setattr(world, field, convert(value.item()))


@dataclass(frozen=True)
class Fault:
    """A parameter, and what it does.

    Attributes:
        apply: Changes the world. It gets an array with a value for each part, or with one value.
        own: The model's value at each part, for a parameter that sets those outright.
        always: It acts at its nominal value too, as a command does. Default ranges leave it out.
        needs: What the model lacks at a part that is idle, for the message.
        is_a_limit: It changes nothing until a robot meets it, so no episode need show that it acts.
    """

    knob: Knob
    apply: Change
    own: np.ndarray | None = None
    always: bool = False
    needs: str = ""
    is_a_limit: bool = False
