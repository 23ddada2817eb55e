"""May this policy ship? The answer rests on episodes that each draw their own world."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy import stats

from robust_gym.analysis.evidence import Rate
from robust_gym.analysis.limits import coverage
from robust_gym.analysis.sequential import Claim, next_batch
from robust_gym.analysis.space import Space
from robust_gym.analysis.study import Study
from robust_gym.core.checks import CHANCE
from robust_gym.evaluation.simulator import Clock, Row, Simulator
from robust_gym.parameters.knobs import Values

Word = Literal["pass", "fail", "undecided"]
MOST_NEEDED = 10_000_000
LIKELY = 0.8
SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400}
_IN_TIME = re.compile(rf"(\d+\.?\d*)/(\d+\.?\d*)?({'|'.join(SECONDS)})")


def read_claim(failure_rate: float | str, confidence: float, simulator: Simulator) -> Claim:
    """A text is a rate in time, such as `"1/h"`, at which failures come independently."""
    if isinstance(failure_rate, str):
        parts = _IN_TIME.fullmatch("".join(failure_rate.lower().split()))
        if not parts or not float(parts[1]) * float(parts[2] or 1):
            raise ValueError(
                "failure_rate must be a share of the episodes, or a rate in time such as '1/h' or "
                f"'1/10min', in {', '.join(SECONDS)}; got {failure_rate!r}"
            )
        if simulator.clock is None:
            raise ValueError(
                f"failure_rate is {failure_rate!r}, but the episodes of {simulator.name} have no "
                "length in seconds: that needs a time limit and a `dt`. Give a share of the "
                "episodes, such as 0.05."
            )
        per_second = float(parts[1]) / (float(parts[2] or 1) * SECONDS[parts[3]])
        failure_rate = -math.expm1(-per_second * simulator.clock.seconds)
    return Claim(CHANCE.check("failure_rate", failure_rate), CHANCE.check("confidence", confidence))


class Sample:
    """Episodes over one box of ranges, in the order in which they were drawn."""

    def __init__(self, study: Study, space: Space) -> None:
        self.study, self.space = study, space
        self.worlds: list[Values] = []
        self.seeds: list[int] = []
        self.rows: list[Row] = []
        self.failed = np.zeros(0, bool)

    @property
    def rate(self) -> Rate:
        return Rate.of(self.failed)

    def grow(self, count: int) -> None:
        """By so many, or by as many as its study may still play."""
        study = self.study
        if (count := min(count, study.left)) <= 0:
            return
        worlds = self.space.draw(study.rng.random((count, len(self.space))))
        seeds = study.fresh_seeds(count)
        rows = study.play(worlds, seeds)
        self.worlds += worlds
        self.seeds += seeds
        self.rows += rows
        self.failed = np.append(self.failed, study.criterion.margins(rows) < 0)

    def grow_until(self, is_enough: Callable[[Rate], bool]) -> None:
        while self.study.left > 0 and not (self.rows and is_enough(self.rate)):
            self.grow(next_batch(len(self.rows)))

    def decide(self, claim: Claim, gives_up: Callable[[Rate], bool] = lambda _: False) -> None:
        """Play until the claim is shown or refuted, and no longer than it takes if none fails."""
        least = claim.least_episodes()
        while self.study.left > 0:
            played = len(self.rows)
            if played and (claim.is_decided(self.rate) or gives_up(self.rate)):
                return
            is_spotless = played and not self.failed.any()
            self.grow(
                min(next_batch(played), least - played) if is_spotless else next_batch(played)
            )

    def lasts(self, clock: Clock) -> bool:
        """Did each episode that passed run to the time limit? Only then is a rate one in time."""
        lengths = np.array([row["length"] for row in self.rows])
        return bool((lengths[~self.failed] == clock.steps).all())


@dataclass(frozen=True)
class Decision:
    """What the episodes over the whole ranges had shown of the claim when the test stopped.

    Attributes:
        diverged: How many of the failures diverged or gave NaN.
        uncovered: The parameters of which the episodes say nothing.
        broken: How many episodes broke each requirement that any did, the most first.
        is_unchecked: The cap left no room to see whether some of the `uncovered` act.
    """

    rate: Rate
    claim: Claim
    diverged: int = 0
    uncovered: tuple[str, ...] = ()
    broken: dict[str, int] = field(default_factory=dict)
    is_unchecked: bool = False

    @property
    def low(self) -> float:
        return self.claim.low(self.rate)

    @property
    def high(self) -> float:
        return self.claim.high(self.rate)

    @property
    def verdict(self) -> Word:
        if self.claim.is_refuted(self.rate):
            return "fail"
        return "pass" if self.claim.is_shown(self.rate) and not self.uncovered else "undecided"

    @cached_property
    def cap_needed(self) -> int | None:
        """A cap on `episodes` that would be `LIKELY` to settle it. None if more would not help.

        The chance is an average over the true rates that these episodes allow (Jeffreys's prior).
        """
        failures, played = self.rate
        if self.claim.is_shown(self.rate) and self.is_unchecked:
            return _rounded(3 * played + coverage.most_episodes(len(self.uncovered)))
        if self.claim.is_decided(self.rate):
            return None
        rates = stats.beta.ppf(np.linspace(0.02, 0.98, 25), failures + 0.5, played - failures + 0.5)
        episodes = played if failures else max(played, round(self.claim.least_episodes() / 1.5))
        while episodes < MOST_NEEDED:
            episodes = math.ceil(1.5 * episodes)
            counts = failures + rates * (episodes - played)
            if np.mean([self.claim.is_decided(Rate(each, episodes)) for each in counts]) >= LIKELY:
                return _rounded(3 * episodes)  # of which a verdict may take half
        return None

    def to_dict(self) -> dict[str, Any]:
        counts = {**self.rate._asdict(), "diverged": self.diverged}
        return counts | {"rate": self.rate.share, "low": self.low, "high": self.high}


def _rounded(cap: int) -> int:
    return round(cap, 2 - len(str(cap)))
