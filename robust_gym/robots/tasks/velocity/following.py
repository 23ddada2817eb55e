"""Does a robot follow each axis of its command, and stand when told to?

A walker's speeds swing with each step, so they are averaged over windows of a second. A window's
miss on an axis is its error over what is allowed there, and so 1 is the limit.
"""

import numpy as np

from robust_gym.robots.tasks.task import SETTLING_S, Step, steps_in

MISSES, CREEP = ("ahead_miss", "sideways_miss", "turning_miss"), "creep"
WINDOW_S, SHORTEST_WINDOW_S = 1.0, 0.5
ALLOWED_SHARE = 0.5  # of a command, by which a speed may miss it
# Each of these is m/s ahead, m/s to the left, and rad/s.
USUAL_SLACK = np.array([0.2, 0.2, 0.3])  # allowed beside a command that is near 0
LEAST_SLACK = np.array([0.05, 0.05, 0.1])  # however small the commands are
CREEP_SLACK = np.array([0.1, 0.1, 0.2])


def allowed_error(command: np.ndarray, largest: np.ndarray) -> np.ndarray:
    """`(lanes, 3)`. `largest` is the size that each axis's commands can reach.

    The slack shrinks with an axis's range and with the whole command, so that standing still never
    counts as following a robot's small commands.
    """
    size = np.abs(command / USUAL_SLACK).max(axis=1, keepdims=True) * USUAL_SLACK
    size = np.where(largest > 0, np.minimum(size, largest), size)
    slack = np.clip(ALLOWED_SHARE * size, LEAST_SLACK, USUAL_SLACK)
    allowed = np.maximum(ALLOWED_SHARE * np.abs(command), slack)
    return np.where(command.any(axis=1, keepdims=True), allowed, CREEP_SLACK)


class Following:
    """Each column is the mean miss under the command that was followed worst.

    The second after a new command or a shove is left out. An episode that has no window at all is
    scored on all its steps.
    """

    def __init__(self, largest: np.ndarray, control_dt: float, count: int) -> None:
        self._largest = largest
        self._longest = steps_in(WINDOW_S, control_dt)
        self._shortest = steps_in(SHORTEST_WINDOW_S, control_dt)
        self._command = np.zeros((count, 3))
        # Each is a count, and then a sum for each axis.
        self._window, self._whole = np.zeros((2, count, 4))  # of steps, and their errors
        self._misses = np.zeros((count, 4))  # of this command's windows, and their misses
        self._worst = np.full((count, 4), -np.inf)  # under earlier commands: each miss, and creep

    def clear(self, lane: int) -> None:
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
        allowed = allowed_error(self._command[lanes], self._largest)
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
