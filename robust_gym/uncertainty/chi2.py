"""Chi-square, `D = sum (q - p)^2 / p`. See `rows.worst_case` for the conventions.

The minimiser is `q ~ p (eta - u)+`. Given the outcomes that keep any mass, `eta` has a closed form.
Solving on too many outcomes overestimates `eta`, so dropping those above it and solving again ends
at the answer, with no sort.
"""

import math

import numpy as np

from robust_gym.core.jit import kernel


@kernel(inline="always")
def solve(p: np.ndarray, u: np.ndarray, q: np.ndarray, n: int, level: float, priced: bool) -> float:
    """The worst case within the radius `level`, or at the penalty `level` if `priced`."""
    top = 0.0  # the best value kept; depths below it stay accurate when nearly all mass is there
    for i in range(n):
        top = max(top, u[i])
    while True:
        mass = dropped = first = 0.0
        for i in range(n):
            q[i] = p[i] if u[i] <= top else 0.0
            mass += q[i]
            dropped += p[i] - q[i]
            first += q[i] * (top - u[i])
        depth, spread = first / mass, 0.0
        for i in range(n):
            spread += q[i] * (top - u[i] - depth) ** 2

        # q = p (1 - slope (u - mean)) / mass, where mean = top - depth and eta = mean + 1 / slope.
        if spread == 0:
            slope = 0.0
        elif priced:
            slope = mass / (2 * level)
        else:
            room = level * mass - dropped if dropped < 0.5 else (1 + level) * mass - 1
            slope = math.sqrt(max(room, 0.0) * mass / spread)
        if not slope * depth > 1:
            break
        below = 0.0
        for i in range(n):
            below = max(below, u[i] if slope * (u[i] - top + depth) <= 1 else 0.0)
        top = below

    for i in range(n):
        q[i] *= max(1 - slope * (u[i] - top + depth), 0.0) / mass
    if priced:
        return top - depth - spread / (4 * level) + level * dropped / mass
    return top - depth - slope * spread / mass
