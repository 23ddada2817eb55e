"""A CSV's cells as text, and that text as numbers."""

from pathlib import Path

import numpy as np
import pandas as pd

MAX_ROWS, MAX_BYTES = 20_000_000, 1_000_000_000
SEPARATORS = ",;\t"
HEADER_BYTES = 100_000
_GROUPED = r"[+-]?[1-9]\d{{0,2}}[{}]\d{{3}}"  # 1,234 or 1.234


def read_file(path: Path) -> tuple[pd.DataFrame, str]:
    """The cells, indexed by line from 0, and their separator: the one that the header has most."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is past the limit of {MAX_BYTES:,} bytes")
    with path.open("rb") as file:
        header = file.readline(HEADER_BYTES).partition(b"\r")[0]
    separator = max(SEPARATORS, key=lambda each: header.count(each.encode()))
    options = {"header": None, "dtype": "category", "na_filter": False, "skip_blank_lines": False}
    try:
        table = pd.read_csv(
            path, sep=separator, encoding="utf-8-sig", nrows=MAX_ROWS + 2, **options
        )
    except pd.errors.EmptyDataError:
        raise ValueError(f"{path} is empty, or its first line is") from None
    except UnicodeError as error:
        raise ValueError(f"{path} must be saved as CSV in UTF-8: {error}") from None
    except pd.errors.ParserError as error:
        raise ValueError(
            f"{path} must have its header on line 1, and if commas separate its cells, points in "
            f"its decimals. {str(error).strip()}"
        ) from None
    return table.iloc[1:].set_axis(table.iloc[0].tolist(), axis=1), separator


def with_points(cells: pd.Index, separator: str) -> tuple[pd.Index, np.ndarray]:
    """A column's distinct cells with decimal points, and those whose mark may group thousands."""
    cells = cells.str.strip()
    commas, points = (np.asarray(cells.str.contains(mark, regex=False)) for mark in ",.")
    unclear = commas & points.any()
    mark, marked = (".", points) if separator == ";" else (",", commas)
    if cells[marked].str.fullmatch(_GROUPED.format(mark)).all():
        unclear |= marked
    return cells.str.replace(",", ".", regex=False), unclear
