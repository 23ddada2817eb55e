"""When to replace a machine, from its log alone, and how the guarantee tightens as that grows."""

import random
import sys
from functools import cache

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from robust_gym.tabular import TabularMDP, from_log, solve

WORN_OUT, GAMMA = 9, 0.9
WEAR = range(WORN_OUT + 1)


@cache
def outcomes(wear, action):
    """Rows of the next wear, its chance and the reward."""
    if action == "replace":
        return [(0, 0.9, -8), (1, 0.1, -8)]
    reward = -20 if wear == WORN_OUT else -0.1 * wear**2
    steps = {0: 0.6, 1: 0.3, 2: 0.08, WORN_OUT: 0.02}
    return [(min(wear + more, WORN_OUT), chance, reward) for more, chance in steps.items()]


def possible(wear, action):
    return [next_wear for next_wear, _, _ in outcomes(wear, action)]


def true_machine():
    rows = [
        (w, a, *outcome) for w in WEAR for a in ("replace", "run") for outcome in outcomes(w, a)
    ]
    table = pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", "reward"])
    return TabularMDP.from_table(table, gamma=GAMMA)


def keep_a_log(rows, seed):
    """Of an operator who is likelier to replace the machine as it wears."""
    rng, log, wear = random.Random(seed), [], 0
    for _ in range(rows):
        action = "replace" if rng.random() < 0.05 + 0.1 * wear else "run"
        draw = rng.random()
        for next_wear, chance, reward in outcomes(wear, action):  # noqa: B007
            if (draw := draw - chance) < 0:
                break
        log.append((wear, action, reward, next_wear))
        wear = next_wear
    return pd.DataFrame(log, columns=["state", "action", "reward", "next_state"])


def read(log, **declared):
    return from_log(log, GAMMA, reward_range=(-20, 0), rewards="pair", **declared)


def main(longest):
    log = keep_a_log(longest, seed=0)
    plan = solve(*read(log, possible=possible))
    print(plan, plan.table().to_string(index=False), sep="\n")

    sizes = np.geomspace(longest // 200 + 10, longest, 12).astype(int)
    curves = {
        "plain estimate": [solve(read(log[:n])[0]).value for n in sizes],
        "guarantee, outcomes declared": [
            solve(*read(log[:n], possible=possible)).value for n in sizes
        ],
        "guarantee, states declared": [solve(*read(log[:n], states=WEAR)).value for n in sizes],
    }
    ax = Figure(figsize=(6.4, 3.6), layout="constrained").subplots()
    ax.axhline(
        solve(true_machine()).value, color="black", linestyle="--", label="the best possible"
    )
    for label, values in curves.items():
        ax.plot(sizes, values, marker="o", markersize=3, label=label)
    ax.set(xscale="log", ylim=(-40, -5), xlabel="rows in the log", ylabel="discounted return")
    ax.legend(frameon=False, loc="lower right", fontsize="small")
    ax.spines[["top", "right"]].set_visible(False)
    ax.figure.savefig("maintenance.png", dpi=100)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200_000)
