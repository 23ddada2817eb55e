"""A report on disk: `episodes.csv` for people, and `report.json` to read it back exactly.

The JSON holds a few totals of each column, so a table that a spreadsheet has saved again either
reads the same or is refused. Its rows may have been sorted: their labels give the order back.
"""

import json
import math
from contextlib import suppress
from decimal import Decimal
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import robust_gym
from robust_gym.core.files import read_versioned, replacing, write_json
from robust_gym.evaluation.play.grid import LISTED

REPORT_FORMAT = 2
TABLE, HEADER = "episodes.csv", "report.json"
EXACT = 10**15  # floats and spreadsheets keep every whole number below this
_KINDS = {"b": "flag", "i": "integer", "u": "integer", "f": "number"}
_FLAGS = {"true": True, "false": False}
_LIBRARIES = ("gymnasium", "numpy", "stable-baselines3", "torch", "mujoco", "box2d")
_ADVICE = (
    "Save it as comma-separated UTF-8, with the header on its first line and its cells unchanged."
)


def library_versions() -> dict[str, str]:
    return {"robust-gym": robust_gym.__version__, **_installed()}


@cache  # reading them takes longer than making a small report
def _installed() -> dict[str, str]:
    versions = {}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def plain(settings: dict[str, Any]) -> dict[str, Any]:
    """Settings as they will be after a round trip."""
    return json.loads(json.dumps(settings))


def tidy(episodes: pd.DataFrame) -> pd.DataFrame:
    """Make each column flags, integers, numbers or text, so that it survives a round trip."""
    episodes = episodes.reset_index(drop=True)
    for name, column in list(episodes.items()):
        if column.dtype == object:
            episodes[name] = _typed(column)
    return episodes


def _typed(cells: pd.Series) -> pd.Series:
    given = cells.dropna()
    kind, has_gaps = pd.api.types.infer_dtype(given), len(given) < len(cells)
    if kind == "boolean":
        return cells.astype("boolean" if has_gaps else bool)
    if kind == "integer" and (not has_gaps or _has_long_integers(given)):
        with suppress(OverflowError):  # past 64 bits, text keeps them
            return _integers([None if pd.isna(cell) else int(cell) for cell in cells])
    elif kind in ("integer", "floating", "mixed-integer-float", "empty"):
        return cells.where(cells.notna(), math.nan).astype(float)
    return _text(cells)


def _has_long_integers(column: pd.Series) -> bool:
    return bool((column.dropna().astype(float).abs() >= EXACT).any())


def _integers(cells: list[int | None]) -> pd.Series:
    """Never through floats. None is a gap."""
    unsigned = max(filter(None, cells), default=0) >= 2**63
    values = np.array([cell or 0 for cell in cells], np.uint64 if unsigned else np.int64)
    gaps = np.array([cell is None for cell in cells], bool)
    return pd.Series(pd.arrays.IntegerArray(values, gaps) if gaps.any() else values)


def _text(column: pd.Series) -> pd.Series:
    return pd.Series([math.nan if pd.isna(cell) else str(cell) for cell in column])


def save(
    folder: Path, episodes: pd.DataFrame, settings: dict[str, Any], versions: dict[str, str]
) -> None:
    episodes = tidy(episodes)
    columns = {name: _describe(column) for name, column in episodes.items()}
    header = {"format_version": REPORT_FORMAT, "settings": settings, "versions": versions}
    order = _sweep_order(episodes, columns, settings)
    if (np.diff(order) < 0).any():
        header["order"] = np.argsort(order).tolist()  # each row's place in a sweep's order
    write_table(episodes, folder / TABLE)
    write_json(folder / HEADER, {**header, "rows": len(episodes), "columns": columns})


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a CSV that spreadsheets open with its accents intact and no cell run as a formula."""
    text = {k: c.map(_escape) for k, c in table.items() if c.dtype.kind not in _KINDS}
    for name, column in table.items():
        if column.dtype.kind in "iu" and _has_long_integers(column):
            text[name] = "'" + column.astype("string")
    safe = table.assign(**text).rename(columns=_escape)
    with replacing(path) as scratch:
        safe.to_csv(scratch, index=False, encoding="utf-8-sig", lineterminator="\r\n")


def _escape(text: object) -> object:
    """A leading apostrophe keeps a cell from being read as a formula, number, date or blank."""
    plain_word = not isinstance(text, str) or (text[:1].isalpha() and text.lower() not in _FLAGS)
    return text if plain_word else f"'{text}"


def _describe(column: pd.Series) -> dict[str, Any]:
    """A column's kind and totals. Only `by_row` depends on the order of its cells."""
    if column.dtype.kind not in _KINDS:
        counts = {str(k): int(n) for k, n in column.value_counts(sort=False).items()}
        return {"kind": "text", "counts": counts, "by_row": _by_row(pd.factorize(column)[0])}
    values = column.astype(float).to_numpy()
    finite = values[np.isfinite(values)]
    totals = {"size": math.fsum(abs(finite)), "finite": len(finite), "by_row": _by_row(values)}
    if column.dtype.kind in "iu":
        totals["total"] = sum(column.dropna().tolist())
    return {"kind": _KINDS[column.dtype.kind], **totals}


