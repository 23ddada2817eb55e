"""The adversary of `Intervals`, which first lines them up with the outcomes of an MDP."""

import math
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from robust_gym.core.jit import kernel, prefetch
from robust_gym.tabular.model.mdp import TabularMDP
from robust_gym.tabular.model.outcomes import Outcomes, joined
from robust_gym.tabular.planner.backup import LOOKAHEAD, BackUp, BackupPass, back_up, gather
from robust_gym.uncertainty.intervals import Intervals, as_rows

SHORT_ROW = 10


class Limits(NamedTuple):
    """One step's. Outcomes that are not listed share one limit for each pair, and take no room."""

    outcomes: Outcomes  # with probabilities that lie within the limits, and may be 0
    lower: np.ndarray
    upper: np.ndarray
    unlisted_upper: np.ndarray  # for each pair
    unlisted_reward: np.ndarray
    unlisted_keys: np.ndarray  # 2 * state + terminated, of each outcome that may be unlisted


class LinedUp(Intervals):
    """Intervals that were made together with their MDP, and have rewards of their own."""

    _mdp: TabularMDP
    _limits: Limits
    _starts: Intervals  # on the chance of starting in each state
    _sure: np.ndarray | None = None  # the best plan's values, once `solve` has found them


class Search(NamedTuple):
    """Where the kernels look for one step's worst outcomes."""

    limits: Limits
    ranks: np.ndarray  # each pair's outcomes, worst first, as they were at the last sweep
    keys: np.ndarray  # the `unlisted_keys`, worst first
    onward: np.ndarray  # their values after the reward


