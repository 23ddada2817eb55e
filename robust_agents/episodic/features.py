"""Feature maps for `LinearRFLTV`. Each gives an `(n_actions, d)` array with rows on the simplex."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from robust_gym.core.checks import COUNT
from robust_gym.discretize import box_bins
from robust_gym.tabular.plan import state_indices
from robust_gym.uncertainty.sets import SUM_TOLERANCE

EnvObservation = np.ndarray | np.integer | int  # of one env
Features = Callable[[Any], ArrayLike]
MAX_FEATURES = 4096


def check_length(d: int) -> None:
    if d > MAX_FEATURES:
        raise ValueError(f"features has length {d:,}, and the limit is {MAX_FEATURES:,}")


def checked(
    rows: ArrayLike, observation: EnvObservation, n_actions: int, d: int | None
) -> np.ndarray:
    """What `features(observation)` returned, if it is valid. `d` is None the first time."""
    phi = np.array(rows, float)
    if phi.ndim != 2 or len(phi) != n_actions or d not in (None, phi.shape[1]):
        problem = f"have the shape ({n_actions}, {d or 'd'}) every time, got {phi.shape}"
    elif not np.isfinite(phi).all():
        problem = "be finite, got NaN or infinity"
    elif (phi < 0).any() or (abs(phi.sum(axis=1) - 1) > SUM_TOLERANCE).any():
        problem = (
            "lie on the simplex, with no negative entry and rows that sum to 1, got the sums "
            f"{phi.sum(axis=1)} and the lowest entry {phi.min(initial=np.inf):g}"
        )
    else:
        check_length(phi.shape[1])
        return phi
    raise ValueError(f"features must {problem}, for the observation {observation}")


@dataclass(frozen=True)
class OneHot:
    """One feature for each state and action."""

    space: spaces.Discrete
    n_actions: int

    def __post_init__(self) -> None:
        check_length(int(self.space.n) * self.n_actions)

    def __call__(self, observation: EnvObservation) -> np.ndarray:
        first = int(state_indices(observation, self.space)) * self.n_actions
        return np.eye(self.n_actions, int(self.space.n) * self.n_actions, first)


class TileCoding:
    """Features for a Box: several offset grids, each of which lights one tile for each action.

    There are `n_actions * tilings * tiles ** dimensions` features, and the limit is 4,096.

    Args:
        env: An env with Box observations and Discrete actions.
        tiles: Tiles along each dimension: one number, or one per dimension.
        tilings: How many grids.
        low: Where the grids start; the space's own bound by default.
        high: Where they end, likewise.
    """

    def __init__(
        self,
        env: gym.Env,
        tiles: ArrayLike = 4,
        tilings: int = 4,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
    ) -> None:
        box, actions = env.observation_space, env.action_space
        if not (isinstance(box, spaces.Box) and isinstance(actions, spaces.Discrete)):
            raise ValueError(f"TileCoding needs a Box and Discrete actions, got {box}, {actions}")
        self._tiles, self._low, self._width = box_bins(box, tiles, low, high)
        self._n_actions, tilings = int(actions.n), COUNT.check("tilings", tilings)
        self._cells = math.prod(self._tiles.tolist())
        check_length(self._n_actions * tilings * self._cells)
        # Odd multiples, so that the grids are not all displaced along the diagonal.
        steps = np.outer(np.arange(tilings), 2 * np.arange(len(self._tiles)) + 1) % tilings
        self._offsets = (steps + 0.5) / tilings - 0.5

    def __call__(self, observation: EnvObservation) -> np.ndarray:
        position = (np.ravel(observation) - self._low) / self._width + self._offsets
        tiles = np.clip(position, 0, self._tiles - 1).astype(int)
        lit = np.ravel_multi_index(tuple(tiles.T), self._tiles)[:, None] == np.arange(self._cells)
        return np.kron(np.eye(self._n_actions), lit.ravel() / len(lit))
