"""Where an env's randomness comes from, which decides how its episodes are kept independent."""

import copy
import pickle
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from robust_gym import _reach
from robust_gym.core.layers import layers
from robust_gym.core.seeding import GlobalState, seed_globals, seeded_globals
from robust_gym.policies.plugins import scoreboard_of

PROBED_STEPS, PROBED_EPISODES = 8, 6
COUNTED_STEPS, COUNTED_EPISODES = 200, 32  # to see whether an env takes scenarios in turn
_PROBES_SEED = 2_718_281_828  # one that no constructor is likely to set
# Simulators and wrappers that keep nothing past a seeded reset.
_FORGETFUL_MODULES = (
    *("robust_gym.", "gymnasium.envs.classic_control.", "gymnasium.envs.toy_text."),
    *("gymnasium.envs.mujoco.", "gymnasium.envs.box2d.lunar_lander"),
)
_FORGETFUL_WRAPPERS = {
    *("TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics", "Monitor"),
    *("ClipAction", "RescaleAction", "ClipReward", "FlattenObservation", "RescaleObservation"),
    *("ReshapeObservation", "DtypeObservation", "FrameStackObservation", "TimeAwareObservation"),
}


class Habits(NamedTuple):
    """What an env does that Gymnasium's own do not.

    Attributes:
        owns_generators: It holds generators that `reset(seed=)` may not reach. Each episode seeds
            them in place.
        uses_globals: It seeds or draws from a global generator. Each episode seeds those, and
            plays alone.
        runs_on: Nothing that we can seed moves it, or its count of episodes does. One instance
            plays them all in turn, as in a plain loop.
    """

    owns_generators: bool = False
    uses_globals: bool = False
    runs_on: bool = False


def is_known(layer: gym.Env) -> bool:
    """Does it follow its seed, and keep nothing past a seeded reset?"""
    module, name = type(layer).__module__, type(layer).__name__
    theirs = module.startswith(("gymnasium.", "stable_baselines3."))
    return module.startswith(_FORGETFUL_MODULES) or (theirs and name in _FORGETFUL_WRAPPERS)


def generators_of(env: gym.Env) -> list[object]:
    return _reach.own_generators(_held_by(env))


def _held_by(env: gym.Env) -> list[object]:
    """All that the layers that we do not know hold, with their classes and modules."""
    roots: list[object] = []
    for layer in layers(env):
        if not is_known(layer):
            roots += [type(layer), *(v for k, v in vars(layer).items() if k != "env")]
    return _reach.reachable(roots)


def find_habits(make: Callable[[], gym.Env], probe: gym.Env) -> Habits:
    """By taking a few random steps in new envs. `probe` is one that `make` has made."""
    if all(map(is_known, layers(probe))):
        return Habits()
    habits = _find_sources(make)
    if habits.runs_on or probe.metadata.get("reusable"):
        return habits
    with seeded_globals(_PROBES_SEED), make() as env:
        takes_turns = _takes_turns(env)
    return habits._replace(runs_on=takes_turns)


def _find_sources(make: Callable[[], gym.Env]) -> Habits:
    with seeded_globals(_PROBES_SEED):
        before = GlobalState()
        with make() as env, _reach.restoring(generators := generators_of(env)):
            _reach.reseed(generators, 0, 0)
            first = _opening(env, seed=0)
            heeds_the_seed = env.unwrapped._np_random is not None
        if GlobalState() != before:
            return Habits(owns_generators=bool(generators), uses_globals=True)
        with make() as env, _reach.restoring(generators := generators_of(env)):
            _reach.reseed(generators, 1, 0)
            is_moved = _opening(env, seed=1) != first
            scoreboard = scoreboard_of(env)
            if is_moved or (scoreboard and not scoreboard.allows_early_resets):
                return Habits(owns_generators=bool(generators))
            varies = any(_opening(env, seed=1) != first for _ in range(PROBED_EPISODES))
            spaces = env.unwrapped.observation_space, env.unwrapped.action_space
            of_spaces = _reach.own_generators(_reach.reachable(spaces))
    is_unseeded = not heeds_the_seed and len(generators) <= len(of_spaces)
    return Habits(owns_generators=bool(generators), runs_on=varies or is_unseeded)


def _takes_turns(env: gym.Env) -> bool:
    """Does a count of its episodes choose the next? A new instance would always play the first."""
    if (scoreboard := scoreboard_of(env)) and not scoreboard.allows_early_resets:
        return False
    if any(type(layer).__name__ == "EpisodicLifeEnv" for layer in layers(env)):
        return False  # its resets differ because they go on with the same game
    generators = generators_of(env)

    def play(steps: int) -> list[bytes]:
        seed_globals(0)
        _reach.reseed(generators, 0, 0)
        return _opening(env, 0, steps, with_rewards=True)

    def after_a_reset() -> tuple[list[bytes], list[object]]:
        return play(steps=0), _places(env)

    with _reach.restoring(generators):
        has_a_queue = any(isinstance(thing, Iterator | deque) for thing in _held_by(env))
        start, places = after_a_reset()
        counts_resets = has_a_queue or after_a_reset()[1] != places
        first = play(COUNTED_STEPS)
        if counts_resets:
            return any(play(COUNTED_STEPS) != first for _ in range(COUNTED_EPISODES))
        next_start, next_places = after_a_reset()  # it may count at each episode's end
        return next_places != places and next_start != start


def _places(env: gym.Env) -> list[object]:
    """What may say whose turn it is: its whole numbers, its names, and the order of its lists."""
    held = _held_by(env)
    counts: list[object] = [thing for thing in held if isinstance(thing, int | np.integer | str)]
    return counts + [[*map(id, thing)] for thing in held if isinstance(thing, list)]


def _opening(
    env: gym.Env, seed: int, steps: int = PROBED_STEPS, with_rewards: bool = False
) -> list[bytes]:
    """The first observations of an episode, under actions that are always the same."""
    actions = copy.deepcopy(env.action_space)
    actions.seed(0)
    seen = [pickle.dumps(env.reset(seed=seed)[0])]
    for _ in range(0 if env.has_wrapper_attr("action_masks") else steps):
        try:
            observation, reward, terminated, truncated, _ = env.step(actions.sample())
        except (FloatingPointError, OverflowError):  # it has diverged, as in any episode
            break
        seen.append(pickle.dumps((observation, float(reward)) if with_rewards else observation))
        if terminated or truncated:
            break
    return seen
