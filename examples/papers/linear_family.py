"""A family of linear MDPs with four features and any number of states."""

import numpy as np

from robust_gym import Uncertainty
from robust_gym.tabular import TabularMDP

HORIZON = 4
REWARDS = np.array([0, 0.5, 0, 1])  # of the features: fail, cash, invest, harvest


def feature_table(n):
    """`(S, A, 4)`. State 0 has failed; `n` ordinary states and `n` rich ones follow."""
    u, a = (np.arange(n)[:, None] + 0.5) / n, np.arange(5)
    phi = np.zeros((1 + 2 * n, 5, 4))
    phi[0, :, 0] = 1
    phi[1 : n + 1, :, 2] = a / 4 * (0.5 + 0.5 * u)
    phi[n + 1 :, :, 3] = (1 - a / 8) * (0.8 + 0.2 * u)
    phi[:, :, 1] = 1 - phi.sum(axis=-1)
    return phi


def linear_mdp(n, shift=0.0):
    """The MDP, and where each feature leads. `shift` is the chance that an investment fails."""
    groups = np.array(
        [[1, 0, 0], [0.05, 0.95, 0], [shift, 0.2 * (1 - shift), 0.8 * (1 - shift)], [0, 0.5, 0.5]]
    )
    landing, phi = (groups / [1, n, n]).repeat([1, n, n], axis=1), feature_table(n)
    start = np.repeat([0, 1 / n, 0], [1, n, n])
    return TabularMDP.from_arrays(phi @ landing, phi @ REWARDS, start, HORIZON), landing


def robust_value(n, radius, policy=None):
    """The exact d-rectangular value of an `(H, S)` policy, or the optimum."""
    (mdp, landing), phi = linear_mdp(n), feature_table(n)
    ball, v = Uncertainty(radius=radius, support="full"), np.zeros(1 + 2 * n)
    for step in reversed(range(HORIZON)):
        q = phi @ (REWARDS + ball.worst_case(landing, v)[0])
        v = q.max(axis=1) if policy is None else q[np.arange(len(v)), policy[step]]
    return mdp.initial @ v