class WithinIntervals:
    is_idle = False

    def __init__(self, mdp: TabularMDP, intervals: Intervals) -> None:
        self._steps = _limits_of(mdp, intervals)
        self.width = max(int(step.outcomes.sizes.max()) for step in self._steps)

    @cached_property
    def _ranks(self) -> list[np.ndarray]:
        steps = [limits.outcomes for limits in self._steps]
        return [
            (np.arange(step.start[-1]) - step.start[step.pair]).astype(np.int32) for step in steps
        ]

    def _search(self, h: int, future: np.ndarray) -> Search:
        place = h % len(self._steps)  # one may stand for all
        keys = self._steps[place].unlisted_keys
        onward = np.where(keys % 2, 0.0, future[keys // 2])
        order = np.argsort(onward, kind="stable")
        return Search(self._steps[place], self._ranks[place], keys[order], onward[order])

    def prepare(self, h: int, future: np.ndarray, weights: np.ndarray | None) -> BackUp:
        limits = self._steps[h % len(self._steps)]
        if self.width <= SHORT_ROW and not len(limits.unlisted_keys):
            return partial(_back_up_short_rows, limits)
        return partial(_back_up, self._search(h, future))

    def worst_step(self, h: int, future: np.ndarray, weights: np.ndarray | None) -> Outcomes:
        search = self._search(h, future)
        limits = search.limits
        step, upper = limits.outcomes, limits.unlisted_upper
        room = int(np.minimum(1 / upper[upper > 0] + 2, len(search.keys)).sum())
        listed, taken = np.empty(len(step.probability)), np.empty((room, 2))
        start = np.zeros_like(step.start)
        _worst_probabilities(search, future, listed, start, taken, np.empty((3, self.width)))
        if not start[-1]:
            return joined(step._replace(probability=listed))
        pair = np.repeat(np.arange(len(start) - 1), np.diff(start))
        keys, mass = taken[np.lexsort((taken[: len(pair), 0], pair))].T.copy()
        state = (keys // 2).astype(np.int32)
        extra = Outcomes(start, mass, state, limits.unlisted_reward[pair], keys % 2 == 1)
        return joined(step._replace(probability=listed), extra)


def _limits_of(mdp: TabularMDP, intervals: Intervals) -> list[Limits]:
    """For each step, or one for them all. They are kept for the MDP that was last planned."""
    if isinstance(intervals, LinedUp):
        if mdp is not intervals._mdp:
            raise ValueError("These intervals go with the mdp that from_log returned beside them")
        return [intervals._limits]
    last, found = vars(intervals).get("_lined_up", (None, []))
    if last is not mdp:
        found = [_line_up(mdp, h, *rows) for h, rows in enumerate(_by_step(mdp, intervals))]
        vars(intervals)["_lined_up"] = mdp, found
    return found


def _by_step(mdp: TabularMDP, intervals: Intervals) -> list[tuple[Any, Any]]:
    lower, upper = intervals.lower, intervals.upper
    dense, flat = (*mdp.allowed.shape, mdp.n_states), (mdp.allowed.size, mdp.n_states)
    if lower.shape == (mdp.horizon, *dense):
        return [(as_rows(low), as_rows(high)) for low, high in zip(lower, upper, strict=True)]
    if lower.shape not in (dense, flat):
        raise ValueError(
            f"intervals must be shaped like P: {dense}, that with the step in front, or a sparse "
            f"{flat}, got {lower.shape}"
        )
    return [(as_rows(lower), as_rows(upper))] * (mdp._rows if mdp._timed else 1)


def _line_up(mdp: TabularMDP, h: int, lower: sparse.csr_array, upper: sparse.csr_array) -> Limits:
    if (empty := (upper.sum(axis=1) == 0) & mdp.allowed.ravel()).any():
        place = mdp._labels.of_pair(int(empty.argmax()))
        raise ValueError(f"The intervals of {place} hold no distribution: they are all zero")
    step = joined(mdp._at(h), _lacking(mdp, h, upper))
    pair = step.pair
    same = np.unique(pair * mdp.n_states + step.next_state, return_inverse=True)[1]
    share = step.probability / np.bincount(same, step.probability)[same]
    low, high = (share * np.minimum(x[pair, step.next_state], 1) for x in (lower, upper))

    low /= np.maximum(step.total(low), 1)[pair]  # sums may be off by a rounding
    most = step.total(high)
    high /= np.where(most > 0, np.minimum(most, 1), 1)[pair]
    room = step.total(high - low)
    used = np.divide(1 - step.total(low), room, out=np.zeros(len(room)), where=room > 0)
    middle = low + (high - low) * used.clip(0, 1)[pair]
    kept = high > 0
    start = np.r_[0, kept.cumsum()][step.start]
    outcomes = Outcomes(start, middle[kept], *(column[kept] for column in step[2:]))
    return Limits(outcomes, low[kept], high[kept], np.empty(0), np.empty(0), np.empty(0, np.int64))


def _lacking(mdp: TabularMDP, h: int, upper: sparse.csr_array) -> Outcomes:
    """The outcomes that `upper` allows and `P` lacks, with the rewards that the user gave."""
    step, n_states = mdp._at(h), mdp.n_states
    pairs, states = upper.nonzero()
    keys = pairs.astype(np.int64) * n_states + states
    keys = keys[~np.isin(keys, step.pair * n_states + step.next_state)]
    pair, state = np.divmod(keys, n_states)
    reward, terminated = np.full(len(keys), np.nan), np.zeros(len(keys), bool)
    if mdp._payoffs:
        payoffs = mdp._payoffs_at(h)
        reward, terminated = payoffs.of(pair, state), payoffs.terminal[state]
    elif (named := mdp._impossible) is not None and len(named.reward):
        known = named.pair * n_states + named.next_state
        place = np.searchsorted(known, keys).clip(max=len(known) - 1)
        reward = np.where(known[place] == keys, named.reward[place], np.nan)
        terminated = named.terminated[place]
    if (unpaid := ~np.isfinite(reward)).any():
        first = int(unpaid.argmax())
        raise ValueError(
            f"The intervals let {mdp._labels.of_pair(pair[first])} lead to state "
            f"{mdp.states[state[first]]!r}. P lacks that outcome, and it has no reward. Give it "
            "one in from_arrays, or in a table's row of probability 0, or make its upper limit 0."
        )
    start = np.searchsorted(pair, np.arange(mdp.allowed.size + 1))
    return Outcomes(start, np.ones(len(keys)), state.astype(np.int32), reward, terminated)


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
    search: Search, pair: int, future: np.ndarray, scratch: np.ndarray, taken: np.ndarray
) -> tuple[float, int]:
    """Start from the lower limits, and hand the rest to the worst outcomes first.

    Leaves the listed outcomes' probabilities in `scratch[0]`, and rows of a key and a probability
    for the unlisted ones in `taken`, if it has room. Returns the value, and how many those are.
    """
    limits, step = search.limits, search.limits.outcomes
    q, v, first = scratch[0], scratch[1], step.start[pair]
    n = gather(step, pair, future, q, v)
    _rank(search.ranks, first, n, v)
    left, value = 1.0, 0.0
    for i in range(n):
        q[i] = limits.lower[first + i]
        left -= q[i]
        value += q[i] * v[i]

    place = count = 0
    for turn in range(n + 1):
        i = search.ranks[first + min(turn, n - 1)]
        listed = v[i] if turn < n else math.inf
        while place < len(search.keys) and left > 0:
            unlisted = limits.unlisted_reward[pair] + search.onward[place]
            if unlisted >= listed or not limits.unlisted_upper[pair]:
                break
            if not _is_listed(step, pair, search.keys[place]):
                mass = min(left, limits.unlisted_upper[pair])
                left -= mass
                value += mass * unlisted
                if count < len(taken):
                    taken[count, 0] = search.keys[place]
                    taken[count, 1] = mass
                count += 1
            place += 1
        if turn < n:
            mass = max(min(left, limits.upper[first + i] - q[i]), 0.0)
            q[i] += mass
            left -= mass
            value += mass * listed
    return value, count


@kernel(inline="always")
def _worst_value(
    step: Outcomes, search: Search, pair: int, future: np.ndarray, scratch: np.ndarray
) -> float:
    return _solve(search, pair, future, scratch, scratch[:0])[0]


@kernel()
def _back_up(search: Search, sweep: BackupPass) -> None:
    back_up(_worst_value, search.limits.outcomes, search, sweep)


@kernel(inline="always")
def _short_rows_value(
    step: Outcomes, limits: Limits, pair: int, future: np.ndarray, scratch: np.ndarray
) -> float:
    """As `_solve`. Comparing every two outcomes has no branches, and beats sorting a few."""
    lower, upper, room, v = limits.lower, limits.upper, scratch[0], scratch[1]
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
def _back_up_short_rows(limits: Limits, sweep: BackupPass) -> None:
    back_up(_short_rows_value, limits.outcomes, limits, sweep)


@kernel()
def _worst_probabilities(
    search: Search,
    future: np.ndarray,
    listed: np.ndarray,
    start: np.ndarray,
    taken: np.ndarray,
    scratch: np.ndarray,
) -> None:
    step = search.limits.outcomes
    for pair in range(len(start) - 1):
        first, n, count = step.start[pair], step.start[pair + 1] - step.start[pair], 0
        if n > 0:
            _, count = _solve(search, pair, future, scratch, taken[start[pair] :])
            for i in range(n):
                listed[first + i] = scratch[0, i]
        start[pair + 1] = start[pair] + count
