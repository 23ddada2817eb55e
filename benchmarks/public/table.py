"""The episodes of the public policies, as the manual's two tables."""

import pandas as pd

from benchmarks.public.catalogue import CATALOGUE
from benchmarks.public.edge import Edge
from benchmarks.public.measuring import axes_for
from robust_gym.analysis.evidence import Rate

# Each axis's heading, and its digits after the point.
COLUMNS = {
    "payload": ("Payload, kg", 0),
    "latency": ("Latency, ms", 0),
    "shove": ("Shove, m/s", 1),
    "uphill": ("Uphill, °", 0),
    "downhill": ("Downhill, °", 0),
    "friction": ("Least friction", 2),
    "stairs": ("Highest stair, m", 2),
}


def limit(rows: pd.DataFrame, name: str) -> str:
    """With its interval. A `+` marks an end that lies beyond the furthest level tested."""
    if name not in set(rows["axis"]):
        return ""
    edge = Edge()
    for row in rows[rows["axis"].isin(["nominal", name])].itertuples():
        edge.note(row.level, row.failures, row.episodes)
    middle, *ends = edge.limit()
    if middle <= 0:
        return "none"
    axis, digits = axes_for(*rows[["mass_kg", "friction"]].iloc[0])[name], COLUMNS[name][1]

    def shown(level):
        return f"{abs(axis.value(min(max(level, 0), 1))):.{digits}f}{'+' * int(level > 1)}"

    low, high = map(shown, ends[::-1] if name == "friction" else ends)
    return f"{shown(middle)} [{low}, {high}]"


def rate(rows: pd.DataFrame, name: str) -> str:
    found = Rate(*rows.loc[rows["axis"] == name, ["failures", "episodes"]].iloc[0])
    return f"{found.share:.0%} [{100 * found.low(0.975):.0f}, {100 * found.high(0.975):.0f}]"


def tables(episodes: pd.DataFrame) -> list[str]:
    limits = [["Robot", "Policy from", *(heading for heading, _ in COLUMNS.values())]]
    rates = [["Robot", "Policy from", "Mass, kg", "Friction", "Nominal", "Usual ranges"]]
    for name, rows in episodes.groupby("policy", sort=False):
        labels = CATALOGUE[name].robot, CATALOGUE[name].source
        model = f"{rows['mass_kg'].iloc[0]:.0f}", f"{rows['friction'].iloc[0]:g}"
        limits.append([*labels, *(limit(rows, axis) for axis in COLUMNS)])
        rates.append([*labels, *model, rate(rows, "nominal"), rate(rows, "usual")])
    return [markdown(limits), markdown(rates)]


def markdown(rows: list[list[str]]) -> str:
    heading, *body = rows
    return "".join(f"| {' | '.join(row)} |\n" for row in (heading, ["---"] * len(heading), *body))
