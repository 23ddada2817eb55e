"""What a fixed number of episodes shows, and how surely."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from robust_gym.analysis.criterion import Criterion

SURE_OF_A_FAILURE = 0.99  # a search tests many worlds, so each test is strict
FEWEST_TO_CONFIRM = 8  # if fewer episodes all fail, that can still be chance


class Rate(NamedTuple):
    """Failures among independent episodes. Each limit is Clopper and Pearson's, and one-sided."""

    failures: int
    episodes: int

    @classmethod
    def of(cls, failed: np.ndarray) -> "Rate":
        return cls(int(np.sum(failed)), len(failed))

    @property
    def share(self) -> float:
        return self.failures / self.episodes

    def low(self, confidence: float) -> float:
        failures, episodes = self
        if not failures:
            return 0.0
        return float(stats.beta.ppf(1 - confidence, failures, episodes - failures + 1))

    def high(self, confidence: float) -> float:
        return 1 - Rate(self.episodes - self.failures, self.episodes).low(confidence)


def mean_is_below_zero(margins: np.ndarray) -> bool:
    """By Student's test. A margin of minus infinity, from an episode that diverged, settles it."""
    if np.isinf(margins).any():
        return True
    needed = stats.t.ppf(SURE_OF_A_FAILURE, len(margins) - 1) * stats.sem(margins)
    return bool(margins.mean() + needed < 0)


def world_is_shown_to_fail(criterion: Criterion, margins: np.ndarray) -> bool:
    """Counts get an exact test, since a few equal flags have no spread for Student's to see."""
    if criterion.requirements:
        return Rate.of(margins < 0).low(SURE_OF_A_FAILURE) > 0.5
    allowed = 1 - criterion.line if criterion.metric.higher_is_better else criterion.line
    are_flags = (np.isclose(margins, allowed) | np.isclose(margins, allowed - 1)).all()
    if are_flags and 0 <= allowed < 1:
        return Rate.of(margins < 0).low(SURE_OF_A_FAILURE) > allowed
    return mean_is_below_zero(margins)
