"""The table of episodes: its columns, and its labels."""

import json
import math
import warnings
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from robust_gym.evaluation.episodes import TRACE, Row
from robust_gym.evaluation.evaluator import MAX_EPISODES
from robust_gym.evaluation.grid import Point
from robust_gym.evaluation.policies import Run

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
    cells: Sequence[tuple[Run, Point]], rows: Sequence[list[Row]], info_keys: Sequence[str]
) -> pd.DataFrame:
    """Label each cell's rows. A user's parameter or key wins over `world` and `diverged`."""
    heads = pd.DataFrame([_labels(run, point, info_keys) for run, point in cells])
    heads = heads.loc[heads.index.repeat([len(some) for some in rows])].reset_index(drop=True)
    bodies = pd.DataFrame([row for some in rows for row in some])
    episodes = pd.concat([heads, bodies.drop(columns=TRACE, errors="ignore")], axis=1)

    if missing := [key for key in info_keys if key not in episodes]:
        warnings.warn(f"No episode ended with the info_keys {missing}", stacklevel=3)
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


def _labels(run: Run, point: Point, info_keys: Sequence[str]) -> Row:
    labels = {
        "policy": run.name,
        "run": run.number,
        "parameter": point.parameter,
        "value": point.value,
    }
    if point.name is None:
        return labels | {k: v if isinstance(v, Real) else math.nan for k, v in point.params.items()}
    if "world" not in info_keys:
        labels["world"] = point.name
    return labels | {name: _cell(value) for name, value in point.params.items()}


def _cell(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, list | dict) else value
