"""No memory passes from one episode to another, wherever a controller keeps it."""

import functools
import random
import threading

import gymnasium as gym
import numpy as np
import pytest
import torch

from robust_gym import sweep
from tests.habits import UNIT, ZERO
from tests.helpers import echo

FRESH = 0.1 + 0.2 + 0.3  # the return of a controller that starts its count from 0
STORE = {"count": 0}
SHARED_RNG = np.random.default_rng(0)


class PaysTheAction(gym.Env):
    observation_space = action_space = UNIT

    def __init__(self, noise=float):
        self.noise = noise

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        self.time += 1
        return ZERO + self.noise(), float(action[0]), self.time == 3, False, {}


def returns(policy, env=PaysTheAction, episodes=4):
    report = sweep(policy, env, {"obs_bias": [0, 0.1]}, episodes=episodes, progress=False)
    return report.episodes["episode_return"].to_numpy()


def count_in(store, observation):
    """It stops at 3, so that every episode but the first is like the others."""
    store["count"] = min(store["count"] + 1, 3)
    return ZERO + store["count"] / 10


class InAttribute:
    def __init__(self):
        self.store = {"count": 0}

    def __call__(self, observation):
        return count_in(self.store, observation)

    def act(self, observation):
        return self(observation)


class InBuffer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("count", torch.zeros(1))

    def forward(self, observation):
        return self.count.add_(1).numpy() / 10


class Predicts:
    """Steps one controller through all the lanes."""

    def __init__(self, controller):
        self.controller = controller

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return np.array([self.controller(each) for each in observation]), None


class LockedWithReset(InAttribute):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()

    def reset(self):
        self.store["count"] = 0


COPIED = {
    "attribute": InAttribute,
    "bound method": lambda: InAttribute().act,
    "partial": lambda: functools.partial(count_in, {"count": 0}),
    "partial of a method": lambda: functools.partial(InAttribute().act),
    "torch buffer": InBuffer,
    "predict": lambda: Predicts(InAttribute()),
    "predict with a torch buffer": lambda: Predicts(InBuffer()),
    "reset, and no copy": LockedWithReset,
}


@pytest.mark.parametrize("kind", COPIED)
def test_each_episode_starts_with_the_controller_as_it_was_handed_in(kind):
    np.testing.assert_allclose(returns(COPIED[kind]()), FRESH, rtol=1e-6)


def test_the_users_own_controller_is_left_as_it_was():
    controller = InAttribute()
    controller(ZERO)
    np.testing.assert_allclose(returns(controller), 0.2 + 0.3 + 0.3, rtol=1e-6)
    assert controller.store == {"count": 1}


def in_closure():
    store = {"count": 0}
    return lambda observation: count_in(store, observation)


def in_global():
    STORE["count"] = 0
    return lambda observation: count_in(STORE, observation)


def in_class():
    class Controller:
        count = 0

        def __call__(self, observation):
            Controller.count = min(Controller.count + 1, 3)
            return ZERO + Controller.count / 10

    return Controller()


def in_enclosed_module():
    module = InBuffer()
    return lambda observation: module(observation)


def behind_a_lock():
    controller = InAttribute()
    controller.lock = threading.Lock()
    return controller


def beside_draws():
    controller = in_closure()
    return lambda observation: controller(observation) + np.random.normal(0, 0.001)


def behind_predict():
    return Predicts(in_closure())


@pytest.mark.parametrize("noise", [float, np.random.random], ids=["calm", "env draws too"])
@pytest.mark.parametrize(
    "make",
    [
        in_closure,
        in_global,
        in_class,
        in_enclosed_module,
        behind_a_lock,
        beside_draws,
        behind_predict,
    ],
)
def test_a_memory_that_cannot_be_reset_is_refused(make, noise):
    with pytest.raises(ValueError, match="memory that cannot be reset"):
        returns(make(), lambda: PaysTheAction(noise))


class Dithers:
    def __init__(self):
        self.rng = np.random.RandomState(0)

    def __call__(self, observation):
        return ZERO + self.rng.random()


def draw_in_a_helper():
    return SHARED_RNG.random(1)


ROBOT = gym.make("InvertedPendulum-v5")  # which pickles as its arguments alone
DRAWING = {
    "numpy": lambda _: np.random.random(1),
    "random": lambda _: ZERO + random.random(),
    "torch": lambda _: torch.rand(1).numpy(),
    "global generator": lambda _: SHARED_RNG.random(1),
    "space": lambda _: UNIT.sample(),
    "own generator": Dithers(),
    "a helper's generator": lambda _: draw_in_a_helper(),
    "an env's space": lambda _: ROBOT.action_space.sample(),
}


@pytest.mark.parametrize("noise", [float, np.random.random, SHARED_RNG.random])
@pytest.mark.parametrize("kind", DRAWING)
def test_a_policy_that_only_draws_is_welcome_and_draws_anew(kind, noise):
    first, second = (returns(DRAWING[kind], lambda: PaysTheAction(noise)) for _ in range(2))
    assert len(set(first[:4])) == 4
    assert (first == second).all()


@pytest.mark.parametrize("noise", [float, np.random.random, SHARED_RNG.random])
@pytest.mark.parametrize("kind", ["numpy", "global generator", "space", "own generator"])
def test_so_is_one_that_also_keeps_a_log(kind, noise):
    log = []

    def logging(observation):
        log.append(observation)
        return DRAWING[kind](observation)

    assert len(set(returns(logging, lambda: PaysTheAction(noise))[:4])) == 4


def test_draws_that_no_seed_reaches_cannot_be_told_from_a_memory():
    with pytest.raises(ValueError, match="numbers that no seed reaches"):
        returns(lambda _: np.random.default_rng().random(1))


def test_a_memory_that_shows_late_in_an_episode_is_refused():
    steps = []

    def tiring(observation):
        steps.append(1)
        return int(len(steps) > 300 and observation[0] > 200)

    with pytest.raises(ValueError, match="memory that cannot be reset"):
        sweep(tiring, lambda: echo(250), {"action_noise": [0]}, episodes=2)
