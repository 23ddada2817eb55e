"""Playing parts of a stored run again, to see whether it would still come out the same."""

from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from robust_agents.experiments.runs import Run
from robust_agents.experiments.scoring import planned
from robust_agents.experiments.training import FirstUpdates, Training, learn
from robust_gym.core.seeding import seeded_globals
from robust_gym.evaluation.play.evaluator import spread
from robust_gym.evaluation.report.report import Report

OUTCOMES = ("episode_return", "length", "terminated", "is_success")
EPISODES, STEPS = 4, 100  # short, so that another machine's rounding has no time to grow
RELATIVE, ABSOLUTE = 1e-5, 1e-7  # how far two plays of one episode may differ

Trace = list[list[float]]  # the time limit; then each episode's sums, as `_episode` gives them


class Stored(NamedTuple):
    """What there is to check of a run."""

    report: Report | None
    first_updates: list[float] | None  # of an agent or a backup of the user's


def what_differs(run: Run, load: Callable[[], Any], stored: Stored) -> str | None:
    if stored.report is not None and not _scores_repeat(run, load(), stored.report):
        return "Its stored episodes end differently when they are played again."
    if stored.first_updates and not _training_repeats(run, stored.first_updates):
        return "The first updates of its training give other weights when they are made again."
    return None


def _training_repeats(run: Run, stored: list[float]) -> bool:
    """An agent that never trains twice alike is given the benefit of the doubt."""
    now = _first_updates(run)
    return same_trace([now], [stored]) or not same_trace([now], [_first_updates(run)])


def _first_updates(run: Run) -> list[float]:
    watcher = FirstUpdates(then_stop=True)
    with closing(run.make_envs()) as env:
        model = run.build(env)
        model.tensorboard_log, model.verbose = None, 0
        learn(model, run.training.total_timesteps, run.training.preset, [watcher])
    return watcher.found


def _scores_repeat(run: Run, policy: object, stored: Report) -> bool:
    """Does the policy still earn the first row of each world, in its numbers and flags?"""
    firsts = stored.episodes[stored.episodes["episode"] == 0]
    with planned(policy, run.make_swept_env, run.sweep, run.sweep.episodes) as sweep:
        if len(firsts) != len(sweep.worlds.points):
            return False
        indices = spread(range(len(firsts)))
        again = sweep.first_episodes(indices).select_dtypes(["number", "bool"])
    before = firsts.iloc[indices].select_dtypes(["number", "bool"])
    columns = [*stored.settings["nominal"], *OUTCOMES, *run.sweep.info_keys]
    shared = [name for name in columns if name in before and name in again]
    return are_close(*(rows[shared].astype(float).to_numpy() for rows in (before, again)))


def take_trace(training: Training, make_env: Callable[[], gym.Env]) -> Trace | None:
    """A short record of random actions in the nominal world, and in any that the training draws.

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


def _play(make_env: Callable[[], gym.Env]) -> Trace:
    with seeded_globals(0), make_env() as env:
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
