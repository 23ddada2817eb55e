"""What `radius="auto"` decides by: whether a task asks for anything but not to fail.

A robust backup gives up reward for distance from failure. That costs little where every way of
lasting pays about the same. Where a prize has to be fetched, it can cost the task: the agent hovers
out of harm's way, or the prize fades before its value has spread back to the start.
"""

import math
from typing import NamedTuple

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer

from robust_gym._checks import BELOW_ONE

AUTO = "auto"
USUAL_RADIUS = 0.15  # chosen on CartPole
LEAST_SHARE = 0.9  # of what is at stake, which merely lasting must earn


class Stakes(NamedTuple):
    """The extremes of the rewards so far, in the env's own units. A time limit is no termination.

    Attributes:
        least: The lowest reward of a step that did not terminate its episode.
        most: The highest reward of such a step.
        final: The highest reward of a step that did.
    """

    least: float = math.inf
    most: float = -math.inf
    final: float = -math.inf

    def after(self, reward: float, terminated: bool) -> "Stakes":
        if terminated:
            return Stakes(self.least, self.most, max(self.final, reward))
        if self.least <= reward <= self.most:
            return self
        return Stakes(min(self.least, reward), max(self.most, reward), self.final)

    def after_rows(self, buffer: ReplayBuffer, rows: np.ndarray) -> "Stakes":
        rewards = buffer.rewards[rows]  # (rows, envs)
        terminated = buffer.dones[rows] > buffer.timeouts[rows]
        return Stakes(
            float(rewards[~terminated].min(initial=self.least)),
            float(rewards[~terminated].max(initial=self.most)),
            float(rewards[terminated].max(initial=self.final)),
        )

    def only_lasting_counts(self, gamma: float) -> bool:
        """Does the worst way of lasting beat the best ending by nearly as much as the best way?

        Lasting for ever on a reward `r` is worth `r / (1 - gamma)`. All three values are compared
        per step, so `gamma` may be 1. Once both kinds of step are known, a no is for good.
        """
        if not all(map(math.isfinite, self)):
            return False
        ending = (1 - gamma) * self.final
        return self.least > ending and self.least - ending >= LEAST_SHARE * (self.most - ending)


def check_radius(radius: float | str) -> float | str:
    if radius == AUTO:
        return AUTO
    try:
        return BELOW_ONE.check("radius", radius)
    except ValueError as error:
        raise ValueError(f"{error}. It can also be {AUTO!r}.") from None
