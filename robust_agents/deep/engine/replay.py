"""Drawing a batch from SB3's replay buffer, straight into the arrays that kernels read."""

from typing import NamedTuple

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import (
    get_action_dim,
    get_flattened_obs_dim,
    is_image_space,
    preprocess_obs,
)
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from robust_agents.deep.engine.matmul import padded
from robust_agents.deep.engine.memory import aligned
from robust_gym.core.jit import kernel


class Minibatch(NamedTuple):
    """B transitions. What meets a matrix is padded with zeros along the batch."""

    x: np.ndarray  # (features, B)
    next_x: np.ndarray
    action: np.ndarray  # (action dimensions, B)
    reward: np.ndarray  # (B,)
    done: np.ndarray


@kernel(views=True)
def _gather(
    stored: tuple[np.ndarray, ...], rows: np.ndarray, envs: np.ndarray, batch: tuple
) -> None:
    observations, next_observations, actions, rewards, dones, timeouts = stored
    x, next_x, action, reward, done = batch
    for b in range(len(rows)):
        row, env = rows[b], envs[b]
        for feature in range(len(x)):
            x[feature, b] = observations[row, env, feature]
            next_x[feature, b] = next_observations[row, env, feature]
        for dimension in range(len(action)):
            action[dimension, b] = actions[row, env, dimension]
        reward[b] = rewards[row, env]
        done[b] = dones[row, env] * (1 - timeouts[row, env])


class Flattener:
    """Observations as the flat float32 vectors that a policy's networks take."""

    def __init__(self, policy: BasePolicy) -> None:
        self._policy, space = policy, policy.observation_space
        self.size = get_flattened_obs_dim(space)
        self.are_observations = (
            isinstance(space, spaces.Box)
            and len(space.shape) == 1
            and not is_image_space(space)
            and space.dtype in (np.float32, np.float64)
        )

    def rows(self, observations: th.Tensor) -> np.ndarray:
        """`(batch, features)`."""
        policy = self._policy
        features = preprocess_obs(observations, policy.observation_space, policy.normalize_images)
        assert isinstance(features, th.Tensor)
        return features.reshape(len(observations), self.size).numpy()

    def columns(self, observations: np.ndarray) -> np.ndarray:
        """`(features, batch)`, padded."""
        if not self.are_observations:
            observations = self.rows(th.as_tensor(observations))
        x = np.zeros((self.size, padded(len(observations))), np.float32)
        x[:, : len(observations)] = observations.T
        return x


class Sampler:
    """Fills one `Minibatch` again and again.

    Attributes:
        batch: The latest sample.
        discounts: Its own discounts, if the buffer gives them.
    """

    def __init__(self, policy: BasePolicy, size: int) -> None:
        self._features, self.size = Flattener(policy), size
        self.batch = Minibatch(
            x=aligned(self._features.size, padded(size)),
            next_x=aligned(self._features.size, padded(size)),
            action=aligned(get_action_dim(policy.action_space), padded(size)),
            reward=aligned(size),
            done=aligned(size),
        )
        self.discounts: np.ndarray | None = None
        self._first_env = np.zeros(size, np.int64)

    def draw(self, buffer: ReplayBuffer, normalizer: VecNormalize | None) -> None:
        """Make the draws that the buffer itself would, so that a seed gives one run either way."""
        plain = type(buffer) is ReplayBuffer and not buffer.optimize_memory_usage
        if normalizer or not plain or not self._features.are_observations or _is_patched(buffer):
            self._copy(buffer.sample(self.size, env=normalizer))
            return
        rows = np.random.randint(0, min(buffer.size(), len(buffer.rewards)), size=self.size)
        envs = self._first_env
        if buffer.n_envs > 1:
            envs = np.random.randint(0, buffer.n_envs, size=self.size)
        observations = buffer.observations, buffer.next_observations
        stored = *observations, buffer.actions, buffer.rewards, buffer.dones, buffer.timeouts
        _gather(stored, rows, envs, (*self.batch,))
        self.discounts = None

    def _copy(self, data: ReplayBufferSamples) -> None:
        batch, size = self.batch, self.size
        batch.x[:, :size] = self._features.rows(data.observations).T
        batch.next_x[:, :size] = self._features.rows(data.next_observations).T
        batch.action[:, :size] = data.actions.numpy().reshape(size, -1).T
        batch.reward[:] = data.rewards.numpy().ravel()
        batch.done[:] = data.dones.numpy().ravel()
        self.discounts = None if data.discounts is None else data.discounts.numpy().ravel()


def _is_patched(buffer: ReplayBuffer) -> bool:
    return "sample" in vars(buffer) or "_get_samples" in vars(buffer)
