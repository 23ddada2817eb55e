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
    *(nn.Flatten, nn.Sequential, nn.Linear, nn.ReLU),
)


def why_not(model: PPO) -> str | None:
    """What keeps this model on autograd, or None."""
    return next(filter(None, _obstacles(model)), None)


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
    yield why_not_layers([*policy.mlp_extractor.policy_net, policy.action_net], nn.Linear)
    yield why_not_layers([*policy.mlp_extractor.value_net, policy.value_net], nn.Linear)
    yield why_not_optimizer(policy.optimizer, policy.parameters())
