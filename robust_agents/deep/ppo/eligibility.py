"""When RobustPPO's compiled update applies. Nothing here loads numba."""

from collections.abc import Iterator

from stable_baselines3 import PPO
from stable_baselines3.common.distributions import CategoricalDistribution, DiagGaussianDistribution
from stable_baselines3.common.torch_layers import FlattenExtractor, MlpExtractor
from torch import nn

from robust_agents.deep.engine.eligibility import why_not_layers, why_not_optimizer, why_not_policy
from robust_agents.deep.ppo.policies import Reader, RobustPPOPolicy
from robust_agents.deep.standardize import Standardize

_MODULES = (
    *(Reader, FlattenExtractor, Standardize, MlpExtractor),
    *(nn.Flatten, nn.Sequential, nn.Linear, nn.ELU, nn.ReLU),
)


def why_not(model: PPO) -> str | None:
    """What keeps this model on autograd, or None."""
    return next(filter(None, _obstacles(model)), None)


def has_elu(layers: list[nn.Module]) -> bool:
    """Whether all of its activations are the usual ELU."""
    return all(type(layer) is nn.ELU and layer.alpha == 1 for layer in layers[1::2])


def _obstacles(model: PPO) -> Iterator[str | None]:
    policy = model.policy
    if type(policy.action_dist) not in (DiagGaussianDistribution, CategoricalDistribution):
        yield "it needs Gaussian or Discrete actions, and not gSDE"
    if model.target_kl is not None or model.clip_range_vf is not None:
        yield "it has no target_kl or clip_range_vf"
    if type(policy).evaluate_actions is not RobustPPOPolicy.evaluate_actions:
        yield "it needs MlpPolicy's own evaluate_actions"
    yield why_not_policy(policy, ours=RobustPPOPolicy, known=_MODULES)
    if policy.pi_features_extractor.inner is not policy.vf_features_extractor.inner:
        yield "it needs the actor and the critic to scale observations alike"
    hidden = policy.mlp_extractor
    for layers in [*hidden.policy_net, policy.action_net], [*hidden.value_net, policy.value_net]:
        yield why_not_layers(layers, nn.Linear, nn.ELU if has_elu(layers) else nn.ReLU)
    yield why_not_optimizer(policy.optimizer, policy.parameters())
