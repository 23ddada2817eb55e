"""The policies of `worst_worlds`, under faults of their signals, which none of them trained on.

A model that is not in `runs/worst-worlds/` is trained. Each run's returns are added to a CSV.
"""

import argparse
import itertools
from functools import partial
from pathlib import Path

import gymnasium as gym
import pandas as pd
import torch as th

import robust_gym
from benchmarks.worst_worlds import METHODS, STEPS, TASKS, add_run, model_path, train
from robust_agents import Policy
from robust_gym.evaluation.report.comparing import aggregate

PUBLISHED = Path(__file__).parent.parent / "docs" / "figures" / "unseen-faults.csv"
EPISODES = 10
FAULTS = {
    "late commands": {"action_delay": 1},
    "random commands": {"action_noise": 0.1},
    "lost commands": {"action_drop": 0.2},
    "weak commands": {"action_gain": 0.6},
    "noisy readings": {"obs_noise": 0.03},
    "lost readings": {"obs_drop": 0.2},
    "offset readings": {"obs_bias": 0.03},
    "pushes": {"push": 0.5},
}
GOOD_RETURN = {"HalfCheetah": 5000, "Walker2d": 5000, "Hopper": 3500, "Ant": 5000}  # scores 1


def run(task, method, seed):
    path = model_path(task, method, seed, STEPS)
    if not path.exists():
        train(task, method, seed, STEPS)
    env = partial(gym.make, f"Robust{task}-v0", **TASKS[task].arguments)
    worlds = {"nominal": {}} | FAULTS
    rows = robust_gym.sweep(Policy.load(path), env, worlds=worlds, episodes=EPISODES).episodes
    returns = rows["episode_return"].fillna(0)  # of an episode that diverged
    return returns.groupby(rows["world"], sort=False).mean().round().astype(int).to_dict()


def table(runs):
    """As the manual has it. The score is the interquartile mean over tasks and runs."""
    runs = runs.assign(faulty=runs[[*FAULTS]].mean(axis=1), policy=runs["method"])
    scores = aggregate(runs.assign(score=runs["faulty"] / runs["task"].map(GOOD_RETURN)), seed=0)
    tasks = sorted(runs["task"].unique())
    lines = [
        f"| Method | Score under faults | {' | '.join(tasks)} |",
        "|---" * (2 + len(tasks)) + "|",
    ]
    for method, iqm, low, high in scores.itertuples(index=False):
        cells = [f"{iqm:.2f} [{low:.2f}, {high:.2f}]"]
        for _, own in runs[runs["method"] == method].sort_values("seed").groupby("task"):
            faulty = "; ".join(f"{each:,.0f}" for each in own["faulty"])
            cells.append(f"{faulty} ({own['nominal'].mean():,.0f})")
        lines.append(f"| {method} | {' | '.join(cells)} |")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=[])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["RobustPPO", "plain PPO"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[20, 21, 22])
    parser.add_argument("--output", type=Path, default=PUBLISHED)
    options = parser.parse_args()
    th.set_num_threads(1)
    for task, method, seed in itertools.product(options.tasks, options.methods, options.seeds):
        add_run(options.output, run, task=task, method=method, seed=seed)
    print(table(pd.read_csv(options.output)))


if __name__ == "__main__":
    main()
