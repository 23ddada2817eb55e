"""Lower and upper limits on each probability."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from robust_gym.uncertainty.sets import SUM_TOLERANCE


class Intervals:
    """The adversary picks any distribution `q` with `lower <= q <= upper`.

    In a plan, an outcome that `upper` allows and `P` lacks pays the reward that you gave for it.
    Where several outcomes of a pair share a next state, they share its limits in proportion.

    Args:
        lower: Outcomes lie along the last axis. In a plan it is shaped like `P`: `(S, A, S)`,
            `(H, S, A, S)` or a scipy sparse `(S * A, S)`.
        upper: The same. An illegal pair's row may be all zero.
    """

    def __init__(self, lower: Any, upper: Any) -> None:
        self._lower, self._upper = _as_array(lower), _as_array(upper)
        shape = self._lower.shape
        if not shape or not all(shape) or shape != self._upper.shape:
            raise ValueError(
                f"lower and upper must have one shape, got {shape} and {self._upper.shape}"
            )
        low, high = as_rows(self._lower), as_rows(self._upper)
        least, most = low.sum(axis=1), high.sum(axis=1)
        may_be_empty = (most == 0) & (len(shape) > 1)
        faults = {
            "a limit is NaN or infinite": ~np.isfinite(least + most),
            "a lower limit is negative": (low < 0).sum(axis=1) > 0,
            "a lower limit is above its upper one": (low > high).sum(axis=1) > 0,
            "the lower limits sum to more than 1": least > 1 + SUM_TOLERANCE,
            "the upper limits sum to less than 1": (most < 1 - SUM_TOLERANCE) & ~may_be_empty,
        }
        for fault, rows in faults.items():
            if rows.any():
                index = [int(i) for i in np.unravel_index(rows.argmax(), shape[:-1])]
                place = f" at {index}" if index else ""
                if len(index) == 2:
                    place = " of state {}, action {}".format(*index)
                raise ValueError(f"The intervals{place} hold no distribution: {fault}")

    @property
    def lower(self) -> Any:
        return self._lower

    @property
    def upper(self) -> Any:
        return self._upper

    def worst_case(self, v: ArrayLike) -> tuple[Any, np.ndarray]:
        """The lowest `q.v`, and that `q`. Leading axes broadcast.

        It starts from `lower`, and hands the rest to the worst outcomes first.
        """
        v = np.asarray(v, float)
        lower, upper = (x.toarray() if sparse.issparse(x) else x for x in (self.lower, self.upper))
        if v.shape[-1:] != lower.shape[-1:] or not np.isfinite(v).all():
            raise ValueError(f"v must be finite, and end in the axis of {lower.shape}, got {v!r}")
        if (empty := ~upper.any(axis=-1)).any():
            raise ValueError(f"The intervals at {np.argwhere(empty)[0].tolist()} are all zero")
        lower, room, v = np.broadcast_arrays(lower, np.minimum(upper, 1) - lower, v)
        order = np.argsort(v, axis=-1, kind="stable")
        room = np.take_along_axis(room, order, axis=-1)
        left = 1 - lower.sum(axis=-1, keepdims=True) - (room.cumsum(axis=-1) - room)
        q = np.empty(v.shape)
        np.put_along_axis(q, order, np.clip(left, 0, room), axis=-1)
        q += lower
        q /= q.sum(axis=-1, keepdims=True)
        return (q * v).sum(axis=-1)[()], q

    def __repr__(self) -> str:
        return f"<Intervals of the shape {self._lower.shape}>"


def _as_array(given: Any) -> Any:
    if sparse.issparse(given):
        return sparse.csr_array(given, dtype=float, copy=True)
    return np.array(given, float)


def as_rows(array: Any) -> sparse.csr_array:
    """A sparse copy, with a row for each distribution."""
    if not sparse.issparse(array):
        array = np.reshape(array, (-1, np.shape(array)[-1]))
    rows = sparse.csr_array(array, dtype=float, copy=True)
    rows.sum_duplicates()
    return rows
