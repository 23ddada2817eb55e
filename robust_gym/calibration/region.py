"""The values that a log allows: an ellipsoid, cut by the parameters' bounds."""

import numpy as np
from scipy.optimize import lsq_linear, minimize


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
