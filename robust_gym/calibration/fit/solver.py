"""Bounded least squares on the positions of replayed windows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from robust_gym.calibration.fit.replay import Replayer
from robust_gym.calibration.fit.unknowns import Unknown
from robust_gym.calibration.logs.windows import Windows

# What the model lacks may mimic any parameter. These shares are taken to do so: of the error that
# is left, and of all that there was to explain, since a good mimic leaves no error.
OF_THE_ERROR, OF_THE_WHOLE = 0.1, 0.003
LEAST_ERROR = 1e-4  # rad, RMS; no encoder is trusted further
_STEP = 0.01  # of a finite difference; dry friction makes smaller ones rough
_MOST_TRIALS = 25


@dataclass(frozen=True, eq=False)
class Solution:
    """The best values, and the problem made linear around them.

    Attributes:
        values: `(unknowns,)`.
        errors: rad, `(windows, samples, joints)`.
        slopes: Of `errors` by `values`, `(windows, samples, joints, unknowns)`.
        doubt: As the function gives it.
    """

    unknowns: Sequence[Unknown]
    values: np.ndarray
    errors: np.ndarray
    slopes: np.ndarray
    doubt: float

    @property
    def params(self) -> dict[str, float]:
        return _named(self.unknowns, self.values)


def leeway(unknowns: Sequence[Unknown], values: np.ndarray) -> np.ndarray:
    """How far from nominal each parameter could lie, for all that is known without the log."""
    nominal = np.array([one.nominal for one in unknowns])
    widths = np.array([one.width * (10 if one.is_guess else 1) for one in unknowns])
    return np.hypot(widths, values - nominal)


def doubt(errors: np.ndarray, at_stake: np.ndarray) -> float:
    """A change in the replay with this norm, or less, is no evidence of anything."""
    error = max(float(np.linalg.norm(errors)), LEAST_ERROR * errors.size**0.5)
    return float(np.hypot(OF_THE_ERROR * error, OF_THE_WHOLE * np.linalg.norm(at_stake)))


def solve(
    replayer: Replayer,
    windows: Windows,
    unknowns: Sequence[Unknown],
    start: Mapping[str, float] | None = None,
    bounds: np.ndarray | None = None,
) -> Solution:
    """A slight pull keeps at nominal whatever the log leaves open.

    Args:
        start: The values to search from. Those that it lacks start at nominal.
        bounds: In place of the unknowns' own, `(unknowns, 2)`.
    """
    nominal = np.array([one.nominal for one in unknowns])
    widths = np.array([one.width for one in unknowns])
    low, high = np.transpose([one.bounds for one in unknowns] if bounds is None else bounds)
    margin = 0.05 * np.minimum(widths, high - low)  # the solver is slow to leave a bound
    given = [(start or {}).get(one.name, one.nominal) for one in unknowns]
    first = np.clip(given, low + margin, high - margin)
    errors, at_stake = np.empty(0), windows.at_stake

    # The solver's first step is as long as its start, so it starts at 1, in usual widths.
    def values_at(place: np.ndarray) -> np.ndarray:
        return np.clip(first + (place - 1) * widths, low, high)

    def residuals(place: np.ndarray) -> np.ndarray:
        nonlocal errors
        values = values_at(place)
        errors = replayer.errors(windows, _named(unknowns, values)).ravel()
        pull = doubt(errors, at_stake) * (values - nominal) / leeway(unknowns, values)
        return np.append(errors, pull)

    def jacobian(place: np.ndarray) -> np.ndarray:
        """The solver asks for it where it has just had the residuals."""
        values = values_at(place)
        reach = leeway(unknowns, values)
        pull = doubt(errors, at_stake) * (1 - ((values - nominal) / reach) ** 2) / reach
        steps = np.diag(_STEP * np.maximum(values, widths))
        moved = (replayer.errors(windows, _named(unknowns, values + step)) for step in steps)
        slopes = np.column_stack([each.ravel() - errors for each in moved]) / steps.diagonal()
        return np.vstack([slopes, np.diag(pull)]) * widths

    limits = 1 + (low - first) / widths, 1 + (high - first) / widths
    best = least_squares(
        residuals,
        np.ones(len(unknowns)),
        jacobian,
        limits,
        ftol=2e-3,
        xtol=1e-3,
        gtol=None,
        max_nfev=_MOST_TRIALS,
    )
    count, shape = len(errors), windows.position.shape
    slopes = (best.jac[:count] / widths).reshape(*shape, -1)
    errors = best.fun[:count].reshape(shape)
    return Solution(unknowns, values_at(best.x), errors, slopes, doubt(errors, at_stake))


def _named(unknowns: Sequence[Unknown], values: np.ndarray) -> dict[str, float]:
    return {one.name: float(value) for one, value in zip(unknowns, values, strict=True)}
