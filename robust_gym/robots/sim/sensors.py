"""What a robot knows at one moment, and what a term of its observation is."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from robust_gym.robots.sim.physics import BatchPhysics


class Readings(NamedTuple):
    """What some lanes know at one moment, before noise. Each array has a row for each lane.

    Attributes:
        imu: Linear velocity, angular velocity and the way down, in the IMU's frame.
        angles: What the encoders read, rad, in the order of the servos.
        rates: rad/s, in that order.
        last_action: What the policy last gave.
        command: x, y and yaw.
        seconds: Since the episode began.
    """

    physics: BatchPhysics
    lanes: np.ndarray
    imu: np.ndarray
    angles: np.ndarray
    rates: np.ndarray
    last_action: np.ndarray
    command: np.ndarray
    seconds: np.ndarray


class Term(NamedTuple):
    """`labels` says what each of its numbers is, and `noise` how far each is usually off."""

    read: Callable[[Readings], np.ndarray]
    labels: list[str]
    noise: float = 0.0
