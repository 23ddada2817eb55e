"""The adversary that calls `Uncertainty.worst_case`: for a subclass, and for Wasserstein balls."""

import copy
from collections.abc import Iterator
from functools import partial

import numpy as np

from robust_gym.tabular.model.mdp import TabularMDP
from robust_gym.tabular.model.outcomes import Outcomes, joined
from robust_gym.tabular.planner.backup import BackUp, BackupPass
from robust_gym.tabular.planner.support import rewards_of_every_state, worst_added
from robust_gym.uncertainty.rows import TIE
from robust_gym.uncertainty.sets import SUM_TOLERANCE, Uncertainty

BATCH_ENTRIES = 250_000  # in one call's dense rows
AGREEMENT = 1e-4  # of a value with q.v, as a share of the values' size; wide enough for a solver


class WithinAnySet:
    width = 0

    def __init__(self, mdp: TabularMDP, uncertainty: Uncertainty) -> None:
        uncertainty._check_sizes(mdp.n_states, mdp.n_actions)
        self.mdp, self.ball = mdp, uncertainty
        self.is_idle = uncertainty._needs_chance and mdp._most_outcomes == 1

    def prepare(self, h: int, future: np.ndarray, weights: np.ndarray | None) -> BackUp:
        """All the solving happens here, so that a user's code runs on one thread."""
        step = self.mdp._at(h)
        wanted = step.sizes > 0
        if weights is not None:
            wanted &= weights.ravel() > 0
        pairs = np.flatnonzero(wanted)
        q = np.full(len(wanted), -np.inf)
        if self.ball.by_state:
            for batch, p, v, _ in self._dense_rows(h, future, pairs):
                q[batch], _ = worst_rows(self.ball, batch, p, v)
        else:
            floor = worst_added(self.mdp, h, future).value if self.ball._is_full else None
            values, _, _ = worst_of_listed(self.ball, step, future, floor, pairs)
            q[pairs] = values[pairs]
        return partial(_choose, q.reshape(self.mdp.allowed.shape))

    def worst_step(self, h: int, future: np.ndarray, weights: np.ndarray | None) -> Outcomes:
        step = self.mdp._at(h)
        pairs = np.flatnonzero(step.sizes)
        if self.ball.by_state:
            return self._worst_step_by_state(h, future, pairs)
        added = worst_added(self.mdp, h, future) if self.ball._is_full else None
        floor = added.value if added else None
        _, listed, extra = worst_of_listed(self.ball, step, future, floor, pairs)
        return joined(step._replace(probability=listed), added.outcomes(extra) if added else None)

    def _dense_rows(
        self, h: int, future: np.ndarray, pairs: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
        """Batches of pairs, each with its `p`, `v` and rewards by next state, `(pairs, S)`."""
        onward = np.where(self.mdp._terminal, 0.0, future)
        for batch, p, v in rows_by_state(self.mdp._at(h), future, pairs):
            rewards = rewards_of_every_state(self.mdp, h, batch)
            yield batch, p, np.where(p > 0, v, rewards + onward), rewards

    def _worst_step_by_state(self, h: int, future: np.ndarray, pairs: np.ndarray) -> Outcomes:
        """Outcomes that share a next state keep their proportions."""
        step = self.mdp._at(h)
        listed, new = np.zeros_like(step.probability), []
        for batch, p, v, rewards in self._dense_rows(h, future, pairs):
            _, q = worst_rows(self.ball, batch, p, v)
            rows, outcomes = _outcomes_of(step, batch)
            cells = rows, step.next_state[outcomes]
            listed[outcomes] = step.probability[outcomes] * q[cells] / p[cells]
            rows, states = np.nonzero((q > 0) & (p == 0))
            new.append((batch[rows], q[rows, states], states, rewards[rows, states]))
        pair, probability, state, reward = map(np.concatenate, zip(*new, strict=True))
        start = np.searchsorted(pair, np.arange(len(step.start)))
        ends = self.mdp._terminal[state]
        extra = Outcomes(start, probability, state.astype(np.int32), reward, ends)
        return joined(step._replace(probability=listed), extra)


def worst_of_listed(
    ball: Uncertainty,
    step: Outcomes,
    future: np.ndarray,
    floor: np.ndarray | None,
    pairs: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Solve `pairs`, each as a row of its own outcomes and then, if there is one, its `floor`.

    Returns each pair's value, each outcome's probability, and each pair's probability of its
    floor. All three are 0 for the other pairs.
    """
    sizes, worth = step.sizes, step.values(future)
    values, listed, added = np.zeros(len(sizes)), np.zeros(len(worth)), np.zeros(len(sizes))
    for size in np.unique(sizes[pairs]):  # rows of one length go together, and need no padding
        batch = pairs[sizes[pairs] == size]
        outcomes = step.start[batch, None] + np.arange(size)
        p, v = step.probability[outcomes], worth[outcomes]
        if floor is not None:
            p, v = np.column_stack([p, np.zeros(len(p))]), np.column_stack([v, floor[batch]])
        values[batch], q = worst_rows(ball, batch, p, v)
        listed[outcomes], added[batch] = q[:, :size], q[:, size:].sum(axis=1)
    return values, listed, added


def rows_by_state(
    step: Outcomes, future: np.ndarray, pairs: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Batches of `pairs`, with the chance of each next state and its mean value, `(pairs, S)`.

    The value is 0 where the chance is.
    """
    n_states, worth = len(future), step.values(future)
    size = max(BATCH_ENTRIES // n_states, 1)
    for first in range(0, len(pairs), size):
        batch = pairs[first : first + size]
        rows, outcomes = _outcomes_of(step, batch)
        cells, chances = rows * n_states + step.next_state[outcomes], step.probability[outcomes]
        p = np.bincount(cells, chances, len(batch) * n_states)
        v = np.bincount(cells, chances / p[cells] * worth[outcomes], len(p))
        yield batch, p.reshape(-1, n_states), v.reshape(-1, n_states)


def _outcomes_of(step: Outcomes, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each outcome of these pairs: its pair's place among them, and its index in `step`."""
    sizes = step.start[pairs + 1] - step.start[pairs]
    rows = np.repeat(np.arange(len(pairs)), sizes)
    before = sizes.cumsum() - sizes
    return rows, np.arange(len(rows)) + (step.start[pairs] - before)[rows]


def _choose(q: np.ndarray, sweep: BackupPass) -> None:
    """As `back_up`, from values that are known. Tied actions go to the lowest index."""
    states = slice(sweep.first, sweep.last)
    values = np.where(sweep.wanted[states], q[states], -np.inf)
    best = values.max(axis=1, keepdims=True)
    sweep.best[states] = best[:, 0]
    sweep.policy[states] = (values >= best - TIE * abs(best)).argmax(axis=1)
    if len(sweep.q):
        sweep.q[states] = values


def worst_rows(
    ball: Uncertainty, pairs: np.ndarray, p: np.ndarray, v: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The value and the distribution that `ball` picks for each row of `p` and `v`, `(rows, n)`.

    `pairs` holds each row's index into the flat radii or penalties, where those are an array.
    """
    if ball.takes_batches:
        values, q = _ask(_for_pairs(ball, pairs), p, v)
    else:
        rows = zip(pairs, p, v, strict=True)
        answers = [_ask(_for_pairs(ball, pair), row_p, row_v) for pair, row_p, row_v in rows]
        values, q = (np.array(column) for column in zip(*answers, strict=True))
    _check(ball, p, v, values, q)
    return values, q.clip(min=0)


def _for_pairs(ball: Uncertainty, pairs: np.ndarray) -> Uncertainty:
    name, level = ball._level
    if not isinstance(level, np.ndarray):
        return ball
    narrowed = copy.copy(ball)
    object.__setattr__(narrowed, name, level.ravel()[pairs])
    return narrowed


def _ask(ball: Uncertainty, p: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    answer = ball.worst_case(p.copy(), v.copy())  # which it may write in
    if isinstance(answer, tuple | list) and len(answer) == 2:
        value, q = np.asarray(answer[0], float), np.asarray(answer[1], float)
        if (value.shape, q.shape) == (p.shape[:-1], p.shape):
            return value, q
    raise ValueError(
        f"{type(ball).__name__}.worst_case must return (value, q), where q is a distribution of "
        f"p's shape, {p.shape}, and value has the shape {p.shape[:-1]}. It returned {answer!r}"
    )


def _check(
    ball: Uncertainty, p: np.ndarray, v: np.ndarray, values: np.ndarray, q: np.ndarray
) -> None:
    is_distribution = (q.min(axis=1) >= -SUM_TOLERANCE) & (abs(q.sum(axis=1) - 1) <= SUM_TOLERANCE)
    paid = values - np.einsum("ij,ij->i", q, v)
    tolerance = AGREEMENT * abs(v).max(axis=1) + 1e-8
    faults = {
        "a q that is no distribution: it must have no negative entry, and sum to 1": (
            ~is_distribution
        ),
        "a value that is not finite": ~np.isfinite(values),
        "a value below q.v": paid < -tolerance,
        "a value above q.v, which only a set with a penalty may do": (
            (paid > tolerance) & (ball.penalty is None)
        ),
    }
    for fault, rows in faults.items():
        if rows.any():
            row = rows.argmax()
            raise ValueError(
                f"{type(ball).__name__}.worst_case returned {fault}. For p={p[row]} and "
                f"v={v[row]}, it gave the value {values[row]:g} and q={q[row]}."
            )
