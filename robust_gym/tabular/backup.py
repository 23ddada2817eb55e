"""The robust Bellman backup of every state, as numba kernels."""

import math

import numpy as np

from robust_gym._jit import kernel, prefetch
from robust_gym.tabular.outcomes import Outcomes
from robust_gym.uncertainty.rows import TIE, worst_case
from robust_gym.uncertainty.sets import Rule

LOOKAHEAD = np.uint64(32)  # outcomes; on a large problem, waiting for a value outlasts a backup


@kernel(inline="always")
def _gather(
    step: Outcomes,
    pair: int,
    future: np.ndarray,
    floor: np.ndarray,
    full: bool,
    p: np.ndarray,
    v: np.ndarray,
) -> int:
    """Write a pair's probabilities and values, then the outcome that full support adds."""
    first = np.uint64(step.start[pair])  # unsigned indices spare numba's check for negatives
    last = np.uint64(len(step.next_state) - 1)
    n = step.start[pair + 1] - step.start[pair]
    for i in range(n):
        j = first + np.uint64(i)
        prefetch(future, step.next_state[min(j + LOOKAHEAD, last)])
        onward = future[np.uint32(step.next_state[j])]
        p[i], v[i] = step.probability[j], step.reward[j] + (0.0 if step.terminated[j] else onward)
    if full and n > 0:
        p[n], v[n] = 0.0, floor[pair]
        n += 1
    return n


@kernel()
def back_up(
    step: Outcomes,
    future: np.ndarray,
    floor: np.ndarray,
    rule: Rule,
    levels: np.ndarray,
    warm: np.ndarray,
    allowed: np.ndarray,
    q: np.ndarray,
    best: np.ndarray,
    policy: np.ndarray,
    scratch: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Fill `q`, `best` and `policy` for the states from `first` up to `last`.

    `future` is each next state's discounted value; `floor`, each pair's lowest under full support.
    A pair with no outcomes gets minus infinity. Tied actions go to the lowest index.
    """
    p, v, spare = scratch[0], scratch[1], scratch[2]
    divergence, priced, full = rule
    n_actions = q.shape[1]
    for state in range(first, last):
        top, choice = -math.inf, 0
        for action in range(n_actions):
            pair, value = state * n_actions + action, -math.inf
            n = _gather(step, pair, future, floor, full, p, v)
            if n > 0:
                value, warm[pair] = worst_case(
                    divergence, priced, levels[pair], p, v, spare, n, warm[pair], False
                )
            q[state, action] = value
            legal = value if allowed[state, action] else -math.inf
            choice = action if legal - TIE * abs(value) > top else choice
            top = max(top, legal)
        best[state], policy[state] = top, choice


@kernel()
def worst_probabilities(
    step: Outcomes,
    future: np.ndarray,
    floor: np.ndarray,
    rule: Rule,
    levels: np.ndarray,
    listed: np.ndarray,
    added: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """The adversary's probability for each `listed` outcome, and for each pair's `added` one."""
    p, v, q = scratch[0], scratch[1], scratch[2]
    divergence, priced, full = rule
    for pair in range(len(added)):
        n = _gather(step, pair, future, floor, full, p, v)
        if n > 0:
            worst_case(divergence, priced, levels[pair], p, v, q, n, 0.0, True)
            for i in range(n - full):
                listed[step.start[pair] + i] = q[i]
            added[pair] = q[n - 1] if full else 0.0
