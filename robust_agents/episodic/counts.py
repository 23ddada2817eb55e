"""The empirical model of a tabular agent, stored sparsely."""

import math
from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from robust_agents.episodic.features import EnvObservation
from robust_agents.episodic.policy import Learner, Transition, View
from robust_gym.core.jit import kernel

MAX_PLAN_ENTRIES = 200_000_000
UNSEEN, SEEN, ACTED = range(3)


class Counts(NamedTuple):
    """An outcome is a (pair, next state, terminated) that has happened; pair = state * A + action.

    Each pair's outcomes form a linked list, from `first[pair]` through `link` to -1.
    """

    # One entry per outcome, with room to grow. The last two also have the step in front.
    link: np.ndarray
    next_state: np.ndarray
    terminated: np.ndarray
    visits: np.ndarray
    reward_sum: np.ndarray
    step_visits: np.ndarray
    step_reward_sum: np.ndarray
    # One entry per pair.
    first: np.ndarray
    touched: np.ndarray  # the `version` at which it last changed
    allowed: np.ndarray
    # One entry per state.
    status: np.ndarray


PER_OUTCOME = Counts._fields[:7]


@kernel(inline="always")
def gather(
    counts: Counts,
    pair: int,
    step: int,
    pooled: bool,
    future: np.ndarray,
    gamma: float,
    p: np.ndarray,
    v: np.ndarray,
) -> tuple[int, float, float]:
    """Write a pair's empirical probabilities to `p`, and its outcomes' values to `v`.

    Returns how many outcomes there are, the pair's visits and its mean reward. Rewards are this
    step's own where it has seen the outcome, and pooled over steps otherwise.
    """
    n, total, reward_sum = 0, 0.0, 0.0
    outcome = counts.first[pair]
    while outcome >= 0:
        now = counts.step_visits[step, outcome]
        if pooled or now > 0:
            p[n] = counts.visits[outcome] if pooled else now
            if now > 0:
                reward = counts.step_reward_sum[step, outcome] / now
            else:
                reward = counts.reward_sum[outcome] / counts.visits[outcome]
            onward = 0.0 if counts.terminated[outcome] else future[counts.next_state[outcome]]
            v[n] = reward + gamma * onward
            total += p[n]
            reward_sum += p[n] * reward
            n += 1
        outcome = counts.link[outcome]
    for i in range(n):
        p[i] /= total
    return n, total, reward_sum / max(total, 1.0)


@kernel()
def _count(
    counts: Counts, size: int, step: int, pair: int, reward: float, following: int, terminated: bool
) -> int:
    """Count one transition, and return the new number of outcomes."""
    outcome = counts.first[pair]
    while outcome >= 0 and (
        counts.next_state[outcome] != following or counts.terminated[outcome] != terminated
    ):
        outcome = counts.link[outcome]
    if outcome < 0:
        outcome, size = size, size + 1
        counts.link[outcome], counts.first[pair] = counts.first[pair], outcome
        counts.next_state[outcome], counts.terminated[outcome] = following, terminated
    counts.visits[outcome] += 1
    counts.reward_sum[outcome] += reward
    counts.step_visits[step, outcome] += 1
    counts.step_reward_sum[step, outcome] += reward
    return size


