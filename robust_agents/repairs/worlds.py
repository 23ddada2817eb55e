"""The worlds that a repair trains in."""

from collections import deque
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from robust_gym.analysis.space import Space
from robust_gym.parameters.knobs import Values

CALM_EPISODES, CALM_SHIFTS = 0.25, 0.2  # their share, and each parameter's chance to move in them
CANDIDATES, REMEMBERED, FEWEST_TO_FIT = 16, 1500, 100
EVEN_WEIGHT = 0.01  # beside a world's p (1 - p), so that no world is left out


class Start(NamedTuple):
    """One episode to train on.

    Attributes:
        position: Each parameter's share of the way from nominal to an end, from -1 to 1.
        is_calm: Few of its parameters moved, so the policy should stay as it was.
    """

    params: Values
    seed: int
    position: np.ndarray
    is_calm: bool


class WorldSampler:
    """Draws calm worlds, so that the nominal one is not forgotten, and worlds from the ranges.

    With `seeks_the_edge`, it favours those in which an episode may go either way, as a logistic
    fit to the latest episodes has it.
    """

    def __init__(self, space: Space, rng: np.random.Generator, seeks_the_edge: bool) -> None:
        self._space, self._rng, self._seeks_the_edge = space, rng, seeks_the_edge
        self._seen: deque[tuple[np.ndarray, bool]] = deque(maxlen=REMEMBERED)
        self._odds = np.zeros(1 + 2 * len(space))

    def draw(self) -> Start:
        space, rng = self._space, self._rng
        is_calm = bool(rng.random() < CALM_EPISODES)
        count = CANDIDATES if self._seeks_the_edge and not is_calm else 1
        worlds = space.draw(rng.random((count, len(space))))
        if is_calm:
            moves = rng.random(len(space)) < CALM_SHIFTS
            pairs = zip(space.spans, moves, strict=True)
            worlds = [{s.name: worlds[0][s.name] if moved else s.nominal for s, moved in pairs}]
        positions = np.array([[s.position(world[s.name]) for s in space.spans] for world in worlds])
        chance = expit(_features(positions) @ self._odds)
        weights = chance * (1 - chance) + EVEN_WEIGHT
        chosen = rng.choice(count, p=weights / weights.sum())
        return Start(worlds[chosen], int(rng.integers(2**31)), positions[chosen], is_calm)

    def note(self, start: Start, failed: bool) -> None:
        self._seen.append((start.position, failed))

    def refit(self) -> None:
        """One Newton step from the last fit, with a ridge."""
        if not self._seeks_the_edge or len(self._seen) < FEWEST_TO_FIT:
            return
        positions, failed = map(np.array, zip(*self._seen, strict=True))
        features = _features(positions)
        chance = expit(features @ self._odds)
        ridge = 0.1 * np.eye(len(self._odds))
        curvature = (features.T * (chance * (1 - chance) + 0.01)) @ features + ridge
        slope = features.T @ (failed - chance) - ridge @ self._odds
        self._odds += np.linalg.solve(curvature, slope)


def _features(positions: np.ndarray) -> np.ndarray:
    """Either side of nominal may be the hard one."""
    return np.column_stack([np.ones(len(positions)), positions.clip(min=0), positions.clip(max=0)])
