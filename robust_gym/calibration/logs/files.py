"""A CSV, a Parquet file or a DataFrame, as numbers under our names for the columns."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from pandas.api import types

from robust_gym.calibration.logs.columns import TIME, Columns
from robust_gym.core.files import PathLike
from robust_gym.core.imports import needs_extra

# Of all the logs of one fit together. A cell is one column of one row.
MOST_ROWS, MOST_CELLS, MOST_BYTES = 2_000_000, 20_000_000, 500_000_000
SEPARATORS = ",;\t| "
PARQUET = (".parquet", ".pq")
_LINES_ABOVE = 100  # of titles and comments, over the header
_SAMPLED_LINES = 10  # the last of those, whose cells are counted
_LONGEST_LINE = 100_000
_BLOCK_BYTES = 1 << 22

LogSource: TypeAlias = PathLike | pd.DataFrame


def check_sizes(sources: Sequence[LogSource]) -> None:
    """Refuse logs that are too large, before any of them is read into memory."""
    subject = "The log is" if len(sources) == 1 else "Together, the logs are"

    def check(count: int, limit: int, unit: str) -> None:
        if count > limit:
            raise ValueError(
                f"{subject} past the limit of {limit:,} {unit}. Give a part in which the joints "
                "move, with only the columns that a fit reads. A minute is enough."
            )

    paths = [Path(each).expanduser() for each in sources if not isinstance(each, pd.DataFrame)]
    check(sum(path.stat().st_size for path in paths), MOST_BYTES, "bytes")
    all_rows = all_cells = 0
    for source in sources:
        rows, width = _shape(source)
        all_rows += rows
        all_cells += rows * width
        check(all_rows, MOST_ROWS, "rows")
        check(all_cells, MOST_CELLS, "cells (rows times columns)")


def read_numbers(source: LogSource, name: str, columns: Columns) -> pd.DataFrame:
    """Blank cells are NaN. Dates and durations become seconds."""
    table = _indexed_by_row(_table(source, columns))
    places = columns.find([str(header) for header in table.columns], name)
    cells = {ours: table.iloc[:, place] for ours, place in places.items()}
    numbers = {
        ours: _seconds(each, name) if ours == TIME else _numbers(each, name)
        for ours, each in cells.items()
    }
    return pd.DataFrame(numbers)


def _shape(source: LogSource) -> tuple[int, int]:
    """Its rows and columns. The rows of a CSV file are counted only until they pass the limit."""
    if isinstance(source, pd.DataFrame):
        return source.shape
    path = Path(source).expanduser()
    with _naming_errors(path):
        if path.suffix.lower() in PARQUET:
            rows, headers = _parquet_layout(path)
            return rows, len(headers)
        width = max(map(_count_cells, _first_lines(path)[-_SAMPLED_LINES:]))
        return _count_lines(path, most=MOST_ROWS + 1) - 1, width


def _first_lines(path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig") as file:
        lines = list(islice(iter(lambda: file.readline(_LONGEST_LINE), ""), _LINES_ABOVE))
    if not "".join(lines).strip():
        raise pd.errors.EmptyDataError
    return lines


def _count_cells(line: str) -> int:
    """A comma may be a decimal mark, so any other separator comes first."""
    for mark in ";\t|,":
        if mark in line:
            return line.count(mark) + 1
    return len(line.split())


def _count_lines(path: Path, most: int) -> int:
    lines, last = 0, "\n"
    with path.open(encoding="latin-1") as file:  # text, so that any kind of line ending counts
        while lines <= most:
            block = file.read(_BLOCK_BYTES)
            if not block:
                break
            lines += block.count("\n")
            last = block[-1]
    return lines if last == "\n" else lines + 1


def _parquet_layout(path: Path) -> tuple[int, list[str]]:
    """The number of its rows, and its headers."""
    with needs_extra("robots", "A Parquet log"):
        from pyarrow import dataset

    stored = dataset.dataset(path, format="parquet")
    return stored.count_rows(), stored.schema.names


def _table(source: LogSource, columns: Columns) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    path = Path(source).expanduser()
    with _naming_errors(path):
        if path.suffix.lower() not in PARQUET:
            return _read_csv(path, columns)
        _, headers = _parquet_layout(path)
        wanted = [header for header in headers if columns.count([header])]
        # The others may hold anything, such as images. Only their names are kept, for messages.
        others = [header for header in headers if header not in wanted]
        table = _indexed_by_row(pd.read_parquet(path, columns=wanted))
        return table.reindex(columns=[*table, *(name for name in others if name not in table)])


@contextmanager
def _naming_errors(path: Path) -> Iterator[None]:
    try:
        yield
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
    above, separator, headers = _find_header(_first_lines(path), columns)
    table = pd.read_csv(
        path,
        sep=r"\s+" if separator == " " else separator,
        header=None,
        names=range(len(headers) + 1),  # one more, to catch rows that are too long
        skiprows=above + 1,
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
