"""The order of a report's rows, from their labels alone, so that a sorted table can go back."""

from typing import Any

import numpy as np
import pandas as pd

LISTED = "world"  # the `parameter` of a world that no grid gave, as reports store it


def sweep_order(
    episodes: pd.DataFrame, columns: dict[str, Any], settings: dict[str, Any]
) -> np.ndarray:
    """The rows' positions in the order that a sweep plays them, whatever order they are in.

    A saved `order` counts from this one, so it is part of the format and must not change.
    """
    ranks = {name: _ranks(episodes[name], saved) for name, saved in columns.items()}
    tasks = settings.get("tasks", {})
    heads = ["task", "policy", "run"] if tasks else ["policy", "run", "world"]
    heads = [name for name in heads if name not in settings.get("info_keys", ())]
    keys = [ranks[name] for name in heads if name in ranks]
    for task, own in (tasks or {None: settings}).items():
        of_task = episodes["task"].eq(task).to_numpy(bool) if tasks else True
        keys += [np.where(of_task, key, 0) for key in _world_keys(episodes, ranks, own)]
    keys += [ranks[name] for name in ("episode", *ranks) if name in ranks]
    return np.lexsort(keys[::-1])


def _world_keys(
    episodes: pd.DataFrame, ranks: dict[str, np.ndarray], settings: dict[str, Any]
) -> list[np.ndarray]:
    """A grid's worlds go by parameter and level as these were given. Listed worlds follow."""
    if not {"parameter", "value"} <= ranks.keys():
        return []
    grid = settings.get("grid") or {}
    parameters = pd.Index(list(grid), dtype=object).get_indexer(episodes["parameter"])
    listed = np.where(episodes["parameter"] == LISTED, ranks["value"], -1)
    levels = [_places(ranks[name], given) for name, given in grid.items() if name in ranks]
    return [listed, parameters, *levels]


def _ranks(column: pd.Series, saved: dict[str, Any]) -> np.ndarray:
    """Numbers to sort by. Text goes by its first appearance, in which order `counts` lists it."""
    if saved["kind"] == "text":
        return pd.Index(list(saved["counts"]), dtype=object).get_indexer(column.astype(object))
    return column.astype(float).to_numpy()


def _places(values: np.ndarray, levels: list[float]) -> np.ndarray:
    """The place of each value's nearest level, since a spreadsheet drops the last digits."""
    places = pd.Series(range(len(levels)), np.array(levels, float)).sort_index()
    places = places[~places.index.duplicated()]
    return places.reindex(np.nan_to_num(values), method="nearest").to_numpy()
