"""Pictures of a summary table. They use no pyplot, so they need no display and leak no figures."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike

from robust_gym.core.files import PathLike, replacing
from robust_gym.evaluation.report.breaking import nominal_level
from robust_gym.evaluation.report.layout import PolicyRows
from robust_gym.evaluation.report.statistics import metric_values

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^Dv"
THRESHOLD: dict[str, Any] = {"color": "#B00020", "linestyle": "--", "linewidth": 1}
COLUMNS = 3  # of panels
MOST_HEAT_MAPS, MOST_NAMED_WORLDS = 48, 40


class Scale(NamedTuple):
    """The metric that is drawn. Bands stay between its `lowest` and `highest`."""

    metric: str
    lowest: float
    highest: float
    threshold: float | None = None
    higher_is_better: bool = True

    @classmethod
    def of(
        cls, episodes: pd.DataFrame, metric: str, threshold: float | None, higher_is_better: bool
    ) -> "Scale":
        """As far as the episodes reach, or from 0 to 1 for a flag."""
        values = metric_values(episodes, metric)
        is_flag = pd.api.types.infer_dtype(episodes[metric].dropna()) == "boolean"
        lowest, highest = (0, 1) if is_flag else (values.min(), values.max())
        return cls(metric, lowest, highest, threshold, higher_is_better)

    def band(self, rows: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        return rows["low"].clip(lower=self.lowest), rows["high"].clip(upper=self.highest)

    def note(self, intervals: str, *more: str) -> str:
        dashed = [] if self.threshold is None else ["Dashed: the threshold."]
        return " ".join([intervals, *more, *dashed])


def literal(text: object) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def save(figure: Figure, path: PathLike | None) -> Figure:
    if path is not None:
        path = Path(path)
        with replacing(path if path.suffix else path.with_suffix(".png")) as scratch:
            figure.savefig(scratch, dpi=120)
    return figure


def panels(
    count: int,
    note: str,
    *,
    columns: int = COLUMNS,
    height: float = 3.0,
    least_width: float = 6.4,
    **share: Any,
) -> tuple[Figure, list[Axes]]:
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    size = max(3.7 * columns, least_width), height * rows + 0.9
    figure = Figure(figsize=size, layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **share).flat)
    for unused in axes[count:]:
        unused.remove()
    for ax in axes[:count]:
        ax.grid(alpha=0.25)
        ax.set_axisbelow(True)
        ax.spines[["top", "right"]].set_visible(False)
    if note:
        figure.supxlabel(literal(note), fontsize="small", color="0.35", wrap=True)
    return figure, axes[:count]


def add_legend(figure: Figure, handles: Mapping[str, Artist]) -> None:
    # Matplotlib hides a label that starts with an underscore; a space keeps it.
    labels = [literal(f" {name}" if name[0] == "_" else name) for name in handles]
    per_row = max(1, int(figure.get_figwidth() * 12) // (max(map(len, labels)) + 8))
    figure.legend(
        handles.values(), labels, loc="outside upper center", ncols=per_row, frameon=False
    )


def label_rows(ax: Axes, names: Iterable[object]) -> None:
    """Name the rows at 0, 1 and so on, from the top."""
    labels = [literal(name) for name in names]
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)


def curves(policies: Sequence[PolicyRows], scale: Scale, intervals: str) -> Figure:
    """A panel per parameter, and in it a line and band per policy."""
    names = list(policies[0][2])
    gaps = any(rows["mean"].isna().any() for _, rows, _ in policies)
    note = scale.note(intervals, "Dotted: nominal.", *["x: no score, as it diverged."] * gaps)
    figure, axes = panels(len(names), note, height=2.6, sharey=True)
    for ax, name in zip(axes, names, strict=True):
        lines = draw_curve(ax, name, policies, scale)
    for ax in axes[::COLUMNS]:
        ax.set_ylabel(literal(scale.metric))
    add_legend(figure, lines)
    return figure


def draw_curve(
    ax: Axes, name: str, policies: Sequence[PolicyRows], scale: Scale
) -> dict[str, Line2D]:
    """One parameter's panel. Returns each policy's line."""
    lines = {}
    for index, (policy, all_rows, _) in enumerate(policies):
        rows = all_rows[all_rows["parameter"] == name].sort_values("value")
        lines[policy] = draw_band(ax, rows["value"], rows, scale, index)
        if (unscored := rows["mean"].isna()).any():
            x, edge = rows["value"][unscored], ax.get_xaxis_transform()
            ax.plot(x, [0.03] * len(x), "x", color=colour(index), transform=edge)
    starts = {own[name] for _, _, own in policies if isinstance(own[name], Real)}
    for start in starts:
        ax.axvline(float(start), color="0.3", linestyle=":", linewidth=1.2)
    if scale.threshold is not None:
        ax.axhline(scale.threshold, **THRESHOLD)
    _fit_axis(ax, name, [*rows["value"], *starts], whole=all(type(s) is int for s in starts))
    return lines


def draw_band(ax: Axes, x: pd.Series, rows: pd.DataFrame, scale: Scale, index: int) -> Line2D:
    """The line of `mean`, in the band of `low` and `high`. Returns the line."""
    ink, marker = colour(index), MARKERS[index % len(MARKERS)]
    (line,) = ax.plot(x, rows["mean"], color=ink, marker=marker, markersize=3.5)
    ax.fill_between(x, *scale.band(rows), color=ink, alpha=0.15, linewidth=0)
    if len(rows) == 1:  # a band needs two levels
        ax.vlines(x, *scale.band(rows), color=ink, alpha=0.5)
    return line


def _fit_axis(ax: Axes, name: str, levels: list[float], whole: bool) -> None:
    """Half and double lie equally far from 1, and a delay has no tick between two steps."""
    ax.set_xlabel(literal(name))
    if name.partition(":")[0].endswith(("_scale", "_gain")) and 0 < min(levels) < max(levels):
        ax.set_xscale("log", base=2)
        ticks = sorted(set(levels))
        if max(levels) / min(levels) < 4:
            ax.set_xticks([ticks[0], *[1.0] * (ticks[0] < 1 < ticks[-1]), ticks[-1]])
        ax.xaxis.set_major_formatter("{x:.3g}")
        ax.xaxis.set_minor_locator(ticker.NullLocator())
    elif whole and all(float(level).is_integer() for level in levels):
        ax.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True, min_n_ticks=1))
    else:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(5))


def heat_maps(policies: Sequence[PolicyRows], scale: Scale, intervals: str) -> Figure:
    """The mean over the first two parameters, for each policy and each level of any others.

    Past a readable number of maps, the last parameters give way to their worst level.
    """
    x, y, *others = policies[0][2]
    shown = list(others)
    while shown and len(policies) * policies[0][1].groupby(shown).ngroups > MOST_HEAT_MAPS:
        shown.pop()
    maps = [
        (title, _worst_means(part, x, y, scale), nominal)
        for policy, rows, nominal in policies
        for title, part in _slices(policy, rows, shown)
    ]
    notes = ["Means; report.summary() has the intervals. Boxed: nominal."]
    notes += [f"Each is the worst over {', '.join(others[len(shown) :])}."] * (shown != others)
    notes += ["Hatched: past the threshold."] * (scale.threshold is not None)
    figure, axes = panels(len(maps), " ".join(notes), columns=max(3, math.isqrt(len(maps))))
    means = pd.concat([table.stack() for _, table, _ in maps])
    shades = Normalize(means.min(), means.max())
    for ax, (title, table, nominal) in zip(axes, maps, strict=True):
        image = ax.imshow(table, origin="lower", aspect="auto", norm=shades, cmap="viridis")
        ax.set(title=literal(title), xlabel=literal(x), ylabel=literal(y))
        ax.grid(False)
        _annotate(ax, table, shades, scale, (nominal[y], nominal[x]))
    figure.colorbar(image, ax=axes, label=literal(scale.metric))
    return figure


def _slices(policy: str, rows: pd.DataFrame, names: list[str]) -> list[tuple[str, pd.DataFrame]]:
    if not names:
        return [(policy, rows)]
    return [
        (", ".join([policy, *(f"{k}={v:g}" for k, v in zip(names, levels, strict=True))]), part)
        for levels, part in rows.groupby(names, sort=False)
    ]


def _worst_means(rows: pd.DataFrame, x: str, y: str, scale: Scale) -> pd.DataFrame:
    worst = np.min if scale.higher_is_better else np.max
    return rows.groupby([y, x])["mean"].agg(lambda means: worst(means.to_numpy())).unstack()


def _annotate(
    ax: Axes, table: pd.DataFrame, shades: Normalize, scale: Scale, nominal: tuple[float, float]
) -> None:
    centre = []
    for axis, levels, value in zip((ax.yaxis, ax.xaxis), table.axes, nominal, strict=True):
        shown = range(0, len(levels), math.ceil(len(levels) / 8))
        axis.set_ticks(shown, [f"{levels[i]:.3g}" for i in shown])
        centre.append(levels.get_indexer([nominal_level(levels, value)])[0])
    if min(centre) >= 0:
        corner = centre[1] - 0.5, centre[0] - 0.5
        ax.add_patch(Rectangle(corner, 1, 1, fill=False, linewidth=2, clip_on=False, zorder=3))
    if scale.threshold is not None:
        passed = table >= scale.threshold if scale.higher_is_better else table <= scale.threshold
        for row, column in np.argwhere(~passed.to_numpy()):
            hatch: dict[str, Any] = {"hatch": "//", "edgecolor": "#B00020", "linewidth": 0}
            ax.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, fill=False, alpha=0.6, **hatch))
    if max(table.shape) <= 8:
        for (row, column), mean in np.ndenumerate(table.to_numpy()):
            label = "x" if np.isnan(mean) else f"{mean:.0f}" if abs(mean) >= 100 else f"{mean:.3g}"
            ink = "white" if shades(mean) <= 0.6 else "black"
            ax.text(column, row, label, ha="center", va="center", color=ink, fontsize=8)


def worlds(summary: pd.DataFrame, scale: Scale, intervals: str) -> Figure:
    """A row for each listed world. Of many, the share that each policy scores less in."""
    count = summary["value"].nunique()
    named = count <= MOST_NAMED_WORLDS
    note = scale.note(intervals if named else f"{count:,} worlds.")
    figure, (ax,) = panels(1, note, height=0.35 * count + 0.8 if named else 3.0)
    groups, handles = summary.groupby("policy", sort=False), {}
    for index, (policy, rows) in enumerate(groups):
        if named:
            handles[policy] = draw_dots(ax, rows["mean"], *scale.band(rows), index, groups.ngroups)
        else:
            means = np.sort(rows["mean"].dropna())
            (handles[policy],) = ax.plot(means, np.arange(len(means)) / count, color=colour(index))
    if named:
        label_rows(ax, rows.get("world", rows["value"]))
    else:
        ax.set_ylabel("share of worlds with less")
    if scale.threshold is not None:
        ax.axvline(scale.threshold, **THRESHOLD)
    ax.set_xlabel(literal(scale.metric))
    add_legend(figure, handles)
    return figure


def draw_dots(
    ax: Axes,
    middle: pd.Series | Sequence[float],
    low: ArrayLike,
    high: ArrayLike,
    index: int = 0,
    count: int = 1,
) -> Artist:
    """A dot in its interval on each row, as series `index` of `count`. Returns the dots."""
    y = np.arange(len(middle)) + (index - (count - 1) / 2) * 0.6 / count
    ax.hlines(y, low, high, color=colour(index), alpha=0.6, linewidth=2)
    return ax.plot(middle, y, MARKERS[index % len(MARKERS)], color=colour(index), markersize=5)[0]


def by_task(means: pd.DataFrame, label: str, note: str) -> Figure:
    """A panel for each task, with a row for each policy, or a curve if there are `timesteps`."""
    tasks, policies = means.groupby("task", sort=False), list(means["policy"].unique())
    figure, axes = panels(tasks.ngroups, note, height=2.4)
    scale, handles = Scale(label, -math.inf, math.inf), {}
    for ax, (task, rows) in zip(axes, tasks, strict=True):
        ax.set_title(literal(task))
        if "timesteps" not in rows:
            draw_dots(ax, rows["mean"], rows["low"], rows["high"])
            label_rows(ax, rows["policy"])
            ax.set_xlabel(literal(label))
            continue
        for policy, curve in rows.sort_values("timesteps").groupby("policy", sort=False):
            handles[policy] = draw_band(
                ax, curve["timesteps"], curve, scale, policies.index(policy)
            )
        ax.set(xlabel="training steps", ylabel=literal(label))
        ax.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    if handles:
        add_legend(figure, {policy: handles[policy] for policy in policies})
    return figure
