"""A robust value is a lower bound in every world that its ball is said to hold."""

import warnings

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from robust_agents.episodic.bonuses import theory_bonus
from robust_gym import Perturb, Uncertainty
from robust_gym.tabular import (
    TabularMDP,
    implied_radius,
    policy_value,
    solve,
    visitation_ratio,
    worst_case_mdp,
)
from robust_gym.tabular.planner import measures
from robust_gym.uncertainty import rows
from tests.tabular.cases import CHAIN, CLIFF, LAKE, random_arrays

STAY = np.eye(3)[:, None]  # one action, which stays put
LEAK = np.array([[0.75, 0, 0.25], [0, 1, 0], [0, 0, 1]])[:, None]


def full(radius):
    return Uncertainty(radius=radius, support="full")


@pytest.mark.parametrize("as_sparse", [False, True])
@pytest.mark.parametrize(("terminal", "value"), [([0, 0, 0], -0.5), ([0, 0, 1], -1.75)])
def test_full_support_pays_the_users_reward_for_an_outcome_that_p_lacks(as_sparse, terminal, value):
    """Staying pays 1. Falling into state 2 pays -7, and 5 follows unless that ends the episode.

    The last step is worth 0.75 - 1.75 = -1, and the first 0.75 * (1 - 1) + 0.25 * (-7 + 5 or 0).
    """
    P, rewards = STAY, np.array([[1, 0, -7], [0, 0, 0], [5, 5, 5]])[:, None]
    if as_sparse:
        P, rewards = sparse.csr_matrix(P[:, 0]), sparse.csr_matrix(rewards[:, 0])
    mdp = TabularMDP.from_arrays(P, outcome_rewards=rewards, horizon=2, terminal=terminal)
    plan = solve(mdp, full(0.25))
    assert plan.value == pytest.approx(value)
    assert policy_value(worst_case_mdp(mdp, full(0.25)), plan) == pytest.approx(value)


@given(st.integers(0, 10**6), st.floats(0.01, 1), st.booleans())
def test_the_ball_of_the_implied_radius_bounds_the_true_value(seed, share, named):
    (P, rewards), other = random_arrays(seed), random_arrays(seed + 1)[0]
    given = {"outcome_rewards": rewards, "terminal": np.arange(5) == 4}
    given = given if named else {"R": rewards[..., 0]}
    nominal = TabularMDP.from_arrays(P, **given)
    true = TabularMDP.from_arrays(P + share * (other - P), **given)
    with pytest.raises(ValueError, match='support="full"'):
        implied_radius(nominal, true)
    radii = implied_radius(nominal, true, per_pair=True, support="full")
    plan = solve(nominal, full(radii))
    assert plan.value <= policy_value(true, plan) + 1e-9


def test_an_illegal_action_may_have_no_rewards():
    P, rewards = np.full((2, 2, 2), 0.5), np.array([[[1, 3], [np.nan] * 2]] * 2)
    mdp = TabularMDP.from_arrays(
        P * [[1], [0]], None, 0, 50, outcome_rewards=rewards, allowed=[[1, 0]] * 2
    )
    assert solve(mdp, full(0.25)).value == pytest.approx(50 * 1.5)


def test_actions_that_differ_only_in_an_outcome_that_p_lacks_count_apart():
    P, rewards = np.tile([0.9, 0.1, 0], (3, 2, 1)), np.zeros((3, 2, 3))
    rewards[0, :, 1], rewards[0, 0, 2] = -1, -9
    mdp = TabularMDP.from_arrays(P, outcome_rewards=rewards, horizon=2)
    assert visitation_ratio(mdp, full(0.1), np.ones(3, int)) == pytest.approx(2)
    assert visitation_ratio(mdp, full(0.1)) == np.inf


