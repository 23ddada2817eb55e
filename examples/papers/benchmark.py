"""Print the benchmark's tables and draw its figure, from our published rows or from your own."""

import argparse
from pathlib import Path

import pandas as pd

from examples.papers.output import markdown, show
from robust_gym import Report
from robust_gym.evaluation.report import plots
from robust_gym.evaluation.report.statistics import over_runs

PUBLISHED = Path(__file__).parents[2] / "docs" / "figures" / "benchmark"
FAMILIES = {
    "Continuous": [
        "Pendulum",
        "InvertedPendulum",
        "InvertedDoublePendulum",
        "Hopper",
        "HalfCheetah",
    ],
    "Discrete": ["CartPole", "Acrobot", "LunarLander"],
}
GROUPS = {
    "Nominal": "nominal",
    "Single shifts": "single *",
    "Mixed shifts": "mixed *",
    "Unseen faults": "unseen *",
}
NOTE = "Interquartile means over tasks and training runs, with 95% bootstrap intervals."


def overall(report, tasks):
    """`worlds, policy, iqm, low, high`, for each group of worlds."""
    groups = {name: report.aggregate(tasks, worlds=pattern) for name, pattern in GROUPS.items()}
    return pd.concat(groups, names=["worlds"]).reset_index("worlds")


def show_overall(scores):
    cells = [f"{row.iqm:.2f} [{row.low:.2f}, {row.high:.2f}]" for row in scores.itertuples()]
    markdown(scores.assign(cell=cells), "policy", "worlds")


def show_returns(episodes):
    """Each task's mean return over its shifted worlds. It is NaN if an episode diverged."""
    shifted = episodes[episodes["world"] != "nominal"]
    runs = over_runs(shifted, ["task", "policy", "run"], "episode_return")
    show(over_runs(runs, ["task", "policy"], "mean"), "policy", "task", digits=0)


def draw(families):
    figure, axes = plots.panels(len(families), NOTE, height=3.4, least_width=10, sharex=True)
    for ax, (family, scores) in zip(axes, families.items(), strict=True):
        dots = {}
        for index, (worlds, rows) in enumerate(scores.groupby("worlds", sort=False)):
            ends = rows["low"], rows["high"]
            dots[worlds] = plots.draw_dots(ax, rows["iqm"], *ends, index, count=len(GROUPS))
        plots.label_rows(ax, scores["policy"].unique())
        ax.set(title=f"{family} actions", xlabel="score: 0 is about random, and 1 is good")
    plots.add_legend(figure, dots)
    return figure


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m examples.papers.benchmark", description=__doc__)
    parser.add_argument(
        "folder", type=Path, nargs="?", default=PUBLISHED, help="of a benchmark run"
    )
    parser.add_argument("--output", type=Path, default=Path("benchmark.png"))
    options = parser.parse_args(arguments)

    report, families = Report.load(options.folder), {}
    for family, names in FAMILIES.items():
        episodes = report.episodes[report.episodes["task"].isin(names)]
        if episodes.empty:
            continue
        families[family] = overall(report, episodes["task"].unique())
        print(f"{family}: scores, and mean shifted returns\n")
        show_overall(families[family])
        show_returns(episodes)
    if not families:
        raise SystemExit(f"{options.folder} holds none of the benchmark's tasks")
    plots.save(draw(families), options.output)
    print(f"Saved {options.output}")


if __name__ == "__main__":
    main()
