"""The worst mean return over a grid of masses and frictions: the benchmark of M2TD3 and RRLS.

The policies are scored in plain Gymnasium envs whose models are edited here, so none of our env
code takes part. Each finished run is added to a CSV, and a run that is there is not repeated.
Its model is kept in `runs/worst-worlds/`.
"""

import argparse
import itertools
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pandas as pd
import torch as th
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from robust_agents import Policy, RobustPPO
from robust_agents.deep.ppo.agent import FALLING_RATE
from robust_agents.sb3.batched_vec_env import BatchedVecEnv
from robust_gym import DomainRandomization

PUBLISHED = Path(__file__).parent.parent / "docs" / "figures" / "worst-worlds.csv"
MODELS = Path("runs") / "worst-worlds"
LEVELS, LANES, STEPS = 10, 64, 3_000_000
# The search plays every world once. Then the worst so many, with the corners, play so many more.
ROUNDS = ((64, 4), (16, 8), (4, 20))
OURS = {"RobustPPO": {}, "radius 0": {"radius": 0}, "history 0": {"history": 0}}
METHODS = [*OURS, "randomised PPO", "plain PPO"]  # SB3's own, with RobustPPO's settings:
SAME = {
    "learning_rate": FALLING_RATE,
    "n_steps": 64,
    "batch_size": 512,
    "n_epochs": 4,
    "gamma": 0.995,
    "max_grad_norm": 1.0,
    "policy_kwargs": {"net_arch": [128, 128], "activation_fn": th.nn.ELU, "log_std_init": -0.5},
}
NO_CONTACTS = {"include_cfrc_ext_in_observation": False, "contact_cost_weight": 0}


class Task(NamedTuple):
    ranges: dict[str, tuple[float, float]]
    arguments: dict


# From Tanabe and others (2022). Their Ant observed no contact forces, and paid for none.
TASKS = {
    "HalfCheetah": Task(
        {"friction": (0.1, 4), "mass_kg:torso": (0.1, 7), "mass_kg:bthigh": (0.1, 3)}, {}
    ),
    "Walker2d": Task(
        {"friction:floor": (0.1, 4), "mass_kg:torso": (0.1, 5), "mass_kg:thigh": (0.1, 6)}, {}
    ),
    "Hopper": Task(
        {"friction:floor": (0.1, 3), "mass_kg:torso": (0.1, 3), "mass_kg:thigh": (0.1, 4)}, {}
    ),
    "Ant": Task(
        {
            "mass_kg:torso": (0.1, 3),
            "mass_kg:front_left_leg": (0.01, 3),
            "mass_kg:4": (0.01, 3),
        },
        NO_CONTACTS,
    ),
}
# M2TD3's worst return, and the best in table 8 of Zouitine, Geist and Rachelson (arXiv 2410.06212).
THEIRS = {
    "HalfCheetah": (930, 1530),
    "Walker2d": (1940, 4290),
    "Hopper": (284, 1347),
    "Ant": (100, 100),
}


def edit(model, name, value):
    kind, _, part = name.partition(":")
    if kind == "mass_kg":
        model.body(int(part) if part.isdigit() else part).mass[:] = value
    elif part:
        model.geom(part).friction[0] = value
    else:
        model.geom_friction[:, 0] = value


def play(policy, envs, names, worlds, first_seed):
    """The return of one episode in each world, of which there are no more than envs."""
    observations = []
    for number, (env, world) in enumerate(zip(envs, worlds, strict=False)):
        for name, value in zip(names, world, strict=True):
            edit(env.unwrapped.model, name, value)
        observations.append(env.reset(seed=first_seed + number)[0])
    observations, returns = np.array(observations), np.zeros(len(worlds))
    playing, state, starts = set(range(len(worlds))), None, np.ones(len(worlds), bool)
    while playing:
        actions, state = policy.predict(observations, state, starts, deterministic=True)
        starts[:] = False
        for lane in sorted(playing):
            observations[lane], reward, terminated, truncated, _ = envs[lane].step(actions[lane])
            returns[lane] += reward
            if terminated or truncated:
                playing.remove(lane)
    return returns