class CountingLearner(Learner):
    """Keeps `Counts`. A subclass plans from them, `pooled` over steps or not."""

    gamma = 1.0

    def __init__(
        self, observation_space: Any, action_space: spaces.Discrete, horizon: int, pooled: bool
    ) -> None:
        self.space, self.horizon, self.pooled = observation_space, horizon, pooled
        self.n_states, self.n_actions = int(observation_space.n), int(action_space.n)
        self._first_state = int(observation_space.start)
        pairs = self.n_states * self.n_actions
        if pairs * horizon > MAX_PLAN_ENTRIES:
            raise ValueError(
                f"horizon x states x actions is {pairs * horizon:,}, and the limit is "
                f"{MAX_PLAN_ENTRIES:,}. Use fewer bins, a shorter horizon or RFLTV."
            )
        self.counts = Counts(
            link=np.zeros(0, np.int64),
            next_state=np.zeros(0, np.int64),
            terminated=np.zeros(0, bool),
            visits=np.zeros(0),
            reward_sum=np.zeros(0),
            step_visits=np.zeros((horizon, 0)),
            step_reward_sum=np.zeros((horizon, 0)),
            first=np.full(pairs, -1),
            touched=np.zeros(pairs, np.int64),
            allowed=np.ones(pairs, bool),
            status=np.zeros(self.n_states, np.int8),
        )
        self.size = self.version = 0
        self._starts = np.zeros(self.n_states)  # how many episodes began in each state
        self.lowest_reward, self.highest_reward = math.inf, -math.inf

    @abstractmethod
    def _q(self, view: View) -> np.ndarray:
        """A view's last plan, `(H, S, A)`. It holds for the states that have been seen."""

    @abstractmethod
    def untried_value(self, step: int) -> float:
        """What the plan without bonuses takes an untried pair to be worth."""

    def index(self, observation: EnvObservation) -> int:
        """A state's index from 0, checked, because the kernels do not check."""
        state = int(observation) - self._first_state
        if not 0 <= state < self.n_states:
            raise ValueError(f"observation must lie in {self.space}, got {observation}")
        return state

    def record(self, transition: Transition) -> None:
        step, observation, action, reward, following, terminated = transition
        state, following = self.index(observation), self.index(following)
        if not (0 <= step < self.horizon and 0 <= action < self.n_actions):
            raise ValueError(f"step {step} or action {action} is out of range")
        if self.size == len(self.counts.link):
            self._resize(max(64, self.size * 3 // 2))
        counts, pair = self.counts, state * self.n_actions + action
        self.size = _count(counts, self.size, step, pair, reward, following, terminated)
        self.version += 1
        counts.touched[pair] = self.version
        if step == 0:
            self._starts[state] += 1
        counts.status[following] = counts.status[following] or SEEN
        counts.status[state] = ACTED
        self.lowest_reward = min(self.lowest_reward, reward)
        self.highest_reward = max(self.highest_reward, reward)

    def _resize(self, room: int) -> None:
        def resized(array: np.ndarray) -> np.ndarray:
            new = np.zeros((*array.shape[:-1], room), array.dtype)
            new[..., : self.size] = array[..., : self.size]
            return new

        self.counts = self.counts._replace(
            **{k: resized(getattr(self.counts, k)) for k in PER_OUTCOME}
        )

    def _pairs(self, state: int) -> slice:
        return slice(state * self.n_actions, (state + 1) * self.n_actions)

    def restrict(self, observation: EnvObservation, mask: ArrayLike) -> None:
        pairs, mask = self._pairs(self.index(observation)), np.asarray(mask, bool)
        if (self.counts.allowed[pairs] != mask).any():
            self.version += 1
            self.counts.allowed[pairs], self.counts.touched[pairs] = mask, self.version

    def values(self, view: View, step: int, observation: EnvObservation) -> np.ndarray:
        state = self.index(observation)
        return np.where(
            self.counts.allowed[self._pairs(state)], self._q(view)[step, state], -np.inf
        )

    def value_table(self, view: View, observations: np.ndarray) -> np.ndarray:
        allowed = self.counts.allowed.reshape(self.n_states, self.n_actions)
        return np.where(allowed, self._q(view), -np.inf)[:, observations - self._first_state]

    @property
    def episodes(self) -> int:
        """How many have begun."""
        return int(self._starts.sum())

    def starts(self) -> np.ndarray:
        """The share of the episodes that began in each state."""
        return self._starts / max(self.episodes, 1)

    def pair_of_outcomes(self) -> np.ndarray:
        pairs = np.empty(self.size, np.int64)
        waiting = np.flatnonzero(self.counts.first >= 0)
        outcomes = self.counts.first[waiting]
        while len(waiting):  # one link of every list at a time
            pairs[outcomes] = waiting
            outcomes = self.counts.link[outcomes]
            waiting, outcomes = waiting[outcomes >= 0], outcomes[outcomes >= 0]
        return pairs

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = self.counts._asdict()
        arrays |= {name: arrays[name][..., : self.size] for name in PER_OUTCOME}
        return {**arrays, "reward_range": np.array([self.lowest_reward, self.highest_reward])}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        counts = Counts(*(arrays[name] for name in Counts._fields))
        size = len(counts.link)
        shapes = [(size,)] * 5 + [(self.horizon, size)] * 2 + [a.shape for a in self.counts[7:]]
        if [array.shape for array in counts] != shapes:
            # Not ValueError, which SB3 takes for an old optimizer while loading.
            raise RuntimeError("The saved counts are for another horizon or other spaces")
        linked = (counts.link < np.arange(size)).all() and (counts.first < size).all()
        if not (linked and ((counts.next_state >= 0) & (counts.next_state < self.n_states)).all()):
            raise RuntimeError("The saved counts are damaged")
        self.counts, self.size, self.version = counts, size, int(counts.touched.max())
        self.lowest_reward, self.highest_reward = arrays["reward_range"].tolist()
        states = self.pair_of_outcomes() // self.n_actions
        self._starts = np.bincount(states, counts.step_visits[0], self.n_states).astype(float)
