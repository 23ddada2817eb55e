"""Worlds in which an old policy passes and a new one fails."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robust_gym.analysis.evidence import FEWEST_TO_CONFIRM, Paired, Rate
from robust_gym.analysis.study import Study
from robust_gym.parameters.knobs import Values

SCREENING, MOST_CONFIRMING, MOST_CONFIRMED = 3, 24, 8  # episodes, episodes and worlds
FEWEST_EPISODES = 2 * FEWEST_TO_CONFIRM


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
