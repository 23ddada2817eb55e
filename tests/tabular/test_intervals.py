import math
import pickle

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog

from robust_gym import Uncertainty
from robust_gym.tabular import Intervals, Plan, TabularMDP, policy_value, solve, worst_case_mdp

SEEDS = st.integers(0, 10_000)


def lowest(lower, upper, v):
    return linprog(v, A_eq=[np.ones(len(v))], b_eq=[1], bounds=np.c_[lower, upper]).fun


def around(p, rng):
    """Some outcomes that `p` lacks are allowed, and some are not."""
    extra = rng.uniform(0, 0.3, p.shape) * ((p > 0) | (rng.random(p.shape) < 0.5))
    return p * rng.random(p.shape), p + extra


def problem(seed, states=4, **options):
    rng = np.random.default_rng(seed)
    p = rng.random((states, 3, states)) ** 3
    p[p < 0.2 * p.max(axis=-1, keepdims=True)] = 0
    p /= p.sum(axis=-1, keepdims=True)
    rewards = rng.normal(size=p.shape)
    return TabularMDP.from_arrays(p, outcome_rewards=rewards, **options), p, rewards, rng


def test_the_rest_goes_to_the_worst_outcomes_first():
    value, q = Intervals([0, 0.1, 0.2], [0.5, 0.6, 0.7]).worst_case([1, 2, 3])
    assert (value, q.tolist()) == (pytest.approx(1.7), pytest.approx([0.5, 0.3, 0.2]))


@given(SEEDS, st.integers(1, 40))
def test_a_worst_case_is_the_linear_programs(seed, size):
    rng = np.random.default_rng(seed)
    lower, upper = around(rng.dirichlet(np.ones(size), 2), rng)
    v = rng.integers(5, size=size)
    values, q = Intervals(lower, upper).worst_case(v)
    assert values == pytest.approx([lowest(*ends, v) for ends in zip(lower, upper, strict=True)])
    assert (lower - 1e-12 <= q).all()
    assert (q <= upper + 1e-12).all()


@given(SEEDS, st.sampled_from([2, 5, 30]), st.sampled_from([3, math.inf]))
def test_a_plan_solves_bellmans_equation_and_its_worst_world_is_worth_as_much(seed, size, horizon):
    terminal = np.arange(size) == 1
    mdp, p, rewards, rng = problem(seed, size, horizon=horizon, gamma=0.7, terminal=terminal)
    intervals = Intervals(*around(p, rng))
    plan = solve(mdp, intervals)
    q, onward = (plan.q, plan.v) if horizon == math.inf else (plan.q[0], plan.v[1])
    assert q == pytest.approx(intervals.worst_case(rewards + 0.7 * onward * ~terminal)[0])
    assert np.array_equal(plan.q.argmax(axis=-1), plan.policy)
    assert policy_value(mdp, plan, intervals) == pytest.approx(plan.value)
    assert solve(worst_case_mdp(mdp, intervals)).value == pytest.approx(plan.value)
    uniform = np.full((size, 3), 1 / 3)
    worst = worst_case_mdp(mdp, intervals, uniform)
    assert policy_value(worst, uniform) == pytest.approx(policy_value(mdp, uniform, intervals))


@pytest.mark.parametrize("form", ["dense", "sparse", "by step"])
def test_equal_limits_give_the_ordinary_plan(form):
    mdp, p, _, _ = problem(0, horizon=3)
    p = {"dense": p, "sparse": sparse.csr_matrix(p.reshape(12, 4)), "by step": [p] * 3}[form]
    assert solve(mdp, Intervals(p, p)).q == pytest.approx(solve(mdp).q)


def test_outcomes_that_share_a_next_state_share_its_limits():
    mdp = TabularMDP.from_env(gym.make("RobustCliffWalking-v0", slip=0.2))
    table, p = mdp.to_table(), np.zeros((48, 4, 48))
    assert table.duplicated(["state", "action", "next_state"]).any()
    np.add.at(p, (table["state"], table["action"], table["next_state"]), table["probability"])
    assert solve(mdp, Intervals(p, p)).value == pytest.approx(solve(mdp).value)
    with pytest.raises(ValueError, match=r"state 0, action 0 lead to state 2\b.*no reward"):
        solve(mdp, Intervals(p, p + 0.1))


@pytest.mark.parametrize(
    ("lower", "upper", "fault"),
    [
        ([0.6, 0.6], [1, 1], "more than 1"),
        ([0, 0], [0.4, 0.4], "less than 1"),
        ([0.5, 0], [0.4, 1], "above its upper"),
        ([-0.1, 0], [1, 1], "negative"),
        ([0, 0], [1, math.nan], "NaN"),
        ([0, 0], [0, 0], "all zero"),
    ],
)
def test_limits_that_hold_no_distribution_name_their_pair(lower, upper, fault):
    mdp, p, _, _ = problem(0, states=2, horizon=2)
    ends = np.stack([p, p])
    ends[:, 1, 2] = lower, upper
    with pytest.raises(ValueError, match=f"state 1, action 2 hold no distribution.*{fault}"):
        solve(mdp, Intervals(*ends))


@given(SEEDS, st.sampled_from(["tv", "kl", "chi2"]), st.sampled_from(["radius", "penalty"]))
def test_ruling_actions_out_changes_no_answer(seed, divergence, kind):
    mdp, p, rewards, _ = problem(seed, horizon=4)
    ball = Uncertainty(divergence, **{kind: 0.3})
    plan = solve(mdp, ball)
    q = np.array([ball.worst_case(p, rewards + v)[0] for v in plan.v[1:]])
    assert plan.v[:-1] == pytest.approx(q.max(axis=-1))
    assert plan.q == pytest.approx(q)


def test_a_plan_pickles_without_its_mdp_and_can_be_built_by_hand():
    plan = solve(problem(0, horizon=2)[0])
    by_hand = Plan(
        *(getattr(solve(problem(0, horizon=2)[0]), k) for k in ("value", "v", "q", "policy"))
    )
    assert pickle.dumps(plan) == pickle.dumps(by_hand)
    assert by_hand.table().columns.tolist() == ["step", "state", "action", "value"]
