"""What the figures share: their options, their cache, and how they show an interval."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed
from scipy import stats
from tqdm.auto import tqdm

STYLES = {"tv": "#0072B2", "kl": "#D55E00", "chi2": "#009E73", "not": "#000000"}


class Options(NamedTuple):
    figure: str
    quick: bool
    full: bool
    jobs: int
    output: Path

    def pick(self, quick, published, full=None):
        if self.quick:
            return quick
        return full if self.full and full is not None else published

    def path(self, suffix):
        folder = self.output / self.pick("quick", "figures", "full")
        folder.mkdir(parents=True, exist_ok=True)
        return folder / f"{self.figure}{suffix}"

    def rows(self, function, cases):
        """The rows that `function(*case)` returns for each case. Finished cases are kept."""
        kept = Memory(self.output, verbose=0).cache(function)
        parts = Parallel(self.jobs, return_as="generator")(delayed(kept)(*case) for case in cases)
        return pd.DataFrame([row for part in tqdm(parts, total=len(cases)) for row in part])

    def save(self, table, figure):
        table.to_csv(self.path(".csv"), index=False, float_format="%.4g")
        figure.savefig(self.path(".png"), dpi=100)
        print(f"Saved {self.path('.csv')} and {self.path('.png')}")


def summarize(rows, keys, metric):
    """The mean and 95% Student interval over the rows, one per seed, that share `keys`."""
    groups = rows.groupby(keys, sort=False)[metric]
    mean, half = groups.mean(), groups.sem() * stats.t.ppf(0.975, groups.size() - 1)
    return pd.DataFrame({"mean": mean, "low": mean - half, "high": mean + half}).reset_index()


def show(summary, index, columns, digits):
    """Print `mean ± half the interval` as a Markdown table."""
    halves = np.nan_to_num(summary["high"] - summary["mean"])
    pairs = zip(summary["mean"], halves, strict=True)
    cells = [f"{m:.{digits}f}" + (f" ± {h:.{digits}f}" if h else "") for m, h in pairs]
    markdown(summary.assign(cell=cells), index, columns)


def markdown(rows, index, columns):
    """Print the column `cell` as a table."""
    table = rows.pivot_table("cell", index, columns, "first", sort=False)
    lines = [["", *table.columns], ["---"] * (table.shape[1] + 1), *table.fillna("").itertuples()]
    print("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines), end="\n\n")


def band(ax, rows, x, **style):
    (line,) = ax.plot(rows[x], rows["mean"], **style)
    ax.fill_between(rows[x], rows["low"], rows["high"], color=line.get_color(), alpha=0.12, lw=0)
    ax.grid(alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)
