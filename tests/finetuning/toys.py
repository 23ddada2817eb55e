"""Envs of one step, with policies that fail there, and a repair that is small enough to test."""

from functools import partial

import gymnasium as gym
import numpy as np

from robust_agents.finetuning import gym_lanes, policy, scoring, side_effects, training, tuner
from robust_gym import Param, Perturb
from tests.finetuning.graphs import graph, node, saved

RANGES, REQUIRE = {"wind": (-1, 1)}, "episode_return >= 0.6"


class Aim(gym.Env):
    """It sees the wind, and must lean into it: by as much, or with the action 1 beyond 0.3."""

    observation_space = gym.spaces.Box(-2, 2, (2,))

    def __init__(self, is_discrete=False, matters=1.0, prize=1.0):
        self.action_space = gym.spaces.Discrete(2) if is_discrete else gym.spaces.Box(-1, 1, (1,))
        self.is_discrete, self.matters, self.prize, self.wind = is_discrete, matters, prize, 0.0
        self.metadata = {"render_modes": [], "reusable": True}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = np.array([self.wind, self.np_random.uniform(-0.1, 0.1)], "f4")
        return self.seen, {}

    def step(self, action):
        if self.is_discrete:
            miss = float(action != (self.wind > 0.3))
        else:
            miss = abs(self.matters * float(action[0]) - self.wind)
        return self.seen, self.prize - miss, True, False, {"miss": miss}


def set_wind(env, value):
    env.wind = value


def aim(**settings):
    return Perturb(Aim(**settings), {"wind": Param(set_wind, nominal=0.0, low=-1, high=1)})


choose = partial(aim, is_discrete=True)


def upright(path, bias=(0.0,)):
    """A policy that ignores the wind."""
    stored = {"w": np.zeros((2, len(bias)), "f4"), "b": np.array(bias, "f4")}
    nodes = [node("Gemm", ["obs", "w", "b"], ["actions"])]
    return saved(graph(nodes, stored, ((1, 2), (1, len(bias)))), path)


def shrink(monkeypatch):
    """Few episodes, and steps long enough to learn from them."""
    for owner, constants in {
        training: {"ROUNDS": 2},
        tuner: {"STEPS_IN_AN_UPDATE": 64, "BATCH": 32, "MOST_RATE": 0.05, "AVERAGING": 0.3},
        policy: {"FIRST_RATE": 0.03, "CRITIC_WIDTHS": [8, 8]},
        gym_lanes: {"LANES": 16},
        scoring: {"WORLDS": 24, "NOMINAL_EPISODES": 2},
        side_effects: {"NOMINAL_EPISODES": 2, "UNSEEN_WORLDS": 4},
    }.items():
        for name, value in constants.items():
            monkeypatch.setattr(owner, name, value)
    monkeypatch.setattr(tuner, "TARGET_DIVERGENCE", 0.1)
