"""Sets of a user's own, Wasserstein balls and s-rectangular TV."""

import math
import pickle
from dataclasses import dataclass

import cvxpy as cp
import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robust_gym import Uncertainty, sweep
from robust_gym.tabular import TabularEnv, TabularMDP, policy_value, solve, worst_case_mdp
from tests.tabular.cases import CLIFF, LAKE, Cvar, Wrapped, line, random_arrays

SEEDS = st.integers(0, 10**6)
PRECISELY = {"solver": cp.CLARABEL, "tol_gap_abs": 1e-9, "tol_gap_rel": 1e-9, "tol_feas": 1e-9}


def random_mdp(seed, **sizes):
    P, rewards = random_arrays(seed, **sizes)
    return TabularMDP.from_arrays(P, outcome_rewards=rewards), P, rewards


@pytest.mark.parametrize("env", [LAKE, CLIFF])
@pytest.mark.parametrize("options", [{"radius": 0.1}, {"penalty": 0.3, "support": "full"}])
def test_a_subclass_that_asks_its_parent_plans_as_its_parent(env, options):
    mdp = TabularMDP.from_env(env, horizon=25)
    own, plain = solve(mdp, Wrapped(**options)), solve(mdp, Uncertainty(**options))
    assert own.v == pytest.approx(plain.v)
    assert own.q == pytest.approx(plain.q)
    assert policy_value(mdp, own, Uncertainty(**options)) == pytest.approx(plain.value)


@given(SEEDS)
@settings(max_examples=5)
def test_an_override_for_one_row_is_used_everywhere(seed):
    mdp, P, rewards = random_mdp(seed)
    radii = np.random.default_rng(seed).uniform(0, 0.9, (5, 3))
    v = np.zeros(5)
    for h in reversed(range(4)):
        q = np.empty((5, 3))
        for pair in np.ndindex(5, 3):
            q[pair], _ = Cvar(radius=radii[pair]).worst_case(P[h][pair], rewards[h][pair] + v)
        v = q.max(axis=1)
    ball = Cvar(radius=radii)
    plan = solve(mdp, ball)
    assert plan.v[0] == pytest.approx(v)
    assert policy_value(mdp, plan, ball) == pytest.approx(v[0])
    assert policy_value(worst_case_mdp(mdp, ball), plan) == pytest.approx(v[0])


def test_a_subclass_may_have_its_own_fields_and_see_every_state():
    @dataclass(frozen=True)
    class Teleport(Uncertainty):
        to: int = 0
        by_state = True

        def worst_case(self, p, v):
            q = (p + np.eye(len(p))[self.to]) / 2
            return q @ v, q

    mdp = TabularMDP.from_arrays(np.eye(3)[[[0], [1], [2]]], [[4], [0], [2]], horizon=2)
    assert [solve(mdp, Teleport(to=to)).value for to in (1, 2)] == [4 + 2, 4 + 3]


def test_a_noisy_override_ends_on_an_infinite_horizon():
    rng = np.random.default_rng(0)

    class Noisy(Uncertainty):
        def worst_case(self, p, v):
            return p @ v * (1 + 1e-7 * rng.random()), p

    mdp = TabularMDP.from_arrays(np.full((2, 1, 2), 0.5), [[1], [1]], 0, math.inf, 0.5)
    assert solve(mdp, Noisy()).value == pytest.approx(2)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda p, v: p @ v, r"must return \(value, q\)"),
        (lambda p, v: (p @ v, None), r"must return \(value, q\)"),
        (lambda p, v: (p, p @ v), r"must return \(value, q\)"),
        (lambda p, v: (p @ v / 2, p / 2), "no distribution"),
        (lambda p, v: (0.0, p * np.nan), "no distribution"),
        (lambda p, v: (0.0, 2 * np.eye(len(p))[0] - p), "no distribution"),
        (lambda p, v: (np.nan, p), "not finite"),
        (lambda p, v: (p @ v - 1, p), "below q.v"),
        (lambda p, v: (p @ v + 1, p), "only a set with a penalty"),
    ],
)
def test_a_wrong_answer_is_refused(answer, message):
    class Broken(Uncertainty):
        def worst_case(self, p, v):
            return answer(p, v)

    with pytest.raises(ValueError, match=rf"Broken.worst_case .*{message}"):
        solve(random_mdp(0)[0], Broken(radius=0.1))


