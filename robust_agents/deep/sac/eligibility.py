"""When RobustSAC's compiled update applies. Nothing here loads numba."""

from collections.abc import Iterator

from gymnasium import spaces
from stable_baselines3.common.distributions import SquashedDiagGaussianDistribution
from stable_baselines3.common.policies import ContinuousCritic
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.sac.policies import Actor, SACPolicy
from torch import nn

from robust_agents.deep.engine.eligibility import why_not_layers, why_not_optimizer, why_not_policy
from robust_agents.deep.sac.update import Temperature
from robust_agents.deep.standardize import Standardize

_MODULES = (
    *(Actor, ContinuousCritic, FlattenExtractor, Standardize),
    *(nn.Flatten, nn.Sequential, nn.Linear, nn.ReLU),
)


def obstacles(policy: SACPolicy, temperature: Temperature | None) -> Iterator[str | None]:
    """What keeps this policy on autograd. Each check relies on those before it giving None."""
    actor, critics = policy.actor, (policy.critic, policy.critic_target)
    if isinstance(policy.observation_space, spaces.Dict):
        yield "it cannot take Dict observations"
    if type(actor.action_dist) is not SquashedDiagGaussianDistribution:
        yield "it needs SAC's squashed Gaussian actions, and not gSDE"
    yield why_not_policy(policy, ours=SACPolicy, known=_MODULES)
    extractors = [type(each.features_extractor) for each in (actor, *critics)]
    if set(extractors) not in ({Standardize}, {FlattenExtractor}):
        yield "it needs the actor and the critics to scale observations alike"
    for head in map(actor.get_submodule, ("mu", "log_std")):
        yield why_not_layers([*actor.latent_pi, head], nn.Linear)
    networks = [network for critic in critics for network in critic.q_networks]
    for network in networks:
        yield why_not_layers(list(network.children()), nn.Linear)
    if len({tuple(weight.shape for weight in each.parameters()) for each in networks}) > 1:
        yield "it needs the critics and their targets to have one shape"
    yield why_not_optimizer(actor.optimizer, actor.parameters())
    yield why_not_optimizer(policy.critic.optimizer, policy.critic.parameters())
    if temperature:
        yield why_not_optimizer(temperature.optimizer, [temperature.log])
