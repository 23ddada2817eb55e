"""A CSV, a Parquet file or a DataFrame, as numbers under our names for the columns."""

import csv
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from pandas.api import types

from robust_gym._extras import needs_extra
from robust_gym._files import PathLike
from robust_gym.calibration.logs.columns import TIME, Columns

MOST_ROWS, MOST_BYTES = 2_000_000, 1_000_000_000
SEPARATORS = ",;\t| "
PARQUET = (".parquet", ".pq")
_LINES_ABOVE = 100  # of titles and comments, over the header
_LONGEST_LINE = 100_000

LogSource: TypeAlias = PathLike | pd.DataFrame


def read_numbers(source: LogSource, name: str, columns: Columns) -> pd.DataFrame:
    """Blank cells are NaN. Dates and durations become seconds."""
    table = _indexed_by_row(_table(source, columns))
    if len(table) > MOST_ROWS:
        raise ValueError(f"{name} is past the limit of {MOST_ROWS:,} rows. Give a part of it.")
    places = columns.find([str(header) for header in table.columns], name)
    cells = {ours: table.iloc[:, place] for ours, place in places.items()}
    numbers = {
        ours: _seconds(each, name) if ours == TIME else _numbers(each, name)
        for ours, each in cells.items()
    }
    return pd.DataFrame(numbers)


def _table(source: LogSource, columns: Columns) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    path = Path(source).expanduser()
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"{path} is past the limit of {MOST_BYTES:,} bytes. Give a part of it.")
    try:
        if path.suffix.lower() in PARQUET:
            with needs_extra("robots", "A Parquet log"):
                return pd.read_parquet(path)
        return _read_csv(path, columns)
    except pd.errors.EmptyDataError:
        raise ValueError(f"{path} is empty: it has no rows") from None
    except UnicodeError as error:
        raise ValueError(f"{path} must be CSV in UTF-8, or end in .parquet: {error}") from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path} cannot be read: {str(error).strip()}") from None


def _indexed_by_row(table: pd.DataFrame) -> pd.DataFrame:
    """An index that has a name, or holds times, is a column as well."""
    name = table.index.name
    if name is None and isinstance(table.index, pd.DatetimeIndex | pd.TimedeltaIndex):
        name = TIME
    return table if name is None or name in table else table.reset_index(names=name)


def _read_csv(path: Path, columns: Columns) -> pd.DataFrame:
    """Its rows are numbered by line."""
    with path.open(encoding="utf-8-sig") as file:
        lines = list(islice(iter(lambda: file.readline(_LONGEST_LINE), ""), _LINES_ABOVE))
    if not "".join(lines).strip():
        raise pd.errors.EmptyDataError
    above, separator, headers = _find_header(lines, columns)
    table = pd.read_csv(
        path,
        sep=r"\s+" if separator == " " else separator,
        header=None,
        names=range(len(headers) + 1),  # one more, to catch rows that are too long
        skiprows=above + 1,
        nrows=MOST_ROWS + 1,
        encoding="utf-8-sig",
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
    )
    if not isinstance(table.index, pd.RangeIndex) or table.pop(len(headers)).notna().any():
        raise ValueError(
            f"its rows have more cells than the {len(headers)} of its header. If commas separate "
            "the cells, the decimals need points."
        )
    if table.iloc[-2:, -1].notna().tolist() == [True, False]:
        table = table.iloc[:-1]  # the logger was stopped within a line, perhaps within a number
    if not _text(table.iloc[:1].stack()).str.contains(r"\d").any():
        table = table.iloc[1:]  # a row of units
    if not types.is_numeric_dtype(table[0]):  # comments, or the header of a file that was joined on
        first = _text(table[0]).fillna("")
        table = table[~(first.str.startswith("#") | first.eq(headers[0] or "#"))]
    return table.set_axis(headers, axis=1).set_axis(table.index + above + 2)


def _find_header(lines: Sequence[str], columns: Columns) -> tuple[int, str, list[str]]:
    """The line and the separator that give the most of our columns, or else the most cells."""

    def cells(line: str, separator: str) -> list[str]:
        line = line.lstrip("#%").strip("\n ")
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        return [cell.strip() for cell in row]

    ways = [(at, mark, cells(line, mark)) for at, line in enumerate(lines) for mark in SEPARATORS]
    best = max(ways, key=lambda way: columns.count(way[2]))
    return best if columns.count(best[2]) else max(ways, key=lambda way: len(way[2]))


def _numbers(cells: pd.Series, source: str) -> np.ndarray:
    if not types.is_numeric_dtype(cells):
        text = _text(cells)
        if not text.str.contains(".", regex=False).any():
            text = text.str.replace(",", ".", regex=False)
        numbers = pd.to_numeric(text, errors="coerce").to_numpy(float, na_value=np.nan)
        _refuse(cells, np.isnan(numbers) & text.notna().to_numpy(), source, "is not a number")
    else:
        numbers = cells.to_numpy(float, na_value=np.nan)
    _refuse(cells, np.isinf(numbers), source, "is not a finite number")
    return numbers


def _seconds(cells: pd.Series, source: str) -> np.ndarray:
    if types.is_datetime64_any_dtype(cells) or types.is_timedelta64_dtype(cells):
        return (cells - cells.min()).dt.total_seconds().to_numpy(float, na_value=np.nan)
    if types.is_numeric_dtype(cells) or not _text(cells).str.contains(":").any():
        return _numbers(cells, source)
    text = _text(cells).str.replace(",", ".", regex=False)
    if text.str.match(r"\d{4}").any():
        times = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    else:
        times = pd.to_timedelta(text, errors="coerce")
    fault = "is not seconds, nor a time such as 2025-01-31 14:05:09.125 or 14:05:09.125"
    _refuse(cells, (times.isna() & text.notna()).to_numpy(), source, fault)
    return _seconds(times, source)


def _text(cells: pd.Series) -> pd.Series:
    return cells.astype("string").str.strip().replace("", pd.NA)


def _refuse(cells: pd.Series, wrong: np.ndarray, source: str, fault: str) -> None:
    if wrong.any():
        first = int(wrong.argmax())
        cell = str(cells.iloc[first])
        raise ValueError(f"{source}, row {cells.index[first]}: {cells.name} {cell!r} {fault}")
