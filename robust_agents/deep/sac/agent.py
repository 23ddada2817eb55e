"""RobustSAC: SAC whose critics expect the worse of what may follow, on actuators that shake."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3 import SAC
from stable_baselines3.common.base_class import maybe_make_env
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, Schedule
from stable_baselines3.sac.policies import SACPolicy

from robust_agents.deep.base import FALLING_RATE, DeepAgent, not_finite
from robust_agents.deep.engine.eligibility import is_faster
from robust_agents.deep.sac import eligibility
from robust_agents.deep.sac.policies import RobustSACPolicy, scalers
from robust_agents.deep.sac.shake import Shake
from robust_agents.deep.sac.update import AutogradUpdate, Settings, Stats, Temperature
from robust_gym.core.checks import BELOW_ONE, Range
from robust_gym.core.predicting import Stacked

RESCALE_EVERY = 1_000  # steps
ROWS_AT_ONCE = 10_000  # of a preloaded buffer, which may fill most of the memory
SHAKE = Range(0, 3)


class RobustSAC(DeepAgent[AutogradUpdate], SAC):
    """Soft Actor-Critic for worlds that shift. With `radius` and `shake` at 0 it is plain SAC.

    It takes every argument of SB3's `SAC`, with defaults for small networks, and these.

    Args:
        radius: An adversary reweights the next state and action by factors from `1 - radius` to
            `1 + radius`, renormalised. In [0, 1).
        shake: While it trains, each actuator has a gain within `exp(±shake)` and a bias within
            `±0.3 * shake` for each episode, and jitter of deviation `0.3 * shake` at each step, in
            halves of its range. So it has seen shifts of force, gain, bias and jitter.
        compiled: Run the update as numba kernels, which is many times faster for ReLU networks
            with Adam on a CPU. `"auto"` does so where it can; `True` raises where it cannot.
        keep_best: End `learn` with the best policy that it met, as `RFLTV` does.
        policy_kwargs: `SAC`'s, and for `MlpPolicy` `standardize=False`, which stops it from scaling
            observations by those that it has seen.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        **SAC.policy_aliases,
        "MlpPolicy": RobustSACPolicy,
    }
    _policy_base = SACPolicy
    _shaker: Shake | None = None

    def __init__(
        self,
        policy: str | type[SACPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule = FALLING_RATE,
        buffer_size: int = 1_000_000,
        learning_starts: int = 1_000,
        batch_size: int = 64,
        tau: float = 0.01,
        gamma: float = 0.99,
        train_freq: int | tuple[int, str] = 1,
        gradient_steps: int = 1,
        action_noise: ActionNoise | None = None,
        replay_buffer_class: type[ReplayBuffer] | None = None,
        replay_buffer_kwargs: dict[str, Any] | None = None,
        optimize_memory_usage: bool = False,
        n_steps: int = 1,
        ent_coef: str | float = "auto",
        target_update_interval: int = 1,
        target_entropy: str | float = "auto",
        use_sde: bool = False,
        sde_sample_freq: int = -1,
        use_sde_at_warmup: bool = False,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: th.device | str = "auto",
        _init_setup_model: bool = True,
        *,
        radius: float = 0.15,
        shake: float = 0.3,
        compiled: bool | str = "auto",
        keep_best: bool = True,
    ) -> None:
        if env is not None:  # None while loading
            env = maybe_make_env(env, verbose)
            _check_actions(env.action_space)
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
            action_noise=action_noise,
            replay_buffer_class=replay_buffer_class,
            replay_buffer_kwargs=replay_buffer_kwargs,
            optimize_memory_usage=optimize_memory_usage,
            n_steps=n_steps,
            ent_coef=ent_coef,
            target_update_interval=target_update_interval,
            target_entropy=target_entropy,
            use_sde=use_sde,
            sde_sample_freq=sde_sample_freq,
            use_sde_at_warmup=use_sde_at_warmup,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            policy_kwargs=dict(policy_kwargs or {}),  # which SB3 would add to
            verbose=verbose,
            seed=seed,
            device=device,
            _init_setup_model=False,
        )
        self.radius = radius
        self.shake = shake
        self.compiled = compiled
        self.keep_best = keep_best
        self._stamp()
        if _init_setup_model:
            self._setup_model()

    def _setup_model(self) -> None:
        self._check_format()
        self._check_settings()
        super()._setup_model()
        self._scalers = scalers(self.policy)
        self._unshown: list[np.ndarray] = []
        self._runs_compiled()
        self._chosen = None

    def _check_settings(self) -> None:
        super()._check_settings()
        self.radius = BELOW_ONE.check("radius", self.radius)
        self.shake = SHAKE.check("shake", self.shake)

    def _temperature(self) -> Temperature | None:
        if self.log_ent_coef is None or self.ent_coef_optimizer is None:
            return None
        return Temperature(self.log_ent_coef, self.ent_coef_optimizer)

    def _obstacles(self) -> Iterator[str | None]:
        return eligibility.obstacles(self.policy, self._temperature())

    def _compiling_pays(self) -> bool:
        return is_faster(list(self.policy.critic.q_networks[0].children()), self.batch_size)

    def _make_update(self, compiled: bool) -> AutogradUpdate:
        if not compiled:
            return AutogradUpdate(self.policy, self._temperature())
        from robust_agents.deep.sac.compiled import CompiledUpdate

        return CompiledUpdate(self.policy, self._temperature())

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        self._meet_preloaded_steps()
        temperature = self._temperature()
        if self._chosen and not _same(self._chosen.temperature, temperature):
            self._chosen = None
        optimizers = [self.policy.actor.optimizer, self.policy.critic.optimizer]
        self._update_learning_rate(optimizers + ([temperature.optimizer] if temperature else []))
        self._rescale(when_waiting=RESCALE_EVERY if self._n_updates else 1)

        ent_coef = math.nan if temperature else self.ent_coef_tensor
        numbers = self.radius, self.gamma, self.tau, self.target_entropy, ent_coef
        moving = Settings(*map(float, numbers))  # type: ignore[arg-type]
        assert self.replay_buffer is not None
        source = self.replay_buffer, batch_size, self._vec_normalize_env
        update, interval = self._update, self.target_update_interval
        history = [
            update.from_buffer(*source, moving._replace(tau=0.0) if step % interval else moving)
            for step in range(gradient_steps)
        ]
        self._n_updates += gradient_steps

        stats = history[0] if gradient_steps == 1 else Stats(*np.mean(history, axis=0).tolist())
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/ent_coef", stats.ent_coef)
        self.logger.record("train/actor_loss", stats.actor_loss)
        self.logger.record("train/critic_loss", stats.critic_loss)
        if temperature:
            self.logger.record("train/ent_coef_loss", stats.ent_coef_loss)

    def _preloaded(self, buffer: ReplayBuffer, rows: np.ndarray) -> None:
        if (largest := abs(buffer.actions[rows]).max()) > 1.001:
            raise ValueError(
                f"The replay buffer holds an action of size {largest:g}. As in SB3's SAC, it must "
                "hold actions scaled to [-1, 1]: add model.policy.scale_action(action)."
            )
        if not self._scalers:
            return
        for start in range(0, len(rows), ROWS_AT_ONCE):
            stored = buffer.observations[rows[start : start + ROWS_AT_ONCE]]
            seen: Any = stored.reshape(-1, *stored.shape[2:])  # the envs, one after another
            if self._vec_normalize_env:
                seen = self._vec_normalize_env.normalize_obs(seen)
            if not np.isfinite(seen).all():
                raise not_finite("critic")
            for scaler in self._scalers:
                scaler.show(seen)

    def _rescale(self, when_waiting: int) -> None:
        if len(self._unshown) >= when_waiting:
            observations = np.concatenate(self._unshown)
            self._unshown.clear()
            for scaler in self._scalers:
                scaler.show(observations)

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """The env gets the shaken action, and the buffer the intended one."""
        seen = self._last_obs
        if isinstance(seen, np.ndarray) and not math.isfinite(seen.sum()):
            raise FloatingPointError(
                f"Training stopped at an observation that is not finite: {seen}"
            )
        if self._scalers:
            self._unshown.append(np.array(seen))
        if self.num_timesteps < learning_starts or action_noise or self._predicts_otherwise():
            action, intended = super()._sample_action(learning_starts, action_noise, n_envs)
            if not self.shake:
                return action, intended
        else:
            intended = self._update.act(seen, deterministic=False)
        if not self.shake:
            return self.policy.unscale_action(intended), intended
        if self._shaker is None:
            self._shaker = Shake(intended.shape, seed=np.random.randint(2**31 - 1))
        return self.policy.unscale_action(self._shaker(intended, self.shake)), intended

    def _predicts_otherwise(self) -> bool:
        return type(self).predict is not SAC.predict or "predict" in vars(self)

    def _best_actions(self, observations: Stacked) -> np.ndarray:
        if self._predicts_otherwise():
            return self.predict(observations, deterministic=True)[0]
        return self.policy.unscale_action(self._update.act(observations, deterministic=True))

    def _stepped(self, rewards: np.ndarray, dones: np.ndarray, infos: list[dict[str, Any]]) -> None:
        if self._shaker and True in dones.tolist():
            self._shaker.restart(dones)

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        super().set_env(env, force_reset)
        self._shaker = None

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_shaker", "_scalers", "_unshown"]


def _same(old: Temperature | None, new: Temperature | None) -> bool:
    return old is new or bool(old and new and old.log is new.log and old.optimizer is new.optimizer)


def _check_actions(space: spaces.Space) -> None:
    if not isinstance(space, spaces.Box):
        raise ValueError(
            f"RobustSAC needs continuous actions, but env's action space is {space}. For Discrete "
            "ones, use RFLTV."
        )
    if not space.is_bounded():
        raise ValueError(f"RobustSAC needs actions with finite bounds, got {space}")
