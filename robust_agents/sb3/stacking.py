"""Stacking frames as `VecFrameStack` does, with the frames carried in `predict`'s `state`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from robust_gym.core.checks import check_choice

ChannelsOrder = str | Mapping[str, str | None] | None


class Frame(NamedTuple):
    """One frame's space, and the axis along which frames join, counted from the last."""

    space: spaces.Box
    axis: int


Frames = Frame | dict[str, Frame]


def frames_of(stacker: VecFrameStack) -> Frames:
    def read(stacked: Any) -> Frame:
        space = stacked.observation_space
        return Frame(space, -len(space.shape) if stacked.channels_first else -1)

    if isinstance(stacker.observation_space, spaces.Dict):
        return {k: read(v) for k, v in stacker.stacked_obs.sub_stacked_observations.items()}
    return read(stacker.stacked_obs)


def infer_frames(
    space: spaces.Space, n_stack: int, order: ChannelsOrder, normalizer: VecNormalize | None
) -> Frames:
    """The frames that would stack up to a model's `space`."""
    raw: Any = normalizer and normalizer.old_obs
    if not isinstance(space, spaces.Dict):
        return _infer(space, n_stack, order, raw)
    orders = order if isinstance(order, Mapping) else dict.fromkeys(space, order)
    raws = raw if isinstance(raw, dict) else {}
    return {k: _infer(part, n_stack, orders.get(k), raws.get(k)) for k, part in space.items()}


def _infer(
    space: spaces.Space, n_stack: int, order: ChannelsOrder, raw: np.ndarray | None
) -> Frame:
    """`raw` is the last batch that a `VecNormalize` was given."""
    if order is not None:
        check_choice("channels_order", order, ("first", "last"))
    if not isinstance(space, spaces.Box):
        raise ValueError(f"n_stack={n_stack} does not fit the model's observations, {space}")
    first = order == "first" or is_image_space(space)  # a model keeps images channels first
    if order is None and raw is not None and raw.dtype == np.uint8 and raw.shape[1:] == space.shape:
        first = first or (raw.ndim == 4 and np.argmin(space.shape) == 0)  # stacked, then normalised
    axis = -len(space.shape) if first else -1
    if space.shape[axis] % n_stack:
        raise ValueError(f"n_stack={n_stack} does not fit the model's observations, {space}")
    low, high = (np.split(bound, n_stack, axis)[-1] for bound in (space.low, space.high))
    return Frame(spaces.Box(low, high, dtype=low.dtype.type), axis)


def space_of(frames: Frames) -> spaces.Space:
    if isinstance(frames, dict):
        return spaces.Dict({key: frame.space for key, frame in frames.items()})
    return frames.space


def push(
    observation: Any, stacked: Any, starts: np.ndarray | None, frames: Frames, n_stack: int
) -> Any:
    """Push an observation onto its frames. As in `VecFrameStack`, an episode starts with zeros."""
    if isinstance(frames, dict):
        return {
            key: push(observation[key], stacked and stacked[key], starts, frame, n_stack)
            for key, frame in frames.items()
        }
    observation = laid_out(observation, frames.space)
    if stacked is None:
        older = np.zeros_like(observation).repeat(n_stack - 1, frames.axis)
    else:
        older = np.split(stacked, [observation.shape[frames.axis]], frames.axis)[1]
    if starts is not None:
        rank = len(frames.space.shape)
        batch = observation.shape[: observation.ndim - rank]
        older = np.where(np.reshape(starts, batch + (1,) * rank), 0, older)
    return np.concatenate([older, observation], frames.axis)


def laid_out(observation: Any, space: spaces.Space) -> Any:
    """Images with their channels first, where `space` has them so and the env does not."""
    if isinstance(space, spaces.Dict):
        return {key: laid_out(observation[key], part) for key, part in space.items()}
    observation = np.asarray(observation)
    if space.shape and len(space.shape) == 3 and observation.shape[-3:] != space.shape:
        return np.moveaxis(observation, -1, -3)
    return observation
