"""Episodes that go to the least tried actions, whatever those pay.

A bonus must be as large as the rewards that have not been found yet, and nothing tells how large
those are. Scouting looks at counts alone, so it is the same at every scale of reward.
"""

import math

import numpy as np

from robust_agents.episodic.counts import CountingLearner, Counts
from robust_gym.core.jit import kernel

TRIES_PER_LOG = 4.0


class Scout:
    """Plans the scouting episodes.

    A pair is novel until it has been tried `4 log(episodes)` times. An episode must expect to meet
    `1 / sqrt(episodes)` of novelty, so that pairs which are all but out of reach cost no more than
    about a square root of regret.

    Attributes:
        q: `(H, S, A)`, the novelty that each action leads to.
    """

    def __init__(self) -> None:
        self.q = np.empty((0, 0, 0))
        self._version, self._is_worthwhile = -1, False

    def plan(self, learner: CountingLearner) -> bool:
        """Bring `q` up to date, and say whether it is worth an episode."""
        if self._version == learner.version:
            return self._is_worthwhile
        if not self.q.size:
            self.q = np.zeros((learner.horizon, learner.n_states, learner.n_actions))
        counts, episodes = learner.counts, learner.episodes
        enough, v = TRIES_PER_LOG * math.log(episodes + 2), np.zeros((2, learner.n_states))
        _back_up_novelty(counts, np.flatnonzero(counts.status), enough, learner.pooled, self.q, v)
        self._version = learner.version
        self._is_worthwhile = bool(learner.starts() @ v[0] >= 1 / math.sqrt(episodes + 1))
        return self._is_worthwhile


@kernel()
def _back_up_novelty(
    counts: Counts,
    states: np.ndarray,
    enough: float,
    pooled: bool,
    q: np.ndarray,
    v: np.ndarray,
) -> None:
    """Backward induction with no adversary. `v` holds the values of even and of odd steps.

    A novel pair pays `1 / sqrt(1 + tries)`, and an untried one pays 1 at each step that is left.
    """
    horizon, _, n_actions = q.shape
    for step in range(horizon - 1, -1, -1):
        visits = counts.visits if pooled else counts.step_visits[step]
        future = v[(step + 1) % 2]
        for state in states:
            best = 0.0
            for action in range(n_actions):
                pair = state * n_actions + action
                tries, onward, outcome = 0.0, 0.0, counts.first[pair]
                while outcome >= 0:
                    tries += visits[outcome]
                    if not counts.terminated[outcome]:
                        onward += visits[outcome] * future[counts.next_state[outcome]]
                    outcome = counts.link[outcome]
                if tries == 0:
                    value = float(horizon - step)
                else:
                    value = onward / tries + (1 / math.sqrt(1 + tries) if tries < enough else 0.0)
                q[step, state, action] = value
                if counts.allowed[pair]:
                    best = max(best, value)
            v[step % 2, state] = best
