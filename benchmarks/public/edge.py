"""Where along one parameter a policy starts to fail, from episodes at levels chosen in turn."""

import numpy as np
from scipy import special, stats

ALLOWED = 0.1  # the share of episodes that fail at the limit
_AIMS = 0.5, 0.15  # the failure rates at which to test in turn, which show the edge and its width


class Edge:
    """A posterior over logistic curves. A level is 0 at nominal, and 1 at the furthest tested.

    A curve rises from a floor, which stands for failures that have nothing to do with the level.
    The prior is even in its limit and its floor, and even in the log of its width.
    """

    def __init__(self) -> None:
        self._limits = np.linspace(-0.1, 1.2, 651)
        limit, width, floor = np.meshgrid(
            self._limits, np.geomspace(0.001, 0.3, 25), [0, 0.01, 0.03, 0.06], indexing="ij"
        )
        self._width, self._floor = width, floor
        self._middle = limit - width * special.logit((ALLOWED - floor) / (1 - floor))
        self._log_weights = np.zeros(limit.shape)
        self._turn = 0

    def note(self, level: float, failures: int, episodes: int) -> None:
        rise = special.expit((level - self._middle) / self._width)
        chance = (self._floor + (1 - self._floor) * rise).clip(1e-6, 1 - 1e-3)
        self._log_weights += stats.binom.logpmf(failures, episodes, chance)

    def next_level(self) -> float:
        aim = _AIMS[self._turn % len(_AIMS)]
        self._turn += 1
        levels = self._middle + self._width * special.logit((aim - self._floor) / (1 - self._floor))
        return float(np.clip(self._quantile(levels, 0.5), 0, 1))

    def limit(self) -> tuple[float, float, float]:
        """The median, and the ends of the 95% credible interval. Any may lie outside 0 to 1."""
        limits = np.broadcast_to(self._limits[:, None, None], self._middle.shape)
        middle, low, high = self._quantile(limits, [0.5, 0.025, 0.975])
        return middle, low, high

    def _quantile(self, values, shares):
        weights = special.softmax(self._log_weights)
        return np.quantile(values.ravel(), shares, weights=weights.ravel(), method="inverted_cdf")
