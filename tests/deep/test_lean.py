import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv

from robust_agents.deep.lean import LeanVecEnv
from tests.deep.test_rfltv import make
from tests.helpers import CARTPOLE, echo


class Thrifty(gym.Wrapper):
    """Returns one `info` again and again, and changes what is in it."""

    def __init__(self, env):
        super().__init__(env)
        self.counts, self.seen = np.zeros(1), []

    def step(self, action):
        self.counts += 1
        self.seen.append(int(action))
        return *self.env.step(action)[:4], {"counts": self.counts, "deep": {"seen": self.seen}}


def history(envs):
    envs.seed(3)
    envs.action_space.seed(3)
    steps = [envs.reset()]
    for _ in range(60):
        steps.append((*envs.step(np.array([envs.action_space.sample()])), list(envs.reset_infos)))
    return steps


@pytest.mark.parametrize(
    "env",
    [
        lambda: gym.make(CARTPOLE, max_episode_steps=15),  # both kinds of ending
        lambda: gym.make("RobustChain-v0"),
        lambda: echo(observation_space=spaces.Box(0, 1, (2, 3), np.float64)),
        lambda: Thrifty(echo()),
    ],
)
def test_it_returns_what_dummy_vec_env_does(env):
    ours, theirs = history(LeanVecEnv([env])), history(DummyVecEnv([env]))
    np.testing.assert_equal(ours, theirs)
    assert [part.dtype for part in ours[1][:3]] == [part.dtype for part in theirs[1][:3]]
    assert any("terminal_observation" in step[3][0] for step in ours[1:])


def test_it_stands_in_only_for_a_plain_env_of_arrays():
    own = DummyVecEnv([echo])
    keyed = echo(observation_space=spaces.Dict(a=spaces.Discrete(3)))
    assert type(make().env) is LeanVecEnv
    assert make(own).env is own
    assert type(make(keyed, "MultiInputPolicy").env) is DummyVecEnv
