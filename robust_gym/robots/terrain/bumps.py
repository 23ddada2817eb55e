"""Rough ground that can be laid over a level floor. It repeats, so one patch can follow a robot."""

import math

import mujoco
import numpy as np

BUMPS = "robust-gym bumps"
MOST_BUMPS_MM = 150
CELL_M, CELLS = 0.2, 16  # the second must be a power of 2
TILE_M = CELL_M * CELLS  # the bumps repeat over this distance
OUT_OF_REACH_M = -1000.0
CONTACT_SETTINGS = (
    *("contype", "conaffinity", "condim", "priority", "friction"),
    *("solref", "solimp", "margin", "gap"),
)
_PAIR_SETTINGS = ("condim", "friction", "solref", "solreffriction", "solimp", "margin", "gap")


def add_bumps(spec: mujoco.MjSpec, floor: mujoco.MjsGeom) -> None:
    """A patch that feels like `floor`, on a mocap body.

    Lanes share a height field's size, so there is one field for each millimetre of height.
    """
    tile = np.random.default_rng(0).random((CELLS, CELLS))
    heights = np.pad(tile, (0, CELLS + 1), mode="wrap")
    for millimetres in range(1, MOST_BUMPS_MM + 1):
        spec.add_hfield(
            name=f"{BUMPS} {millimetres}",
            size=[TILE_M, TILE_M, millimetres / 1000, 0.1],
            nrow=len(heights),
            ncol=len(heights),
            userdata=heights.ravel(),
        )
    body = spec.worldbody.add_body(name=BUMPS, mocap=True, pos=[0, 0, -1])
    field = f"{BUMPS} {MOST_BUMPS_MM}"
    add_ground(spec, body, floor, name=BUMPS, type=mujoco.mjtGeom.mjGEOM_HFIELD, hfieldname=field)


def add_ground(
    spec: mujoco.MjSpec, body: mujoco.MjsBody, like: mujoco.MjsGeom, name: str, **shape: object
) -> None:
    """A geom that meets whatever `like` meets, and feels the same."""
    feel = {setting: getattr(like, setting) for setting in CONTACT_SETTINGS}
    body.add_geom(name=name, group=0, **shape, **feel)
    for pair in list(spec.pairs):
        if like.name in (pair.geomname1, pair.geomname2):
            other = pair.geomname2 if pair.geomname1 == like.name else pair.geomname1
            settings = {setting: getattr(pair, setting) for setting in _PAIR_SETTINGS}
            spec.add_pair(geomname1=name, geomname2=other, **settings)


def bumps_field(model: mujoco.MjModel, bumps_m: float) -> int:
    """The height field for bumps of this height, rounded up."""
    return model.hfield(f"{BUMPS} {max(1, math.ceil(round(1000 * bumps_m, 6)))}").id


def relief(field: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The share of the full height at `places`, `(..., 2)`, m from the patch's middle.

    `field` is the height field's data, whose rows run along y. Each cell is two triangles.
    """
    x, y = places[..., 0] / CELL_M, places[..., 1] / CELL_M
    column, row = np.floor(x), np.floor(y)
    x, y, width = x - column, y - row, len(field)
    with np.errstate(invalid="ignore"):  # a lane that has diverged may be anywhere
        cells = (row.astype(int) & (CELLS - 1)) * width + (column.astype(int) & (CELLS - 1))
    low, high = field.take(cells), field.take(cells + (width + 1))
    corner = field.take(cells + width - (width - 1) * (x > y))
    return low + np.maximum(x, y) * (corner - low) + np.minimum(x, y) * (high - corner)
