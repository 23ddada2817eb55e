"""Does a robot follow its clip, and for how much of it?

The clip is cut into passages of about three seconds. A passage's miss is the robot's error over
what is allowed there, in its bodies or in its joints, and so 1 is the limit. What is allowed
follows from how much the clip moves, so no one pose passes for a motion. Neither error sees a
spin that is left out, so the root's largest turn from the clip's is a third miss.
"""

import numpy as np

from robust_gym.robots.faults.world import World
from robust_gym.robots.tasks.task import Step

PASSAGE_S = 3.0
ALLOWED_SHARE = 2 / 3  # of the error that the best still pose would have in a passage
QUIET_SHARE = 0.8  # of the whole clip's movement, as which a quieter passage counts
LEAST_ALLOWED = {"body_error": 0.005, "joint_error": 0.02}  # m and rad
MOST_PEAK_TURN_RAD = np.pi / 2
COLUMNS = ("motion_miss", "progress", "worst_at_s")


def movement(limbs: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """The two errors of the best still pose, for `(rows, bodies, 3)` and `(rows, joints)`."""
    return np.sqrt([limbs.var(axis=0).sum(axis=1).mean(), angles.var(axis=0).mean()])


class Following:
    """The arrays have the clip's rows, of which the first `settling` do not count."""

    def __init__(
        self, seconds: np.ndarray, limbs: np.ndarray, angles: np.ndarray, settling: int, count: int
    ) -> None:
        self._seconds = seconds
        judged = np.arange(min(settling, (len(seconds) - 1) // 2) + 1, len(seconds))
        parts = np.array_split(judged, max(1, round(np.ptp(seconds[judged]) / PASSAGE_S)))
        self._passages = np.zeros(len(seconds), int)  # of each row; 0 is that of settling
        for number, rows in enumerate(parts, 1):
            self._passages[rows] = number
        self._middles = np.array([seconds[rows].mean() for rows in parts])
        movements = np.array([movement(limbs[rows], angles[rows]) for rows in parts])
        quiet = QUIET_SHARE * movement(limbs[judged], angles[judged])
        movements = movements.clip(min=np.minimum(quiet, movements.max(axis=0)))
        self._allowed = np.maximum(ALLOWED_SHARE * movements, [*LEAST_ALLOWED.values()])
        self._sums = np.zeros((count, 1 + len(parts), 3))  # of steps, and of each squared error
        self._peak_turns = np.zeros((count, 1 + len(parts)))  # rad
        self._rows = np.zeros(count, int)

    def start(self, lane: int, world: World) -> None:
        self._sums[lane] = self._peak_turns[lane] = 0

    def add(self, step: Step) -> None:
        lanes, squares = step.truth.lanes, (step.measures[name] ** 2 for name in LEAST_ALLOWED)
        rows = self._rows[lanes] = np.minimum(step.number, len(self._seconds) - 1)
        now = lanes, self._passages[rows]
        self._sums[now] += np.column_stack([np.ones(len(lanes)), *squares])
        self._peak_turns[now] = np.maximum(self._peak_turns[now], step.measures["turn_error"])

    def figures(self, lane: int) -> dict[str, float]:
        sums = self._sums[lane, 1:]
        misses = (np.sqrt(sums[:, 1:] / np.maximum(sums[:, :1], 1)) / self._allowed).max(axis=1)
        misses = np.maximum(misses, self._peak_turns[lane, 1:] / MOST_PEAK_TURN_RAD)
        row = self._rows[lane]
        progress = row / (len(self._seconds) - 1)
        worst_at_s = self._seconds[row] if progress < 1 else self._middles[misses.argmax()]
        return dict(zip(COLUMNS, map(float, (misses.max(), progress, worst_at_s)), strict=True))
