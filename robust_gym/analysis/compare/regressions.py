"""Where two policies differ: in single worlds, and along each parameter."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from robust_gym.analysis.evidence import FEWEST_TO_CONFIRM, Rate
from robust_gym.analysis.limits.causes import suspects
from robust_gym.analysis.limits.risk import Risk
from robust_gym.analysis.methods.pruning import needed_shifts
from robust_gym.analysis.sequential import Paired
from robust_gym.analysis.space import Space, level
from robust_gym.analysis.study import Study
from robust_gym.parameters.knobs import Values
from robust_gym.parameters.spans import Span

SCREENING, PRUNING, MOST_CONFIRMING = 4, 4, 24  # episodes of each world
MOST_SCREENED, MOST_TRIED = 96, 4  # worlds
FEWEST_EPISODES = 2 * FEWEST_TO_CONFIRM
SLICES = 5


class Regression(NamedTuple):
    """A world, and the fresh episodes that confirmed it. On `failed_seeds`, only the new fails.

    Attributes:
        shifts: Those of its parameters that are not at rest, as it needs them.
    """

    world: Values
    shifts: dict[str, float]
    seeds: range
    old: Rate
    new: Rate
    failed_seeds: list[int]


class Rivals(NamedTuple):
    """The same stage of each policy. Both play the seeds that `new` hands out."""

    old: Study
    new: Study

    @property
    def left(self) -> int:
        return self.new.left

    def fresh_seeds(self, worlds: int, episodes: int) -> list[int]:
        return [self.new.fresh_seeds(episodes).start for _ in range(worlds)]

    def play(self, worlds: Sequence[Values], seeds: Sequence[int], episodes: int = 1) -> np.ndarray:
        """Which episodes failed, `(policies, worlds, episodes)`."""
        failed = [study.fails(worlds, seeds, episodes) for study in self]
        return np.reshape(failed, (2, len(worlds), episodes))

    def only_new_fails(self, worlds: Sequence[Values], seeds: Sequence[int]) -> np.ndarray:
        old, new = self.play(worlds, seeds)[..., 0]
        return new & ~old

    def excess(self, worlds: Sequence[Values], episodes: int) -> np.ndarray:
        """In each world, on fresh seeds: the new policy's failures less the old one's."""
        if not worlds:
            return np.zeros(0, int)
        old, new = self.play(worlds, self.fresh_seeds(len(worlds), episodes), episodes).sum(axis=2)
        return new - old


def confirm_regressions(
    rivals: Rivals, risk: Risk, suspected: Sequence[Values], chance: float
) -> list[Regression]:
    """Screen the suspected worlds, prune the likeliest, and test those on fresh seeds.

    `risk` is that of only the new policy failing. If that one is nowhere worse, any world is
    confirmed with at most this `chance`.
    """
    if not suspected or rivals.left < FEWEST_EPISODES:
        return []
    each = min(max(rivals.left // 4, FEWEST_TO_CONFIRM), MOST_CONFIRMING)
    space, found = risk.space, list[Regression]()
    order = np.argsort(-risk.chance(space.coordinates(suspected)), kind="stable")
    worlds = [suspected[index] for index in order[: min(MOST_SCREENED, (rivals.left - each) // 2)]]
    worlds = [worlds[index] for index in np.flatnonzero(rivals.excess(worlds, 1) > 0)]
    worlds = worlds[: min(3 * MOST_TRIED, (rivals.left - each) // SCREENING)]
    excess = rivals.excess(worlds, SCREENING)
    likeliest = [worlds[i] for i in np.argsort(-excess, kind="stable") if excess[i] >= 2]
    tried = 0
    for world in likeliest:
        if tried == MOST_TRIED or rivals.left < each:
            break
        if any(_explains(known, world, space) for known in found):
            continue
        tried += 1
        shifts = _pruned(rivals, risk, world, spare=rivals.left - each)
        if not any(known.shifts.keys() <= shifts.keys() for known in found):
            found += _confirmed(rivals, space.nominal | shifts, shifts, each, chance / MOST_TRIED)
    return [
        one for one in found if not any(other.shifts.keys() < one.shifts.keys() for other in found)
    ]


def _explains(known: Regression, world: Values, space: Space) -> bool:
    """Is this world shifted the same way, and nearly as far, in all that a known one needs?"""
    needs, has = space.positions(known.shifts), space.positions(world)
    return all(has.get(name, 0) / position > 0.7 for name, position in needs.items())


def _pruned(rivals: Rivals, risk: Risk, world: Values, spare: int) -> dict[str, float]:
    space, floor = risk.space, rivals.left - spare
    spans = {span.name: span for span in space.spans}
    world = {name: level(spans[name], share) for name, share in space.positions(world).items()}
    drops = suspects(risk, space.coordinates([space.nominal | world]))
    blamed = [space[side].name for side, drop in drops.items() if drop[0] > 0]
    tries = rivals.fresh_seeds(min(2 * PRUNING, spare // 4), 1)
    if not tries:
        return dict(world)
    fails = rivals.only_new_fails([space.nominal | world] * len(tries), tries)
    seeds = list(compress(tries, fails))[:PRUNING]

    def still_fails(options: list[list[str]]) -> np.ndarray | None:
        """On most of the seeds on which the whole world does."""
        if not 0 < len(seeds) * len(options) <= rivals.left - floor:
            return None
        worlds = [space.nominal | {name: world[name] for name in names} for names in options]
        again = rivals.only_new_fails([each for each in worlds for _ in seeds], seeds * len(worlds))
        return again.reshape(len(worlds), -1).mean(axis=1) > 0.5

    needed = needed_shifts(list(dict.fromkeys([*blamed, *world])), still_fails)
    return {name: world[name] for name in needed}


def _confirmed(
    rivals: Rivals, world: Values, shifts: dict[str, float], episodes: int, chance: float
) -> list[Regression]:
    """It plays alone, so that it replays."""
    (first,) = rivals.fresh_seeds(1, episodes)
    (old,), (new,) = rivals.play([world], [first], episodes)
    if Paired.of(old, new).chance_if_no_worse() > chance or not old.mean() <= 0.5 < new.mean():
        return []
    seeds, own = range(first, first + episodes), np.flatnonzero(new & ~old) + first
    return [Regression(world, shifts, seeds, Rate.of(old), Rate.of(new), own.tolist())]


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
