"""The scaling of observations, kept inside a policy so that it is saved and exported with it."""

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import FlattenExtractor

CLIP = 10.0  # deviations
LEAST_DEVIATION = 0.01  # or the noise of a sensor that barely moves would drown the others


class Standardize(FlattenExtractor):
    """Gives each observation in deviations from the mean of those that it has been shown."""

    mean: th.Tensor
    variance: th.Tensor
    count: th.Tensor
    factor: th.Tensor

    def __init__(self, observation_space: spaces.Space) -> None:
        super().__init__(observation_space)
        self.register_buffer("mean", th.zeros(self.features_dim))
        self.register_buffer("variance", th.zeros(self.features_dim))
        self.register_buffer("count", th.zeros((), dtype=th.int64))
        self.register_buffer("factor", th.ones(self.features_dim))

    def forward(self, observations: th.Tensor) -> th.Tensor:
        return ((self.flatten(observations) - self.mean) * self.factor).clamp(-CLIP, CLIP)

    def show(self, observations: np.ndarray) -> None:
        rows = th.as_tensor(observations, dtype=th.float64).flatten(1)
        share = len(rows) / (int(self.count) + len(rows))
        gap = rows.mean(dim=0) - self.mean.cpu()
        within = (1 - share) * self.variance.cpu() + share * rows.var(dim=0, correction=0)
        self.variance.copy_(within + share * (1 - share) * gap**2)
        self.mean.copy_(self.mean.cpu() + share * gap)
        self.count += len(rows)
        deviation = self.variance.sqrt()
        self.factor.copy_(th.where(deviation > 1e-6, 1 / deviation.clamp(min=LEAST_DEVIATION), 1))
