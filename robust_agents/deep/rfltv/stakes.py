"""How `RFLTV` picks its default adversary from the rewards that it has seen.

The paper's ball takes its probability from the best outcomes. That costs little where every step
pays alike, but it erases a rare prize, and the task with it. There the default is the mixture.
"""

import math
from typing import NamedTuple

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer

AUTO = "auto"
ADAPTING = (AUTO, "action", "mixture")  # the backups whose default radius follows the rewards
USUAL_RADIUS = 0.15  # chosen on CartPole
MIXTURE_RADIUS = 0.03  # chosen on LunarLander
LEAST_RADIUS = 0.001  # chosen on CliffWalking
BALL_OVER_MIXTURE = 0.1  # the ball's radius, where a user asks for it beside a prize
TOLERANCE = 0.1  # the share by which rewards may differ and count as alike


class Adversary(NamedTuple):
    backup: str
    radius: float

    def held_to(self, backup: str) -> "Adversary":
        """The nearest that has the backup which the user asked for."""
        if backup in (AUTO, self.backup):
            return self
        share = BALL_OVER_MIXTURE if backup == "action" else 1.0
        return Adversary(backup, share * self.radius)


class Stakes(NamedTuple):
    """The extremes of the rewards so far, in the env's own units. A time limit is no termination.

    Attributes:
        least: The lowest reward of a step that did not terminate its episode.
        most: The highest reward of such a step.
        final: The highest reward of a step that did.
        least_final: The lowest reward of a step that did.
    """

    least: float = math.inf
    most: float = -math.inf
    final: float = -math.inf
    least_final: float = math.inf

    def after(self, reward: float, terminated: bool) -> "Stakes":
        if terminated:
            endings = max(self.final, reward), min(self.least_final, reward)
            return Stakes(self.least, self.most, *endings)
        if self.least <= reward <= self.most:
            return self
        return self._replace(least=min(self.least, reward), most=max(self.most, reward))

    def after_rows(self, buffer: ReplayBuffer, rows: np.ndarray) -> "Stakes":
        rewards = buffer.rewards[rows]  # (rows, envs)
        terminated = buffer.dones[rows] > buffer.timeouts[rows]
        return Stakes(
            float(rewards[~terminated].min(initial=self.least)),
            float(rewards[~terminated].max(initial=self.most)),
            float(rewards[terminated].max(initial=self.final)),
            float(rewards[terminated].min(initial=self.least_final)),
        )

    def adversary(self, gamma: float) -> Adversary:
        """The strongest that keeps a task with these rewards."""
        if self.only_lasting_counts(gamma):
            return Adversary("action", USUAL_RADIUS)
        if not -math.inf < self.most < 0:
            return Adversary("mixture", MIXTURE_RADIUS)
        # Every step costs, so the task is a race, and a detour around a fine loses it.
        cost, fine = -self.most, self.most - min(self.least, self.least_final)
        if fine > TOLERANCE * cost:
            affordable = TOLERANCE * cost / fine
            return Adversary("mixture", min(max(affordable, LEAST_RADIUS), MIXTURE_RADIUS))
        if self.final == -math.inf:
            # The ball also dulls the search: on Acrobot, a run in ten would never find the goal.
            return Adversary("mixture", LEAST_RADIUS)
        return Adversary("action", USUAL_RADIUS)

    def only_lasting_counts(self, gamma: float) -> bool:
        """Does the worst way of lasting beat the best ending by nearly as much as the best way?

        Lasting for ever on a reward `r` is worth `r / (1 - gamma)`. All three values are compared
        per step, so `gamma` may be 1. Once both kinds of step are known, a no is for good.
        """
        if not all(map(math.isfinite, (self.least, self.most, self.final))):
            return False
        ending = (1 - gamma) * self.final
        return self.least > ending and self.least - ending >= (1 - TOLERANCE) * (self.most - ending)
