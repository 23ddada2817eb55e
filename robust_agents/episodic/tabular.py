"""What the agents that count have learned, in the planner's terms."""

import numpy as np

from robust_agents.episodic.agent import EpisodicAgent
from robust_agents.episodic.counts import CountingLearner
from robust_agents.episodic.policy import View
from robust_gym.tabular.model.mdp import TabularMDP
from robust_gym.tabular.model.outcomes import Outcomes, are_alike, joined


class Estimate:
    """The model that a learner's counts give now, as `counts.gather` reads them."""

    def __init__(self, learner: CountingLearner) -> None:
        self._learner, counts, size = learner, learner.counts, learner.size
        pairs = learner.pair_of_outcomes()
        self._order = np.lexsort((counts.terminated[:size], counts.next_state[:size], pairs))
        self._pairs = pairs[self._order]

    def tried(self, step: int) -> tuple[Outcomes, np.ndarray]:
        """The outcomes that have happened, and how often each pair was tried."""
        counts, n_pairs = self._learner.counts, len(self._learner.counts.first)
        visits = (counts.visits if self._learner.pooled else counts.step_visits[step])[self._order]
        kept, pairs, visits = self._order[visits > 0], self._pairs[visits > 0], visits[visits > 0]
        tries = np.bincount(pairs, visits, n_pairs)
        reward, now = counts.reward_sum[kept] / counts.visits[kept], counts.step_visits[step, kept]
        np.divide(counts.step_reward_sum[step, kept], now, out=reward, where=now > 0)
        outcomes = Outcomes(
            start=np.searchsorted(pairs, np.arange(n_pairs + 1)),
            probability=visits / tries[pairs],
            next_state=counts.next_state[kept].astype(np.int32),
            reward=reward,
            terminated=counts.terminated[kept],
        )
        return outcomes, tries

    def mdp(self) -> TabularMDP:
        """An untried pair ends the episode, and pays what the plan without bonuses assumes."""
        learner = self._learner
        steps = [self._complete(step) for step in range(learner.horizon)]
        timed = not are_alike(steps)
        return TabularMDP(
            steps if timed else steps[:1],
            learner.starts(),
            learner.counts.allowed.reshape(learner.n_states, -1).copy(),
            learner.horizon,
            learner.gamma,
            timed=timed,
        )

    def _complete(self, step: int) -> Outcomes:
        tried, tries = self.tried(step)
        pairs = np.flatnonzero(tries == 0)
        untried = Outcomes(
            start=np.searchsorted(pairs, np.arange(len(tries) + 1)),
            probability=np.ones(len(pairs)),
            next_state=(pairs // self._learner.n_actions).astype(np.int32),
            reward=np.full(len(pairs), self._learner.untried_value(step)),
            terminated=np.ones(len(pairs), bool),
        )
        return joined(tried, untried)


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
