"""When RFL-TV's compiled update applies. Nothing here loads numba."""

from collections.abc import Iterator

from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.dqn.policies import QNetwork
from torch import nn

from robust_agents.deep.engine.eligibility import why_not_layers, why_not_optimizer, why_not_policy
from robust_agents.deep.rfltv.backups import (
    ActionBackup,
    FailStateBackup,
    MixtureBackup,
    SlackBackup,
)
from robust_agents.deep.rfltv.candidates import CandidateCritics, CandidatePolicy, StackedLinear
from robust_agents.deep.rfltv.policies import RFLTVPolicy, TwinCritics

_MODULES = (QNetwork, FlattenExtractor, nn.Flatten, nn.Sequential, nn.ReLU)


def obstacles(policy: RFLTVPolicy) -> Iterator[str | None]:
    """What keeps this policy on autograd. Each check relies on those before it giving None."""
    backup = policy.q_net.backup
    if type(backup) not in (ActionBackup, MixtureBackup, FailStateBackup, SlackBackup):
        yield f"it knows only the built-in backups, and this is {type(backup).__name__}"
    if policy.q_net_target.backup != backup:
        yield "it needs the critics and their targets to share one backup"
    stacked = isinstance(policy, CandidatePolicy)
    twins, linear = (CandidateCritics, StackedLinear) if stacked else (TwinCritics, nn.Linear)
    yield why_not_policy(policy, ours=RFLTVPolicy, known=(*_MODULES, twins, linear))
    critics = *policy.q_net.children(), *policy.q_net_target.children()
    for network in *critics, policy.dual_net:
        if isinstance(network, QNetwork) and _only_flattens(network.features_extractor):
            yield why_not_layers(list(network.q_net), linear)
        else:
            yield "it needs MlpPolicy's own Q-networks, whose extractors only flatten"
    if len({tuple(t.shape for t in critic.state_dict().values()) for critic in critics}) > 1:
        yield "it needs the critics and their targets to have one shape"
    yield why_not_optimizer(policy.optimizer, policy.q_net.parameters())
    yield why_not_optimizer(policy.dual_optimizer, policy.dual_net.parameters())


def _only_flattens(extractor: nn.Module) -> bool:
    return [type(module) for module in extractor.modules()] == [FlattenExtractor, nn.Flatten]
