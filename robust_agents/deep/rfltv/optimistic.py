"""RFL-TV's Algorithm 1, which explores by optimism over a class of functions."""

import math
from typing import Any, ClassVar

import numpy as np
import torch as th
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv

from robust_agents._exploring import epsilon_greedy
from robust_agents.deep.rfltv import candidates
from robust_agents.deep.rfltv.agent import RFLTV
from robust_agents.deep.rfltv.stakes import AUTO
from robust_gym.core.checks import NON_NEGATIVE, Range

NOT_CHOSEN = -1
PRIOR_SAMPLE = 256
PRIOR_OVER_REWARD = 50  # at 10, a small sure reward can still end the search on RiverSwim
DEFAULTS: dict[str, Any] = {
    "max_grad_norm": 2,
    "exploration_initial_eps": 0.0,
    "exploration_final_eps": 0.0,
}


class OptimisticRFLTV(RFLTV):
    """`RFLTV` with several candidates. Each episode follows the most hopeful that fits the data.

    `predict` acts on the candidates' mean. `radius=0` is GOLF, and with `backup="slack"` it is
    GOLF-DUAL. The paper gives no practical recipe for any of the three, so this is our reading.
    Targets take no state to be worth more than `max(highest reward, prior_scale) / (1 - gamma)`.

    Args:
        policy: As for `RFLTV`.
        env: As for `RFLTV`.
        n_candidates: How many `(Q, g)` pairs there are, from 2 to 1,000.
        confidence: A candidate is in the set if its loss on its own target is at most
            `1 + confidence` times the best that any candidate has on that target.
        prior_scale: The standard deviation of each frozen prior over the observations collected
            before the first update. Make it about the size of the return that is worth finding.
            `"auto"` is 50 times the median of the positive rewards by then, and at least 1. Where
            the only aim is not to fail, nothing is left to find, and it is 1.
        **kwargs: `RFLTV`'s arguments. `tau` defaults to 0.1, `max_grad_norm` to 2 and epsilon to 0.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": candidates.CandidatePolicy,
        "CnnPolicy": candidates.CandidateCnnPolicy,
        "MultiInputPolicy": candidates.CandidateMultiInputPolicy,
    }
    policy: candidates.CandidatePolicy
    _policy_base = candidates.CandidatePolicy
    _default_tau = 0.1
    _fitted_scale = 1.0

    def __init__(
        self,
        policy: str | type[candidates.CandidatePolicy],
        env: GymEnv | str,
        *args: Any,
        n_candidates: int = 10,
        confidence: float = 10.0,
        prior_scale: float | str = AUTO,
        **kwargs: Any,
    ) -> None:
        self.n_candidates, self.confidence, self.prior_scale = n_candidates, confidence, prior_scale
        self._followed, self._highest_reward = np.zeros(0, int), 0.0
        if prior_scale == AUTO:
            self._defaults_since = 4
        super().__init__(policy, env, *args, **DEFAULTS | kwargs)

    def _setup_model(self) -> None:
        self.n_candidates = Range(2, 1000, integer=True).check("n_candidates", self.n_candidates)
        self.confidence = NON_NEGATIVE.check("confidence", self.confidence)
        if self.prior_scale != AUTO:
            self.prior_scale = NON_NEGATIVE.check("prior_scale", self.prior_scale)
        given = self.policy_kwargs
        self.policy_kwargs = {**given, "n_candidates": self.n_candidates}
        super()._setup_model()
        self.policy_kwargs = given

    def _make_update(self, compiled: bool) -> candidates.CandidateUpdate:
        if not compiled:
            return candidates.CandidateUpdate(self.policy)
        from robust_agents.deep.rfltv.compiled import CompiledCandidateUpdate

        return CompiledCandidateUpdate(self.policy)

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        before = self._last_obs
        result = super()._setup_learn(*args, **kwargs)
        if self._last_obs is not before:  # the envs were reset
            self._followed = np.full(self.n_envs, NOT_CHOSEN)
        return result

    def _restart_episodes(self) -> None:
        super()._restart_episodes()
        self._followed[:] = NOT_CHOSEN

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        self._meet_preloaded_steps()
        untrained = self._n_updates == 0 and not self.policy.losses.any()  # nor given weights
        if untrained and self.replay_buffer is not None:
            sample = self.replay_buffer.sample(PRIOR_SAMPLE, env=self._vec_normalize_env)
            self._fitted_scale = self._scale_for(sample.rewards)
            self.policy.scale_priors(sample.observations, self._prior_size)
        super().train(gradient_steps, batch_size)

    def _scale_for(self, rewards: th.Tensor) -> float:
        """A prior must outweigh the rewards that come easily, or the search ends at those."""
        prizes = rewards[rewards > 0]
        if not len(prizes) or self._stakes.only_lasting_counts(self.gamma):
            return 1.0
        return max(PRIOR_OVER_REWARD * prizes.median().item(), 1.0)

    @property
    def _prior_size(self) -> float:
        return self._fitted_scale if self.prior_scale == AUTO else float(self.prior_scale)

    def _preloaded(self, buffer: ReplayBuffer, rows: np.ndarray) -> None:
        super()._preloaded(buffer, rows)
        rewards = buffer.rewards[rows]
        if self._vec_normalize_env:
            rewards = self._vec_normalize_env.normalize_reward(rewards)
        self._highest_reward = max(self._highest_reward, float(rewards.max()))

    def _ceiling(self) -> float:
        # The paper's functions are bounded too. Without this, the candidates that are not being
        # followed inflate their own targets without end.
        hope = max(self._highest_reward, self._prior_size)
        return hope / (1 - self.gamma) if self.gamma < 1 else math.inf

    def _greedy(self) -> np.ndarray:
        update: Any = self._update
        values = update.candidate_values(self._last_obs)
        if (starting := self._followed == NOT_CHOSEN).any():
            trusted = self.policy.confidence_set(self.confidence).cpu().numpy()
            hopes = np.where(trusted[:, None], values.max(axis=-1), -np.inf)
            self._followed[starting] = hopes.argmax(axis=0)[starting]
            self.logger.record("train/confidence_set_size", int(trusted.sum()))
        return values[self._followed, np.arange(self.n_envs)].argmax(axis=-1)

    def _behaviour(self, lane: int, states: np.ndarray) -> np.ndarray:
        update: Any = self._update
        values = update.candidate_values(states)[self._followed[lane]]
        return epsilon_greedy(self, values.argmax(axis=-1))

    def _stepped(self, rewards: np.ndarray, dones: np.ndarray, infos: list[dict[str, Any]]) -> None:
        super()._stepped(rewards, dones, infos)
        self._followed[dones] = NOT_CHOSEN
        self._highest_reward = max(self._highest_reward, *rewards.tolist())
