"""When the compiled update applies, and when it pays. Nothing here loads numba."""

from typing import Any

import torch as th
from stable_baselines3.common.torch_layers import FlattenExtractor
from torch import nn

from robust_agents.deep.backups import ActionBackup, FailStateBackup, SlackBackup

# Past this many multiplications in one critic's pass over a batch, torch can share the work out.
WORTHWHILE_WORK = 100_000_000


def why_not(policy: Any) -> str | None:
    """What keeps this policy on autograd, or None."""
    critics = policy.q_net
    if policy.device.type != "cpu":
        return f"it runs on the CPU only, and the device is {policy.device}"
    if type(critics.backup) not in (ActionBackup, FailStateBackup, SlackBackup):
        return f"it knows only the built-in backups, and this is {type(critics.backup).__name__}"
    for network in critics.first, critics.second, policy.dual_net:
        if not type(network).__module__.startswith(("stable_baselines3.", "robust_agents.")):
            return f"it needs MlpPolicy's own networks, and this is {type(network).__name__}"
        if type(extractor := network.features_extractor) is not FlattenExtractor:
            return f"it needs MlpPolicy's flat features, and these are {type(extractor).__name__}'s"
        if other := [layer for layer in network.q_net[1::2] if type(layer) is not nn.ReLU]:
            return f"it needs ReLU between linear layers, and found {other[0]}"
        if not all(p.requires_grad and p.dtype == th.float32 for p in network.parameters()):
            return "it needs float32 weights, none of them frozen"
    return _why_not_optimizer(policy.optimizer) or _why_not_optimizer(policy.dual_optimizer)


def _why_not_optimizer(optimizer: th.optim.Optimizer) -> str | None:
    if type(optimizer) is not th.optim.Adam or len(optimizer.param_groups) != 1:
        return f"it needs Adam with one parameter group, and this is {type(optimizer).__name__}"
    group = optimizer.param_groups[0]
    used = [name for name in ("weight_decay", "amsgrad", "maximize") if group[name]]
    return f"it needs plain Adam, and this uses {used[0]}" if used else None


def is_faster(policy: Any, batch_size: int) -> bool:
    """A rule and not a timing, so that a seed always takes the same path."""
    layers = policy.q_net.first.q_net[::2]
    return batch_size * sum(x.weight.shape[-2:].numel() for x in layers) <= WORTHWHILE_WORK
