"""The outcomes that `P` lacks: which of them full support would add."""

import math
from typing import NamedTuple

import numpy as np

from robust_gym.core.jit import kernel
from robust_gym.tabular.model.mdp import TabularMDP
from robust_gym.tabular.model.outcomes import Outcomes, Payoffs

SLACK = 1e-9  # on rewards that should be equal


class Added(NamedTuple):
    """For each pair, the worst outcome that full support adds."""

    value: np.ndarray
    next_state: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray

    def outcomes(self, probability: np.ndarray) -> Outcomes:
        start, next_state = np.arange(len(probability) + 1), self.next_state.astype(np.int32)
        return Outcomes(start, probability, next_state, self.reward, self.terminated.copy())


def names_every_outcome(mdp: TabularMDP) -> bool:
    """Did the user give a reward for each next state?"""
    return bool(mdp._payoffs) and mdp._payoffs[0].extra is not None


def rewards_of_every_state(mdp: TabularMDP, h: int, pairs: np.ndarray) -> np.ndarray:
    """`(pairs, S)`: what an outcome that `P` lacks would pay."""
    if not names_every_outcome(mdp):
        return np.broadcast_to(mdp._mean_rewards(h)[pairs, None], (len(pairs), mdp.n_states))
    payoffs = mdp._payoffs_at(h)
    assert payoffs.extra is not None
    return payoffs.base[pairs, None] + payoffs.extra[pairs].toarray()


def worst_added(mdp: TabularMDP, h: int, future: np.ndarray) -> Added:
    """`future` is each next state's discounted value."""
    if names_every_outcome(mdp):
        return _at_its_own_reward(mdp._payoffs_at(h), future)
    state, ends = int(np.where(mdp._acting, future, np.inf).argmin()), False
    if mdp._exit is not None and future[state] > 0:
        state, ends = mdp._exit, True
    reward = mdp._mean_rewards(h)
    value = reward + (0.0 if ends else future[state])
    return Added(
        value, np.broadcast_to(state, len(value)), reward, np.broadcast_to(ends, len(value))
    )


def _at_its_own_reward(payoffs: Payoffs, future: np.ndarray) -> Added:
    assert payoffs.extra is not None
    extra, onward = payoffs.extra, np.where(payoffs.terminal, 0.0, future)
    order = np.argsort(onward, kind="stable")
    states, extras = _cheapest(extra.indptr, extra.indices, extra.data, onward, order)
    reward = payoffs.base + extras
    return Added(reward + onward[states], states, reward, payoffs.terminal[states])


@kernel(views=True)
def _cheapest(
    starts: np.ndarray,
    columns: np.ndarray,
    rewards: np.ndarray,
    onward: np.ndarray,
    order: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """For each row of a sparse matrix, the column and entry that are lowest with `onward` added."""
    states, extras = np.zeros(len(starts) - 1, np.int64), np.zeros(len(starts) - 1)
    marks = np.full(len(onward), -1)
    for pair in range(len(states)):
        lowest = math.inf
        for j in range(starts[pair], starts[pair + 1]):
            marks[columns[j]] = pair
            if rewards[j] + onward[columns[j]] < lowest:
                lowest = rewards[j] + onward[columns[j]]
                states[pair] = columns[j]
                extras[pair] = rewards[j]
        for state in order:  # the worst of the states whose entry is 0
            if marks[state] != pair:
                if onward[state] < lowest:
                    states[pair] = state
                    extras[pair] = 0.0
                break
    return states, extras


def is_covered(mdp: TabularMDP, h: int, outcomes: np.ndarray) -> np.ndarray:
    """For rows `(pair, next state, reward, terminated)`: can full support do at least as badly?"""
    pair, state = outcomes[:, :2].astype(int).T
    reward, ends = outcomes[:, 2] + SLACK * (1 + abs(outcomes[:, 2])), outcomes[:, 3] > 0
    if names_every_outcome(mdp):
        payoffs = mdp._payoffs_at(h)
        return (reward >= payoffs.of(pair, state)) & (ends == payoffs.terminal[state])
    reached = np.where(ends, mdp._exit is not None, mdp._acting[state])
    return reached & (reward >= mdp._mean_rewards(h)[pair])
