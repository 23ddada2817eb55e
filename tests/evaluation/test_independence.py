"""A sweep gives the rates that a plain loop over the env would, wherever its draws come from."""

import random

import gymnasium as gym
import numpy as np
import pytest

from robust_gym import certify, sweep
from tests import habits
from tests.habits import GAINS, UNIT, ZERO, Lottery, still

NOMINAL = {"action_gain": [1]}
KINDS = [
    *(habits.OwnGenerator, habits.OwnRandomState, habits.OwnRandom, habits.MadeOnFirstUse),
    *(habits.DropsTheSeed, habits.GlobalNumpy, habits.GlobalRandom, habits.DrawsLate),
    *(habits.Cycles, habits.CyclesUnseen, habits.CyclesWithNoise, habits.CyclesWithGlobalNoise),
    *(habits.RotatesAList, habits.CountsEndings, habits.YieldsScenarios),
    *(habits.DrawsInItsStep, habits.DrawsFromItsModule),
]


def play(env, policy=still, grid=NOMINAL, **options):
    return sweep(policy, env, grid, progress=False, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_the_failure_rate_is_a_plain_loops_and_repeats(kind):
    first, second = (play(lambda: kind(0.25), episodes=64).episodes for _ in range(2))
    assert first["episode_return"].mean() == pytest.approx(0.75, abs=0.17)  # 3 deviations
    assert first.equals(second)


@pytest.mark.parametrize("kind", KINDS)
def test_an_env_that_fails_one_time_in_four_is_not_certified(kind):
    options = {
        "threshold": 1,
        "shrink": False,
        "failure_rate": 0.1,
        "episodes": 32,
        "progress": False,
    }
    assert not certify(still, lambda: kind(0.25), GAINS, **options).passed


def test_the_callers_generators_are_left_as_they_were():
    np.random.seed(5)
    random.seed(5)
    play(lambda: habits.GlobalNumpy(0.25), episodes=3)
    play(lambda: habits.GlobalRandom(0.25), episodes=3)
    assert np.random.random() == np.random.RandomState(5).random()
    assert random.random() == random.Random(5).random()


class DrawsFromAnotherModule(Lottery):
    def step(self, action):
        return ZERO, 0.0, True, False, {"ticket": self.ticket}

    def draw(self):
        self.resets = 0
        return habits.MODULES_RNG.random()


def test_workers_do_not_each_repeat_a_stream_that_no_seed_reaches():
    grid = {"action_gain": [1, 2, 3, 4]}
    rows = play(
        lambda: DrawsFromAnotherModule(0), still, grid, episodes=3, n_jobs=2, info_keys=["ticket"]
    )
    assert rows.episodes["ticket"].nunique() == 12


class FixedSeed(Lottery):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=7)


class FixedGlobalSeed(Lottery):
    def draw(self):
        np.random.seed(7)
        return np.random.random()


class FixedOwnSeed(habits.OwnRandomState):
    def draw(self):
        self.rng.seed(7)
        return self.rng.random()


@pytest.mark.parametrize("kind", [FixedSeed, FixedGlobalSeed, FixedOwnSeed])
def test_copies_of_one_episode_give_no_interval(kind):
    report = play(lambda: kind(0), episodes=20)
    row = report.summary().iloc[0]
    assert (row["mean"], row["identical"]) == (1, True)
    assert row[["low", "high"]].isna().all()
    with pytest.raises(ValueError, match="two episodes that differ"):
        report.breaking_point(0.5, on="low")


def test_episodes_that_differ_but_score_alike_keep_their_interval():
    assert play(lambda: Lottery(0), episodes=20).summary()["low"][0] == pytest.approx(0.839, 1e-3)


class Flags(Lottery):
    def __init__(self, rate, otherwise):
        super().__init__(rate)
        self.otherwise = otherwise

    def step(self, action):
        observation, paid, *ends, _ = super().step(action)
        return observation, paid, *ends, {"is_success": True} if paid else self.otherwise


@pytest.mark.parametrize(
    "otherwise", [{}, *({"is_success": no} for no in (np.nan, None, np.array([np.nan]), 0.0))]
)
def test_an_episode_that_does_not_say_it_succeeded_did_not(otherwise):
    report = play(lambda: Flags(0.7, otherwise), episodes=30)
    paid = report.episodes["episode_return"].mean()
    assert 0 < report.summary("is_success")["mean"][0] == paid < 0.6


class Servo(gym.Env):
    """Pays its action, which it does not clip to its Box."""

    observation_space = action_space = UNIT

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return ZERO, {}

    def step(self, action):
        return ZERO, float(action[0]), True, False, {}


def test_a_tiny_fault_changes_little_in_an_action_outside_the_box():
    grid = {"action_gain": [1, 1.001], "action_bias": [0.001], "action_jitter": [0.001]}
    rows = play(Servo, lambda _: ZERO - 4, grid, episodes=2).episodes
    np.testing.assert_allclose(rows["episode_return"], -4, atol=0.05)


class RedrawsMasses(gym.Wrapper):
    """Scales the masses that it found when it was first reset."""

    found = None

    def reset(self, **options):
        masses = self.unwrapped.model.body_mass
        self.found = masses.copy() if self.found is None else self.found
        masses[:] = self.found * random.uniform(0.995, 1.005)
        return super().reset(**options)

    def step(self, action):
        *rest, _ = super().step(action)
        return *rest, {"kg": self.unwrapped.model.body_mass.sum()}


def test_a_shift_acts_beside_the_envs_own_randomiser():
    def make():
        return RedrawsMasses(gym.make("InvertedPendulum-v5", max_episode_steps=2))

    rows = play(make, grid={"mass_scale": [3, 1, 0.5]}, episodes=2, info_keys=["kg"]).episodes
    nominal = make().unwrapped.model.body_mass.sum()
    np.testing.assert_allclose(rows["kg"], rows["value"] * nominal, rtol=0.006)
