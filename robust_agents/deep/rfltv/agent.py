"""RFL-TV: DQN with a total-variation robust target, whose dual variable a network learns."""

import io
import math
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3 import DQN
from stable_baselines3.common.base_class import maybe_make_env
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.type_aliases import GymEnv, Schedule

from robust_agents._exploring import epsilon_greedy
from robust_agents.deep.base import FALLING_RATE, DeepAgent
from robust_agents.deep.engine.eligibility import is_faster
from robust_agents.deep.rfltv import eligibility, from_dqn, stakes
from robust_agents.deep.rfltv.backups import Backup, SlackBackup, make_backup
from robust_agents.deep.rfltv.policies import CnnPolicy, MultiInputPolicy, RFLTVPolicy
from robust_agents.deep.rfltv.stakes import AUTO, Stakes
from robust_agents.deep.rfltv.update import AutogradUpdate, Settings, Stats, check_one_step
from robust_gym.core.predicting import Stacked
from robust_gym.uncertainty.sets import Uncertainty, full_tv_ball

LOW_DUAL_START = -5.0  # a logit: g is about 0.07


class RFLTV(DeepAgent[AutogradUpdate], DQN):
    """Robust Fitted Learning with a total-variation uncertainty set.

    It takes every argument of SB3's `DQN`, with defaults chosen on CartPole, and these.

    Args:
        radius: The share of probability that the adversary moves, in [0, 1). 0 is not robust.
            `"auto"` chooses by the rewards so far, and never chooses 0; see `current_radius`.
        backup: Where that probability comes from and goes. `"action"`: from the best outcomes to
            the worst next action. `"mixture"`: likewise, from all outcomes evenly. `"fail_state"`:
            from the best to a state worth `fail_value`. `"slack"`: the paper's Algorithm 2 as
            printed. Or a `Backup` of your own. `"auto"` is `"action"`, unless the radius is
            `"auto"` too and the rewards call for `"mixture"`; see `current_backup`.
        fail_value: The value of the fail state, in the units of the rewards that the agent sees.
        slack: The tolerance of the dual residual, for `backup="slack"`.
        compiled: Run the update as numba kernels, which is several times faster for ReLU networks
            with Adam on a CPU. `"auto"` does so where it can; `True` raises where it cannot.
        keep_best: End `learn` with the best policy that it met. Up to 20 times, the policy plays a
            few greedy episodes in the training env; `check_steps` counts their steps. A later
            `learn` goes on from the weights that training had reached.
        tau: The size of each move of the target networks; 0.01 by default.
        target_update_interval: Env steps between those moves. By default, and at 1 with a `tau`
            below 1, they move after every gradient step. As in `DQN`, an interval alone means
            `tau=1`, and `tau=1` alone means an interval of 10,000.
        policy_kwargs: `DQN`'s, and `dual_net_arch`, which defaults to `net_arch`.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": RFLTVPolicy,
        "CnnPolicy": CnnPolicy,
        "MultiInputPolicy": MultiInputPolicy,
    }
    policy: RFLTVPolicy
    _policy_base: type = RFLTVPolicy
    _default_tau = 0.01
    _backup_in_use: str | Backup | None = None

    def __init__(
        self,
        policy: str | type[RFLTVPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule = FALLING_RATE,
        buffer_size: int = 100_000,
        learning_starts: int = 100,
        batch_size: int = 64,
        tau: float | None = None,
        gamma: float = 0.99,
        train_freq: int | tuple[int, str] = 1,
        gradient_steps: int = 1,
        replay_buffer_class: type[ReplayBuffer] | None = None,
        replay_buffer_kwargs: dict[str, Any] | None = None,
        optimize_memory_usage: bool = False,
        n_steps: int = 1,
        target_update_interval: int | None = None,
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
        radius: float | str = AUTO,
        backup: str | Backup = AUTO,
        fail_value: float = 0.0,
        slack: float = 0.0,
        compiled: bool | str = "auto",
        keep_best: bool = True,
    ) -> None:
        if env is not None:  # None while loading
            env = maybe_make_env(env, verbose)
            _check_spaces(env.observation_space, env.action_space)
        targets = from_dqn.target_updates(tau, target_update_interval, self._default_tau)
        super().__init__(
            policy,
            env,
            learning_rate=learning_rate,
            buffer_size=buffer_size,
            learning_starts=learning_starts,
            batch_size=batch_size,
            tau=targets.tau,
            gamma=gamma,
            train_freq=train_freq,
            gradient_steps=gradient_steps,
            replay_buffer_class=replay_buffer_class,
            replay_buffer_kwargs=replay_buffer_kwargs,
            optimize_memory_usage=optimize_memory_usage,
            n_steps=n_steps,
            target_update_interval=targets.interval,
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
        self.keep_best = keep_best
        self._stakes = Stakes()
        self._stamp()
        if self._adapts or targets.follows_dqn:
            self._defaults_since = 4
        if _init_setup_model:
            self._setup_model()

    @property
    def current_radius(self) -> float:
        """The radius of the next update, which is logged as `train/radius`."""
        return self._adversary()[1]

    @property
    def current_backup(self) -> str | Backup:
        """The backup of the next update, which is logged as `train/backup`."""
        return self._adversary()[0]

    @property
    def _adapts(self) -> bool:
        return self.radius == AUTO and self.backup in stakes.ADAPTING

    def _adversary(self) -> tuple[str | Backup, float]:
        if self._adapts:
            return self._stakes.adversary(self.gamma).held_to(str(self.backup))
        backup = "action" if self.backup == AUTO else self.backup
        if self.radius != AUTO:
            return backup, float(self.radius)
        largest = backup.max_radius if isinstance(backup, Backup) else 1.0
        return backup, min(stakes.USUAL_RADIUS, largest)

    def _make_backup(self) -> Backup:
        backup = self.current_backup if self._adapts else self.backup
        return make_backup("action" if backup == AUTO else backup, self.fail_value, self.slack)

    def _take_up_backup(self) -> None:
        self.policy.set_backup(self._make_backup())
        self._backup_in_use, self._chosen = self.current_backup, None

    def _setup_model(self) -> None:
        self._check_format()
        self._stakes = Stakes(*self._stakes)  # a zip holds it as a list
        self._check_settings()
        backup = self._make_backup()
        self.policy_class = from_dqn.POLICIES.get(self.policy_class, self.policy_class)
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
        self._chosen = None
        self._warned_of_low_values = False

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.radius != AUTO:
            radii = self._make_backup()._radii
            try:
                self.radius = radii.check("radius", self.radius)
            except ValueError as error:
                raise ValueError(f"{error}. It can also be {AUTO!r}.") from None
        check_one_step(self.n_steps)
        check_one_step(self.replay_buffer_kwargs.get("n_steps", 1))
        if self.replay_buffer_class and issubclass(self.replay_buffer_class, NStepReplayBuffer):
            check_one_step(self.replay_buffer_kwargs.get("n_steps", "an NStepReplayBuffer"))

    def _obstacles(self) -> Iterator[str | None]:
        return eligibility.obstacles(self.policy)

    def _compiling_pays(self) -> bool:
        critic: Any = self.policy.q_net.first
        return is_faster(critic.q_net, self.batch_size)

    def _make_update(self, compiled: bool) -> AutogradUpdate:
        if not compiled:
            return AutogradUpdate(self.policy)
        from robust_agents.deep.rfltv.compiled import CompiledUpdate

        return CompiledUpdate(self.policy)

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        self._take_up_backup()
        return super()._setup_learn(*args, **kwargs)

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        self._meet_preloaded_steps()
        self._update_learning_rate([self.policy.optimizer, self.policy.dual_optimizer])
        backup, radius = self._adversary()
        if backup is not self._backup_in_use:
            self._take_up_backup()
        tau = 0.0 if self._moves_targets_by_steps else self.tau
        numbers = radius, self.gamma, self.max_grad_norm, tau, self._ceiling()
        settings = Settings(*map(float, numbers))
        assert self.replay_buffer is not None
        source = self.replay_buffer, batch_size, self._vec_normalize_env
        update = self._update
        history = [update.from_buffer(*source, settings) for _ in range(gradient_steps)]
        self._n_updates += gradient_steps

        stats = history[0] if gradient_steps == 1 else Stats(*np.mean(history, axis=0).tolist())
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/radius", settings.radius)
        name = backup if isinstance(backup, str) else type(backup).__name__
        self.logger.record("train/backup", name, exclude="tensorboard")
        self.logger.record("train/loss", stats.loss)
        self.logger.record("train/dual_loss", stats.dual_loss)
        self.logger.record("train/mean_q", stats.mean_q)
        self.logger.record("train/mean_g", stats.mean_g)
        self._warn_of_low_values(stats)

    def _preloaded(self, buffer: ReplayBuffer, rows: np.ndarray) -> None:
        assert isinstance(self.action_space, spaces.Discrete)
        actions = buffer.actions[rows]
        if len(unknown := actions[(actions < 0) | (actions >= self.action_space.n)]):
            raise ValueError(
                f"The replay buffer holds the action {unknown[0]}, which is not in "
                f"{self.action_space}"
            )
        self._stakes = self._stakes.after_rows(buffer, rows)

    def _stepped(self, rewards: np.ndarray, dones: np.ndarray, infos: list[dict[str, Any]]) -> None:
        if self._vec_normalize_env is not None:
            rewards = self._vec_normalize_env.get_original_reward()
        for reward, done, info in zip(rewards.tolist(), dones.tolist(), infos, strict=True):
            terminated = done and not info.get("TimeLimit.truncated", False)
            self._stakes = self._stakes.after(reward, terminated)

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

    @property
    def _moves_targets_by_steps(self) -> bool:
        """As `DQN` does, and not after each gradient step."""
        return self.target_update_interval > 1 or self.tau == 1

    def _on_step(self) -> None:
        self._n_calls += 1
        interval = self.target_update_interval
        if self._moves_targets_by_steps and self._n_calls % max(interval // self.n_envs, 1) == 0:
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
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """What `predict` would choose, without its checks and conversions."""
        if self.num_timesteps < learning_starts or self._predicts_otherwise():
            return super()._sample_action(learning_starts, action_noise, n_envs)
        actions = self._explore(self._greedy())
        return actions, actions

    def _predicts_otherwise(self) -> bool:
        return type(self).predict is not RFLTV.predict or "predict" in vars(self)

    def _best_actions(self, observations: Stacked) -> np.ndarray:
        if self._predicts_otherwise():
            return self.predict(observations, deterministic=True)[0]
        return self._update.greedy(observations)

    def _greedy(self) -> np.ndarray:
        return self._update.greedy(self._last_obs)

    def _ball(self) -> Uncertainty:
        return full_tv_ball(self.current_radius)

    def _behaviour(self, lane: int, states: np.ndarray) -> np.ndarray:
        return epsilon_greedy(self, self._best_actions(states))

    def _explore(self, actions: np.ndarray) -> np.ndarray:
        """Epsilon-greedy with a coin for each env, where `DQN` tosses one for all."""
        for index in range(actions.size):
            if np.random.random() < self.exploration_rate:
                actions.flat[index] = self.action_space.sample()
        return actions

    def load_replay_buffer(
        self, path: str | Path | io.BufferedIOBase, truncate_last_traj: bool = True
    ) -> None:
        before = self.replay_buffer
        super().load_replay_buffer(path, truncate_last_traj)
        loaded, self.replay_buffer = self.replay_buffer, before
        check_one_step(getattr(loaded, "n_steps", 1))
        self.replay_buffer = loaded

    def set_parameters(
        self, load_path_or_dict: Any, exact_match: bool = True, device: th.device | str = "auto"
    ) -> None:
        """As in SB3. It also takes the parameters of a `DQN`, whose network becomes both twins."""
        parameters = load_path_or_dict
        if not isinstance(parameters, dict):
            _, parameters, _ = load_from_zip_file(parameters, device=device, load_data=False)
        if from_dqn.is_dqns(parameters):
            parameters = from_dqn.as_twins(parameters, self.get_parameters())
        super().set_parameters(parameters, exact_match, device)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_backup_in_use"]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "policy.optimizer", "policy.dual_optimizer"], []


def _check_spaces(observation_space: spaces.Space, action_space: spaces.Space) -> None:
    if not isinstance(action_space, spaces.Discrete):
        raise ValueError(
            f"RFL-TV needs discrete actions, but env's action space is {action_space}. For a Box, "
            "use RobustSAC, or gymnasium.wrappers.TransformAction to map Discrete onto it."
        )
    for kind, space in ("Action", action_space), ("Observation", observation_space):
        if isinstance(space, spaces.Discrete) and space.start != 0:
            raise ValueError(
                f"env's Discrete spaces must start at 0, got {space}. "
                f"Shift it with gymnasium.wrappers.Transform{kind}."
            )
