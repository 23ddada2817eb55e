"""Settings and zips of SB3's DQN act as they do there."""

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import DQN

from robust_agents import RFLTV, OptimisticRFLTV
from tests.deep.test_rfltv import QUICK, make, weights
from tests.helpers import CARTPOLE, echo


@pytest.mark.parametrize("agent", [RFLTV, OptimisticRFLTV])
@pytest.mark.parametrize(
    "given",
    [
        {"target_update_interval": 500},
        {"target_update_interval": 1},
        {"tau": 1.0},
        {"tau": 0.01, "target_update_interval": 500},
    ],
)
def test_what_is_left_out_is_dqns(agent, given, tmp_path):
    agent("MlpPolicy", CARTPOLE, **QUICK, **given).save(tmp_path / "model")
    ours, theirs = agent.load(tmp_path / "model"), DQN("MlpPolicy", CARTPOLE, **QUICK, **given)
    assert ours.tau == theirs.tau
    assert ours.target_update_interval == theirs.target_update_interval


@pytest.mark.parametrize(("given", "tau"), [({}, 0.01), ({"tau": 0.05}, 0.05)])
def test_otherwise_the_targets_follow_each_gradient_step(given, tau):
    model = make(**given)
    assert (model.tau, model.target_update_interval) == (tau, 1)


@pytest.mark.parametrize("compiled", [True, False])
def test_an_interval_alone_copies_the_critics_at_each_interval(compiled):
    model = make(target_update_interval=30, compiled=compiled)
    start = weights(model.q_net_target)
    assert th.equal(weights(model.learn(29).q_net_target), start)
    critics = weights(model.q_net)
    model.learn(5, reset_num_timesteps=False)
    assert th.equal(weights(model.q_net_target), critics)
    assert not th.equal(critics, start)


def test_an_interval_of_1_holds_the_targets_through_a_round_of_updates():
    model = make(target_update_interval=1, train_freq=30, gradient_steps=5)
    start = weights(model.q_net)
    assert th.equal(weights(model.learn(30).q_net_target), start)
    assert not th.equal(weights(model.q_net), start)


@pytest.mark.parametrize(
    ("policy", "space"),
    [
        ("MlpPolicy", spaces.Box(0, 1, (3,))),
        ("CnnPolicy", spaces.Box(0, 255, (1, 36, 36), np.uint8)),
        ("MultiInputPolicy", spaces.Dict(a=spaces.Box(0, 1, (3,)), b=spaces.Discrete(3))),
    ],
)
def test_a_dqn_zip_opens_with_its_values_and_trains_on_robustly(policy, space, tmp_path):
    env = echo(observation_space=space)
    theirs = DQN(policy, env, policy_kwargs={"net_arch": [12]}, **QUICK).learn(30)
    theirs.save(tmp_path / "dqn")
    ours = RFLTV.load(tmp_path / "dqn", env, radius=0.1)
    seen, _ = ours.policy.obs_to_tensor(space.sample())
    before = theirs.q_net(seen)
    assert th.equal(ours.q_net(seen), before)
    assert th.equal(ours.q_net_target(seen), theirs.q_net_target(seen))

    ours.learn(30, reset_num_timesteps=False).save(tmp_path / "robust")
    assert (ours.num_timesteps > 60, ours.logger.name_to_value["train/radius"]) == (True, 0.1)
    assert not th.equal(ours.q_net(seen), before)
    assert th.equal(RFLTV.load(tmp_path / "robust").q_net(seen), ours.q_net(seen))
