"""Small environments and policies that several test modules use."""

import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs import toy_text

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
CARTPOLE = "RobustCartPole-v0"
# Classes, because their ids change between Gymnasium versions.
TOY_TEXT = {
    name: getattr(toy_text, f"{name}Env") for name in ("FrozenLake", "CliffWalking", "Taxi")
}


def few_or_study(name, few, many):
    """Parametrize a test to run with `few` in every check, and with `many` in `make studies`."""
    cases = [few, pytest.param(many, marks=pytest.mark.study)]
    return pytest.mark.parametrize(name, cases, ids=["few", "study"])


def first_or_study(name, values):
    """Parametrize a test to run on the first value, and on the others in `make studies`."""
    first, *others = values
    studied = [pytest.param(value, marks=pytest.mark.study) for value in others]
    return pytest.mark.parametrize(name, [first, *studied])


def python(*args, cwd=None, check=True, env=None):
    """Run Python in a new process that can import the tests."""
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **(env or {})}
    command = [sys.executable, *map(str, args)]
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def balance(observation):
    """A linear controller for CartPole."""
    return int(observation @ np.array([0.1, 0.3, 3.0, 0.8]) > 0)


def lean(observation):
    """A poor one, whose episodes are short."""
    return int(observation[2] > 0)


def trajectory(env, seed=0, steps=30, action=None):
    """The first observation, then each step's result, under one action or seeded random ones."""
    env.action_space.seed(seed)
    history = [env.reset(seed=seed)[0]]
    for _ in range(steps):
        history.append(env.step(env.action_space.sample() if action is None else action)[:4])
        if any(history[-1][2:]):
            break
    return history


class Echo(gym.Env):
    """Observes the time, and reports the action that reached it."""

    def __init__(self, observation_space=None, action_space=None, reward=1.0):
        self.observation_space = observation_space or spaces.Box(-1e4, 1e4, (2,))
        self.action_space = action_space or spaces.Discrete(100)
        self.reward, self.drag, self.time = reward, 0.1, 0

    def observe(self):
        if self.observation_space.shape == (2,):
            return np.full(2, self.time, np.float32)
        return self.observation_space.sample()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        return self.observe(), self.reward, False, False, {"action": action, "drag": self.drag}


def echo(steps=10, **kwargs):
    return gym.wrappers.TimeLimit(Echo(**kwargs), steps)


def set_drag(env, value):
    env.drag = value


class OneState(gym.Env):
    """Action 0 pays 1 and terminates with probability 0.3. Action 1 pays 0 and continues."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action):
        ends = bool(action == 0 and self.np_random.random() < 0.3)
        return np.ones(1, np.float32), float(action == 0), ends, False, {}


class DeepSea(gym.Env):
    """A grid in which only `depth` moves to the right, each with a small cost, find a treasure.

    Cells are one-hot, and each has its two actions shuffled.
    """

    def __init__(self, depth, seed):
        self.depth, self.found = depth, 0
        self.observation_space = spaces.Box(0, 1, (depth * depth,))
        self.action_space = spaces.Discrete(2)
        self.right = np.random.default_rng(seed).integers(2, size=(depth, depth))

    def observe(self):
        return (np.arange(self.depth**2) == self.row * self.depth + self.column).astype(np.float32)

    def reset(self, *, seed=None, options=None):
        self.row = self.column = 0
        return self.observe(), {}

    def step(self, action):
        right = bool(action == self.right[self.row, self.column])
        self.row, self.column = self.row + 1, self.column + 1 if right else max(self.column - 1, 0)
        treasure = self.column == self.depth
        self.found += treasure
        return (
            self.observe(),
            treasure - 0.01 / self.depth * right,
            self.row == self.depth,
            False,
            {},
        )
