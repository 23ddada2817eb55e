"""From episode rows to means, 95% intervals and breaking points."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from robust_gym._checks import check_choice

Interval = tuple[float, float]


def student_interval(samples: np.ndarray) -> Interval:
    """Student's 95% interval for the mean. One sample gives NaN."""
    n = len(samples)
    if n < 2:
        return math.nan, math.nan
    half = special.stdtrit(n - 1, 0.975) * samples.std(ddof=1) / math.sqrt(n)
    return samples.mean() - half, samples.mean() + half


def wilson_interval(flags: np.ndarray) -> Interval:
    """Wilson's 95% interval for a proportion. It keeps its width when every flag agrees."""
    n, share, z = len(flags), flags.mean(), special.ndtri(0.975)
    centre = share + z**2 / (2 * n)
    half = z * math.sqrt(share * (1 - share) / n + z**2 / (4 * n**2))
    low, high = (centre - half) / (1 + z**2 / n), (centre + half) / (1 + z**2 / n)
    return min(low, share), max(high, share)  # rounding can put a share of 0 or 1 just outside


def worst_tenth(samples: np.ndarray, higher_is_better: bool) -> float:
    ordered = np.sort(samples) if higher_is_better else np.sort(samples)[::-1]
    return ordered[: math.ceil(len(samples) / 10)].mean()


def summarize(
    episodes: pd.DataFrame, keys: list[str], metric: str, higher_is_better: bool
) -> pd.DataFrame:
    """One row for each value of `keys`. Episodes that lack the metric are left out."""
    try:
        values = episodes[check_choice("metric", metric, episodes.columns)].astype(float)
    except (TypeError, ValueError) as error:
        if metric not in episodes:
            raise
        raise ValueError(f"metric must be a column of numbers, but {metric!r} is text") from error
    if metric == "episode_return" and values.isna().any():
        raise ValueError("Some episodes have a NaN episode_return: check the env's rewards")
    binary = bool(values.dropna().isin((0, 1)).all())
    flag = pd.api.types.infer_dtype(episodes[metric].dropna()) == "boolean"

    def describe(samples: pd.Series) -> tuple[float, ...]:
        if samples.empty:
            return (math.nan,) * 4
        flat, runs = samples.to_numpy(), samples.groupby(episodes["run"][samples.index]).mean()
        if len(runs) > 1:
            low, high = student_interval(runs.to_numpy())
        else:
            low, high = wilson_interval(flat) if binary else student_interval(flat)
        if flag:
            low, high = max(low, 0.0), min(high, 1.0)
        return runs.mean(), low, high, worst_tenth(flat, higher_is_better)

    groups = values.groupby([episodes[key] for key in keys], sort=False, dropna=False)
    rows = [(*key, *describe(samples.dropna())) for key, samples in groups]
    return pd.DataFrame(rows, columns=[*keys, "mean", "low", "high", "cvar"])


def breaks(passed: pd.Series, nominal: float) -> Iterator[tuple[str, float, float]]:
    """Walk outward from `nominal` through levels that passed or not, to the first that failed.

    Yields `(direction, last_pass, first_fail)` for each side that has a level.
    """
    sides = [("down", -1), ("up", 1)]
    sides = [side for side in sides if (side[1] * (passed.index - nominal) > 0).any()] or sides[1:]
    for direction, sign in sides:
        last_pass = first_fail = math.nan
        for level, ok in passed.sort_index(ascending=sign > 0).items():
            if sign * (level - nominal) < 0:
                continue
            if not ok:
                first_fail = level
                break
            last_pass = level
        yield direction, last_pass, first_fail
