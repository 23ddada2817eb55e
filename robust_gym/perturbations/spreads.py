"""How much each observation varies, which is the unit in which a sensor's faults are sized."""

import copy
import warnings
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from robust_gym._layers import layers
from robust_gym._seeding import seeded_globals
from robust_gym.perturbations.access import get_params, knobs_of, set_params
from robust_gym.perturbations.faults import Leaf, float_leaves, snapshot
from robust_gym.perturbations.world import world_of

OF_READINGS = ("obs_gain", "obs_bias", "obs_noise", "obs_drop")
STEPS, LONGEST_EPISODE = 1000, 200


class Spreads(NamedTuple):
    """The standard deviation of each dimension, by the Dict key that holds it, or by None."""

    by_key: dict[str | None, np.ndarray]

    def of(self, part: str | int | None) -> float | None:
        """A dimension's own, or the median for a key or the whole. None if it was not measured."""
        if isinstance(part, int):
            return float(self.by_key[None][part]) if self.by_key else None
        chosen = [stds for key, stds in self.by_key.items() if part in (None, key)]
        if not chosen:
            return None
        stds = np.concatenate(chosen)
        return float(np.median(stds) or np.median(stds[stds > 0] if stds.any() else 0))


def measure(env: gym.Env) -> Spreads:
    """Over seeded random steps of a copy, at the layer where faults meet the observation."""
    sensing = [x for x in layers(env) if (w := world_of(x)) and "obs_noise" in w.knobs]
    if not sensing:
        return Spreads({})
    try:
        twin = copy.deepcopy(sensing[0])
    except (TypeError, ValueError, RuntimeError, NotImplementedError) as error:
        warnings.warn(
            f"Sensor faults are left out of the usual ranges, as env cannot be copied: {error}",
            stacklevel=2,
        )
        return Spreads({})
    if twin.render_mode == "human":
        twin.unwrapped.render_mode = None
    made = _as_made(env)
    knobs = knobs_of(twin)
    faultless = {
        name: knobs.describe(name).nominal
        if name.startswith(OF_READINGS)
        else made.get(name, value)
        for name, value in get_params(twin).items()
    }
    set_params(twin, faultless)
    with seeded_globals(0):
        observations = _wander(twin)
    by_key: dict[str | None, list[np.ndarray]] = {}
    for leaf in float_leaves(twin.observation_space):
        key = str(leaf.path[0]) if leaf.path else None
        by_key.setdefault(key, []).append(_deviations(observations, leaf))
    return Spreads({key: np.concatenate(parts) for key, parts in by_key.items()})


def _as_made(env: gym.Env) -> dict[str, Any]:
    return {k: v for layer in layers(env) for k, v in vars(layer).get("_undrawn", {}).items()}


def _wander(env: gym.Env) -> list[Any]:
    actions: spaces.Space = copy.deepcopy(env.action_space)
    actions.seed(0)
    observations: list[Any] = []
    while len(observations) < STEPS:
        observations.append(snapshot(env.reset(seed=len(observations))[0]))
        for _ in range(LONGEST_EPISODE):
            observation, _reward, terminated, truncated, _info = env.step(actions.sample())
            observations.append(snapshot(observation))
            if terminated or truncated:
                break
    return observations


def _deviations(observations: list[Any], leaf: Leaf) -> np.ndarray:
    values = np.array([np.ravel(reduce(getitem, leaf.path, each)) for each in observations], float)
    finite = np.ma.masked_invalid(values)
    return np.where(np.ma.ptp(finite, axis=0).filled(0) > 0, finite.std(axis=0).filled(0), 0)
