"""Noticing, in a few microseconds, that someone has changed what the kernels stand in for.

Torch has no public way to list hooks, so this reads the tables that it keeps them in.
"""

import sys
from collections.abc import Iterable, Sequence, Sized
from itertools import chain
from operator import attrgetter, is_, itemgetter

import torch as th
from torch import nn

_MODULE_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_STEP_HOOKS = ("_optimizer_step_pre_hooks", "_optimizer_step_post_hooks")
_GLOBAL_HOOKS = [
    *(getattr(nn.modules.module, f"_global{name}") for name in _MODULE_HOOKS),
    sys.modules["torch.optim.optimizer"]._global_optimizer_pre_hooks,
    sys.modules["torch.optim.optimizer"]._global_optimizer_post_hooks,
]
_weight_flags = attrgetter("requires_grad", "_backward_hooks", "_post_accumulate_grad_hooks")
_adam_flags = itemgetter("weight_decay", "amsgrad", "maximize")


def hooks_of(owners: Iterable[nn.Module | th.optim.Optimizer]) -> list[Sized]:
    """The tables of hooks that these modules or optimizers would run, empty ones included."""
    names = *_MODULE_HOOKS, *_STEP_HOOKS
    own = [vars(owner)[name] for owner in owners for name in names if name in vars(owner)]
    return [*own, *_GLOBAL_HOOKS]


class Watch:
    """Remembers all about a policy and its optimizers but the values in their tensors.

    Args:
        policy: A policy that has no hooks.
        optimizers: Those that train it.
    """

    def __init__(self, policy: nn.Module, optimizers: Sequence[th.optim.Optimizer]) -> None:
        modules = list(policy.modules())
        self._groups = [optimizer.param_groups[0] for optimizer in optimizers]
        self._trained = [weight for group in self._groups for weight in group["params"]]
        self._tensors = list({*self._trained, *policy.parameters(), *policy.buffers()})
        self._hooks = hooks_of([*modules, *optimizers])
        self._attributes = [vars(module) for module in modules]
        tables = [
            *(vars(owner) for owner in (policy, *policy.children(), *optimizers)),
            *(table for m in modules for table in (m._modules, m._parameters, m._buffers) if table),
            *(optimizer.state for optimizer in optimizers),
            *(state for optimizer in optimizers for state in optimizer.state.values()),
        ]
        self._views = [  # they follow their tables
            *(table.values() for table in tables),
            *(optimizer.param_groups for optimizer in optimizers),
            *(group["params"] for group in self._groups),
        ]
        self._members = list(chain.from_iterable(self._views))
        self._facts = self._read_facts()

    def _read_facts(self) -> tuple[object, ...]:
        return (
            sum(map(len, self._views)),
            sum(map(len, self._attributes)),
            list(map(th.Tensor.data_ptr, self._tensors)),
            list(map(_weight_flags, self._trained)),
            list(map(_adam_flags, self._groups)),
        )

    def sees_a_change(self) -> bool:
        return (
            any(self._hooks)
            or not all(map(is_, chain.from_iterable(self._views), self._members))
            or self._read_facts() != self._facts
        )


class Watched:
    """A compiled update. It holds for as long as its policy and optimizers keep their form."""

    def _start_watching(self, policy: nn.Module, optimizers: Sequence[th.optim.Optimizer]) -> None:
        self._watch = Watch(policy, optimizers)

    def is_current(self) -> bool:
        return not self._watch.sees_a_change()

    def __reduce__(self) -> tuple[type, tuple]:
        return type(None), ()  # a copy of the model has other tensors, and makes its own update
