"""The earth mover's distance: moving a unit of probability from `i` to `j` costs `distance[i, j]`.

Each kernel takes dense rows `p` and `v`, `(rows, n)`, and a radius or penalty for each. It returns
each row's lowest value and minimiser. If not `full`, probability moves only to outcomes of `p`.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from robust_gym.core.jit import kernel


def checked_distance(given: ArrayLike | None) -> np.ndarray:
    if given is None:
        raise ValueError("divergence='wasserstein' needs distance, an (S, S) array")
    distance = np.array(given, float, order="C")
    if distance.ndim != 2 or distance.shape[0] != distance.shape[1]:
        raise ValueError(f"distance must be a square (S, S) array, got the shape {distance.shape}")
    faults = {
        "must be 0 or more": ~(distance >= 0),
        "must be 0 from a state to itself": np.diag(distance.diagonal() != 0),
    }
    for rule, is_broken in faults.items():
        if is_broken.any():
            i, j = np.argwhere(is_broken)[0]
            raise ValueError(f"distance {rule}, but distance[{i}, {j}] is {distance[i, j]:g}")
    return distance


@kernel(views=True, inline="always")
def _best_move(
    costs: np.ndarray, p: np.ndarray, v: np.ndarray, place: int, full: bool
) -> tuple[float, int]:
    """From `place`, the most value shed for each unit of further cost, and where that leads."""
    best_rate, best_place = 0.0, place
    for j in range(len(v)):
        shed, further = v[place] - v[j], costs[j] - costs[place]
        if shed > 0 and shed > best_rate * further and (full or p[j] > 0):
            if further <= 0:
                return math.inf, j
            best_rate, best_place = shed / further, j
    return best_rate, best_place


@kernel(views=True)
def within_radius(
    distance: np.ndarray, full: bool, radii: np.ndarray, p: np.ndarray, v: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Make the move that sheds most for its cost, and so on until the radius is spent.

    Each outcome's probability travels along the lower convex hull of its destinations' costs and
    values, on which every move is a worse bargain than the last. So the greedy order is exact.
    """
    q = np.zeros(p.shape)
    for row in range(len(p)):
        sources: np.ndarray = np.flatnonzero(p[row])
        places, rates, moves = sources.copy(), np.empty(len(sources)), sources.copy()
        for k, source in enumerate(sources):
            rates[k], moves[k] = _best_move(distance[source], p[row], v[row], source, full)

        left, last, share = radii[row], 0, 0.0  # only a share of the last move may be affordable
        while rates.max() > 0:
            last = int(rates.argmax())
            costs = distance[sources[last]]
            cost = p[row, sources[last]] * (costs[moves[last]] - costs[places[last]])
            if cost > left:
                share = left / cost
                break
            left -= cost
            places[last] = moves[last]
            rates[last], moves[last] = _best_move(costs, p[row], v[row], places[last], full)

        for k, source in enumerate(sources):
            moved = share * p[row, source] if k == last else 0.0
            q[row, places[k]] += p[row, source] - moved
            q[row, moves[k]] += moved
    return (q * v).sum(axis=1), q


@kernel(views=True)
def at_price(
    distance: np.ndarray, full: bool, penalties: np.ndarray, p: np.ndarray, v: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each outcome's probability goes wherever the value and the price of the move are least."""
    values, q = np.zeros(len(p)), np.zeros(p.shape)
    for row in range(len(p)):
        for source in np.flatnonzero(p[row]):
            lowest, place = v[row, source], int(source)
            for j in range(p.shape[1]):
                total = v[row, j] + penalties[row] * distance[source, j]
                if total < lowest and (full or p[row, j] > 0):
                    lowest, place = total, j
            q[row, place] += p[row, source]
            values[row] += p[row, source] * lowest
    return values, q
