"""A short seeded record of how an env behaves, which tells a rerun whether it has changed."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import gymnasium as gym
import numpy as np
import torch as th

from robust_agents.experiments.training import Training

EPISODES, STEPS = 4, 100  # short, so that another machine's rounding has no time to grow
RELATIVE, ABSOLUTE = 1e-5, 1e-7  # how far two plays of one episode may differ

Trace = list[list[float]]  # the time limit; then each episode's sums, as `_episode` gives them


def take_trace(training: Training, make_env: Callable[[], gym.Env]) -> Trace | None:
    """Random actions in the nominal world, and in any that the training draws.

    It is None for an env that does not repeat itself when it is given the same seeds.
    """
    makers = [make_env]
    if training.randomize:
        always = training._replace(randomize_chance=1.0, randomize_after=0.0, history=0)
        makers.append(lambda: always.wrapped(make_env()))
    first, second = ([row for make in makers for row in _play(make)] for _ in range(2))
    return first if same_trace(first, second) else None


def same_trace(first: Trace | None, second: Trace | None) -> bool:
    if first is None or second is None:
        return first is second
    same_shape = list(map(len, first)) == list(map(len, second))
    return same_shape and are_close(np.concatenate(first), np.concatenate(second))


def are_close(first: np.ndarray, second: np.ndarray) -> bool:
    return np.allclose(first, second, RELATIVE, ABSOLUTE, equal_nan=True)


@contextmanager
def seeded_globally() -> Iterator[None]:
    """Seed the global generators, from which some envs draw, and put them back afterwards."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with th.random.fork_rng(devices=[]):
            random.seed(0)
            np.random.seed(0)
            th.default_generator.manual_seed(0)
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def _play(make_env: Callable[[], gym.Env]) -> Trace:
    with seeded_globally(), make_env() as env:
        limit = env.spec.max_episode_steps if env.spec else None
        episodes = [_episode(env, seed) for seed in range(EPISODES)]
    return [[limit or 0], *episodes]


def _episode(env: gym.Env, seed: int) -> list[float]:
    """Sums over its steps: of 1, the reward, both end flags, the observation and the action."""
    env.action_space.seed(seed)
    env.reset(seed=seed)
    sums = np.zeros(6)
    for _ in range(STEPS):
        action = env.action_space.sample()
        try:
            observation, reward, terminated, truncated, _info = env.step(action)
        except Exception:  # an env may forbid an action, and that is its behaviour too
            break
        seen, done = _number(env.observation_space, observation), _number(env.action_space, action)
        sums += 1, np.sum(np.asarray(reward, float)), terminated, truncated, seen, done
        if terminated or truncated:
            break
    return sums.tolist()


def _number(space: gym.Space, value: object) -> float:
    """One number that moves with each entry, and when two entries change places."""
    entries = np.asarray(gym.spaces.flatten(space, value), float)
    return float(entries @ np.sqrt(1 + np.arange(len(entries))))
