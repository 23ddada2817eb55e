"""Whether a policy that declares its spaces was trained on a simulator's."""

import numpy as np
from gymnasium import spaces

from robust_gym.history import steps_in
from robust_gym.policies.actor import Interface

_STACKING = "robust_agents.Policy(model, n_stack=, channels_order=) adds frame stacking."


def check_spaces(name: str, policy: object, interface: Interface) -> None:
    """A policy that declares no spaces fits any."""
    offered = {"observation_space": interface[0], "action_space": interface[1]}
    declared = {kind: getattr(policy, kind, None) for kind in offered}
    for kind, own in declared.items():
        if isinstance(own, spaces.Space) and not _fits(own, offered[kind]):
            raise ValueError(
                f"policy {name!r} has the {kind} {own}, but the env's is {offered[kind]}. "
                f"{interface.layout or _remedy(own, interface)}"
            )
    own, given = declared["action_space"], interface.action_space
    if isinstance(own, spaces.Box) and isinstance(given, spaces.Box):
        if np.allclose(own.low, given.low) and np.allclose(own.high, given.high):
            return
        raise ValueError(
            f"policy {name!r} acts in {own}, but the env takes {given}. Give env the "
            "RescaleAction, or other wrapper, that the policy was trained behind. If its actions "
            "are right as they are, pass a function that calls it."
        )


def _fits(own: spaces.Space, given: spaces.Space) -> bool:
    if isinstance(own, spaces.Dict) and isinstance(given, spaces.Dict):
        return own.keys() == given.keys() and all(_fits(own[k], given[k]) for k in own)
    if isinstance(own, spaces.Box) and isinstance(given, spaces.Box):
        channels_first = (*given.shape[-1:], *given.shape[:-1])  # as SB3 keeps images
        return own.shape == given.shape or (len(own.shape) == 3 and own.shape == channels_first)
    return own == given


def _remedy(own: spaces.Space, interface: Interface) -> str:
    if steps := steps_in(own, interface.observation_space, interface.action_space):
        return (
            f"If it was trained with History, pass robust_agents.Policy(model, history={steps}), "
            f"or --history {steps} to the command. {_STACKING}"
        )
    return f"Use the env that it was trained on; {_STACKING}"
