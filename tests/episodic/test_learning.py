"""Learning tests, scored exactly."""

import gymnasium as gym
import numpy as np
import pytest

from robust_agents import ORBIT
from robust_gym.tabular import TabularMDP, policy_value
from tests.helpers import TOY_TEXT
from tests.tabular.cases import LAKE, SETTINGS

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("setting", "bonus", "target"), [(0, 0.001, 0.66), (1, 0.01, 0.72), (2, 0.01, 0.72)]
)
def test_orbit_survives_reversed_actions_on_the_lake(setting, bonus, target):
    """The non-robust optimum earns 0.568."""
    shifted = TabularMDP.from_env(gym.make(LAKE, action_reversal=0.1))
    options = {"bonus_scale": bonus, **SETTINGS[LAKE][setting]}
    models = [ORBIT("MlpPolicy", LAKE, seed=seed, **options).learn(25_000) for seed in range(6)]
    assert np.mean([policy_value(shifted, model) for model in models]) >= target


def test_orbits_defaults_explore_frozen_lake():
    mdp = TabularMDP.from_env("FrozenLake-v1")
    models = [ORBIT("MlpPolicy", "FrozenLake-v1", seed=seed).learn(250_000) for seed in range(3)]
    assert np.mean([policy_value(mdp, model) for model in models]) >= 0.95 * 0.744


def test_orbits_defaults_explore_taxi():
    env = gym.wrappers.TimeLimit(TOY_TEXT["Taxi"](), 200)
    model = ORBIT("MlpPolicy", env, seed=0).learn(25_000)
    assert policy_value(TabularMDP.from_env(env), model) >= 0.95 * 7.93
