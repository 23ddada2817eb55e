"""The ORBIT paper's figures. Policies are scored exactly, where the paper averages rollouts."""

import time
from functools import cache

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from examples.papers.output import STYLES, band, show, summarize
from robust_agents import ORBIT
from robust_gym import Uncertainty
from robust_gym.tabular import TabularMDP, policy_value, solve, visitation_ratio

CHAIN, LAKE, RARE = "RobustChain-v0", "RobustFrozenLake-v0", "RobustRareState-v0"
NAMES = [f"{d} {kind}" for kind in ("radius", "penalty") for d in ("tv", "kl", "chi2")]
NAMES += ["not robust"]
# The paper's Tables 2 and 3: each setting's radius or penalty, then its bonus.
TABLES = {
    CHAIN: ([0.5, 0.5, 1, 0.1, 0.1, 0.1, 0], [1] * 7),
    LAKE: ([0.15, 0.15, 0.5, 0.1, 0.1, 0.05, 0], [0.001, 0.01, 0.01, 0.003, 0.001, 0.01, 0.001]),
}
SHIFTS = {CHAIN: ("shift", np.arange(11) / 10), LAKE: ("action_reversal", np.arange(7) / 20)}
PLANS = {"last optimistic plan": False, "plan without bonuses": True}


def adversary(env, name):
    divergence, kind = ("tv", "radius") if name == "not robust" else name.split()
    support = "full" if divergence == "tv" else "nominal"
    return {"divergence": divergence, kind: TABLES[env][0][NAMES.index(name)], "support": support}


def make_orbit(env, name, seed):
    bonus = TABLES[env][1][NAMES.index(name)]
    # The paper pools its counts over steps on the lake only.
    settings = {"bonus_scale": bonus, "stationary": env == LAKE, **adversary(env, name)}
    return ORBIT("MlpPolicy", env, bonus="count", seed=seed, **settings)


def action_table(model, deterministic):
    """`(H, S)` actions: without bonuses, or as the agent acts while it learns."""
    states = np.arange(model.observation_space.n)
    steps = [(np.full(len(states), step),) for step in range(model.horizon)]
    return np.array([model.predict(states, step, None, deterministic)[0] for step in steps])


@cache
def world(env, level):
    return TabularMDP.from_env(gym.make(env, **{SHIFTS[env][0]: level}))


def train_and_shift(env, name, seed, episodes):
    """Returns at each tenth of the training at the shift 0.1, and at the end at every shift."""
    model, rows, seconds = make_orbit(env, name, seed), [], 0.0
    make_orbit(env, name, seed).learn(2 * model.horizon)  # loads the kernels, off the clock
    for done in range(episodes // 10, episodes + 1, episodes // 10):
        start = time.process_time()
        model.learn(episodes // 10 * model.horizon, reset_num_timesteps=False)
        seconds += time.process_time() - start
        for plan, deterministic in PLANS.items():
            actions = action_table(model, deterministic)
            for level in SHIFTS[env][1] if done == episodes else [0.1]:
                where = {"setting": name, "plan": plan, "episodes": done, "shift": level}
                earned = policy_value(world(env, level), actions)
                rows.append({**where, "seed": seed, "return": earned, "seconds": seconds})
    return rows


def all_settings(options, env):
    seeds, episodes = options.pick(2, 20), options.pick(10, 1000)
    # The settings take turns, so that a busy moment does not fall on one setting's times.
    cases = [(env, name, seed, episodes) for seed in range(seeds) for name in NAMES]
    return options.rows(train_and_shift, cases)


def draw(table, x, xlabel, ylabel):
    """A panel per plan, and a line per setting."""
    plans = table["plan"].unique()
    figure = Figure(figsize=(3.7 * len(plans) + 1.5, 3.6), layout="constrained")
    axes = figure.subplots(1, len(plans), sharey=True)
    for ax, plan in zip(axes, plans, strict=True):
        for name, rows in table[table["plan"] == plan].groupby("setting", sort=False):
            dashes = "--" if "penalty" in name else "-"
            band(ax, rows, x, label=name, color=STYLES[name.split()[0]], linestyle=dashes)
        ax.set(title=plan, xlabel=xlabel)
    axes[0].set_ylabel(ylabel)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def shifts(options, env, shown):
    rows = all_settings(options, env)
    table = summarize(
        rows[rows["episodes"] == rows["episodes"].max()], ["plan", "setting", "shift"], "return"
    )
    for name in NAMES:
        best = solve(world(env, 0.0), Uncertainty(**adversary(env, name)))
        for level in SHIFTS[env][1]:
            earned = policy_value(world(env, level), best)
            table.loc[len(table)] = ["exact optimum", name, level, earned, earned, earned]
    for plan, part in table[table["shift"].isin(shown)].groupby("plan", sort=False):
        print(plan)
        show(part, "setting", "shift", digits=2)
    options.save(table, draw(table, "shift", SHIFTS[env][0], "return"))


def chain(options):
    """Figure 1, b to d."""
    shifts(options, CHAIN, shown=[0, 0.6, 0.7, 1])


def lake(options):
    """Figure 3, b to d."""
    shifts(options, LAKE, shown=[0, 0.1, 0.3])


def lake_learning(options):
    """Figure 2, and the times of Figure 3a."""
    rows = all_settings(options, LAKE).query("shift == 0.1")
    last = rows[rows["episodes"] == rows["episodes"].max()].drop_duplicates(["setting", "seed"])
    seconds = summarize(last, ["setting"], "seconds")
    seconds.to_csv(options.path("-seconds.csv"), index=False, float_format="%.3g")
    show(seconds.assign(unit="CPU seconds"), "setting", "unit", digits=2)
    table = summarize(rows, ["plan", "setting", "episodes"], "return")
    options.save(table, draw(table, "episodes", "episodes", "return at action_reversal 0.1"))


def rare_state_gap(reach_prob, seed, episodes):
    env, ball = gym.make(RARE, reach_prob=reach_prob), Uncertainty(radius=1 / 3)
    mdp = TabularMDP.from_env(env)
    settings = {"radius": 1 / 3, "bonus": "count", "stationary": False}
    model = ORBIT("MlpPolicy", env, seed=seed, **settings).learn(3 * episodes)
    best, ratio = solve(mdp, ball).value, round(visitation_ratio(mdp, ball), 1)
    return [
        {"plan": plan, "C_vr": ratio, "gap": best - policy_value(mdp, action_table(model, d), ball)}
        for plan, d in PLANS.items()
    ]


def rare_state(options):
    """Figure 1a."""
    chances = options.pick([0.5, 0.1], [0.5, 0.2, 0.1, 0.05, 0.02, 0.01])
    seeds, episodes = options.pick(2, 50), options.pick(10, 1000)
    rows = options.rows(rare_state_gap, [(p, s, episodes) for p in chances for s in range(seeds)])
    table = summarize(rows, ["plan", "C_vr"], "gap")
    show(table, "plan", "C_vr", digits=3)
    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    ax = figure.subplots()
    for (plan, part), colour in zip(table.groupby("plan"), STYLES.values(), strict=False):
        band(ax, part, "C_vr", label=plan, color=colour, marker="o", markersize=3.5)
    ax.set(xscale="log", xlabel="$C_{vr}$", ylabel="gap to the robust optimum")
    ax.legend(frameon=False)
    options.save(table, figure)


FIGURES = {f.__name__.replace("_", "-"): f for f in (rare_state, chain, lake, lake_learning)}
