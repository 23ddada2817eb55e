"""RFL-TV: DQN with a total-variation robust target, whose dual variable a network learns."""

import io
import math
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3 import DQN
from stable_baselines3.common.base_class import maybe_make_env
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule
from stable_baselines3.common.utils import LinearSchedule

from robust_agents._saving import Versioned
from robust_agents.deep.backups import Backup, SlackBackup, make_backup
from robust_agents.deep.compiled import eligibility
from robust_agents.deep.policies import CnnPolicy, MultiInputPolicy, RFLTVPolicy
from robust_agents.deep.update import AutogradUpdate, Settings, Stats, check_one_step
from robust_gym._checks import BELOW_ONE, COUNT, PROBABILITY

FALLING_RATE = LinearSchedule(1e-3, 1e-4, end_fraction=1.0)
LOW_DUAL_START = -5.0  # a logit: g is about 0.07


class RFLTV(Versioned, DQN):
    """Robust Fitted Learning with a total-variation uncertainty set.

    It takes every argument of SB3's `DQN`, with defaults chosen on CartPole, and these.

    Args:
        radius: The share of probability that the adversary moves, in [0, 1). 0 is not robust.
        backup: Where that probability goes. `"action"`: to the worst next action.
            `"fail_state"`: to a state worth `fail_value`. `"slack"`: the paper's Algorithm 2 as
            printed. Or a `Backup` of your own.
        fail_value: The value of the fail state, in the units of the rewards that the agent sees.
        slack: The tolerance of the dual residual, for `backup="slack"`.
        compiled: Run the update as numba kernels, which is several times faster for ReLU networks
            with Adam on a CPU. `"auto"` does so where it can; `True` raises where it cannot.
        target_update_interval: 1 moves the target networks after every gradient step. A larger
            number counts env steps, as in `DQN`.
        policy_kwargs: `DQN`'s, and `dual_net_arch`, which defaults to `net_arch`.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": RFLTVPolicy,
        "CnnPolicy": CnnPolicy,
        "MultiInputPolicy": MultiInputPolicy,
    }
    policy: RFLTVPolicy

    def __init__(
        self,
        policy: str | type[RFLTVPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule = FALLING_RATE,
        buffer_size: int = 100_000,
        learning_starts: int = 100,
        batch_size: int = 64,
        tau: float = 0.01,
        gamma: float = 0.99,
        train_freq: int | tuple[int, str] = 1,
        gradient_steps: int = 1,
        replay_buffer_class: type[ReplayBuffer] | None = None,
        replay_buffer_kwargs: dict[str, Any] | None = None,
        optimize_memory_usage: bool = False,
        n_steps: int = 1,
        target_update_interval: int = 1,
        exploration_fraction: float = 0.2,
        exploration_initial_eps: float = 1.0,
        exploration_final_eps: float = 0.05,
        max_grad_norm: float = 50,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: th.device | str = "auto",
        _init_setup_model: bool = True,
        *,
        radius: float = 0.15,
        backup: str | Backup = "action",
        fail_value: float = 0.0,
        slack: float = 0.0,
        compiled: bool | str = "auto",
    ) -> None:
        if env is not None:  # None while loading
            env = maybe_make_env(env, verbose)
            _check_spaces(env.observation_space, env.action_space)
        super().__init__(
            policy,
            env,
            learning_rate=learning_rate,
            buffer_size=buffer_size,
            learning_starts=learning_starts,
            batch_size=batch_size,
            tau=tau,
            gamma=gamma,
            train_freq=train_freq,
            gradient_steps=gradient_steps,
            replay_buffer_class=replay_buffer_class,
            replay_buffer_kwargs=replay_buffer_kwargs,
            optimize_memory_usage=optimize_memory_usage,
            n_steps=n_steps,
            target_update_interval=target_update_interval,
            exploration_fraction=exploration_fraction,
            exploration_initial_eps=exploration_initial_eps,
            exploration_final_eps=exploration_final_eps,
            max_grad_norm=max_grad_norm,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            policy_kwargs=policy_kwargs,
            verbose=verbose,
            seed=seed,
            device=device,
            _init_setup_model=False,
        )
        self.radius = radius
        self.backup = backup
        self.fail_value = fail_value
        self.slack = slack
        self.compiled = compiled
        self._stamp()
        if _init_setup_model:
            self._setup_model()

    def _setup_model(self) -> None:
        # `load` bypasses the constructor's arguments, so they are checked here.
        self._check_format()
        backup = self._checked_backup()
        if not issubclass(self.policy_class, self.policy_aliases["MlpPolicy"]):
            raise ValueError(
                f"policy must be one of {', '.join(self.policy_aliases)}, got {self.policy_class}. "
                "If you are loading a zip, another algorithm saved it."
            )
        with warnings.catch_warnings():
            if self.target_update_interval == 1:
                warnings.filterwarnings("ignore", "The number of environments used is greater")
            super()._setup_model()
        self.policy.set_backup(backup)
        if isinstance(backup, SlackBackup) and self.radius == 0:
            # Its loss is then flat wherever g is above the values, and its target is the reward
            # alone. A fresh g is 5, from where nothing would ever be learned.
            dual: Any = self.policy.dual_net
            th.nn.init.constant_(dual.q_net[-1].bias, LOW_DUAL_START)
        self._runs_compiled()
        vars(self).pop("_update", None)
        self._warned_of_low_values = False

    def _checked_backup(self) -> Backup:
        """Check the settings, and build the backup that they describe."""
        self.radius = BELOW_ONE.check("radius", self.radius)
        PROBABILITY.check("gamma", self.gamma)
        PROBABILITY.check("tau", self.tau)
        COUNT.check("batch_size", self.batch_size)
        check_one_step(self.n_steps)
        check_one_step(self.replay_buffer_kwargs.get("n_steps", 1))
        if self.replay_buffer_class and issubclass(self.replay_buffer_class, NStepReplayBuffer):
            check_one_step(self.replay_buffer_kwargs.get("n_steps", "an NStepReplayBuffer"))
        return make_backup(self.backup, self.fail_value, self.slack)

    def _runs_compiled(self) -> bool:
        if self.compiled not in ("auto", True, False):
            raise ValueError(f"compiled must be 'auto', True or False, got {self.compiled!r}")
        obstacle = eligibility.why_not(self.policy)
        if self.compiled == "auto":
            return not obstacle and eligibility.is_faster(self.policy, self.batch_size)
        if self.compiled and obstacle:
            raise ValueError(f"compiled=True cannot be used: {obstacle}. Pass compiled='auto'.")
        return bool(self.compiled)

    @cached_property
    def _update(self) -> AutogradUpdate:
        """Made on first use, so that a model that only predicts never loads numba."""
        return self._make_update(self._runs_compiled())

    def _make_update(self, compiled: bool) -> AutogradUpdate:
        if not compiled:
            return AutogradUpdate(self.policy)
        from robust_agents.deep.compiled.update import CompiledUpdate

        return CompiledUpdate(self.policy)

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 4,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Train as `DQN.learn` does. A loss that is not finite raises `FloatingPointError`."""
        self.policy.set_backup(self._checked_backup())  # attributes may have changed since
        vars(self).pop("_update", None)
        name = tb_log_name or type(self).__name__
        return super().learn(
            total_timesteps, callback, log_interval, name, reset_num_timesteps, progress_bar
        )

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        self._update_learning_rate([self.policy.optimizer, self.policy.dual_optimizer])
        tau = self.tau if self.target_update_interval == 1 else 0.0
        numbers = self.radius, self.gamma, self.max_grad_norm, tau, self._ceiling()
        settings = Settings(*map(float, numbers))
        assert self.replay_buffer is not None
        source = self.replay_buffer, batch_size, self._vec_normalize_env
        history = [self._update.from_buffer(*source, settings) for _ in range(gradient_steps)]
        self._n_updates += gradient_steps

        stats = history[0] if gradient_steps == 1 else Stats(*np.mean(history, axis=0).tolist())
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/loss", stats.loss)
        self.logger.record("train/dual_loss", stats.dual_loss)
        self.logger.record("train/mean_q", stats.mean_q)
        self.logger.record("train/mean_g", stats.mean_g)
        self._warn_of_low_values(stats)

    def _ceiling(self) -> float:
        """The most that a next state can be worth in a target."""
        return math.inf

    def _warn_of_low_values(self, stats: Stats) -> None:
        floor = self.policy.q_net.backup.lowest_value
        if floor is None or self._warned_of_low_values:
            return
        # Fresh networks dip below any floor by chance, so the rewards must allow it too.
        if stats.lowest_q < floor and stats.lowest_reward < max(floor, (1 - self.gamma) * floor):
            self._warned_of_low_values = True
            warnings.warn(
                f"backup={self.backup!r} assumes no value is below {floor:g}, but the critics give "
                f"{stats.lowest_q:.3g}. Use backup='action', which allows negative values, or "
                "backup='fail_state' with a fail_value below the worst return.",
                stacklevel=2,
            )

    def _on_step(self) -> None:
        self._n_calls += 1
        interval = self.target_update_interval
        if interval > 1 and self._n_calls % max(interval // self.n_envs, 1) == 0:
            self._update.move_target(self.tau)
        self.exploration_rate = self.exploration_schedule(self._current_progress_remaining)
        self.logger.record("rollout/exploration_rate", self.exploration_rate)

    def predict(
        self,
        observation: np.ndarray | dict[str, np.ndarray],
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """Greedy actions; unless `deterministic`, each is random with chance `exploration_rate`."""
        actions, state = self.policy.predict(observation, state, episode_start, deterministic)
        return (actions if deterministic else self._explore(actions)), state

    def _sample_action(
        self, learning_starts: int, action_noise: Any = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """What `predict` would choose, without its checks and conversions."""
        if self.num_timesteps < learning_starts or type(self).predict is not RFLTV.predict:
            return super()._sample_action(learning_starts, action_noise, n_envs)
        actions = self._explore(self._greedy())
        return actions, actions

    def _greedy(self) -> np.ndarray:
        return self._update.greedy(self._last_obs)

    def _explore(self, actions: np.ndarray) -> np.ndarray:
        """Epsilon-greedy with a coin for each env, where `DQN` tosses one for all."""
        for index in range(actions.size):
            if np.random.random() < self.exploration_rate:
                actions.flat[index] = self.action_space.sample()
        return actions

    def _store_transition(
        self,
        replay_buffer: Any,
        buffer_action: Any,
        new_obs: Any,
        reward: Any,
        dones: Any,
        infos: Any,
    ) -> None:
        # SB3's buffer for Dict observations reshapes what it is given, in place.
        if self._vec_normalize_env or isinstance(new_obs, dict) or True in dones.tolist():
            super()._store_transition(replay_buffer, buffer_action, new_obs, reward, dones, infos)
        else:  # nothing to patch into the observation, so no need for SB3's deep copy of it
            replay_buffer.add(self._last_obs, new_obs, buffer_action, reward, dones, infos)
            self._last_original_obs, self._last_obs = self._last_obs, new_obs

    def load_replay_buffer(
        self, path: str | Path | io.BufferedIOBase, truncate_last_traj: bool = True
    ) -> None:
        before = self.replay_buffer
        super().load_replay_buffer(path, truncate_last_traj)
        loaded, self.replay_buffer = self.replay_buffer, before
        check_one_step(getattr(loaded, "n_steps", 1))
        self.replay_buffer = loaded

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_update"]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "policy.optimizer", "policy.dual_optimizer"], []


def _check_spaces(observation_space: spaces.Space, action_space: spaces.Space) -> None:
    if not isinstance(action_space, spaces.Discrete):
        raise ValueError(
            f"RFL-TV needs discrete actions, but env's action space is {action_space}. Map a "
            "Discrete space onto it with gymnasium.wrappers.TransformAction, or use PPO or SAC."
        )
    for kind, space in ("Action", action_space), ("Observation", observation_space):
        if isinstance(space, spaces.Discrete) and space.start != 0:
            raise ValueError(
                f"env's Discrete spaces must start at 0, got {space}. "
                f"Shift it with gymnasium.wrappers.Transform{kind}."
            )
