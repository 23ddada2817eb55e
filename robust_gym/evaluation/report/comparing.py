"""Comparing methods: over tasks and training runs, and in each world."""

import math
import warnings
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from robust_gym.evaluation.play.grid import LISTED
from robust_gym.evaluation.report.statistics import are_copies

RESAMPLES = 10_000
ScoreRanges = Mapping[str, Sequence[float] | None]


def in_worlds(episodes: pd.DataFrame, pattern: str) -> pd.DataFrame:
    """A listed world answers to its name, and a grid's to `parameter=value`."""
    names = episodes["parameter"] + "=" + episodes["value"].map("{:g}".format)
    if "world" in episodes:
        names = names.where(episodes["parameter"] != LISTED, episodes["world"])
    chosen = [name for name in names.unique() if fnmatchcase(str(name), pattern)]
    if not chosen:
        raise ValueError(f"worlds={pattern!r} matches none of {names.unique()[:20].tolist()}")
    return episodes[names.isin(chosen)]


def run_scores(episodes: pd.DataFrame, ranges: ScoreRanges) -> pd.DataFrame:
    """`task, policy, run, mean, score`: each run's mean return, raw and within its task's range.

    An episode that diverged counts as the bottom of that range.
    """
    returns = episodes["episode_return"]
    ends = {task: ranges[task] or (math.nan, math.nan) for task in ranges}
    low, high = (episodes["task"].map({k: v[end] for k, v in ends.items()}) for end in (0, 1))
    if (diverged := returns.isna()).any():
        if low[diverged].isna().any():
            raise ValueError("Some episodes diverged, and without a score_range they have no score")
        warnings.warn(
            f"{diverged.sum():,} episodes diverged, and count as the bottom of their score_range",
            stacklevel=4,
        )
    returns = returns.fillna(low)
    rows = episodes.assign(mean=returns, score=((returns - low) / (high - low)).fillna(returns))
    runs = rows.groupby(["task", "policy", "run"], sort=False)
    return runs[["mean", "score"]].mean().reset_index()


def aggregate(scores: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Of the policies that have every task. The bootstrap resamples runs within each task."""
    from scipy import stats

    rows, left_out = [], []
    for policy, own in scores.groupby("policy", sort=False):
        if own["task"].nunique() < scores["task"].nunique():
            left_out.append(policy)
            continue
        rng, by_task = np.random.default_rng(seed), own.groupby("task", sort=False)["score"]
        resampled = np.hstack([rng.choice(runs, (RESAMPLES, len(runs))) for _, runs in by_task])
        ends = np.quantile(stats.trim_mean(resampled, 0.25, axis=1), [0.025, 0.975])
        if by_task.size().min() < 2:  # one run shows nothing of the variance
            ends[:] = math.nan
        rows.append((policy, stats.trim_mean(own["score"], 0.25), *ends))
    if not rows:
        ran = scores.groupby("policy", sort=False)["task"].unique().map(list).to_dict()
        raise ValueError(f"No policy ran on every task, so choose some with tasks=. They ran {ran}")
    if left_out:
        warnings.warn(f"{left_out} did not run on every task, and are left out", stacklevel=3)
    return pd.DataFrame(rows, columns=["policy", "iqm", "low", "high"])


def difference(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The difference of the means of two `(runs, episodes)` arrays, and half its 95% interval.

    Episodes are paired and runs are not. The variance is that of each side's runs, plus that of the
    episodes' differences, less the part that both have counted. Its degrees of freedom are
    Satterthwaite's.
    """
    from scipy import stats

    gap, episodes = float(first.mean() - second.mean()), first.shape[1]
    parts, counted_twice = [], 0.0  # variances, with their degrees of freedom
    for side in (each for each in (first, second) if len(each) > 1):
        parts.append((side.mean(axis=1).var(ddof=1) / len(side), len(side) - 1))
        residuals = side - side.mean(axis=0) - side.mean(axis=1)[:, None] + side.mean()
        counted_twice += (residuals**2).sum() / ((len(side) - 1) * max(episodes - 1, 1) * side.size)
    if episodes > 1:
        paired = (first.mean(axis=0) - second.mean(axis=0)).var(ddof=1) / episodes
        parts.append((max(paired - counted_twice, 0.0), episodes - 1))
    variance = sum(part for part, _ in parts)
    if not variance > 0:
        return gap, 0.0 if parts and variance == 0 else math.nan
    freedom = variance**2 / sum(part**2 / degrees for part, degrees in parts)
    return gap, float(stats.t.ppf(0.975, freedom) * math.sqrt(variance))


def compare(rows: pd.DataFrame, keys: list[str], first: str, second: str) -> pd.DataFrame:
    """For episodes with the metric as `score`, in each world of `keys` that both policies have."""
    found = []
    for labels, world in rows.groupby(keys, sort=False, dropna=False):
        if {first, second} <= set(world["policy"]):
            table = world.pivot(index=["policy", "run"], columns="episode", values="score")
            gap, half = difference(table.loc[first].to_numpy(), table.loc[second].to_numpy())
            if len(table) == 2 and are_copies(world).all():  # one episode of each
                half = math.nan
            found.append((*labels, gap, gap - half, gap + half))
    if not found:
        raise ValueError(f"{first!r} and {second!r} were scored in no world together")
    table = pd.DataFrame(found, columns=[*keys, "difference", "low", "high"])
    if unscored := table["difference"].isna().sum():
        message = f"{unscored} worlds have no difference: episodes diverged, or lack the metric"
        warnings.warn(message, stacklevel=3)
    return table
