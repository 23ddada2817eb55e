"""RobustPPO: PPO in worlds that an adversary chooses."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.type_aliases import MaybeCallback, Schedule
from stable_baselines3.common.utils import FloatSchedule, LinearSchedule, explained_variance
from stable_baselines3.common.vec_env import VecEnv

from robust_agents._saving import Versioned
from robust_agents.deep.engine.eligibility import is_faster
from robust_agents.deep.ppo import eligibility, keeping, opening
from robust_agents.deep.ppo.adversary import Adversary, calmed
from robust_agents.deep.ppo.buffers import CautiousBuffer
from robust_agents.deep.ppo.policies import (
    OBSERVATION,
    WORLD,
    CnnPolicy,
    MultiInputPolicy,
    RobustPPOPolicy,
    is_flat_box,
)
from robust_agents.deep.ppo.training_env import Episode, TrainingEnv, WorldEnv, params_at
from robust_agents.deep.standardize import Standardize
from robust_gym import Uncertainty
from robust_gym.core.checks import COUNT, PROBABILITY, Range
from robust_gym.parameters.spans import Ranges, Span

if TYPE_CHECKING:
    import pandas as pd

    from robust_agents.deep.ppo.compiled import CompiledUpdate

FALLING_RATE = LinearSchedule(1e-3, 0, end_fraction=1.0)
ROLLOUT_STEPS, USUAL_HISTORY = 4096, 2
# Shares of the training. Adversary and caution wait for the warm-up, since a walker that meets them
# before it has a gait often settles for a lunge and a fall.
WARM_UP_UNTIL, SCALING_UNTIL, UNTRAINED_UNTIL = 0.4, 0.5, 0.03
CAUTION_PER_RADIUS, MOST_CAUTION = 0.4, 0.3
FEW_SHIFTS, CALM_EPISODES = 3, 0.25  # in a calm episode; their share after the warm-up
WORST_SHOWN = 10
HISTORY, CAUTION = Range(0, 1000, integer=True), Range(0, 0.9)


class RobustPPO(Versioned, PPO):
    """PPO against an adversary that moves the even draw over `ranges` toward the worst worlds.

    The critic sees each episode's parameters, and the actor only its observations. The arguments
    that are not listed here are those of SB3's `PPO`.

    Args:
        env: An id or a robot, which it plays in `n_envs` lanes; or an env or a `VecEnv`.
        n_steps: Of each lane in a rollout. By default a rollout has 4,096 steps in all.
        gamma: By default it looks ahead by a fifth of the env's time limit, within 0.95 to 0.995,
            or by a robot's task's own horizon.
        ranges: `(low, high)` for each parameter or pattern. None means the usual ranges, and `{}`
            the nominal world alone. They need not hold the nominal value.
        radius: How far the adversary may move the odds of the worlds. 0 is domain randomisation,
            in which, with over three ranges, a quarter of the episodes shift only a few.
        divergence: In which it moves them: `"tv"`, `"kl"` or `"chi2"`.
        history: How many past steps the actor sees, which `predict` keeps in `state`. By default
            2 if the observation is a flat Box, and otherwise 0.
        caution: The share by which a bad surprise counts for more, and a good one for less. By
            default it is 0.4 times `radius`, up to 0.3. Like the adversary, it starts after the
            first 40% of `learn`.
        n_envs: By default 64 for our batched ids and for robots, and 16 for any other id.
        compiled: Whether to run the networks on the compiled engine. `"auto"` does where it can.
        keep_best: End `learn` with whichever of the last checkpoints does best in hard worlds.

    Attributes:
        check_steps: The env steps that `keep_best` added to the last `learn`.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": RobustPPOPolicy,
        "CnnPolicy": CnnPolicy,
        "MultiInputPolicy": MultiInputPolicy,
    }
    policy: RobustPPOPolicy
    rollout_buffer: CautiousBuffer
    check_steps = 0
    _secrets = 0  # how many numbers of a robot's true state the critic sees
    _warm_up_until = WARM_UP_UNTIL
    _training_env: TrainingEnv | None = None
    _update: "CompiledUpdate | None" = None
    _helper: Executor | None = None

    def __init__(
        self,
        policy: str | type[RobustPPOPolicy],
        env: opening.EnvLike | None,
        learning_rate: float | Schedule = FALLING_RATE,
        n_steps: int | None = None,
        batch_size: int = 512,
        n_epochs: int = 4,
        gamma: float | None = None,
        gae_lambda: float = 0.95,
        clip_range: float | Schedule = 0.2,
        clip_range_vf: float | Schedule | None = None,
        normalize_advantage: bool = True,
        ent_coef: float = 0.0,
        vf_coef: float = 0.5,
        max_grad_norm: float = 1.0,
        use_sde: bool = False,
        sde_sample_freq: int = -1,
        target_kl: float | None = None,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: th.device | str = "auto",
        _init_setup_model: bool = True,
        *,
        ranges: Ranges = None,
        radius: float = 0.5,
        divergence: str = "tv",
        history: int | None = None,
        caution: float | None = None,
        n_envs: int | None = None,
        compiled: bool | str = "auto",
        keep_best: bool = True,
    ) -> None:
        venv = None if env is None else opening.open_env(env, ranges, n_envs)
        self._sizes_rollouts = n_steps is None
        if n_steps is None:
            n_steps = _steps_of_a_lane(venv.num_envs if venv else 1)
        super().__init__(
            policy,
            venv,  # type: ignore[arg-type]  # SB3's own `load` passes None too
            learning_rate=learning_rate,
            n_steps=COUNT.check("n_steps", n_steps),
            batch_size=COUNT.check("batch_size", batch_size),
            n_epochs=n_epochs,
            gamma=opening.usual_discount(venv) if gamma is None else gamma,
            gae_lambda=gae_lambda,
            clip_range=clip_range,
            clip_range_vf=clip_range_vf,
            normalize_advantage=normalize_advantage,
            ent_coef=ent_coef,
            vf_coef=vf_coef,
            max_grad_norm=max_grad_norm,
            use_sde=use_sde,
            sde_sample_freq=sde_sample_freq,
            target_kl=target_kl,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            policy_kwargs=policy_kwargs,
            verbose=verbose,
            seed=seed,
            device=device,
            _init_setup_model=False,
        )
        self.radius, self.divergence, self.caution = radius, divergence, caution
        self.compiled, self.keep_best = compiled, keep_best
        self._stamp()
        if self.env is not None:
            self._take_up(opening.spans_of(self.env, ranges))
            can_remember = is_flat_box(self.observation_space)
            self.history = USUAL_HISTORY * can_remember if history is None else history
            self._secrets = opening.count_secrets(self.env)
            self._adversary = Adversary(len(self._spans))
            self._spread = RunningMeanStd()
        if _init_setup_model:
            self._setup_model()

    def set_env(self, env: opening.EnvLike, force_reset: bool = True) -> None:
        """It takes what the constructor does, with any number of lanes, and keeps its ranges."""
        venv = opening.open_env(env, self.ranges, n_envs=None)
        spans = opening.spans_of(venv, self.ranges)
        lanes, self.n_envs = self.n_envs, venv.num_envs
        try:
            super().set_env(venv, force_reset)
        except ValueError:  # its spaces differ
            self.n_envs = lanes
            raise
        self._take_up(spans)
        if self._sizes_rollouts:
            self.n_steps = _steps_of_a_lane(self.n_envs)

    def _take_up(self, spans: list[Span]) -> None:
        self.ranges = {span.name: (span.low, span.high) for span in spans}
        self._span_fields = [asdict(span) for span in spans]  # which a zip holds as plain JSON

    @property
    def _spans(self) -> list[Span]:
        return [Span(**fields) for fields in self._span_fields]

    @classmethod
    def load(cls, path: Any, env: opening.EnvLike | None = None, *args: Any, **kwargs: Any) -> Self:
        """Load as SB3 does, with an `env` of any kind that the constructor takes."""
        model = super().load(path, None, *args, **kwargs)
        if env is not None:
            model.set_env(env)
            model.set_random_seed(model.seed)
        return model

    def _setup_model(self) -> None:
        self._check_format()
        self._check_settings()
        self._setup_lr_schedule()
        self.set_random_seed(self.seed)
        self.clip_range = FloatSchedule(self.clip_range)
        if self.clip_range_vf is not None:
            self.clip_range_vf = FloatSchedule(self.clip_range_vf)
        own: dict[str, Any] = {"history": self.history, "world_size": max(len(self.ranges), 1)}
        own["secrets"] = self._secrets
        self.policy = self.policy_class(  # type: ignore[assignment]
            self.observation_space,
            self.action_space,
            self.lr_schedule,
            use_sde=self.use_sde,
            **own | self.policy_kwargs,
        ).to(self.device)
        self._runs_compiled()

    def _check_settings(self) -> None:
        """Attributes may have changed since the constructor ran, and `load` bypasses it."""
        PROBABILITY.check("gamma", self.gamma)
        PROBABILITY.check("gae_lambda", self.gae_lambda)
        self.n_epochs = COUNT.check("n_epochs", self.n_epochs)
        self.history = HISTORY.check("history", self.history)
        if self.caution is not None:
            self.caution = CAUTION.check("caution", self.caution)
        self._ball = Uncertainty(self.divergence, radius=self.radius)

    @property
    def current_caution(self) -> float:
        if self.caution is None:
            return min(CAUTION_PER_RADIUS * self.radius, MOST_CAUTION)
        return self.caution

    def _runs_compiled(self) -> bool:
        if not self.compiled:
            return False
        obstacle = eligibility.why_not(self)
        if obstacle and self.compiled is True:
            raise ValueError(f"compiled=True cannot be used: {obstacle}. Pass compiled='auto'.")
        critic = [*self.policy.mlp_extractor.value_net, self.policy.value_net]
        return not obstacle and (self.compiled is True or is_faster(critic, self.batch_size))

    @property
    def _progress(self) -> float:
        return 1 - self._current_progress_remaining

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 1,
        tb_log_name: str = "RobustPPO",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Train as SB3 does. The env has its nominal parameters again afterwards."""
        self._check_settings()
        with self._in_chosen_worlds() as worlds:
            super().learn(
                total_timesteps,
                callback,
                log_interval,
                tb_log_name,
                reset_num_timesteps,
                progress_bar,
            )
            if self.keep_best and self.num_timesteps >= self._total_timesteps:  # or it was stopped
                self._keep_the_best(worlds, total_timesteps)
        return self

    @contextmanager
    def _in_chosen_worlds(self) -> Iterator[WorldEnv]:
        assert self.env is not None, "RobustPPO needs an env to learn in. Call set_env."
        self._rng = np.random.default_rng(np.random.randint(2**31))
        worlds = WorldEnv(self.env, self.policy, self._spans, lambda _: self._draw())
        self._training_env = TrainingEnv(worlds, self.gamma, self._spread, self._note)
        self._checkpoints: list[keeping.Weights] = []
        self.rollout_buffer = CautiousBuffer(
            self.n_steps,
            self.policy.observation_space,
            self.action_space,
            self.device,
            self.gae_lambda,
            self.gamma,
            self.n_envs,
        )
        has_a_core_to_spare = th.get_num_threads() > 1
        with ThreadPoolExecutor(1) if has_a_core_to_spare else nullcontext() as self._helper:
            try:
                yield worlds
            finally:
                self._training_env = self._helper = self._last_obs = None
                self._checkpoints = []
                worlds.restore()

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        """Every call starts new episodes, since the env has been nominal in between."""
        found = super()._setup_learn(*args, **kwargs)
        self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
        assert self._training_env
        self._last_obs = self._training_env.reset()
        return found

    def _draw(self) -> np.ndarray:
        """Even draws of many parameters never come near the nominal world, so some are calmed."""
        size, rng = len(self.ranges), self._rng
        if size <= FEW_SHIFTS:
            return self._adversary.draw(rng)
        chance = FEW_SHIFTS / size
        if self._progress < self._warm_up_until:
            chance += (1 - chance) * self._progress / self._warm_up_until
        elif rng.random() >= CALM_EPISODES:
            return self._adversary.draw(rng)
        return calmed(rng.random(size), self._spans, chance, rng)

    def _note(self, episode: Episode) -> None:
        is_untrained = self._progress < UNTRAINED_UNTIL
        self._adversary.note(episode.world, episode.episode_return, is_untrained)

    def collect_rollouts(
        self,
        env: VecEnv,
        callback: BaseCallback,
        rollout_buffer: RolloutBuffer,
        n_rollout_steps: int,
    ) -> bool:
        assert self._training_env
        is_warm = self._progress >= self._warm_up_until
        self._adversary.aim(self._ball if is_warm and self.radius > 0 else None, self._rng)
        self.rollout_buffer.caution = self.current_caution if is_warm else 0.0
        with self.policy.exploring_on(self._current_update()):
            return super().collect_rollouts(
                self._training_env, callback, rollout_buffer, n_rollout_steps
            )

    def train(self) -> None:
        if update := self._current_update():
            self._train_compiled(update)
        else:
            super().train()
        reader = self.policy.vf_features_extractor
        for key, scaler in (OBSERVATION, reader.inner), (WORLD, reader.world_scaler):
            is_due = self._progress < SCALING_UNTIL
            if isinstance(scaler, Standardize) and (is_due or not scaler.count):
                scaler.show(self.rollout_buffer.observations[key].reshape(-1, scaler.features_dim))
        due = keeping.CHECKPOINTS_AT[len(self._checkpoints) :]
        if self.keep_best and due and due[0] <= self._progress < 1:
            self._checkpoints.append(keeping.snapshot(self.policy))

    def _current_update(self) -> "CompiledUpdate | None":
        if not (self._update and self._update.is_current()):
            self._update = None
            if self._runs_compiled():
                from robust_agents.deep.ppo.compiled import CompiledUpdate

                self._update = CompiledUpdate(self.policy)
        return self._update

    def _train_compiled(self, update: "CompiledUpdate") -> None:
        from robust_agents.deep.ppo.compiled import Settings

        self._update_learning_rate(self.policy.optimizer)
        clip_range = self.clip_range(self._current_progress_remaining)  # type: ignore[operator]
        given = Settings(*(getattr(self, name) for name in Settings._fields))
        buffer = self.rollout_buffer
        logged = update.train(buffer, given._replace(clip_range=clip_range), self._helper)
        self._n_updates += self.n_epochs
        logged["explained_variance"] = explained_variance(
            buffer.values.flatten(), buffer.returns.flatten()
        )
        if isinstance(self.action_space, spaces.Box):
            logged["std"] = self.policy.log_std.exp().mean().item()
        for name, value in (logged | {"clip_range": clip_range}).items():
            self.logger.record(f"train/{name}", value)
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")

    def _keep_the_best(self, worlds: WorldEnv, steps: int) -> None:
        if not self.ep_info_buffer:
            return
        kept = last = keeping.snapshot(self.policy)
        longest = max(episode["l"] for episode in self.ep_info_buffer)
        contest = keeping.Contest(worlds, self.policy, self._rng)
        try:
            kept = contest.best(
                [*self._checkpoints, last], self._draw, keeping.BUDGET * steps, longest
            )
        finally:
            self.policy.load_state_dict(kept)
            self.check_steps = contest.steps

    @property
    def worst_worlds(self) -> "pd.DataFrame":
        """The ten recent worlds in which it does worst, and its `episode_return` in each.

        Returns are smoothed over the last episodes of training, and so include its exploration.
        """
        import pandas as pd

        worlds, spans = np.unique(self._adversary.recent[:, :-1], axis=0), self._spans
        table = pd.DataFrame([params_at(spans, world) for world in worlds], columns=[*self.ranges])
        table["episode_return"] = self._adversary.estimate(worlds).mean if len(worlds) else []
        return table.nsmallest(WORST_SHOWN, "episode_return").reset_index(drop=True)

    def _excluded_save_params(self) -> list[str]:
        unsaved = ["_training_env", "_update", "_helper", "_checkpoints", "_ball", "_rng"]
        return [*super()._excluded_save_params(), *unsaved]


def _steps_of_a_lane(lanes: int) -> int:
    return max(ROLLOUT_STEPS // lanes, 2)
