"""A user's network as the actor of a `RobustPPO` policy, beside a new critic."""

import copy
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from scipy import optimize
from stable_baselines3.common.distributions import kl_divergence
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from robust_agents.deep.ppo.policies import OBSERVATION, WORLD, RobustPPOPolicy
from robust_agents.finetuning.network import TorchNetwork

CRITIC_WIDTHS = [256, 128]
FIRST_RATE, CRITICS_RATE = 1e-5, 1e-3
MOST_GRADIENT = 1.0  # its norm
GREEDY = 0.85  # how often a discrete policy takes its own first choice
ANCHOR, CALM_ANCHOR = 0.001, 0.006  # on the divergence from the original
Seen = dict[str, th.Tensor]


def exploring_temperature(scores: th.Tensor) -> float:
    """At which a softmax of these logits or Q-values, `(batch, actions)`, is `GREEDY`."""

    def excess(log_temperature: float) -> float:
        chances = (scores.double() / np.exp(log_temperature)).softmax(dim=1)
        return float(chances.amax(dim=1).mean()) - GREEDY

    is_between = excess(-20) > 0 > excess(20)
    return float(np.exp(optimize.brentq(excess, -20, 20))) if is_between else 1.0


class _Head(nn.Module):
    """From what the policy sees to the means of its actions, or to their logits."""

    def __init__(self, network: TorchNetwork, temperature: float) -> None:
        super().__init__()
        self.network, self._temperature = network, temperature

    def forward(self, seen: Seen) -> th.Tensor:
        return self.network(seen[OBSERVATION]) / self._temperature


class _Unseen(BaseFeaturesExtractor):
    """For a critic that knows the true state, in place of the observation.

    An observation echoes the noise of the last actions. A critic takes some of that for a cause of
    reward, and with hundreds of inputs the actor would follow those errors more than the truth.
    """

    def __init__(self, space: spaces.Space) -> None:
        super().__init__(space, features_dim=1)  # SB3 refuses none

    def forward(self, observations: th.Tensor) -> th.Tensor:
        return th.zeros(len(observations), 1)


def _clip_each_group(optimizer: th.optim.Optimizer, *_: object) -> None:
    """Clipped together, a critic that a fall surprises would mute what the actor learns from it."""
    for group in optimizer.param_groups:
        nn.utils.clip_grad_norm_(group["params"], MOST_GRADIENT)


class AnchoredPolicy(RobustPPOPolicy):
    """Its entropy is taken relative to the original policy, so PPO's bonus holds it near that.

    Args:
        network: The actor, which it changes in place.
        temperature: Divides the scores of discrete actions. It is 1 for continuous ones.
        nominal: The nominal world, as the critic sees it.
    """

    def __init__(
        self,
        *args: Any,
        network: TorchNetwork,
        temperature: float,
        nominal: np.ndarray,
        **options: Any,
    ) -> None:
        if options["secrets"]:
            options["features_extractor_class"] = _Unseen
        super().__init__(*args, net_arch={"pi": [], "vf": CRITIC_WIDTHS}, **options)
        self.pi_features_extractor = _Head(network, temperature)  # type: ignore[assignment]
        self.action_net = nn.Identity()
        self._original = copy.deepcopy(self.pi_features_extractor).requires_grad_(False)
        self._nominal = th.as_tensor(nominal, dtype=th.float32)
        self.requires_grad_(False)  # which leaves the noise as it is set
        parts = self.vf_features_extractor, self.mlp_extractor.value_net, self.value_net
        self.critic = nn.ModuleList(parts)
        groups = [
            {"params": network.requires_grad_(True).parameters(), "lr": FIRST_RATE},
            {"params": self.critic.requires_grad_(True).parameters(), "lr": CRITICS_RATE},
        ]
        self.optimizer = th.optim.Adam(groups, fused=True)
        self.optimizer.register_step_pre_hook(_clip_each_group)

    def evaluate_actions(self, obs: Any, actions: th.Tensor) -> tuple[th.Tensor, ...]:  # type: ignore[override]
        original = copy.copy(self._get_action_dist_from_latent(self._original(obs)))
        now = self.get_distribution(obs)
        divergence = kl_divergence(original, now).reshape(len(actions), -1).sum(dim=1)
        return self.predict_values(obs), now.log_prob(actions), -self._pull(obs) * divergence

    def _pull(self, seen: Seen) -> th.Tensor:
        """It is stronger the more of the world's parameters are nominal."""
        is_nominal = th.isclose(seen[WORLD][:, : len(self._nominal)], self._nominal)
        return ANCHOR + (CALM_ANCHOR - ANCHOR) * is_nominal.float().mean(dim=1)
