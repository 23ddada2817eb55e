"""Train each paper's agent beside a plain one in the nominal world, and score both in others."""

import sys

import numpy as np
import pandas as pd
import torch
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from stable_baselines3 import DQN

import robust_gym
from robust_agents import ORBIT, RFLTV
from robust_gym.tabular import TabularMDP, policy_value

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 50_000
CARTPOLE, LAKE = "RobustCartPole-v0", "RobustFrozenLake-v0"
SHIFTS = {  # the RFL-TV paper's grids, from the nominal level on
    "action_noise": [0.0, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0],
    "force_scale": [1.0, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.0],
    "length_scale": [1.0, 0.25, 0.5, 0.75, 1.25, 1.5, 1.75, 2.0],
}
KERNEL, RADII = "worst-case kernel", [0.0, 0.05, 0.1, 0.15, 0.2, 0.3]
ZOO_DQN = {  # RL Zoo's tuned settings for CartPole
    "learning_rate": 2.3e-3,
    "batch_size": 64,
    "buffer_size": 100_000,
    "learning_starts": 1_000,
    "target_update_interval": 10,
    "train_freq": 256,
    "gradient_steps": 128,
    "exploration_fraction": 0.16,
    "exploration_final_eps": 0.04,
    "policy_kwargs": {"net_arch": [256, 256]},
}
ORBITS = {"ORBIT": 0.15, "ORBIT, radius 0": 0.0}


def on_cartpole(name, agent, settings):
    """Rows of an agent, a shift, its level and the mean return there."""
    torch.set_num_threads(1)  # networks this small are faster on one thread
    model = agent("MlpPolicy", CARTPOLE, seed=0, **settings).learn(STEPS)
    episodes = robust_gym.sweep(model, CARTPOLE, SHIFTS, episodes=20, progress=False).episodes
    rows = []
    for shift, levels in SHIFTS.items():
        means = episodes[episodes["parameter"] == shift].groupby(shift)["episode_return"].mean()
        rows += [(name, shift, level, means[level]) for level in levels]
    return rows


def on_the_lake(name, radius):
    """The same rows, with the exact chance of success in the worst dynamics within each radius."""
    model = ORBIT("MlpPolicy", LAKE, divergence="kl", radius=radius, seed=0).learn(STEPS // 2)
    mdp = TabularMDP.from_env(LAKE)
    balls = [robust_gym.Uncertainty("kl", radius=level) for level in RADII]
    return [(name, KERNEL, ball.radius, policy_value(mdp, model, ball)) for ball in balls]


def print_table(title, rows, digits):
    """The nominal score, and the mean over each shift's other levels."""
    is_nominal = rows.groupby(["agent", "shift"]).cumcount() == 0
    rows = rows.assign(shift=np.where(is_nominal, "nominal", rows["shift"]))
    table = rows.pivot_table("score", "agent", "shift", sort=False)
    table = table.rename_axis(index=None, columns=None)
    print(f"\n{title}\n{table.to_string(float_format=f'{{:.{digits}f}}'.format)}")


def draw(rows):
    figure = Figure(figsize=(11, 2.9), layout="constrained")
    panels = rows.groupby("shift", sort=False)
    for ax, (shift, panel) in zip(figure.subplots(1, 4), panels, strict=True):
        for agent, curve in panel.sort_values("level").groupby("agent"):
            is_robust = agent in ("RFLTV", "ORBIT")
            style = {"color": "#0072B2"} if is_robust else {"color": "#D55E00", "linestyle": "--"}
            ax.plot(curve["level"], curve["score"], marker=".", label=agent, **style)
        if shift == KERNEL:
            ax.set(title="FrozenLake", xlabel=f"KL radius of the {KERNEL}", ylim=(0, 1.04))
            ax.set(ylabel="chance of success")
        else:
            ax.set(title="CartPole", xlabel=shift, ylabel="return", ylim=(0, 520))
        ax.legend(frameon=False)
        ax.spines[["top", "right"]].set_visible(False)
    figure.savefig("demo.png", dpi=100)


if __name__ == "__main__":
    print("Training four agents, two at a time. That takes about two minutes.", flush=True)
    jobs = [
        delayed(on_cartpole)("RFLTV", RFLTV, {}),
        delayed(on_cartpole)("DQN", DQN, ZOO_DQN),
        *(delayed(on_the_lake)(name, radius) for name, radius in ORBITS.items()),
    ]
    found = [row for part in Parallel(n_jobs=2)(jobs) for row in part]
    rows = pd.DataFrame(found, columns=["agent", "shift", "level", "score"])
    print_table("CartPole: mean return, out of 500", rows[rows["shift"] != KERNEL], digits=0)
    print_table("FrozenLake: chance of success", rows[rows["shift"] == KERNEL], digits=2)
    draw(rows)
    print("\nThat is one run of each, and docs/results.md has many. Saved demo.png")
