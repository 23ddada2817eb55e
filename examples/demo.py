"""Train each paper's agent beside a plain one in the nominal world, and score both in others."""

import sys
import tempfile

import gymnasium as gym
import numpy as np
import pandas as pd
import torch
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env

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
LAKE_LEVELS = [0.0, 0.05, 0.1, 0.15, 0.2]  # TV radii of the worst case, and chances of reversal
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
ORBITS = {"ORBIT": 0.1, "ORBIT, radius 0": 0.0}


def train_rfltv():
    return RFLTV("MlpPolicy", CARTPOLE, seed=0).learn(STEPS)


def train_dqn():
    """RFLTV ends with the best policy that it met, so DQN gets its best one too."""
    with tempfile.TemporaryDirectory() as folder:
        judge = make_vec_env(CARTPOLE, seed=1)
        best = EvalCallback(judge, eval_freq=STEPS // 20, best_model_save_path=folder, verbose=0)
        DQN("MlpPolicy", CARTPOLE, seed=0, **ZOO_DQN).learn(STEPS, best)
        return DQN.load(f"{folder}/best_model")


def on_cartpole(name, train):
    """Rows of an agent, a shift, its level and the mean return there."""
    torch.set_num_threads(1)  # networks this small are faster on one thread
    episodes = robust_gym.sweep(train(), CARTPOLE, SHIFTS, episodes=20, progress=False).episodes
    rows = []
    for shift, levels in SHIFTS.items():
        means = episodes[episodes["parameter"] == shift].groupby(shift)["episode_return"].mean()
        rows += [(name, shift, level, means[level]) for level in levels]
    return rows


def on_the_lake(name, radius):
    """The same rows, with exact chances of success."""
    model = ORBIT("MlpPolicy", LAKE, radius=radius, seed=0).learn(STEPS // 2)
    rows = []
    for level in LAKE_LEVELS:
        worst = policy_value(TabularMDP.from_env(LAKE), model, robust_gym.Uncertainty(radius=level))
        reversing = TabularMDP.from_env(gym.make(LAKE, action_reversal=level))
        rows.append((name, "worst-case kernel", level, worst))
        rows.append((name, "action_reversal", level, policy_value(reversing, model)))
    return rows


def print_table(title, rows, digits):
    """The nominal score, and the mean over each shift's other levels."""
    is_nominal = rows.groupby(["agent", "shift"]).cumcount() == 0
    rows = rows.assign(shift=np.where(is_nominal, "nominal", rows["shift"]))
    table = rows.pivot_table("score", "agent", "shift", sort=False)
    table = table.rename_axis(index=None, columns=None)
    print(f"\n{title}\n{table.to_string(float_format=f'{{:.{digits}f}}'.format)}")


def draw(rows):
    figure = Figure(figsize=(11, 2.6), layout="constrained")
    panels = rows.groupby("shift", sort=False)
    for ax, (shift, panel) in zip(figure.subplots(1, 5), panels, strict=True):
        for agent, curve in panel.sort_values("level").groupby("agent"):
            is_robust = agent in ("RFLTV", "ORBIT")
            style = {"color": "#0072B2"} if is_robust else {"color": "#D55E00", "linestyle": "--"}
            ax.plot(curve["level"], curve["score"], marker=".", label=agent, **style)
        if shift in SHIFTS:
            ax.set(title="CartPole: return", xlabel=shift, ylim=(0, 520))
        else:
            ax.set(title="FrozenLake: success", xlabel=shift, ylim=(0, 1.04))
        ax.legend(frameon=False, fontsize=9)
        ax.spines[["top", "right"]].set_visible(False)
    figure.savefig("demo.png", dpi=100)


if __name__ == "__main__":
    print("Training four agents, two at a time. That takes about two minutes.", flush=True)
    jobs = [
        delayed(on_cartpole)("RFLTV", train_rfltv),
        delayed(on_cartpole)("DQN", train_dqn),
        *(delayed(on_the_lake)(name, radius) for name, radius in ORBITS.items()),
    ]
    found = [row for part in Parallel(n_jobs=2)(jobs) for row in part]
    rows = pd.DataFrame(found, columns=["agent", "shift", "level", "score"])
    on_pole = rows["shift"].isin(SHIFTS)
    print_table("CartPole: mean return, out of 500", rows[on_pole], digits=0)
    print_table("FrozenLake: chance of success", rows[~on_pole], digits=2)
    draw(rows)
    print("\nThat is one run of each, and docs/results.md has many. Saved demo.png")
