"""`solve` on a random MDP, beside non-robust value iteration in scipy.sparse and beside cvxpy."""

from functools import partial

import cvxpy as cp
import numpy as np
from scipy import sparse

from benchmarks.timing import allocated, interleave, show
from robust_gym import Uncertainty
from robust_gym.tabular import Intervals, TabularMDP, solve, worst_case_mdp

STATES, ACTIONS, OUTCOMES, HORIZON, RADIUS = 100_000, 4, 5, 20, 0.1
BALLS = {name: Uncertainty(name, RADIUS) for name in ("tv", "chi2", "kl")}
rng = np.random.default_rng(0)


def random_problem(states):
    pairs = states * ACTIONS
    p = rng.dirichlet(np.ones(OUTCOMES), pairs).ravel()
    columns = rng.integers(states, size=len(p), dtype=np.int32)
    starts = np.arange(0, len(p) + 1, OUTCOMES, dtype=np.int32)
    return sparse.csr_array((p, columns, starts), (pairs, states)), rng.random((states, ACTIONS))


def value_iteration(P, R):
    v = np.zeros(len(R))
    for _ in range(HORIZON):
        v = (R + (P @ v).reshape(R.shape)).max(axis=1)
    return v


def conic_backups(divergence, count=20):
    """A parametrised problem, compiled once, as a careful user of cvxpy would write it."""
    q = cp.Variable(OUTCOMES, nonneg=True)
    p, v, scale, root = (cp.Parameter(OUTCOMES, nonneg=True) for _ in range(4))
    inside = {
        "tv": cp.norm1(q - p) <= 2 * RADIUS,
        "kl": cp.sum(cp.rel_entr(q, p)) <= RADIUS,
        "chi2": cp.norm(cp.multiply(scale, q) - root) <= RADIUS**0.5,
    }[divergence]
    problem = cp.Problem(cp.Minimize(v @ q), [cp.sum(q) == 1, inside])

    def run():
        for _ in range(count):
            p.value, v.value = rng.dirichlet(np.ones(OUTCOMES)), rng.random(OUTCOMES)
            scale.value, root.value = p.value**-0.5, p.value**0.5
            problem.solve(cp.CLARABEL)

    return run


P, R = random_problem(STATES)
mdp = TabularMDP.from_arrays(P, R, horizon=HORIZON)
backups = STATES * ACTIONS * HORIZON
for name, ball in (
    BALLS | {"intervals": Intervals(P * (1 - 2 * RADIUS), P * (1 + 2 * RADIUS))}
).items():
    cases = {
        "scipy": partial(value_iteration, P, R),
        "ours": partial(solve, mdp, ball, n_threads=1),
        "worst": partial(worst_case_mdp, mdp, ball),
        "threads": partial(solve, mdp, ball, n_threads=2),
    }
    if name in BALLS:
        cases["cvxpy"] = conic_backups(name)
    if name == "tv":
        large = TabularMDP.from_arrays(*random_problem(10 * STATES), horizon=HORIZON)
        cases["large"] = partial(solve, large, ball, n_threads=1)
    seconds, memory = interleave(cases), allocated(cases["ours"])
    print(name)
    show("  scipy.sparse, not robust, per backup", seconds["scipy"] / backups * 1e9, "ns")
    show(f"  solve, per backup (allocates {memory:.0f} MB)", seconds["ours"] / backups * 1e9, "ns")
    show("  solve's cost over scipy's", seconds["ours"] / seconds["scipy"])
    show("  worst_case_mdp's cost over solve's", seconds["worst"] / seconds["ours"])
    show("  speed of two threads over one", seconds["ours"] / seconds["threads"])
    if "cvxpy" in cases:
        show("  cvxpy, per backup", seconds["cvxpy"] / 20 * 1e3, "ms")
    if "large" in cases:
        show("  time at ten times the states", seconds["large"] / seconds["ours"])
        show("  memory at ten times the states", allocated(cases["large"]) / memory)
