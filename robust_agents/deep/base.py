"""What the neural agents add to an off-policy algorithm of SB3's."""

import io
from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import numpy as np
import torch as th
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback
from stable_baselines3.common.utils import LinearSchedule, get_parameters_by_name, polyak_update
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from robust_agents._saving import Versioned
from robust_agents.deep.keeping import Keeper, SetAside, can_interrupt
from robust_agents.deep.lean import LeanVecEnv
from robust_agents.deep.preloading import Bookmark, check_fits
from robust_gym.core.checks import COUNT, INDEX, PROBABILITY, Range
from robust_gym.core.predicting import Stacked

FALLING_RATE = LinearSchedule(1e-3, 1e-4, end_fraction=1.0)


class Update:
    """One gradient step of an algorithm."""

    def is_current(self) -> bool:
        """False once the policy or its optimizers have changed in a way that it cannot follow."""
        return True


AnUpdate = TypeVar("AnUpdate", bound=Update)


def not_finite(which: str) -> FloatingPointError:
    return FloatingPointError(
        f"The {which} loss or its gradient is not finite, so training stopped before it reached "
        "the weights. Look for NaN or infinite rewards and observations, or lower learning_rate."
    )


def move_target(online: th.nn.Module, target: th.nn.Module, tau: float) -> None:
    """The Polyak step. Batch norm's statistics are copied whole."""
    polyak_update(online.parameters(), target.parameters(), tau)
    if next(online.buffers(), None) is not None:
        statistics, copies = (get_parameters_by_name(net, ["running_"]) for net in (online, target))
        polyak_update(statistics, copies, 1.0)


