"""What a robot measures, with every fault applied. Each term of an observation reads this."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from robust_gym.robots.sim.physics import BatchPhysics, Motion, Truth

# The usual noise, uniform within plus or minus this, as legged_gym and Isaac Lab add it.
LINEAR_NOISE_MPS, GYRO_NOISE, GRAVITY_NOISE, ANGLE_NOISE, RATE_NOISE = 0.1, 0.2, 0.05, 0.01, 1.5
IMU_FAULTS = frozenset({"imu_pitch_deg", "imu_roll_deg"})
ENCODER_FAULTS = frozenset({"encoder_offset_rad"})
SENSOR_FAULTS = IMU_FAULTS | ENCODER_FAULTS | {"noise_scale"}
_NOISE_STEPS = 128  # drawn at a time


class Readings(NamedTuple):
    """What some copies of a robot know at one moment. Each array has a row for each copy.

    Attributes:
        lin_vel: m/s, in the IMU's frame.
        ang_vel: rad/s, in that frame.
        gravity: The way down, in that frame.
        angles: What the encoders read, rad. The policy's joints come first, in its order.
        rates: rad/s, in that order.
        last_action: What the policy last gave.
        command: What the task asks for now.
        seconds: Since the episode began, `(copies,)`.
        ahead: The level way in which the robot faced at the start, in the IMU's frame.
        targets: The servos' last ones, in the order of `angles`.
        scan: How far the ground is below each point of a height scan, m.
        truth: For the library's and a task's terms. A function of the user's gets None.
    """

    lin_vel: np.ndarray
    ang_vel: np.ndarray
    gravity: np.ndarray
    angles: np.ndarray
    rates: np.ndarray
    last_action: np.ndarray
    command: np.ndarray
    seconds: np.ndarray
    ahead: np.ndarray
    targets: np.ndarray
    scan: np.ndarray
    truth: Truth | None = None

    @property
    def orientation(self) -> np.ndarray:
        """The IMU's axes as columns, `(copies, 3, 3)`, with x as the robot faced at the start."""
        up = -_unit(self.gravity)
        ahead = _unit(self.ahead - up * (self.ahead * up).sum(axis=1, keepdims=True))
        return np.stack([ahead, np.cross(up, ahead), up], axis=1)

    def copy(self, rows: slice = slice(None)) -> "Readings":
        """Of what is measured, and without the truth."""
        return Readings._make([*(array[rows].copy() for array in self[:-1]), None])


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


class Term(NamedTuple):
    """One part of an observation.

    Attributes:
        read: Gives `(copies, len(labels))`.
        labels: What each number is.
        noise: How far each is usually off, if it comes from `truth`. Readings have their own.
        bypasses: The sensor faults that it could see past, and that are then never certified.
    """

    read: Callable[[Readings], np.ndarray]
    labels: list[str]
    noise: float = 0.0
    bypasses: frozenset[str] = frozenset()


class Noise:
    """Uniform noise for each lane and step, within `levels` times that lane's scale."""

    def __init__(self, count: int, levels: np.ndarray, steps: int = _NOISE_STEPS) -> None:
        self._levels = levels
        self._draws = np.zeros((count, steps, len(levels)), np.float32)
        self._scales = np.zeros(count)
        self._rngs: dict[int, np.random.Generator] = {}

    def start(self, lane: int, scale: float, seed: list[int]) -> None:
        self._draws[lane], self._scales[lane] = 0, scale
        if scale:
            self._rngs[lane] = np.random.default_rng(seed)

    def at(self, lanes: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """`(lanes, len(levels))`. Each lane's steps must come in turn."""
        places = steps % self._draws.shape[1]
        for lane in lanes[(places == 0) & (self._scales[lanes] > 0)]:
            draws = self._rngs[lane].uniform(-1, 1, self._draws.shape[1:])
            self._draws[lane] = draws * (self._scales[lane] * self._levels)
        return self._draws[lanes, places]


def usual_noise(servos: int) -> np.ndarray:
    """For each number that `measure` gives."""
    levels = LINEAR_NOISE_MPS, GYRO_NOISE, GRAVITY_NOISE, ANGLE_NOISE, RATE_NOISE
    return np.repeat(levels, [3, 3, 3, servos, servos])


def measure(
    physics: BatchPhysics, lanes: np.ndarray, motion: Motion, noise: np.ndarray
) -> dict[str, np.ndarray]:
    """What the IMU and the encoders give to `Readings`."""
    imu, rates_at = physics.imu(lanes), 9 + motion.angles.shape[1]
    angles = motion.angles + physics.encoder_error[lanes]
    read = np.concatenate([imu[:, :9], angles, motion.rates], axis=1) + noise
    return {
        "lin_vel": read[:, :3],
        "ang_vel": read[:, 3:6],
        "gravity": read[:, 6:9],
        "ahead": imu[:, 9:],
        "angles": read[:, 9:rates_at],
        "rates": read[:, rates_at:],
    }
