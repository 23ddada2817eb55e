"""The table of episodes: its columns, and its labels."""

import json
import math
import warnings
from collections.abc import Iterable, Sequence
from numbers import Real

import numpy as np
import pandas as pd

from robust_gym.evaluation.play.grid import Point
from robust_gym.evaluation.play.players import Player
from robust_gym.evaluation.report import storage
from robust_gym.evaluation.simulator import HIDDEN, OUTCOME, TRACE, Row

MAX_EPISODES = 20_000_000
_COLUMNS = (
    *("policy", "run", "parameter", "value"),
    *("episode", "episode_return", "length", "terminated"),
)


def check_table(episodes: int, parameters: Iterable[str], info_keys: Iterable[str]) -> None:
    """Refuse a table that would be too long, or have two columns of one name."""
    if episodes > MAX_EPISODES:
        raise ValueError(f"That takes {episodes:,} episodes, and the limit is {MAX_EPISODES:,}")
    columns = [*_COLUMNS, *parameters, *info_keys]
    if repeated := {name for name in columns if columns.count(name) > 1}:
        raise ValueError(f"{sorted(repeated)} would name two columns: rename the parameter or key")


def table(
    cells: Sequence[tuple[Player, Point]], rows: Sequence[list[Row]], info_keys: Iterable[str]
) -> pd.DataFrame:
    """Label each cell's rows. A user's parameter or key wins over `world` and `diverged`."""
    heads = pd.DataFrame([_labels(player, point, info_keys) for player, point in cells])
    heads = heads.loc[heads.index.repeat([len(some) for some in rows])].reset_index(drop=True)
    flat = [row for some in rows for row in some]
    bodies = pd.DataFrame(flat)
    for key in info_keys:
        if key in bodies and bodies[key].hasnans:  # a gap would turn long integers into floats
            cells_of_key = pd.Series([row.get(key) for row in flat], dtype=object)
            bodies[key] = storage.tidy(cells_of_key.to_frame(key))[key]
    episodes = pd.concat([heads, bodies.drop(columns=list(HIDDEN), errors="ignore")], axis=1)

    if "is_success" in episodes:  # an episode that does not say so is no success
        episodes["is_success"] = episodes["is_success"].eq(True)
    identical = [_are_identical(some) for some in rows]
    if any(identical) and "identical" not in episodes:
        episodes["identical"] = np.repeat(identical, [len(some) for some in rows])
    diverged = np.isnan(episodes["episode_return"])
    if "diverged" not in episodes and (diverged.any() or cells[-1][1].name is not None):
        episodes["diverged"] = diverged
    if diverged.any():
        warnings.warn(
            f"{diverged.sum():,} of {len(episodes):,} episodes diverged or gave NaN. They have no "
            "return, and their worlds count as failed.",
            stacklevel=3,
        )
    return episodes


def _are_identical(rows: Sequence[Row]) -> bool:
    """Do several episodes repeat one another, step for step?"""
    if len(rows) < 2 or any(row.get(OUTCOME) != rows[0].get(OUTCOME, "") for row in rows):
        return False
    contents = {repr([v for k, v in row.items() if k not in ("episode", TRACE)]) for row in rows}
    return len(contents) == 1


def _labels(player: Player, point: Point, info_keys: Iterable[str]) -> Row:
    labels = {
        "policy": player.name,
        "run": player.run,
        "parameter": point.parameter,
        "value": point.value,
    }
    if point.name is None:
        return labels | {k: v if isinstance(v, Real) else math.nan for k, v in point.params.items()}
    if "world" not in info_keys:
        labels["world"] = point.name
    return labels | {name: _cell(value) for name, value in point.params.items()}


def _cell(value: object) -> object:
    return json.dumps(value) if isinstance(value, list | dict) else value
