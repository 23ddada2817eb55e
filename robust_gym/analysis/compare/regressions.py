"""Where two policies differ: in single worlds, and along each parameter."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robust_gym.analysis.evidence import FEWEST_TO_CONFIRM, Paired, Rate
from robust_gym.analysis.space import Space
from robust_gym.analysis.study import Study
from robust_gym.parameters.knobs import Values
from robust_gym.parameters.spans import Span

SCREENING, MOST_CONFIRMING, MOST_CONFIRMED = 3, 24, 8  # episodes, episodes and worlds
FEWEST_EPISODES = 2 * FEWEST_TO_CONFIRM
SLICES = 5


class Regression(NamedTuple):
    """A world, and the fresh episodes that confirmed it. On `failed_seeds`, only the new fails."""

    world: Values
    seeds: range
    old: Rate
    new: Rate
    failed_seeds: list[int]


def play_both(
    studies: Sequence[Study], worlds: Sequence[Values], episodes: int
) -> tuple[np.ndarray, list[int]]:
    """Which episodes failed, `(policies, worlds, episodes)`, and each world's first seed."""
    failed = []
    for study in studies:  # which all hand out the same seeds
        seeds = [study.fresh_seeds(episodes).start for _ in worlds]
        failed.append(study.criterion.margins(study.play(worlds, seeds, episodes)) < 0)
    return np.reshape(failed, (len(studies), len(worlds), episodes)), seeds


def confirm_regressions(
    studies: Sequence[Study], suspects: Sequence[Values], episodes: int, chance: float
) -> list[Regression]:
    """Screen the suspects, and then test the likeliest on seeds that took no part in choosing them.

    Each policy plays at most `episodes`. If the new one is nowhere worse, any world is confirmed
    with at most this `chance`.
    """
    if not suspects or episodes < FEWEST_EPISODES:
        return []
    each = min(max(episodes // 2, FEWEST_TO_CONFIRM), MOST_CONFIRMING)
    room = min(max(episodes // 2 // each, 1), MOST_CONFIRMED)
    screened = list(suspects[: (episodes - room * each) // SCREENING])
    (old, new), _ = play_both(studies, screened, SCREENING)
    excess = new.sum(axis=1) - old.sum(axis=1)
    likeliest = [i for i in np.argsort(-excess, kind="stable")[:room].tolist() if excess[i] > 0]
    found = []
    for world in (screened[index] for index in likeliest):
        ((old,), (new,)), (first,) = play_both(studies, [world], each)  # alone, so that it replays
        is_worse = Paired.of(old, new).chance_if_no_worse() <= chance / len(likeliest)
        if is_worse and old.mean() <= 0.5 < new.mean():
            seeds, own = range(first, first + each), np.flatnonzero(new & ~old) + first
            found.append(Regression(world, seeds, Rate.of(old), Rate.of(new), own.tolist()))
    return found


class Slices(NamedTuple):
    """The worlds, grouped by one parameter. `middles` are the groups' medians."""

    span: Span
    middles: list[float]
    old: list[Rate]
    new: list[Rate]

    @property
    def unevenness(self) -> float:
        """How much the gap between the policies changes along the parameter."""
        return float(
            np.ptp([new.share - old.share for old, new in zip(self.old, self.new, strict=True)])
        )


def slice_up(
    space: Space, worlds: Sequence[Values], old: np.ndarray, new: np.ndarray
) -> list[Slices]:
    """`old` and `new` say in which of the worlds each failed. The most uneven come first."""
    found = []
    for span in space.spans:
        values = np.array([world[span.name] for world in worlds], float)
        group = np.searchsorted(span.quantile(np.arange(1, SLICES) / SLICES), values, "right")
        chosen = [group == each for each in np.unique(group)]
        middles = [float(np.quantile(values[each], 0.5, method="lower")) for each in chosen]
        rates = ([Rate.of(failed[each]) for each in chosen] for failed in (old, new))
        found.append(Slices(span, middles, *rates))
    return sorted(found, key=lambda slices: -slices.unevenness)
