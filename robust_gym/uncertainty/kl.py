"""Kullback-Leibler, `D = sum q log(q / p)`. See `rows.worst_case` for the conventions."""

import math

import numpy as np

from robust_gym.core.jit import kernel

ROUNDING = 4e-16
GENTLE_TILT = 1e-5  # below it the divergence drowns in rounding, and a series is exact enough


@kernel(inline="always")
def _tilt(
    p: np.ndarray, u: np.ndarray, q: np.ndarray, n: int, b: float
) -> tuple[float, float, float]:
    """Write `p exp(-b u)` to `q`. Return its sum, and the mean and variance of `u` under it."""
    total = first = second = 0.0
    for i in range(n):
        q[i] = p[i] * math.exp(-b * u[i]) if b * u[i] > 0 else p[i]
        total += q[i]
        first += q[i] * u[i]
        second += q[i] * u[i] * u[i]
    mean = first / total
    return total, mean, max(second / total - mean * mean, 1e-300)


@kernel(inline="always")
def _divide(q: np.ndarray, n: int, total: float) -> None:
    for i in range(n):
        q[i] /= total


@kernel(inline="always")
def within_radius(
    p: np.ndarray, u: np.ndarray, q: np.ndarray, n: int, radius: float, b: float, exact_q: bool
) -> tuple[float, float]:
    """`q ~ p exp(-b u)`, with `b` such that `D = radius`, by Newton's method inside a bracket.

    It starts from `b` if that is positive, and returns the value and the `b` found. Unless
    `exact_q`, it stops early and corrects the value to second order.
    """
    if b <= GENTLE_TILT or radius < GENTLE_TILT:
        _, mean, variance = _tilt(p, u, q, n, 0.0)
        b = min(math.sqrt(2 * radius / variance), 1e3)
        if b <= GENTLE_TILT:
            _divide(q, n, _tilt(p, u, q, n, b)[0])
            return mean - b * variance, b

    low, high, tolerance = 0.0, math.inf, 1e-7 if exact_q else 1e-4
    for _ in range(200):
        total, mean, variance = _tilt(p, u, q, n, b)
        log_total = math.log(total)
        gap = radius + b * mean + log_total  # radius - D
        step = gap / (b * variance)
        if abs(step) <= tolerance * b:
            mean -= gap / b * (1 - step / (2 * b))
            b += step
            if exact_q:  # the last step is so small that its first order is exact
                total = 0.0
                for i in range(n):
                    q[i] *= max(1 - step * u[i], 0.0)
                    total += q[i]
            break
        if abs(gap) <= ROUNDING * (1 - log_total) or high - low <= ROUNDING * b:
            break
        low, high = (b, high) if gap > 0 else (low, b)
        b = min(max(b + step, b / 8), b * 8)
        if not low < b < high:
            b = math.sqrt(low * high)
    if exact_q:
        _divide(q, n, total)
    return mean, b


@kernel(inline="always")
def at_price(p: np.ndarray, u: np.ndarray, q: np.ndarray, n: int, penalty: float) -> float:
    """`-penalty log E exp(-u / penalty)`."""
    total, mean, variance = _tilt(p, u, q, n, 1 / penalty)
    _divide(q, n, total)
    if penalty * GENTLE_TILT > 1:
        return mean + variance / (2 * penalty)
    return -penalty * math.log(total)
