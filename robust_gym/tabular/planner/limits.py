"""`Intervals`, lined up with the outcomes of an MDP."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from robust_gym.tabular.model.mdp import TabularMDP
from robust_gym.tabular.model.outcomes import Outcomes, joined
from robust_gym.uncertainty.intervals import Intervals, as_rows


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
    _sure: np.ndarray | None = None  # the best plan's values, once `solve` has found them

    def _worst_start(self, v: np.ndarray) -> np.ndarray:
        """The start distribution, among those left open, under which `v` is lowest."""
        return self._mdp.initial


def limits_of(mdp: TabularMDP, intervals: Intervals) -> list[Limits]:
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
