import copy

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog, minimize_scalar
from stable_baselines3 import SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from robust_agents import RFLTV, RobustSAC
from robust_agents.deep.sac.compiled import CompiledUpdate
from robust_agents.deep.sac.policies import RobustSACPolicy, Standardize
from robust_agents.deep.sac.update import expectile_loss
from tests.helpers import echo

PENDULUM = "Pendulum-v1"
SMALL = {"learning_starts": 40, "buffer_size": 1000, "seed": 0, "device": "cpu"}


def three_motors():
    env = echo(observation_space=spaces.Box(-3, 9, (5,)), action_space=spaces.Box(0, 4, (3,)))
    env = gym.wrappers.TransformReward(env, lambda _: env.unwrapped.np_random.normal())
    env.step = lambda action, step=env.step: ending(*step(action))
    return env


def ending(observation, reward, terminated, truncated, info):
    return observation, reward, bool(reward > 1), truncated, info


def assert_alike(first, second):
    ours, theirs = first.policy.state_dict(), second.policy.state_dict()
    th.testing.assert_close(ours, theirs, rtol=1e-3, atol=2e-5)
    th.testing.assert_close(first.log_ent_coef, second.log_ent_coef, rtol=1e-4, atol=1e-6)
    for key, value in second.logger.name_to_value.items():
        assert first.logger.name_to_value[key] == pytest.approx(value, rel=1e-3, abs=1e-5), key


@pytest.mark.parametrize(
    "settings",
    [
        {"radius": 0.4},
        {"batch_size": 21, "policy_kwargs": {"net_arch": {"pi": [9], "qf": [17, 5, 6]}}},
        {"policy_kwargs": {"n_critics": 3, "net_arch": []}, "ent_coef": 0.3},
        {"gradient_steps": 3, "target_update_interval": 2, "target_entropy": 1, "gamma": 0.5},
        {"n_steps": 3, "policy_kwargs": {"n_critics": 1, "share_features_extractor": True}},
    ],
    ids=str,
)
def test_the_compiled_update_is_the_autograd_one(settings):
    fast, slow = (
        RobustSAC("MlpPolicy", three_motors(), compiled=each, **SMALL, **settings).learn(50)
        for each in (True, False)
    )
    assert isinstance(fast._update, CompiledUpdate)
    assert_alike(fast, slow)
    gradients = [[weight.grad for weight in each.actor.parameters()] for each in (fast, slow)]
    th.testing.assert_close(*gradients, rtol=1e-2, atol=1e-5)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("envs", [1, 2])
def test_with_everything_off_it_is_sb3s_sac(compiled, envs):
    def make():
        return three_motors() if envs == 1 else VecNormalize(make_vec_env(three_motors, envs))

    shared = {"learning_rate": 1e-3, "batch_size": 32, "tau": 0.1, **SMALL}
    off = {"radius": 0, "shake": 0, "policy_kwargs": {"standardize": False}}
    ours = RobustSAC("MlpPolicy", make(), compiled=compiled, **off, **shared).learn(60)
    theirs = SAC("MlpPolicy", make(), policy_kwargs={"net_arch": [64, 64]}, **shared).learn(60)
    assert_alike(ours, theirs)


@given(st.lists(st.floats(-5, 5), min_size=2, max_size=6), st.floats(0, 0.9))
def test_the_loss_is_least_at_the_worst_reweighted_mean(targets, radius):
    count, target = len(targets), th.tensor(targets, dtype=th.float64)
    found = minimize_scalar(lambda q: expectile_loss(th.tensor(q), target, radius).item())
    eye, ones = np.eye(count), np.ones((count, 1))
    limits = np.block([[eye, -(1 + radius) * ones], [-eye, (1 - radius) * ones]])
    worst = linprog([*targets, 0], limits, np.zeros(2 * count), [[1] * count + [0]], [1])
    assert found.x == pytest.approx(worst.fun, abs=1e-4)


class Coin(gym.Env):
    """One step, which pays 0 or 1 at even odds."""

    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), float(self.np_random.integers(2)), True, False, {}


@pytest.mark.parametrize("radius", [0, 0.6])
@pytest.mark.slow
def test_the_critic_learns_the_robust_value_of_a_coin(radius):
    model = RobustSAC("MlpPolicy", Coin(), radius=radius, keep_best=False, seed=0).learn(5_000)
    values = th.cat(model.critic(th.ones(9, 1), th.linspace(-0.9, 0.9, 9)[:, None]))
    assert values.mean().item() == pytest.approx((1 - radius) / 2, abs=0.03)


