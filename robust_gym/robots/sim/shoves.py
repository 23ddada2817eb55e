"""One shove in each period, at a random time and in a random direction."""

import math

import numpy as np

from robust_gym.robots.sim.physics import BatchPhysics
from robust_gym.robots.tasks.task import steps_in

PUSH_PERIOD_S = 2.0
FIRST_PERIOD_AT_S = 1.0  # a robot that has just been set down is left alone


def steps_to_be_shoved(control_dt: float) -> int:
    """An episode this long has had one."""
    return steps_in(FIRST_PERIOD_AT_S, control_dt) + steps_in(PUSH_PERIOD_S, control_dt)


class Shoves:
    """A fixed time would always meet one phase of a gait whose period divides it."""

    def __init__(self, count: int, control_dt: float) -> None:
        self._control_dt = control_dt
        self._first = steps_in(FIRST_PERIOD_AT_S, control_dt)
        self._period = steps_in(PUSH_PERIOD_S, control_dt)
        self._speeds = np.zeros(count)
        self._last_at, self._next_at = np.zeros((2, count))  # in steps of the episode
        self._rngs: dict[int, np.random.Generator] = {}

    def start(self, lane: int, speed_mps: float, seed: list[int]) -> None:
        self._speeds[lane], self._last_at[lane], self._next_at[lane] = speed_mps, -np.inf, np.inf
        if speed_mps:
            self._rngs[lane] = np.random.default_rng(seed)
            self._next_at[lane] = self._first + self._rngs[lane].integers(self._period)

    def deal(self, physics: BatchPhysics, lanes: np.ndarray, steps: np.ndarray) -> None:
        """Shove those of `lanes` whose time has come, after these numbers of steps."""
        for lane in lanes[steps == self._next_at[lanes]]:
            rng, now = self._rngs[lane], self._next_at[lane]
            heading = rng.uniform(0, 2 * math.pi)
            physics.push(
                lane, self._speeds[lane] * np.array([math.cos(heading), math.sin(heading)])
            )
            next_period = now + self._period - (now - self._first) % self._period
            self._last_at[lane], self._next_at[lane] = now, next_period + rng.integers(self._period)

    def seconds_since(self, lanes: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return (steps - self._last_at[lanes]) * self._control_dt
