"""A report on disk: `episodes.csv` for people, and `report.json` to read it back exactly.

The JSON describes each column, so a table that a spreadsheet has saved again either reads the same
or is refused. Format 1 has only each column's totals, and format 2 adds a checksum of its order.
"""

import hashlib
import json
import math
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import robust_gym
from robust_gym._files import read_versioned, replacing_together, write_json

REPORT_FORMAT = 2
TABLE, HEADER = "episodes.csv", "report.json"
GOLDEN = (math.sqrt(5) - 1) / 2
_KINDS = {"b": "flag", "i": "integer", "f": "number"}
_NOT_TEXT = ("boolean", "integer", "floating", "mixed-integer-float", "empty")
_LIBRARIES = ("gymnasium", "numpy", "stable-baselines3", "torch", "mujoco", "box2d")
_ADVICE = "Save it as comma-separated UTF-8, with the header on the first line and no other change."


def library_versions() -> dict[str, str]:
    versions = {"robust-gym": robust_gym.__version__}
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
            given = column.dropna()
            if pd.api.types.infer_dtype(given) in _NOT_TEXT:
                episodes[name] = column.astype("boolean" if _are_flags(given) else float)
            else:
                episodes[name] = _text(column)
    return episodes


def _are_flags(values: pd.Series) -> bool:
    return pd.api.types.infer_dtype(values) == "boolean"


def _text(column: pd.Series) -> pd.Series:
    return pd.Series([math.nan if pd.isna(cell) else str(cell) for cell in column])


def refuse_to_overwrite(folder: Path) -> None:
    if (folder / TABLE).exists() or (folder / HEADER).exists():
        raise FileExistsError(f"{folder} already holds a report. Choose another, or overwrite it.")


def save(
    folder: Path, episodes: pd.DataFrame, settings: dict[str, Any], versions: dict[str, str]
) -> None:
    episodes = tidy(episodes)
    columns = {name: _describe(column) for name, column in episodes.items()}
    header = {"format_version": REPORT_FORMAT, "settings": settings, "versions": versions}
    with replacing_together(folder / TABLE, folder / HEADER) as (csv_path, json_path):
        write_json(json_path, {**header, "rows": len(episodes), "columns": columns})
        write_table(episodes, csv_path)


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a CSV that spreadsheets open with its accents intact and no cell run as a formula."""
    text = {k: c.map(_escape) for k, c in table.items() if c.dtype.kind not in _KINDS}
    safe = table.assign(**text).rename(columns=_escape)
    safe.to_csv(path, index=False, encoding="utf-8-sig", lineterminator="\r\n")


def _escape(text: Any) -> Any:
    """A leading apostrophe keeps a cell from being read as a formula, number, date or blank."""
    plain_word = not isinstance(text, str) or (text[:1].isalpha() and text.lower() not in _FLAGS)
    return text if plain_word else f"'{text}"


_FLAGS = {"true": True, "false": False}


def _describe(column: pd.Series) -> dict[str, Any]:
    """A column's kind, and enough about its contents to notice a change."""
    if column.dtype.kind not in _KINDS:
        counts = column.value_counts(sort=False)
        cells = json.dumps([None if pd.isna(cell) else cell for cell in column.tolist()])
        return {
            "kind": "text",
            "counts": {str(k): int(n) for k, n in counts.items()},
            "checksum": hashlib.sha256(cells.encode()).hexdigest()[:16],
        }
    values = column.astype(float).to_numpy()
    finite = values[np.isfinite(values)]
    return {
        "kind": _KINDS[column.dtype.kind],
        "size": math.fsum(abs(finite)),
        "finite": len(finite),
        "checksum": _checksum(values),
    }


def _checksum(values: np.ndarray) -> float:
    """Moves when a number changes its place, sign or leading digits, but not its last few."""
    ordinary = np.isfinite(values) & (values != 0)
    marks = np.log(abs(np.where(ordinary, values, 1)))
    marks += np.select([np.isnan(values), np.isinf(values), values == 0], [3e3, 5e3, 7e3])
    marks += 1e3 * (values < 0)
    places = np.arange(len(values))
    weights = (-1.0) ** places * (1 + places * GOLDEN % 1)  # no two alike
    return math.fsum(marks * weights)


def load(folder: Path) -> tuple[pd.DataFrame, dict[str, Any], dict[str, str]]:
    for name in HEADER, TABLE:
        if not (folder / name).is_file():
            raise FileNotFoundError(f"{folder} is not a report's folder: it has no {name}")
    header = read_versioned(folder / HEADER, REPORT_FORMAT)
    try:
        episodes = _read_table(folder / TABLE, header["columns"], header["rows"])
        return episodes, header["settings"], header["versions"]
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


def _parse(cells: pd.Series, saved: dict[str, Any]) -> pd.Series:
    try:
        column = _convert(cells.where(cells != ""), saved["kind"])
    except (TypeError, ValueError) as error:
        raise ValueError(f"column {cells.name!r} should hold {saved['kind']}s ({error})") from error
    found = _describe(column)
    if saved["kind"] == "text":
        same = found.get("counts", {}) == saved["counts"]
        same = same and saved.get("checksum") in (None, found.get("checksum"))
    else:  # spreadsheets keep 15 digits
        drift = abs(found["checksum"] - saved.get("checksum", found["checksum"]))
        same = found["finite"] == saved["finite"] and drift <= 1e-8 * math.sqrt(len(column))
        same = same and math.isclose(found["size"], saved["size"], rel_tol=1e-9)
    if not same:
        raise ValueError(
            f"column {cells.name!r} was edited, rounded, sorted or converted after it was saved"
        )
    return column


def _convert(cells: pd.Series, kind: str) -> pd.Series:
    if kind == "text":
        return _text(cells.map(lambda cell: cell.removeprefix("'"), na_action="ignore"))
    if kind == "flag":
        flags = cells.map(lambda cell: _FLAGS.get(cell.strip().lower(), cell), na_action="ignore")
        return flags.astype("boolean").astype("boolean" if flags.isna().any() else bool)
    numbers = cells.astype(object).astype(float)
    return numbers.astype(np.int64) if kind == "integer" else numbers
