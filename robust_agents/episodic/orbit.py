"""ORBIT: Online Robust Bellman Iteration (He, Liu, Wang and Xu)."""

import warnings
from typing import Any, Self

import numpy as np
from stable_baselines3.common.type_aliases import GymEnv

from robust_agents.episodic import bonuses
from robust_agents.episodic.counts import ACTED
from robust_agents.episodic.policy import Learner, TabularPolicy
from robust_agents.episodic.replanning import Exploration, OrbitLearner, Tables, Terms
from robust_agents.episodic.tabular import Estimate, TabularAgent
from robust_gym.core.checks import FINITE, PROBABILITY, check_choice
from robust_gym.tabular.model.outcomes import Outcomes
from robust_gym.tabular.planner.within_any_set import rows_by_state, worst_of_listed, worst_rows
from robust_gym.uncertainty.sets import IDLE_BALL, Uncertainty

TELLING_REPEATS = 20  # of pairs that it had tried before, all with the same outcome


class ORBIT(TabularAgent):
    """Learns a robust tabular policy from nominal experience alone.

    Before each episode it runs robust backward induction on its empirical model, with a bonus for
    what it has seldom tried. `predict(deterministic=True)` acts on the same plan without bonuses.
    The step of the episode travels in `predict`'s `state`. It obeys `info["action_mask"]`.

    Args:
        policy: `"TabularPolicy"`, or its alias `"MlpPolicy"`.
        env: An env with Discrete spaces. Horizon x states x actions can reach 200 million.
        divergence: `"tv"`, `"kl"` or `"chi2"`.
        radius: The size of the uncertainty set; 0.1 if there is no `penalty` either.
        penalty: The adversary's price per unit of divergence, in place of a radius.
        support: `"nominal"`, or for TV `"full"`, which is the paper's.
        uncertainty: Any `Uncertainty`, your own subclass too, in place of those four.
        horizon: Steps per episode; the env's time limit by default. Longer episodes are cut.
        gamma: The discount.
        bonus: `"count"` is the span of the rewards over `sqrt(visits)`. `"theory"` is the paper's
            bound for the chosen setting, which needs a very small `bonus_scale`. `"auto"` is
            `"count"`, and gives up to half of the episodes to the least tried actions.
        bonus_scale: Multiplies the bonus.
        bonus_kwargs: For `"theory"`: `delta` (0.05), `episodes` (1000) and `min_prob` (0.01), the
            smallest probability of any outcome.
        reward_range: The least and the most that a step can pay. The bonus then has its full size
            from the start, where otherwise it grows with the rewards seen.
        stationary: Pool transition counts over the steps of an episode.
        **kwargs: SB3's `seed`, `verbose`, `tensorboard_log` and `stats_window_size`. Its `device`,
            `learning_rate` and `policy_kwargs` are accepted and unused.
    """

    uncertainty: Uncertainty | None = None  # zips before format 4 hold neither
    reward_range: tuple[float, float] | None = None

    def __init__(
        self,
        policy: str | type[TabularPolicy],
        env: GymEnv | str,
        *,
        divergence: str = "tv",
        radius: float | None = None,
        penalty: float | None = None,
        support: str = "nominal",
        uncertainty: Uncertainty | None = None,
        horizon: int | None = None,
        gamma: float = 1.0,
        bonus: str = "auto",
        bonus_scale: float = 1.0,
        bonus_kwargs: dict[str, float] | None = None,
        reward_range: tuple[float, float] | None = None,
        stationary: bool = True,
        **kwargs: Any,
    ) -> None:
        if radius is None and penalty is None and uncertainty is None:
            radius = 0.1
        self.divergence, self.support = divergence, support
        self.radius, self.penalty, self.uncertainty = radius, penalty, uncertainty
        self.bonus, self.bonus_scale, self.bonus_kwargs = bonus, bonus_scale, bonus_kwargs
        self.gamma, self.stationary, self.reward_range = gamma, stationary, reward_range
        if bonus == "auto":
            self._defaults_since = 4
        super().__init__(policy, env, horizon=horizon, **kwargs)

    def _make_learner(self) -> Learner:
        ball = self._checked_ball()
        learner = OrbitLearner if ball._has_kernel else AnySetLearner
        return learner(
            self.observation_space,
            self.action_space,
            self.horizon,
            ball,
            PROBABILITY.check("gamma", self.gamma),
            bool(self.stationary),
            self._exploration(ball),
        )

    def _checked_ball(self) -> Uncertainty:
        given = self.divergence, self.radius, self.penalty, self.support
        if self.uncertainty is None:
            if self.divergence == "wasserstein" or not isinstance(self.divergence, str):
                raise ValueError(
                    "divergence must be 'tv', 'kl' or 'chi2'. Pass any other set as "
                    f"uncertainty=Uncertainty(...), got divergence={self.divergence!r}"
                )
            return Uncertainty(*given)
        if not isinstance(self.uncertainty, Uncertainty):
            raise ValueError(f"uncertainty must be an Uncertainty, got {self.uncertainty!r}")
        has_level = self.radius is not None or self.penalty is not None
        if has_level or (self.divergence, self.support) != ("tv", "nominal"):
            raise ValueError(
                "uncertainty takes the place of divergence, radius, penalty and support, so leave "
                f"those out, got {given}"
            )
        if self.uncertainty.rectangular == "s":
            raise ValueError(
                "ORBIT takes one action in each state, and the best plan for rectangular='s' "
                "mixes several. Learn with rectangular='sa', then solve(model.mdp, uncertainty)."
            )
        return self.uncertainty

    def _exploration(self, ball: Uncertainty) -> Exploration:
        constants, theory = bonuses.checked_kwargs(self.bonus_kwargs, bonuses.THEORY), None
        if check_choice("bonus", self.bonus, ("auto", "count", "theory")) == "theory":
            states: Any = self.observation_space
            sizes = int(states.n), int(self.action_space.n), self.horizon
            theory = bonuses.theory_bonus(ball, *sizes, **constants)
        elif self.bonus_kwargs:
            raise ValueError(
                f"bonus_kwargs needs bonus='theory'; bonus={self.bonus!r} has only bonus_scale"
            )
        declared = None if self.reward_range is None else _checked_range(self.reward_range)
        return Exploration(self.bonus_scale, theory, self.bonus == "auto", declared)

    def _ball(self) -> Uncertainty:
        learner = self.policy.learner
        assert isinstance(learner, OrbitLearner)
        return learner.ball

    def learn(self, *args: Any, **kwargs: Any) -> Self:
        """Train as any SB3 algorithm does. It warns if its ball has had nothing to change."""
        super().learn(*args, **kwargs)
        learner = self.policy.learner
        assert isinstance(learner, OrbitLearner)
        tried = np.count_nonzero(learner.counts.first >= 0)
        repeats = learner.counts.visits.sum() - tried
        if learner.ball._needs_chance and learner.size == tried and repeats >= TELLING_REPEATS:
            warnings.warn(f"Each action has had one outcome so far. {IDLE_BALL}", stacklevel=2)
        return self


