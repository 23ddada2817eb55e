"""Tests and intervals that are valid whenever one stops.

Each bets against a hypothesis, episode by episode, from a wealth of 1. If the hypothesis is true,
the wealth ever reaches `1 / chance` with at most that chance (Ville's inequality). The wealth is
spread over several bets, so none needs a guess of the truth. Each end of an interval gets half of
`1 - confidence`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

from robust_gym.analysis.evidence import Rate

# The odds of a failure under each alternative, as a share of those under the hypothesis.
ODDS = np.array([0, 1 / 16, 1 / 4, 1 / 2, 0.7, 0.85, 0.93, 0.975, 0.993])
ODDS_WEIGHTS = np.array([0.25, 0.1, 0.2, 0.2, 0.12, 0.07, 0.04, 0.015, 0.005])
# The share of its wealth that each bet on a pair of episodes can lose.
STAKES = np.array([0.015, 0.06, 0.17, 0.35, 0.6, 0.9])
STAKES_WEIGHTS = np.array([0.01, 0.04, 0.15, 0.4, 0.2, 0.2])
FIRST_BATCH, SMALLEST_BATCH, LARGEST_BATCH = 16, 32, 500
_EDGE = 1e-12


def next_batch(played: int) -> int:
    """Batches are played whole, since failures finish first. They never depend on a cap."""
    return min(max(played // 4, SMALLEST_BATCH), LARGEST_BATCH) if played else FIRST_BATCH


def log_wealth_below(rate: Rate, share: float) -> float:
    """Of the bets that fewer than this share of episodes fail."""
    failures, episodes = rate
    ratios = special.xlogy(failures, ODDS) - episodes * np.log1p(share * (ODDS - 1))
    return float(np.logaddexp.reduce(ratios + np.log(ODDS_WEIGHTS)))


def _needed(confidence: float) -> float:
    """The log of the wealth that rules a hypothesis out."""
    return math.log(2 / (1 - confidence))


def _first_ruled_out(log_wealth: Callable[[float], float], low: float, confidence: float) -> float:
    """The value from `low` to 1 above which all are ruled out. `log_wealth` rises with it."""

    def excess(value: float) -> float:
        return log_wealth(value) - _needed(confidence)

    if excess(1 - _EDGE) <= 0:
        return 1.0
    return float(optimize.brentq(excess, low + _EDGE, 1 - _EDGE, xtol=1e-14))


def _successes(rate: Rate) -> Rate:
    return Rate(rate.episodes - rate.failures, rate.episodes)


class Claim(NamedTuple):
    """With `confidence`, at most `failure_rate` of episodes fail."""

    failure_rate: float
    confidence: float

    def is_shown(self, rate: Rate) -> bool:
        return log_wealth_below(rate, self.failure_rate) >= _needed(self.confidence)

    def is_refuted(self, rate: Rate) -> bool:
        return log_wealth_below(_successes(rate), 1 - self.failure_rate) >= _needed(self.confidence)

    def is_decided(self, rate: Rate) -> bool:
        return self.is_shown(rate) or self.is_refuted(rate)

    def high(self, rate: Rate) -> float:
        """The upper limit on the true rate."""
        return _first_ruled_out(lambda share: log_wealth_below(rate, share), 0, self.confidence)

    def low(self, rate: Rate) -> float:
        return 1 - self.high(_successes(rate))

    def least_episodes(self) -> int:
        """The fewest that could show it, if none failed."""

        def excess(episodes: float) -> float:
            spotless = Rate(0, episodes)  # type: ignore[arg-type]
            return log_wealth_below(spotless, self.failure_rate) - _needed(self.confidence)

        return math.ceil(optimize.brentq(excess, 0, 100 / self.failure_rate))

    def sharing(self, share: float) -> "Claim":
        """With this share of the chance of being wrong, for one of several tests."""
        return self._replace(confidence=1 - share * (1 - self.confidence))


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
        """McNemar's exact test of whether the second fails more often, for a fixed count."""
        disagree = self.only_first_fails + self.only_second_fails
        return float(stats.binom.sf(self.only_second_fails - 1, disagree, 0.5))

    def interval(self, confidence: float) -> tuple[float, float]:
        """For the difference (Waudby-Smith and Ramdas, 2024)."""
        return 0.0 - self.swapped()._high(confidence), self._high(confidence)

    def _high(self, confidence: float) -> float:
        return _first_ruled_out(self._log_wealth_below, -1, confidence)

    def _log_wealth_below(self, difference: float) -> float:
        """Of the bets that the true difference is less than this."""
        first, second, pairs = self
        outcomes, counts = np.array([-1, 0, 1]), np.array([first, pairs - first - second, second])
        gains = np.outer(STAKES, (difference - outcomes) / (1 - difference))
        return float(np.logaddexp.reduce(np.log1p(gains) @ counts + np.log(STAKES_WEIGHTS)))
