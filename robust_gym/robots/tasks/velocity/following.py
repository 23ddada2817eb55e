"""Does a robot follow each axis of its command, and stand when told to?

A walker's speeds swing with each step, so they are averaged over windows of a second. A window's
miss on an axis is its error over what is allowed there, and so 1 is the limit.
"""

from typing import NamedTuple

import numpy as np

from robust_gym.robots.faults.world import World
from robust_gym.robots.tasks.task import SETTLING_S, Step, steps_in

MISSES, CREEP = ("ahead_miss", "sideways_miss", "turning_miss"), "creep"
WINDOW_S, SHORTEST_WINDOW_S = 1.0, 0.5
# Of a command, by which a speed may miss it. Published policies that serve well reach 45% of some.
ALLOWED_SHARE = 0.62
SLACK_SHARE = 0.5  # of an axis's largest command, which any command on it may be missed by
# Each of these is m/s ahead, m/s to the left, and rad/s.
LEAST_SLACK, MOST_SLACK = np.array([0.04, 0.04, 0.08]), np.array([0.2, 0.2, 0.3])
CREEP_SLACK = np.array([0.1, 0.1, 0.2])
# Most policies take a slow enough command for an order to stand.
SLOW_SHARE, SLOW_MPS = 0.45, 0.5  # of the fastest command, and at most


class Tolerance(NamedTuple):
    """It shrinks with the commands, so that standing still never counts as following small ones.

    Attributes:
        slack: For each axis, `(..., 3)`.
        slow_mps: Below this level speed, anything between standing and the command will do.
    """

    slack: np.ndarray
    slow_mps: np.ndarray

    @classmethod
    def of(cls, largest: np.ndarray, fixed: np.ndarray) -> "Tolerance":
        """For an episode. `largest` is each axis's by the task, and `fixed` is NaN where drawn."""
        reach = np.where(np.isnan(fixed), largest, np.abs(fixed))
        is_commanded = largest > 0
        shrinking = min((reach[is_commanded] / largest[is_commanded]).max(initial=0), 1) or 1
        slack = np.clip(SLACK_SHARE * shrinking * largest, LEAST_SLACK, MOST_SLACK)
        slow_mps = min(SLOW_SHARE * np.hypot(*reach[:2]), SLOW_MPS)
        return cls(np.where(is_commanded, slack, MOST_SLACK), np.array(slow_mps))

    def allowed_error(self, command: np.ndarray) -> np.ndarray:
        """`(lanes, 3)`, as `command` is."""
        size = np.abs(command)
        allowed = np.maximum(ALLOWED_SHARE * size, self.slack)
        is_slow = np.hypot(command[:, 0], command[:, 1]) < self.slow_mps
        allowed = np.where(is_slow[:, None], size + self.slack, allowed)
        is_told_to_stand = ~command.any(axis=1, keepdims=True)
        return np.where(is_told_to_stand, np.minimum(self.slack, CREEP_SLACK), allowed)


class Following:
    """Each column is the mean miss under the command that was followed worst.

    The second after a new command or a shove is left out. An episode that has no window at all is
    scored on all its steps.
    """

    def __init__(self, largest: np.ndarray, control_dt: float, count: int) -> None:
        self._largest = largest
        self._longest = steps_in(WINDOW_S, control_dt)
        self._shortest = steps_in(SHORTEST_WINDOW_S, control_dt)
        self._slack, self._slow_mps = np.zeros((count, 3)), np.zeros(count)
        self._command = np.zeros((count, 3))
        # Each is a count, and then a sum for each axis.
        self._window, self._whole = np.zeros((2, count, 4))  # of steps, and their errors
        self._misses = np.zeros((count, 4))  # of this command's windows, and their misses
        self._worst = np.full((count, 4), -np.inf)  # under earlier commands: each miss, and creep

    def start(self, lane: int, world: World) -> None:
        self._slack[lane], self._slow_mps[lane] = Tolerance.of(self._largest, world.command)
        self._window[lane] = self._whole[lane] = self._misses[lane] = 0
        self._worst[lane] = -np.inf

    def add(self, step: Step) -> None:
        lanes = step.truth.lanes
        counts = step.is_settled & (step.seconds_since_shove > SETTLING_S)
        self._close_windows(lanes[~counts & (self._window[lanes, 0] > 0)])
        is_new = (step.command != self._command[lanes]).any(axis=1)
        for lane in lanes[is_new]:
            self._worst[lane], self._misses[lane] = self._worst_so_far(lane), 0
        self._command[lanes] = step.command

        errors = np.column_stack([np.ones(len(lanes)), step.motion.speed - step.command])
        self._whole[lanes] += errors
        self._window[lanes] += errors * counts[:, None]
        self._close_windows(lanes[self._window[lanes, 0] >= self._longest])

    def _close_windows(self, lanes: np.ndarray) -> None:
        if len(lanes):
            self._misses[lanes] += self._misses_in(self._window[lanes], lanes, self._shortest)
            self._window[lanes] = 0

    def _misses_in(self, windows: np.ndarray, lanes: np.ndarray, shortest: int) -> np.ndarray:
        """A count of 1 and the misses for each window, or zeros if it is too short."""
        steps = windows[:, :1]
        tolerance = Tolerance(self._slack[lanes], self._slow_mps[lanes])
        allowed = tolerance.allowed_error(self._command[lanes])
        misses = np.abs(windows[:, 1:]) / np.maximum(steps, 1) / allowed
        return np.column_stack([np.ones(len(lanes)), misses]) * (steps >= shortest)

    def _worst_so_far(self, lane: int) -> np.ndarray:
        lanes = np.array([lane])
        (open_window,) = self._misses_in(self._window[lanes], lanes, self._shortest)
        return np.maximum(
            self._worst[lane], self._as_columns(lane, self._misses[lane] + open_window)
        )

    def _as_columns(self, lane: int, misses: np.ndarray) -> np.ndarray:
        """Minus infinity for a column of which this command says nothing."""
        columns = np.full(4, -np.inf)
        if misses[0] and self._command[lane].any():
            columns[:3] = misses[1:] / misses[0]
        elif misses[0]:
            columns[3] = misses[1:].max() / misses[0]
        return columns

    def figures(self, lane: int) -> dict[str, float]:
        worst, lanes = self._worst_so_far(lane), np.array([lane])
        if np.isneginf(worst).all():
            worst = self._as_columns(lane, self._misses_in(self._whole[lanes], lanes, 1)[0])
        return dict(zip((*MISSES, CREEP), worst.clip(min=0).tolist(), strict=True))
