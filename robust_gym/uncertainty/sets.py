"""The public description of an adversary."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from robust_gym._checks import check_choice
from robust_gym.uncertainty import rows

SUPPORTS = ("nominal", "full")
SUM_TOLERANCE = 1e-5  # wide enough for probabilities that were kept as float32


class Rule(NamedTuple):
    """An `Uncertainty` without its level, as kernels take it."""

    divergence: int
    priced: bool
    full: bool


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """How far an adversary may move a distribution `p`. Give a `radius` or a `penalty`.

    Args:
        divergence: `"tv"` (half the L1 distance), `"kl"` or `"chi2"`, always as `D(q || p)`.
        radius: The adversary picks any `q` with `D <= radius`. Any size from 0 up; in a plan, also
            one per state and action, as an `(S, A)` array.
        penalty: The adversary picks any `q`, and pays `penalty * D`. Positive; likewise an array.
        support: `"nominal"`: probability moves only among outcomes that can happen. `"full"`, for
            TV only: also to any other.
    """

    divergence: str = "tv"
    radius: Any = None
    penalty: Any = None
    support: str = "nominal"

    def __post_init__(self) -> None:
        check_choice("divergence", self.divergence, rows.DIVERGENCES)
        check_choice("support", self.support, SUPPORTS)
        if (self.radius is None) == (self.penalty is None):
            raise ValueError(
                f"Give one of radius and penalty, got radius={self.radius}, penalty={self.penalty}"
            )
        if self.support == "full" and self.divergence != "tv":
            raise ValueError(
                f"support='full' needs divergence='tv': under {self.divergence!r}, an outcome that "
                "cannot happen is infinitely far away. Use support='nominal'."
            )
        name, given = self._level
        level = np.asarray(given)
        if (
            level.dtype.kind not in "fiu"
            or not (level > 0 if self._rule.priced else level >= 0).all()
        ):
            allowed = "positive" if self._rule.priced else "0 or more"
            raise ValueError(f"{name} must be {allowed}, got {given!r}")
        object.__setattr__(self, name, level.astype(float) if level.ndim else float(level))

    @property
    def _level(self) -> tuple[str, Any]:
        return ("radius", self.radius) if self.penalty is None else ("penalty", self.penalty)

    @property
    def _rule(self) -> Rule:
        divergence = rows.DIVERGENCES.index(self.divergence)
        return Rule(divergence, self.penalty is not None, self.support == "full")

    def _levels(self, shape: tuple[int, ...]) -> np.ndarray:
        """The radius or penalty of each row, flat."""
        name, level = self._level
        if np.shape(level) not in ((), shape):
            raise ValueError(
                f"{name} must be a number or have the shape {shape}, got {level.shape}"
            )
        return np.full(shape, level).ravel()

    def worst_case(self, p: ArrayLike, v: ArrayLike) -> tuple[Any, np.ndarray]:
        """The lowest `q.v` that the adversary can reach, any penalty included, and that `q`.

        Outcomes lie along the last axis of `p` and `v`; leading axes broadcast.
        """
        p, v = np.asarray(p, float), np.asarray(v, float)
        if not p.ndim or p.shape[-1:] != v.shape[-1:]:
            raise ValueError(f"p and v must share their last axis, got {p.shape} and {v.shape}")
        if not np.isfinite(v).all():
            raise ValueError("v must be finite, but has NaN or infinite entries")
        *batch, n = shape = np.broadcast_shapes(p.shape, v.shape)
        p = np.broadcast_to(distributions("p", p), shape).reshape(-1, n).copy()
        v = np.broadcast_to(v, shape).reshape(-1, n).copy()
        values, q = np.empty(len(p)), np.zeros(p.shape)
        given = self._levels(tuple(batch)), p, v, rows.TIE * np.ptp(v, axis=1)
        rows.worst_cases(*self._rule, *given, values, q, np.empty((3, n)), np.empty(n, np.int64))
        return values.reshape(batch)[()], q.reshape(shape)


def distributions(name: str, p: ArrayLike) -> np.ndarray:
    """Check the distributions along the last axis, and make each sum to 1 exactly."""
    p = np.atleast_1d(np.asarray(p, float))
    totals = p.sum(axis=-1, keepdims=True)

    def place(row: int) -> str:
        index = np.unravel_index(row, p.shape[:-1])
        return f"{name}{[int(i) for i in index] or ''}"

    check_rows(totals.ravel(), ~(p >= 0).all(axis=-1).ravel(), place)
    return p / totals


def check_rows(totals: np.ndarray, negative: np.ndarray, place: Callable[[int], str]) -> None:
    if negative.any():
        raise ValueError(f"{place(int(negative.argmax()))} has a negative or NaN probability")
    if (wrong := abs(totals - 1) > SUM_TOLERANCE).any():
        row = int(wrong.argmax())
        raise ValueError(f"{place(row)} sums to {totals[row]:.7g}, but must sum to 1")
