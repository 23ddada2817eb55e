"""Calling a `predict(observation, state, episode_start, deterministic)` method on a batch."""

import inspect
from typing import Any

import numpy as np
from gymnasium import spaces

from robust_gym.core.predicting import Predict
from robust_gym.policies.actor import Batch, Interface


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
