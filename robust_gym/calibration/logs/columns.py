"""A log's columns: our names for them, the user's names, and their cells as numbers."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd
from pandas.api import types

from robust_gym.core import tables
from robust_gym.core.tables import Renames, SizeLimits, Table, TableSource, stripped

TIME = "time"
COMMANDED = ("target", "torque")
KINDS = ("position", "velocity", *COMMANDED)
LIMITS = SizeLimits(  # of all the logs of one fit together
    rows=2_000_000,
    bytes=500_000_000,
    cells=20_000_000,
    advice=" Give a part in which the joints move, with only the columns that a fit reads. A "
    "minute is enough.",
)
_FORMULA_MARKS = ("=", "+", "-", "@")


def column(joint: str, kind: str) -> str:
    return f"{joint}.{kind}"


def as_text(header: str) -> str:
    """The header, after an apostrophe if a spreadsheet would take it for a formula."""
    return f"'{header}" if header.lstrip().startswith(_FORMULA_MARKS) else header


def check_sizes(logs: Sequence[TableSource]) -> None:
    LIMITS.check(logs, "The log" if len(logs) == 1 else "The total of the logs")


class Columns:
    """The columns that a machine's log must have. A joint may have none, if another has some.

    Args:
        renames: A kind, such as `position`, takes a header that holds `{joint}` or `{index}`.
        passive: The joints that need no target or torque.
    """

    def __init__(self, joints: Sequence[str], renames: Renames, passive: Collection[str]) -> None:
        self.joints, self._renames = list(joints), renames
        self._passive = passive
        ours = [TIME, *(column(joint, kind) for joint in joints for kind in KINDS)]
        self._spellings = tables.renamed({name: [name] for name in ours}, self._spelled_out())

    def _spelled_out(self) -> Renames:
        spelled: dict[str, str | None] = {}
        for kind in self._renames.keys() & KINDS:
            form = self._renames[kind]
            for index, joint in enumerate(self.joints):
                header = form and form.replace("{index}", str(index)).replace("{joint}", joint)
                spelled[column(joint, kind)] = header
        spelled |= {name: header for name, header in self._renames.items() if name not in KINDS}
        headers = [header for header in spelled.values() if header]
        if twice := [header for header in headers if headers.count(header) > 1]:
            raise ValueError(
                f"columns gives {twice[0]!r} for more than one column. To rename a kind for every "
                "joint, put {joint} or {index} in the name, as in position=q_{joint}."
            )
        return spelled

    def read(self, source: TableSource, name: str) -> Table:
        """The rows that have a time, and the columns that are not blank, as numbers."""
        table = tables.read_table(source, name, chain(*self._spellings.values()))
        headers = table.find(self._spellings)
        if lacking := self._lacking(headers):
            raise ValueError(
                f"{table.lacking(lacking)} If they go by other names, give those with `columns`, "
                "or --column in a terminal."
            )
        cells = _samples(table.cells) if table.separator else table.cells
        table = replace(table, cells=cells[list(headers.values())].set_axis(list(headers), axis=1))
        numbers = {ours: table.numbers(ours) for ours in headers if ours != TIME}
        cells = pd.DataFrame({TIME: _seconds(table), **numbers})
        cells = cells.dropna(subset=TIME).dropna(axis=1, how="all")
        if cells.empty:
            raise ValueError(f"{table.name} is empty: it has no row with a time")
        if lacking := self._lacking(cells.columns):
            raise ValueError(f"{table.name} has {lacking}: those columns are blank")
        return Table(table.name, cells)

    def _lacking(self, found: Collection[str]) -> str:
        """What a log with only these columns lacks, in words."""
        there = [j for j in self.joints if any(column(j, kind) in found for kind in KINDS)]
        wanted = there or self.joints

        def without(*kinds: str) -> list[str]:
            return [j for j in wanted if not any(column(j, kind) in found for kind in kinds)]

        faults = []
        met = {*found, *(name.rpartition(".")[2] for name in found)}  # a kind, by any one joint
        if unfound := [h for name, h in self._renames.items() if h and name not in met]:
            faults.append(f"no column {', '.join(map(repr, unfound))}")
        if TIME not in found and not self._renames.get(TIME):
            faults.append(f"no column {TIME!r}")
        if unmeasured := without("position"):
            faults.append(f"no JOINT.position for {', '.join(unmeasured)}")
        if undriven := [joint for joint in without(*COMMANDED) if joint not in self._passive]:
            which = "them" if undriven == unmeasured else ", ".join(undriven)
            faults.append(f"no JOINT.target or JOINT.torque for {which}")
        return ", and ".join(faults)


def _samples(rows: pd.DataFrame) -> pd.DataFrame:
    """A CSV file's rows, less those that loggers write beside their samples."""
    if rows.iloc[-2:, -1].notna().tolist() == [True, False]:
        rows = rows.iloc[:-1]  # the logger was stopped within a line, perhaps within a number
    if not stripped(pd.Series(rows.iloc[:1].to_numpy().ravel())).str.contains(r"\d").any():
        rows = rows.iloc[1:]  # a row of units
    if not types.is_numeric_dtype(rows.iloc[:, 0]):  # comments, or the header of a joined file
        first = stripped(rows.iloc[:, 0]).fillna("")
        rows = rows[~(first.str.startswith("#") | first.eq(rows.columns[0] or "#"))]
    return rows


def _seconds(table: Table) -> np.ndarray:
    """The column of times. Dates and durations count from the earliest."""
    times = table.cells[TIME]
    if times.dtype.kind not in "mM":
        if types.is_numeric_dtype(times) or not stripped(times).str.contains(":").any():
            return table.numbers(TIME)
        text = stripped(times).str.replace(",", ".", regex=False)
        if text.str.match(r"\d{4}").any():
            times = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
        else:
            times = pd.to_timedelta(text, errors="coerce")
        fault = "is not seconds, nor a time such as 2025-01-31 14:05:09.125 or 14:05:09.125"
        table.refuse((times.isna() & text.notna()).to_numpy(), fault, TIME)
    return (times - times.min()).dt.total_seconds().to_numpy(float, na_value=np.nan)
