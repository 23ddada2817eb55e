"""The loop that every episodic agent shares: plan, act for an episode, record, repeat."""

import math
import time
from abc import abstractmethod
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.base_class import maybe_make_env
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule
from stable_baselines3.common.utils import safe_mean
from stable_baselines3.common.vec_env import VecEnv

from robust_agents._saving import Versioned
from robust_agents.episodic.features import EnvObservation
from robust_agents.episodic.policy import Learner, TabularPolicy, Transition, View, best_actions
from robust_gym.core.checks import COUNT, NON_NEGATIVE
from robust_gym.core.layers import time_limit
from robust_gym.uncertainty.rows import TIE
from robust_gym.uncertainty.sets import Uncertainty, full_tv_ball


class EpisodicAgent(Versioned):
    """An SB3 algorithm around a `Learner`. It learns from the env's own, unnormalised rewards.

    Args:
        policy: `"TabularPolicy"`, or its alias `"MlpPolicy"`.
        env: The environment, with Discrete actions.
        learning_rate: Accepted for SB3's sake, and unused.
        stats_window_size: How many episodes the logged means cover.
        tensorboard_log: A folder for TensorBoard.
        policy_kwargs: Accepted for SB3's sake; there is no network to configure.
        verbose: 1 prints progress.
        seed: Seeds the env and the breaking of ties.
        device: Accepted for SB3's sake; planning runs on the CPU.
        horizon: Steps per episode; the env's time limit by default. Longer episodes are cut.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "TabularPolicy": TabularPolicy,
        "MlpPolicy": TabularPolicy,
    }
    policy: TabularPolicy
    policy_class: type[TabularPolicy]
    action_space: spaces.Discrete
    bonus_scale: float
    radius: Any

    def __init__(
        self,
        policy: str | type[TabularPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule = 0.0,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: th.device | str = "auto",
        _init_setup_model: bool = True,
        *,
        horizon: int | None = None,
    ) -> None:
        if env is not None:  # None while loading
            env = maybe_make_env(env, verbose)
            self._check_spaces(env.observation_space, env.action_space)
            horizon = _checked_horizon(env, horizon)
            if isinstance(env, gym.Env) and horizon < (time_limit(env) or math.inf):
                env = gym.wrappers.TimeLimit(env, horizon)
        super().__init__(
            policy,
            env,
            learning_rate,
            policy_kwargs=policy_kwargs,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            verbose=verbose,
            device="cpu",
            support_multi_env=True,
            seed=seed,
        )
        self.horizon: Any = horizon
        self._steps: list[int] = []
        self._stamp()
        if _init_setup_model:
            self._setup_model()

    def _check_spaces(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        name = type(self).__name__
        if not isinstance(action_space, spaces.Discrete):
            raise ValueError(f"{name} needs discrete actions, but env's are {action_space}")
        if not self._takes(observation_space):
            raise ValueError(
                f"{name} cannot take env's observations, {observation_space}. "
                "robust_gym.Discretize(env) makes them Discrete."
            )

    def _takes(self, observation_space: spaces.Space) -> bool:
        return isinstance(observation_space, spaces.Discrete)

    @abstractmethod
    def _make_learner(self) -> Learner:
        """Check the agent's own settings, which `load` can change, and build what they describe."""

    def _setup_model(self) -> None:
        self._check_format()
        self.horizon = COUNT.check("horizon", self.horizon)
        self.bonus_scale = NON_NEGATIVE.check("bonus_scale", self.bonus_scale)
        self._setup_lr_schedule()
        self.set_random_seed(self.seed)
        # The key sets this stream apart from the env's, which has the same seed.
        seeds = np.random.SeedSequence(self.seed, spawn_key=(self.num_timesteps,))
        self._rng = np.random.default_rng(seeds)
        self._views = [View.LEARNING] * len(self._steps)  # that each env's episode follows
        self.policy = self.policy_class(
            self.observation_space, self.action_space, self._make_learner(), self.horizon, self._rng
        )

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int | None = 100,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Train as any SB3 algorithm does. `log_interval` counts episodes."""
        resets = reset_num_timesteps or self._last_obs is None
        name = tb_log_name or type(self).__name__
        total_timesteps, callback = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, name, progress_bar
        )
        assert self.env is not None
        if resets:
            self._views = [View.LEARNING] * self.env.num_envs
            self._begin_episodes(self.env)
        callback.on_training_start(locals(), globals())
        going = True
        while going and self.num_timesteps < total_timesteps:
            callback.on_rollout_start()
            going = self._collect_episode(self.env, callback, log_interval)
            callback.on_rollout_end()
        callback.on_training_end()
        return self

    def _collect_episode(
        self, env: VecEnv, callback: BaseCallback, log_interval: int | None
    ) -> bool:
        """Plan, then act until an episode ends in any env. False if a callback says to stop."""
        self._plan_episodes()
        ended = False
        while not ended and self.num_timesteps < self._total_timesteps:
            choices = self._choose()
            actions = np.array(choices) + self.policy.first_action
            new_obs, rewards, dones, infos = env.step(actions)
            self.num_timesteps += env.num_envs
            ended = self._record(env, choices, new_obs, rewards, dones, infos)
            self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
            if ended:
                self._count_episodes(dones, infos, log_interval)
            callback.update_locals(locals())
            if not callback.on_step():
                return False
        return True

    def _plan_episodes(self) -> None:
        """Give each episode that begins its view, and bring the views in use up to date."""
        learner = self.policy.learner
        beginning = [lane for lane, step in enumerate(self._steps) if step == 0]
        for number, lane in enumerate(beginning, self._episode_num):
            self._views[lane] = learner.begin_episode(number)
        for view in set(self._views):
            learner.plan(view)

    def _behaviour(self, lane: int, states: np.ndarray) -> np.ndarray:
        """`(H, S, A)`: the chance of each action in one env's running episode."""
        values = self.policy.learner.value_table(self._views[lane], states)
        top = values.max(axis=-1, keepdims=True)
        is_best = values >= top - TIE * abs(top)
        return is_best / is_best.sum(axis=-1, keepdims=True)

    def _ball(self) -> Uncertainty:
        """The set that its paper measures its regret in."""
        return full_tv_ball(self.radius)

    def _choose(self) -> list[int]:
        observations: Any = self._last_obs
        choices = []
        for lane, step in enumerate(self._steps):
            values = self.policy.learner.values(self._views[lane], step, observations[lane])
            best = best_actions(values)
            choices.append(best[0] if len(best) == 1 else best[int(self._rng.random() * len(best))])
        return choices

    def _record(
        self,
        env: VecEnv,
        choices: list[int],
        new_obs: Any,
        rewards: np.ndarray,
        dones: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> bool:
        """Hand each env's transition to the learner. True if an episode ended."""
        learner = self.policy.learner
        observations: Any = self._last_obs
        if self._vec_normalize_env is not None:
            rewards = self._vec_normalize_env.get_original_reward()
        rewards = rewards.astype(np.float32, copy=False)  # as only some VecEnvs do
        for index, (done, info) in enumerate(zip(dones.tolist(), infos, strict=True)):
            step, reward = self._steps[index], float(rewards[index])
            if not math.isfinite(reward):
                raise ValueError(f"env gave the reward {reward}, so training stopped")
            following = info["terminal_observation"] if done else new_obs[index]
            terminated = done and not info.get("TimeLimit.truncated", False)
            observation, action = observations[index], choices[index]
            learner.record(Transition(step, observation, action, reward, following, terminated))
            self._note_mask(new_obs[index], env.unwrapped.reset_infos[index] if done else info)
            self._steps[index] = 0 if done else step + 1
        self._last_obs = new_obs
        if self.horizon in self._steps:  # a VecEnv can only reset all of its envs
            self._last_obs = env.reset()  # type: ignore[assignment]
            self._begin_episodes(env)
            dones[:] = True
        return 0 in self._steps

    def _begin_episodes(self, env: VecEnv) -> None:
        self._steps = [0] * env.num_envs
        observations: Any = self._last_obs
        for observation, info in zip(observations, env.unwrapped.reset_infos, strict=True):
            self._note_mask(observation, info)

    def _note_mask(self, observation: EnvObservation, info: dict[str, Any]) -> None:
        if (mask := info.get("action_mask")) is not None:
            if np.shape(mask) != (self.action_space.n,) or not np.any(mask):
                raise ValueError(
                    f"info['action_mask'] must flag each of {self.action_space.n} actions and "
                    f"leave one legal, got {mask!r} for the observation {observation}"
                )
            self.policy.learner.restrict(observation, mask)

    def _count_episodes(
        self, dones: np.ndarray, infos: list[dict[str, Any]], log_interval: int | None
    ) -> None:
        self._update_info_buffer(infos, dones)
        for _ in range(dones.sum()):
            self._episode_num += 1
            if log_interval and self._episode_num % log_interval == 0:
                self.dump_logs()

    def dump_logs(self) -> None:
        """Write the recent episodes' statistics to the logger."""
        seconds = max((time.time_ns() - self.start_time) / 1e9, 1e-9)
        record = self.logger.record
        if self.ep_info_buffer:
            record("rollout/ep_rew_mean", safe_mean([info["r"] for info in self.ep_info_buffer]))
            record("rollout/ep_len_mean", safe_mean([info["l"] for info in self.ep_info_buffer]))
        if self.ep_success_buffer:
            record("rollout/success_rate", safe_mean(list(self.ep_success_buffer)))
        record("time/episodes", self._episode_num, exclude="tensorboard")
        record("time/fps", int((self.num_timesteps - self._num_timesteps_at_start) / seconds))
        record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        self.logger.dump(step=self.num_timesteps)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_rng", "_views"]


def _checked_horizon(env: GymEnv, horizon: int | None) -> int:
    if horizon is None and isinstance(env, gym.Env):
        horizon = time_limit(env)
    elif horizon is None and isinstance(env, VecEnv) and env.has_attr("_max_episode_steps"):
        horizon = env.get_attr("_max_episode_steps")[0]
    if horizon is None:
        raise ValueError("env has no time limit, so pass horizon, the number of steps per episode")
    return COUNT.check("horizon", horizon)
