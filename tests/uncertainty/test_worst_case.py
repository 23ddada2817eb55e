import math

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robust_gym import Uncertainty
from robust_gym.tabular import implied_radius

P, V = [0.5, 0.3, 0.2, 0], [4, 1, 2, 0]
KINDS = [("tv", "full"), ("tv", "nominal"), ("kl", "nominal"), ("chi2", "nominal")]
pytestmark = pytest.mark.filterwarnings("ignore:This shift brings", "ignore:Solution may be")


@pytest.mark.parametrize(
    ("ball", "expected"),
    [
        (Uncertainty("tv", radius=0.25, support="full"), 1.7),
        (Uncertainty("tv", radius=0.25), 1.95),
        (Uncertainty("kl", radius=0.25), 1.765083),
        (Uncertainty("chi2", radius=0.25), 2.027319),
        (Uncertainty("chi2", radius=2), 1.053590),
        (Uncertainty("tv", penalty=1.5, support="full"), 1.35),
        (Uncertainty("tv", penalty=1.5), 1.95),
        (Uncertainty("kl", penalty=0.5), 1.556904),
        (Uncertainty("chi2", penalty=0.5), 1.84),
    ],
)
def test_reference_values(ball, expected):
    assert ball.worst_case(P, V)[0] == pytest.approx(expected, abs=1e-6)


def conic_solution(ball, p, v):
    """The primal problem, on values scaled to [0, 1] so that the solver's tolerance is relative."""
    low, span = v.min(), np.ptp(v) or 1
    kept = (p > 0) | (ball.support == "full")
    p, u, q = p[kept], (v[kept] - low) / span, cp.Variable(kept.sum(), nonneg=True)
    if ball.divergence == "chi2":
        norm = cp.norm(cp.multiply(q - p, p**-0.5))
        distance, inside = norm**2, lambda radius: norm <= math.sqrt(radius)
    else:
        kl = ball.divergence == "kl"
        distance = -cp.sum(cp.entr(q)) - q @ np.log(p) if kl else cp.norm1(q - p) / 2
        inside = distance.__le__
    if ball.penalty is None:
        problem = cp.Problem(cp.Minimize(q @ u), [cp.sum(q) == 1, inside(ball.radius)])
    else:
        problem = cp.Problem(cp.Minimize(q @ u + ball.penalty / span * distance), [cp.sum(q) == 1])
    return low + span * problem.solve(
        cp.CLARABEL, tol_gap_abs=1e-9, tol_gap_rel=1e-9, tol_feas=1e-9
    )


@st.composite
def rows(draw, tiny):
    n = draw(st.sampled_from([1, 2, 3, 5, 8, 50]))
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    p = rng.random(n) * rng.choice([0, tiny, 1, 1], n)
    p[rng.integers(n)] = 1
    v = rng.integers(0, 4, n) if draw(st.booleans()) else rng.normal(size=n)
    return p / p.sum(), v * draw(st.sampled_from([1e-2, 1.0, 1e3])) + draw(
        st.sampled_from([0, 1e6])
    )


@pytest.mark.parametrize(("divergence", "support"), KINDS)
@pytest.mark.parametrize("kind", ["radius", "penalty"])
@settings(max_examples=40)
@given(row=rows(tiny=1e-6), level=st.sampled_from([0.01, 0.1, 0.3, 1, 3, 100]))
def test_agrees_with_a_conic_solver(divergence, support, kind, row, level):
    p, v = row
    level *= (np.ptp(v) or 1) if kind == "penalty" else 1
    ball = Uncertainty(divergence, support=support, **{kind: level})
    tolerance = 1e-6 * (np.ptp(v) or 1)
    assert ball.worst_case(p, v)[0] == pytest.approx(conic_solution(ball, p, v), abs=tolerance)


@pytest.mark.parametrize(("divergence", "support"), KINDS)
@pytest.mark.parametrize("kind", ["radius", "penalty"])
@settings(max_examples=150)
@given(row=rows(tiny=1e-14), exponent=st.integers(-14, 14))
def test_the_minimiser_is_feasible_and_attains_the_value(divergence, support, kind, row, exponent):
    (p, v), level = row, 10.0**exponent
    if kind == "penalty":  # past this, the test's own sum loses the digits
        level = min(level, 1e6)
    value, q = Uncertainty(divergence, support=support, **{kind: level}).worst_case(p, v)
    distance = implied_radius(p, q, divergence, support=support)
    assert q.sum() == pytest.approx(1, abs=1e-9)
    assert support == "full" or not q[p == 0].any()
    assert kind == "penalty" or distance <= level * (1 + 1e-4) + 1e-15
    attained = v.min() + q @ (v - v.min()) + (level * distance if kind == "penalty" else 0)
    assert value == pytest.approx(attained, abs=1e-8 * (1 + np.ptp(v)), rel=0)


@pytest.mark.parametrize(("divergence", "support"), KINDS)
def test_from_no_ball_to_everything(divergence, support):
    ball = Uncertainty(divergence, radius=np.array([0, 1e-30, 1e30, math.inf]), support=support)
    worst = 0 if support == "full" else 1
    assert ball.worst_case([P] * 4, V)[0] == pytest.approx([2.7, 2.7, worst, worst])


def test_tv_ties_take_from_the_last_and_give_to_a_listed_outcome_then_the_first():
    ball = Uncertainty(radius=0.25, support="full")
    assert ball.worst_case([0, 0.5, 0.5], [1, 1 + 1e-16, 1])[1].tolist() == [0, 0.75, 0.25]
    assert ball.worst_case([0, 0, 0.5, 0.5], [1e-13, 0, 1, 1 - 1e-13])[1].tolist() == [
        0.25,
        0,
        0.5,
        0.25,
    ]


def test_leading_axes_broadcast():
    rng, ball = np.random.default_rng(0), Uncertainty("kl", radius=0.1)
    p, v = rng.dirichlet(np.ones(4), (2, 3)).astype(np.float32), rng.normal(size=(3, 4))
    values, q = ball.worst_case(p, v)
    assert (values.shape, q.shape) == ((2, 3), (2, 3, 4))
    assert values[1, 2] == ball.worst_case(p[1, 2], v[2])[0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Uncertainty(radius=0.1, penalty=0.1), "one of radius and penalty"),
        (lambda: Uncertainty("kl"), "one of radius and penalty"),
        (lambda: Uncertainty("KL", radius=1), "Did you mean 'kl'"),
        (lambda: Uncertainty("kl", radius=1, support="full"), "needs divergence='tv'"),
        (lambda: Uncertainty(radius=-1), "radius must be 0 or more"),
        (lambda: Uncertainty(radius=math.nan), "radius"),
        (lambda: Uncertainty(penalty=0), "penalty must be positive"),
        (
            lambda: Uncertainty(radius=1).worst_case([[1, 0], [0.5, 0.4]], [0, 1]),
            r"p\[1\] sums to 0.9",
        ),
        (lambda: Uncertainty(radius=1).worst_case([1.5, -0.5], [0, 1]), "negative or NaN"),
        (lambda: Uncertainty(radius=1).worst_case([1, 0], [0, math.nan]), "v must be finite"),
        (lambda: Uncertainty(radius=1).worst_case([1, 0], [0]), "last axis"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
