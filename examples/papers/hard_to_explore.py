"""Finite problems in which a small, sure reward hides a large one."""

import numpy as np

from robust_gym.tabular import TabularMDP


def river_swim(near=0.005, far=1.0, length=6, horizon=20):
    """Drifting left is sure, and pays `near` at the bank. Swimming right pays `far` at the end."""
    P, R = np.zeros((length, 2, length)), np.zeros((length, 2))
    for state in range(length):
        P[state, 0, max(state - 1, 0)] = 1
    for state in range(1, length - 1):
        P[state, 1, state - 1 : state + 2] = 0.05, 0.6, 0.35
    P[0, 1, :2] = P[-1, 1, -2:] = 0.4, 0.6
    R[0, 0], R[-1, 1] = near, far
    return TabularMDP.from_arrays(P, R, 0, horizon)


def deep_sea(depth=8, seed=0):
    """Only `depth` moves to the right find the treasure. Each costs a little, and may fail.

    Each cell's two actions are shuffled. This is the stochastic version of Osband and others' task.
    """
    cells = depth * depth
    P, R = np.zeros((cells, 2, cells)), np.zeros((cells, 2))
    rights = np.random.default_rng(seed).integers(2, size=cells)
    for cell, right in enumerate(rights):
        row, column = divmod(cell, depth)
        below = min(row + 1, depth - 1) * depth
        P[cell, 1 - right, below + max(column - 1, 0)] = 1
        P[cell, right, below + min(column + 1, depth - 1)] += 1 - 1 / depth
        P[cell, right, below + column] += 1 / depth
        R[cell, right] = (cell == cells - 1) - 0.01 / depth
    return TabularMDP.from_arrays(P, R, 0, depth)


def random_mdp(seed, scale, states=10, actions=3, horizon=10):
    """Each action has three outcomes. A fifth of them pay, over three orders of magnitude."""
    rng = np.random.default_rng(seed)
    P = np.zeros((states, actions, states))
    for pair in np.ndindex(states, actions):
        P[pair][rng.choice(states, 3, replace=False)] = rng.dirichlet(np.ones(3))
    R = 10 ** rng.uniform(-3, 0, (states, actions)) * (rng.random((states, actions)) < 0.2)
    R[0, 0] = max(R[0, 0], 0.001)
    return TabularMDP.from_arrays(P, scale * R, 0, horizon)
