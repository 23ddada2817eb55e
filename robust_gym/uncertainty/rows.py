"""The worst case of one row of outcomes: the one routine behind planning, envs and agents.

Total variation is `sum |q - p| / 2`, Kullback-Leibler `sum q log(q / p)`, and chi-square
`sum (q - p)^2 / p`.
"""

import math

import numpy as np

from robust_gym.core.jit import kernel

TV, KL, CHI2 = range(3)
DIVERGENCES = ("tv", "kl", "chi2")
TIE = 1e-12  # values this share of their range apart count as equal
ROUNDING, LOG_ROUNDING = 16 * 2.0**-52, 4e-16
LONG_ROW = 32  # outcomes, past which TV finds most of its donors by bisection
GENTLE_TILT = 1e-5  # below it KL drowns in rounding, and a series is exact enough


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

    if divergence == TV and priced:
        value = _tv_at_price(p, v, q, n, level)
    elif divergence == TV:
        value = _tv_within_radius(p, v, q, n, level, tie)
    elif not priced and _reaches_worst(divergence, level, at_worst):
        value = 0.0
        for i in range(n):
            q[i] = p[i] / at_worst if v[i] == 0 else 0.0
    elif divergence == CHI2:
        value = _chi2(p, v, q, n, level, priced)
    elif priced:
        value = _kl_at_price(p, v, q, n, level)
    else:
        value, warm = _kl_within_radius(p, v, q, n, level, warm, exact_q)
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


@kernel(inline="always")
def _sink(u: np.ndarray, n: int) -> int:
    """The first of the worst outcomes."""
    sink = 0
    for i in range(n - 1, -1, -1):
        sink = i if u[i] == 0 else sink
    return sink


@kernel(inline="always")
def _tv_within_radius(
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
def _tv_at_price(p: np.ndarray, u: np.ndarray, q: np.ndarray, n: int, penalty: float) -> float:
    """`E min(u, penalty)`: an outcome moves to the worst if that saves more than it costs."""
    value = moved = 0.0
    for i in range(n):
        q[i] = 0.0 if u[i] > penalty else p[i]
        moved += p[i] - q[i]
        value += p[i] * min(u[i], penalty)
    q[_sink(u, n)] += moved
    return value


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
def _kl_within_radius(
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
        if abs(gap) <= LOG_ROUNDING * (1 - log_total) or high - low <= LOG_ROUNDING * b:
            break
        low, high = (b, high) if gap > 0 else (low, b)
        b = min(max(b + step, b / 8), b * 8)
        if not low < b < high:
            b = math.sqrt(low * high)
    if exact_q:
        _divide(q, n, total)
    return mean, b


@kernel(inline="always")
def _kl_at_price(p: np.ndarray, u: np.ndarray, q: np.ndarray, n: int, penalty: float) -> float:
    """`-penalty log E exp(-u / penalty)`."""
    total, mean, variance = _tilt(p, u, q, n, 1 / penalty)
    _divide(q, n, total)
    if penalty * GENTLE_TILT > 1:
        return mean + variance / (2 * penalty)
    return -penalty * math.log(total)


@kernel(inline="always")
def _chi2(p: np.ndarray, u: np.ndarray, q: np.ndarray, n: int, level: float, priced: bool) -> float:
    """`q ~ p (eta - u)+`, within the radius `level`, or at the penalty `level` if `priced`.

    Given the outcomes that keep any mass, `eta` has a closed form. Solving on too many outcomes
    overestimates it, so dropping those above it and solving again ends at the answer, with no sort.
    """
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
