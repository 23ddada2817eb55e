"""The sides of the ranges that make episodes fail, each confirmed on fresh episodes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from robust_gym.analysis import phrases
from robust_gym.analysis.evidence import Rate
from robust_gym.analysis.limits.risk import Risk
from robust_gym.analysis.sequential import Claim, Paired
from robust_gym.analysis.space import Side, Space, level
from robust_gym.analysis.study import Study
from robust_gym.parameters.knobs import Values
from robust_gym.parameters.spans import Span

MOST_CAUSES, MOST_TOLD, LEAST_REMOVED = 5, 3, 0.05
DRAWN = 2000  # worlds, at which the model is asked
PAIRS = (12, 12, 24, 48)  # in each batch of a cause's test. Later causes get fewer batches
COLUMNS = "parameter side beyond removed episodes failures failures_if_held"
Fails = Callable[[Sequence[Values], Sequence[int]], np.ndarray]  # worlds and seeds, to flags


class Cause(NamedTuple):
    """One side of one parameter.

    Attributes:
        beyond: The level that best parts the episodes that fail from the others.
        removed: The share of all failures that the model expects holding it at nominal to remove.
        shifted: Fresh episodes in which it is far out.
        held: The same worlds and seeds, with it at nominal.
    """

    span: Span
    sign: int
    beyond: float
    removed: float
    shifted: Rate
    held: Rate

    @property
    def phrase(self) -> str:
        way = "above" if self.sign > 0 else "below"
        return f"{self.span.name} {way} {phrases.amount(self.span, self.beyond)}"

    def holds_in(self, world: Values) -> bool:
        return self.sign * (world[self.span.name] - self.beyond) > 0


class Causes(NamedTuple):
    """The largest first. `there` counts the episodes that have any of the first few."""

    found: list[Cause]
    there: Rate = Rate(0, 0)
    elsewhere: Rate = Rate(0, 0)

    @property
    def table(self) -> pd.DataFrame:
        rows = [
            [
                *(each.span.name, "high" if each.sign > 0 else "low", each.beyond, each.removed),
                *(each.shifted.episodes, each.shifted.failures, each.held.failures),
            ]
            for each in self.found
        ]
        return pd.DataFrame(rows, columns=COLUMNS.split())

    @property
    def conditions(self) -> str:
        return phrases.listed((cause.phrase for cause in self.found[:MOST_TOLD]), "or")

    @property
    def place(self) -> str:
        """Such as "mostly with slope_deg below -6°"."""
        how = "mostly" if self.there.failures > self.elsewhere.failures else "in part"
        return f"{how} with {self.conditions}"

    def are_in(self, worlds: Sequence[Values]) -> np.ndarray:
        told = self.found[:MOST_TOLD]
        return np.array([any(cause.holds_in(world) for cause in told) for world in worlds], bool)


def suspects(risk: Risk, positions: np.ndarray) -> dict[Side, np.ndarray]:
    """How much holding each side would lower each world's chance. The largest mean is first."""
    chance, drops = risk.chance(positions), {}
    for side in risk.sides:
        held = positions.copy()
        held[side.sign * held[:, side.place] > 0, side.place] = 0
        drops[side] = chance - risk.chance(held)
    return dict(sorted(drops.items(), key=lambda item: -item[1].mean()))


def find_causes(
    study: Study,
    risk: Risk,
    worlds: Sequence[Values],
    failed: np.ndarray,
    fails: Fails,
    confidence: float,
) -> Causes:
    """`worlds` and `failed` are of episodes over the whole ranges. `study` limits the fresh ones.

    A side that does no harm is among them with a chance of at most `1 - confidence`.
    """
    space, found = risk.space, list[Cause]()
    if not risk.sides:
        return Causes([])
    drawn = space.draw(study.rng.random((DRAWN, len(space))))
    positions = space.coordinates(drawn)
    total = risk.chance(positions).sum()
    drops = list(suspects(risk, positions).items())[:MOST_CAUSES]
    drops = [(side, drop) for side, drop in drops if drop.sum() >= LEAST_REMOVED * total]
    for side, drop in drops:
        span, clearest = space.spans[side.place], np.argsort(-drop, kind="stable")
        even_odds = Claim(0.5, confidence).sharing(2 / max(len(drops), 2))
        most = sum(PAIRS[: max(len(PAIRS) - len(found), 2)])
        counts = _confirm(study, span, [drawn[i] for i in clearest[:most]], fails, even_odds)
        if counts is None:
            break  # the rest are milder still
        beyond = _best_split(space, side, worlds, failed)
        found.append(Cause(span, side.sign, beyond, float(drop.sum() / total), *counts))
    is_there = Causes(found).are_in(worlds)
    return Causes(found, Rate.of(failed[is_there]), Rate.of(failed[~is_there]))


def _confirm(
    study: Study, span: Span, worlds: Sequence[Values], fails: Fails, even_odds: Claim
) -> tuple[Rate, Rate] | None:
    """Of the pairs that disagree, do more than half fail only where it is shifted?"""
    shifted, held = np.zeros((2, 0), bool)
    for count in PAIRS:
        some = list(worlds[len(held) :][: min(count, study.left // 2)])
        if not some:
            break
        seeds = [*study.fresh_seeds(len(some))] * 2
        both = fails(some + [{**world, span.name: span.nominal} for world in some], seeds)
        shifted, held = np.hstack([[shifted, held], both.reshape(2, -1)])
        only_held, only_shifted, pairs = Paired.of(held, shifted)
        if even_odds.is_refuted(Rate(only_shifted, only_held + only_shifted)):
            return Rate.of(shifted), Rate.of(held)
        if only_shifted - only_held < pairs / 12:  # it would take too long to show
            break
    return None


def _best_split(space: Space, side: Side, worlds: Sequence[Values], failed: np.ndarray) -> float:
    """The level beyond which one rate, and short of which a lower one, fit the episodes best."""
    span = space.spans[side.place]
    values = np.array([world[span.name] for world in worlds], float)

    def log_likelihood(candidate: float) -> float:
        is_beyond = side.sign * (values - candidate) > 0
        if is_beyond.all() or not is_beyond.any():
            return -np.inf
        rates = Rate.of(failed[is_beyond]), Rate.of(failed[~is_beyond])
        fit = -sum(
            each.episodes * special.entr([each.share, 1 - each.share]).sum() for each in rates
        )
        return float(fit) if rates[0].share > rates[1].share else -np.inf

    levels = (level(span, side.sign * share) for share in np.arange(0, 1, 0.02).tolist())
    return max(dict.fromkeys(levels), key=log_likelihood)
