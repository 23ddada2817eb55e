"""OPROVI-TV: Optimistic Robust Value Iteration (Lu, Zhong, Zhang and Blanchet, 2024)."""

import math
from typing import Any

import numpy as np
from stable_baselines3.common.type_aliases import GymEnv

from robust_agents.episodic import bonuses
from robust_agents.episodic.bounds import Bonus, BoundingLearner, Bounds
from robust_agents.episodic.policy import Learner, TabularPolicy, View
from robust_agents.episodic.tabular import TabularAgent
from robust_gym.core.checks import NON_NEGATIVE, PROBABILITY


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
