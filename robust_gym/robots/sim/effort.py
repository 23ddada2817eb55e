"""The columns that every task has: how hard a robot works, and how much it shakes."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robust_gym.evaluation.requirements import parse
from robust_gym.evaluation.simulator import Row
from robust_gym.robots.faults.world import World
from robust_gym.robots.tasks.task import Step, Task

COLUMNS = ("torque_peak", "power_w", "shake", "chatter", "shake_ratio", "nominal_chatter")
MOST_CHATTER = 1.5  # published walkers reach 1.3; white noise has 1.7, and a see-saw 2
REQUIREMENTS = ("shake_ratio <= 2", f"nominal_chatter <= {MOST_CHATTER}")
STILL = 0.5  # rad/s; a policy that is calmer than this is judged as if it were not


def broken_in(row: Row, task: Task) -> tuple[str, ...]:
    """The columns in which one nominal episode breaks the default requirement of an audit."""
    rules = parse([*task.requirements, f"chatter <= {MOST_CHATTER}"])
    return tuple(rule.column for rule in rules if not rule.met(np.array(row[rule.column])))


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
    """Running sums for each lane.

    An arm's targets jump with each goal. So with `once_settled`, the second after a new command
    counts toward shaking only in an episode that has no other.
    """

    def __init__(self, count: int, outputs: int, once_settled: bool) -> None:
        self._once_settled = once_settled
        # Of steps, power, squared rate and its squared change: while settling, and after.
        self._sums = np.zeros((count, 2, 4))
        self._torque_peak = np.zeros(count)
        self._last_rate = np.zeros((count, outputs))

    def start(self, lane: int, world: World) -> None:
        self._sums[lane] = self._torque_peak[lane] = self._last_rate[lane] = 0

    def add(self, step: Step) -> None:
        lanes, rate = step.truth.lanes, step.target_rate
        shake = np.square(rate).mean(axis=1)
        reversal = np.square(rate - self._last_rate[lanes]).mean(axis=1)
        sums = np.column_stack([np.ones(len(lanes)), step.power, shake, reversal])
        self._sums[lanes, step.is_settled.astype(int) if self._once_settled else 1] += sums
        self._torque_peak[lanes] = np.maximum(self._torque_peak[lanes], step.torque_share)
        self._last_rate[lanes] = rate

    def figures(self, lane: int) -> dict[str, float]:
        settling, settled = self._sums[lane].tolist()
        steps, _, shake, reversal = settled if settled[0] else settling
        return {
            "torque_peak": float(self._torque_peak[lane]),
            "power_w": (settling[1] + settled[1]) / (settling[0] + settled[0]),
            "shake": math.sqrt(shake / steps),
            "chatter": math.sqrt(reversal / max(shake, steps * STILL**2)),
        }
