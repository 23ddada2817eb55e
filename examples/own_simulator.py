"""Sweep a home-made env over a parameter of its own. The policy is a plain function."""

import gymnasium as gym
import numpy as np

import robust_gym


class Drone(gym.Env):
    """Choose a thrust to hold an altitude of 0."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gym.spaces.Box(-1, 1, (1,))
    drag = 0.5

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.height, self.speed = self.np_random.uniform(-1, 1), 0.0
        return np.array([self.height, self.speed]), {}

    def step(self, action):
        self.speed += 0.1 * (action[0] - self.drag * self.speed)
        self.height += 0.1 * self.speed
        return np.array([self.height, self.speed]), -abs(self.height), False, False, {}


def make_env():
    drag = robust_gym.Param(lambda env, value: setattr(env, "drag", value), nominal=0.5, low=0)
    return robust_gym.Perturb(Drone(), params={"drag": drag})


def pilot(observation):
    return np.clip([-observation[0] - 0.2 * observation[1]], -1, 1)


grid = {"drag": [0, 0.25, 0.5, 1, 2], "action_delay": [0, 2, 4, 6]}
report = robust_gym.sweep(pilot, make_env, grid, episodes=30, cross=True, max_episode_steps=100)
print(report.breaking_point(threshold=-15))
report.plot("drone.png")