def score(policy, task, levels=LEVELS, rounds=ROUNDS):
    """The lowest mean among the worlds of the last two rounds, and the mean over the grid."""
    ranges, arguments = TASKS[task]
    grid = np.array([*itertools.product(*(np.linspace(*ends, levels) for ends in ranges.values()))])
    corners = np.flatnonzero(((grid == grid.min(axis=0)) | (grid == grid.max(axis=0))).all(axis=1))
    envs = [gym.make(f"{task}-v5", **arguments) for _ in range(min(LANES, len(grid)))]
    totals, counts = np.zeros((2, len(grid)))

    def add_episodes(indices):
        for start in range(0, len(indices), len(envs)):
            some = indices[start : start + len(envs)]
            np.add.at(totals, some, play(policy, envs, ranges, grid[some], int(counts.sum())))
            np.add.at(counts, some, 1)

    add_episodes(np.arange(len(grid)))
    mean, contenders = totals.mean(), np.arange(len(grid))
    for number, (kept, episodes) in enumerate(rounds, 1):
        worst = contenders[np.argsort((totals / counts)[contenders])[:kept]]
        is_last = number == len(rounds)
        if not is_last:
            contenders = worst = np.union1d(worst, corners)
        add_episodes(np.repeat(worst, episodes))
    means = (totals / counts)[contenders]
    world = " ".join(f"{value:.3g}" for value in grid[contenders[means.argmin()]])
    return {"worst": round(means.min()), "mean": round(mean), "worst_world": world}


def untrained(task, method, seed):
    name, (ranges, arguments) = f"Robust{task}-v0", TASKS[task]
    if method == "randomised PPO":
        randomised = partial(DomainRandomization, ranges=ranges)
        envs = make_vec_env(name, LANES, seed, env_kwargs=arguments, wrapper_class=randomised)
    else:
        envs = BatchedVecEnv(gym.make_vec(name, LANES, **arguments))
    if method in OURS:
        return RobustPPO("MlpPolicy", envs, ranges=ranges, seed=seed, **OURS[method])
    return PPO("MlpPolicy", VecNormalize(envs, gamma=SAME["gamma"]), seed=seed, **SAME)


def model_path(task, method, seed, steps):
    return MODELS / f"{task}-{method}-{seed}-{steps}.zip"


def train(task, method, seed, steps):
    """Saves the model, and returns what it cost."""
    started = time.process_time()
    model = untrained(task, method, seed).learn(steps)
    cpu_s = round(time.process_time() - started)
    MODELS.mkdir(parents=True, exist_ok=True)
    Policy(model).save(model_path(task, method, seed, steps))
    return {"check_steps": getattr(model, "check_steps", 0), "cpu_s": cpu_s}


def run(task, method, seed, steps):
    spent = train(task, method, seed, steps)
    return score(Policy.load(model_path(task, method, seed, steps)), task) | spent


def add_run(path, measure, **case):
    """Append the row that `measure(**case)` gives to a CSV, unless that case is there."""
    if not path.exists() or pd.read_csv(path).merge(pd.DataFrame([case])).empty:
        row = pd.DataFrame([case | measure(**case)])
        row.to_csv(path, mode="a", header=not path.exists(), index=False)


def table(runs):
    """As the manual has it."""
    lines = [
        "| Task | Method | Steps | Worst world, by run | Their mean | Mean of the grid | Minutes |",
        "|---|---|---|---|---|---|---|",
    ]
    for (task, method, steps), each in runs.groupby(["task", "method", "steps"]):
        worsts = "; ".join(f"{worst:,}" for worst in each.sort_values("seed")["worst"])
        means = f"{each['worst'].mean():,.0f} | {each['mean'].mean():,.0f}"
        minutes = each["cpu_s"].mean() / 60
        lines.append(f"| {task} | {method} | {steps:,} | {worsts} | {means} | {minutes:.0f} |")
    return "\n".join(lines)


def headline(runs):
    """The mean worst returns beside the published ones, as the README has them."""
    lines = [
        "| Worst return | `RobustPPO` | With `radius=0` | M2TD3 | Best published |",
        "|---|---|---|---|---|",
    ]
    means = runs[runs["steps"] == STEPS].groupby(["task", "method"])["worst"].mean()
    for task, theirs in THEIRS.items():
        ours = [means.get((task, method)) for method in ("RobustPPO", "radius 0")]
        cells = ["not run" if worst is None else f"{worst:,.0f}" for worst in (*ours, *theirs)]
        lines.append(f"| {task} | {' | '.join(cells)} |")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=[])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["RobustPPO", "radius 0"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[20, 21, 22])
    parser.add_argument("--steps", type=int, default=STEPS, help="keep_best may add a tenth")
    parser.add_argument("--output", type=Path, default=PUBLISHED)
    options = parser.parse_args()
    th.set_num_threads(1)
    for task, method, seed in itertools.product(options.tasks, options.methods, options.seeds):
        add_run(options.output, run, task=task, method=method, seed=seed, steps=options.steps)
    runs = pd.read_csv(options.output)
    print(table(runs), headline(runs), sep="\n\n")


if __name__ == "__main__":
    main()
