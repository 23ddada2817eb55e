"""What `predict` needs when the best action depends on the step of the episode."""

import warnings
from typing import Any

import numpy as np
from gymnasium import spaces

BARE_PREDICT = """\
predict() got no state, so it acts as at the first step of an episode. Carry the step in `state`:
    state = None  # again at each reset
    action, state = model.predict(obs, state=state, deterministic=True)"""


class Clock:
    """Reads the step from `predict`'s `state`. Past the horizon it starts again from 0."""

    def __init__(self, horizon: int) -> None:
        self.horizon = horizon
        self._bare_calls = 0

    def read(
        self, count: int, state: Any, episode_start: Any
    ) -> tuple[np.ndarray, tuple[np.ndarray]]:
        """The step of each of `count` envs, and the next `state`."""
        # The right loop also starts with no state, so only two such calls in a row are suspect.
        if self._bare_calls < 2:
            bare = state is None and episode_start is None and self.horizon > 1
            self._bare_calls = self._bare_calls + 1 if bare else 0
            if self._bare_calls == 2:
                warnings.warn(BARE_PREDICT, stacklevel=3)
        steps = np.zeros(count, np.int64) if state is None else np.ravel(state[0]) % self.horizon
        if len(steps) != count:
            raise ValueError(f"state is for {len(steps)} envs, but there are {count} observations")
        if episode_start is not None:
            steps = np.where(np.ravel(episode_start), 0, steps)
        return steps, (steps + 1,)


def state_indices(observation: Any, space: spaces.Discrete) -> np.ndarray:
    """Observations as indices from 0, checked, because kernels do not check."""
    states = np.asarray(observation) - space.start
    if states.dtype.kind not in "iu" or states.min() < 0 or states.max() >= space.n:
        raise ValueError(f"observation must lie in {space}, got {observation!r}")
    return states
