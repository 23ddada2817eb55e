"""What the agents that count have learned, in the planner's terms."""

import numpy as np

from robust_agents.episodic.agent import EpisodicAgent
from robust_agents.episodic.counts import CountingLearner
from robust_agents.episodic.estimate import Estimate
from robust_agents.episodic.policy import View
from robust_gym.tabular.model.mdp import TabularMDP


class TabularAgent(EpisodicAgent):
    """An agent around a `CountingLearner`. Its tables number states and actions from 0."""

    @property
    def _counted(self) -> CountingLearner:
        learner = self.policy.learner
        assert isinstance(learner, CountingLearner)
        if not learner.size:
            raise ValueError(f"{type(self).__name__} has seen nothing yet. Call learn first.")
        return learner

    @property
    def q(self) -> np.ndarray:
        """`(H, S, A)` robust action values, without bonuses; minus infinity if illegal."""
        learner = self._counted
        learner.plan(View.BEST_GUESS)
        q = learner.value_table(View.BEST_GUESS, np.arange(learner.n_states) + learner.space.start)
        untried = [learner.untried_value(step) for step in range(self.horizon)]
        is_unseen = (learner.counts.status == 0)[:, None] & np.isfinite(q)
        return np.where(is_unseen, np.reshape(untried, (-1, 1, 1)), q)

    @property
    def value(self) -> float:
        """The robust value by `q`, averaged over the states in which its episodes started."""
        return float(self._counted.starts() @ self.q[0].max(axis=1))

    @property
    def mdp(self) -> TabularMDP:
        """The nominal model that it has estimated. An untried action ends the episode there."""
        return Estimate(self._counted).mdp()
