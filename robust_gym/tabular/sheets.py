"""A log's or a model's table, read as labels, flags and numbers."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from robust_gym.core import tables
from robust_gym.core.tables import Renames, SizeLimits, Table, TableSource, plain
from robust_gym.tabular.labels import Names, key_of

LIMITS = SizeLimits(rows=20_000_000, bytes=1_000_000_000)
OTHER_NAMES = {
    "state": "idstatefrom",  # CRAAM's, as are the next two
    "action": "idaction",
    "next_state": "idstateto",
    "terminated": "terminal terminals is_terminal termination terminations is_terminated",
    "truncated": "truncation truncations is_truncated timeout timeouts TimeLimit.truncated",
    "done": "dones is_done",
    "episode": "episode_id",
    "env": "env_id env_index",
}
_COUNTERS = ("step", "t", "time", "timestep", "index", "unnamed_0", "")
_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1", "1,0"), True)
_FLAGS |= dict.fromkeys(("false", "f", "no", "n", "0", "0,0"), False)
_GROUPED = r"[+-]?[1-9]\d{{0,2}}[{}]\d{{3}}"  # 1,234 or 1.234


@dataclass(frozen=True, eq=False)
class Sheet(Table):
    """A table under our names for its columns, with no blank cell.

    Attributes:
        headers: The user's name for each column.
        unread: The columns whose names we do not know.
        left_out: Our names for those that the user says it lacks.
    """

    headers: dict[str, Any] = field(default_factory=dict)
    unread: pd.DataFrame = field(default_factory=pd.DataFrame)
    left_out: Sequence[str] = ()

    @property
    def can_end(self) -> bool:
        return "terminated" in self or "done" in self

    def _label(self, cell: Any) -> Hashable:
        """In a CSV file, a leading apostrophe only marks text."""
        return key_of(cell.removeprefix("'")) if self.separator and isinstance(cell, str) else cell

    def cell(self, column: str, position: int) -> Any:
        return self._label(self.cells[column].iloc[[position]].item())

    def labels(self, column: str) -> list[Hashable]:
        """The distinct ones, as they first appear."""
        return [self._label(cell) for cell in self.cells[column].drop_duplicates()]

    def codes(self, column: str) -> np.ndarray:
        """Each row's place among the `labels`."""
        return pd.factorize(self.cells[column])[0]

    def column(self, column: str) -> list[Hashable]:
        labels = self.labels(column)
        return [labels[code] for code in self.codes(column)]

    def places(self, column: str, names: Names) -> np.ndarray:
        return names.find(self.labels(column), as_numbers=True)[self.codes(column)]

    def numbers(self, column: str) -> np.ndarray:
        """Rewards may run to thousands, so a number such as `1,234` needs the others to tell."""
        cells = self.cells[column]
        if not pd.api.types.is_numeric_dtype(cells):
            distinct = cells.drop_duplicates()
            text, mark = tables.stripped(distinct), "." if self.separator == ";" else ","
            marked = text.str.contains(mark, regex=False).to_numpy(bool)
            if text[marked].str.fullmatch(_GROUPED.format(mark)).all():
                self.refuse(
                    marked[self.codes(column)],
                    "has a mark that may group thousands. Save it ungrouped, or with 4 decimals.",
                    column,
                )
        return super().numbers(column)

    def flags(self, column: str) -> np.ndarray:
        """All false, if there is no such column."""
        if column not in self:
            return np.zeros(len(self), bool)
        flags = np.array([_flag(label) for label in self.labels(column)])[self.codes(column)]
        self.refuse(flags < 0, "is not true, false, 1 or 0", column)
        return flags.astype(bool)

    def refuse_unread_flags(self, otherwise: str) -> None:
        """Refuse a column of true and false under a name that we do not know."""
        for header, column in self.unread.items():
            first = column.iloc[0]
            if plain(header) in _COUNTERS or (_text(first) and _flag(first) < 0):
                continue
            flags = {_flag(cell) for cell in column.drop_duplicates() if _text(cell)}
            if True in flags and -1 not in flags:
                raise ValueError(
                    f"{self.name} has no column 'terminated', but its column {header!r} may mark "
                    f"where episodes end. If it does, name it 'terminated'. {otherwise}"
                )


def read_sheet(
    source: TableSource,
    name: str,
    needed: Sequence[str],
    optional: Sequence[str] = (),
    renames: Renames | None = None,
) -> Sheet:
    """`name` is what messages call a DataFrame."""
    LIMITS.check([source], name)
    renames = renames or {}
    usual = {ours: [ours, *OTHER_NAMES.get(ours, "").split()] for ours in (*needed, *optional)}
    spellings = tables.renamed(usual, renames)
    table = tables.read_table(source, name, chain(*spellings.values()), has_labels=True)
    headers = table.find({ours: own[:1] for ours, own in spellings.items()})
    headers |= table.find({ours: own for ours, own in spellings.items() if ours not in headers})
    for ours in usual:
        if ours not in headers and (ours in needed or renames.get(ours)):
            raise ValueError(table.lacking(f"no column {renames.get(ours) or ours!r}"))

    cells = pd.DataFrame({ours: _compact(table.cells[header]) for ours, header in headers.items()})
    unread = table.cells.loc[:, ~table.cells.columns.isin(list(headers.values()))]
    left_out = [ours for ours, header in renames.items() if not header]
    sheet = Sheet(table.name, cells, table.separator, headers, unread, left_out)
    sheet = sheet.only(cells.notna().any(axis=1).to_numpy())
    if not len(sheet):
        raise ValueError(f"{sheet.name} is empty: it has a header, and no rows")
    for ours, column in sheet.cells.items():
        sheet.refuse(column.isna().to_numpy(), f"{ours} is blank")
    _warn_of_letter_case(sheet, "action")
    _warn_of_letter_case(sheet, "state", "next_state")
    return sheet


def _compact(column: pd.Series) -> pd.Series:
    """Numbers as they are, and anything else as categories. Blank text is missing."""
    column = column.infer_objects()
    if pd.api.types.is_numeric_dtype(column):
        return column
    cells = column.astype("category").cat
    blank = [each for each in cells.categories if isinstance(each, str) and not each.strip()]
    return cells.remove_categories(blank)


def _warn_of_letter_case(sheet: Sheet, *columns: str) -> None:
    spellings: dict[str, str] = {}
    for label in (key_of(each) for column in columns for each in sheet.labels(column)):
        if isinstance(label, str) and spellings.setdefault(label.casefold(), label) != label:
            first = spellings[label.casefold()]
            message = f"{sheet.name} has both {first!r} and {label!r}, which count as two labels"
            warnings.warn(message, stacklevel=4)
            return


def _text(cell: object) -> str:
    return "" if pd.isna(cell) is True else str(key_of(cell))


def _flag(cell: object) -> int:
    """1, 0, or -1 for what is no flag."""
    return _FLAGS.get(_text(cell).lower(), -1)
