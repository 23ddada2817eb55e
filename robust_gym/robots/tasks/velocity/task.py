"""The task, which is to follow a commanded velocity, and the figures that score it."""

import math
from typing import NamedTuple

import numpy as np

from robust_gym.robots.sim.physics import Motion

COLUMNS = (
    *("fell", "tracking_error", "yaw_error", "speed_x", "speed_y", "speed_yaw"),
    *("torque_peak", "power_w", "shake"),
)
COMPARED = ("episode_return", "tracking_error", "yaw_error", "shake", "power_w", "torque_peak")
REQUIREMENTS = ("fell == 0", "tracking_error <= 0.4")
MOST_TILT_DEG, LEAST_HEIGHT = 60, 0.4  # the second is a share of the starting height
SETTLING_S = 1.0  # after a new command, which the errors and speeds leave out
PUSH_PERIOD_S = 2.0
_MOST_JERK_COST = 0.4


class Step(NamedTuple):
    """What happened in some lanes during one action. Each array has a row for each lane.

    Attributes:
        motion: At its end.
        command: x, y and yaw.
        is_settled: The command is over a second old.
        action_change: From the action before.
        target_rate: rad/s, of the joints that the policy drives.
        torque_share: The highest share of its limit that a motor gave. NaN if none has a limit.
        power: W, with braking counted as work.
    """

    motion: Motion
    command: np.ndarray
    is_settled: np.ndarray
    action_change: np.ndarray
    target_rate: np.ndarray
    torque_share: np.ndarray
    power: np.ndarray

    def errors(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the level velocity, m/s, and of the yaw rate, rad/s."""
        miss = self.motion.speed - self.command
        return np.hypot(miss[:, 0], miss[:, 1]), np.abs(miss[:, 2])

    def rewards(self) -> np.ndarray:
        """Up to 2: half for staying up, one for the velocity, half for the yaw rate; less jerk."""
        level, yaw = self.errors()
        jerk = np.minimum(np.square(self.action_change).mean(axis=1), _MOST_JERK_COST)
        return 0.5 + np.exp(-(level**2) / 0.25) + 0.5 * np.exp(-(yaw**2) / 0.25) - jerk


def has_fallen(motion: Motion, start_height: float) -> np.ndarray:
    is_tipped = motion.upright < math.cos(math.radians(MOST_TILT_DEG))
    return is_tipped | (motion.height < LEAST_HEIGHT * start_height)


def nearness_to_a_fall(motion: Motion, start_height: float) -> np.ndarray:
    """`(lanes,)`: from 0 when upright at the starting height, to 1 at a fall."""
    tipped = np.arccos(motion.upright.clip(-1, 1)) / math.radians(MOST_TILT_DEG)
    sunk = (1 - motion.height / start_height) / (1 - LEAST_HEIGHT)
    return np.nan_to_num(np.maximum(tipped, sunk), nan=1).clip(max=1)


class Scores:
    """Running sums for each lane, from which its row comes."""

    _TRACKED = COLUMNS[1:6]

    def __init__(self, count: int) -> None:
        self._tracked = np.zeros((count, 2, 1 + len(self._TRACKED)))  # settling, then settled
        self._effort = np.zeros((count, 3))  # reward, power and squared target rate
        self._torque_peak = np.zeros(count)

    def clear(self, lane: int) -> None:
        self._tracked[lane] = self._effort[lane] = self._torque_peak[lane] = 0

    def add(self, lanes: np.ndarray, step: Step, rewards: np.ndarray) -> None:
        tracked = np.column_stack([np.ones(len(lanes)), *step.errors(), step.motion.speed])
        self._tracked[lanes, step.is_settled.astype(int)] += tracked
        shake = np.square(step.target_rate).mean(axis=1)
        self._effort[lanes] += np.column_stack([rewards, step.power, shake])
        self._torque_peak[lanes] = np.maximum(self._torque_peak[lanes], step.torque_share)

    def total(self, lane: int) -> float:
        return float(self._effort[lane, 0])

    def figures(self, lane: int) -> dict[str, float]:
        """An episode that ended before any command had settled is scored on all its steps."""
        settling, settled = self._tracked[lane].tolist()
        counted, *sums = settled if settled[0] else settling
        _, power, shake = self._effort[lane].tolist()
        steps = settling[0] + settled[0]
        return {
            **{name: total / counted for name, total in zip(self._TRACKED, sums, strict=True)},
            "torque_peak": float(self._torque_peak[lane]),
            "power_w": power / steps,
            "shake": math.sqrt(shake / steps),
        }
