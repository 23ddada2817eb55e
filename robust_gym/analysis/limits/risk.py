"""A model of where a policy fails. It only proposes: fresh episodes confirm what is reported.

Each side of each parameter adds to the log-odds of a failure as it goes from nominal to its end,
and never lowers them. Some failures may also come by chance, at one rate everywhere.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from robust_gym.analysis.space import Side, Space
from robust_gym.parameters.knobs import Values

POWERS = np.array([1, 3, 9])  # of a side's share of the way to its end
PENALTY, LARGEST_WEIGHT = 0.02, 200.0  # the first is on the sum of the weights
MOST_SIDES, CONTENDERS = 16, 2
LEAST_GAIN = 1.5  # in the log-likelihood. A mild effect matters more than a needless side does
MOST_EPISODES = 3000  # to fit on: the latest
SMALL_FLOOR = 0.01
_TINY = 1e-9


class _Fit(NamedTuple):
    loss: float
    floor: float
    base: float
    weights: np.ndarray


class Risk:
    """Fitted to episodes. It holds only the sides that explain enough of them.

    Attributes:
        sides: Those, in the order in which they were found to matter.
    """

    def __init__(self, space: Space, worlds: Sequence[Values], failed: np.ndarray) -> None:
        self.space = space
        self.sides: list[Side] = []
        positions, failed = space.coordinates(worlds[-MOST_EPISODES:]), failed[-MOST_EPISODES:]
        waiting = {side: _features(side, positions[:, side.place]) for side in space.sides}
        features = np.zeros((len(failed), 0))
        self._fit = _fit(features, failed, None)
        while waiting and len(self.sides) < MOST_SIDES and 0 < failed.mean() < 1:
            likeliest = self._likeliest(waiting, features, failed)
            wider = {side: np.hstack([features, waiting[side]]) for side in likeliest}
            # Failures that it has put down to chance hide a new side from a warm start.
            start = self._fit if self._fit.floor < SMALL_FLOOR else None
            fits = {side: _fit(wider[side], failed, start) for side in likeliest}
            best = min(fits, key=lambda side: fits[side].loss)
            if self._fit.loss - fits[best].loss < LEAST_GAIN:
                break
            self._fit, features = fits[best], wider[best]
            self.sides.append(best)
            del waiting[best]

    def _likeliest(
        self, waiting: dict[Side, np.ndarray], features: np.ndarray, failed: np.ndarray
    ) -> list[Side]:
        """Those that go most with the failures that are still unexplained, by Rao's score."""
        chance = self.chance_at(features @ self._fit.weights)
        variance = chance * (1 - chance) + _TINY

        def score(side: Side) -> float:
            centred = waiting[side] - np.average(waiting[side], axis=0, weights=variance)
            return float(np.max((failed - chance) @ centred / np.sqrt(variance @ centred**2 + 0.1)))

        return sorted(waiting, key=score, reverse=True)[:CONTENDERS]

    def effect(self, place: int, positions: np.ndarray) -> np.ndarray:
        """What one parameter adds to the log-odds at each of these positions."""
        total = np.zeros(len(positions))
        for side, weights in zip(self.sides, self._fit.weights.reshape(-1, 3), strict=True):
            if side.place == place:
                total += _features(side, positions) @ weights
        return total

    def chance_at(self, effects: np.ndarray) -> np.ndarray:
        """Of a failure, given the sum of the parameters' effects."""
        return self._fit.floor + (1 - self._fit.floor) * special.expit(self._fit.base + effects)

    def chance(self, positions: np.ndarray) -> np.ndarray:
        """Of a failure in each world, from `(worlds, parameters)`."""
        places = {side.place for side in self.sides}
        effects = (self.effect(place, positions[:, place]) for place in sorted(places))
        return self.chance_at(sum(effects, np.zeros(len(positions))))


def _features(side: Side, positions: np.ndarray) -> np.ndarray:
    return np.maximum(side.sign * positions, 0)[:, None] ** POWERS


def _fit(features: np.ndarray, failed: np.ndarray, earlier: _Fit | None) -> _Fit:
    """By penalised maximum likelihood. `earlier` lacks the last features, and is a start."""

    def loss_and_gradient(unknowns: np.ndarray) -> tuple[float, np.ndarray]:
        floor, base, weights = special.expit(unknowns[0]), unknowns[1], unknowns[2:]
        shifted = special.expit(base + features @ weights)
        chance = np.clip(floor + (1 - floor) * shifted, _TINY, 1 - _TINY)
        loss = -np.log(np.where(failed, chance, 1 - chance)).sum() + PENALTY * weights.sum()
        by_chance = (chance - failed) / (chance * (1 - chance))
        by_odds = by_chance * (1 - floor) * shifted * (1 - shifted)
        by_floor = by_chance @ (1 - shifted) * floor * (1 - floor)
        return loss, np.r_[by_floor, by_odds.sum(), by_odds @ features + PENALTY]

    half = special.logit(np.clip(failed.mean() / 2, 1e-4, 0.5))
    start = np.r_[half - 1, half, np.zeros(features.shape[1])]
    if earlier and len(earlier.weights):
        start[1 : 2 + len(earlier.weights)] = earlier.base, *earlier.weights
    bounds = [(-12, 3), (None, None), *[(0, LARGEST_WEIGHT)] * features.shape[1]]
    found = optimize.minimize(loss_and_gradient, start, method="L-BFGS-B", jac=True, bounds=bounds)
    return _Fit(float(found.fun), float(special.expit(found.x[0])), found.x[1], found.x[2:])
