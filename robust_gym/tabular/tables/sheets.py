"""Reading the columns of a log or a model, from a CSV or a DataFrame."""

import copy
import re
import warnings
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from robust_gym.core.files import PathLike
from robust_gym.tabular.labels import Names, key_of
from robust_gym.tabular.tables import files

CRAAM = {"idstatefrom": "state", "idaction": "action", "idstateto": "next_state"}
OTHER_NAMES = {
    "terminated": (
        "terminal",
        "terminals",
        "is_terminal",
        "termination",
        "terminations",
        "is_terminated",
    ),
    "truncated": (
        "truncation",
        "truncations",
        "is_truncated",
        "timeout",
        "timeouts",
        "timelimit.truncated",
    ),
    "done": ("dones", "is_done"),
    "episode": ("episode_id",),
    "env": ("env_id", "env_index"),
}
_COUNTERS = ("step", "t", "time", "timestep", "index", "unnamed:_0", "")
_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1", "1,0"), True)
_FLAGS |= dict.fromkeys(("false", "f", "no", "n", "0", "0,0"), False)

TableSource: TypeAlias = PathLike | pd.DataFrame


class Sheet:
    """Columns by our names for them. Letter case and spaces in a header do not count.

    Args:
        what: What messages call a DataFrame.
        renamed: The user's names for ours, or the other way round. None leaves one out.
    """

    def __init__(
        self,
        source: TableSource,
        what: str,
        needed: Sequence[str],
        optional: Sequence[str] = (),
        renamed: Mapping[str, str | None] | None = None,
    ) -> None:
        self._is_file = not isinstance(source, pd.DataFrame)
        self.name = str(source) if self._is_file else what
        table, self._separator = (
            (source, "") if isinstance(source, pd.DataFrame) else files.read_file(Path(source))
        )
        if len(table) > files.MAX_ROWS:
            raise ValueError(f"{self.name} is past the limit of {files.MAX_ROWS:,} rows")
        headers = [_plain(header) for header in table.columns]
        self.is_craams = "idstatefrom" in headers
        self.absent = [name for name, theirs in (renamed or {}).items() if not theirs]
        ours = _our_names(headers, [*needed, *optional], renamed or {})
        if missing := [name for name in needed if name not in ours]:
            raise ValueError(
                f"{self.name} has no column {missing[0]!r}. Its columns are {list(table.columns)}."
                + " It must be separated by commas, semicolons or tabs, with its header on line 1."
                * self._is_file
            )
        self._headers = dict(zip(ours, table.columns, strict=True))
        self._unread = table.loc[:, [name not in (*needed, *optional) for name in ours]]
        wanted = [name for name in (*needed, *optional) if name in ours]
        if twice := [name for name in wanted if ours.count(name) > 1]:
            raise ValueError(f"{self.name} has two columns for {twice[0]!r}")
        cells = {name: _cells(table.iloc[:, ours.index(name)]) for name in wanted}
        filled = np.any([each.codes >= 0 for each in cells.values()], axis=0)
        if not filled.any():
            raise ValueError(f"{self.name} is empty: it has a header, and no rows")
        self._index = table.index[filled]
        self._cells = {
            name: each[filled].remove_unused_categories() for name, each in cells.items()
        }
        for name, each in self._cells.items():
            self.refuse(each.codes < 0, f"{name} is blank")
        self._warn_of_letter_case("action")
        self._warn_of_letter_case("state", "next_state")

    def _warn_of_letter_case(self, *columns: str) -> None:
        spellings: dict[str, str] = {}
        for label in (key_of(each) for column in columns for each in self.labels(column)):
            if isinstance(label, str) and spellings.setdefault(label.casefold(), label) != label:
                first = spellings[label.casefold()]
                message = f"{self.name} has both {first!r} and {label!r}, which count as two labels"
                warnings.warn(message, stacklevel=4)
                return

    def __contains__(self, column: str) -> bool:
        return column in self._cells

    def __len__(self) -> int:
        return len(self._index)

    def header(self, column: str) -> str:
        """The user's name for it."""
        return str(self._headers[column])

    def only(self, rows: np.ndarray) -> Self:
        """The rows that are flagged, under their old numbers."""
        if rows.all():
            return self
        part = copy.copy(self)
        part._index = self._index[rows]
        part._cells = {
            name: each[rows].remove_unused_categories() for name, each in self._cells.items()
        }
        return part

    def refuse_unread_flags(self, otherwise: str) -> None:
        """Refuse a column of true and false under a name that we do not know."""
        for header, column in self._unread.items():
            first = column.iloc[0]
            if _plain(header) in _COUNTERS or (_text(first) and _flag(first) < 0):
                continue
            flags = {_flag(cell) for cell in column.drop_duplicates() if _text(cell)}
            if True in flags and -1 not in flags:
                raise ValueError(
                    f"{self.name} has no column 'terminated', but its column {header!r} may mark "
                    f"where episodes end. If it does, name it 'terminated'. {otherwise}"
                )

    def row(self, position: int) -> str:
        """A file's is its line, as a spreadsheet numbers them."""
        label = self._index[position]
        return f"row {label + 1 if self._is_file else label}"

    def cell(self, column: str, position: int) -> Any:
        return self.labels(column)[self._cells[column].codes[position]]

    def refuse(self, wrong: np.ndarray, fault: str, column: str | None = None) -> None:
        if wrong.any():
            first = int(wrong.argmax())
            given = f"{column} {self.cell(column, first)!r} " if column else ""
            raise ValueError(f"{self.name}, {self.row(first)}: {given}{fault}")

    def labels(self, column: str) -> list[Hashable]:
        """The distinct ones. In a file, a leading apostrophe only marks text."""
        found = self._cells[column].categories.tolist()
        return [key_of(text.removeprefix("'")) for text in found] if self._is_file else found

    def column(self, column: str) -> list[Hashable]:
        labels = self.labels(column)
        return [labels[code] for code in self._cells[column].codes]

    def places(self, column: str, names: Names) -> np.ndarray:
        return names.find(self.labels(column), as_numbers=True)[self._cells[column].codes]

    def numbers(self, column: str) -> np.ndarray:
        cells = self._cells[column]
        distinct = cells.categories
        if self._is_file:
            distinct, unclear = files.with_points(distinct, self._separator)
            fault = "has a mark that may group thousands. Save it ungrouped, or with 4 decimals."
            self.refuse(unclear[cells.codes], fault, column)
        are_numbers = np.isfinite(np.asarray(pd.to_numeric(distinct, errors="coerce"), float))
        self.refuse(~are_numbers[cells.codes], "is not a finite number", column)
        return np.asarray(distinct, object).astype(float)[cells.codes]

    def flags(self, column: str) -> np.ndarray:
        """All false, if there is no such column."""
        if column not in self:
            return np.zeros(len(self), bool)
        read = [_flag(label) for label in self.labels(column)]
        flags = np.array(read, np.int8)[self._cells[column].codes]
        self.refuse(flags < 0, "is not true, false, 1 or 0", column)
        return flags.astype(bool)


