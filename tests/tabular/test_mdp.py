import math

import gymnasium as gym
import numpy as np
import pytest
from scipy import sparse

from robust_gym import DomainRandomization, Param, Perturb, Uncertainty, set_params, sweep
from robust_gym.tabular import TabularMDP, implied_radius, policy_value, solve, visitation_ratio
from tests.helpers import TOY_TEXT, set_drag
from tests.tabular.cases import CHAIN, CLIFF, LAKE, RARE, random_arrays

P, REWARDS = (array[0] for array in random_arrays(0))
R = (P * REWARDS).sum(axis=-1)


def test_every_array_form_gives_the_same_problem():
    flat = sparse.coo_array(P.reshape(15, 5))
    forms = [
        {"P": P, "R": R, "horizon": 4},
        {"P": P.astype(np.float32), "R": R, "horizon": 4, "initial": [1, 0, 0, 0, 0]},
        {"P": [P] * 4, "R": R},
        {"P": P, "R": [R] * 4},
        {"P": flat, "R": R, "horizon": 4},
        {"P": flat, "outcome_rewards": sparse.csr_array(REWARDS.reshape(15, 5)), "horizon": 4},
        {"P": P, "R": R / 2, "outcome_rewards": REWARDS / 2, "horizon": 4},
    ]
    v = np.zeros(5)
    for _ in range(4):
        v = (R + P @ v).max(axis=1)
    assert [solve(TabularMDP.from_arrays(**f)).value for f in forms] == pytest.approx([v[0]] * 7)


def changed(array, value):
    array = array.copy()
    array[2, 1] = value
    return array


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"P": changed(P, 0.1)}, "state 2, action 1, sums to 0.5"),
        ({"P": changed(P, 0)}, "state 2, action 1, sums to 0"),
        ({"P": changed(P, [2, -1, 0, 0, 0])}, "state 2, action 1, has a negative"),
        ({"P": changed(P, math.nan)}, "negative or NaN"),
        ({"P": P[:4]}, "P must be"),
        ({"R": changed(R, math.nan)}, "R, state 2, action 1"),
        ({"R": REWARDS}, "outcome_rewards"),
        ({"R": None}, "Pass rewards"),
        ({"outcome_rewards": R}, "shaped like P"),
        ({"R": [R] * 3}, "arrays have 3 steps"),
        ({"initial": [0.5, 0.5]}, "initial"),
        ({"initial": 5}, "initial"),
        ({"horizon": None}, "Pass horizon"),
        ({"horizon": math.inf}, "infinite horizon needs gamma"),
        ({"horizon": 10**9}, "limit is 10,000,000"),
        ({"P": sparse.coo_array((4 * 10**9, 10**9))}, "limit is 500,000,000"),
        ({"gamma": 1.1}, "gamma"),
        ({"allowed": np.arange(15).reshape(5, 3) > 2}, "state 0 with no legal action"),
    ],
)
def test_bad_arrays(change, message):
    with pytest.raises(ValueError, match=message):
        TabularMDP.from_arrays(**{"P": P, "R": R, "horizon": 4, **change})


def test_from_env_includes_noise_and_values_not_yet_in_effect():
    env = gym.make(CHAIN)
    set_params(env, action_noise=0.4, shift=0.5)
    mixed = 0.6 * np.eye(5)[[0] * 5] + 0.4 / 5
    expected = policy_value(TabularMDP.from_env(gym.make(CHAIN, shift=0.5)), mixed)
    assert policy_value(TabularMDP.from_env(env), [0] * 5) == pytest.approx(expected)


def test_from_env_matches_rollouts_of_a_noisy_toy_text_env():
    mdp = TabularMDP.from_env(Perturb(gym.make("FrozenLake-v1"), action_noise=0.2))
    plan = solve(mdp)
    summary = sweep(plan, "FrozenLake-v1", {"action_noise": [0.2]}, episodes=1000).summary()
    assert mdp.horizon == 100
    assert summary["low"].item() < plan.value < summary["high"].item()


