"""Many lanes of one id, as a `VectorEnv`."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple

import gymnasium as gym
import numpy as np

from robust_gym.core.checks import COUNT
from robust_gym.envs.base import RobustEnv


class Outcome(NamedTuple):
    """What `step` returns, with a row for each env."""

    observations: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    info: dict[str, np.ndarray]


def play(
    envs: list[Any], actions: Any, simulate: Callable[[list[Any], list[Any]], Outcome]
) -> Outcome:
    """One step of these single envs, with each one's faults on either side of `simulate`."""
    commands = [
        env._shifter.command(env, action) for env, action in zip(envs, actions, strict=True)
    ]
    outcome = simulate(envs, commands)
    seen = [env._shifter.reading(row) for env, row in zip(envs, outcome.observations, strict=True)]
    return outcome._replace(observations=np.array(seen))


class BatchedEnv(gym.vector.SyncVectorEnv):
    """A lane matches the single env step for step. One that has ended resets at its next step.

    Each lane is a whole single env, so its parameters, faults, resets and pictures are that env's
    own code. Only the arithmetic of a step is done for all lanes at once.

    Args:
        num_envs: How many lanes.
        max_episode_steps: The time limit.
        n_threads: For MuJoCo's physics. The results do not depend on it.
        **kwargs: For each single env: Gymnasium's arguments, and our parameters.
    """

    single: ClassVar[type[RobustEnv]]
    envs: list[Any]

    def __init__(
        self, num_envs: int, max_episode_steps: int | None = None, n_threads: int = 1, **kwargs: Any
    ) -> None:
        first = partial(self.single, **kwargs)
        further = self.quietly(first)
        super().__init__([first] + [further] * (COUNT.check("num_envs", num_envs) - 1))
        self.time_limit = np.inf
        if max_episode_steps is not None:
            self.time_limit = COUNT.check("max_episode_steps", max_episode_steps)
        self._n_threads = COUNT.check("n_threads", n_threads)
        self._steps = np.full(num_envs, -1)  # in each lane's episode; -1 before its first reset

    def quietly(self, make: Callable[[], gym.Env]) -> Callable[[], gym.Env]:
        """`make`, without the warnings that the first lane has given already."""
        return make

    def simulate(self, envs: list[Any], commands: list[Any]) -> Outcome:
        """Step these lanes, with the actions that reach their simulators."""
        raise NotImplementedError

    def diverged(self) -> np.ndarray:
        """For each lane, whether its physics has broken down since its reset."""
        return np.zeros(self.num_envs, bool)

    def reset(
        self, *, seed: int | list[Any] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        lanes = (options or {}).get("reset_mask", slice(None))
        result = super().reset(seed=seed, options=options)
        self._steps[lanes] = 0
        return result

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        actions = np.asarray(actions)
        if actions.shape != self.action_space.shape:
            raise ValueError(
                f"actions must have the shape {self.action_space.shape}, got {actions.shape}"
            )
        is_discrete = isinstance(self.single_action_space, gym.spaces.Discrete)
        if is_discrete and actions not in self.action_space:
            raise ValueError(f"Each action must be in {self.single_action_space}, got {actions}")
        if (self._steps < 0).any():
            raise gym.error.ResetNeeded("Call reset before step")
        is_playing = ~self._autoreset_envs
        rewards, terminated = np.zeros(self.num_envs), np.zeros(self.num_envs, bool)
        infos: dict[str, Any] = {}
        if is_playing.any():
            lanes = np.flatnonzero(is_playing).tolist()
            outcome = play([self.envs[lane] for lane in lanes], actions[lanes], self.simulate)
            for lane, observation in zip(lanes, outcome.observations, strict=True):
                self._env_obs[lane] = observation
            rewards[is_playing], terminated[is_playing] = outcome.rewards, outcome.terminated
            for key, values in outcome.info.items():
                infos[key], infos[f"_{key}"] = (
                    np.zeros(self.num_envs, values.dtype),
                    is_playing.copy(),
                )
                infos[key][is_playing] = values
        for lane in np.flatnonzero(~is_playing).tolist():
            self._env_obs[lane], info = self.envs[lane].reset()
            infos = self._add_info(infos, info, lane)
        self._steps = np.where(is_playing, self._steps + 1, 0)
        truncated = self._steps >= self.time_limit
        self._autoreset_envs = terminated | truncated
        if self.render_mode == "human":
            self.render()
        return np.array(self._env_obs), rewards, terminated, truncated, infos
