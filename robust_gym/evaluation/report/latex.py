"""A table of results, as LaTeX that needs only the booktabs package."""

import math
from collections.abc import Iterable, Sequence

import pandas as pd

from robust_gym.evaluation.report.comparing import aggregate
from robust_gym.evaluation.report.statistics import over_runs

_ESCAPES = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    | {letter: f"{{{letter}}}" for letter in "[]*"}  # which a row's end would take for its own
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " "}
)


def escaped(text: object) -> str:
    return str(text).translate(_ESCAPES)


def plus_minus(mean: float, half: float) -> str:
    """To the mean's first three digits, or to whole numbers."""
    if math.isnan(mean):
        return "--"
    digits = max(0, 2 - math.floor(math.log10(abs(mean) or 1)))
    spread = "" if math.isnan(half) else f" \\pm {half:.{digits}f}"
    return f"${mean:.{digits}f}{spread}$"


def interval(middle: float, low: float, high: float) -> str:
    return f"${middle:.2f}$" if math.isnan(low) else f"${middle:.2f}\\ [{low:.2f}, {high:.2f}]$"


def results(scores: pd.DataFrame, ranged: bool, failed: Sequence[str]) -> str:
    """From `comparing.run_scores`, which are shares of a score range if `ranged`."""
    means = over_runs(scores, ["policy", "task"], "mean")
    means["cell"] = [plus_minus(row.mean, row.high - row.mean) for row in means.itertuples()]
    cells = means.pivot_table("cell", "policy", "task", aggfunc="first", sort=False)
    notes = ["Mean return over the worlds, with 95% intervals over training runs."]
    complete = cells.notna().all(axis=1)
    if ranged and complete.any():
        overall = aggregate(scores[scores["policy"].map(complete)], seed=0).set_index("policy")
        column = overall.apply(lambda row: interval(*row), axis=1)
        cells.insert(cells.shape[1], "IQM", column, allow_duplicates=True)
        notes.append("IQM: the interquartile mean of normalised scores.")
    return tabular(cells, [*notes, *(f"Failed, and left out: {run}" for run in failed)])


def tabular(cells: pd.DataFrame, notes: Iterable[str]) -> str:
    """The cells are LaTeX already. Their labels and the notes are text."""

    def line(items: Iterable[str]) -> str:
        return " & ".join(items) + r" \\"

    across = f"\\multicolumn{{{cells.shape[1] + 1}}}{{l}}"
    lines = [
        f"\\begin{{tabular}}{{l{'r' * cells.shape[1]}}}",
        r"\toprule",
        line(["", *map(escaped, cells.columns)]),
        r"\midrule",
        *(line([escaped(name), *row]) for name, row in cells.fillna("--").iterrows()),
        r"\bottomrule",
        *(line([f"{across}{{\\footnotesize {escaped(note)}}}"]) for note in notes),
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"