def _by_row(values: np.ndarray) -> float:
    """A total weighted by row, which moves if one column is sorted. No huge value drowns it."""
    tamed = np.arcsinh(np.nan_to_num(values, nan=-0.5))
    return math.fsum(tamed * np.linspace(0, 1, len(values)))


def load(folder: Path) -> tuple[pd.DataFrame, dict[str, Any], dict[str, str]]:
    for name in HEADER, TABLE:
        if not (folder / name).is_file():
            raise FileNotFoundError(f"{folder} is not a report's folder: it has no {name}")
    header = read_versioned(folder / HEADER, REPORT_FORMAT)
    try:
        episodes = _read_table(folder / TABLE, header["columns"], header["rows"])
        return _in_saved_order(episodes, header), header["settings"], header["versions"]
    except KeyError as error:
        raise ValueError(f"{folder / HEADER} is damaged: it has no {error}") from error
    except ValueError as error:
        raise ValueError(
            f"Cannot read {folder / TABLE}: {str(error).strip()}. {_ADVICE}"
        ) from error


def _read_table(path: Path, columns: dict[str, Any], rows: int) -> pd.DataFrame:
    cells = pd.read_csv(path, dtype=str, keep_default_na=False, encoding="utf-8-sig")
    cells = cells[cells.ne("").any(axis=1)].reset_index(drop=True)
    cells = cells.rename(columns=lambda name: name.removeprefix("'"))
    if missing := [name for name in columns if name not in cells]:
        raise ValueError(
            f"it has no column {missing[0]!r}. Its first line reads as {list(cells.columns)[:3]}, "
            "so the separator or header has changed, or a title row was added"
        )
    if len(cells) != rows:
        raise ValueError(f"it has {len(cells)} rows, but {rows} were saved")
    return pd.DataFrame({name: _parse(cells[name], saved) for name, saved in columns.items()})


def _in_saved_order(episodes: pd.DataFrame, header: dict[str, Any]) -> pd.DataFrame:
    order = _sweep_order(episodes, header["columns"], header["settings"])
    episodes = episodes.iloc[order[header.get("order", slice(None))]].reset_index(drop=True)
    for name, saved in header["columns"].items():
        found = _describe(episodes[name])["by_row"]
        if abs(found - saved.get("by_row", found)) > 1e-9 * math.sqrt(len(episodes)):
            raise ValueError(
                f"column {name!r} was edited, or one column was sorted without the others: its "
                "cells are no longer in the rows that they were saved in"
            )
    return episodes


def _parse(cells: pd.Series, saved: dict[str, Any]) -> pd.Series:
    try:
        column = _convert(cells.where(cells != ""), saved["kind"])
    except (TypeError, ValueError, ArithmeticError) as error:
        raise ValueError(f"column {cells.name!r} should hold {saved['kind']}s ({error})") from error
    found = _describe(column)
    if saved["kind"] == "text":
        same = found.get("counts", {}) == saved["counts"]
    else:  # spreadsheets keep 15 digits
        same = all(found[key] == saved[key] for key in ("finite", "total") if key in saved)
        same = same and math.isclose(found["size"], saved["size"], rel_tol=1e-9)
    if not same:
        raise ValueError(
            f"column {cells.name!r} was edited, rounded or converted after it was saved"
        )
    return column


def _convert(cells: pd.Series, kind: str) -> pd.Series:
    if kind == "flag":
        flags = cells.map(lambda cell: _FLAGS.get(cell.strip().lower(), cell), na_action="ignore")
        return flags.astype("boolean").astype("boolean" if flags.isna().any() else bool)
    if kind == "number":
        return cells.astype(object).astype(float)
    texts = [cell.removeprefix("'") if isinstance(cell, str) else None for cell in cells.tolist()]
    if kind == "text":
        return _text(pd.Series(texts, dtype=object))
    return _integers([None if text is None else _whole(text) for text in texts])


def _whole(text: str) -> int:
    """Other programs write 3 as 3.0."""
    if not float(text).is_integer():
        raise ValueError(f"{text!r} is not a whole number")
    return int(Decimal(text))


def _sweep_order(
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
