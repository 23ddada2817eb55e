"""Reading the tables that users bring: CSV files, Parquet files and DataFrames."""

import csv
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from robust_gym.core.checks import check_choice
from robust_gym.core.files import PathLike
from robust_gym.core.imports import needs_extra

TableSource: TypeAlias = PathLike | pd.DataFrame
Renames = Mapping[str, str | None]  # the user's header for each of our names; None leaves one out

SEPARATORS = ";\t|, "  # a comma may be a decimal mark and a space may be padding, so they come last
PARQUET = (".parquet", ".pq")
_LINES_ABOVE = 100  # of titles and comments, over the header
_LONGEST_LINE = 100_000
_BLOCK_BYTES = 1 << 22
_SHOWN = 30  # headers, in a message
_NUMBER = re.compile(r"[+-]?[\d.,]+(e[+-]?\d+)?|nan", re.IGNORECASE)


class SizeLimits(NamedTuple):
    """The most that some tables may hold together, and what to do about more."""

    rows: int
    bytes: int
    cells: float = math.inf  # rows times columns
    advice: str = ""

    def check(self, sources: Sequence[TableSource], name: str) -> None:
        """Refuse tables that are too large, before any of them is read into memory."""

        def check(count: int, limit: float, unit: str) -> None:
            if count > limit:
                raise ValueError(f"{name} is past the limit of {limit:,} {unit}.{self.advice}")

        paths = [Path(each).expanduser() for each in sources if not isinstance(each, pd.DataFrame)]
        check(sum(path.stat().st_size for path in paths), self.bytes, "bytes")
        all_rows = all_cells = 0
        for source in sources:
            rows, width = _shape(source, self.rows)
            all_rows += rows
            all_cells += rows * width
            check(all_rows, self.rows, "rows")
            check(all_cells, self.cells, "cells (rows times columns)")


@dataclass(frozen=True, eq=False)
class Table:
    """A user's table, whose errors name the row and the cell.

    Attributes:
        name: What messages call it.
        cells: A CSV file's index holds its line numbers.
        separator: That of a CSV file, and otherwise empty.
    """

    name: str
    cells: pd.DataFrame
    separator: str = ""

    def __len__(self) -> int:
        return len(self.cells)

    def __contains__(self, column: str) -> bool:
        return column in self.cells

    def only(self, rows: np.ndarray) -> Self:
        """The rows that are flagged, under their old numbers."""
        return self if rows.all() else replace(self, cells=self.cells[rows])

    def find(self, spellings: Mapping[str, Collection[str]]) -> dict[str, Any]:
        """The header of each of our columns that is there under one of its spellings."""
        headers = [(header, plain(header)) for header in self.cells.columns]
        found = {}
        for name, own in spellings.items():
            wanted = set(map(plain, own))
            alike = [header for header, folded in headers if folded in wanted]
            best = [header for header in alike if header in own] or alike
            if len(best) > 1:
                raise ValueError(f"{self.name} has {len(best)} columns for {name!r}. Keep one.")
            if best:
                found[name] = best[0]
        return found

    def lacking(self, what: str) -> str:
        """A message that says `what` it lacks, and lists the columns that it has."""
        headers = self.cells.columns.tolist()
        more = f" and {len(headers) - _SHOWN} more" if len(headers) > _SHOWN else ""
        return f"{self.name} has {what}. Its columns are {headers[:_SHOWN]}{more}."

    def cell(self, column: str, position: int) -> Any:
        return str(self.cells[column].iloc[position])

    def refuse(self, wrong: np.ndarray, fault: str, column: str | None = None) -> None:
        """Raise for the first row that is `wrong`, and quote its cell in `column`."""
        if wrong.any():
            first = int(wrong.argmax())
            given = f"{column} {self.cell(column, first)!r} " if column else ""
            raise ValueError(f"{self.name}, row {self.cells.index[first]}: {given}{fault}")

    def numbers(self, column: str) -> np.ndarray:
        """Blank cells are NaN. In a column that has no points, commas are decimal marks."""
        cells = self.cells[column]
        fault = "is not a finite number"
        if pd.api.types.is_numeric_dtype(cells):
            numbers = cells.to_numpy(float, na_value=np.nan)
            self.refuse(np.isinf(numbers), fault, column)
            return numbers
        codes, distinct = pd.factorize(cells, use_na_sentinel=False)
        text = stripped(pd.Series(distinct))
        if not text.str.contains(".", regex=False).any():
            text = text.str.replace(",", ".", regex=False)
        elif text.str.contains(",", regex=False).any():
            fault += ", in a column that has both points and commas"
        rough = pd.to_numeric(text, errors="coerce").to_numpy(float, na_value=np.nan)
        self.refuse((text.notna().to_numpy() & ~np.isfinite(rough))[codes], fault, column)
        return text.to_numpy(object, na_value=np.nan).astype(float)[codes]  # to the last bit


def plain(header: object) -> str:
    """Letter case does not count, nor which mark parts the words, nor a leading apostrophe."""
    return re.sub(r"[\s_./:#-]+", "_", str(header).lstrip("'").casefold()).strip("_")


def stripped(cells: pd.Series) -> pd.Series:
    """As text without the spaces around it. Blank cells are missing."""
    return cells.astype("string").str.strip().replace("", pd.NA)


