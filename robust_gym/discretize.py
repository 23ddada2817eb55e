"""One state index for each observation, so that tabular agents can run."""

import math

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs
from numpy.typing import ArrayLike

MAX_CELLS = 10**8


class Discretize(gym.ObservationWrapper, RecordConstructorArgs):
    """Bin a Box, or number the cells of a MultiDiscrete, MultiBinary or Tuple of Discretes.

    Cells are numbered with the last dimension moving fastest. There can be 100 million.

    Args:
        env: The environment.
        bins: Equal bins for a Box: one number, or one per dimension.
        low: Where the bins start; the space's own bound by default. Lower values join the first.
        high: Where they end, likewise.
    """

    def __init__(
        self,
        env: gym.Env,
        bins: ArrayLike = 10,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
    ) -> None:
        given = {"bins": bins, "low": low, "high": high}
        RecordConstructorArgs.__init__(self, **{k: np.array(v).tolist() for k, v in given.items()})
        gym.ObservationWrapper.__init__(self, env)
        space = env.observation_space
        if isinstance(space, spaces.Box):
            self._sizes, self._low, self._width = box_bins(space, bins, low, high)
        else:
            self._low, self._sizes = np.array(_axes(space)).T
            self._width = np.ones(len(self._sizes))
        if (cells := math.prod(self._sizes.tolist())) > MAX_CELLS:
            raise ValueError(f"That makes {cells:,} cells; the limit is {MAX_CELLS:,}. Lower bins.")
        self.observation_space = spaces.Discrete(cells)

    def observation(self, observation: np.ndarray) -> int:
        position = (np.ravel(observation) - self._low) / self._width
        if np.isnan(position).any():
            raise ValueError(f"Cannot discretize the observation {observation}")
        cell = np.minimum(np.maximum(position, 0), self._sizes - 1).astype(int)
        return int(np.ravel_multi_index(tuple(cell), self._sizes))


def box_bins(
    space: spaces.Box, bins: ArrayLike, low: ArrayLike | None, high: ArrayLike | None
) -> tuple[np.ndarray, ...]:
    def per_dimension(name: str, value: object, default: object = None) -> np.ndarray:
        array = np.asarray(default if value is None else value, float)
        if array.shape not in ((), space.shape):
            raise ValueError(f"{name} must be one number or have the shape {space.shape}: {value}")
        return np.broadcast_to(array, space.shape).ravel()

    sizes = per_dimension("bins", bins)
    low, high = per_dimension("low", low, space.low), per_dimension("high", high, space.high)
    if not ((sizes >= 1) & (sizes <= MAX_CELLS) & (sizes % 1 == 0)).all():
        raise ValueError(f"bins must be whole numbers from 1 to {MAX_CELLS:,}, got {bins!r}")
    # Some envs write the largest float32 for a dimension with no bound.
    if not ((low < high) & (low > -1e30) & (high < 1e30)).all():
        raise ValueError(f"Pass finite bounds low < high: the bins would span {low} to {high}")
    return sizes.astype(int), low, (high - low) / sizes


def _axes(space: spaces.Space) -> list[tuple[int, int]]:
    """The first value and the size of each dimension."""
    if isinstance(space, spaces.Discrete):
        return [(int(space.start), int(space.n))]
    if isinstance(space, spaces.MultiDiscrete):
        return list(zip(space.start.flat, space.nvec.flat, strict=True))
    if isinstance(space, spaces.MultiBinary):
        return [(0, 2)] * math.prod(space.shape)
    if isinstance(space, spaces.Tuple) and all(isinstance(s, spaces.Discrete) for s in space):
        return [axis for part in space for axis in _axes(part)]
    raise ValueError(
        f"Discretize takes a Box, MultiDiscrete, MultiBinary or Tuple of Discretes, got {space}. "
        "gymnasium.wrappers.FlattenObservation makes a Box of anything."
    )
