"""A short memory, from which a policy can tell how its world has shifted."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs

from robust_gym.core.checks import Range
from robust_gym.perturbations.physics.base import ResetResult

STEPS = Range(1, 1000, integer=True)


class History(gym.Wrapper, RecordConstructorArgs):
    """Append the last actions, and the changes in the observation that followed, to a flat Box.

    The newest step comes first, and steps before the episode's start are zeros. A discrete action
    is one-hot. It belongs outside `Perturb`, where it sees what the robot sees;
    `robust_agents.Policy(model, history=steps)` rebuilds it for a sweep on the bare env.

    Args:
        env: The environment.
        steps: How many steps to keep, up to 1,000.
    """

    def __init__(self, env: gym.Env, steps: int = 3) -> None:
        self.steps = STEPS.check("steps", steps)
        RecordConstructorArgs.__init__(self, steps=self.steps)
        gym.Wrapper.__init__(self, env)
        self.observation_space = extended(env.observation_space, env.action_space, self.steps)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> ResetResult:
        observation, info = self.env.reset(seed=seed, options=options)
        self._last = begin(observation, self.observation_space)
        return self._last.copy(), info

    def step(self, action: Any) -> tuple[Any, ...]:
        flat = spaces.flatten(self.action_space, action)
        observation, *rest = self.env.step(action)
        self._last = advance(self._last, np.asarray(flat), observation)
        return self._last.copy(), *rest


def extended(space: spaces.Space, action_space: spaces.Space, steps: int) -> spaces.Box:
    """The space of observations with this many steps of history."""
    if not (isinstance(space, spaces.Box) and len(space.shape) == 1):
        raise ValueError(
            f"History needs a flat Box of observations, got {space}. "
            "gymnasium.wrappers.FlattenObservation makes one."
        )
    unbounded = np.full(steps * (spaces.flatdim(action_space) + space.shape[0]), np.inf)
    dtype = np.result_type(space.dtype, np.float32)
    low, high = np.r_[space.low, -unbounded], np.r_[space.high, unbounded]
    return spaces.Box(low.astype(dtype), high.astype(dtype), dtype=dtype.type)


def begin(observation: np.ndarray, space: Any) -> np.ndarray:
    """An episode's first observation in the extended `space`. Batches work too."""
    extended = np.zeros((*np.shape(observation)[:-1], *space.shape), space.dtype)
    extended[..., : np.shape(observation)[-1]] = observation
    return extended


def advance(last: np.ndarray, action: np.ndarray, observation: np.ndarray) -> np.ndarray:
    """The extended observation after `last`, given the flat action that was taken there."""
    size = np.shape(observation)[-1]
    now = np.asarray(observation, last.dtype)
    older = last[..., size : -(action.shape[-1] + size)]
    return np.concatenate([now, action, now - last[..., :size], older], -1, dtype=last.dtype)


def bare_size(space: spaces.Space, action_space: spaces.Space, steps: int) -> int | None:
    """The size of the observations that `steps` of history extend to `space`, if any would."""
    if not (isinstance(space, spaces.Box) and len(space.shape) == 1):
        return None
    size, rest = divmod(space.shape[0] - steps * spaces.flatdim(action_space), steps + 1)
    return size if size > 0 and not rest else None


def steps_in(space: spaces.Space, bare: spaces.Space, actions: spaces.Space) -> int | None:
    """The steps of history that would extend `bare` observations to `space`, if any would."""
    shape = bare.shape
    if not (shape and space.shape and len(shape) == len(space.shape) == 1):
        return None
    steps, rest = divmod(space.shape[0] - shape[0], shape[0] + spaces.flatdim(actions))
    return steps if steps > 0 and not rest else None