def _text(cell: object) -> str:
    return "" if pd.isna(cell) is True else str(key_of(cell))


def _flag(cell: object) -> int:
    """1, 0, or -1 for what is no flag."""
    return _FLAGS.get(_text(cell).lower(), -1)


def _plain(header: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(header).strip().lower())


def _our_names(
    headers: list[str], known: list[str], renamed: Mapping[str, str | None]
) -> list[str]:
    if not set(renamed) <= set(known) and set(renamed.values()) <= set(known):
        renamed = {str(ours): theirs for theirs, ours in renamed.items()}
    theirs = {_plain(name): ours for ours, name in renamed.items() if name}
    for names, valid in (renamed, known), (theirs, headers):
        if unknown := [name for name in names if name not in valid]:
            raise ValueError(f"columns has {unknown[0]!r}, which is none of {valid}")
    usual = {
        other: ours
        for ours in known
        for other in OTHER_NAMES.get(ours, ())
        if ours not in headers and ours not in renamed
    }
    taken = dict.fromkeys(renamed, "")
    return [(CRAAM | usual | taken | theirs).get(header, header) for header in headers]


def _cells(column: pd.Series) -> pd.Categorical:
    """With blank ones as missing."""
    cells = pd.Categorical(column)
    blank = [each for each in cells.categories if isinstance(each, str) and not each.strip()]
    return cells.remove_categories(blank)
