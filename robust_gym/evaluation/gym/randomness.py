"""Where an env's randomness comes from, which decides how its episodes are kept independent."""

import copy
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import gymnasium as gym

from robust_gym.core import seeding
from robust_gym.core.contents import Contents, class_members
from robust_gym.core.layers import allows_early_resets, layers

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


class Randomness(NamedTuple):
    """What an env does that Gymnasium's own do not.

    Attributes:
        uses_globals: It seeds or draws from a global generator. Each episode seeds those, and
            plays alone.
        runs_on: Its episodes do not follow from what we can seed. One instance plays them all in
            turn, as in a plain loop.
    """

    uses_globals: bool = False
    runs_on: bool = False


def is_known(layer: gym.Env) -> bool:
    """Does it follow its seed, and keep nothing past a seeded reset?"""
    module, name = type(layer).__module__, type(layer).__name__
    theirs = module.startswith(("gymnasium.", "stable_baselines3."))
    return module.startswith(_FORGETFUL_MODULES) or (theirs and name in _FORGETFUL_WRAPPERS)


def contents_of(env: gym.Env) -> Contents:
    """Those of the layers that we do not know. `reset(seed=)` may not reach their generators."""
    held: list[object] = []
    for layer in layers(env):
        if not is_known(layer) and not type(layer).__module__.startswith("gymnasium.envs."):
            held += [value for name, value in vars(layer).items() if name != "env"]
            held += class_members(layer)
    return Contents(*held)


def find_randomness(make: Callable[[], gym.Env], env: gym.Env) -> Randomness:
    """By playing a few random steps again and again. `env` is one that `make` has made."""
    if all(map(is_known, layers(env))):
        return Randomness()
    with seeding.seeded_globals(_PROBES_SEED):
        before = seeding.global_state()
        with _probing(make) as probe:
            probe.seed(0)
            first = probe.opening(seed=0)
        uses_globals = seeding.global_state() != before
        if not uses_globals:
            with _probing(make) as probe:
                if probe.ignores_seeds(first):
                    return Randomness(runs_on=True)
        if env.metadata.get("reusable"):
            return Randomness(uses_globals)
        with _probing(make) as probe:
            probe.seed(0)
            is_repeatable = uses_globals or probe.opening(seed=0) == first
            return Randomness(uses_globals, runs_on=not is_repeatable or probe.takes_turns())


@contextmanager
def _probing(make: Callable[[], gym.Env]) -> Iterator["_Probe"]:
    with make() as env:
        probe = _Probe(env)
        with seeding.restoring(probe.generators):
            yield probe


class _Probe:
    """A new env, and the generators that it was made with."""

    def __init__(self, env: gym.Env) -> None:
        self.env, self.generators = env, contents_of(env).generators

    def seed(self, seed: int) -> None:
        seeding.reseed(self.generators, seed, 0)

    def opening(self, seed: int, steps: int = PROBED_STEPS, with_rewards: bool = False) -> bytes:
        """The first observations of an episode, under actions that are always the same."""
        env, actions = self.env, copy.deepcopy(self.env.action_space)
        actions.seed(0)
        seen = pickle.dumps(env.reset(seed=seed)[0])
        for _ in range(0 if env.has_wrapper_attr("action_masks") else steps):
            try:
                observation, reward, terminated, truncated, _ = env.step(actions.sample())
            except (FloatingPointError, OverflowError):  # it has diverged, as in any episode
                break
            seen += pickle.dumps((observation, float(reward)) if with_rewards else observation)
            if terminated or truncated:
                break
        return seen

    def ignores_seeds(self, first: bytes) -> bool:
        """Would a new instance play the episode `first`, of the seed 0, whatever its seed?"""
        self.seed(1)
        if self.opening(seed=1) != first or not allows_early_resets(self.env):
            return False
        core = self.env.unwrapped
        of_spaces = Contents(core.observation_space, core.action_space).generators
        if core._np_random is None and len(self.generators) <= len(of_spaces):
            return True
        return any(self.opening(seed=1) != first for _ in range(PROBED_EPISODES))

    def takes_turns(self) -> bool:
        """Does a count of its episodes choose the next? A new one would always play the first."""
        has_lives = any(type(layer).__name__ == "EpisodicLifeEnv" for layer in layers(self.env))
        if has_lives or not allows_early_resets(self.env):
            return False  # its resets go on with the same game, or are refused
        start, held = self._again(steps=0), contents_of(self.env)
        self._again(steps=0)
        has_a_queue = any(isinstance(part, Iterator) for part in held.parts)
        counts_resets = has_a_queue or contents_of(self.env).checksum != held.checksum
        first = self._again(COUNTED_STEPS)
        if counts_resets:
            return any(self._again(COUNTED_STEPS) != first for _ in range(COUNTED_EPISODES))
        next_start = self._again(steps=0)  # it may count at each episode's end
        return next_start != start and contents_of(self.env).checksum != held.checksum

    def _again(self, steps: int) -> bytes:
        seeding.seed_globals(0)
        self.seed(0)
        return self.opening(0, steps, with_rewards=True)