class DeepAgent(Versioned, OffPolicyAlgorithm, Generic[AnUpdate]):
    """Chooses between an autograd update and its compiled twin, and keeps the best policy.

    Attributes:
        check_steps: The env steps that `keep_best` has spent, on top of `num_timesteps`.
    """

    compiled: bool | str
    keep_best: bool
    check_steps = 0
    _policy_base: type  # the class that every policy of this agent extends
    _bookmark: Bookmark
    _chosen: AnUpdate | None = None
    _keeper: Keeper | None = None
    _set_aside: SetAside | None = None
    _undisturbed = False  # within a `learn` in which no code of the user's sees the model

    @abstractmethod
    def _obstacles(self) -> Iterator[str | None]:
        """For each check in turn, what keeps this model on autograd, or None."""

    @abstractmethod
    def _compiling_pays(self) -> bool: ...

    @abstractmethod
    def _make_update(self, compiled: bool) -> AnUpdate: ...

    @abstractmethod
    def _best_actions(self, observations: Stacked) -> np.ndarray:
        """What `predict(observations, deterministic=True)` gives."""

    def _setup_model(self) -> None:
        if not issubclass(self.policy_class, self._policy_base):
            raise ValueError(
                f"policy must be one of {', '.join(self.policy_aliases)}, got {self.policy_class}. "
                "If you are loading a zip, another algorithm saved it."
            )
        super()._setup_model()
        self._bookmark = Bookmark()

    def _meet_preloaded_steps(self) -> None:
        """Catch up with whatever has reached the buffer other than by the agent's own steps."""
        buffer = self.replay_buffer
        assert buffer is not None
        if self._bookmark.is_at_end(buffer):
            return
        check_fits(buffer, self)
        rows = self._bookmark.rows_since(buffer)
        if len(rows):
            self._preloaded(buffer, rows)
        self._bookmark.move_to_end(buffer)

    def _preloaded(self, buffer: ReplayBuffer, rows: np.ndarray) -> None:
        """Check these rows, and take from them whatever the agent takes from its own steps."""

    def _check_settings(self) -> None:
        """Attributes may have changed since the constructor ran, and `load` bypasses it."""
        PROBABILITY.check("gamma", self.gamma)
        PROBABILITY.check("tau", self.tau)
        self.batch_size = COUNT.check("batch_size", self.batch_size)
        self.buffer_size = COUNT.check("buffer_size", self.buffer_size)
        self.gradient_steps = Range(integer=True).check("gradient_steps", self.gradient_steps)
        interval = INDEX.check("target_update_interval", vars(self)["target_update_interval"])
        self.target_update_interval = max(interval, 1)  # as `DQN` reads 0
        if self.compiled not in ("auto", True, False):
            raise ValueError(f"compiled must be 'auto', True or False, got {self.compiled!r}")
        if self.keep_best not in (True, False):
            raise ValueError(f"keep_best must be True or False, got {self.keep_best!r}")

    def _runs_compiled(self) -> bool:
        if not self.compiled:
            return False
        obstacle = next(filter(None, self._obstacles()), None)
        if self.compiled == "auto":
            return not obstacle and self._compiling_pays()
        if obstacle:
            raise ValueError(f"compiled=True cannot be used: {obstacle}. Pass compiled='auto'.")
        return True

    @property
    def _update(self) -> AnUpdate:
        """Made on first use, so that a model that only predicts never loads numba."""
        if self._chosen is None or not (self._undisturbed or self._chosen.is_current()):
            self._chosen = self._make_update(self._runs_compiled())
        return self._chosen

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 4,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Train as SB3 does. A loss that is not finite raises `FloatingPointError`."""
        self._check_settings()
        self._chosen = None
        if self._set_aside:
            self._set_aside.resume(self.policy)
            self._set_aside = None
        if reset_num_timesteps:
            self.check_steps = 0
        start = 0 if reset_num_timesteps else self.num_timesteps
        self._keeper = Keeper(start, total_timesteps) if self.keep_best else None
        name = tb_log_name or type(self).__name__
        self._undisturbed = callback is None and self._runs_only_our_code()
        try:
            super().learn(
                total_timesteps, callback, log_interval, name, reset_num_timesteps, progress_bar
            )
            if self._keeper and self.num_timesteps >= self._total_timesteps:  # or it was stopped
                self._set_aside = self._keeper.finish(self)
        finally:
            self._keeper = None
            self._undisturbed = False
        return self

    def save_replay_buffer(self, path: str | Path | io.BufferedIOBase) -> None:
        assert self.replay_buffer is not None
        self.replay_buffer.size()  # `Policy.load` leaves a stand-in until the buffer is first used
        super().save_replay_buffer(path)

    def _runs_only_our_code(self) -> bool:
        overridden = any(callable(getattr(type(self), name, None)) for name in vars(self))
        return type(self).__module__.startswith("robust_agents.") and not overridden

    @staticmethod
    def _wrap_env(env: GymEnv, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        wrapped = OffPolicyAlgorithm._wrap_env(env, verbose, monitor_wrapper)
        if wrapped is not env and type(wrapped) is DummyVecEnv and wrapped.keys == [None]:
            return LeanVecEnv([lambda: wrapped.envs[0]])
        return wrapped

    def _store_transition(
        self,
        replay_buffer: ReplayBuffer,
        buffer_action: np.ndarray,
        new_obs: Stacked,
        reward: np.ndarray,
        dones: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        self._meet_preloaded_steps()
        self._stepped(reward, dones, infos)
        ended = True in dones.tolist()
        # SB3's buffer for Dict observations reshapes what it is given, in place.
        if ended or self._vec_normalize_env or isinstance(new_obs, dict):
            super()._store_transition(replay_buffer, buffer_action, new_obs, reward, dones, infos)
        else:  # nothing to patch into the observation, so no need for SB3's deep copy of it
            before: Any = self._last_obs
            replay_buffer.add(before, new_obs, buffer_action, reward, dones, infos)
            self._last_original_obs = before
            self._last_obs = new_obs
        assert self.replay_buffer is not None
        self._bookmark.move_to_end(self.replay_buffer)
        if not ended:
            return
        if self._undisturbed and self._chosen and not self._chosen.is_current():
            self._chosen = None  # an env or a schedule that holds the model has changed it
        if self._keeper and self._keeper.is_due(self) and can_interrupt(self, dones):
            self._keeper.check(self)

    def _stepped(self, rewards: np.ndarray, dones: np.ndarray, infos: list[dict[str, Any]]) -> None:
        """For whatever the agent takes from each of its own steps, which is one in every env."""

    def _update_learning_rate(
        self, optimizers: list[th.optim.Optimizer] | th.optim.Optimizer
    ) -> None:
        """As SB3 does, which asks the schedule again for each optimizer."""
        rate = self.lr_schedule(self._current_progress_remaining)
        self.logger.record("train/learning_rate", rate)
        for optimizer in optimizers if isinstance(optimizers, list) else [optimizers]:
            for group in optimizer.param_groups:
                group["lr"] = rate

    def _restart_episodes(self) -> None:
        """Reset the training env, whose episodes were interrupted."""
        assert self.env is not None
        self._last_obs = self.env.reset()  # type: ignore[assignment]
        if self._vec_normalize_env is not None:
            self._last_original_obs = self._vec_normalize_env.get_original_obs()

    def _excluded_save_params(self) -> list[str]:
        unsaved = ["_bookmark", "_chosen", "_keeper", "_undisturbed"]
        return [*super()._excluded_save_params(), *unsaved]
