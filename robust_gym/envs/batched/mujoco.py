"""Lanes of a MuJoCo id. Each takes its own physics step, and the rest is done for all at once.

It does not use `mujoco.batch`, whose states have no room for a shove's Jacobian or for the contact
forces that Ant observes.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, ClassVar, NamedTuple

import gymnasium as gym
import numpy as np

from robust_gym.core.imports import needs_extra
from robust_gym.envs.batched.lanes import BatchedEnv, Lanes, Outcome

with needs_extra("mujoco", "This environment"):
    import mujoco

    from robust_gym.perturbations.physics.mujoco.features import no_mujoco_log
    from robust_gym.perturbations.physics.mujoco.model import BREAKDOWNS


class Moved(NamedTuple):
    """The lanes that have just taken a step. Each array has a row for each of them."""

    lanes: Lanes
    actions: np.ndarray  # as they reached the motors
    qpos: np.ndarray
    qvel: np.ndarray
    velocity: np.ndarray  # of the point that `positions` gives, in m/s


class MujocoBatch(BatchedEnv):
    """A subclass gives its task's `outcome`."""

    reads_contacts: ClassVar[bool] = False
    _pool: ThreadPoolExecutor | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._views: dict[str, list[np.ndarray]] = {}

    def quietly(self, make: Callable[[], gym.Env]) -> Callable[[], gym.Env]:
        return no_mujoco_log()(make)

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
        if "warnings" not in self._views:
            self._views["warnings"] = [env.data.warning.number for env in self.envs]
        return np.any(np.array(self._views["warnings"])[:, BREAKDOWNS], axis=1)

    def simulate(self, lanes: Lanes, commands: list[Any]) -> Outcome:
        first, before = self.envs[0], self.positions(lanes)
        envs = [self.envs[lane] for lane in lanes]
        self._share_out(list(zip(envs, commands, strict=True)))
        velocity = (self.positions(lanes) - before) / first.dt
        qpos, qvel = self.gather("qpos", lanes), self.gather("qvel", lanes)
        return self.outcome(first, Moved(lanes, np.array(commands), qpos, qvel, velocity))

    def _share_out(self, work: Sequence[tuple[Any, np.ndarray]]) -> None:
        """MuJoCo lets go of Python's lock while it steps, so threads run side by side."""
        if self._n_threads == 1:
            self._step_each(work)
            return
        self._pool = self._pool or ThreadPoolExecutor(self._n_threads - 1)
        own, *others = (work[start :: self._n_threads] for start in range(self._n_threads))
        pending = [self._pool.submit(self._step_each, share) for share in others]
        self._step_each(own)
        for each in pending:
            each.result()

    def _step_each(self, work: Sequence[tuple[Any, np.ndarray]]) -> None:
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
        if self._pool:
            self._pool.shutdown()
