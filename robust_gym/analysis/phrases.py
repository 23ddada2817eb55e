"""Numbers and lists, as a sentence or a JSON file would have them."""

import json
import math
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from robust_gym.evaluation.report.report import Report
from robust_gym.evaluation.report.statistics import has_diverged
from robust_gym.parameters.spans import Span

MOST_LISTED, MOST_LETTERS = 5, 140  # of the names in one sentence
MOST_SHIFTS = 3


class Told:
    """A result that prints as its `sentences`."""

    def sentences(self) -> list[str]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return paragraph(self.sentences())


def paragraph(sentences: Iterable[str]) -> str:
    return textwrap.fill(" ".join(sentences), 100, break_long_words=False, break_on_hyphens=False)


def number(value: float, unlike: float | None = None) -> str:
    """In four digits, or as many more as tell it from `unlike`."""
    return "-" if pd.isna(value) else format(value, number_format(value, unlike))


def number_format(value: float, unlike: float | None = None) -> str:
    for digits in range(4, 18):
        spec = f",.{digits - 4}f" if 1000 <= abs(value) < 1e9 else f".{digits}g"
        if unlike is None or unlike == value or math.isnan(value):
            break
        if (float(format(value, spec.lstrip(","))) - unlike) * (value - unlike) > 0:
            break
    return spec


def percent(share: float) -> str:
    """Of a share that the user gave. One that follows from a rate in time gets three digits."""
    return f"{100 * share:.{6 if round(share, 8) == share else 3}g}%"


def share(measured: float) -> str:
    """To a tenth of a point; but never 0% or 100%, unless it is."""
    if 0 < measured < 0.001:
        return "under 0.1%"
    return "over 99.9%" if 0.999 < measured < 1 else f"{round(100 * measured, 1):g}%"


def at_most(limit: float, line: float) -> str:
    return _outward(limit, line, math.ceil)


def at_least(limit: float, line: float) -> str:
    return _outward(limit, line, math.floor)


def _outward(limit: float, line: float, rounded: Callable[[float], int]) -> str:
    """A confidence limit, rounded the safe way, and kept on its own side of `line`."""
    for digits in range(3, 12):
        shown = rounded(round(limit * 10**digits, 9)) / 10**digits
        if (shown > line) == (limit > line):
            break
    return f"{100 * shown:.10g}%"


def points(difference: float, signed: bool = True) -> str:
    """A difference of two rates, in percentage points."""
    size = 100 * difference
    text = f"{round(size, 1):+g}" if abs(size) >= 0.1 else f"{size:+.1g}"
    return text if signed and size else text.lstrip("+-")


def interval(low: float, high: float) -> str:
    """Of a difference of two rates, rounded outward."""
    is_near_an_edge = min(abs(low), abs(high)) < 0.05  # of a verdict
    parts = 100 if is_near_an_edge else 10  # of a point
    low, high = (round(100 * parts * end, 6) for end in (low, high))
    ends = math.floor(low) / parts, math.ceil(high) / parts
    return " to ".join(f"{end:+g}" if end else "0" for end in ends)


def decimals(span: Span, value: float) -> int:
    """Those that give three digits of its shift from nominal."""
    size = abs(value - span.nominal) or span.high - span.low or abs(value) or 1
    return 2 - math.floor(math.log10(min(size, value) if span.in_logs and value else size))


def value(span: Span, given: float) -> str:
    """The same text wherever the same value is shown, however narrow its range."""
    if span.whole_numbers:
        return f"{int(given):,}"
    typed = f"{given:.6g}"
    is_short = math.isclose(float(typed), given, rel_tol=1e-14) and given in (span.low, span.high)
    return typed if is_short else f"{round(given, decimals(span, given)) + 0.0:.15g}"


def amount(span: Span, given: float) -> str:
    unit = span.unit.removesuffix("s") if given == 1 and span.unit == "steps" else span.unit
    return f"{value(span, given)}{' ' * (unit not in ('', '°'))}{unit}"


def stretch(span: Span, low: float, high: float) -> str:
    if low == span.low == span.nominal:
        return f"up to {amount(span, high)}"
    if high == span.high == span.nominal:
        return f"down to {amount(span, low)}"
    return f"from {value(span, low)} to {amount(span, high)}"


def count(rate: tuple[int, int]) -> str:
    """Of failures among episodes."""
    return "{:,} of {:,}".format(*rate)


def between_failures(share: float, episode_seconds: float) -> str:
    """The mean time between failures that come independently, if this share of episodes has one."""
    seconds = -episode_seconds / math.log1p(-share)
    for unit, length in ("days", 86_400), ("hours", 3600), ("minutes", 60):
        if seconds >= 2 * length:
            return f"{float(f'{seconds / length:.2g}'):,g} {unit}"
    return f"{float(f'{seconds:.2g}'):g} seconds"


def listed(items: Iterable[str], joiner: str = "and") -> str:
    *first, last = items
    return f"{', '.join(first)} {joiner} {last}" if first else last


def few(names: Iterable[str], joiner: str = "or") -> str:
    names = list(names)
    most = max(1, min(MOST_LISTED, MOST_LETTERS // max(map(len, names))))
    rest = len(names) - most
    return listed([*names[:most], f"{rest} more"] if rest > 1 else names, joiner)


def levels(params: Mapping[str, float], spans: Iterable[Span]) -> str:
    named = {span.name: span for span in spans}
    return listed(f"{name} at {amount(named[name], given)}" for name, given in params.items())


def largest_levels(shifts: Mapping[str, float], spans: Iterable[Span]) -> str:
    """Of shifts that come with the largest first."""
    if (more := len(shifts) - MOST_SHIFTS) > 1:
        largest = dict(list(shifts.items())[:MOST_SHIFTS])
        return f"{levels(largest, spans)}, together with {more} smaller shifts"
    return levels(shifts, spans) if shifts else "nothing shifted"


def on_broken(broken: Mapping[str, int]) -> str:
    counts = (f"{rule} ({count:,} of them)" for rule, count in broken.items())
    return f"They broke {listed(counts)}."


def on_divergence(report: Report, consequence: str) -> list[str]:
    if count := has_diverged(report.episodes).sum():
        total = len(report.episodes)
        return [f"{count:,} of {total:,} episodes diverged or gave NaN, and {consequence}."]
    return []


def for_json(data: Any) -> Any:
    """Plain data in which a table is a list of rows, and a number that is not finite is None."""
    if isinstance(data, pd.DataFrame):
        return json.loads(data.to_json(orient="records", double_precision=15))
    if isinstance(data, Mapping):
        return {key: for_json(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [for_json(item) for item in data]
    data = data.item() if isinstance(data, np.generic) else data
    return None if isinstance(data, float) and not math.isfinite(data) else data
