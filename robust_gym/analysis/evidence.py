"""What some episodes show, and how surely."""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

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


class Claim(NamedTuple):
    """With `confidence`, at most `failure_rate` of episodes fail."""

    failure_rate: float
    confidence: float

    def least_episodes(self) -> int:
        """The fewest that could show it, if none failed."""
        return math.ceil(math.log1p(-self.confidence) / math.log1p(-self.failure_rate))

    def usual_episodes(self) -> int:
        return max(math.ceil(10 / self.failure_rate), self.least_episodes())

    def is_shown(self, rate: Rate) -> bool:
        return rate.high(self.confidence) <= self.failure_rate

    def is_refuted(self, rate: Rate) -> bool:
        return rate.low(self.confidence) > self.failure_rate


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


class Paired(NamedTuple):
    """Two policies on the same worlds and seeds. Only the pairs that disagree tell them apart."""

    only_first_fails: int
    only_second_fails: int
    pairs: int

    @classmethod
    def of(cls, first_failed: np.ndarray, second_failed: np.ndarray) -> "Paired":
        only_first, only_second = first_failed & ~second_failed, second_failed & ~first_failed
        return cls(int(only_first.sum()), int(only_second.sum()), len(first_failed))

    @property
    def difference(self) -> float:
        """The second's failure rate less the first's."""
        return (self.only_second_fails - self.only_first_fails) / self.pairs

    def swapped(self) -> "Paired":
        return Paired(self.only_second_fails, self.only_first_fails, self.pairs)

    def chance_if_no_worse(self) -> float:
        """McNemar's exact test, one-sided, of whether the second fails more often."""
        disagree = self.only_first_fails + self.only_second_fails
        return float(stats.binom.sf(self.only_second_fails - 1, disagree, 0.5))

    def interval(self, confidence: float) -> tuple[float, float]:
        """Tango's, for the difference. It reaches 0 wherever the exact test cannot rule 0 out."""
        return self._low(confidence), 0.0 - self.swapped()._low(confidence)

    def _low(self, confidence: float) -> float:
        tail = (1 - confidence) / 2
        needed, edge = stats.norm.isf(tail), -1 + 1e-12
        if self.difference <= edge:
            return -1.0
        low = optimize.brentq(lambda d: self._score(d) - needed, edge, self.difference - 1e-12)
        return float(low if self.chance_if_no_worse() <= tail else min(low, 0.0))

    def _score(self, difference: float) -> float:
        """Standard errors by which the counts lie above this true difference (Tango, 1998)."""
        first, second, pairs = self
        b = -first - second + (2 * pairs - second + first) * difference
        c = -first * difference * (1 - difference)
        only_first = (math.sqrt(max(b * b - 8 * pairs * c, 0)) - b) / (4 * pairs)
        variance = pairs * (2 * only_first + difference * (1 - difference))
        return (second - first - pairs * difference) / math.sqrt(max(variance, 1e-300))
