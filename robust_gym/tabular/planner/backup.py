"""The robust Bellman backup of every state, for any kind of uncertainty set."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from robust_gym.core.jit import kernel, prefetch
from robust_gym.tabular.model.outcomes import Outcomes
from robust_gym.uncertainty.rows import TIE

LOOKAHEAD = np.uint64(64)  # outcomes; on a large problem, waiting for a value outlasts a backup
MARGIN = 1e-9  # by which an action's mean must fall short before it is ruled out


class BackupPass(NamedTuple):
    """One backup of some states."""

    future: np.ndarray  # each next state's discounted value
    wanted: np.ndarray  # (S, A): the actions that count
    q: np.ndarray  # (S, A); or (0, A) if only the best action's value is needed
    best: np.ndarray
    policy: np.ndarray
    scratch: np.ndarray  # (4, the adversary's width or A)
    first: int
    last: int


BackUp = Callable[[BackupPass], None]  # one step's call of `back_up`, which threads may share


class Adversary(Protocol):
    """A kind of uncertainty set, applied to one MDP. `bellman.adversary_of` picks one.

    `future` is each next state's discounted value. `weights`, `(S, A)`, is the policy that it
    plays against at this step, or None for the best one.

    Attributes:
        width: How long a row of scratch space it needs.
        is_idle: It was meant to change the dynamics, and cannot.
    """

    width: int
    is_idle: bool

    def prepare(self, h: int, future: np.ndarray, weights: np.ndarray | None) -> BackUp:
        """The backup of step `h`."""

    def worst_step(self, h: int, future: np.ndarray, weights: np.ndarray | None) -> Outcomes:
        """The dynamics that it picks."""


@kernel(inline="always")
def gather(step: Outcomes, pair: int, future: np.ndarray, p: np.ndarray, v: np.ndarray) -> int:
    """Write a pair's probabilities and values, and return how many there are."""
    first = np.uint64(step.start[pair])  # unsigned indices spare numba's check for negatives
    n = step.start[pair + 1] - step.start[pair]
    for i in range(n):
        j = first + np.uint64(i)
        onward = future[np.uint32(step.next_state[j])]
        p[i] = step.probability[j]
        v[i] = step.reward[j] + (0.0 if step.terminated[j] else onward)
    return n


@kernel(inline="always")
def mean(step: Outcomes, pair: int, future: np.ndarray) -> float:
    total, last = 0.0, np.uint64(len(step.next_state) - 1)
    for j in range(np.uint64(step.start[pair]), np.uint64(step.start[pair + 1])):
        prefetch(future, step.next_state[min(j + LOOKAHEAD, last)])
        onward = future[np.uint32(step.next_state[j])]
        total += step.probability[j] * (step.reward[j] + (0.0 if step.terminated[j] else onward))
    return total


@kernel(inline="always")
def back_up(worst_value: Any, step: Outcomes, given: Any, sweep: BackupPass) -> None:
    """Fill `q`, `best` and `policy`, where `worst_value` solves one pair from what it is `given`.

    The adversary could pick `step` itself at no cost, so no action is worth more than its mean
    there. Solving the most promising first therefore rules out most of the others.

    A pair with no outcomes is worth minus infinity. Tied actions go to the lowest index.
    """
    future, wanted, q, best, policy, scratch, first, last = sweep
    values, n_actions, prunes = scratch[3], wanted.shape[1], len(q) == 0
    for state in range(first, last):
        leader, highest, pairs = 0, -math.inf, state * n_actions
        for action in range(n_actions):
            counts = (
                wanted[state, action]
                and step.start[pairs + action + 1] > step.start[pairs + action]
            )
            values[action] = mean(step, pairs + action, future) if counts else -math.inf
            leader = action if values[action] > highest else leader
            highest = max(highest, values[action])

        bar = -math.inf
        for turn in range(n_actions):
            action = leader if turn == 0 else 0 if turn == leader else turn
            if values[action] <= bar:
                values[action] = -math.inf
                continue
            value = worst_value(step, given, pairs + action, future, scratch)
            values[action] = value
            if prunes:
                bar = max(bar, value - MARGIN * abs(value) - 1e-300)

        top, choice = -math.inf, leader
        for action in range(n_actions):
            choice = action if values[action] - TIE * abs(values[action]) > top else choice
            top = max(top, values[action])
            if not prunes:
                q[state, action] = values[action]
        best[state] = top
        policy[state] = choice
