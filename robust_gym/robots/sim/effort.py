"""The columns that every task has: how hard a robot works, and how much it shakes."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robust_gym.evaluation.simulator import Row
from robust_gym.robots.faults.world import World
from robust_gym.robots.tasks.task import Step

COLUMNS = ("torque_peak", "power_w", "shake", "chatter", "shake_ratio", "nominal_chatter")
MOST_CHATTER = 1.5  # published walkers reach 1.3; white noise has 1.7, and a see-saw 2
REQUIREMENTS = ("shake_ratio <= 2", f"nominal_chatter <= {MOST_CHATTER}")
STILL = 0.5  # rad/s; a policy that is calmer than this is judged as if it were not


class Calm(NamedTuple):
    """How a policy moves in the nominal world: its highest `shake`, and its mean `chatter`.

    Noisy sensors make any policy chatter, so only the nominal world shows one that does by itself.
    """

    shake: float
    chatter: float

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Calm":
        """An episode that ends in a fall flails, and is no yardstick if others last.

        The order of the rows, which threads decide, changes no bit.
        """
        kept = [row for row in rows if not row["fell"]] or rows
        shakes, chatters = np.array([(row["shake"], row["chatter"]) for row in kept]).T
        return cls(float(np.fmax.reduce([STILL, *shakes])), statistics.fmean(chatters))

    def complete(self, row: Row) -> Row:
        return row | {"shake_ratio": row["shake"] / self.shake, "nominal_chatter": self.chatter}


class Effort:
    """Running sums for each lane."""

    def __init__(self, count: int, outputs: int) -> None:
        self._sums = np.zeros((count, 4))  # of steps, power, squared rate and its squared change
        self._torque_peak = np.zeros(count)
        self._last_rate = np.zeros((count, outputs))

    def start(self, lane: int, world: World) -> None:
        self._sums[lane] = self._torque_peak[lane] = self._last_rate[lane] = 0

    def add(self, step: Step) -> None:
        lanes, rate = step.truth.lanes, step.target_rate
        shake = np.square(rate).mean(axis=1)
        reversal = np.square(rate - self._last_rate[lanes]).mean(axis=1)
        self._sums[lanes] += np.column_stack([np.ones(len(lanes)), step.power, shake, reversal])
        self._torque_peak[lanes] = np.maximum(self._torque_peak[lanes], step.torque_share)
        self._last_rate[lanes] = rate

    def figures(self, lane: int) -> dict[str, float]:
        steps, power, shake, reversal = self._sums[lane].tolist()
        return {
            "torque_peak": float(self._torque_peak[lane]),
            "power_w": power / steps,
            "shake": math.sqrt(shake / steps),
            "chatter": math.sqrt(reversal / max(shake, steps * STILL**2)),
        }
