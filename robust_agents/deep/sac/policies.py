"""SAC's policy, with the scaling of its observations inside it."""

from typing import Any

from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.sac.policies import SACPolicy

from robust_agents.deep.standardize import Standardize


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
