"""The pages that the browser's tests open, and a cheap env that has a film."""

from functools import partial

import gymnasium as gym
import numpy as np

import robust_gym
from robust_gym import Param, Perturb
from tests.analysis.cases import set_coordinate

STEPS = 3
_PART = "body_mass_scale_of_front_left_leg_hip_abduction_actuator_housing_link"
LONG_NAMES = [f"{_PART[: 42 + index % 23]}_{index:02}" for index in range(40)]  # 45 to 67 letters


class Ledge(gym.Env):
    """It falls on its last step if `load(x, rng)` is more than the action can hold."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gym.spaces.Box(0, 9, (1,))
    render_mode = "rgb_array"

    def __init__(self, load, size, steps):
        self.load, self.x, self.steps, self.time = load, np.zeros(size), steps, 0
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 50, "reusable": True}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.weight = 0, self.load(self.x, self.np_random)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        is_last = self.time == self.steps
        falls = bool(is_last and self.weight > action[0])
        sag = np.float32([self.weight * self.time / self.steps])
        return sag, float(not falls), falls, is_last and not falls, {}

    def render(self):
        picture = np.full((40, 60, 3), 225, np.uint8)
        top = int(np.clip(4 + 20 * self.weight * self.time / self.steps, 0, 32))
        picture[top : top + 8, 26:34] = 60
        return picture


def ledge(load, names=("payload", "wind"), steps=STEPS, kind=Ledge):
    """A function that makes the env, and the ranges of its parameters."""
    params = {
        name: Param(partial(set_coordinate, index), nominal=0.0, low=0.0, high=1.0)
        for index, name in enumerate(names)
    }
    ranges = dict.fromkeys(names, (0, 1))
    return lambda: Perturb(kind(load, len(names), steps), params), ranges


def holding(strength):
    return lambda observation: np.float32([strength])


def weighed(x, rng):
    return x[0] + 0.3 * x[1] + rng.normal(0, 0.03)


def heaviest_of_most(x, rng):
    """The last 23 of 40 parts can break it."""
    return x[17:].max() + rng.normal(0, 0.01)


def _audit(policy, episodes, output, load=weighed, names=("payload", "wind")):
    options = {"require": "terminated == 0", "episodes": episodes, "progress": False}
    return robust_gym.audit(policy, *ledge(load, names), output=output, **options)


def _robot(output):
    from robust_gym import robots

    robot = robots.load("quadruped")
    ranges = {"payload_kg": (0, 60), "latency_ms": (0, 80), "slope_deg": (-30, 30)}
    options = {"episodes": 260, "max_episode_steps": 40, "progress": False}
    return robust_gym.audit(robot.policy, robot, ranges, output=output, **options)


def _comparison(output):
    options = {"require": "terminated == 0", "episodes": 400, "progress": False}
    return robust_gym.compare(holding(1.2), holding(0.9), *ledge(weighed), output=output, **options)


THREE = {"strong": holding(1.3), "middling": holding(1.0), "weak": holding(0.6)}
# Each takes the page's path, and is paired with the first verdict that the page must show.
PAGES = {
    "pass": (partial(_audit, holding(1.25), 1000), "pass"),
    "fail": (partial(_audit, holding(0.7), 1500), "fail"),
    "undecided": (partial(_audit, holding(2), 60), "undecided"),
    "nominal": (partial(_audit, holding(0), 300, load=lambda x, rng: 1 + x[0]), "fail"),
    "three": (partial(_audit, THREE, 600), "pass"),
    "parts": (partial(_audit, holding(0.6), 1500, load=heaviest_of_most, names=LONG_NAMES), "fail"),
    "robot": (_robot, "fail"),
    "comparison": (_comparison, "worse"),
}
