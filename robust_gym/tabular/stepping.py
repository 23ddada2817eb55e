"""What `predict` needs when the best action depends on the step of the episode."""

from collections.abc import Callable

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike


class Clock:
    """Reads the step from `predict`'s `state`. Past the horizon it starts again from 0."""

    def __init__(self, horizon: int) -> None:
        self.horizon = horizon
        self._was_bare = False

    def read(
        self,
        count: int,
        state: tuple[np.ndarray, ...] | None,
        episode_start: np.ndarray | None,
        step_matters: Callable[[], bool],
    ) -> tuple[np.ndarray, tuple[np.ndarray]]:
        """The step of each of `count` envs, and the next `state`.

        `step_matters` says whether the first step's actions would be wrong at a later one.
        """
        is_bare = state is None and episode_start is None
        was_bare, self._was_bare = self._was_bare, is_bare
        # The right loop also starts with no state, so only two such calls in a row are suspect.
        if is_bare and was_bare and step_matters():
            raise ValueError(
                "The best action here depends on the step, and predict got no state twice in a "
                "row. Pass back the state that it returns, or episode_start=True at a first step."
            )
        steps = np.zeros(count, np.int64) if state is None else np.ravel(state[0]) % self.horizon
        if len(steps) != count:
            raise ValueError(f"state is for {len(steps)} envs, but there are {count} observations")
        if episode_start is not None:
            steps = np.where(np.ravel(episode_start), 0, steps)
        return steps, (steps + 1,)


def state_indices(observation: ArrayLike, space: spaces.Discrete) -> np.ndarray:
    """Observations as indices from 0, checked, because kernels do not check."""
    states = np.asarray(observation) - space.start
    if states.dtype.kind not in "iu" or states.min() < 0 or states.max() >= space.n:
        raise ValueError(f"observation must lie in {space}, got {observation!r}")
    return states
