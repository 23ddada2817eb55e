"""What a zip brings back: its preprocessing, and a replay buffer when one is needed."""

import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import A2C, DQN, SAC, HerReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from robust_agents import RFLTV, Policy
from robust_gym import sweep
from robust_gym.history import History
from tests.helpers import CARTPOLE, echo

NOMINAL = {"action_noise": [0]}


def make():
    return echo(5, observation_space=spaces.Box(0, 9, (4,)), action_space=spaces.Box(-9, 9))


def last_actions(policy, env=make):
    return list(sweep(policy, env, NOMINAL, episodes=3, info_keys=["action"]).episodes["action"])


def test_a_her_zip_sweeps_without_an_env_and_trains_with_one(tmp_path):
    def bits():
        return BitFlippingEnv(2, continuous=True, max_steps=3)

    model = SAC("MultiInputPolicy", bits(), replay_buffer_class=HerReplayBuffer, buffer_size=30)
    model.save(tmp_path / "her")
    policy = Policy.load(tmp_path / "her")
    ours, theirs = (sweep(each, bits, NOMINAL, episodes=6).episodes for each in (model, policy))
    assert ours.equals(theirs)
    with pytest.raises(ValueError, match="set_env"):
        policy.model.replay_buffer.size()
    policy.model.set_env(bits())
    buffer = policy.model.learn(7).replay_buffer
    assert (type(buffer), buffer.buffer_size, buffer.size()) == (HerReplayBuffer, 30, 7)


@pytest.mark.parametrize("cls", [DQN, RFLTV])
def test_a_loaded_model_trains_on_with_its_whole_replay_buffer(cls, tmp_path):
    cls("MlpPolicy", CARTPOLE, buffer_size=77, learning_starts=100).save(tmp_path / "model")
    model = Policy.load(tmp_path / "model").model
    model.set_env(make_vec_env(CARTPOLE))
    buffer = model.learn(12).replay_buffer
    assert (model.buffer_size, buffer.buffer_size, buffer.size()) == (77, 77, model.num_timesteps)


def test_a_huge_replay_buffer_is_not_made_for_a_sweep(tmp_path):
    model = DQN("MlpPolicy", CARTPOLE, buffer_size=1, seed=0)
    model.buffer_size = 10**15
    model.save(tmp_path / "model")
    assert len(sweep(Policy.load(tmp_path / "model"), CARTPOLE, NOMINAL, episodes=2).episodes) == 2


def test_save_keeps_all_the_preprocessing_in_a_zip_that_sb3_opens(tmp_path):
    envs = VecFrameStack(VecNormalize(make_vec_env(lambda: History(make(), 2))), 3)
    policy = Policy(A2C("MlpPolicy", envs, seed=0).learn(10), history=2)
    policy.save(tmp_path / "once")
    Policy.load(tmp_path / "once").save(tmp_path / "twice")
    loaded = Policy.load(tmp_path / "twice")
    assert (loaded.n_stack, loaded.history) == (3, 2)
    assert np.array_equal(loaded.vec_normalize.obs_rms.mean, envs.venv.obs_rms.mean)
    assert last_actions(loaded) == last_actions(policy)
    assert A2C.load(tmp_path / "twice").num_timesteps == 10


def test_saved_statistics_are_not_skipped_or_outlived_in_silence(tmp_path):
    envs = VecNormalize(make_vec_env(make))
    Policy(SAC("MlpPolicy", envs, buffer_size=9, seed=0).learn(4)).save(tmp_path / "old")
    with pytest.raises(ValueError, match="raw observations"):
        last_actions(SAC.load(tmp_path / "old"))
    SAC.load(tmp_path / "old", envs).learn(4).save(tmp_path / "new")
    with pytest.raises(ValueError, match="trained since"):
        Policy.load(tmp_path / "new")


@pytest.mark.parametrize("actions", [spaces.Box(-9, 9, (2,)), spaces.Discrete(3)])
def test_history_is_rebuilt_as_the_wrapper_makes_it(actions):
    def bare():
        return echo(4, observation_space=spaces.Box(0, 9, (3,)), action_space=actions)

    raw, wrapped = (make_vec_env(each, 2, seed=0) for each in (bare, lambda: History(bare(), 2)))
    model = A2C("MlpPolicy", wrapped, seed=0)
    policy, state, starts = Policy(model, history=2), None, np.ones(2, bool)
    plain, prepared = raw.reset(), wrapped.reset()
    for _ in range(7):
        taken, state = policy.predict(plain, state, starts)
        assert np.array_equal(state.extended, prepared)
        (plain, _, starts, _), prepared = raw.step(taken), wrapped.step(taken)[0]


def test_a_history_model_sweeps_on_the_bare_env_or_says_how_to():
    model = A2C("MlpPolicy", History(make(), 2), seed=0)
    assert last_actions(Policy(model, history=2)) == last_actions(model, lambda: History(make(), 2))
    with pytest.raises(ValueError, match=r"Policy\(model, history=2\), or --history 2"):
        last_actions(model)
    with pytest.raises(ValueError, match="history=5 does not fit"):
        Policy(model, history=5)
