import math

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from robust_gym import Uncertainty, sweep
from robust_gym.tabular import (
    TabularEnv,
    TabularMDP,
    plot_plan,
    policy_value,
    solve,
    worst_case_mdp,
)
from tests.helpers import TOY_TEXT
from tests.tabular.cases import BALLS, CHAIN, CLIFF, LAKE, OPTIMA, RARE, SETTINGS, random_arrays


@pytest.mark.parametrize(("env", "nominal"), [(CHAIN, 1.112), (LAKE, 0.905708)])
def test_reference_values(env, nominal):
    mdp = TabularMDP.from_env(env)
    values = [solve(mdp, Uncertainty(**settings)).value for settings in SETTINGS[env]]
    assert [solve(mdp).value, *values] == pytest.approx([nominal, *OPTIMA[env]], abs=1e-6)


def test_chain_and_rare_state_worked():
    mdp, shifted = (TabularMDP.from_env(gym.make(CHAIN, shift=shift)) for shift in (0, 0.7))
    small, large = (solve(mdp, Uncertainty(radius=r, support="full")) for r in (0.2, 0.5))
    assert (small.value, small.policy[0, 0], large.policy[0, 0]) == (pytest.approx(0.636), 0, 4)
    assert policy_value(shifted, solve(mdp)) == pytest.approx(1.112 - 0.7)
    assert policy_value(shifted, large) == pytest.approx(0.624 - 0.2 * 0.7)

    rare = TabularMDP.from_env(RARE)
    assert solve(rare, Uncertainty(radius=1 / 3)).value == pytest.approx(1 / 2)
    assert solve(rare, Uncertainty(radius=1 / 3, support="full")).value == pytest.approx(2 / 9)


def test_robust_plans_survive_reversed_actions():
    mdp, shifted = (TabularMDP.from_env(gym.make(LAKE, action_reversal=x)) for x in (0, 0.1))
    assert policy_value(shifted, solve(mdp)) == pytest.approx(0.568, abs=1e-3)
    assert solve(shifted).value == pytest.approx(0.790, abs=1e-3)
    assert all(0.765 < policy_value(shifted, solve(mdp, ball)) < 0.785 for ball in BALLS[:3])


@pytest.mark.parametrize(
    ("divergence", "radius", "moves"),
    [("tv", 0, 13), ("tv", 0.1, 15), ("kl", 0.1, 15), ("chi2", 0.5, 15)],
)
def test_the_cliffs_routes(divergence, radius, moves):
    plan = solve(TabularMDP.from_env(CLIFF), Uncertainty(divergence, radius))
    assert policy_value(TabularMDP.from_env(gym.make(CLIFF, slip=0)), plan) == -moves
    assert len(plot_plan(plan, gym.make(CLIFF)).lines[0].get_xdata()) == moves + 1


@pytest.mark.parametrize("name", TOY_TEXT)
@pytest.mark.parametrize(("horizon", "gamma"), [(20, 1), (math.inf, 0.7)])
def test_radius_0_is_plain_value_iteration(name, horizon, gamma):
    env = TOY_TEXT[name]()
    v = [0.0] * len(env.P)
    for _ in range(min(horizon, 70)):
        q = [
            [
                sum(p * (r + gamma * v[s] * (not end)) for p, s, r, end in row)
                for row in rows.values()
            ]
            for rows in env.P.values()
        ]
        v = [max(row) for row in q]
    plan = solve(TabularMDP.from_env(env, horizon, gamma), Uncertainty("kl", radius=0))
    assert plan.value == pytest.approx(env.initial_state_distrib @ v, abs=1e-8)
    assert (plan.q if horizon == math.inf else plan.q[0]) == pytest.approx(np.array(q), abs=1e-8)


@given(st.integers(0, 999), st.sampled_from(BALLS))
def test_agrees_with_a_dense_recursion(seed, ball):
    P, rewards = random_arrays(seed)
    v = np.zeros(5)
    for p, r in zip(P[::-1], rewards[::-1], strict=True):
        v = ball.worst_case(p, r + 0.9 * v)[0].max(axis=1)
    plan = solve(TabularMDP.from_arrays(P, outcome_rewards=rewards, gamma=0.9), ball)
    assert plan.v[0] == pytest.approx(v, abs=1e-9)


@given(st.integers(0, 999), st.sampled_from(BALLS), st.sampled_from([4, math.inf]))
def test_a_policy_earns_its_robust_value_in_its_worst_world(seed, ball, horizon):
    P, rewards = random_arrays(seed)
    mdp = TabularMDP.from_arrays(
        P[0], None, 0, horizon, 0.8, outcome_rewards=rewards[0], terminal=np.arange(5) == 4
    )
    policy = np.random.default_rng(seed).dirichlet(np.ones(3), 5)
    robust, plain = (
        policy_value(mdp, policy, ball),
        policy_value(worst_case_mdp(mdp, ball, policy), policy),
    )
    assert plain <= robust + 1e-8 if ball.penalty else plain == pytest.approx(robust, abs=1e-8)
    plan = solve(mdp, ball)
    assert robust <= plan.value == pytest.approx(policy_value(mdp, plan, ball), abs=1e-8)


