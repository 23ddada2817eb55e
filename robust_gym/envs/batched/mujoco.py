"""Lanes of a MuJoCo id. Each takes its own physics step, and the rest is done for all at once.

It does not use `mujoco.batch`, whose states have no room for a shove's Jacobian or for the contact
forces that Ant observes.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, ClassVar, NamedTuple

import gymnasium as gym
import numpy as np

from robust_gym.core.imports import needs_extra
from robust_gym.envs.batched.lanes import BatchedEnv, Outcome

with needs_extra("mujoco", "This environment"):
    import mujoco

    from robust_gym.perturbations.physics.mujoco.features import no_mujoco_log
    from robust_gym.perturbations.physics.mujoco.model import BREAKDOWNS

Work = list[tuple[Any, np.ndarray]]  # each env, and its command


class Moved(NamedTuple):
    """The envs that have just taken a step. Each array has a row for each of them."""

    envs: list[Any]
    actions: np.ndarray  # as they reached the motors
    qpos: np.ndarray
    qvel: np.ndarray
    velocity: np.ndarray  # of the point that `positions` gives, in m/s


def gather(field: str, envs: Iterable[Any]) -> np.ndarray:
    """A field of `MjData`, with a row for each env."""
    return np.array([getattr(env.data, field) for env in envs])


class MujocoBatch(BatchedEnv):
    """A subclass gives its task's `outcome`. The class methods need no batch, but only its envs."""

    reads_contacts: ClassVar[bool] = False
    _pool: ThreadPoolExecutor | None = None
    _warnings: list[np.ndarray] | None = None  # a view of each lane's counts

    @classmethod
    def positions(cls, envs: list[Any]) -> np.ndarray:
        """`(lanes, axes)`, in m, of the point whose velocity is rewarded."""
        return gather("qpos", envs)[:, :1]

    @classmethod
    def outcome(cls, env: Any, moved: Moved) -> Outcome:
        """What the single env's `step` works out. `env` is the first lane, for its settings."""
        raise NotImplementedError

    @classmethod
    def move(
        cls, envs: list[Any], commands: list[Any], run: Callable[[Work], None] | None = None
    ) -> Outcome:
        """Step envs that were made with the same arguments. `run` may share out their physics."""
        before = cls.positions(envs)
        (run or cls._step_each)(list(zip(envs, commands, strict=True)))
        velocity = (cls.positions(envs) - before) / envs[0].dt
        qpos, qvel = gather("qpos", envs), gather("qvel", envs)
        return cls.outcome(envs[0], Moved(envs, np.array(commands), qpos, qvel, velocity))

    @classmethod
    def _step_each(cls, work: Work) -> None:
        for env, command in work:
            physics = env._shifter.physics
            if physics.acts_on_steps:
                physics.step(env, partial(cls._advance, env), command)
            else:
                cls._advance(env, command)

    @classmethod
    def _advance(cls, env: Any, command: np.ndarray) -> None:
        data = env.data
        data.ctrl = command
        mujoco.mj_step(env.model, data, env.frame_skip)
        if cls.reads_contacts:
            mujoco.mj_rnePostConstraint(env.model, data)

    def quietly(self, make: Callable[[], gym.Env]) -> Callable[[], gym.Env]:
        return no_mujoco_log()(make)

    def diverged(self) -> np.ndarray:
        self._warnings = self._warnings or [env.data.warning.number for env in self.envs]
        return np.any(np.array(self._warnings)[:, BREAKDOWNS], axis=1)

    def simulate(self, envs: list[Any], commands: list[Any]) -> Outcome:
        return self.move(envs, commands, self._share_out if self._n_threads > 1 else None)

    def _share_out(self, work: Work) -> None:
        """MuJoCo lets go of Python's lock while it steps, so threads run side by side."""
        self._pool = self._pool or ThreadPoolExecutor(self._n_threads - 1)
        own, *others = (work[start :: self._n_threads] for start in range(self._n_threads))
        pending = [self._pool.submit(self._step_each, share) for share in others]
        self._step_each(own)
        for each in pending:
            each.result()

    def __getstate__(self) -> dict[str, Any]:
        """A copy's lanes have data of their own."""
        return {**vars(self), "env_fns": [], "_warnings": None, "_pool": None}

    def close_extras(self, **kwargs: Any) -> None:
        super().close_extras(**kwargs)
        if self._pool:
            self._pool.shutdown()
