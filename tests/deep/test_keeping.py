"""`keep_best`, on a task that is learned within a hundred steps."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import robust_agents
from robust_agents.deep import keeping
from tests.deep.test_rfltv import QUICK, weights
from tests.helpers import CARTPOLE, FIXTURES

GAP, STEPS, LENGTH = 50, 200, 5
ONE = np.ones(1, np.float32)


class Lever(gym.Env):
    """Action 1 pays 1, and action 0 nothing. It counts its steps, and cannot be copied."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)
    steps = 0

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return ONE, {}

    def step(self, action):
        self.time += 1
        self.steps += 1
        return ONE, float(action), self.time == LENGTH, False, {}

    def __reduce__(self):
        raise TypeError("There is only one Lever")


@pytest.fixture(autouse=True)
def _frequent_checks(monkeypatch):
    monkeypatch.setattr(keeping, "SHORTEST_GAP", GAP)


@pytest.fixture(params=["RFLTV", "OptimisticRFLTV"])
def agent(request):
    return getattr(robust_agents, request.param)


def make(agent, env=None, **kwargs):
    task = {"gamma": 0, "learning_rate": 0.01, "exploration_final_eps": 0.5}
    small = {"policy_kwargs": {"net_arch": [4]}, **QUICK}
    if agent is robust_agents.OptimisticRFLTV:
        small["n_candidates"] = 2
    return agent("MlpPolicy", env or Lever(), **task | small | kwargs)


def ruin(names, _):
    """A callback that makes the critics prefer action 0, ten steps before the end."""
    model = names["self"]
    if model.num_timesteps == STEPS - 10:
        model.q_net.first.q_net[-1].bias.data[..., 0] += 100
    return True


def choice(model):
    return model.predict(ONE, deterministic=True)[0]


def first_weights_in_learn(model):
    seen = []
    model.learn(1, lambda *_: seen.append(weights(model.policy)) or True, reset_num_timesteps=False)
    return seen[0]


@pytest.mark.parametrize("path", [{"compiled": True}, {"compiled": False, "train_freq": 4}])
def test_a_ruined_policy_comes_back(agent, path):
    assert choice(make(agent, **path).learn(STEPS, ruin)) == 1


def test_switched_off_it_ends_ruined_and_takes_no_extra_step(agent):
    env = Lever()
    model = make(agent, env, keep_best=False).learn(STEPS, ruin)
    assert (choice(model), model.check_steps, env.steps) == (0, 0, STEPS)
    with pytest.raises(ValueError, match="keep_best must be"):
        make(agent, keep_best="yes")


def test_the_last_policy_stays_if_it_is_as_good(agent):
    model = make(agent).learn(STEPS)
    assert model.check_steps > 0
    assert choice(model) == 1
    assert th.equal(weights(model.policy), first_weights_in_learn(model))


@pytest.mark.parametrize("saved", [False, True])
def test_learning_goes_on_from_the_live_weights(agent, saved, tmp_path):
    model, live = make(agent), []

    def ruin_and_note(names, _):
        live.append(weights(model.policy))
        return ruin(names, _)

    # No update follows the last step's callback, if the learning rate has fallen to 0.
    model.lr_schedule = lambda remaining: 0.01 * (remaining > 0.01)
    model.learn(STEPS, ruin_and_note)
    if saved:
        model.save(tmp_path / "model")
        model = agent.load(tmp_path / "model", Lever())
    assert choice(model) == 1
    critics = len(weights(model.q_net))
    assert th.equal(first_weights_in_learn(model)[:critics], live[-1][:critics])
    assert choice(model) == 0


def test_weights_that_the_user_put_in_are_not_replaced(agent):
    model = make(agent).learn(STEPS, ruin)
    model.policy.load_state_dict(make(agent, seed=1).policy.state_dict())
    assert th.equal(weights(model.policy), first_weights_in_learn(model))


def test_checks_play_in_the_training_env_and_are_counted_apart(agent):
    env = Lever()
    model = make(agent, env).learn(STEPS, ruin)
    checks, finals = 3 * 3 * LENGTH, 2 * 15 * LENGTH  # the last policy, then one perfect snapshot
    assert (model.num_timesteps, model.check_steps) == (STEPS, checks + finals)
    assert env.steps == STEPS + model.check_steps
    assert (model.replay_buffer.size(), len(model.ep_info_buffer)) == (STEPS, STEPS // LENGTH)
    model.learn(STEPS, reset_num_timesteps=False)
    assert env.steps == 2 * STEPS + model.check_steps
    assert model.learn(GAP).check_steps == 0


def test_a_run_that_a_callback_stops_keeps_its_last_weights(agent):
    model = make(agent)
    model.learn(STEPS, lambda *args: ruin(*args) and model.num_timesteps < STEPS - 5)
    assert choice(model) == 0


def test_checks_leave_vec_normalize_alone_and_score_true_rewards():
    levers = [Lever(), Lever()]
    envs = VecNormalize(DummyVecEnv([lambda env=env: env for env in levers]), norm_obs=False)
    model = make(robust_agents.RFLTV, envs).learn(STEPS, ruin, log_interval=None)
    assert choice(model) == 1
    assert sum(env.steps for env in levers) == STEPS + model.check_steps
    assert model.logger.name_to_value["check/return"] == LENGTH
    assert (envs.training, envs.norm_reward, round(envs.ret_rms.count)) == (True, True, STEPS)


def test_stored_transitions_never_span_a_check():
    model = make(robust_agents.RFLTV, make_vec_env(CARTPOLE, 2), buffer_size=1000)
    model.learn(STEPS).learn(STEPS, reset_num_timesteps=False)
    before, after = model.replay_buffer.observations, model.replay_buffer.next_observations
    assert model.check_steps > 0
    assert after[..., 0] == pytest.approx(before[..., 0] + 0.02 * before[..., 1], abs=1e-6)


def test_an_env_that_forbids_early_resets_is_not_checked():
    model = make(robust_agents.RFLTV, Monitor(Lever(), allow_early_resets=False))
    assert model.learn(STEPS).check_steps == 0


def test_a_format_1_model_goes_on_with_checks(agent):
    model = agent.load(FIXTURES / "models-1" / agent.__name__, gym.make(CARTPOLE))
    assert (model.keep_best, model.check_steps, model.format_version) == (True, 0, 4)
    assert model.learn(2 * GAP, reset_num_timesteps=False).check_steps > 0


def test_a_format_2_model_holds_its_best_and_its_live_weights():
    model = robust_agents.RFLTV.load(FIXTURES / "models-2" / "RFLTV", Lever())
    assert (choice(model), model.check_steps) == (1, 195)
    assert choice(model.learn(1, reset_num_timesteps=False)) == 0
