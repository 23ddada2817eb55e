"""ORBIT's backward induction for a set that has no kernel: a user's own, or a Wasserstein ball."""

import numpy as np

from robust_agents.episodic.counts import ACTED
from robust_agents.episodic.estimate import Estimate
from robust_agents.episodic.replanning import OrbitLearner, Tables, Terms
from robust_gym.tabular.model.outcomes import Outcomes
from robust_gym.tabular.planner.within_any_set import rows_by_state, worst_of_listed, worst_rows


class AnySetLearner(OrbitLearner):
    """Makes the plan that `replan` makes, but afresh each time, and through `worst_case`."""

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