def test_shake_reaches_the_env_and_not_the_buffer():
    received = []

    def note(locals_, _):
        received.append(locals_["infos"][0]["action"] / 2 - 1)
        return True

    env = echo(steps=200, action_space=spaces.Box(0, 4, (3,)))
    model = RobustSAC("MlpPolicy", env, shake=0.2, learning_starts=4000, seed=0).learn(4000, note)
    sent, got = model.replay_buffer.actions[:4000, 0, 0], np.array(received)[:, 0]
    fits, jitter = [], []
    for x, y in zip(sent.reshape(20, -1), got.reshape(20, -1), strict=True):
        unclipped = abs(x) < 0.6
        fits.append(np.polyfit(x[unclipped], y[unclipped], 1))
        jitter.append(np.std((y - np.polyval(fits[-1], x))[unclipped]))
    gains, biases = np.transpose(fits)
    assert np.mean(jitter) == pytest.approx(0.06, rel=0.1)
    assert np.log(gains).std() == pytest.approx(0.2 / 3**0.5, rel=0.3)
    assert biases.std() == pytest.approx(0.06 / 3**0.5, rel=0.3)
    assert abs(got).max() == 1


@given(st.integers(1, 20), st.integers(0, 99))
def test_scaling_follows_all_that_it_was_shown(cut, seed):
    rows = np.random.default_rng(seed).normal([100, 0, 7], [5, 1, 0], (30, 3))
    scaler = Standardize(spaces.Box(-np.inf, np.inf, (3,)))
    for part in np.split(rows, [cut]):
        scaler.show(part)
    scaled = scaler(th.tensor(rows, dtype=th.float32)).numpy()
    assert scaled.mean(axis=0) == pytest.approx(0, abs=1e-4)
    assert scaled.std(axis=0) == pytest.approx([1, 1, 0], abs=1e-4)


def test_the_scaling_is_saved_with_the_policy(tmp_path):
    model = RobustSAC("MlpPolicy", three_motors(), **SMALL).learn(50)
    assert model.actor.features_extractor.mean.mean() == pytest.approx(3, abs=1)
    model.policy.save(tmp_path / "policy.pth")
    observation = np.arange(5, dtype=np.float32)
    loaded = RobustSACPolicy.load(tmp_path / "policy.pth").predict(observation, deterministic=True)
    assert loaded[0] == pytest.approx(model.predict(observation, deterministic=True)[0])
    assert model._best_actions(observation[None])[0] == pytest.approx(loaded[0], abs=1e-5)


def in_a_dict():
    env = gym.make(PENDULUM)
    space = spaces.Dict(x=env.observation_space)
    return gym.wrappers.TransformObservation(env, lambda x: {"x": x}, space)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"use_sde": True}, "gSDE"),
        ({"policy": "MultiInputPolicy", "env": in_a_dict()}, "Dict"),
        ({"policy_kwargs": {"optimizer_class": th.optim.SGD}}, "SGD"),
        ({"policy_kwargs": {"activation_fn": th.nn.Tanh}}, "Tanh"),
    ],
)
def test_what_the_kernels_cannot_honour_runs_on_autograd(changes, reason):
    settings = {"policy": "MlpPolicy", "env": PENDULUM, **SMALL, **changes}
    with pytest.raises(ValueError, match=reason):
        RobustSAC(compiled=True, **settings)
    assert RobustSAC(**settings).learn(43)._n_updates == 3


def test_freezing_the_actor_in_mid_run_is_obeyed():
    model = RobustSAC("MlpPolicy", PENDULUM, **SMALL).learn(45)
    model.actor.mu.requires_grad_(False)
    before = copy.deepcopy(model.actor.state_dict())
    model.train(gradient_steps=2)
    assert th.equal(model.actor.mu.weight, before["mu.weight"])
    assert not th.equal(model.actor.log_std.weight, before["log_std.weight"])


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("field", ["rewards", "observations", "next_observations"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_loss_that_is_not_finite_stops_training(compiled, field, value):
    model = RobustSAC("MlpPolicy", PENDULUM, compiled=compiled, **SMALL).learn(42)
    getattr(model.replay_buffer, field)[:] = value
    with pytest.raises(FloatingPointError, match="critic loss"):
        model.train(gradient_steps=1)
    assert all(weight.isfinite().all() for weight in model.policy.parameters())


def test_it_takes_over_a_zip_of_sacs(tmp_path):
    SAC("MlpPolicy", PENDULUM, policy_kwargs={"net_arch": [8]}, **SMALL).save(tmp_path / "sac")
    model = RobustSAC.load(tmp_path / "sac", env=gym.make(PENDULUM), radius=0.2).learn(45)
    assert isinstance(model._update, CompiledUpdate)


def test_each_agent_points_to_the_other():
    with pytest.raises(ValueError, match="use RFLTV"):
        RobustSAC("MlpPolicy", "CartPole-v1")
    with pytest.raises(ValueError, match="use RobustSAC"):
        RFLTV("MlpPolicy", PENDULUM)


@pytest.mark.parametrize("setting", [{"radius": 1}, {"shake": -1}, {"compiled": "yes"}], ids=str)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        RobustSAC("MlpPolicy", PENDULUM, **setting)
