"""Asking an `Uncertainty`'s own `worst_case` about many rows, and checking what it answers."""

import copy

import numpy as np

from robust_gym.uncertainty.sets import SUM_TOLERANCE, Uncertainty

AGREEMENT = 1e-4  # as a share of the values' size; wide enough for a numerical solver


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
