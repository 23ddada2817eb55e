"""The public description of an adversary."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from robust_gym.core.checks import check_choice
from robust_gym.uncertainty import rows, wasserstein

SUPPORTS = ("nominal", "full")
WASSERSTEIN = "wasserstein"
IDLE_BALL = (
    "This uncertainty changes nothing: the dynamics are deterministic, and with nominal support "
    'probability moves only among outcomes that can happen. Use divergence="tv" with '
    'support="full".'
)
SUM_TOLERANCE = 1e-5  # wide enough for probabilities that were kept as float32


class Rule(NamedTuple):
    """An `Uncertainty` without its level, as kernels take it."""

    divergence: int
    priced: bool
    full: bool


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """How far an adversary may move a distribution `p`. Give a `radius` or a `penalty`.

    For a set of your own, subclass it and override `worst_case`. The planner and `ORBIT` call that
    with the outcomes of one state and action, and check what it returns.

    Args:
        divergence: `"tv"` (half the L1 distance), `"kl"` or `"chi2"`, always as `D(q || p)`; or
            `"wasserstein"`, the least cost of moving `p` to `q`.
        radius: The adversary picks any `q` with `D <= radius`. Any size from 0 up; in a plan, also
            one per state and action, as an `(S, A)` array.
        penalty: The adversary picks any `q`, and pays `penalty * D`. Positive; likewise an array.
        support: `"nominal"`: probability moves only among outcomes that can happen. `"full"`: also
            to any other. Wasserstein is full by default, and TV can be.
        rectangular: `"sa"`: each state and action has the whole radius. `"s"`, for a TV radius:
            a state's actions share it, so the best plan may act at random. An array is `(S,)`.
        distance: For Wasserstein, `(S, S)`: the cost of moving probability from one next state to
            another. Infinity forbids a move.
    """

    divergence: str = "tv"
    radius: Any = None
    penalty: Any = None
    support: str | None = None
    rectangular: str = "sa"
    distance: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        check_choice("divergence", self.divergence, (*rows.DIVERGENCES, WASSERSTEIN))
        if self.divergence == WASSERSTEIN:
            object.__setattr__(self, "distance", wasserstein.checked_distance(self.distance))
        elif self.distance is not None and not self._is_own:
            raise ValueError(f"distance needs divergence='wasserstein', got {self.divergence!r}")
        self._check_support()
        self._check_level()
        if check_choice("rectangular", self.rectangular, ("sa", "s")) == "s":
            is_tv_radius = self.divergence == "tv" and self.penalty is None and not self._is_own
            if not is_tv_radius:
                raise ValueError(f"rectangular='s' needs our own TV ball with a radius, got {self}")

    def _check_support(self) -> None:
        if self.support is None:
            object.__setattr__(self, "support", "nominal" if self.distance is None else "full")
        check_choice("support", self.support, SUPPORTS)
        if self._is_full and self.divergence in ("kl", "chi2"):
            raise ValueError(
                f"support='full' needs divergence='tv': under {self.divergence!r}, an outcome that "
                "cannot happen is infinitely far away. Use support='nominal'."
            )

    def _check_level(self) -> None:
        name, given = self._level
        if given is None and self._is_own:  # it may have sizes of its own
            return
        if (self.radius is None) == (self.penalty is None):
            raise ValueError(
                f"Give one of radius and penalty, got radius={self.radius}, penalty={self.penalty}"
            )
        level, is_priced = np.asarray(given), name == "penalty"
        if level.dtype.kind not in "fiu" or not (level > 0 if is_priced else level >= 0).all():
            allowed = "positive" if is_priced else "0 or more"
            raise ValueError(f"{name} must be {allowed}, got {given!r}")
        object.__setattr__(self, name, level.astype(float) if level.ndim else float(level))

    def _check_sizes(self, n_states: int, n_actions: int) -> None:
        """Refuse arrays that were made for another problem."""
        self._levels((n_states, n_actions))
        if self.distance is not None:
            self._check_distance(n_states)

    def _check_distance(self, n_states: int) -> None:
        if np.shape(self.distance) != (n_states, n_states):
            raise ValueError(
                f"distance must have a row and a column for each of the {n_states} next states, "
                f"got the shape {np.shape(self.distance)}"
            )

    @property
    def takes_batches(self) -> bool:
        """Set it to True in a subclass whose `worst_case` takes `(rows, n)`, which is faster."""
        return not self._is_own

    @property
    def by_state(self) -> bool:
        """Does a plan give `worst_case` an entry for every next state, and not for each outcome?

        It does if there is a `distance`. A subclass can set it to True.
        """
        return self.distance is not None

    @property
    def _is_own(self) -> bool:
        return type(self).worst_case is not Uncertainty.worst_case

    @property
    def _has_kernel(self) -> bool:
        """Can a planner call `rows.worst_case` in its place?"""
        return not (self._is_own or self.by_state)

    @property
    def _needs_chance(self) -> bool:
        """Is it meant to change the dynamics, though it cannot change deterministic ones?"""
        _, level = self._level
        leaves_support = self._is_full or (self.by_state and self._is_own)
        return not leaves_support and (level is None or bool(np.any(level)))

    @property
    def _is_full(self) -> bool:
        return self.support == "full"

    @property
    def _level(self) -> tuple[str, Any]:
        return ("radius", self.radius) if self.penalty is None else ("penalty", self.penalty)

    @property
    def _rule(self) -> Rule:
        divergence = rows.DIVERGENCES.index(self.divergence)
        return Rule(divergence, self.penalty is not None, self._is_full)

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
        levels = self._levels(tuple(batch))
        if self.divergence == WASSERSTEIN:
            self._check_distance(n)
            solver = wasserstein.within_radius if self.penalty is None else wasserstein.at_price
            values, q = solver(self.distance, self._is_full, levels, p, v)
        else:
            values, q = np.empty(len(p)), np.zeros(p.shape)
            ties, scratch = rows.TIE * np.ptp(v, axis=1), (np.empty((3, n)), np.empty(n, np.int64))
            rows.worst_cases(*self._rule, levels, p, v, ties, values, q, *scratch)
        return values.reshape(batch)[()], q.reshape(shape)


@lru_cache(maxsize=8)
def full_tv_ball(radius: float) -> Uncertainty:
    """The papers' TV ball. A radius gives the same object again."""
    return Uncertainty(radius=radius, support="full")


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
