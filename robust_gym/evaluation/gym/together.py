"""Stepping many envs of one of our MuJoCo ids at once, to the same bits as one by one.

The classic-control batches round otherwise than their single envs, so a replay could part from the
episode that it repeats. They are left out.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import load_env_creator

from robust_gym import envs as ids
from robust_gym.core.layers import layers
from robust_gym.envs.batched import lanes

_ADD_NOTHING = gym.wrappers.TimeLimit, gym.wrappers.OrderEnforcing  # to what an `Episode` checks


class Together(NamedTuple):
    """Steps the bare envs, and passes by their wrappers."""

    move: Callable[[list[Any], list[Any]], lanes.Outcome]
    space: gym.Space

    def takes(self, actions: Sequence[Any]) -> bool:
        """Actions of any other kind need the single env's own checks, and its rounding."""
        return all(
            isinstance(each, np.ndarray)
            and each.shape == self.space.shape
            and each.dtype == self.space.dtype
            for each in actions
        )

    def step(self, envs: list[gym.Env], actions: Sequence[Any]) -> lanes.Outcome:
        return lanes.play(envs, actions, self.move)


def together_for(env: gym.Env) -> Together | None:
    """For envs that were made from the same id as this one, if there is a way."""
    *wrappers, core = layers(env)
    entry_point = core.spec and core.spec.vector_entry_point
    if not isinstance(entry_point, str) or not entry_point.startswith(ids.MUJOCO_BATCHES):
        return None
    batch: Any = load_env_creator(entry_point)
    is_bare = type(core) is batch.single and all(type(each) in _ADD_NOTHING for each in wrappers)
    return Together(batch.move, core.action_space) if is_bare and not core.render_mode else None
