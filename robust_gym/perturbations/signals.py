"""Noise and delay on what passes between agent and simulator. They suit any environment."""

import copy
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from robust_gym._checks import INDEX, check_choice
from robust_gym.perturbations.param import CHANCE, Knob

ACTION_STREAM, OBSERVATION_STREAM, RANDOMIZATION_STREAM = range(3)


def stream(seed: int | None, purpose: int) -> np.random.Generator:
    """A generator derived from a reset seed, independent of the simulator's own."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0x5EED, purpose)))


def takes_noise(space: spaces.Space) -> bool:
    if isinstance(space, spaces.Dict):
        return any(map(takes_noise, space.values()))
    return isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)


@dataclass(frozen=True)
class NoiseLevel:
    """Standard deviations that fit an observation space."""

    space: spaces.Space

    def __str__(self) -> str:
        part = "key" if isinstance(self.space, spaces.Dict) else "dimension"
        return f"a number in [0, inf), or one per {part}"

    def check(self, name: str, value: Any) -> Any:
        if isinstance(self.space, spaces.Dict) and isinstance(value, Mapping):
            parts = {key: NoiseLevel(s) for key, s in self.space.items() if takes_noise(s)}
            return {
                key: parts[check_choice(f"{name} key", key, parts)].check(f"{name}[{key!r}]", std)
                for key, std in value.items()
            }
        std = np.asarray(value)
        fits = std.dtype.kind in "fiu" and std.shape in ((), self.space.shape)
        if not (fits and np.isfinite(std).all() and (std >= 0).all()):
            raise ValueError(f"{name} must be {self} of {self.space}, got {value!r}")
        return std.astype(float).tolist()


def add_noise(observation: Any, space: spaces.Space, std: Any, rng: np.random.Generator) -> Any:
    """Add Gaussian noise to the float Boxes of an observation, staying inside the space."""
    if isinstance(space, spaces.Dict):
        stds = std if isinstance(std, dict) else dict.fromkeys(space, std)
        noisy = {k: add_noise(observation[k], space[k], stds[k], rng) for k in space if k in stds}
        return {**observation, **noisy}
    if not (isinstance(space, spaces.Box) and takes_noise(space)):
        return observation
    shifted = observation + rng.standard_normal(space.shape) * std
    return np.clip(shifted, space.low, space.high).astype(space.dtype)


class Delay:
    """Hands each item back `steps` calls later. Until then it repeats the first."""

    def __init__(self, steps: int) -> None:
        self._queue: deque[Any] = deque(maxlen=steps + 1)

    def __call__(self, item: Any) -> Any:
        # Callers reuse their arrays, and change the ones that they are given.
        self._queue.append(copy.deepcopy(item))
        return copy.deepcopy(self._queue[0])


class Signals:
    """Actions are delayed, then replaced at random. Observations get noise, then are delayed."""

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        self.knobs = {
            "action_noise": CHANCE,
            "action_delay": Knob(0, INDEX),
            "obs_delay": Knob(0, INDEX),
        }
        if takes_noise(observation_space):
            self.knobs["obs_noise"] = Knob(0.0, NoiseLevel(observation_space))
        self._observation_space = observation_space
        self._random_actions = copy.deepcopy(action_space)  # seeded without disturbing the user's
        self._seed(None)
        self.start({}, seed=None)

    def _seed(self, seed: int | None) -> None:
        self._action_rng = stream(seed, ACTION_STREAM)
        self._observation_rng = stream(seed, OBSERVATION_STREAM)
        self._random_actions.seed(int(self._action_rng.integers(2**31)))

    def start(self, values: Mapping[str, Any], seed: int | None) -> None:
        """Begin an episode at these levels; one that is missing is off."""
        if seed is not None:
            self._seed(seed)
        self._action_noise = values.get("action_noise")
        self._obs_noise = values.get("obs_noise")
        self._action_delay = Delay(steps) if (steps := values.get("action_delay")) else None
        self._obs_delay = Delay(steps) if (steps := values.get("obs_delay")) else None

    def action(self, action: Any) -> Any:
        if self._action_delay:
            action = self._action_delay(action)
        if self._action_noise and self._action_rng.random() < self._action_noise:
            action = self._random_actions.sample()
        return action

    def observation(self, observation: Any) -> Any:
        if self._obs_noise:
            observation = add_noise(
                observation, self._observation_space, self._obs_noise, self._observation_rng
            )
        return self._obs_delay(observation) if self._obs_delay else observation
