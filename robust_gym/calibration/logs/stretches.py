"""Logs as people record them, cut into stretches that have no gap."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from robust_gym.calibration.logs.columns import COMMANDED, KINDS, TIME, Columns, check_sizes, column
from robust_gym.core.tables import Renames, TableSource

LONGEST_PERIOD = 0.11  # s, between rows: 10 Hz, with some jitter
GAP_IN_PERIODS, SHORTEST_GAP = 4, 0.02  # a gap is longer than both; the second is in s
FEWEST_SAMPLES = 10  # in a stretch
MOST_RESTARTS = 1000  # of the clock, in one log
_SAME_STAMP = 0.05  # of a period; rows that are nearer were stamped as they arrived together
_DIGITS = 6  # of a second, which is what a time from the epoch keeps as a float
_UNITS = {"milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}

Logs = TableSource | Sequence[TableSource]


@dataclass(frozen=True, eq=False)
class Log:
    """One stretch with no gap. A joint's column is all NaN where the log has none of that kind.

    Attributes:
        time: (samples,), s; from 0, and strictly rising.
        position: (samples, joints), rad, or m for a joint that slides.
        velocity: (samples, joints), rad/s.
        target: (samples, joints), rad.
        torque: (samples, joints), N m.
    """

    time: np.ndarray
    position: np.ndarray
    velocity: np.ndarray
    target: np.ndarray
    torque: np.ndarray

    @property
    def has_target(self) -> np.ndarray:
        """(joints,), as `has_torque` is."""
        return ~np.isnan(self.target[0])

    @property
    def has_torque(self) -> np.ndarray:
        return ~np.isnan(self.torque[0])


def read_logs(
    logs: Logs, joints: Sequence[str], columns: Renames | None = None, passive: Collection[str] = ()
) -> list[Log]:
    """Every stretch of every log. Each joint in it needs a position, and a target or a torque.

    `Columns` explains the last two arguments.
    """
    sources = logs if isinstance(logs, Sequence) and not isinstance(logs, str) else [logs]
    kinds = str, os.PathLike, pd.DataFrame
    if not sources or not all(isinstance(each, kinds) for each in sources):
        raise ValueError(f"log must be a file, a DataFrame or a list of them, got {logs!r:.80}")
    check_sizes(sources)
    needed = Columns(joints, columns or {}, passive)
    stretches = []
    for number, source in enumerate(sources, 1):
        table = needed.read(source, "the log" if len(sources) == 1 else f"log {number}")
        stretches += _cut_at_gaps(table.cells, table.name, joints)
    return stretches


def _cut_at_gaps(table: pd.DataFrame, name: str, joints: Sequence[str]) -> list[Log]:
    table[TIME] = (table[TIME] - table[TIME].min()).round(_DIGITS)
    positions = [ours for ours in table.columns if ours.endswith(".position")]
    stretches: list[Log] = []
    for recording in _recordings(table, positions, name):
        merged = _in_order(recording)
        _check_the_clock(merged.index.to_numpy(), len(recording), name)
        stretches += _stretches(_without_bursts(merged), joints)
    if not stretches:
        raise ValueError(
            f"{name} is too short: it has no {FEWEST_SAMPLES} rows in a row without a gap"
        )
    return stretches


def _recordings(table: pd.DataFrame, positions: list[str], name: str) -> list[pd.DataFrame]:
    """Rows may be out of order. But if sorting makes the motion jagged, the clock was restarted."""
    restarts = (table[TIME].diff() < 0).cumsum()
    if not restarts.iloc[-1]:
        return [table]

    def travel(rows: pd.DataFrame) -> float:
        return float(rows[positions].ffill().diff().abs().sum().sum())

    if travel(table.sort_values(TIME, kind="stable")) <= 2 * travel(table):
        return [table]
    restarts = (table[TIME].diff() < -LONGEST_PERIOD).cumsum()
    if restarts.iloc[-1] > MOST_RESTARTS:
        raise ValueError(
            f"{name} is past the limit of {MOST_RESTARTS:,} restarts of its clock. Give a part of "
            "it, or times that keep rising."
        )
    return [rows for _, rows in table.groupby(restarts)]


def _in_order(table: pd.DataFrame) -> pd.DataFrame:
    """Indexed by time, with the mean of the rows that share a stamp."""
    is_rising = table[TIME].is_monotonic_increasing and table[TIME].is_unique
    return table.set_index(TIME) if is_rising else table.groupby(TIME).mean()


def _check_the_clock(stamps: np.ndarray, rows: int, name: str) -> None:
    period = float(np.median(np.diff(stamps))) if len(stamps) > 1 else np.inf
    if rows < FEWEST_SAMPLES or period <= LONGEST_PERIOD:
        return
    if rows > 5 * len(stamps):
        raise ValueError(
            f"{name} has only {len(stamps):,} different times in {rows:,} rows. Its times were "
            "probably rounded: save them with their fractions of a second."
        )
    unit = next((unit for unit, per in _UNITS.items() if period / per <= LONGEST_PERIOD), None)
    cause = f"It is probably in {unit}: divide it by {_UNITS[unit]:,.0f}. " if unit else ""
    raise ValueError(
        f"{name}: time must be in seconds, and its rows are {period:g} apart. {cause}A log needs "
        "at least 10 rows a second."
    )


def _without_bursts(table: pd.DataFrame) -> pd.DataFrame:
    """Rows with almost one stamp become their mean, or the motion between them would seem fast."""
    time = table.index.to_numpy(float)
    bursts = np.cumsum(np.diff(time, prepend=-np.inf) > _SAME_STAMP * _period(time))
    if bursts[-1] == len(time):
        return table
    return table.reset_index().groupby(bursts).mean().set_index(TIME)


def _stretches(table: pd.DataFrame, joints: Sequence[str]) -> Iterator[Log]:
    """`table` is indexed by time."""
    time = table.index.to_numpy(float)
    if len(time) < FEWEST_SAMPLES:
        return
    filled = {str(ours): _filled(time, cells) for ours, cells in table.items()}
    whole = np.flatnonzero(np.all([~np.isnan(each) for each in filled.values()], axis=0))
    breaks = (np.diff(whole) > 1) | (np.diff(time[whole]) > _longest_step(time))
    arrays = {kind: _by_joint(filled, joints, kind, len(time)) for kind in KINDS}
    for places in np.split(whole, np.flatnonzero(breaks) + 1):
        if len(places) >= FEWEST_SAMPLES:
            rows = slice(places[0], places[-1] + 1)
            since = (time[rows] - time[places[0]]).round(_DIGITS)
            yield Log(since, **{kind: arrays[kind][rows] for kind in KINDS})


def _by_joint(
    cells: Mapping[str, np.ndarray], joints: Sequence[str], kind: str, rows: int
) -> np.ndarray:
    """One kind of column, `(rows, joints)`. If no joint has it, it takes no memory."""
    names = [column(joint, kind) for joint in joints]
    blank = np.broadcast_to(np.nan, (rows, len(joints)))
    if not any(name in cells for name in names):
        return blank
    return np.column_stack([cells.get(name, blank[:, 0]) for name in names])


def _period(time: np.ndarray) -> float:
    """Rows may come in bursts, so it is one of the longer steps."""
    return float(np.quantile(np.diff(time), 0.9, method="lower")) if len(time) > 1 else 0.0


def _longest_step(time: np.ndarray) -> float:
    """The longest that is no gap."""
    return max(GAP_IN_PERIODS * _period(time), SHORTEST_GAP)


def _filled(time: np.ndarray, cells: pd.Series) -> np.ndarray:
    """Across a few blank cells a command holds, and a measurement is interpolated."""
    values = cells.to_numpy(float)
    known = ~np.isnan(values)
    if known.all() or not known.any():
        return values
    stamps = pd.Series(np.where(known, time, np.nan))
    before, after = stamps.ffill().to_numpy(), stamps.bfill().to_numpy()
    longest = _longest_step(time[known])
    if str(cells.name).endswith(COMMANDED):
        hole = np.nan_to_num(after, nan=time[-1]) - before
        guess = cells.ffill().to_numpy(float)
    else:
        hole = after - before
        guess = np.interp(time, time[known], values[known])
    return np.where(hole <= longest, guess, np.nan)
