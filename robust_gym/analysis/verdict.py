"""May this policy ship? The answer rests on episodes drawn from the whole of the ranges."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from robust_gym.analysis.evidence import Claim, Rate

Word = Literal["pass", "fail", "undecided"]
MOST_NEEDED = 10_000_000


@dataclass(frozen=True)
class Decision:
    """What those episodes show of the claim.

    Attributes:
        diverged: How many of the failures diverged or gave NaN.
        uncovered: The parameters of which the episodes say nothing.
    """

    rate: Rate
    claim: Claim
    diverged: int = 0
    uncovered: tuple[str, ...] = ()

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

    @property
    def episodes_to_decide(self) -> int | None:
        """How many would settle it, if as many of them failed. None if more would not help."""
        if self.claim.is_shown(self.rate) or self.claim.is_refuted(self.rate):
            return None
        episodes, share = self.rate.episodes, self.rate.share
        rounded = math.ceil if share < self.claim.failure_rate else math.floor  # the harder way
        while episodes < MOST_NEEDED:
            episodes = math.ceil(1.1 * episodes)
            rate = Rate(rounded(share * episodes), episodes)
            if self.claim.is_shown(rate) or self.claim.is_refuted(rate):
                return episodes
        return None

    def to_dict(self) -> dict[str, Any]:
        counts = {**self.rate._asdict(), "diverged": self.diverged}
        return counts | {"rate": self.rate.share, "low": self.low, "high": self.high}
