"""Pictures of what the analyses find."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from robust_gym.analysis import phrases
from robust_gym.analysis.criterion import Metric
from robust_gym.analysis.sequential import Claim
from robust_gym.analysis.space import Space
from robust_gym.evaluation.report import plots
from robust_gym.evaluation.report.plots import THRESHOLD, colour, literal, save
from robust_gym.evaluation.report.report import Report
from robust_gym.evaluation.report.statistics import metric_values

__all__ = ["certificate", "effects", "save", "search"]

MOST_EFFECTS = 25
SHARES = {"total": "with interactions", "first_order": "alone"}  # columns, and their labels
WIDTH = 5.2  # inches, which still reads on a phone


def effects(table: pd.DataFrame, metric: Metric) -> Figure:
    shown = table.head(MOST_EFFECTS)
    rest = f" {len(table) - len(shown)} smaller ones are left out." * (len(table) > len(shown))
    height = 0.24 * len(shown) + 0.6
    figure, (ax,) = plots.panels(1, f"95% intervals.{rest}", height=height, least_width=WIDTH)
    handles = {}
    for index, (name, label) in enumerate(SHARES.items()):
        columns = shown[name], shown[f"{name}_low"], shown[f"{name}_high"]
        handles[label] = plots.draw_dots(ax, *columns, index=index, count=2)
    plots.label_rows(ax, shown["parameter"])
    ax.set_xlabel(literal(f"share of the {metric.noun}'s variance"))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlim(-0.01, max(ax.get_xlim()[1], 0.1))
    plots.add_legend(figure, handles)
    return figure


def search(
    report: Report, space: Space, metric: Metric, threshold: float, params: Mapping[str, float]
) -> Figure:
    """Each world's mean against its distance, and below that the parameters that had to move."""
    moved = space.positions(params)
    heights = [2.6, *[0.3 * len(moved)] * bool(moved)]
    figure, axes = plots.panels(
        len(heights),
        "Dashed: the threshold. Star: the failure that repeated on fresh seeds.",
        columns=1,
        height=(sum(heights) + 0.6) / len(heights),
        least_width=WIDTH,
        height_ratios=heights,
    )
    worlds = report.episodes.groupby("value", sort=False)
    means = metric_values(report.episodes, metric.name).groupby(worlds.ngroup())
    scores = means.mean().where(means.count() == means.size()).to_numpy()
    tried = worlds[list(space.nominal)].first().to_dict("records")
    distances = np.array([space.distance(each) for each in tried])
    failed = metric.margins(scores, threshold) < 0

    ax = axes[0]
    for chosen, index in (~failed, 0), (failed, 1):
        ax.plot(distances[chosen], scores[chosen], ".", color=colour(index), alpha=0.4)
    diverged = distances[np.isnan(scores)]
    ax.plot(diverged, [0.03] * len(diverged), "x", c=colour(1), transform=ax.get_xaxis_transform())
    ax.axhline(threshold, **THRESHOLD)
    ax.set(xlabel="distance from the nominal world", ylabel=literal(f"mean {metric.noun}"))
    if moved:
        last = max(i for i, each in enumerate(tried) if each == space.nominal | dict(params))
        ax.plot(distances[last], scores[last], "*", color="black", markersize=12)
        axes[1].barh(range(len(moved)), list(moved.values()), color=colour(1), height=0.6)
        axes[1].axvline(0, color="0.3", linewidth=1)
        axes[1].set(xlim=(-1, 1), xlabel="share of the way to the end of its range")
        plots.label_rows(axes[1], moved)
    return figure


def certificate(table: pd.DataFrame, claim: Claim) -> Figure:
    failure_rate, confidence = claim
    note = f"Lines rise to the {phrases.percent(confidence)} upper limit. Dashed: the rate claimed."
    figure, (ax,) = plots.panels(1, note, height=2.2, least_width=WIDTH)
    handles = {}
    for passed, rows in table.groupby("passed", sort=False):
        rates, ink = rows["failures"] / rows["episodes"], colour(0 if passed else 1)
        ax.vlines(rows["share"], rates, rows["bound"], color=ink, alpha=0.6, linewidth=2)
        label = "certified" if passed else "not certified"
        (handles[label],) = ax.plot(rows["share"], rates, "o", color=ink, clip_on=False)
    ax.axhline(failure_rate, **THRESHOLD)
    ax.set(
        xlabel="mean share of the ranges that the box keeps",
        ylabel="episodes that fail",
        xlim=(0, 1.05),
    )
    ax.set_ylim(bottom=0)
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter(PercentFormatter(1))
    plots.add_legend(figure, handles)
    return figure
