"""The compiled update, behind the interface of the autograd one."""

from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.preprocessing import is_image_space, preprocess_obs
from stable_baselines3.common.vec_env import VecNormalize

from robust_agents.deep.backups import FailStateBackup, SlackBackup
from robust_agents.deep.compiled import adam, mlp, step
from robust_agents.deep.compiled.matmul import padded
from robust_agents.deep.compiled.memory import Flat, aligned
from robust_agents.deep.policies import RFLTVPolicy
from robust_agents.deep.update import AutogradUpdate, Settings, Stats, not_finite


class CompiledUpdate(AutogradUpdate):
    """The update for policies that `eligibility.why_not` passes."""

    candidates = 1

    def __init__(self, policy: RFLTVPolicy) -> None:
        super().__init__(policy)
        backup, space = policy.q_net.backup, policy.observation_space
        self._kind, self._given = step.ACTION, 0.0
        if isinstance(backup, FailStateBackup):
            self._kind, self._given = step.FAIL_STATE, float(backup.fail_value)
        elif isinstance(backup, SlackBackup):
            self._kind, self._given = step.SLACK, float(backup.slack)
        self._needs_no_preprocessing = isinstance(space, spaces.Box) and not is_image_space(space)
        self._bind()

    def _bind(self) -> None:
        policy = self.policy
        self._critics = Flat(policy.q_net.parameters(), policy.optimizer)
        self._dual = Flat(policy.dual_net.parameters(), policy.dual_optimizer)
        target = Flat(policy.q_net_target.parameters())
        self._flats = [self._critics, self._dual, target]
        self._nets = step.Networks(
            *(self._critics.array, self._critics.steps, self._dual.array, self._dual.steps),
            target=target.array[0],
            twins=self._critics.layout([policy.q_net.first, policy.q_net.second]),
            dual_layers=self._dual.layout([policy.dual_net])[0],
        )
        self._n_features = int(self._nets.dual_layers[0, mlp.INPUTS])
        tops = self._nets.twins[1, -1], self._nets.dual_layers[-1]
        self._n_units = int(max(layer[mlp.UNIT] + layer[mlp.OUTPUTS] for layer in tops))
        self._n_actions = int(tops[0][mlp.OUTPUTS])
        self._allocate(0)

    def _allocate(self, size: int) -> None:
        K, width = self.candidates, padded(size)
        units, x = (self._n_units, width), (self._n_features, width)
        self._batch = step.Batch(
            *(aligned(*x), aligned(*x), np.zeros(size, np.int64), aligned(size), aligned(size)),
            *aligned(2, K, self._n_actions, size),
        )
        self._work = step.Work(
            aligned(K, *units), aligned(*units), aligned(*units), aligned(6, K, size)
        )
        self._zeros = np.zeros(size, np.int64)

    def _prepare(self, size: int | None = None) -> None:
        """Follow whatever a callback has done to the tensors, and make room for a batch."""
        if not all(map(Flat.is_current, self._flats)):
            self._bind()
        if size not in (None, len(self._zeros)):
            self._allocate(size)

    def from_buffer(
        self, buffer: ReplayBuffer, size: int, normalizer: VecNormalize | None, settings: Settings
    ) -> Stats:
        plain = type(buffer) is ReplayBuffer and not buffer.optimize_memory_usage and not normalizer
        if not (plain and self._is_features(buffer.observations, leading=2)):
            return super().from_buffer(buffer, size, normalizer, settings)
        self._prepare(size)
        # The draws that the buffer itself makes, so that a seed gives one run on either path.
        rows = np.random.randint(0, min(buffer.size(), len(buffer.rewards)), size=size)
        envs = np.random.randint(0, buffer.n_envs, size=size) if buffer.n_envs > 1 else self._zeros
        observations = buffer.observations, buffer.next_observations
        arrays = *observations, buffer.actions, buffer.rewards, buffer.dones, buffer.timeouts
        return self._run(arrays, rows, envs, settings)

    def __call__(self, data: Any, settings: Settings) -> Stats:
        size = len(data.actions)
        self._prepare(size)
        observations = (
            self._features(x)[:, None] for x in (data.observations, data.next_observations)
        )
        actions = data.actions.long().numpy().reshape(size, 1, 1)
        rewards, dones = (x.float().numpy().reshape(size, 1) for x in (data.rewards, data.dones))
        arrays = *observations, actions, rewards, dones, np.zeros_like(dones)
        return self._run(
            tuple(map(np.ascontiguousarray, arrays)), np.arange(size), self._zeros, settings
        )

    def _is_features(self, observations: np.ndarray, leading: int) -> bool:
        return self._needs_no_preprocessing and observations.shape[leading:] == (self._n_features,)

    def _features(self, observations: th.Tensor) -> np.ndarray:
        policy: Any = self.policy
        features: Any = preprocess_obs(
            observations, policy.observation_space, policy.normalize_images
        )
        return features.reshape(len(observations), self._n_features).numpy()

    def _run(self, arrays: tuple, rows: np.ndarray, envs: np.ndarray, settings: Settings) -> Stats:
        if not step.gather(arrays, rows, envs, self._batch):
            raise ValueError(
                f"The replay buffer holds an action outside {self.policy.action_space}"
            )
        self._add_priors(self._batch)
        problem = self._nets, self._batch, self._work, self._kind, self._given, (*settings,)
        status, stats = step.update(*problem, self._critics.options(), self._dual.options())
        if status != step.DONE:
            raise not_finite("dual" if status == step.DUAL_NOT_FINITE else "critic")
        return Stats(*stats)

    def _add_priors(self, batch: step.Batch) -> None:
        """A hook for agents whose critics have a frozen part."""

    def move_target(self, tau: float) -> None:
        self._prepare()
        adam.polyak(self._nets.critics[adam.WEIGHTS], self._nets.target, float(tau))

    def _columns(self, observations: np.ndarray) -> np.ndarray:
        """A batch of observations as `(features, batch)`."""
        if not self._is_features(observations, leading=1):
            observations = self._features(th.as_tensor(observations))
        x = np.zeros((self._n_features, padded(len(observations))), np.float32)
        x[:, : len(observations)] = observations.T
        return x

    def greedy(self, observations: Any) -> np.ndarray:
        if not self._critics.is_current():
            self._bind()
        x, actions = self._columns(observations), np.empty(len(observations), np.int64)
        units = np.empty((self._n_units, x.shape[1]), np.float32)
        step.greedy(
            self._nets.critics[adam.WEIGHTS], self._nets.twins, self._kind, x, units, actions
        )
        return actions
