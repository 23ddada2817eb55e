"""Total variation, `D = sum |q - p| / 2`. See `rows.worst_case` for the conventions."""

import numpy as np

from robust_gym.core.jit import kernel

LONG_ROW = 32


@kernel(inline="always")
def _sink(u: np.ndarray, n: int) -> int:
    """The first of the worst outcomes."""
    sink = 0
    for i in range(n - 1, -1, -1):
        sink = i if u[i] == 0 else sink
    return sink


@kernel(inline="always")
def within_radius(
    p: np.ndarray, u: np.ndarray, q: np.ndarray, n: int, radius: float, tie: float
) -> float:
    """Move `radius` of probability from the best outcomes, last first, to the worst."""
    sink, value = _sink(u, n), 0.0
    for i in range(n):
        q[i] = p[i]
        value += p[i] * u[i]
    q[sink] = 0.0  # so that it gives nothing
    moved = 0.0
    if n > LONG_ROW:
        cut = _safe_cut(q, u, n, radius) + tie
        for i in range(n):
            if u[i] > cut:
                moved, value, q[i] = moved + q[i], value - q[i] * u[i], 0.0

    left = radius - moved
    while left > 0:  # a few scans beat a sort
        best, donor = -1.0, -1
        for i in range(n):
            height = u[i] if q[i] > 0 else -9.0
            donor = i if height >= best - tie else donor
            best = max(best, height)
        if donor < 0:
            break
        taken = min(left, q[donor])
        q[donor] -= taken
        left, moved, value = left - taken, moved + taken, value - taken * u[donor]
    q[sink] = p[sink] + moved
    return max(value, 0.0)


@kernel()
def _safe_cut(q: np.ndarray, u: np.ndarray, n: int, radius: float) -> float:
    """A low value above which lies no more than `radius` of probability, by bisection."""
    low, high = 0.0, 1.0
    for _ in range(40):
        middle, mass, between = (low + high) / 2, 0.0, 0
        for i in range(n):
            mass += q[i] if u[i] > middle else 0.0
            between += low < u[i] <= high
        low, high = (middle, high) if mass > radius else (low, middle)
        if between <= 2:
            break
    return high


@kernel(inline="always")
def at_price(p: np.ndarray, u: np.ndarray, q: np.ndarray, n: int, penalty: float) -> float:
    """`E min(u, penalty)`: an outcome moves to the worst if that saves more than it costs."""
    value = moved = 0.0
    for i in range(n):
        q[i] = 0.0 if u[i] > penalty else p[i]
        moved += p[i] - q[i]
        value += p[i] * min(u[i], penalty)
    q[_sink(u, n)] += moved
    return value
