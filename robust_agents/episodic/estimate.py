"""An agent's counts, as the planner's outcomes."""

import numpy as np

from robust_agents.episodic.counts import CountingLearner
from robust_gym.tabular.model.mdp import TabularMDP
from robust_gym.tabular.model.outcomes import Outcomes, joined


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
        timed = not all(_are_equal(steps[0], step) for step in steps[1:])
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


def _are_equal(first: Outcomes, second: Outcomes) -> bool:
    return all(np.array_equal(*columns) for columns in zip(first, second, strict=True))
