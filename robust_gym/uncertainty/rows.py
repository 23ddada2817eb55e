"""The worst case of one row of outcomes: the one routine behind planning, envs and agents."""

import math

import numpy as np

from robust_gym.core.jit import kernel
from robust_gym.uncertainty import chi2, kl, tv

TV, KL, CHI2 = range(3)
DIVERGENCES = ("tv", "kl", "chi2")
TIE = 1e-12  # values this share of their range apart count as equal
ROUNDING = 16 * 2.0**-52


@kernel(inline="always")
def worst_case(
    divergence: int,
    priced: bool,
    level: float,
    p: np.ndarray,
    v: np.ndarray,
    q: np.ndarray,
    n: int,
    warm: float,
    exact_q: bool,
) -> tuple[float, float]:
    """Minimise `q.v` within the radius `level`, or `q.v + level D(q || p)` if `priced`.

    The row is the first `n` entries. `p` is positive, except that TV may end with one outcome of
    probability 0, which the adversary can add. `v` is overwritten with `u`, the values scaled to
    [0, 1], on which each divergence works. `q` receives the minimiser if `exact_q`, and is
    otherwise scratch space. Returns the value, and a `warm` start for a similar row (0 for none).
    """
    if divergence != TV and divergence != KL and divergence != CHI2:
        raise ValueError("There is no kernel for this divergence")
    low, high, mean = math.inf, -math.inf, 0.0
    for i in range(n):
        low, high, mean = min(low, v[i]), max(high, v[i]), mean + p[i] * v[i]
    span = high - low
    noise = ROUNDING * max(abs(low), abs(high))
    flat = span <= noise
    if level == 0 or (flat and not (exact_q and divergence == TV)):
        for i in range(n):
            q[i] = p[i]
        return (low if flat else mean), warm

    scale = 0.0 if flat else 1 / max(span, 1e-300)
    tie, at_worst = TIE + noise * scale, 0.0
    for i in range(n):
        u = (v[i] - low) * scale
        v[i] = u if u > tie else 0.0
        at_worst += 0.0 if u > tie else p[i]
    if priced:
        level = min(max(level / max(span, 1e-300), 1e-300), 1e300)

    if divergence == TV:
        value = (
            tv.at_price(p, v, q, n, level) if priced else tv.within_radius(p, v, q, n, level, tie)
        )
    elif not priced and _reaches_worst(divergence, level, at_worst):
        value = 0.0
        for i in range(n):
            q[i] = p[i] / at_worst if v[i] == 0 else 0.0
    elif divergence == CHI2:
        value = chi2.solve(p, v, q, n, level, priced)
    elif priced:
        value = kl.at_price(p, v, q, n, level)
    else:
        value, warm = kl.within_radius(p, v, q, n, level, warm, exact_q)
    return low + span * value, warm


@kernel(inline="always")
def _reaches_worst(divergence: int, radius: float, at_worst: float) -> bool:
    """Can the ball put everything on the worst outcomes, whose probability is `at_worst`?"""
    if divergence == CHI2:
        return at_worst * (1 + radius) >= 1
    return radius >= 1 - at_worst and radius >= -math.log(at_worst)  # the first test spares a log


@kernel()
def worst_cases(
    divergence: int,
    priced: bool,
    full: bool,
    levels: np.ndarray,
    p: np.ndarray,
    v: np.ndarray,
    ties: np.ndarray,
    values: np.ndarray,
    q: np.ndarray,
    scratch: np.ndarray,
    places: np.ndarray,
) -> None:
    """Solve each row of the dense `p` and `v`, into `values` and the zeroed `q`."""
    row_p, row_v, row_q = scratch[0], scratch[1], scratch[2]
    for row in range(len(p)):
        n, outside = 0, -1
        for i in range(p.shape[1]):
            if p[row, i] > 0:
                places[n] = i
                n += 1
            elif full and (outside < 0 or v[row, i] < v[row, outside] - ties[row]):
                outside = i
        if outside >= 0:
            places[n] = outside
            n += 1
        for i in range(n):
            row_p[i], row_v[i] = p[row, places[i]], v[row, places[i]]
        values[row], _ = worst_case(
            divergence, priced, levels[row], row_p, row_v, row_q, n, 0.0, True
        )
        for i in range(n):
            q[row, places[i]] = row_q[i]
