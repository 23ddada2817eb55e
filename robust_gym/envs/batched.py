"""Many lanes of one MuJoCo id, as a `VectorEnv` that costs little more than their physics.

Each lane is a whole single env, so its parameters, faults, resets and pictures are that env's own
code. Only the arithmetic after a step, which costs Gymnasium's envs about as much as the physics,
is done for all lanes at once.

It does not use `mujoco.batch`, whose states have no room for a shove's Jacobian or for the contact
forces that Ant observes.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, ClassVar, NamedTuple

import gymnasium as gym
import numpy as np

from robust_gym.core.checks import COUNT
from robust_gym.core.imports import needs_extra
from robust_gym.envs.base import RobustEnv

with needs_extra("mujoco", "This environment"):
    import mujoco

    from robust_gym.perturbations.physics.mujoco.features import no_mujoco_log
    from robust_gym.perturbations.physics.mujoco.model import BREAKDOWNS

Lanes = list[int]


class Moved(NamedTuple):
    """The lanes that have just taken a step. Each array has a row for each of them."""

    lanes: Lanes
    actions: np.ndarray  # as they reached the motors
    qpos: np.ndarray
    qvel: np.ndarray
    velocity: np.ndarray  # of the point that `positions` gives, in m/s


class Outcome(NamedTuple):
    observations: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    info: dict[str, np.ndarray]


class BatchedEnv(gym.vector.SyncVectorEnv):
    """A lane matches the single env step for step. One that has ended resets at its next step.

    Args:
        num_envs: How many lanes.
        max_episode_steps: The time limit.
        n_threads: For the physics. The results do not depend on it.
        **kwargs: For each single env: Gymnasium's arguments, and our parameters.
    """

    single: ClassVar[type[RobustEnv]]
    reads_contacts: ClassVar[bool] = False
    envs: list[Any]

    def __init__(
        self, num_envs: int, max_episode_steps: int | None = None, n_threads: int = 1, **kwargs: Any
    ) -> None:
        first = partial(self.single, **kwargs)
        further = no_mujoco_log()(first)  # or each would repeat the warnings about the model
        super().__init__([first] + [further] * (COUNT.check("num_envs", num_envs) - 1))
        self._time_limit = np.inf
        if max_episode_steps is not None:
            self._time_limit = COUNT.check("max_episode_steps", max_episode_steps)
        self._n_threads = COUNT.check("n_threads", n_threads)
        self._pool: ThreadPoolExecutor | None = None
        self._steps = np.full(num_envs, -1)  # in each lane's episode; -1 before its first reset
        self._views: dict[str, list[np.ndarray]] = {}

    def positions(self, lanes: Lanes) -> np.ndarray:
        """`(lanes, axes)`, in m, of the point whose velocity is rewarded."""
        return self.gather("qpos", lanes)[:, :1]

    def outcome(self, env: Any, moved: Moved) -> Outcome:
        """What the single env's `step` works out. `env` is the first lane, for its settings."""
        raise NotImplementedError

    def gather(self, field: str, lanes: Lanes) -> np.ndarray:
        """A field of `MjData`, with a row for each of these lanes."""
        if field not in self._views:
            self._views[field] = [getattr(env.data, field) for env in self.envs]
        views = self._views[field]
        return np.array([views[lane] for lane in lanes])

    def diverged(self) -> np.ndarray:
        """For each lane, whether its physics has broken down since its reset."""
        if "warnings" not in self._views:
            self._views["warnings"] = [env.data.warning.number for env in self.envs]
        return np.any(np.array(self._views["warnings"])[:, BREAKDOWNS], axis=1)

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
        if (self._steps < 0).any():
            raise gym.error.ResetNeeded("Call reset before step")
        is_playing = ~self._autoreset_envs
        rewards, terminated = np.zeros(self.num_envs), np.zeros(self.num_envs, bool)
        infos: dict[str, Any] = {}
        if is_playing.any():
            outcome = self._play(np.flatnonzero(is_playing).tolist(), actions)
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
        truncated = self._steps >= self._time_limit
        self._autoreset_envs = terminated | truncated
        if self.render_mode == "human":
            self.render()
        return np.array(self._env_obs), rewards, terminated, truncated, infos

    def _play(self, lanes: Lanes, actions: np.ndarray) -> Outcome:
        envs = [self.envs[lane] for lane in lanes]
        commands = [
            env._shifter.command(env, actions[lane]) for lane, env in zip(lanes, envs, strict=True)
        ]
        before = self.positions(lanes)
        self._simulate_all(list(zip(envs, commands, strict=True)))
        first = self.envs[0]
        velocity = (self.positions(lanes) - before) / first.dt
        qpos, qvel = self.gather("qpos", lanes), self.gather("qvel", lanes)
        outcome = self.outcome(first, Moved(lanes, np.array(commands), qpos, qvel, velocity))
        for lane, env, observation in zip(lanes, envs, outcome.observations, strict=True):
            self._env_obs[lane] = env._shifter.reading(observation)
        return outcome

    def _simulate_all(self, work: Sequence[tuple[Any, np.ndarray]]) -> None:
        """MuJoCo lets go of Python's lock while it steps, so threads run side by side."""
        if self._n_threads == 1:
            self._simulate(work)
            return
        self._pool = self._pool or ThreadPoolExecutor(self._n_threads - 1)
        own, *others = (work[start :: self._n_threads] for start in range(self._n_threads))
        pending = [self._pool.submit(self._simulate, share) for share in others]
        self._simulate(own)
        for each in pending:
            each.result()

    def _simulate(self, work: Sequence[tuple[Any, np.ndarray]]) -> None:
        for env, command in work:
            physics = env._shifter.physics
            if physics.acts_on_steps:
                physics.step(env, partial(self._advance, env), command)
            else:
                self._advance(env, command)

    def _advance(self, env: Any, command: np.ndarray) -> None:
        data = env.data
        data.ctrl = command
        mujoco.mj_step(env.model, data, env.frame_skip)
        if self.reads_contacts:
            mujoco.mj_rnePostConstraint(env.model, data)

    def __getstate__(self) -> dict[str, Any]:
        """A copy's lanes have data of their own."""
        return {**vars(self), "env_fns": [], "_views": {}, "_pool": None}

    def close_extras(self, **kwargs: Any) -> None:
        super().close_extras(**kwargs)
        if getattr(self, "_pool", None):  # the constructor may have failed
            self._pool.shutdown()  # type: ignore[union-attr]
