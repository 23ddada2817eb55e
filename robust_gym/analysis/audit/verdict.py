"""May this policy ship? The answer rests on episodes drawn from the whole of the ranges."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy import stats

from robust_gym.analysis.evidence import Claim, Rate

Word = Literal["pass", "fail", "undecided"]
MOST_NEEDED = 10_000_000
LIKELY = 0.8


@dataclass(frozen=True)
class Decision:
    """What those episodes show of the claim.

    Attributes:
        diverged: How many of the failures diverged or gave NaN.
        uncovered: The parameters of which the episodes say nothing.
        broken: How many episodes broke each requirement that any did, the most first.
    """

    rate: Rate
    claim: Claim
    diverged: int = 0
    uncovered: tuple[str, ...] = ()
    broken: dict[str, int] = field(default_factory=dict)

    @property
    def low(self) -> float:
        return self.rate.low(self.claim.confidence)

    @property
    def high(self) -> float:
        return self.rate.high(self.claim.confidence)

    @property
    def verdict(self) -> Word:
        if self.claim.is_refuted(self.rate):
            return "fail"
        return "pass" if self.claim.is_shown(self.rate) and not self.uncovered else "undecided"

    @cached_property
    def episodes_to_decide(self) -> int | None:
        """How many fresh ones would be `LIKELY` to settle it. None if more would not help.

        The chance is an average over the true rates that these episodes allow (Jeffreys's prior).
        """
        if self.claim.is_shown(self.rate) or self.claim.is_refuted(self.rate):
            return None
        (failures, episodes), (allowed, confidence) = self.rate, self.claim
        evenly = np.linspace(0.005, 0.995, 100)
        rates = stats.beta.ppf(evenly, failures + 0.5, episodes - failures + 0.5)
        while episodes < MOST_NEEDED:
            episodes = math.ceil(1.2 * episodes)
            fewest, most = stats.binom.ppf([1 - confidence, confidence], episodes, allowed)
            up_to = stats.binom.cdf([[fewest - 1], [most]], episodes, rates)
            if np.mean(up_to[1] - up_to[0]) <= 1 - LIKELY:  # the counts that decide nothing
                return episodes
        return None

    def to_dict(self) -> dict[str, Any]:
        counts = {**self.rate._asdict(), "diverged": self.diverged}
        return counts | {"rate": self.rate.share, "low": self.low, "high": self.high}
