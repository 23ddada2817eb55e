"""From episode rows to means and 95% intervals."""

import math
from functools import cache

import numpy as np
import pandas as pd

from robust_gym.core.checks import check_choice


def student_half_width(deviation: pd.Series, count: pd.Series) -> pd.Series:
    """Half of Student's 95% interval for a mean. One sample gives NaN."""
    from scipy import stats

    return stats.t.ppf(0.975, count - 1) * deviation / np.sqrt(count)


@cache
def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """Wilson's 95% interval for a proportion. It keeps its width when every flag agrees."""
    from scipy import stats

    return tuple(stats.binomtest(successes, trials).proportion_ci(method="wilson"))


def over_runs(rows: pd.DataFrame, keys: list[str], column: str) -> pd.DataFrame:
    """`keys, mean, low, high`, from one row for each run. A run without a value spoils its mean."""
    groups = rows.groupby(keys, sort=False)[column]
    mean = groups.mean().where(groups.count() == groups.size())
    half = student_half_width(groups.std(), groups.size())
    return pd.DataFrame({"mean": mean, "low": mean - half, "high": mean + half}).reset_index()


def metric_values(episodes: pd.DataFrame, metric: str) -> pd.Series:
    """The metric as floats. Where an episode lacks it or has diverged: NaN, or no success."""
    column = episodes[check_choice("metric", metric, episodes.columns)]
    if metric == "is_success":
        return column.astype(float).fillna(0).mask(has_diverged(episodes), 0)
    try:
        return column.astype(float).mask(has_diverged(episodes))
    except (TypeError, ValueError) as error:
        raise ValueError(f"metric must be a column of numbers, but {metric!r} is text") from error


def has_diverged(episodes: pd.DataFrame) -> pd.Series:
    return episodes["episode_return"].isna()


def are_copies(episodes: pd.DataFrame) -> pd.Series:
    """Whether each is one of a run's episodes in a world that are all the same, step for step."""
    return episodes.get("identical", pd.Series(False, episodes.index)).eq(True).fillna(False)


def summarize(
    episodes: pd.DataFrame, keys: list[str], metric: str, higher_is_better: bool
) -> pd.DataFrame:
    """One row for each value of `keys`.

    Where episodes diverged or lack the metric, the row has no statistics, and a column counts them.
    A single run's identical episodes are one episode, which gives no interval.
    """
    values, diverged = metric_values(episodes, metric), has_diverged(episodes)
    group = episodes.groupby(keys, sort=False, dropna=False).ngroup()
    table = episodes.loc[~group.duplicated(), keys].reset_index(drop=True)

    runs = values.groupby([group, episodes["run"]]).mean().groupby(level=0)
    alone, flat = runs.count() == 1, values.groupby(group)
    half = student_half_width(
        flat.std().where(alone, runs.std()), flat.count().where(alone, runs.count())
    )
    mean = runs.mean()
    found = pd.DataFrame({"mean": mean, "low": mean - half, "high": mean + half})
    if values.dropna().isin((0, 1)).all() and alone.any():
        counts = zip(flat.sum()[alone].astype(int), flat.count()[alone], strict=True)
        found.loc[alone, ["low", "high"]] = [wilson_interval(*each) for each in counts]
    if pd.api.types.infer_dtype(episodes[metric].dropna()) == "boolean":
        found = found.clip(0, 1)
    rank = flat.rank(method="first", ascending=higher_is_better)
    found["cvar"] = (
        values.where(rank <= np.ceil(flat.transform("count") / 10)).groupby(group).mean()
    )

    copies = are_copies(episodes).groupby(group).all()
    found.loc[copies & alone, ["low", "high"]] = math.nan
    missing = values.isna() & ~diverged
    found.loc[(diverged | missing).groupby(group).any()] = math.nan
    for name, flags in ("diverged", diverged), ("missing", missing):
        if flags.any() and name not in keys:
            found[name] = flags.groupby(group).sum()
    if copies.any() and "identical" not in keys:
        found["identical"] = copies
    return pd.concat([table, found.reset_index(drop=True)], axis=1)
