"""Advantages in which a bad surprise counts for more than a good one."""

import numpy as np
import torch as th
from stable_baselines3.common.buffers import DictRolloutBuffer


def cautious_advantages(
    errors: np.ndarray, continues: np.ndarray, decay: float, caution: float
) -> np.ndarray:
    """Generalised advantages, with each TD error weighted by `1 - caution * sign(error)`.

    A critic that fits them learns an expectile below the mean. `errors` and `continues` are
    `(steps, lanes)`, and `decay` is gamma times lambda.
    """
    advantages = errors * (1 - caution * np.sign(errors))
    for step in reversed(range(len(errors) - 1)):
        advantages[step] += decay * continues[step] * advantages[step + 1]
    return advantages


class CautiousBuffer(DictRolloutBuffer):
    """With `caution` at 0, it is its parent."""

    caution = 0.0

    def compute_returns_and_advantage(self, last_values: th.Tensor, dones: np.ndarray) -> None:
        next_values = np.vstack([self.values[1:], last_values.cpu().numpy().reshape(1, -1)])
        continues = 1 - np.vstack([self.episode_starts[1:], dones]).astype(np.float32)
        errors = self.rewards + self.gamma * continues * next_values - self.values
        decay = self.gamma * self.gae_lambda
        self.advantages = cautious_advantages(errors, continues, decay, self.caution)
        self.returns = self.advantages + self.values
