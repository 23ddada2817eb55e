import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from examples.papers.linear_family import feature_table, linear_mdp, robust_value
from robust_agents import LinearRFLTV, TileCoding
from robust_agents.episodic.linear import robust_weights
from robust_agents.episodic.policy import Transition, View
from robust_gym import Uncertainty
from robust_gym.tabular import TabularEnv, TabularMDP, policy_value, solve
from tests.episodic.test_orbit import q_of
from tests.helpers import CARTPOLE, echo
from tests.tabular.cases import CHAIN


def two_states(**kwargs):
    return echo(2, observation_space=spaces.Discrete(2), action_space=spaces.Discrete(2), **kwargs)


@given(st.integers(0, 999), st.floats(0, 1))
def test_on_exact_data_each_features_dual_is_the_tv_worst_case(seed, radius):
    rng = np.random.default_rng(seed)
    landing, v = rng.dirichlet(np.ones(6), 3), np.append(rng.integers(5, size=5), 0.0)
    expected = Uncertainty(radius=radius, support="full").worst_case(landing, v)[0]
    assert robust_weights(landing.T, v, radius) == pytest.approx(expected, abs=1e-9)


@given(st.integers(0, 999))
def test_the_dual_equals_a_search_when_ridge_weights_are_negative(seed):
    rng = np.random.default_rng(seed)
    fit, v, alphas = rng.normal(size=(6, 3)), rng.integers(5, size=6), np.arange(0, 4.1, 0.25)
    search = np.minimum(v, alphas[:, None]) @ fit - 0.3 * alphas[:, None]
    assert robust_weights(fit, v, 0.3) == pytest.approx(search.max(axis=0))


def test_ridge_bonus_and_clipping_worked():
    model = LinearRFLTV("MlpPolicy", two_states(), radius=0.25, ridge=4, bonus_scale=0.5)
    learner = model.policy.learner
    for _ in range(12):
        learner.record(Transition(0, 0, 0, 1.0, 0, False))
    assert q_of(learner, View.BEST_GUESS, 1, 0) == pytest.approx([0.75, 0])
    assert q_of(learner, View.BEST_GUESS, 0, 0) == pytest.approx([0.75 + (0.75 - 0.25) * 0.75, 0])
    assert q_of(learner, View.OPTIMISTIC, 1, 0) == pytest.approx([0.75 + 0.5 / 4, 0.5 / 2])
    learner.bonus_scale = 100
    assert q_of(learner, View.LEARNING, 0, 0) == [2, 2]


def test_the_linear_familys_reference_values():
    assert [robust_value(10, r) for r in (0, 0.3)] == pytest.approx([2.03779, 1.17356], abs=1e-5)
    nominal = solve(linear_mdp(10)[0])
    assert policy_value(linear_mdp(10, 0.6)[0], nominal) == pytest.approx(0.9, abs=1e-3)


@pytest.mark.parametrize(("radius", "survives"), [(0.3, True), (0, False)])
def test_it_survives_the_shift_on_the_linear_family(radius, survives):
    env, features = TabularEnv(linear_mdp(10)[0]), feature_table(10).__getitem__
    model = LinearRFLTV("MlpPolicy", env, radius=radius, features=features, seed=0).learn(4000)
    assert (policy_value(linear_mdp(10, 0.6)[0], model) >= 1.7) == survives


def test_it_obeys_action_masks():
    mdp = TabularMDP.from_arrays(np.ones((1, 2, 1)), [[1, 0]], horizon=2, allowed=[[False, True]])
    model = LinearRFLTV("MlpPolicy", TabularEnv(mdp)).learn(20)
    assert np.diag(model.policy.learner.gram).tolist() == [0, 20]


@given(st.lists(st.floats(-9, 9), min_size=2, max_size=2))
def test_tiles_lie_on_the_simplex_with_a_block_for_each_action(observation):
    phi = TileCoding(gym.make("MountainCar-v0"), tiles=[3, 5], tilings=2)(observation)
    assert phi.reshape(3, 3, 30).sum(axis=-1).tolist() == np.eye(3).tolist()
    assert (phi > 0).sum() == 6


def test_near_observations_share_more_tiles():
    tiles = TileCoding(gym.make("MountainCar-v0"), tiles=4, tilings=4, low=0, high=4)
    shared = [(tiles([1.5, 1.5]) * tiles([x, 1.5]) > 0)[0].sum() for x in (1.5, 2.0, 3.5)]
    assert shared == [4, 2, 0]


def test_tile_coding_trains_and_is_saved_with_the_model(tmp_path):
    env = gym.make(CARTPOLE)
    features = TileCoding(env, tiles=[1, 1, 3, 3], tilings=2, low=-1, high=1)
    model = LinearRFLTV("MlpPolicy", env, features=features, horizon=20, seed=0).learn(300)
    model.save(tmp_path / "model")
    observations, starts = np.random.default_rng(0).normal(size=(50, 4)), np.ones(50, bool)
    before, after = (
        each.predict(observations, None, starts, True)[0].tolist()
        for each in (model, LinearRFLTV.load(tmp_path / "model"))
    )
    assert before == after
    assert set(after) == {0, 1}


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"features": lambda s: np.ones((5, 2))}, "simplex"),
        ({"features": lambda s: np.tile([2, -1], (5, 1))}, "simplex"),
        ({"features": lambda s: np.full((5, 2), np.nan)}, "finite"),
        ({"features": lambda s: np.full((5, s + 1), 1 / (s + 1))}, r"\(5, 1\) every time"),
        ({"features": lambda s: np.ones(5)}, "shape"),
        ({"features": lambda s: np.eye(5, 5000)}, "limit is 4,096"),
        ({"env": CARTPOLE}, "TileCoding"),
        ({"env": two_states(reward=-1)}, r"\[0, 1\].*TransformReward"),
        ({"ridge": 0}, "ridge"),
        ({"radius": 2}, "radius"),
    ],
)
def test_bad_input(kwargs, message):
    with pytest.raises(ValueError, match=message):
        LinearRFLTV("MlpPolicy", **{"env": CHAIN, **kwargs}).learn(9)


def test_tile_coding_refuses_what_it_cannot_cover():
    for env, message in (CARTPOLE, "low"), (CHAIN, "needs a Box"):
        with pytest.raises(ValueError, match=message):
            TileCoding(gym.make(env))
