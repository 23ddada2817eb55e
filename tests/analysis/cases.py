"""Envs of one step, whose return is a known function of their parameters."""

from functools import partial

import gymnasium as gym
import numpy as np

from robust_gym import Param, Perturb


class Formula(gym.Env):
    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(2)
    played = 0

    def __init__(self, function, size):
        self.function, self.x = function, np.zeros(size)
        self.metadata = {"render_modes": [], "reusable": True}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        Formula.played += 1
        value = float(self.function(self.x, self.np_random))
        return 0, value - 10 * action, True, False, {"cost": -value}


def set_coordinate(index, env, value):
    env.x[index] = value


def names(size):
    return [f"x{index}" for index in range(size)]


def formula(function, size, end=1.0, labels=None):
    """A function that makes the env, and the ranges of its parameters."""
    labels = labels or names(size)
    params = {
        name: Param(partial(set_coordinate, index), nominal=0.0, low=-end, high=end)
        for index, name in enumerate(labels)
    }
    return lambda: Perturb(Formula(function, size), params), dict.fromkeys(labels, (-end, end))


def idle(observation):
    return 0
