"""Square rings of steps around the start, so that a robot meets them whichever way it goes."""

from collections.abc import Callable
from typing import NamedTuple

import mujoco
import numpy as np

from robust_gym.robots.terrain.bumps import BUMPS, OUT_OF_REACH_M, add_ground

STAIRS = "robust-gym stairs"
STEPS, USUAL_TREAD_M = 12, 0.3
LANDING_M = 100.0  # from the start to the far edge of the last step up
_BURIED_M = 0.5  # how far each box reaches under the floor


class Stairs(NamedTuple):
    """Places count from the floor under the start, with x ahead.

    Attributes:
        rise: Of each step, m. Below 0 they go down, from a platform to the floor.
        tread: From one edge to the next, m.
        platform: From the start to the first edge, m.
    """

    rise: float
    tread: float
    platform: float

    @property
    def top_of_platform(self) -> float:
        return STEPS * max(-self.rise, 0.0)

    def boxes(self) -> tuple[np.ndarray, np.ndarray]:
        """Centres and half sizes, `(1 + 4 * STEPS, 3)`: the platform, then each ring's sides."""
        inner = self.platform + self.tread * np.arange(STEPS)
        outer = np.append(inner[1:], LANDING_M if self.rise > 0 else inner[-1] + self.tread)
        middle, depth = (inner + outer) / 2, (outer - inner) / 2
        ways = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
        places = (middle[:, None, None] * ways).reshape(-1, 2)
        halves = np.where(ways == 0, outer[:, None, None], depth[:, None, None]).reshape(-1, 2)
        tops = self.top_of_platform + self.rise * np.repeat(range(STEPS + 1), [1, *[4] * STEPS])
        tops[tops < abs(self.rise) / 2] = -_BURIED_M / 2  # the floor itself is that step
        centres = np.column_stack([[[0, 0], *places], (tops - _BURIED_M) / 2])
        return centres, np.column_stack([[[self.platform] * 2, *halves], (tops + _BURIED_M) / 2])

    def shape(self, model: mujoco.MjModel, field: Callable[[str], np.ndarray]) -> None:
        """Set the geoms' fields, which `field` gives by name. `mj_setConst` must follow."""
        body, (centres, halves) = model.body(STAIRS), self.boxes()
        geoms = body.geomadr[0] + np.arange(body.geomnum[0])
        field("geom_pos")[geoms], field("geom_size")[geoms] = centres, halves
        field("geom_aabb")[geoms, 3:] = halves


def heights(stairs: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Of the `Stairs` in each row, at `places`, `(lanes, n, 2)`. It is -inf past their end."""
    rise, tread, platform = stairs.T[..., None]
    distance = np.maximum(np.abs(places[..., 0]), np.abs(places[..., 1]))
    steps = np.ceil((distance - platform) / tread).clip(0, STEPS)
    found = rise * (steps - STEPS * (rise < 0))
    found[(distance > LANDING_M) & (rise > 0)] = -np.inf
    return found


def add_stairs(spec: mujoco.MjSpec) -> None:
    """On a mocap body, out of reach. The model's other bodies and geoms keep their numbers."""
    body = spec.worldbody.add_body(name=STAIRS, mocap=True, pos=[0, 0, OUT_OF_REACH_M])
    boxes = zip(*Stairs(0.1, USUAL_TREAD_M, 0.5).boxes(), strict=True)
    for number, (centre, half) in enumerate(boxes):
        shape = {"type": mujoco.mjtGeom.mjGEOM_BOX, "pos": centre, "size": half, "mass": 0}
        add_ground(spec, body, spec.geom(BUMPS), f"{STAIRS} {number}", **shape)