def _checked_range(given: Any) -> tuple[float, float]:
    """The ends are rounded as SB3 rounds rewards, so that a reward at an end stays inside."""
    if np.shape(given) != (2,) or not all(end in FINITE for end in given) or given[0] > given[1]:
        raise ValueError(f"reward_range must be two finite numbers, (low, high), got {given!r}")
    low, high = np.array(given, np.float32).tolist()
    return low, high


class AnySetLearner(OrbitLearner):
    """For a set that has no kernel: a user's own, or a Wasserstein ball.

    It makes the plan that `replan` makes, but afresh each time, and through `worst_case`.
    """

    def _replan(self, tables: Tables, since: int, terms: Terms) -> None:
        estimate, allowed = Estimate(self), self.counts.allowed.reshape(self.n_states, -1)
        for step in reversed(range(self.horizon)):
            outcomes, tries = estimate.tried(step)
            pairs = np.flatnonzero(tries * self.counts.allowed)
            values = self._worst(outcomes, self.gamma * tables.v[step + 1], pairs, terms)
            if terms.optimistic:
                untried = terms.untried * (self.horizon - step)
                bonus = terms.bonus_weight / np.sqrt(tries[pairs]) + terms.bonus_constant
                values = np.minimum(values + bonus, untried)
            else:
                untried = self.untried_value(step)
            tables.q[step] = untried
            tables.q[step].flat[pairs] = values
            tables.v[step] = tables.q[step].max(axis=1, where=allowed, initial=-np.inf)

    def _worst(
        self, outcomes: Outcomes, future: np.ndarray, pairs: np.ndarray, terms: Terms
    ) -> np.ndarray:
        """Beyond a pair's outcomes, the adversary reaches where an episode has acted or ended."""
        rewards = outcomes.total(outcomes.probability * outcomes.reward)
        onward = np.full(self.n_states, np.inf)
        onward[self.counts.next_state[self.counts.terminated]] = 0.0
        has_acted = self.counts.status == ACTED
        onward[has_acted] = future[has_acted]
        if not self.ball.by_state:
            lowest = min(onward.min(), 0.0 if terms.can_terminate else np.inf)
            floor = rewards + lowest if self.ball._is_full else None
            return worst_of_listed(self.ball, outcomes, future, floor, pairs)[0][pairs]

        values = np.empty(len(rewards))
        for batch, p, v in rows_by_state(outcomes, future, pairs):
            v = np.where(p > 0, v, rewards[batch, None] + onward)
            is_known = np.isfinite(v)
            highest = v.max(axis=1, keepdims=True, where=is_known, initial=-np.inf)
            values[batch], _ = worst_rows(self.ball, batch, p, np.where(is_known, v, highest))
        return values[pairs]
