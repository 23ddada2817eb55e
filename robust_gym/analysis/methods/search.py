"""A search for the failure nearest the origin, which needs no more than pass or fail."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

from robust_gym.analysis.evidence import mean_is_below_zero

BATCH, ELITE, RETESTED = 32, 8, 2
HALVINGS = 6  # along an axis whose end fails
LADDER = (1, 1.01, 1.025, 1.05, 1.1, 1.2, 1.4, 2)  # outward, until a failure repeats
SIMPLICITY = 1.015  # the distance that one parameter fewer is worth

# From positions and a number of repeats to the margins of their episodes, on fresh seeds that they
# share. A position fails if its mean is below 0. Each repeat costs one world of the budget.
Oracle = Callable[[np.ndarray, int], np.ndarray]


class Box(NamedTuple):
    """How many values each coordinate has below 0 and above: none, some or infinitely many."""

    below: np.ndarray
    above: np.ndarray

    @property
    def low(self) -> np.ndarray:
        return -np.sign(self.below)

    @property
    def high(self) -> np.ndarray:
        return np.sign(self.above)

    def snap(self, points: np.ndarray) -> np.ndarray:
        """The nearest positions that exist."""
        points = np.clip(points, self.low, self.high)
        steps = np.where(points > 0, self.above, self.below)
        counted = np.isfinite(steps) & (steps > 0)
        steps = np.where(counted, steps, 1)
        return np.where(counted, np.round(points * steps) / steps, points)

    def scaled(self, points: np.ndarray, distance: np.ndarray | float) -> np.ndarray:
        """Positions in these directions at about this distance.

        What rounding or the box takes from some coordinates, the others make up.
        """
        points = np.where(points > 0, points * self.high, points * -self.low)
        wanted = np.reshape(distance, (-1, 1))
        points = self.snap(points * wanted / np.maximum(_norms(points), 1e-12)[:, None])
        free = np.isinf(self.below + self.above) & (abs(points) < 1)
        room = np.maximum(wanted**2 - _norms(points * ~free)[:, None] ** 2, 0)
        factor = np.sqrt(room) / np.maximum(_norms(points * free), 1e-12)[:, None]
        return self.snap(np.where(free, points * factor, points))


def least_worlds(dimensions: int) -> int:
    return 5 * dimensions + 16


class Search:
    """Tries the axes and the whole box, closes in on the nearest failures, then confirms one."""

    def __init__(
        self,
        oracle: Oracle,
        box: Box,
        budget: int,
        rng: np.random.Generator,
        repeats: int = 4,
        is_shown: Callable[[np.ndarray], bool] = mean_is_below_zero,
    ) -> None:
        """A failure is confirmed if the margins of so many `repeats` make `is_shown` true."""
        self._oracle, self._box, self._rng = oracle, box, rng
        self._left, self._size = budget, len(box.low)
        self._repeats, self._is_shown = repeats, is_shown
        pruning = 3 * self._size
        self._reserve = max(pruning + 2 * repeats, min(budget // 4, 2 * (pruning + 8 * repeats)))
        self._points = np.zeros((0, self._size))
        self._margins = np.zeros(0)
        self._retested = np.zeros(0, bool)

    def run(self, hints: np.ndarray | None = None) -> np.ndarray | None:
        """The position of a failure that has repeated on fresh seeds, if it finds one.

        The origin must pass. `hints` are positions that have been seen to fail.
        """
        if hints is not None:
            self._try(self._box.snap(hints[: self._spare // 4]))
        self._try_the_axes()
        self._explore(self._spare // 4)
        while self._spare:
            self._retest_the_leaders()
            if len(self._failures()):
                self._close_in()
            else:
                self._explore(BATCH)
                self._follow_the_slope()
        return self._settle()

    @property
    def _spare(self) -> int:
        return max(self._left - self._reserve, 0)

    def _ask(self, points: np.ndarray, repeats: int = 1) -> np.ndarray:
        self._left -= len(points) * repeats
        return self._oracle(points, repeats)

    def _try(self, points: np.ndarray) -> np.ndarray:
        """Remember as many of these as the budget allows. Returns which failed."""
        failed, points = np.zeros(len(points), bool), points[: self._spare]
        if len(points):
            margins = self._ask(points).mean(axis=1)
            self._points = np.concatenate([self._points, points])
            self._margins = np.concatenate([self._margins, margins])
            self._retested = np.concatenate([self._retested, np.zeros(len(points), bool)])
            failed[: len(points)] = margins < 0
        return failed

    def _failures(self) -> np.ndarray:
        """Their indices, the nearest first."""
        (failed,) = np.nonzero(self._margins < 0)
        return failed[np.argsort(_norms(self._points[failed]), kind="stable")]

    def _try_the_axes(self) -> None:
        ends = np.concatenate([np.diag(self._box.low), np.diag(self._box.high)])
        ends = ends[ends.any(axis=1)]
        ends = ends[self._try(ends)]
        passed, failed = np.zeros(len(ends)), np.ones(len(ends))
        for _ in range(HALVINGS):
            middle = (passed + failed) / 2
            fails = self._try(self._box.snap(ends * middle[:, None]))
            passed = np.where(fails, passed, middle)
            failed = np.where(fails, middle, failed)

    def _explore(self, count: int) -> None:
        """Spread over the box. Every fourth point goes to its corner, which even draws miss."""
        sobol = stats.qmc.Sobol(self._size, seed=self._rng)
        even = sobol.random_base2(max(count - 1, 0).bit_length())[:count]
        even[3::4] = even[3::4].round()
        self._try(self._box.snap(self._box.low + even * (self._box.high - self._box.low)))

    def _follow_the_slope(self) -> None:
        """With no failure yet, look around the worlds that came closest to one."""
        if len(self._failures()) or not np.ptp(self._margins):
            return
        worst = self._points[np.argsort(self._margins)[:ELITE]]
        self._try(self._box.snap(self._varied(worst) * self._rng.uniform(1, 1.3, (BATCH, 1))))

    def _retest_the_leaders(self) -> None:
        """A search picks out unlucky episodes, so a leader must fail twice."""
        while self._spare and len(nearest := self._failures()[:RETESTED]):
            if self._retested[nearest[0]]:
                return
            nearest = nearest[~self._retested[nearest]][: self._spare]
            self._margins[nearest] = self._ask(self._points[nearest]).mean(axis=1)
            self._retested[nearest] = True

    def _close_in(self) -> None:
        elite = self._points[self._failures()[:ELITE]]
        shortfall = np.exp(self._rng.uniform(math.log(0.004), math.log(0.25), BATCH))
        self._try(self._box.scaled(self._varied(elite), _norms(elite)[0] * (1 - shortfall)))

    def _varied(self, elite: np.ndarray) -> np.ndarray:
        """Blends of the elite, with noise of many sizes, and some coordinates put back to 0."""
        rng, shape = self._rng, (BATCH, self._size)
        first, second = elite[rng.integers(len(elite), size=(2, BATCH))]
        centres = np.where(rng.random((BATCH, 1)) < 0.5, first, (first + second) / 2)
        moved = rng.random(shape) < rng.choice([2 / self._size, 1], (BATCH, 1))
        noise = rng.standard_normal(shape) * moved
        sizes = np.exp(rng.uniform(math.log(0.05), math.log(0.7), BATCH)) * _norms(centres)
        points = centres + noise * (sizes / np.maximum(_norms(noise), 1e-12))[:, None]
        kept = rng.random(shape) >= rng.choice([0, 0, 1 / self._size, 0.3], (BATCH, 1))
        return points * kept

    def _settle(self) -> np.ndarray | None:
        """Confirm the nearest failure, or else a runner-up, or else the plainest of them all."""
        order = self._failures()
        if not len(order):
            return None
        order = order[np.argsort(~self._retested[order], kind="stable")]
        plainest = order[self._margins[order].argmin()]
        for index in dict.fromkeys([*order[:2], plainest, *order[2:]]):
            if self._left < self._repeats:
                break
            is_last = self._left < 2 * self._repeats
            point = self._points[plainest if is_last else index]
            if (found := self._confirmed(self._pruned(point))) is not None:
                return found
        return None

    def _pruned(self, point: np.ndarray) -> np.ndarray:
        """Put back to 0 each coordinate that the failure can do without, the smallest first."""
        furthest = SIMPLICITY * _norms(point[None])[0]
        order = np.argsort(abs(point))
        slight = order[np.cumsum(point[order] ** 2) < (1 - SIMPLICITY**-2) * (point @ point)]
        for axes in slight, *order[:, None]:  # the slight ones all at once, to spare the budget
            if point[axes].any() and np.count_nonzero(point) > 1:
                without = np.where(np.isin(np.arange(self._size), axes), 0, point)[None]
                options = np.concatenate([without, self._box.scaled(without, furthest)])
                point = self._first_as_bad(options, point)
        return point

    def _first_as_bad(self, options: np.ndarray, point: np.ndarray) -> np.ndarray:
        """The first option that does as badly as `point` on the same seeds, or else `point`.

        Seeds on which all pass alike say nothing, so it tries others, further out.
        """
        for factor in LADDER[::2]:
            if self._left < len(options) + 1 + 2 * self._repeats:
                break
            rivals = self._box.snap(factor * np.concatenate([point[None], options]))
            own, *others = self._ask(rivals).mean(axis=1)
            as_bad = np.less(others, max(own, 0))
            if as_bad.any() and (factor == 1 or others[-1] <= own):
                return options[as_bad.argmax()]
            if own < 0 or own != others[-1]:
                break
        return point

    def _confirmed(self, point: np.ndarray) -> np.ndarray | None:
        """The first position along this ray that is shown to fail.

        A small budget skips rungs of the ladder, so that it still reaches the top.
        """
        tries = self._left // self._repeats
        tries = min(tries - (tries > 3), len(LADDER))  # one is kept for the plainest failure
        factors = np.take(LADDER, np.linspace(0, len(LADDER) - 1, tries).astype(int))
        rungs = self._box.snap(np.outer(factors, point))
        for index, rung in enumerate(rungs):
            if index and np.array_equal(rung, rungs[index - 1]):
                continue
            if self._fails_afresh(rung):
                return self._drawn_in(rungs[max(index - 1, 0)], rung)
        return None

    def _drawn_in(self, unconfirmed: np.ndarray, confirmed: np.ndarray) -> np.ndarray:
        """Halve the gap between two rungs, while the budget lasts and the gap is worth it."""
        while self._left >= self._repeats:
            middle = self._box.snap((unconfirmed + confirmed) / 2)
            near, between, far = _norms(np.array([unconfirmed, middle, confirmed]))
            if not near < between < far or far < LADDER[1] * near:
                break
            if self._fails_afresh(middle):
                confirmed = middle
            else:
                unconfirmed = middle
        return confirmed

    def _fails_afresh(self, point: np.ndarray) -> bool:
        return self._is_shown(self._ask(point[None], self._repeats)[0])


def _norms(points: np.ndarray) -> np.ndarray:
    return np.linalg.norm(points, axis=1)
