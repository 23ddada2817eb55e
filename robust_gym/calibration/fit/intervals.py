"""How far each fitted value may be from the truth.

Two things move a fit. Chance is measured by leaving out one window at a time. Bias, from effects
that the model lacks, does not shrink with a longer log, and is allowed for by `solver.doubt`.
Both let all the parameters move together, so a range holds whatever the others really are.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear, minimize
from scipy.special import chdtri, stdtrit  # scipy.stats would delay a refusal by its import

from robust_gym.calibration.fit.solver import Solution, leeway
from robust_gym.calibration.fit.unknowns import Unknown
from robust_gym.parameters.spans import Ends

CONFIDENCE = 0.95
NIL = 0.005  # of a usual range; the solver stops this near to a bound, and never on it
NARROW = 0.5  # of the usual range
# Two effects that differ by less than this share of their size count as one. It is about the share
# of a real robot's motion that no model of this kind explains.
_ALIKE = 0.15
_LEAST_SHARE = 0.02  # of a value or its usual range; an effect that it absorbs leaves no error


class Finding(NamedTuple):
    """What one fit says of one unknown."""

    unknown: Unknown
    value: float
    ends: Ends  # within the bounds
    determined: bool  # the log says clearly more than the usual range does
    is_refuted: bool  # its range leaves out its nominal value
    is_stuck: bool  # at one of its bounds, so its value says only which way it went
    shows_alone: bool  # it would be determined if all the others were known


class Story(NamedTuple):
    """One fit, and how sure it is."""

    solution: Solution
    findings: dict[str, Finding]  # by name, in the order of the unknowns
    correlation: np.ndarray  # of their errors, (unknowns, unknowns)


class Region:
    """The points within `bounds` whose misfit is at most 1 above the least.

    The misfit of `x` is `(x - centre)' inv(shape) (x - centre)`. Far from any bound, the region
    reaches `sqrt(shape[i, i])` to each side of the centre.

    Args:
        centre: `(n,)`. It may lie outside the bounds.
        shape: `(n, n)`, positive definite.
        bounds: Low and high, `(n, 2)`; either may be infinite.
    """

    def __init__(self, centre: np.ndarray, shape: np.ndarray, bounds: np.ndarray) -> None:
        self._centre, self._half = centre, np.sqrt(shape.diagonal())
        self._root = np.linalg.cholesky(shape / np.outer(self._half, self._half))
        self._whiten = np.linalg.inv(self._root)
        self._low, self._high = (bounds.T - centre) / self._half
        self._best = self._least(np.zeros(len(centre), bool), centre)
        self._floor = self._misfit(self._best)

    def excess(self, fixed: np.ndarray, values: np.ndarray) -> float:
        """How much the misfit must rise if those that are `fixed` take their `values`."""
        return self._misfit(self._least(fixed, values)) - self._floor

    def ends(self) -> np.ndarray:
        """Each parameter's least and greatest value, `(n, 2)`."""
        reach = [[-self._furthest(-row), self._furthest(row)] for row in self._root]
        reach = np.clip(np.transpose(reach), self._low, self._high)
        return (self._centre + reach * self._half).T

    def _misfit(self, point: np.ndarray) -> float:
        return float(np.sum((self._whiten @ point) ** 2))

    def _least(self, fixed: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The best point, counted from the centre in half widths."""
        point, free = np.where(fixed, (values - self._centre) / self._half, 0), ~fixed
        if free.any():
            bounds = self._low[free], self._high[free]
            point[free] = lsq_linear(self._whiten[:, free], -self._whiten @ point, bounds, "bvls").x
        return point

    def _furthest(self, direction: np.ndarray) -> float:
        """Along a unit vector, in the coordinates in which the ellipsoid is a ball."""
        sides = np.vstack([self._root, -self._root])
        limits = np.concatenate([self._low, -self._high])
        sides, limits = sides[np.isfinite(limits)], limits[np.isfinite(limits)]
        squared_radius = self._floor + 1
        inside = {
            "type": "ineq",
            "fun": lambda at: np.append(sides @ at - limits, squared_radius - at @ at),
            "jac": lambda at: np.vstack([sides, -2 * at]),
        }
        start = self._whiten @ self._best
        best = minimize(
            lambda at: (-direction @ at, -direction),
            start,
            jac=True,
            method="SLSQP",
            constraints=inside,
        )
        # The disc that the bounds leave is no wider than this, should the solver give up.
        return float(-best.fun if best.success else direction @ start + 1)


def story_of(solution: Solution) -> Story:
    unknowns, values = solution.unknowns, solution.values
    nominal = np.array([one.nominal for one in unknowns])
    widths = np.array([one.width for one in unknowns])
    # From here on, parameters are in units of their leeway, and errors in units of their doubt.
    reach, noise = leeway(unknowns, values), solution.doubt
    errors = solution.errors.reshape(len(solution.errors), -1) / noise
    slopes = solution.slopes.reshape(*errors.shape, -1) * (reach / noise)
    curvatures = slopes.transpose(0, 2, 1) @ slopes
    gradients = np.einsum("wsp,ws->wp", slopes, errors)

    step, chance = jackknife(curvatures, gradients, (values - nominal) / reach)
    curvature = curvatures.sum(axis=0)
    bias = np.linalg.inv(_distinct(curvature) + np.eye(len(values)))
    spread = np.sqrt(bias.diagonal())
    least = _LEAST_SHARE * np.maximum(widths, values)
    shape = (chance + bias) * np.outer(reach, reach) + np.diag(least**2)
    bounds = np.array([one.bounds for one in unknowns])
    region = Region(values + step * reach, shape, bounds)
    ends = np.sort(np.column_stack([region.ends(), values]))[:, [0, -1]]
    unbounded = 2 * np.sqrt(shape.diagonal())  # a range that only bounds keep narrow is not narrow
    is_narrow = unbounded <= np.maximum(NARROW * widths, abs(values - nominal))
    alone = unbounded / (spread * np.sqrt(curvature.diagonal() + 1))
    slack = 1e-3 * widths  # an end that rests on a bound is not exactly on it
    is_refuted = (nominal < ends[:, 0] - slack) | (nominal > ends[:, 1] + slack)
    determined = _determined(solution, region, is_refuted, is_narrow)

    # One is stuck on a bound, unless the model's value is there too and the log asks for no more.
    is_on = abs(values - bounds.T) < NIL * widths
    is_pressed = (values + step * reach - bounds.T) * [[-1], [1]] > unbounded / 2
    is_stuck = (is_on & (is_pressed | (nominal != bounds.T))).any(axis=0)
    ends = np.clip(ends, bounds[:, :1], bounds[:, 1:])
    columns = values, ends, determined, is_refuted, is_stuck, alone <= NARROW * widths
    rows = map(Finding, unknowns, *(column.tolist() for column in columns))
    findings = {each.unknown.name: each for each in rows}
    return Story(solution, findings, correlation=bias / np.outer(spread, spread))


def _determined(
    solution: Solution, region: Region, is_refuted: np.ndarray, is_narrow: np.ndarray
) -> np.ndarray:
    """Those with a narrow range, and then as many more as it takes for the rest to be nominal."""
    unknowns = solution.unknowns
    nominal = np.array([one.nominal for one in unknowns])
    usual_low, usual_high = np.transpose([one.usual for one in unknowns])
    is_unusual = (solution.values < usual_low) | (solution.values > usual_high)
    is_open = ~(is_narrow | (is_unusual & is_refuted))

    # The log may fix a sum, such as the lag from damping and latency, and neither of its terms.
    # One of them must then carry it, or the fitted model would not follow the log.
    can_carry = is_refuted | np.array([one.is_guess for one in unknowns])
    while (is_open & can_carry).any() and region.excess(is_open, nominal) > _bearable(is_open):
        choices = [
            is_open & (np.arange(len(unknowns)) != i) for i in np.flatnonzero(is_open & can_carry)
        ]
        is_open = min(choices, key=lambda fixed: region.excess(fixed, nominal))
    return ~is_open


def _bearable(fixed: np.ndarray) -> float:
    """The rise in misfit that chance explains, when this many parameters are fixed rightly."""
    return float(chdtri(fixed.sum(), 1 - CONFIDENCE) / chdtri(1, 1 - CONFIDENCE))


def jackknife(
    curvatures: np.ndarray, gradients: np.ndarray, offset: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The Gauss-Newton step that is left to take, and the covariance times Student's t, squared.

    Args:
        curvatures: J'J of each window, `(windows, n, n)`, in the order of the log.
        gradients: J'r of each, `(windows, n)`.
        offset: From nominal, toward which a pull of unit strength acts, `(n,)`.
    """
    count = len(gradients)
    curvature = curvatures.sum(axis=0) + np.eye(len(offset))
    gradient = gradients.sum(axis=0) + offset
    without = -np.linalg.solve(curvature - curvatures, (gradient - gradients)[..., None])[..., 0]
    swings = without - without.mean(axis=0)
    scatter = swings.T @ swings
    neighbours = np.maximum((swings[1:] * swings[:-1]).sum(axis=0), 0)
    widening = np.sqrt(1 + 2 * neighbours / (scatter.diagonal() + 1e-300))
    covariance = (count - 1) / count * scatter * np.outer(widening, widening)
    student = stdtrit(count - 1, (1 + CONFIDENCE) / 2)
    return -np.linalg.solve(curvature, gradient), student**2 * covariance


def _distinct(curvature: np.ndarray) -> np.ndarray:
    """Without those differences between parameters that a model's flaws could make up."""
    sizes = np.sqrt(curvature.diagonal()) + 1e-12
    strengths, axes = np.linalg.eigh(curvature / np.outer(sizes, sizes))
    return (axes * np.maximum(strengths - _ALIKE**2, 0)) @ axes.T * np.outer(sizes, sizes)
