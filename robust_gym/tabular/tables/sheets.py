"""Reading the columns of a log or a model, from a CSV or a DataFrame."""

import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from robust_gym._checks import check_choice
from robust_gym._files import PathLike
from robust_gym.tabular.labels import Names, key_of

MAX_ROWS, MAX_BYTES = 20_000_000, 1_000_000_000
CRAAM = {"idstatefrom": "state", "idaction": "action", "idstateto": "next_state"}
_FLAGS = {"true": True, "false": False, "yes": True, "no": False, "1": True, "0": False}

Source: TypeAlias = PathLike | pd.DataFrame


class Sheet:
    """Columns by our names for them. Letter case and spaces in a header do not count.

    Args:
        what: What messages call a DataFrame.
        renamed: The user's names for ours, or the other way round.
    """

    def __init__(
        self,
        source: Source,
        what: str,
        needed: Sequence[str],
        optional: Sequence[str] = (),
        renamed: Mapping[str, str] | None = None,
    ) -> None:
        self._is_file = not isinstance(source, pd.DataFrame)
        self.name = str(source) if self._is_file else what
        table = source if isinstance(source, pd.DataFrame) else _read(Path(source))
        if len(table) > MAX_ROWS:
            raise ValueError(f"{self.name} is past the limit of {MAX_ROWS:,} rows")
        headers = [_plain(header) for header in table.columns]
        self.is_craams = "idstatefrom" in headers
        ours = _our_names(headers, [*needed, *optional], renamed or {})
        if missing := [name for name in needed if name not in ours]:
            raise ValueError(
                f"{self.name} has no column {missing[0]!r}. Its columns are {list(table.columns)}."
                + " It must be separated by commas, with its header on line 1." * self._is_file
            )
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

    def labels(self, column: str) -> list[Any]:
        """The distinct ones. In a file, a leading apostrophe only marks text."""
        found = self._cells[column].categories.tolist()
        return [key_of(text.removeprefix("'")) for text in found] if self._is_file else found

    def column(self, column: str) -> list[Any]:
        labels = self.labels(column)
        return [labels[code] for code in self._cells[column].codes]

    def places(self, column: str, names: Names) -> np.ndarray:
        return names.find(self.labels(column))[self._cells[column].codes]

    def numbers(self, column: str) -> np.ndarray:
        cells = self._cells[column]
        are_numbers = np.isfinite(
            np.asarray(pd.to_numeric(cells.categories, errors="coerce"), float)
        )
        self.refuse(~are_numbers[cells.codes], "is not a finite number", column)
        return np.asarray(cells.categories, object).astype(float)[cells.codes]

    def flags(self, column: str) -> np.ndarray:
        """All false, if there is no such column."""
        if column not in self:
            return np.zeros(len(self), bool)
        read = [_FLAGS.get(str(key_of(label)).lower(), -1) for label in self.labels(column)]
        flags = np.array(read, np.int8)[self._cells[column].codes]
        self.refuse(flags < 0, "is not true, false, 1 or 0", column)
        return flags.astype(bool)


def _read(path: Path) -> pd.DataFrame:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is past the limit of {MAX_BYTES:,} bytes")
    options = {"header": None, "dtype": "category", "na_filter": False, "skip_blank_lines": False}
    try:
        table = pd.read_csv(path, encoding="utf-8-sig", nrows=MAX_ROWS + 2, **options)
    except pd.errors.EmptyDataError:
        raise ValueError(f"{path} is empty, or its first line is") from None
    except UnicodeError as error:
        raise ValueError(f"{path} must be saved as CSV in UTF-8: {error}") from None
    except pd.errors.ParserError as error:
        raise ValueError(
            f"{path} must be separated by commas, with its header on line 1 and points in its "
            f"decimals. {str(error).strip()}"
        ) from None
    return table.iloc[1:].set_axis(table.iloc[0].tolist(), axis=1)


def _plain(header: Any) -> str:
    return re.sub(r"[\s_-]+", "_", str(header).strip().lower())


def _our_names(headers: list[str], known: list[str], renamed: Mapping[str, str]) -> list[str]:
    if not set(renamed) <= set(known) and set(renamed.values()) <= set(known):
        renamed = {ours: theirs for theirs, ours in renamed.items()}
    theirs = {_plain(name): check_choice("column", ours, known) for ours, name in renamed.items()}
    for name in theirs:
        check_choice("column", name, headers)
    taken = dict.fromkeys(renamed, "")
    return [(CRAAM | taken | theirs).get(header, header) for header in headers]


def _cells(column: pd.Series) -> pd.Categorical:
    """With blank ones as missing."""
    cells = pd.Categorical(column)
    blank = [each for each in cells.categories if isinstance(each, str) and not each.strip()]
    return cells.remove_categories(blank)
