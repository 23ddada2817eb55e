"""OPROVI's upper and lower value tables."""

import math
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from robust_agents.episodic.counts import CountingLearner, Counts, gather
from robust_agents.episodic.features import EnvObservation
from robust_agents.episodic.policy import View, check_unit_reward
from robust_gym.core.jit import kernel
from robust_gym.uncertainty.rows import TV, worst_case


class Bonus(NamedTuple):
    """`sqrt(variance Var[middle] / n) + gap E[upper - lower] + visits / n + constant`."""

    variance: float = 0.0
    gap: float = 0.0
    visits: float = 0.0
    constant: float = 0.0


class Bounds(NamedTuple):
    q: np.ndarray  # (H, S, A), the upper table
    upper: np.ndarray  # (H + 1, S)
    lower: np.ndarray


@kernel()
def _with_fail_state(
    n: int, reward: float, radius: float, p: np.ndarray, v: np.ndarray, spare: np.ndarray
) -> float:
    p[n], v[n] = 0.0, reward
    return worst_case(TV, False, radius, p, v, spare, n + 1, 0.0, False)[0]


@kernel()
def tighten(
    counts: Counts,
    bounds: Bounds,
    states: np.ndarray,
    radius: float,
    bonus: Bonus,
    cap: float,
    untried: float,
    pooled: bool,
    scratch: np.ndarray,
) -> None:
    """Backward induction on both tables. Both follow the action that is best in the upper one."""
    horizon, _, n_actions = bounds.q.shape
    p, high, low, spare = scratch[0], scratch[1], scratch[2], scratch[3]
    for step in range(horizon - 1, -1, -1):
        for state in states:
            best = (-1.0, 0.0)
            for action in range(n_actions):
                pair, upper, lower = state * n_actions + action, untried, 0.0
                n, visits, reward = gather(
                    counts, pair, step, pooled, bounds.upper[step + 1], 1.0, p, high
                )
                if n > 0:
                    gather(counts, pair, step, pooled, bounds.lower[step + 1], 1.0, p, low)
                    first = second = gap = 0.0
                    for i in range(n):
                        middle = (high[i] + low[i]) / 2
                        first, second = first + p[i] * middle, second + p[i] * middle**2
                        gap += p[i] * (high[i] - low[i])
                    width = math.sqrt(bonus.variance * max(second - first**2, 0.0) / visits)
                    width += bonus.gap * gap + bonus.visits / visits + bonus.constant
                    upper = min(_with_fail_state(n, reward, radius, p, high, spare) + width, cap)
                    lower = max(_with_fail_state(n, reward, radius, p, low, spare) - width, 0.0)
                bounds.q[step, state, action] = upper
                if counts.allowed[pair] and (upper, lower) > best:
                    best = (upper, lower)
            bounds.upper[step, state], bounds.lower[step, state] = best


class BoundingLearner(CountingLearner):
    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Discrete,
        horizon: int,
        radius: float,
        bonus: Bonus,
        pooled: bool,
    ) -> None:
        super().__init__(observation_space, action_space, horizon, pooled)
        self.radius, self.bonus = radius, bonus
        self.cap = float(min(horizon, 1 / radius) if radius else horizon)
        self.bounds: dict[View, Bounds] = {}
        self._held_for: dict[View, int] = {}
        self._scratch = np.empty((4, 2 * self.n_states + 1))

    def record(
        self,
        step: int,
        observation: EnvObservation,
        action: int,
        reward: float,
        following: EnvObservation,
        terminated: bool,
    ) -> None:
        check_unit_reward(reward)
        super().record(step, observation, action, reward, following, terminated)

    def plan(self, view: View) -> None:
        if self._held_for.get(view) == self.version:
            return
        bonus, untried = (Bonus(), 0.0) if view is View.BEST_GUESS else (self.bonus, self.cap)
        if view not in self._held_for:
            H, S = self.horizon, self.n_states
            self.bounds[view] = Bounds(np.zeros((H, S, self.n_actions)), *np.zeros((2, H + 1, S)))
            self.bounds[view].upper[:H] = untried
        states, problem = (
            np.flatnonzero(self.counts.status),
            (bonus, self.cap, untried, self.pooled),
        )
        tighten(self.counts, self.bounds[view], states, self.radius, *problem, self._scratch)
        self._held_for[view] = self.version

    def _q(self, view: View) -> np.ndarray:
        return self.bounds[view].q

    def untried_value(self, step: int) -> float:
        return 0.0

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        super().restore(arrays)
        self._held_for.clear()