def test_wasserstein_worked():
    """From the 4, one place sheds 3 and three places shed 4. From the 2, one place sheds 2."""
    p, v = [0.5, 0.3, 0.2, 0], [4, 1, 2, 0]
    value, q = Uncertainty("wasserstein", radius=0.6, distance=line(4)).worst_case(p, v)
    assert value == pytest.approx(2.7 - 0.5 * 3 - 0.1 * 2)
    assert q == pytest.approx([0, 0.8, 0.1, 0.1])
    nominal = Uncertainty("wasserstein", radius=0.6, distance=line(4), support="nominal")
    assert nominal.worst_case(p, v)[0] == pytest.approx(2.7 - 0.5 * 3 - 0.1 * 1)


def cheapest_transport(ball, p, v):
    plan, is_open = cp.Variable(ball.distance.shape, nonneg=True), np.isfinite(ball.distance)
    cost = cp.sum(cp.multiply(plan, np.where(is_open, ball.distance, 0)))
    rules = [cp.sum(plan, axis=1) == p, cp.multiply(plan, ~is_open) == 0]
    value = cp.sum(plan, axis=0) @ v
    if ball.penalty is None:
        return cp.Problem(cp.Minimize(value), [*rules, cost <= ball.radius]).solve(**PRECISELY)
    return cp.Problem(cp.Minimize(value + ball.penalty * cost), rules).solve(**PRECISELY)


@pytest.mark.parametrize("kind", ["radius", "penalty"])
@given(SEEDS, st.sampled_from([0.01, 0.3, 1, 30]), st.booleans())
def test_wasserstein_agrees_with_a_conic_solver(kind, seed, level, has_ties):
    rng = np.random.default_rng(seed)
    distance = rng.choice([0, 1, 2, 3, np.inf], (7, 7)) if has_ties else rng.random((7, 7))
    np.fill_diagonal(distance, 0)
    p = rng.dirichlet(np.ones(7)) * (np.arange(7) < rng.integers(1, 8))
    p, v = p / p.sum(), rng.integers(4, size=7) if has_ties else rng.normal(size=7)
    ball = Uncertainty("wasserstein", distance=distance, **{kind: level})
    assert ball.worst_case(p, v)[0] == pytest.approx(cheapest_transport(ball, p, v), abs=1e-6)


def test_a_wasserstein_plan_agrees_with_a_conic_solver():
    mdp, P, rewards = random_mdp(3, horizon=2)
    ball, v = Uncertainty("wasserstein", radius=0.5, distance=line(5)), np.zeros(5)
    for h in 1, 0:
        q = [cheapest_transport(ball, P[h][at], rewards[h][at] + v) for at in np.ndindex(5, 3)]
        v = np.reshape(q, (5, 3)).max(axis=1)
    assert solve(mdp, ball).v[0] == pytest.approx(v, abs=1e-6)


@given(SEEDS)
def test_wasserstein_with_all_states_one_apart_is_tv(seed):
    P, rewards = random_arrays(seed)
    mdp = TabularMDP.from_arrays(P, outcome_rewards=rewards, terminal=np.arange(5) == 4)
    plan = solve(mdp, Uncertainty("wasserstein", radius=0.2, distance=1 - np.eye(5)))
    assert plan.v == pytest.approx(solve(mdp, Uncertainty(radius=0.2, support="full")).v)


def test_wasserstein_on_the_cliff_where_two_outcomes_share_a_state():
    mdp = TabularMDP.from_env(gym.make(CLIFF, slip=0.1), horizon=30)
    cells = np.column_stack(np.divmod(np.arange(48), 12))
    distance = abs(cells[:, None] - cells).sum(axis=-1)
    still = Uncertainty("wasserstein", radius=0, distance=distance)
    assert solve(mdp, still).v == pytest.approx(solve(mdp).v)
    ball = Uncertainty("wasserstein", radius=0.2, distance=distance)
    plan = solve(mdp, ball)
    assert plan.value < solve(mdp).value - 1
    assert policy_value(worst_case_mdp(mdp, ball), plan) == pytest.approx(plan.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"distance": None}, "needs distance"),
        ({"distance": -line(5)}, r"0 or more, but distance\[0, 1\] is -1"),
        ({"distance": line(5) * np.nan}, "0 or more"),
        ({"distance": line(5) + 1}, "0 from a state to itself"),
        ({"distance": line(5)[:4]}, r"square.*\(4, 5\)"),
        ({"distance": line(4)}, r"each of the 5 next states.*\(4, 4\)"),
        ({"divergence": "tv"}, "distance needs divergence='wasserstein'"),
        ({"rectangular": "s"}, "rectangular='s' needs our own TV ball"),
        ({"rectangular": "a"}, "Unknown rectangular"),
    ],
)
def test_bad_arguments(options, message):
    options = {"divergence": "wasserstein", "radius": 0.1, "distance": line(5), **options}
    with pytest.raises(ValueError, match=message):
        solve(random_mdp(0)[0], Uncertainty(**options))


