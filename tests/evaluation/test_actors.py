"""Each kind of policy acts in a sweep as it did in training."""

import functools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import A2C, DQN, SAC
from stable_baselines3.common.atari_wrappers import ClipRewardEnv, EpisodicLifeEnv
from stable_baselines3.common.monitor import Monitor

from robust_agents import Policy
from robust_gym import sweep
from tests.helpers import Echo, echo

NOMINAL = {"action_noise": [0]}


def last_actions(policy, make, **options):
    return sweep(policy, make, NOMINAL, info_keys=["action"], **options).episodes["action"]


class Numbered(Echo):
    def reset(self, *, seed=None, options=None):
        self.number = seed or 0
        return super().reset(seed=seed)


def masked():
    """Only one action is allowed: the episode's seed plus the time."""

    def allowed(env):
        return np.arange(100) == env.unwrapped.number + env.unwrapped.time

    return ActionMasker(gym.wrappers.TimeLimit(Numbered(), 3), allowed)


@pytest.mark.parametrize("wrap", [lambda model: model, Policy], ids=["model", "Policy"])
def test_each_episode_gets_its_own_action_mask(wrap):
    policy = wrap(MaskablePPO("MlpPolicy", masked(), seed=0))
    assert list(last_actions(policy, masked, episodes=5, seed=10, batch_size=2)) == [*range(12, 17)]
    with pytest.raises(ValueError, match="env has no action_masks"):
        last_actions(policy, echo, episodes=1)


class Arcade(Echo):
    """Two lives of four steps. Step `t` pays `10 t`, so a game pays 360."""

    @property
    def ale(self):
        return self

    def observe(self):
        return super().observe() + self.np_random.random(dtype=np.float32)

    def lives(self):
        return 2 - self.time // 4

    def step(self, action):
        observation, *_, info = super().step(action)
        return observation, 10.0 * self.time, self.time == 8, False, info


@pytest.mark.parametrize("batch_size", [1, 3])
def test_a_return_is_the_whole_games_unclipped_score(batch_size):
    def make():
        return ClipRewardEnv(EpisodicLifeEnv(Monitor(Arcade())))

    model = A2C("MlpPolicy", make(), seed=0)
    rows = sweep(model, make, NOMINAL, episodes=3, batch_size=batch_size).episodes
    assert list(rows["episode_return"]) == [360] * 3


@pytest.mark.parametrize("batch_size", [1, 3])
def test_each_life_starts_an_episode_for_the_policy(batch_size, monkeypatch):
    starts, predict = [], A2C.predict

    @functools.wraps(predict)
    def watching(self, observation, state, episode_start, deterministic):
        starts.append(bool(episode_start[0]))
        return predict(self, observation, state, episode_start, deterministic)

    monkeypatch.setattr(A2C, "predict", watching)

    def make():
        return EpisodicLifeEnv(Monitor(Arcade()))

    sweep(A2C("MlpPolicy", make()), make, NOMINAL, episodes=batch_size, batch_size=batch_size)
    assert starts == [True, False, False, False, True, False, False]


def test_dqn_tosses_its_coin_for_each_episode():
    model = DQN("MlpPolicy", echo(), buffer_size=1, seed=0)
    model.exploration_rate = 0.5
    greedy = model.predict(np.zeros(2, np.float32), deterministic=True)[0]
    actions = last_actions(model, lambda: echo(1), episodes=50, deterministic=False)
    assert 15 <= (actions == greedy).sum() <= 35  # one coin for the batch would give about 0 or 50


@pytest.mark.parametrize("cls", [A2C, SAC])
def test_gsde_draws_noise_for_each_episode_from_the_seed(cls):
    def make():
        return echo(2, action_space=spaces.Box(-99, 99))

    model = cls("MlpPolicy", make(), seed=0, use_sde=True)
    first = last_actions(model, make, episodes=6, deterministic=False)
    model.policy.reset_noise()
    assert first.nunique() == 6
    assert first.equals(last_actions(model, make, episodes=6, deterministic=False))


class Counter:
    """Its action is the number of steps since `reset`."""

    steps = 50

    def reset(self):
        self.steps = 0

    def act(self, observation):
        self.steps += 1
        return self.steps


class CalledCounter(Counter):
    __call__ = Counter.act


class PredictingCounter(Counter):
    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return np.full(len(observation), self.act(observation)), None


@pytest.mark.parametrize("policy", [CalledCounter(), Counter().act, PredictingCounter()])
def test_a_controller_is_reset_before_each_episode(policy):
    assert list(last_actions(policy, lambda: echo(4), episodes=3)) == [4, 4, 4]


def test_a_controller_whose_reset_needs_arguments_starts_as_it_was_handed_in():
    class Needy(CalledCounter):
        def reset(self, pose):
            raise AssertionError

    assert list(last_actions(Needy(), lambda: echo(4), episodes=2)) == [54, 54]


def test_a_model_trained_on_rescaled_actions_is_refused():
    model = A2C("MlpPolicy", echo(action_space=spaces.Box(-1, 1)), seed=0)
    with pytest.raises(ValueError, match="RescaleAction"):
        last_actions(model, lambda: echo(1, action_space=spaces.Box(-2, 2)), episodes=1)


def test_an_infinite_reading_reaches_a_controller_and_ends_a_networks_episode():
    def make():
        env = echo(3)
        return gym.wrappers.TransformObservation(env, lambda o: np.where(o == 2, np.inf, o), None)

    policies = {"controller": lambda observation: 0, "network": A2C("MlpPolicy", make())}
    with pytest.warns(UserWarning, match="1 of 2 episodes diverged"):
        rows = sweep(policies, make, NOMINAL, episodes=1).episodes
    assert list(rows["episode_return"].fillna(-1)) == [3, -1]
