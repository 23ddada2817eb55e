"""Small envs and controllers with the habits of people's own, and a known failure rate."""

import random

import gymnasium as gym
import numpy as np

UNIT = gym.spaces.Box(-1, 1, (1,), np.float32)
GAINS = {"action_gain": (0.99, 1.01)}
ZERO = np.zeros(1, np.float32)


def still(observation):
    return ZERO


class Lottery(gym.Env):
    """Draws a ticket in [0, 1) at each reset, and pays 1 at the end unless it is below `rate`."""

    observation_space = action_space = UNIT
    steps = 1

    def __init__(self, rate, own_seed=0):
        self.rate, self.own_seed, self.resets = rate, own_seed, 0
        self.set_up()

    def set_up(self):
        pass

    def draw(self):
        return self.np_random.random()

    def show(self):
        return self.ticket

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.ticket, self.time = self.draw(), 0
        self.resets += 1
        return np.array([self.show()], np.float32), {}

    def step(self, action):
        self.time += 1
        is_over = self.time == self.steps
        return ZERO, float(is_over and self.ticket >= self.rate), is_over, False, {}


class OwnGenerator(Lottery):
    def set_up(self):
        self.rng = np.random.default_rng(self.own_seed)

    def draw(self):
        return self.rng.random()


class OwnRandomState(OwnGenerator):
    def set_up(self):
        self.rng = np.random.RandomState(self.own_seed)


class OwnRandom(OwnGenerator):
    def set_up(self):
        self.rng = random.Random(self.own_seed)


class MadeOnFirstUse(Lottery):
    def draw(self):
        if not self.resets:
            self.rng = np.random.default_rng(self.own_seed)
        return self.rng.random()


class DropsTheSeed(Lottery):
    def set_up(self):
        self.np_random = np.random.default_rng(self.own_seed)

    def reset(self, *, seed=None, options=None):
        return super().reset()


class GlobalNumpy(Lottery):
    def set_up(self):
        np.random.seed(self.own_seed)

    def draw(self):
        return np.random.random()


class GlobalRandom(Lottery):
    def set_up(self):
        random.seed(self.own_seed)

    def draw(self):
        return random.random()


class DrawsLate(Lottery):
    """Seeds numpy when it is made, and draws from it only in its last step."""

    steps = 12

    def set_up(self):
        np.random.seed(self.own_seed)

    def step(self, action):
        if self.time == self.steps - 1:
            self.ticket = np.random.random()
        return super().step(action)


class Cycles(Lottery):
    """Goes through 16 scenarios in turn, from the easiest."""

    def draw(self):
        return 1 - (self.resets % 16 + 0.5) / 16


class CyclesUnseen(Cycles):
    """No observation tells its scenarios apart."""

    def show(self):
        return 0


class CyclesWithNoise(Cycles):
    def show(self):
        return self.ticket + self.np_random.normal(0, 0.001)


class RotatesAList(CyclesWithNoise):
    def set_up(self):
        self.tickets = [0.9, 0.7, 0.5, 0.1]

    def draw(self):
        self.resets = 0  # so that only the list tells
        self.tickets.append(self.tickets.pop(0))
        return self.tickets[-1]


class CountsEndings(CyclesWithNoise):
    endings = 0

    def draw(self):
        self.resets = 0
        return [0.9, 0.7, 0.5, 0.1][self.endings % 4]

    def step(self, action):
        self.endings += 1
        return super().step(action)


class CyclesWithGlobalNoise(Cycles):
    def show(self):
        return self.ticket + np.random.normal(0, 0.001)


class DrawsInItsStep(Lottery):
    """Its start follows the seed. Its luck comes from deep inside, where no reset reaches."""

    def set_up(self):
        rng = np.random.default_rng(self.own_seed)
        self.parts = {"weather": [lambda: rng.random()]}

    def step(self, action):
        self.ticket = self.parts["weather"][0]()
        return super().step(action)


MODULES_RNG = np.random.default_rng(0)


class DrawsFromItsModule(Lottery):
    def draw(self):
        return MODULES_RNG.random()


class YieldsScenarios(CyclesWithNoise):
    def set_up(self):
        self.tickets = (ticket for _ in range(1000) for ticket in (0.9, 0.7, 0.5, 0.1))

    def draw(self):
        self.resets = 0
        return next(self.tickets)