def two_bets():
    """Each action wins half the time: the first wins 2 or loses 0, and the second 3 or -1."""
    rows = [("low", "won", 2), ("low", "lost", 0), ("high", "won", 3), ("high", "lost", -1)]
    table = pd.DataFrame(rows, columns=["action", "next_state", "reward"])
    return TabularMDP.from_table(table.assign(state="bet", probability=0.5, terminated=True), 1)


def test_a_shared_radius_worked():
    """The adversary spends 0.2 on a slope of 2, and 0.1 on a slope of 4."""
    mdp, ball = two_bets(), Uncertainty(radius=0.3, rectangular="s")
    plan = pickle.loads(pickle.dumps(solve(mdp, ball)))
    assert plan.value == pytest.approx(1 - 0.4)
    assert policy_value(mdp, plan, ball) == pytest.approx(plan.value)
    assert policy_value(mdp, lambda state: "low", ball) == pytest.approx(1 - 0.6)
    assert solve(worst_case_mdp(mdp, ball)).value == pytest.approx(plan.value)
    rows = plan.table().query("state == 'bet'").set_index("action")["probability"]
    assert rows.to_dict() == pytest.approx({"low": 2 / 3, "high": 1 / 3})


def test_a_plan_that_acts_at_random_does_so_in_a_sweep():
    mdp = two_bets()
    plan = solve(mdp, Uncertainty(radius=0.3, rectangular="s"))
    returns = sweep(
        plan, lambda: TabularEnv(mdp), worlds=[{}], episodes=900
    ).episodes.episode_return
    assert returns.isin([0, 2]).mean() == pytest.approx(2 / 3, abs=0.05)
    assert {plan.action("bet") for _ in range(60)} == {"low", "high"}


def shared_worst(p, v, radius, support, policy=None):
    """The lowest value of `policy`, or else of the best action, which is the game's value."""
    q = cp.Variable(p.shape, nonneg=True)
    rules = [cp.sum(q, axis=1) == 1, cp.sum(cp.abs(q - p)) / 2 <= radius]
    rules += [cp.multiply(q, p == 0) == 0] if support == "nominal" else []
    values = cp.sum(cp.multiply(q, v), axis=1)
    aim = cp.max(values) if policy is None else policy @ values
    return cp.Problem(cp.Minimize(aim), rules).solve(**PRECISELY)


@pytest.mark.parametrize("support", ["nominal", "full"])
@given(SEEDS, st.sampled_from([0, 0.05, 0.4, 1.2, 5]), st.booleans())
def test_a_shared_radius_agrees_with_a_conic_solver(support, seed, radius, has_ties):
    P, rewards = random_arrays(seed, horizon=1)
    rewards = rewards.round() if has_ties else rewards
    mdp = TabularMDP.from_arrays(P, outcome_rewards=rewards)
    ball = Uncertainty(radius=radius, support=support, rectangular="s")
    plan, problem = solve(mdp, ball), (P[0, 0], rewards[0, 0], radius, support)
    assert plan.value == pytest.approx(shared_worst(*problem), abs=1e-6)
    assert plan.value == pytest.approx(shared_worst(*problem, plan.probabilities[0, 0]), abs=1e-6)
    other = np.random.default_rng(seed).dirichlet(np.ones(3), 5)
    expected = shared_worst(*problem, other[0])
    assert policy_value(mdp, other, ball) == pytest.approx(expected, abs=1e-6)


@given(SEEDS, st.sampled_from([4, math.inf]))
def test_a_shared_radius_lies_between_no_adversary_and_one_for_each_action(seed, horizon):
    P, rewards = random_arrays(seed)
    mdp = TabularMDP.from_arrays(P[0], None, 0, horizon, 0.8, outcome_rewards=rewards[0])
    ball = Uncertainty(radius=np.linspace(0.1, 0.5, 5), rectangular="s")
    plan, each = solve(mdp, ball), Uncertainty(radius=np.tile(ball.radius, (3, 1)).T)
    assert solve(mdp, each).value - 1e-9 <= plan.value <= solve(mdp).value + 1e-9
    assert policy_value(mdp, plan, ball) == pytest.approx(plan.value)
    assert policy_value(worst_case_mdp(mdp, ball, plan), plan) == pytest.approx(plan.value)


def test_an_ordinary_plan_has_probabilities_too():
    plan = solve(random_mdp(0)[0], Uncertainty(radius=0.1))
    assert (plan.probabilities == (plan.policy[..., None] == np.arange(3))).all()
