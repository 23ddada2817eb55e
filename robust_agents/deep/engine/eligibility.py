"""What the kernels can stand in for. Each function gives the obstacle, or None, without numba."""

from collections.abc import Collection, Iterable, Sequence

import torch as th
from torch import nn

from robust_agents.deep.engine.watch import hooks_of

# Past this many multiplications in one critic's pass over a batch, torch can share the work out.
WORTHWHILE_WORK = 100_000_000


def why_not_policy(policy: nn.Module, ours: type, known: Collection[type]) -> str | None:
    """The policy must act as the class `ours` does, and be made of `known` modules alone."""
    for name in "predict", "_predict", "obs_to_tensor", "scale_action", "unscale_action":
        if getattr(getattr(policy, name), "__func__", None) is not getattr(ours, name):
            return f"it needs MlpPolicy's own {name}, and this policy has another"
    for module in policy.modules():
        if module is not policy and type(module) not in known:
            usual = " or ".join(kind.__name__ for kind in (nn.ELU, nn.ReLU) if kind in known)
            return f"it needs MlpPolicy's own {usual} networks, and found {type(module).__name__}"
        if any(callable(value) and hasattr(type(module), k) for k, value in vars(module).items()):
            return f"a method of {type(module).__name__} has been replaced"
    weights = [weight for _, weight in policy.named_parameters(remove_duplicate=False)]
    if any(weight.device.type != "cpu" for weight in weights):
        return f"it runs on the CPU only, and the device is {weights[0].device}"
    if any(weight.dtype != th.float32 for weight in weights):
        return "it needs float32 weights"
    if len(set(weights)) < len(weights):
        return "it needs each layer to have weights of its own"
    if any(hooks_of(policy.modules())):
        return "it cannot run a module's hooks, such as pruning's"
    return None


def why_not_layers(
    layers: Sequence[nn.Module], linear: type, activation: type = nn.ReLU
) -> str | None:
    """The layers must be of the class `linear`, each with a bias, with `activation` between."""
    if [type(layer) for layer in layers] != [linear, activation] * (len(layers) // 2) + [linear]:
        name = activation.__name__
        return f"it needs linear layers with {name} between them, and nothing after the last"
    if any(layer.bias is None for layer in layers[::2]):
        return "it needs a bias in every layer"
    return None


def why_not_optimizer(optimizer: th.optim.Optimizer, weights: Iterable[th.Tensor]) -> str | None:
    """It must be plain Adam, and train all of `weights` and no others."""
    if type(optimizer) is not th.optim.Adam or len(optimizer.param_groups) != 1:
        return f"it needs Adam with one parameter group, and this is {type(optimizer).__name__}"
    group, weights = optimizer.param_groups[0], list(weights)
    if used := [name for name in ("weight_decay", "amsgrad", "maximize") if group[name]]:
        return f"it needs plain Adam, and this uses {used[0]}"
    if vars(optimizer).keys() & {"step", "zero_grad"} or any(hooks_of([optimizer])):
        return "it cannot run an optimizer's hooks"
    if set(group["params"]) != set(weights) or not all(w.requires_grad for w in weights):
        return "it trains every weight, and some are frozen or left out of their optimizer"
    if any(w._backward_hooks or w._post_accumulate_grad_hooks for w in weights):
        return "it cannot run a weight's hooks"
    if len({float(optimizer.state.get(w, {}).get("step", 0)) for w in weights}) > 1:
        return "it needs Adam to have taken as many steps on each weight"
    return None


def is_faster(layers: Sequence[nn.Module], batch_size: int) -> bool:
    """A rule and not a timing, so that a seed always takes the same path."""
    shapes = [layer.get_parameter("weight").shape for layer in layers[::2]]
    return batch_size * sum(shape[-2:].numel() for shape in shapes) <= WORTHWHILE_WORK
