"""Finding the steps in a replay buffer that its agent did not take itself."""

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.preprocessing import get_action_dim, get_obs_shape


class Bookmark:
    """How far an agent knows its buffer. A user may add to it, load one or assign one."""

    def __init__(self) -> None:
        self._buffer: ReplayBuffer | None = None
        self._position, self._full = 0, False

    def is_at_end(self, buffer: ReplayBuffer) -> bool:
        return buffer.pos == self._position and buffer.full == self._full and buffer is self._buffer

    def move_to_end(self, buffer: ReplayBuffer) -> None:
        self._buffer, self._position, self._full = buffer, buffer.pos, buffer.full

    def rows_since(self, buffer: ReplayBuffer) -> np.ndarray:
        """The indices of the rows that were stored after it."""
        size = min(buffer.size(), len(buffer.rewards))
        if buffer is not self._buffer or buffer.full != self._full:
            return np.arange(size)
        if buffer.pos >= self._position:
            return np.arange(self._position, buffer.pos)
        wrapped = np.arange(self._position, size)  # none, if the buffer was emptied
        return np.concatenate([wrapped, np.arange(buffer.pos)])


def check_fits(buffer: ReplayBuffer, model: BaseAlgorithm) -> None:
    """A compiled update would read past the end of rows that are too short."""
    if type(buffer) is not ReplayBuffer:  # another kind may store them in any way
        return
    holds = buffer.obs_shape, buffer.action_dim
    needs = get_obs_shape(model.observation_space), get_action_dim(model.action_space)
    if holds != needs:
        raise ValueError(
            f"The replay buffer holds observations of shape {holds[0]} and actions of size "
            f"{holds[1]}, but this model's are {needs[0]} and {needs[1]}"
        )
