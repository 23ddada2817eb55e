import math

import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import data_equivalence
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from robust_gym import get_params, set_params
from tests.helpers import CARTPOLE, trajectory


def test_values_apply_from_the_next_reset_and_last():
    env = gym.wrappers.RecordEpisodeStatistics(gym.make(CARTPOLE, force_scale=0.5))
    env.reset()
    set_params(env, force_scale=0.8)
    assert (env.unwrapped.force_mag, get_params(env)["force_scale"]) == (5, 0.8)
    for _ in range(3):
        env.reset()
        assert env.unwrapped.force_mag == 8
    env.unwrapped.set_params(force_scale=1)
    assert data_equivalence(trajectory(env), trajectory(gym.make("CartPole-v1")))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"lenght_scale": 2}, "Did you mean 'length_scale'.*force_scale"),
        ({"length_scale": -1}, r"length_scale must be a number in \(0, inf\), got -1"),
        ({"length_scale": 0}, "length_scale"),
        ({"length_scale": math.nan}, "length_scale"),
        ({"length_scale": "2"}, "length_scale"),
        ({"action_noise": 1.1}, r"action_noise must be a number in \[0, 1\]"),
        ({"action_delay": 1.5}, "action_delay must be a whole number"),
        ({"obs_noise": [0.1, 0.2]}, "obs_noise must be .* one per dimension"),
    ],
)
def test_a_bad_value_is_named_and_changes_nothing(bad, message):
    env = gym.make(CARTPOLE)
    before = get_params(env)
    with pytest.raises(ValueError, match=message):
        set_params(env, gravity_scale=2, **bad)
    assert get_params(env) == before
    with pytest.raises(ValueError, match=message):
        gym.make(CARTPOLE, **bad)


def test_sb3_vector_envs():
    envs = VecNormalize(make_vec_env(CARTPOLE, 2))
    set_params(envs, force_scale=0.5)
    envs.env_method("set_params", gravity_scale=2)
    envs.reset()
    assert (envs.get_attr("force_mag"), envs.get_attr("gravity")) == ([5, 5], [19.6, 19.6])
    assert get_params(envs)["gravity_scale"] == 2


def test_gymnasium_vector_envs():
    envs = gym.make_vec(CARTPOLE, 2)
    set_params(envs, force_scale=0.5)
    envs.reset()
    assert envs.get_attr("force_mag") == (5, 5)


def test_an_env_without_parameters_points_to_perturb():
    for env in gym.make("CartPole-v1"), make_vec_env("CartPole-v1"):
        with pytest.raises(ValueError, match="Perturb"):
            set_params(env, action_noise=0.1)
