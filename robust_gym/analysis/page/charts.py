"""The geometry of the pages' small charts. A template draws it as SVG, in the page's own colours.

No chart holds a user's name, so none has to make room for one.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

WIDTH, HEIGHT = 300, 150
TOP, BOTTOM, RIGHT, LETTER = 8, 24, 12, 7.4  # margins, and the width of a digit
MOST_POINTS = 300


class Line(NamedTuple):
    """`style` picks its colour and dashes. `bars` gives a low and a high end for each point."""

    style: str
    x: Sequence[float]
    y: Sequence[float]
    bars: Sequence[tuple[float, float]] = ()
    tips: Sequence[str] = ()


class Dot(NamedTuple):
    x: float
    y: float
    low: float
    high: float
    tip: str


class Series(NamedTuple):
    style: str
    path: str
    dots: list[Dot]


class Chart(NamedTuple):
    """In the SVG's own units. `level` is a line across it, and `mark` one down it."""

    left: float
    traces: list[Series]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    level: float | None
    mark: float | None
    width: int = WIDTH
    height: int = HEIGHT
    right: int = WIDTH - RIGHT
    top: int = TOP
    bottom: int = HEIGHT - BOTTOM


def chart(
    lines: Sequence[Line],
    level: float | None = None,
    mark: float | None = None,
    of_shares: bool = False,
    in_logs: bool = False,
    x_ends: tuple[float, float] | None = None,
) -> Chart:
    """With `of_shares`, it runs from 0% to 100%, so that all such charts read alike."""
    xs = np.concatenate([np.asarray(line.x, float) for line in lines])
    x_low, x_high = x_ends or _ends(xs)
    y_low, y_high, y_ticks = 0.0, 1.0, [(0.0, "0%"), (0.5, "50%"), (1.0, "100%")]
    if not of_shares:
        ys = [np.asarray(line.y, float) for line in lines]
        y_low, y_high = _ends(np.concatenate([*ys, [np.nan if level is None else level]]))
        y_ticks = _ticks(y_low, y_high, 3)
    left = 11 + LETTER * max(len(label) for _, label in y_ticks)
    across = _scale(x_low, x_high, left + 6, WIDTH - RIGHT - 6, in_logs)
    up = _scale(y_low, y_high, HEIGHT - BOTTOM - 4, TOP, in_logs=False)
    x_ticks = _spaced([(across(x), text) for x, text in _x_ticks(x_low, x_high, xs, in_logs)])
    return Chart(
        left=left,
        traces=[_trace(line, across, up) for line in lines],
        x_ticks=x_ticks,
        y_ticks=[(up(y), text) for y, text in y_ticks],
        level=None if level is None else up(level),
        mark=None if mark is None else across(mark),
    )


def _ends(values: np.ndarray) -> tuple[float, float]:
    finite = values[np.abs(values) < 1e300]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    room = (abs(low) / 10 or 1) * (high - low <= 1e-12 * abs(low))
    return float(low - room), float(high + room)


def _scale(
    low: float, high: float, start: float, end: float, in_logs: bool
) -> Callable[[float], float]:
    warp = np.log if in_logs else float
    return lambda v: round(
        start + (end - start) * float((warp(v) - warp(low)) / (warp(high) - warp(low))), 1
    )


def _ticks(low: float, high: float, count: int, whole: bool = False) -> list[tuple[float, str]]:
    locator = MaxNLocator(count, steps=[1, 2, 5, 10], integer=whole)
    values = [float(value) + 0.0 for value in locator.tick_values(low, high)]
    slack = 1e-9 * (high - low)
    inside = [value for value in values if low - slack <= value <= high + slack]
    return [(value, f"{0 if abs(value) < slack else value:.10g}") for value in inside or [low]]


def _x_ticks(low: float, high: float, xs: np.ndarray, in_logs: bool) -> list[tuple[float, str]]:
    if in_logs and high > 5 * low:
        powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
        values = np.outer(powers, [1, 2, 5]).ravel()
        return [(value, f"{value:.10g}") for value in values if low <= value <= high]
    return _ticks(low, high, 5, whole=bool((xs == xs.round()).all()))


def _spaced(ticks: list[tuple[float, str]]) -> list[tuple[float, str]]:
    """Without those whose labels would touch the one before, or leave the chart."""
    kept, free_from = [], 0.0
    for x, text in ticks:
        half = LETTER * len(text) / 2
        if x - half >= free_from and x + half <= WIDTH:
            kept.append((x, text))
            free_from = x + half + LETTER
    return kept


def _trace(line: Line, across: Callable[[float], float], up: Callable[[float], float]) -> Series:
    x, y = np.asarray(line.x, float), np.asarray(line.y, float)
    shown = [index for index in _thinned(y) if abs(y[index]) < 1e300]
    path = " ".join(f"{across(x[index])},{up(y[index])}" for index in shown)
    dots = [
        Dot(across(x[index]), up(y[index]), up(low), up(high), line.tips[index])
        for index, (low, high) in enumerate(line.bars)
    ]
    return Series(line.style, path, dots)


def _thinned(y: np.ndarray) -> list[int]:
    """Each stretch keeps its lowest and its highest point, so that no spike is lost."""
    if len(y) <= MOST_POINTS:
        return list(range(len(y)))
    stretches, y = np.array_split(np.arange(len(y)), MOST_POINTS // 2), np.nan_to_num(y)
    extremes = (each[pick(y[each])] for each in stretches for pick in (np.argmin, np.argmax))
    return sorted({0, len(y) - 1, *map(int, extremes)})
