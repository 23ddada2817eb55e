"""Numbers and lists, as a sentence or a JSON file would have them."""

import json
import math
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from robust_gym.evaluation.report import Report
from robust_gym.evaluation.statistics import has_diverged


class Told:
    """A result that prints as its `sentences`."""

    def sentences(self) -> list[str]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return paragraph(self.sentences())


def paragraph(sentences: Iterable[str]) -> str:
    return textwrap.fill(" ".join(sentences), 100, break_long_words=False, break_on_hyphens=False)


def number(value: float) -> str:
    if pd.isna(value):
        return "-"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def percent(share: float) -> str:
    return f"{100 * share:.6g}%"


def part_of_the_ranges(share: float) -> str:
    return "the whole ranges" if share == 1 else f"{percent(share)} of the ranges"


def listed(items: Iterable[str], joiner: str = "and") -> str:
    *first, last = items
    return f"{', '.join(first)} {joiner} {last}" if first else last


def levels(params: Mapping[str, float]) -> str:
    return listed(f"{name} at {value:.6g}" for name, value in params.items())


def on_broken(broken: Mapping[str, int]) -> str:
    counts = (f"{rule} in {count:,}" for rule, count in broken.items())
    return f"What broke, and in how many episodes: {listed(counts)}."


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
    return None if isinstance(data, float) and not math.isfinite(data) else data
