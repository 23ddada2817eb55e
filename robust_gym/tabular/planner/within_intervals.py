"""The adversary of `Intervals`."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from robust_gym.core.jit import kernel, prefetch
from robust_gym.tabular.model.mdp import TabularMDP
from robust_gym.tabular.model.outcomes import Outcomes, joined
from robust_gym.tabular.planner.backup import LOOKAHEAD, BackupPass, back_up, gather
from robust_gym.tabular.planner.limits import Limits, limits_of
from robust_gym.uncertainty.intervals import Intervals

SHORT_ROW = 10


class KernelInputs(NamedTuple):
    """What the kernels take, beside a step's outcomes."""

    lower: np.ndarray
    upper: np.ndarray
    ranks: np.ndarray  # each pair's outcomes, worst first, as they were at the last sweep
    unlisted_upper: np.ndarray
    unlisted_reward: np.ndarray
    keys: np.ndarray  # every outcome that may be unlisted, worst first: 2 * state + terminated
    onward: np.ndarray  # their values after the reward


class WithinIntervals:
    is_idle = False

    def __init__(self, mdp: TabularMDP, intervals: Intervals) -> None:
        self._steps = limits_of(mdp, intervals)
        self.width = max(int(step.outcomes.sizes.max()) for step in self._steps)

    @cached_property
    def _ranks(self) -> list[np.ndarray]:
        steps = [limits.outcomes for limits in self._steps]
        return [
            (np.arange(step.start[-1]) - step.start[step.pair]).astype(np.int32) for step in steps
        ]

    def _limits(self, h: int) -> Limits:
        return self._steps[min(h, len(self._steps) - 1)]

    def _search(self, h: int, future: np.ndarray) -> KernelInputs:
        limits = self._limits(h)
        keys = limits.unlisted_keys
        onward = np.where(keys % 2, 0.0, future[keys // 2])
        order = np.argsort(onward, kind="stable")
        return KernelInputs(
            lower=limits.lower,
            upper=limits.upper,
            ranks=self._ranks[min(h, len(self._steps) - 1)],
            unlisted_upper=limits.unlisted_upper,
            unlisted_reward=limits.unlisted_reward,
            keys=keys[order],
            onward=onward[order],
        )

    def prepare(
        self, h: int, future: np.ndarray, weights: np.ndarray | None
    ) -> Callable[[BackupPass], None]:
        limits = self._limits(h)
        if self.width <= SHORT_ROW and not len(limits.unlisted_keys):
            return partial(_back_up_short_rows, limits.outcomes, (limits.lower, limits.upper))
        return partial(_back_up, limits.outcomes, self._search(h, future))

    def worst_step(self, h: int, future: np.ndarray, weights: np.ndarray | None) -> Outcomes:
        limits, search = self._limits(h), self._search(h, future)
        step, upper = limits.outcomes, limits.unlisted_upper
        room = int(np.minimum(1 / upper[upper > 0] + 2, len(search.keys)).sum())
        listed, taken = np.empty(len(step.probability)), np.empty((room, 2))
        start = np.zeros_like(step.start)
        _worst_probabilities(step, search, future, listed, start, taken, np.empty((3, self.width)))
        if not start[-1]:
            return joined(step._replace(probability=listed))
        pair = np.repeat(np.arange(len(start) - 1), np.diff(start))
        keys, mass = taken[np.lexsort((taken[: len(pair), 0], pair))].T.copy()
        state = (keys // 2).astype(np.int32)
        extra = Outcomes(start, mass, state, limits.unlisted_reward[pair], keys % 2 == 1)
        return joined(step._replace(probability=listed), extra)


@kernel(inline="always")
def _rank(ranks: np.ndarray, first: int, n: int, v: np.ndarray) -> None:
    """Shell's sort, which has little to do when the order has barely changed."""
    gap = 1
    while 9 * gap < n:
        gap = 3 * gap + 1
    while gap:
        for i in range(first + gap, first + n):
            moving, j = np.uint32(ranks[i]), i
            while j >= first + gap and v[np.uint32(ranks[j - gap])] > v[moving]:
                ranks[j] = ranks[j - gap]
                j -= gap
            ranks[j] = moving
        gap //= 3


@kernel()
def _is_listed(step: Outcomes, pair: int, key: int) -> bool:
    low, high = step.start[pair], step.start[pair + 1]
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if step.next_state[middle] < key // 2 else (low, middle)
    for j in range(low, min(low + 2, step.start[pair + 1])):
        if 2 * step.next_state[j] + step.terminated[j] == key:
            return True
    return False


@kernel(inline="always")
def _solve(
    step: Outcomes,
    search: KernelInputs,
    pair: int,
    future: np.ndarray,
    scratch: np.ndarray,
    taken: np.ndarray,
) -> tuple[float, int]:
    """Start from the lower limits, and hand the rest to the worst outcomes first.

    Leaves the listed outcomes' probabilities in `scratch[0]`, and rows of a key and a probability
    for the unlisted ones in `taken`, if it has room. Returns the value, and how many those are.
    """
    q, v, first = scratch[0], scratch[1], step.start[pair]
    n = gather(step, pair, future, q, v)
    _rank(search.ranks, first, n, v)
    left, value = 1.0, 0.0
    for i in range(n):
        q[i] = search.lower[first + i]
        left -= q[i]
        value += q[i] * v[i]

    place = count = 0
    for turn in range(n + 1):
        i = search.ranks[first + min(turn, n - 1)]
        listed = v[i] if turn < n else math.inf
        while place < len(search.keys) and left > 0:
            unlisted = search.unlisted_reward[pair] + search.onward[place]
            if unlisted >= listed or not search.unlisted_upper[pair]:
                break
            if not _is_listed(step, pair, search.keys[place]):
                mass = min(left, search.unlisted_upper[pair])
                left -= mass
                value += mass * unlisted
                if count < len(taken):
                    taken[count, 0] = search.keys[place]
                    taken[count, 1] = mass
                count += 1
            place += 1
        if turn < n:
            mass = max(min(left, search.upper[first + i] - q[i]), 0.0)
            q[i] += mass
            left -= mass
            value += mass * listed
    return value, count


@kernel(inline="always")
def _worst_value(
    step: Outcomes, search: KernelInputs, pair: int, future: np.ndarray, scratch: np.ndarray
) -> float:
    return _solve(step, search, pair, future, scratch, scratch[:0])[0]


@kernel()
def _back_up(step: Outcomes, search: KernelInputs, sweep: BackupPass) -> None:
    back_up(_worst_value, step, search, sweep)


@kernel(inline="always")
def _short_rows_value(
    step: Outcomes,
    limits: tuple[np.ndarray, np.ndarray],
    pair: int,
    future: np.ndarray,
    scratch: np.ndarray,
) -> float:
    """As `_solve`. Comparing every two outcomes has no branches, and beats sorting a few."""
    (lower, upper), room, v = limits, scratch[0], scratch[1]
    first, n = np.uint64(step.start[pair]), np.uint64(gather(step, pair, future, room, v))
    for ahead in range(first + LOOKAHEAD, first + LOOKAHEAD + np.uint64(32), np.uint64(8)):
        prefetch(lower, ahead)  # most pairs are skipped, which hides the pattern from the processor
        prefetch(upper, ahead)
    left, value = 1.0, 0.0
    for i in range(n):
        room[i] = upper[first + i] - lower[first + i]
        left -= lower[first + i]
        value += lower[first + i] * v[i]
    for i in range(n):
        taken = 0.0
        for j in range(n):
            taken += room[j] * ((v[j] < v[i]) | ((v[j] == v[i]) & (j < i)))
        value += v[i] * max(min(left - taken, room[i]), 0.0)
    return value


@kernel()
def _back_up_short_rows(
    step: Outcomes, limits: tuple[np.ndarray, np.ndarray], sweep: BackupPass
) -> None:
    back_up(_short_rows_value, step, limits, sweep)


@kernel()
def _worst_probabilities(
    step: Outcomes,
    search: KernelInputs,
    future: np.ndarray,
    listed: np.ndarray,
    start: np.ndarray,
    taken: np.ndarray,
    scratch: np.ndarray,
) -> None:
    for pair in range(len(start) - 1):
        first, n, count = step.start[pair], step.start[pair + 1] - step.start[pair], 0
        if n > 0:
            _, count = _solve(step, search, pair, future, scratch, taken[start[pair] :])
            for i in range(n):
                listed[first + i] = scratch[0, i]
        start[pair + 1] = start[pair] + count
