import gymnasium as gym
import numpy as np
import pytest
import torch as th
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from robust_agents import RFLTV, Policy, RobustSAC
from robust_agents.finetuning.network import UnreadableError
from robust_agents.finetuning.originals import SB3Original, recognize
from robust_gym.policies.actor import Interface
from tests.finetuning.test_networks import OBSERVATIONS, given_by, train_a_little

SWING, CART = "Pendulum-v1", "CartPole-v1"


def made(kind, env, **settings):
    """Untrained, so that some have equal biases, which torch's exporter stores once."""
    return kind("MlpPolicy", env, seed=0, policy_kwargs={"net_arch": [6, 6]}, **settings)


def read(original, model):
    return original.read(Interface(model.observation_space, model.action_space))


def normalized(env):
    envs = VecNormalize(DummyVecEnv([lambda: gym.make(env)]))
    envs.obs_rms.mean += 0.5
    envs.obs_rms.var *= 3
    return envs


@pytest.mark.parametrize(
    ("kind", "env", "settings"),
    [
        (PPO, SWING, {}),
        (PPO, SWING, {"use_sde": True}),
        (PPO, CART, {}),
        (A2C, CART, {}),
        (SAC, SWING, {}),
        (TD3, SWING, {}),
        (DQN, CART, {}),
        (RFLTV, CART, {}),
        (RobustSAC, SWING, {}),
    ],
)
def test_a_zip_comes_back_as_its_own_class_with_the_trained_network(kind, env, settings, tmp_path):
    (model := made(kind, env, **settings)).save(tmp_path / "old.zip")
    observations = OBSERVATIONS[:, : model.observation_space.shape[0]]
    original = recognize(tmp_path / "old.zip")
    train_a_little(network := read(original, model), observations)
    original.write(network, tmp_path / "new.zip")

    found, new = given_by(network, observations), kind.load(tmp_path / "new.zip")
    actions = new.predict(observations, deterministic=True)[0]
    np.testing.assert_allclose(actions, found if env == SWING else found.argmax(axis=1), atol=1e-5)
    before = model.predict(observations, deterministic=True)[0]
    assert not np.allclose(actions, before)
    np.testing.assert_array_equal(
        original.policy.predict(observations, deterministic=True)[0], before
    )
    assert type(Policy.load(tmp_path / "new.zip").model) is kind
    if kind in (DQN, TD3):
        pair = (new.q_net, new.q_net_target) if kind is DQN else (new.actor, new.actor_target)
        assert all(map(th.equal, *(each.parameters() for each in pair)))


def test_statistics_stay_frozen_and_travel_in_the_zip(tmp_path):
    model, observations = made(PPO, envs := normalized(SWING)), OBSERVATIONS[:, :3]
    original = recognize(model)
    train_a_little(network := read(original, model), observations)
    original.write(network, path := tmp_path / "new.zip")
    expected = pytest.approx(given_by(network, observations), abs=1e-5)
    assert (
        PPO.load(path).predict(envs.normalize_obs(observations), deterministic=True)[0] == expected
    )
    assert Policy.load(path).predict(observations, deterministic=True)[0] == expected
    assert original.load(path, path).predict(observations, deterministic=True)[0] == expected
    assert model.env is envs


class Mine(PPO):
    pass


def test_a_class_of_the_users_comes_back_and_its_code_names_it(tmp_path):
    original = recognize(model := made(Mine, CART))
    original.write(read(original, model), path := tmp_path / "new.zip")
    assert type(original.load(path, path)) is Mine
    new = recognize(Policy(model)).load(path, path)
    assert f"agent='{__name__}:Mine'" in new.made_by.code


def test_a_model_whose_weights_would_not_come_back_is_refused(monkeypatch):
    monkeypatch.setattr(SB3Original, "write", lambda self, _, path: self.policy.save(path))
    model = made(PPO, SWING)
    with pytest.raises(UnreadableError, match="cannot be written back"):
        read(recognize(model), model)


def test_a_model_that_stacks_frames_is_refused():
    policy = Policy(made(PPO, CART), n_stack=2)
    with pytest.raises(UnreadableError, match=r"This PPO stacks frames \(n_stack=2\)$"):
        read(recognize(policy), policy)
