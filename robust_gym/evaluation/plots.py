"""Pictures of a summary table. They use no pyplot, so they need no display and leak no figures."""

import math
from collections.abc import Iterator
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from robust_gym._files import PathLike, replacing

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^Dv"
MAX_HEAT_MAPS = 48


def literal(text: Any) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def save(figure: Figure, path: PathLike) -> None:
    path = Path(path)
    with replacing(path if path.suffix else path.with_suffix(".png")) as scratch:
        figure.savefig(scratch, dpi=120)


def _panels(count: int, columns: int, note: str, **share: Any) -> tuple[Figure, list[Axes]]:
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(max(3.7 * columns, 6.4), 3.0 * rows + 0.9), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **share).flat)
    for unused in axes[count:]:
        unused.remove()
    figure.supxlabel(literal(note), fontsize="small", color="0.35", wrap=True)
    return figure, axes[:count]


def curves(summary: pd.DataFrame, nominal: dict[str, Any], metric: str) -> Figure:
    """A panel per parameter, and in it a line and band per policy."""
    note = f"{summary.attrs['intervals']} Dotted: nominal."
    figure, axes = _panels(len(nominal), 3, note, sharey=True)
    policies = list(summary["policy"].unique())
    lines = {}
    for ax, (name, start) in zip(axes, nominal.items(), strict=True):
        for index, policy in enumerate(policies):
            rows = summary[(summary["parameter"] == name) & (summary["policy"] == policy)]
            rows = rows.sort_values("value")
            colour, marker = COLOURS[index % len(COLOURS)], MARKERS[index % len(MARKERS)]
            x, low, high = rows["value"], rows["low"], rows["high"]
            (lines[policy],) = ax.plot(x, rows["mean"], color=colour, marker=marker, markersize=3.5)
            ax.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
            if len(rows) == 1:  # a band needs two levels
                ax.vlines(x, low, high, color=colour, alpha=0.5)
        if isinstance(start, Real):
            ax.axvline(float(start), color="0.5", linestyle=":", linewidth=1)
        ax.set_xlabel(literal(name))
        ax.grid(alpha=0.25)
        ax.spines[["top", "right"]].set_visible(False)
    for ax in axes[::3]:
        ax.set_ylabel(literal(metric))
    # Matplotlib hides a label that starts with an underscore; a space keeps it.
    labels = [literal(f" {policy}" if policy[0] == "_" else policy) for policy in lines]
    per_row = max(1, int(figure.get_figwidth() * 12) // (max(map(len, labels)) + 8))
    figure.legend(lines.values(), labels, loc="outside upper center", ncols=per_row, frameon=False)
    return figure


def heat_maps(summary: pd.DataFrame, nominal: dict[str, Any], metric: str) -> Figure:
    """The mean over the first two parameters, for each policy and each level of any others."""
    x, y, *others = nominal
    maps = list(_slices(summary, others))
    if len(maps) > MAX_HEAT_MAPS:
        raise ValueError(
            f"This plot needs {len(maps)} heat maps, and the limit is {MAX_HEAT_MAPS}. "
            "Plot a part of report.summary() instead."
        )
    figure, axes = _panels(len(maps), 3, "Means; report.summary() has the intervals.")
    scale = Normalize(summary["mean"].min(), summary["mean"].max())
    for ax, (title, rows) in zip(axes, maps, strict=True):
        table = rows.pivot(index=y, columns=x, values="mean")
        image = ax.imshow(table, origin="lower", aspect="auto", norm=scale, cmap="viridis")
        for axis, levels in (ax.xaxis, table.columns), (ax.yaxis, table.index):
            shown = range(0, len(levels), math.ceil(len(levels) / 8))
            axis.set_ticks(shown, [f"{levels[i]:.3g}" for i in shown])
        ax.set(title=literal(title), xlabel=literal(x), ylabel=literal(y))
        if max(table.shape) <= 8:
            for (row, column), mean in np.ndenumerate(table.to_numpy()):
                label = f"{mean:.0f}" if abs(mean) >= 100 else f"{mean:.3g}"
                ink = "black" if scale(mean) > 0.6 else "white"
                ax.text(column, row, label, ha="center", va="center", color=ink, fontsize=8)
    figure.colorbar(image, ax=axes, label=literal(metric))
    return figure


def _slices(summary: pd.DataFrame, others: list[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    for (policy, *levels), rows in summary.groupby(["policy", *others], sort=False):
        fixed = [f"{name}={level:g}" for name, level in zip(others, levels, strict=True)]
        yield ", ".join([str(policy), *fixed]), rows
