"""A sweep of one of our MuJoCo ids steps its lanes together, and no row can tell."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.envs.mujoco import MujocoEnv

import robust_gym
from robust_gym.evaluation.gym.together import together_for

WORLDS = [
    {},
    {"mass_scale": 1.5, "force_scale": 0.8},
    {"action_delay": 2, "action_noise": 0.2, "action_jitter": 0.1, "obs_noise": 0.01},
    {"action_drop": 0.5, "obs_delay": 1, "action_gain": 1.1},
    {"push": 3, "obs_drop": 0.3, "gravity_scale": 0.5, "onset": 3, "ramp": 5},
    {"force_scale": 1e12},  # which diverges
]


class Wobbly:
    """Each action follows from its own row alone, to the last bit."""

    def __init__(self, size, dtype=np.float32):
        self.size, self.dtype = size, dtype

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return (observation[:, -self.size :] * 3 + 0.3).clip(-1, 1).astype(self.dtype), state


def rows(policy, env, **options):
    options = {"worlds": WORLDS, "episodes": 2, "max_episode_steps": 30, "batch_size": 5} | options
    return robust_gym.sweep(policy, env, progress=False, **options).episodes


@pytest.mark.filterwarnings("ignore:.*diverged")
@pytest.mark.parametrize("name", ["InvertedPendulum", "Hopper", "Walker2d", "HalfCheetah", "Ant"])
def test_the_rows_are_those_of_single_envs(name, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # for MuJoCo's log
    env_id = f"Robust{name}-v0"
    policy = Wobbly(gym.make(env_id).action_space.shape[0])
    keys = ["reward_survive"] if name == "InvertedPendulum" else ["x_velocity", "reward_ctrl"]
    singly = rows(policy, lambda: gym.make(env_id), info_keys=keys)
    assert singly["episode_return"].isna().any()
    monkeypatch.delattr(MujocoEnv, "do_simulation")  # so that no single env can step
    pd.testing.assert_frame_equal(rows(policy, env_id, info_keys=keys), singly, check_exact=True)


def test_actions_of_another_precision_round_as_in_a_single_env():
    policy, env_id = Wobbly(3, np.float64), "RobustHopper-v0"
    singly = rows(policy, lambda: gym.make(env_id), worlds=WORLDS[:-1])
    pd.testing.assert_frame_equal(
        rows(policy, env_id, worlds=WORLDS[:-1]), singly, check_exact=True
    )


def test_one_number_is_not_spread_over_the_motors():
    with pytest.raises(ValueError, match=r"shape|dimension"):
        rows(Wobbly(1), "RobustHopper-v0")


def test_a_wrapper_is_never_passed_by():
    env = gym.make("RobustHopper-v0", disable_env_checker=True)
    assert together_for(env)
    assert not together_for(gym.wrappers.ClipReward(env, 0, 1))