@pytest.mark.parametrize(
    ("nominal", "perturbed"),
    [
        ({"R": np.ones((3, 1))}, {"R": np.ones((3, 1))}),  # no episode of nominal acts in state 2
        ({"outcome_rewards": STAY}, {"outcome_rewards": 2 * STAY - 1}),  # a lower reward
        ({"outcome_rewards": STAY}, {"outcome_rewards": STAY, "terminal": [0, 0, 1]}),
    ],
)
def test_a_shift_that_no_ball_holds_is_refused(nominal, perturbed):
    first = TabularMDP.from_arrays(STAY, horizon=3, **nominal)
    second = TabularMDP.from_arrays(LEAK, horizon=3, **perturbed)
    with pytest.raises(ValueError, match=r"No ball.*Action 0 in state 0 can now lead to state 2"):
        implied_radius(first, second)
    assert implied_radius(first, second, "kl") == np.inf


def test_a_cliff_that_nominal_never_slips_off_is_refused():
    with pytest.raises(ValueError, match="No ball"):
        implied_radius(gym.make(CLIFF, slip=0), gym.make(CLIFF, slip=0.1))


def test_a_shift_in_more_than_the_dynamics_is_named():
    def make(**kwargs):
        return TabularMDP.from_arrays(np.full((2, 2, 2), 0.5), np.eye(2), horizon=3, **kwargs)

    with pytest.raises(ValueError, match="start states differ"):
        implied_radius(make(), make(initial=1))
    with pytest.raises(ValueError, match="Action 1 in state 0 is illegal in perturbed"):
        implied_radius(make(), make(allowed=[[1, 0], [1, 1]]))


def walk_into_the_wall(env):
    env.reset(seed=0)
    steps = 1
    while not any(env.step(3)[2:4]):
        steps += 1
    return steps


@pytest.mark.parametrize("limit", [40, 130])
def test_the_cliffs_adversary_plans_for_its_horizon(limit):
    env = gym.make(CLIFF, radius=0.05, horizon=limit, max_episode_steps=limit)
    nominal = TabularMDP.from_env(gym.make(CLIFF, max_episode_steps=limit))
    plan, worst = solve(nominal, Uncertainty(radius=0.05)), TabularMDP.from_env(env)
    assert worst.horizon == limit
    assert policy_value(worst, plan) == pytest.approx(plan.value)
    with warnings.catch_warnings(action="error"):
        assert walk_into_the_wall(env) == limit


def test_a_time_limit_past_the_adversarys_plan_is_refused():
    env = gym.make(CLIFF, radius=0.05, max_episode_steps=130)
    with pytest.raises(ValueError, match="outlasted the 100 steps"):
        walk_into_the_wall(env)
    with pytest.raises(ValueError, match="horizon=130"):
        TabularMDP.from_env(env)
    with pytest.raises(ValueError, match="horizon"):
        gym.make(CLIFF, horizon=0)


@pytest.mark.parametrize(
    "params", [{"action_drop": 0.1}, {"obs_drop": 0.1}, {"onset": 3}, {"ramp": 3}]
)
def test_what_needs_a_memory_is_refused(params):
    (name,) = params
    for env in gym.make(LAKE, **params), Perturb(gym.make("FrozenLake-v1"), **params):
        with pytest.raises(ValueError, match=f"cannot hold {name}"):
            TabularMDP.from_env(env)


def test_an_unknown_divergence_is_refused_where_it_enters():
    for call in (
        lambda: Uncertainty("hellinger", radius=0.1),
        lambda: implied_radius([0.5, 0.5], [0.4, 0.6], "hellinger"),
        lambda: gym.make(CHAIN, divergence="hellinger"),
    ):
        with pytest.raises(ValueError, match=r"divergence.*hellinger"):
            call()


def test_a_divergence_that_has_only_a_name_is_not_taken_for_another(monkeypatch):
    for module in rows, measures:
        monkeypatch.setattr(module, "DIVERGENCES", (*rows.DIVERGENCES, "hellinger"))
    ball = Uncertainty("hellinger", radius=0.1)
    for call in (
        lambda: ball.worst_case([0.5, 0.5], [0, 1]),
        lambda: solve(TabularMDP.from_env(CHAIN), ball),
        lambda: implied_radius([0.5, 0.5], [0.4, 0.6], "hellinger"),
        lambda: theory_bonus(ball, S=2, A=2, H=2, delta=0.1, episodes=10, min_prob=0.1),
    ):
        with pytest.raises(ValueError, match=r"no (kernel|formula|theory bonus) for"):
            call()
