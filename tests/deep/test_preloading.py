"""Steps that reach the replay buffer from elsewhere count as the agent's own do."""

import copy

import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecNormalize

from robust_agents import RFLTV, OptimisticRFLTV, Policy, RobustSAC
from robust_agents.deep.sac.policies import scalers
from tests.helpers import CARTPOLE

PENDULUM = "RobustPendulum-v0"
STEPS = 60
SMALL = {"seed": 0, "buffer_size": 100, "learning_starts": 1000, "policy_kwargs": {"net_arch": [8]}}


def make(cls, env=None, **options):
    env = env or (PENDULUM if cls is RobustSAC else CARTPOLE)
    model = cls("MlpPolicy", env, **SMALL | {"compiled": False} | options)
    model.set_logger(Logger(None, []))
    return model


def by_adding(model, source, _folder=None, rows=range(STEPS)):
    log = source.replay_buffer
    for row in rows:
        fields = log.observations, log.next_observations, log.actions, log.rewards, log.dones
        model.replay_buffer.add(*(field[row] for field in fields), [{}] * log.n_envs)


def by_loading(model, source, folder):
    source.save_replay_buffer(folder / "buffer")
    model.load_replay_buffer(folder / "buffer")


def by_assigning(model, source, _folder=None):
    model.replay_buffer = copy.deepcopy(source.replay_buffer)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("fill", [by_adding, by_loading, by_assigning])
@pytest.mark.parametrize(
    ("cls", "options"), [(RobustSAC, {}), (RFLTV, {}), (OptimisticRFLTV, {"prior_scale": 0})]
)
@pytest.mark.slow
def test_it_learns_what_it_would_from_its_own_steps(cls, options, fill, compiled, tmp_path):
    options = options | {"compiled": compiled, "learning_rate": 1e-2}
    own, preloaded = make(cls, **options).learn(STEPS), make(cls, **options)
    fill(preloaded, own, tmp_path)
    for model in own, preloaded:
        model.set_random_seed(1)
        model.train(gradient_steps=5, batch_size=8)
    for name, tensor in own.policy.state_dict().items():
        np.testing.assert_allclose(preloaded.policy.state_dict()[name], tensor, atol=1e-6)


@pytest.mark.parametrize("cls", [RobustSAC, RFLTV])
def test_a_freshly_loaded_policy_saves_a_buffer_that_loads(cls, tmp_path):
    model = make(cls).learn(5)
    model.save(tmp_path / "model")
    Policy.load(tmp_path / "model").model.save_replay_buffer(tmp_path / "buffer")
    model.load_replay_buffer(tmp_path / "buffer")
    assert (model.replay_buffer.size(), model.replay_buffer.buffer_size) == (0, 100)


def test_each_step_is_counted_once_though_the_buffer_wraps():
    source, model = make(RobustSAC).learn(STEPS), make(RobustSAC).learn(110)
    model.learn(80, reset_num_timesteps=False)
    by_adding(model, source, rows=range(20))  # from row 90 to row 10
    model.learn(5, reset_num_timesteps=False).train(1, 8)
    assert {int(scaler.count) for scaler in scalers(model.policy)} == {215}


def test_the_scale_is_of_what_the_policy_sees_in_every_env():
    envs = VecNormalize(make_vec_env(PENDULUM, 2, seed=0))
    source = make(RobustSAC, envs).learn(STEPS)
    model = make(RobustSAC, envs)
    by_assigning(model, source)
    model.train(1, 8)
    seen = envs.normalize_obs(source.replay_buffer.observations[: STEPS // 2]).reshape(STEPS, 3)
    np.testing.assert_allclose(scalers(model.policy)[0].mean, seen.mean(axis=0), atol=1e-6)


@pytest.mark.parametrize(("cls", "message"), [(RobustSAC, "scale_action"), (RFLTV, "action 2")])
def test_an_action_that_the_agent_could_not_have_stored_is_refused(cls, message):
    model = make(cls)
    by_assigning(model, make(cls).learn(5))
    model.replay_buffer.actions[3] = 2
    with pytest.raises(ValueError, match=message):
        model.train(1, 8)


def test_the_buffer_of_another_env_is_refused():
    model = make(RFLTV, "RobustAcrobot-v0")
    by_assigning(model, make(RFLTV).learn(5))
    with pytest.raises(ValueError, match=r"\(4,\).*\(6,\)"):
        model.train(1, 8)
