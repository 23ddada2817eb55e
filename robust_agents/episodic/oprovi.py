"""OPROVI-TV: Optimistic Robust Value Iteration (Lu, Zhong, Zhang and Blanchet, 2024)."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.type_aliases import GymEnv

from robust_agents.episodic import bonuses
from robust_agents.episodic.counts import CountingLearner, Counts, gather
from robust_agents.episodic.policy import (
    Learner,
    TabularPolicy,
    Transition,
    View,
    check_unit_reward,
)
from robust_agents.episodic.tabular import TabularAgent
from robust_gym.core.checks import NON_NEGATIVE, PROBABILITY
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
    """Keeps an upper and a lower value table for each view."""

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

    def record(self, transition: Transition) -> None:
        check_unit_reward(transition.reward)
        super().record(transition)

    def plan(self, view: View) -> None:
        if self._held_for.get(view) == self.version:
            return
        bonus, untried = (Bonus(), 0.0) if view is View.BEST_GUESS else (self.bonus, self.cap)
        if view not in self._held_for:
            H, S = self.horizon, self.n_states
            self.bounds[view] = Bounds(np.zeros((H, S, self.n_actions)), *np.zeros((2, H + 1, S)))
            self.bounds[view].upper[:H] = untried
        states = np.flatnonzero(self.counts.status)
        problem = bonus, self.cap, untried, self.pooled
        tighten(self.counts, self.bounds[view], states, self.radius, *problem, self._scratch)
        self._held_for[view] = self.version

    def _q(self, view: View) -> np.ndarray:
        return self.bounds[view].q

    def untried_value(self, step: int) -> float:
        return 0.0

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        super().restore(arrays)
        self._held_for.clear()


class OPROVI(TabularAgent):
    """A tabular agent that keeps an upper and a lower bound on its robust values.

    It assumes that rewards lie in [0, 1], and that a TV adversary can reach a fail state worth 0.
    It learns on the upper bound. `predict` behaves as `ORBIT`'s does. With `n` visits and
    `i = log(S^3 A H^2 episodes^1.5 / delta)`, the bonus is `bonus_scale` times

        sqrt(c1 i Var[(upper + lower) / 2] / n) + 2 E[upper - lower] / H + c2 H^2 S i / n
        + 1 / sqrt(episodes)

    The defaults are far smaller than the proof's, so the bounds are estimates, not guarantees.

    Args:
        policy: `"TabularPolicy"`, or its alias `"MlpPolicy"`.
        env: An env with Discrete spaces.
        radius: The radius of the TV ball, in [0, 1].
        horizon: Steps per episode; the env's time limit by default.
        bonus_scale: Multiplies the bonus.
        bonus_kwargs: `delta` (0.05), `episodes` (1000), `c1` (1) and `c2`. The last defaults to
            `1 / (H^2 S)`, so that one `bonus_scale` suits problems of every size.
        stationary: Pool transition counts over the steps of an episode.
        **kwargs: SB3's arguments, as for `ORBIT`.
    """

    def __init__(
        self,
        policy: str | type[TabularPolicy],
        env: GymEnv | str,
        *,
        radius: float = 0.1,
        horizon: int | None = None,
        bonus_scale: float = 0.3,
        bonus_kwargs: dict[str, float] | None = None,
        stationary: bool = True,
        **kwargs: Any,
    ) -> None:
        self.radius, self.stationary = radius, stationary
        self.bonus_scale, self.bonus_kwargs = bonus_scale, bonus_kwargs
        super().__init__(policy, env, horizon=horizon, **kwargs)

    def _make_learner(self) -> Learner:
        states: Any = self.observation_space
        S, A, H, scale = int(states.n), int(self.action_space.n), self.horizon, self.bonus_scale
        known = {name: bonuses.THEORY[name] for name in ("delta", "episodes")}
        known |= {"c1": (1, NON_NEGATIVE), "c2": (1 / (H**2 * S), NON_NEGATIVE)}
        delta, K, c1, c2 = bonuses.checked_kwargs(self.bonus_kwargs, known).values()
        log = math.log(S**3 * A * H**2 * K**1.5 / delta)
        bonus = Bonus(
            scale**2 * c1 * log, scale * 2 / H, scale * c2 * H**2 * S * log, scale / K**0.5
        )
        radius = PROBABILITY.check("radius", self.radius)
        return BoundingLearner(states, self.action_space, H, radius, bonus, bool(self.stationary))

    def _bounds(self) -> Bounds:
        learner: Any = self.policy.learner
        learner.plan(View.OPTIMISTIC)
        return learner.bounds[View.OPTIMISTIC]

    @property
    def upper(self) -> np.ndarray:
        """`(H + 1, S)` upper bounds on the optimal robust values."""
        return self._bounds().upper.copy()

    @property
    def lower(self) -> np.ndarray:
        """`(H + 1, S)` lower bounds on the robust values of the optimistic policy."""
        return self._bounds().lower.copy()
