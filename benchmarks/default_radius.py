"""What `RFLTV`'s default adversary costs and gains: whole runs, beside runs at radius 0."""

import argparse

import gymnasium as gym
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from examples.papers.output import show, summarize
from robust_agents import RFLTV
from robust_gym import sweep
from robust_gym.tabular import TabularMDP, policy_value

SEEDS = range(10, 15)  # no default was chosen on seeds 10 to 99
NOISE = {"action_noise": [0.1, 0.2, 0.4]}
# Each task's steps and shifts.
TASKS = {
    "LunarLander": (200_000, {**NOISE, "wind": [10, 20]}),
    "Acrobot": (100_000, {**NOISE, "mass_scale": [0.5, 1.5, 2, 3]}),
    "FrozenLake": (100_000, {**NOISE, "slip": [0.2, 0.3]}),
    "CliffWalking": (50_000, {**NOISE, "slip": [0.1, 0.2]}),
}


def mean_return(model, env, world):
    """Exact for a finite problem, and otherwise over 50 episodes."""
    if isinstance(model.observation_space, gym.spaces.Discrete):
        return policy_value(TabularMDP.from_env(gym.make(env, **world)), model)
    report = sweep(model, env, worlds=[world], episodes=50, progress=False)
    return report.episodes["episode_return"].mean()


def train_and_score(task, radius, seed):
    env, (steps, shifts) = f"Robust{task}-v0", TASKS[task]
    model = RFLTV("MlpPolicy", env, radius=radius, seed=seed).learn(steps)
    scores = {"nominal": mean_return(model, env, {})}
    for name, levels in shifts.items():
        scores[name] = np.mean([mean_return(model, env, {name: level}) for level in levels])
    agent = f"{model.current_backup} {model.current_radius:.2g}" if radius else "radius 0"
    return [{"agent": agent, "world": name, "score": score} for name, score in scores.items()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    for task in options.tasks:
        cases = [(task, radius, seed) for radius in ("auto", 0) for seed in SEEDS]
        runs = Parallel(options.jobs)(delayed(train_and_score)(*case) for case in cases)
        print(task, "nominal, by run:", [round(run[0]["score"], 2) for run in runs])
        rows = pd.DataFrame([row for run in runs for row in run])
        show(summarize(rows, ["agent", "world"], "score"), "agent", "world", digits=2)


if __name__ == "__main__":
    main()
