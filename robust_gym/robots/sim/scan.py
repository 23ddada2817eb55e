"""The height scan: a level grid of points that turns with the robot, and the ground under each."""

import numpy as np

from robust_gym.robots.faults.world import World
from robust_gym.robots.io.description import MOST_SCANNED, Scan
from robust_gym.robots.model.compiled import CompiledRobot
from robust_gym.robots.model.rotations import turned, yaw_of
from robust_gym.robots.sim.physics import Truth
from robust_gym.robots.sim.sensors import Noise

_NOISE_STEPS = 32  # drawn at a time


def grid(scan: Scan | None) -> np.ndarray:
    """Each point's place ahead and to the left, m, and a height of 0, `(points, 3)`."""
    if scan is None:
        return np.zeros((0, 3))
    if scan.size and not (scan.x or scan.y):
        if max(scan.size) / scan.resolution >= MOST_SCANNED:
            raise ValueError(f"observation.scan is past the limit of {MOST_SCANNED} points a side")
        x, y = (np.arange(-side / 2, side / 2 + 1e-9, scan.resolution) for side in scan.size)
    elif scan.x and scan.y and not scan.size:
        x, y = np.array(scan.x), np.array(scan.y)
    else:
        raise ValueError("observation.scan needs either a size, or both x and y")
    fastest = scan.fastest or ("x" if scan.size else "y")
    ahead, left = np.meshgrid(
        x + scan.centre[0], y + scan.centre[1], indexing="xy" if fastest == "x" else "ij"
    )
    return np.column_stack([ahead.ravel(), left.ravel(), np.zeros(ahead.size)])


class Scanner:
    """The scan of each lane, with its faults."""

    def __init__(self, compiled: CompiledRobot, count: int) -> None:
        self._compiled, self._grid = compiled, grid(compiled.description.observation.scan)
        self._noise = Noise(count, np.ones(len(self._grid)), _NOISE_STEPS)
        self._errors = np.zeros((count, 3))  # of the place from which it believes it looks

    def start(self, lane: int, world: World, seed: list[int]) -> None:
        self._noise.start(lane, world.scan_noise, seed)
        self._errors[lane] = world.scan_drift, 0, -world.scan_offset

    def read(self, truth: Truth, steps: np.ndarray) -> np.ndarray:
        """The `scan` of `Readings`."""
        (physics, lanes), compiled = truth, self._compiled
        scan = compiled.description.observation.scan
        assert scan
        assert physics.ground
        if scan.body:
            yaws = yaw_of(truth.axes(compiled.scanner))
        else:
            yaws = yaw_of(physics.axes(lanes, compiled.base.root) @ compiled.base.axes)
        centres = truth.site(compiled.scanner)[:, None] + turned(self._errors[lanes, None], yaws)
        depths = physics.ground.depths(lanes, centres + turned(self._grid, yaws))
        return depths + self._noise.at(lanes, steps)