def test_full_support_reaches_acting_states_and_termination_only():
    def value(**kwargs):  # state 0 pays 1 and stays, or leaves for 1; state 2 is out of reach
        P = np.eye(3)[[[0, 1], [1, 1], [2, 2]]]
        mdp = TabularMDP.from_arrays(P, [[1, 0], [0.5, 0.5], [-9, -9]], 0, 2, **kwargs)
        return solve(mdp, Uncertainty(radius=0.2, support="full")).value

    assert value() == pytest.approx(1 + 0.8 + 0.2 * 0.5)
    assert value(terminal=[False, True, False]) == pytest.approx(1 + 0.8)


@pytest.mark.parametrize(
    ("env", "ball"),
    [(CHAIN, BALLS[0]), (LAKE, BALLS[1]), (CLIFF, BALLS[2]), (RARE, BALLS[-1])],
)
def test_rollouts_in_the_worst_case_ids_earn_the_robust_value(env, ball):
    plan = solve(TabularMDP.from_env(env), ball)
    adversary = {"divergence": ball.divergence, "support": ball.support}
    report = sweep(
        plan, lambda: gym.make(env, **adversary), {"radius": [ball.radius]}, episodes=1500
    )
    (found,) = report.summary().itertuples()
    if "identical" in report.episodes:  # nothing is left to chance, so there is no interval
        assert found.mean == pytest.approx(plan.value)
    else:
        assert found.low <= plan.value <= found.high


def test_a_radius_for_each_pair():
    mdp, radius = TabularMDP.from_env(RARE), np.zeros((6, 10))
    radius[1, 0] = 0.2
    assert solve(mdp, Uncertainty(radius=radius)).q[1, 1, :2] == pytest.approx([5 / 6 - 0.2, 0.5])
    with pytest.raises(ValueError, match=r"shape \(6, 10\)"):
        solve(mdp, Uncertainty(radius=radius.T))


def test_illegal_actions():
    P, allowed = np.array([[[1.0], [0], [1]]]), [[True, False, False]]
    mdp = TabularMDP.from_arrays(P, [[1, 5, 9]], horizon=2, allowed=allowed)
    assert solve(mdp).value == 2
    env = TabularEnv(mdp)
    assert (
        env.reset()[1]["action_mask"].tolist()
        == env.step(0)[4]["action_mask"].tolist()
        == [1, 0, 0]
    )
    for call in lambda: env.step(1), lambda: policy_value(mdp, [1]):
        with pytest.raises(ValueError, match="illegal"):
            call()
    with pytest.raises(ValueError, match="action must lie"):
        env.step(-1)
    assert env.step(0)[3]


def test_every_way_to_give_a_policy():
    mdp, table = TabularMDP.from_env(CHAIN), np.full(5, 4)
    forms = table, np.tile(table, (3, 1)), np.eye(5)[table], lambda state: 4
    assert [policy_value(mdp, form) for form in forms] == pytest.approx([0.624] * 4)
    for bad in table + 1, table[1:], np.ones((5, 5)), solve(TabularMDP.from_env(RARE)):
        with pytest.raises(ValueError, match="policy"):
            policy_value(mdp, bad)


def test_predict_carries_the_step_and_refuses_a_loop_without_it():
    plan = solve(TabularMDP.from_env(LAKE))
    actions, state = plan.predict([0, 0], (np.array([24, 24]),), np.array([True, False]))
    assert (actions.tolist(), state[0].tolist()) == (plan.policy[[0, 24], 0].tolist(), [1, 25])
    varies = (plan.policy != plan.policy[0]).any(axis=0)
    plan.predict(varies.argmax(), plan.predict(varies.argmax())[1])
    assert [plan.predict(varies.argmin())[0].shape for _ in range(4)] == [()] * 4
    with pytest.raises(ValueError, match="depends on the step"):
        plan.predict(varies.argmax())
    with pytest.raises(ValueError, match="observation"):
        plan.predict(-1)


def test_a_ball_that_changes_nothing_warns():
    with pytest.warns(UserWarning, match='support="full"'):
        solve(TabularMDP.from_env(gym.make(CLIFF, slip=0)), Uncertainty(radius=0.1))


def test_threads_change_nothing():
    rng, states = np.random.default_rng(0), 20_000
    columns, rows = rng.integers(states, size=states * 6), np.arange(0, states * 6 + 1, 3)
    P = sparse.csr_array((np.full(states * 6, 1 / 3), columns, rows), (states * 2, states))
    mdp = TabularMDP.from_arrays(P, rng.random((states, 2)), horizon=4)
    one, two = (solve(mdp, BALLS[1], n_threads=threads) for threads in (1, 2))
    assert np.array_equal(one.q, two.q)