def renamed(usual: Mapping[str, Sequence[str]], renames: Renames) -> dict[str, list[str]]:
    """The spellings of each of our columns, once the user has given their own for some."""
    for name in renames:
        check_choice("key of columns (our name comes first, then yours)", name, usual)
    taken = {plain(header) for header in renames.values() if header}
    free = {name: [each for each in usual[name] if plain(each) not in taken] for name in usual}
    return free | {name: [header] if header else [] for name, header in renames.items()}


def read_table(
    source: TableSource, name: str, expected: Iterable[str] = (), *, has_labels: bool = False
) -> Table:
    """Read a table whose size has been checked. The columns of one with no header count from 0.

    Args:
        name: What messages call a DataFrame. A file goes by its path.
        expected: Some headers that it may have. They show which line of a CSV is the header.
        has_labels: Keep a CSV's cells as they were typed, and read all of a Parquet file.
    """
    if isinstance(source, pd.DataFrame):
        return Table(name, _with_index(source))
    path, wanted = Path(source).expanduser(), set(map(plain, expected))
    with _naming_errors(path):
        if path.suffix.lower() in PARQUET:
            return Table(str(source), _read_parquet(path, set() if has_labels else wanted))
        header = _find_header(_first_lines(path), wanted)
        return Table(str(source), _read_csv(path, header, has_labels), header.separator)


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


def _shape(source: TableSource, most_rows: int) -> tuple[int, int]:
    """Its rows and columns. The rows of a CSV file are counted only until they pass the limit."""
    if isinstance(source, pd.DataFrame):
        return source.shape
    path = Path(source).expanduser()
    with _naming_errors(path):
        if path.suffix.lower() in PARQUET:
            stored = _parquet_file(path)
            return stored.count_rows(), len(stored.schema.names)
        width = len(_find_header(_first_lines(path), set()).names)
    breaks, last = 0, ""
    with path.open(encoding="latin-1") as file:  # text, so that any kind of line ending counts
        for block in iter(lambda: file.read(_BLOCK_BYTES), ""):
            breaks, last = breaks + block.count("\n"), block[-1]
            if breaks > most_rows + 1:
                break
    return breaks - 1 if last == "\n" else breaks, width


def _with_index(cells: pd.DataFrame) -> pd.DataFrame:
    """An index that has a name, or holds times, is a column as well."""
    name = cells.index.name
    if name is None and isinstance(cells.index, pd.DatetimeIndex | pd.TimedeltaIndex):
        name = "time"
    return cells if name is None or name in cells else cells.reset_index(names=name)


def _parquet_file(path: Path) -> Any:
    with needs_extra("robots", "A Parquet file"):
        from pyarrow import dataset

    return dataset.dataset(path, format="parquet")


def _read_parquet(path: Path, wanted: set[str]) -> pd.DataFrame:
    """Other columns may hold anything, such as images, so only their names are kept."""
    headers = _parquet_file(path).schema.names
    others = [header for header in headers if wanted and plain(header) not in wanted]
    read = [header for header in headers if header not in others]
    cells = _with_index(pd.read_parquet(path, columns=read))
    return cells.reindex(columns=[*cells, *(header for header in others if header not in cells)])


class _Header(NamedTuple):
    names: Sequence[Any]
    separator: str
    last_line: int  # counted from 1; the rows start after it


def _first_lines(path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig") as file:
        lines = list(islice(iter(lambda: file.readline(_LONGEST_LINE), ""), _LINES_ABOVE))
    if not "".join(lines).strip():
        raise pd.errors.EmptyDataError
    return lines


def _find_header(lines: Sequence[str], wanted: set[str]) -> _Header:
    """The line with the most `wanted` names. With none, the first that has the most cells."""

    def split(separator: str) -> Iterator[_Header]:
        for number, line in enumerate(lines, 1):
            bare = line.lstrip("#%").strip("\n ")
            row = next(csv.reader([bare], delimiter=separator, skipinitialspace=True), [])
            yield _Header([cell.strip() for cell in row], separator, number)

    def known(header: _Header) -> int:
        return sum(plain(name) in wanted for name in header.names)

    if wanted:
        best = max((way for mark in reversed(SEPARATORS) for way in split(mark)), key=known)
        if known(best):
            return best
    last = "".join(lines).strip().rpartition("\n")[2]
    separator = next((mark for mark in SEPARATORS if mark in last), ",")
    first = max(split(separator), key=lambda way: sum(map(bool, way.names)))
    if all(_NUMBER.fullmatch(name) for name in first.names if name):
        return _Header(range(len(first.names)), separator, first.last_line - 1)
    return first


def _read_csv(path: Path, header: _Header, as_text: bool) -> pd.DataFrame:
    width = len(header.names)
    cells = pd.read_csv(
        path,
        sep=r"\s+" if header.separator == " " else header.separator,
        header=None,
        names=range(width + 1),  # one more, to catch rows that are too long
        skiprows=header.last_line,
        encoding="utf-8-sig",
        skipinitialspace=True,
        skip_blank_lines=False,
        dtype=str if as_text else None,
        na_filter=not as_text,
        low_memory=as_text,  # otherwise each chunk would infer types of its own
    )
    too_long = cells.pop(width).dropna().ne("")
    if not isinstance(cells.index, pd.RangeIndex) or too_long.any():
        raise ValueError(
            f"it has rows with more cells than the {width} of its header. If commas separate the "
            "cells, the decimals need points."
        )
    return cells.set_axis(header.names, axis=1).set_axis(cells.index + header.last_line + 1)
