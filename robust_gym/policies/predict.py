"""Policies with the interface of SB3's models: their spaces, and their `predict` on a batch."""

import inspect
from typing import Any

import numpy as np
from gymnasium import spaces

from robust_gym.core.predicting import Predict
from robust_gym.history import steps_in
from robust_gym.policies.actor import Batch, Interface

SB3_PACKAGES = ("stable_baselines3.", "sb3_contrib.", "robust_agents.")
_STACKING = "robust_agents.Policy(model, n_stack=, channels_order=) adds frame stacking."


def is_from_sb3(thing: object) -> bool:
    modules = (getattr(kind, "__module__", "") for kind in type(thing).__mro__)  # SWIG's have none
    return any(str(module).startswith(SB3_PACKAGES) for module in modules)


def takes_masks(predict: Predict) -> bool:
    return "action_masks" in inspect.signature(predict).parameters


def check_predict(name: str, predict: Predict, needs_masks: bool, interface: Interface) -> None:
    try:
        inspect.signature(predict).bind(0, state=0, episode_start=0, deterministic=0)
    except TypeError as error:
        raise ValueError(
            f"policy {name!r} has a `predict` without SB3's arguments: {error}. Pass a "
            "function from one observation to one action in its place."
        ) from None
    if needs_masks and not interface.has_masks:
        raise ValueError(
            f"policy {name!r} takes action masks, but env has no action_masks(). Give env the "
            "ActionMasker that the policy was trained with. If it was trained without one, pass "
            "a function that calls it."
        )


def call_predict(
    predict: Predict,
    interface: Interface,
    observations: Batch,
    masks: Batch | None,
    **arguments: Any,
) -> tuple[Batch, Any]:
    """An action for each observation, and the new `state`."""
    if masks is not None:
        arguments["action_masks"] = np.array(masks)
    actions, state = predict(_stack(observations, interface.observation_space), **arguments)
    if np.shape(actions)[:1] != (len(observations),):
        raise ValueError(
            f"predict must return one action for each of {len(observations)} observations, "
            f"got the shape {np.shape(actions)}. Pass a plain function to act one at a time."
        )
    if isinstance(interface.action_space, spaces.Discrete):  # envs check plain ints faster
        return np.ravel(actions).tolist(), state
    return actions, state


def _stack(observations: Batch, space: spaces.Space) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _stack([each[key] for each in observations], space[key]) for key in space}
    return np.array(observations)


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
