"""A certificate speaks only of the parameters that what was played has moved."""

import gymnasium as gym
import numpy as np
import pytest

from robust_gym import Param, Perturb, certify, sweep
from tests.habits import GAINS, ZERO, Lottery, still

QUICK = {"threshold": 1, "failure_rate": 0.2, "episodes": 200, "progress": False}


class Cart(Lottery):
    """Shows its `drag` and is paid its `bonus`. It forgets its `brake`, and never reads `paint`."""

    drag = bonus = brake = paint = 0.0
    steps = 3

    def reset(self, **options):
        self.brake = 0.0
        return super().reset(**options)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation + self.drag + self.brake, reward + self.bonus, *rest


def cart(**timing):
    def param(name):
        return Param(lambda env, value: setattr(env.unwrapped, name, value), 0.0, low=0, high=1)

    params = {name: param(name) for name in ("drag", "bonus", "brake", "paint")}
    return Perturb(Cart(0), params, **timing)


def test_a_param_that_moves_an_observation_or_a_reward_is_covered():
    found = certify(still, cart, {"drag": (0, 1), "bonus": (0, 1)}, **QUICK)
    assert (found.passed, found.share, found.uncovered) == (True, 1, [])


@pytest.mark.parametrize("idle", ["brake", "paint"])
def test_an_idle_param_is_uncovered(idle):
    beside = certify(still, cart, {"drag": (0, 1), idle: (0, 1)}, shrink=False, **QUICK)
    assert (beside.passed, beside.share, beside.uncovered) == (False, 0.5, [idle])
    assert beside.ranges == {"drag": (0, 1), idle: (0, 0)}
    assert f"says nothing of {idle}" in " ".join(beside.sentences())
    alone = certify(still, cart, {idle: (0.5, 1)}, shrink=False, **QUICK)
    assert (alone.passed, alone.share, alone.ranges) == (False, 0, {})


@pytest.mark.parametrize(
    ("timing", "is_felt"),
    [({"onset": 2}, True), ({"onset": 3}, False), ({"onset": 1, "ramp": 50}, False)],
)
def test_a_shift_that_comes_after_the_end_is_uncovered(timing, is_felt):
    found = certify(still, lambda: cart(**timing), {"obs_bias": (0, 1)}, shrink=False, **QUICK)
    assert (found.passed, found.share) == (is_felt, is_felt)
    assert found.uncovered == ([] if is_felt else ["obs_bias"])


class Prompt(Lottery):
    """Shows 1 after its first step, and pays only if the very next action answers that."""

    def show(self):
        return 0

    def step(self, action):
        self.time += 1
        return ZERO + 1, float(action[0] > 0.5), self.time == 2, False, {}


def test_a_range_that_shrinks_to_its_nominal_value_is_uncovered():
    def run(ranges):
        return certify(lambda seen: 0.9 * seen, lambda: Prompt(0), ranges, **QUICK)

    alone, beside = run({"action_delay": (0, 1)}), run({"action_delay": (0, 1)} | GAINS)
    assert (alone.share, alone.uncovered) == (0, ["action_delay"])
    assert (beside.passed, beside.uncovered) == (False, ["action_delay"])
    assert beside.share > 0


def test_a_built_in_parameter_that_acts_and_changes_nothing_is_covered():
    assert certify(still, lambda: Lottery(0), GAINS, shrink=False, **QUICK).passed


def test_every_episode_that_outlasts_the_period_is_pushed():
    def make():
        return gym.make("HalfCheetah-v5", max_episode_steps=45)

    report = sweep(lambda _: np.zeros(6), make, {"push": [0, 1]}, episodes=8, progress=False)
    calm, pushed = report.episodes["episode_return"].to_numpy().reshape(2, -1)
    assert (calm != pushed).all()
