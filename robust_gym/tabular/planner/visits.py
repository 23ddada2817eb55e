"""Plain planning by linear solves, whose work does not grow as the discount nears 1."""

import math

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from robust_gym.tabular.model.mdp import TabularMDP
from robust_gym.tabular.planner.bellman import Bellman

DIRECT = 1000  # states, up to which factorising is cheap however they are linked
GAIN = 1e-10  # that a change of action must bring, as a share of the largest value


def plain_optimum(mdp: TabularMDP) -> tuple[np.ndarray, np.ndarray]:
    """What `Bellman(mdp, None).run()` gives, by policy iteration if the horizon is infinite."""
    bellman = Bellman(mdp, None)
    if mdp.horizon != math.inf:
        return bellman.run()
    states, policy = np.arange(mdp.n_states), mdp.allowed.argmax(axis=1)
    while True:
        rewards = mdp._mean_rewards(0)[states * mdp.n_actions + policy]
        v = np.tile(_discounted_sum(_moves(mdp, policy), rewards), (2, 1))
        q = np.where(mdp.allowed, bellman.action_values(v)[0], -np.inf)
        improves = q.max(axis=1) > q[states, policy] + GAIN * abs(v).max()
        if not improves.any():
            return v, policy[None]
        policy = np.where(improves, q.argmax(axis=1), policy)


def visits(mdp: TabularMDP, policy: np.ndarray) -> np.ndarray:
    """The discounted visits to each state, shaped like `policy`: `(H, S)`, or `(1, S)` for ever."""
    if mdp.horizon == math.inf:
        return _discounted_sum(_moves(mdp, policy[0]).T, mdp.initial)[None]
    found = [mdp.initial]
    for h, actions in enumerate(policy[:-1]):
        weights = actions[:, None] == np.arange(mdp.n_actions)
        found.append(mdp.gamma * mdp._at(h).advance(found[-1], weights))
    return np.array(found)


def _moves(mdp: TabularMDP, policy: np.ndarray) -> sparse.csr_array:
    """`(S, S)`: the discounted chance of going on from each state to each."""
    step = mdp._at(0)
    chances = mdp.gamma * step.probability * ~step.terminated
    by_pair = sparse.csr_array(
        (chances, step.next_state, step.start), (mdp.allowed.size, mdp.n_states)
    )
    return by_pair[np.arange(mdp.n_states) * mdp.n_actions + policy]


def _discounted_sum(moves: sparse.sparray, first: np.ndarray) -> np.ndarray:
    """The `x` for which `x = first + moves @ x`."""
    system = sparse.csc_matrix(sparse.identity(len(first)) - moves)
    if len(first) > DIRECT:  # chains that mix fast factorise slowly, and converge quickly
        x, failed = linalg.gmres(system, first, rtol=1e-11, restart=50, maxiter=10)
        if not failed:
            return x
    return linalg.spsolve(system, first)
