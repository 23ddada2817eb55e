"""The widest box within the ranges that can be certified.

A model of the risk proposes it, by peeling off the worst edges as scenario discovery (PRIM) does.
Each side of the box is given by its share of the way from nominal to the end of its range.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from robust_gym.analysis.evidence import Rate
from robust_gym.analysis.limits.risk import Risk
from robust_gym.analysis.limits.verdict import Sample
from robust_gym.analysis.sequential import Claim
from robust_gym.analysis.space import Side, Space, cut, kept_share
from robust_gym.analysis.study import Study
from robust_gym.parameters.knobs import Values

Shares = dict[Side, float]
Outcomes = tuple[Sequence[Values], np.ndarray]
PEEL, POINTS = 0.05, 512  # of a side; in the box, at which the model is asked
# These are in units of the allowed failure rate.
AIMS, NEAR_ENOUGH, SLIGHT, HOPELESS = (0.1, 0.3), 3.0, 0.05, 0.6
ROUND, MOST_ROUNDS, FAILURES_IN_A_ROUND = 96, 6, 4
ERROR_SHARES = (0.7, 0.2, 0.1)  # of the boxes that are tried in turn
LAST_RESORT = 0.7  # a factor on every side, of a box that fails, if the model can peel no more


class Tested(NamedTuple):
    """A box, and what its own episodes show of the claim."""

    space: Space
    rate: Rate
    claim: Claim
    sample: Sample

    @property
    def passed(self) -> bool:
        return self.claim.is_shown(self.rate)


def peel(risk: Risk, shares: Mapping[Side, float], aim: float, slight: float) -> Shares:
    """Narrow the box until its predicted rate is `aim`, or at most `slight` above the nominal one.

    Each step takes the edge that removes the most failures for the volume that it costs. That cost
    grows as a range narrows, so that no one parameter is starved.
    """
    shares, spans = dict(shares), risk.space.spans
    places = sorted({side.place for side in risk.sides})
    if not places:
        return shares
    evens = dict(zip(places, stats.qmc.Sobol(len(places), seed=0).random(POINTS).T, strict=True))

    def outlook(place: int, box: Shares) -> tuple[np.ndarray, float]:
        """A parameter's effects over its part of the box, and that part's width."""
        whole, part = spans[place], cut(spans[place], place, box)
        effects = risk.effect(place, whole.positions(part.quantile(evens[place])))
        values = (whole.high - whole.low + 1) if whole.whole_numbers else np.inf
        return effects, max(kept_share(whole, part), PEEL) + 1 / values

    now = {place: outlook(place, shares) for place in places}
    aim = max(aim, float(risk.chance_at(np.zeros(1))[0]) + slight)
    while True:
        total = np.sum([effects for effects, _ in now.values()], axis=0)
        rate, offers = risk.chance_at(total).mean(), []
        for side in risk.sides if rate > aim else ():
            if (narrower := _one_step_in(risk.space, shares, side)) is not None:
                (before, width), after = now[side.place], outlook(side.place, narrower)
                gain = rate - risk.chance_at(total - before + after[0]).mean()
                cost = max(np.log(width / after[1]), 1e-3)
                offers.append((gain / cost, side, narrower, after))
        if not offers:
            return shares
        _, side, shares, now[side.place] = max(offers, key=lambda offer: offer[0])


def _one_step_in(space: Space, shares: Shares, side: Side) -> Shares | None:
    """A whole number may take several peels to change."""
    span, share = space.spans[side.place], shares[side]
    end = span.at(side.sign * share)
    while share > PEEL or (span.whole_numbers and share > 0):
        share = max(share - PEEL, 0)
        if span.at(side.sign * share) != end:
            return shares | {side: share}
    return None


class BoxSearch:
    """Learns the risk in ever safer boxes, and then tests up to three of them on fresh episodes.

    Args:
        study: Which plays them.
        claim: The boxes share its error.
        whole: The episodes over the whole ranges.
        others: More worlds to learn from, and which of them failed.
        outermost: No box reaches further.
    """

    def __init__(
        self, study: Study, claim: Claim, whole: Sample, others: Outcomes, outermost: Shares
    ) -> None:
        self._study, self._claim, self._outermost = study, claim, outermost
        self._pool, self._others = [whole], others
        self.risk = self._refit()

    def _refit(self) -> Risk:
        worlds, failed = self._others
        worlds = [*worlds, *(world for sample in self._pool for world in sample.worlds)]
        failed = np.concatenate([failed, *(sample.failed for sample in self._pool)])
        return Risk(self._study.space, worlds, failed)

    def _peeled(self, start: Shares, aim: float) -> Shares:
        return peel(self.risk, start, aim, SLIGHT * self._claim.failure_rate)

    def _new_sample(self, shares: Shares) -> Sample:
        self._pool.append(Sample(self._study, self._study.space.cut(shares)))
        return self._pool[-1]

    def learn(self) -> None:
        """Each round aims at under a third of the last one's rate. It plays at most half."""
        kept = self._study.left // 2
        for _ in range(MOST_ROUNDS):
            seen = self._pool[-1].rate.share
            aim = 0.3 * seen
            count = min(
                max(ROUND, round(FAILURES_IN_A_ROUND / (aim or 1))), self._study.left - kept
            )
            if seen <= NEAR_ENOUGH * self._claim.failure_rate or not self.risk.sides or count <= 0:
                return
            self._new_sample(self._peeled(self._outermost, aim)).grow(count)
            self.risk = self._refit()

    def certify(self, is_low_already: bool) -> list[Tested]:
        """If the whole ranges passed, the first box is the outermost one."""
        tested: list[Tested] = []
        allowed, shares = self._claim.failure_rate, self._outermost
        is_too_high = not is_low_already and self._pool[0].rate.share > allowed
        tried = dict.fromkeys(shares, 1.0)
        for attempt, error_share in enumerate(ERROR_SHARES):
            claim = self._claim.sharing(error_share)
            if self._study.left < claim.least_episodes():
                break
            if tested or not is_low_already:
                shares = self._peeled(shares, self._last_aim() / 2**attempt)
            if shares == tried and is_too_high:
                shares = {side: LAST_RESORT * share for side, share in shares.items()}
            sample, tried = self._new_sample(shares), shares
            sample.decide(claim, self._is_hopeless)
            tested.append(Tested(sample.space, sample.rate, claim, sample))
            if tested[-1].passed:
                break
            is_too_high, self.risk = sample.rate.low(0.95) > allowed, self._refit()
        return tested

    def _last_aim(self) -> float:
        """A box that is peeled on many sides fails more often than the model says."""
        share = np.clip(1 / max(len(self.risk.sides), 1), *AIMS)
        return float(share * self._claim.failure_rate)

    def _is_hopeless(self, rate: Rate) -> bool:
        """A test would take long, and the failures do not just come by chance."""
        allowed = self._claim.failure_rate
        by_chance = float(self.risk.chance_at(np.zeros(1))[0])
        return rate.low(0.8 if rate.episodes >= ROUND else 0.99) > min(
            HOPELESS * allowed + by_chance, allowed
        )
