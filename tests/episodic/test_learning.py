"""Learning tests, scored exactly."""

import gymnasium as gym
import numpy as np
import pytest

from examples.papers import regret
from examples.papers.linear_family import linear_mdp
from robust_agents import OPROVI, ORBIT, LinearRFLTV
from robust_gym import Uncertainty
from robust_gym.tabular import TabularMDP, policy_value
from tests.helpers import TOY_TEXT, few_or_study
from tests.tabular.cases import CHAIN, LAKE, SETTINGS

pytestmark = pytest.mark.slow

KEEPS_A_DETOUR = pytest.mark.xfail(
    reason="The paper's bonus never retries a move whose first try fell into a hole, so about one "
    "KL run in four keeps a detour that earns 0.48, and the mean is 0.70.",
    raises=AssertionError,
    strict=True,
)


@pytest.mark.study
@pytest.mark.parametrize(
    ("setting", "bonus", "target"),
    [
        (0, 0.001, 0.66),
        pytest.param(1, 0.01, 0.72, marks=KEEPS_A_DETOUR),
        (2, 0.01, 0.72),
        (1, 0.1, 0.72),
    ],
    ids=["tv", "kl", "chi2", "kl with the manual's bonus"],
)
def test_orbit_survives_reversed_actions_on_the_lake(setting, bonus, target):
    """The non-robust optimum earns 0.568. The first three bonuses are the paper's."""
    shifted = TabularMDP.from_env(gym.make(LAKE, action_reversal=0.1))
    options = {"bonus": "count", "bonus_scale": bonus, **SETTINGS[LAKE][setting]}
    models = [ORBIT("MlpPolicy", LAKE, seed=seed, **options).learn(25_000) for seed in range(6)]
    assert np.mean([policy_value(shifted, model) for model in models]) >= target


@few_or_study("seeds", range(1), range(3))
def test_orbits_defaults_survive_reversed_actions_on_the_lake(seeds):
    shifted = TabularMDP.from_env(gym.make(LAKE, action_reversal=0.1))
    models = [ORBIT("MlpPolicy", LAKE, seed=seed).learn(25_000) for seed in seeds]
    assert min(policy_value(shifted, model) for model in models) >= 0.72


@few_or_study("seeds", range(1), range(3))
def test_orbits_defaults_explore_frozen_lake(seeds):
    mdp = TabularMDP.from_env("FrozenLake-v1")
    models = [ORBIT("MlpPolicy", "FrozenLake-v1", seed=seed).learn(250_000) for seed in seeds]
    assert np.mean([policy_value(mdp, model) for model in models]) >= 0.95 * 0.744


def test_orbits_defaults_explore_taxi():
    env = gym.wrappers.TimeLimit(TOY_TEXT["Taxi"](), 200)
    model = ORBIT("MlpPolicy", env, seed=0).learn(25_000)
    assert policy_value(TabularMDP.from_env(env), model) >= 0.95 * 7.93


@pytest.mark.parametrize("agent", [OPROVI, LinearRFLTV])
@pytest.mark.parametrize(("radius", "first", "optimum"), [(0.2, 0, 0.636), (0.5, 4, 0.28)])
@few_or_study("seeds", range(1), range(5))
def test_the_fail_state_agents_solve_chain(agent, radius, first, optimum, seeds):
    mdp, ball = TabularMDP.from_env(CHAIN), Uncertainty(radius=radius, support="full")
    for seed in seeds:
        model = agent("MlpPolicy", CHAIN, radius=radius, seed=seed).learn(15_000)
        assert model.predict(0, deterministic=True)[0] == first
        assert policy_value(mdp, model, ball) >= 0.95 * optimum


@pytest.mark.parametrize("name", ["ORBIT tv radius", "ORBIT kl penalty", *regret.LINEAR])
@few_or_study("seeds", range(1), range(2))
def test_regret_grows_no_faster_than_a_square_root(name, seeds):
    curves = [[row["regret"] for row in regret.regret_curve(name, s, 10_000)] for s in seeds]
    assert regret.slope(np.mean(curves, axis=0)) <= 0.5


@pytest.mark.parametrize("name", regret.LINEAR)
def test_the_linear_agent_survives_failing_investments(name):
    """The nominal optimum earns 0.9."""
    model = regret.make_learner(name, seed=0)[0].learn(40_000)
    assert policy_value(linear_mdp(regret.LINEAR[name], shift=0.6)[0], model) >= 1.7