def test_time_limits():
    assert TabularMDP.from_env(gym.make(CLIFF, max_episode_steps=300)).horizon == 300
    assert TabularMDP.from_env(gym.make(LAKE, max_episode_steps=300)).horizon == 25
    with pytest.raises(ValueError, match="at most 25"):
        TabularMDP.from_env(LAKE, math.inf, 0.9)


def fickle_taxi():
    env = TOY_TEXT["Taxi"]()
    env.fickle_passenger = True
    return env


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gym.make(LAKE, action_delay=1), "action_delay"),
        (lambda: Perturb(gym.make("FrozenLake-v1"), obs_delay=1), "obs_delay"),
        (lambda: gym.wrappers.ClipReward(gym.make(CLIFF), -1, 0), "ClipReward"),
        (lambda: DomainRandomization(gym.make(LAKE), {"slip": (0, 1)}), "DomainRandomization"),
        (lambda: Perturb(gym.make(LAKE), {"drag": Param(set_drag, 0)}), "drag"),
        (fickle_taxi, "fickle_passenger"),
        (TOY_TEXT["CliffWalking"], "no time limit"),
        (lambda: "CartPole-v1", "not tabular"),
    ],
)
def test_what_a_table_cannot_hold_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        TabularMDP.from_env(make())


def test_the_grids_number_cells_and_actions_as_gymnasium_does():
    ours, theirs = (
        solve(TabularMDP.from_env(env, 20))
        for env in (gym.make(CLIFF, slip=0), TOY_TEXT["CliffWalking"]())
    )
    assert np.array_equal(ours.q, theirs.q)
    ours, theirs = gym.make(LAKE, slip=0), gym.make("FrozenLake8x8-v1", is_slippery=False)
    for seed in range(20):
        ours.reset(), theirs.reset()
        for action in np.random.default_rng(seed).choice([0, 1, 1, 2, 2, 3], 25):
            assert ours.step(action)[0] == theirs.step(action)[0]


def test_a_lake_of_ones_own():
    for desc in ["SF", "HG"], "sf\r\nhg\n", np.asarray(["SF", "HG"], "c"):
        assert solve(TabularMDP.from_env(gym.make(LAKE, desc=desc, slip=0))).value == 1
    with pytest.raises(ValueError, match="desc"):
        gym.make(LAKE, desc=["SF", "G"])
    with pytest.raises(ValueError, match="needs divergence='tv'"):
        gym.make(LAKE, divergence="kl", support="full")


def test_implied_radius_worked():
    nominal, shifted = gym.make(RARE, reach_prob=0.5), gym.make(RARE, reach_prob=0.8)
    kl = 0.8 * math.log(1.6) + 0.2 * math.log(0.4)
    found = [implied_radius(nominal, shifted, name) for name in ("tv", "kl", "chi2")]
    assert found == pytest.approx([0.3, kl, 0.36])
    assert implied_radius(nominal, shifted, per_pair=True)[:2, 0] == pytest.approx([0.3, 0])


def test_the_implied_ball_bounds_the_shifted_value():
    nominal, shifted = (TabularMDP.from_env(gym.make(LAKE, action_reversal=x)) for x in (0, 0.1))
    assert implied_radius(nominal, shifted, "kl") == math.inf
    radius = implied_radius(nominal, shifted, support="full")
    plan = solve(nominal, Uncertainty(radius=radius, support="full"))
    assert 0 < plan.value <= policy_value(shifted, plan)


@pytest.mark.parametrize("reach", [0.01, 0.1, 0.6])
def test_visitation_ratio_on_rare_state(reach):
    mdp, ball = TabularMDP.from_env(gym.make(RARE, reach_prob=reach)), Uncertainty(radius=1 / 3)
    assert visitation_ratio(mdp, ball) == pytest.approx(3 + 1 / reach)
    assert visitation_ratio(mdp, ball, [1] * 6) == pytest.approx(5 / 3 * (1 + 1 / (3 * reach)))


def test_enumeration_has_a_limit():
    with pytest.raises(ValueError, match="20,000 distinct policies"):
        visitation_ratio(TabularMDP.from_env(LAKE), Uncertainty(radius=0.1))
