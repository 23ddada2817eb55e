"""SAC's policy, with the scaling of its observations inside it."""

from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.sac.policies import SACPolicy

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


class RobustSACPolicy(SACPolicy):
    """`SACPolicy` with two layers of 64, which can `standardize` a Box that is not an image."""

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Box,
        lr_schedule: Schedule,
        net_arch: list[int] | dict[str, list[int]] | None = None,
        standardize: bool = True,
        **options: Any,
    ) -> None:
        is_box = isinstance(observation_space, spaces.Box)
        if standardize and is_box and not is_image_space(observation_space):
            options.setdefault("features_extractor_class", Standardize)
        net_arch = [64, 64] if net_arch is None else net_arch
        super().__init__(observation_space, action_space, lr_schedule, net_arch, **options)

    def set_training_mode(self, mode: bool) -> None:
        """SB3 asks at every step, and walking the modules takes as long as a compiled update."""
        if not mode == self.training == self.actor.training == self.critic.training:
            super().set_training_mode(mode)


def scalers(policy: SACPolicy) -> list[Standardize]:
    """The actor's, the critics' and their targets', if it has them."""
    return [module for module in policy.modules() if isinstance(module, Standardize)]
