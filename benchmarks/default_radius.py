"""Whether `RFLTV`'s default radius harms a task: nominal returns after whole runs."""

import argparse

import numpy as np
from scipy import stats

from robust_agents import RFLTV
from robust_gym import sweep

# Each task's steps and seeds. No default was chosen on seeds 10 to 99.
TASKS = {
    "RobustLunarLander-v0": (100_000, range(10, 15)),
    "Acrobot-v1": (100_000, [7003, *range(10, 29)]),
}


def nominal_return(env, steps, seed):
    model = RFLTV("MlpPolicy", env, seed=seed).learn(steps)
    return sweep(model, env, worlds=[{}], episodes=50).episodes["episode_return"].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    for env in parser.parse_args().tasks:
        steps, seeds = TASKS[env]
        returns = np.array([nominal_return(env, steps, seed) for seed in seeds])
        margin = stats.t.ppf(0.975, len(returns) - 1) * stats.sem(returns)
        print(f"{env}: {returns.mean():.1f} ± {margin:.1f}", returns.round(1))


if __name__ == "__main__":
    main()
