"""How much each observation varies, which is the unit in which a sensor's faults are sized."""

import copy
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from robust_gym.core.layers import layers
from robust_gym.core.seeding import seeded_globals
from robust_gym.perturbations.access import get_params, knobs_of, set_params
from robust_gym.perturbations.faults import snapshot
from robust_gym.perturbations.leaves import Leaf, float_leaves
from robust_gym.perturbations.shifter import shifter_of
from robust_gym.perturbations.signals import OBSERVATION_FAULTS
from robust_gym.perturbations.working_range import WorkingRange

STEPS, LONGEST_EPISODE = 1000, 200


class Spreads(NamedTuple):
    """The standard deviation of each dimension, by the Dict key that holds it, or by None."""

    by_key: dict[str | None, np.ndarray]

    def of(self, part: str | int | None) -> float | None:
        """A dimension's own, or the median for a key or the whole. None if it was not measured.

        Where nothing varies at all, the whole's is 1, so that sensor faults are still tried.
        """
        if isinstance(part, int):
            return float(self.by_key[None][part]) if self.by_key else None
        chosen = [stds for key, stds in self.by_key.items() if part in (None, key)]
        if not chosen:
            return None
        stds = np.concatenate(chosen)
        if not stds.any():
            return 1.0 if part is None else 0.0
        return float(np.median(stds) or np.median(stds[stds > 0]))


def distorts_readings(name: str) -> bool:
    """Is this a fault of the observation, or a part of one? A delay changes no value."""
    return name.partition(":")[0] in OBSERVATION_FAULTS and name != "obs_delay"


def measure(env: gym.Env, may_play: bool) -> Spreads:
    """Over seeded random steps of a copy, at the layer where faults meet the observation.

    An env that cannot be copied takes the steps itself if it `may_play`, and is refused if not.
    """
    sensing = [x for x in layers(env) if (own := shifter_of(x)) and "obs_noise" in own.knobs]
    if not sensing:
        return Spreads({})
    twin = _twin(sensing[0], may_play)
    made, knobs, before = _as_made(env), knobs_of(twin), get_params(twin)
    faultless = {
        name: knobs.describe(name).nominal if distorts_readings(name) else made.get(name, value)
        for name, value in before.items()
    }
    set_params(twin, faultless)
    try:
        with seeded_globals(0):
            observations = _wander(twin)
    finally:
        set_params(twin, before)
    by_key: dict[str | None, list[np.ndarray]] = {}
    for leaf in float_leaves(twin.observation_space):
        key = str(leaf.path[0]) if leaf.path else None
        by_key.setdefault(key, []).append(_deviations(observations, leaf))
    return Spreads({key: np.concatenate(parts) for key, parts in by_key.items()})


def _twin(env: gym.Env, may_play: bool) -> gym.Env:
    try:
        twin = copy.deepcopy(env)
    except Exception as error:  # each simulator's handles refuse in their own way
        if may_play:
            return env
        raise ValueError(
            "The usual ranges of sensor faults are measured on a copy of env, which failed: "
            f"{error}. Pass a function that makes the env in its place."
        ) from error
    if twin.render_mode == "human":
        twin.unwrapped.render_mode = None
    return twin


def _as_made(env: gym.Env) -> dict[str, Any]:
    return {k: v for layer in layers(env) for k, v in vars(layer).get("_undrawn", {}).items()}


def _wander(env: gym.Env) -> list[Any]:
    actions = copy.deepcopy(WorkingRange(env.action_space).space)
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
    values = np.array([np.ravel(leaf.within(each)) for each in observations], float)
    finite = np.ma.masked_invalid(values)
    return np.where(np.ma.ptp(finite, axis=0).filled(0) > 0, finite.std(axis=0).filled(0), 0)
