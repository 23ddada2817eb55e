"""Finding the rows that record a reset, and no step of the world.

A vector env resets by itself, in one of two ways. Gymnasium's spends the next call on it, which
adds a row that pays 0 and leads from the last state to the next start. SB3's does it in the same
call, so the last row's next state is the next start.
"""

from typing import NamedTuple, Self

import numpy as np

NEARLY_ALL = 0.9  # of the ends, so that logs of several runs may be joined
LONGEST_LIMIT = 10_000  # steps, of a time limit that no column marks
EVIDENCE = 16.0  # nats against luck: one chance in a thousand, over that many limits


class Rows(NamedTuple):
    """One entry for each row, with each env's rows together and in the order of time."""

    state: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_state: np.ndarray
    opens: np.ndarray  # is its env's first

    def at(self, places: np.ndarray) -> Self:
        return type(self)(*(column[places] for column in self))

    @property
    def follows(self) -> np.ndarray:
        """Starts where the row before it ended."""
        return ~self.opens & (self.state == np.roll(self.next_state, 1))


def after(flags: np.ndarray) -> np.ndarray:
    return np.r_[False, flags[:-1]]


def before(flags: np.ndarray) -> np.ndarray:
    return np.r_[flags[1:], False]


def positions(begins: np.ndarray) -> np.ndarray:
    """How many rows have passed since the last one that is flagged."""
    row = np.arange(len(begins))
    return row - np.maximum.accumulate(np.where(begins, row, 0))


def added_rows(rows: Rows, ended: np.ndarray) -> tuple[np.ndarray, bool]:
    """The rows that a next-step reset added, and whether they might be first steps instead."""
    nothing = np.zeros(len(ended), bool)
    next_up = after(ended) & ~rows.opens
    suspects = next_up & rows.follows & ~ended
    if not _nearly_all(suspects & (rows.reward == 0), next_up):
        return nothing, False
    step = _pairs(rows) * (rows.next_state.max() + 1) + rows.next_state
    real = ~suspects & ~ended
    pays_elsewhere = np.setdiff1d(step[real], step[real & (rows.reward == 0)])
    starts = rows.state[rows.opens]
    leave_a_start = np.isin(rows.state[suspects], starts)
    if np.isin(step[suspects], pays_elsewhere).any() or not leave_a_start.any():
        return suspects, False
    if np.isin(rows.next_state[suspects], starts).all():
        return suspects, bool(leave_a_start.all())
    if leave_a_start.all():  # first steps that happen to pay 0
        return nothing, False
    return suspects, True


def overwritten_rows(rows: Rows, cut: np.ndarray, position: np.ndarray) -> np.ndarray:
    """The rows at which episodes were `cut` short, if their next state is the next start."""
    cut = cut & before(~rows.opens) & (position > 0)
    if not _nearly_all(cut & before(rows.follows), cut):
        return np.zeros(len(cut), bool)
    limits = np.unique(position[cut])
    # Keeping the rows that truly ended at the limit would make ending look likelier than it is.
    return position == limits[0] if len(limits) == 1 else cut


def unmarked_resets(rows: Rows, begins: np.ndarray) -> np.ndarray:
    """The resets at a time limit that no column marks.

    They come at a fixed period, and all pay 0 or all lead to a start, far beyond what luck allows.
    """
    position, pair = positions(begins), _pairs(rows)
    signs = rows.reward == 0, np.isin(rows.next_state, rows.state[begins])
    _, period = max(_likeliest_period(sign, pair, position) for sign in signs)
    if not period:
        return np.zeros(len(begins), bool)
    found = position % period == period - 1
    repeats = all(np.array_equal(column[period:], column[:-period]) for column in rows[:4])
    if repeats and all(sign[found].all() for sign in signs):
        raise ValueError(
            f"The log repeats every {period} rows, and the last of them looks like a reset. Add a "
            "column 'truncated' that marks each time limit, and is all false if there is none."
        )
    return found & (not repeats)  # a block that was only copied is evidence of nothing


def _likeliest_period(
    sign: np.ndarray, pair: np.ndarray, position: np.ndarray
) -> tuple[float, int]:
    """The evidence, and the period at whose end every row has `sign`; or 0 if there is none."""
    usual = np.bincount(pair, sign)[pair] / np.bincount(pair)[pair]
    surprise = np.bincount(position, -np.log(np.where(sign, usual, 1)))
    always = np.bincount(position, ~sign) == 0
    best = EVIDENCE, 0
    for last in np.flatnonzero(always[:LONGEST_LIMIT]).tolist():
        if last and always[last :: last + 1].all():
            best = max(best, (surprise[last :: last + 1].sum(), last + 1))
    return best


def _pairs(rows: Rows) -> np.ndarray:
    return rows.state * (rows.action.max() + 1) + rows.action


def _nearly_all(some: np.ndarray, among: np.ndarray) -> bool:
    return bool(some.any() and some.sum() >= NEARLY_ALL * among.sum())
