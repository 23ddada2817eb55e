import math
import warnings

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import DQN
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from torch.nn.utils import parameters_to_vector

from robust_agents import RFLTV, Backup
from tests.helpers import CARTPOLE, echo

QUICK = {"learning_starts": 20, "buffer_size": 500, "batch_size": 8, "seed": 0}


def make(env=CARTPOLE, policy="MlpPolicy", **kwargs):
    return RFLTV(policy, env, **{**QUICK, **kwargs})


def weights(module):
    return parameters_to_vector(module.parameters()).detach().clone()


@pytest.mark.parametrize(("backup", "combine"), [("action", th.mean), ("slack", th.amin)])
def test_q_net_gives_the_values_that_it_acts_on(backup, combine):
    model = make(backup=backup).learn(60)
    observations = th.randn(50, 4)
    values = model.q_net(observations)
    assert th.allclose(values, combine(th.stack(model.q_net.both(observations)), dim=0))
    actions = model.predict(observations.numpy(), deterministic=True)[0]
    assert actions.tolist() == values.argmax(dim=1).tolist()
    logged = {"train/loss", "train/dual_loss", "train/mean_q", "train/mean_g"}
    assert logged <= model.logger.name_to_value.keys()


@pytest.mark.parametrize(
    ("policy", "space"),
    [
        ("CnnPolicy", spaces.Box(0, 255, (36, 36, 3), np.uint8)),
        ("MultiInputPolicy", spaces.Dict(a=spaces.Box(0, 1, (3,)), b=spaces.Discrete(3))),
        ("MlpPolicy", spaces.Discrete(5)),
        ("MlpPolicy", spaces.MultiDiscrete([2, 3, 4])),
        ("MlpPolicy", spaces.Box(0, 1, (2, 3), np.float64)),
    ],
)
def test_every_kind_of_observation_trains_all_three_networks(policy, space):
    model = make(echo(observation_space=space), policy)
    networks = model.q_net.first, model.q_net.second, model.policy.dual_net
    before = [weights(network) for network in networks]
    model.learn(25)
    assert not any(map(th.equal, before, map(weights, networks)))


def test_dual_net_arch_defaults_to_net_arch():
    def sizes(**policy_kwargs):
        policy = make(policy_kwargs=policy_kwargs).policy
        return len(weights(policy.q_net.first)), len(weights(policy.dual_net))

    assert sizes(net_arch=[3]) == (23, 23)
    assert sizes(net_arch=[3], dual_net_arch=[]) == (23, 10)


def test_the_schedule_reaches_both_optimizers():
    policy = make().learn(50).policy
    rates = [each.param_groups[0]["lr"] for each in (policy.optimizer, policy.dual_optimizer)]
    assert rates == pytest.approx([1e-4, 1e-4])


def test_targets_move_after_each_update_or_at_an_interval():
    model = make(tau=0.25)
    start = weights(model.q_net_target)
    model.learn(21)
    assert th.allclose(
        weights(model.q_net_target), start.lerp(weights(model.q_net), 0.25), atol=1e-7
    )
    model = make(tau=1, target_update_interval=40).learn(39)
    assert th.equal(weights(model.q_net_target), start)
    last = weights(model.q_net)
    assert th.allclose(weights(model.learn(1, reset_num_timesteps=False).q_net_target), last)


def test_each_env_tosses_its_own_coin():
    model = make(make_vec_env(echo, 4))
    model.exploration_rate = 0.5
    actions = model.predict(np.zeros((1000, 2)))[0]
    assert (actions == model.predict(np.zeros(2), deterministic=True)[0]).mean() == pytest.approx(
        0.5, abs=0.06
    )


class Constant(Backup):
    def dual(self, output, q):
        return output

    def dual_loss(self, g, batch, radius):
        return (g - 3) ** 2

    def target(self, g, batch, radius):
        return g + radius


def test_a_backup_of_ones_own(tmp_path):
    env = echo(1, action_space=spaces.Discrete(1))
    make(env, backup=Constant(), radius=0.5, learning_rate=3e-3).learn(300).save(tmp_path / "model")
    model = RFLTV.load(tmp_path / "model")
    assert isinstance(model.backup, Constant)
    assert model.q_net(th.zeros(1, 2)).item() == pytest.approx(3.5, abs=0.1)


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"radius": 1}, r"radius must be a number in \[0, 1\)"),
        ({"radius": -0.1}, "radius"),
        ({"radius": math.nan}, "radius"),
        ({"backup": "actions"}, "backup.*action, mixture, fail_state, slack"),
        ({"slack": -1}, "slack"),
        ({"gamma": 99}, "gamma"),
        ({"tau": -1}, "tau"),
        ({"batch_size": 0}, "batch_size"),
        ({"fail_value": math.inf}, "fail_value"),
        ({"n_steps": 3}, "n_steps must be 1"),
        ({"replay_buffer_class": NStepReplayBuffer}, "n_steps must be 1"),
        ({"env": "Pendulum-v1"}, "RFL-TV needs discrete actions"),
        ({"env": echo(action_space=spaces.Discrete(2, start=1))}, "start at 0"),
    ],
)
def test_bad_input(kwargs, message):
    with pytest.raises(ValueError, match=message):
        make(**kwargs)


def test_loading_checks_too(tmp_path):
    model = make()
    model.save(tmp_path / "ours")
    with pytest.raises(ValueError, match="radius"):
        RFLTV.load(tmp_path / "ours", radius=5)

    dqn = DQN("MlpPolicy", CARTPOLE, n_steps=3, buffer_size=50)
    dqn.save_replay_buffer(tmp_path / "buffer")
    before = model.replay_buffer
    with pytest.raises(ValueError, match="n_steps"):
        model.load_replay_buffer(tmp_path / "buffer")
    assert model.replay_buffer is before
    model.replay_buffer = dqn.replay_buffer
    with pytest.raises(ValueError, match="n_steps"):
        model.learn(30)


@pytest.mark.parametrize("backup", ["action", "mixture", "fail_state", "slack"])
@pytest.mark.parametrize("reward", [math.nan, math.inf, 1e30])
@pytest.mark.parametrize("compiled", [True, False])
def test_a_non_finite_loss_stops_training_and_spares_the_weights(backup, reward, compiled):
    model = make(echo(reward=reward), backup=backup, compiled=compiled)
    with pytest.raises(FloatingPointError, match="not finite"):
        model.learn(30)
    assert weights(model.policy).isfinite().all()


@pytest.mark.parametrize(
    ("backup", "reward", "count"),
    [("fail_state", -1, 1), ("slack", -1, 1), ("action", -1, 0), ("fail_state", 1, 0)],
)
def test_values_below_the_floor_warn_once(backup, reward, count):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        make(echo(reward=reward), backup=backup).learn(60)
    assert sum("assumes no value is below" in str(w.message) for w in caught) == count


@pytest.mark.parametrize("name", ["slack", "fail_value"])
def test_a_setting_of_another_backup_warns(name):
    with pytest.warns(UserWarning, match=f"{name}=0.5 does nothing without backup="):
        RFLTV("MlpPolicy", CARTPOLE, **{name: 0.5})
