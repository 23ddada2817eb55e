"""Cumulative robust regret of the agents, scored exactly."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from examples.papers import orbit
from examples.papers.linear_family import feature_table, linear_mdp, robust_value
from examples.papers.output import band, show, summarize
from robust_agents import OPROVI, ORBIT, RFLTV, LinearRFLTV, OptimisticRFLTV, RegretCallback
from robust_gym import Uncertainty
from robust_gym.tabular import TabularEnv, TabularMDP, policy_value, solve

LINEAR = {"LinearRFLTV n=10": 10, "LinearRFLTV n=100": 100}
BLOCKS = 200
# Of the neural backups, only this one is the paper's ball. Checks would add episodes of their own.
NEURAL = {"backup": "fail_state", "gamma": 1.0, "keep_best": False}
DEFAULTS = {
    "RFLTV": (RFLTV, NEURAL),
    "OptimisticRFLTV": (OptimisticRFLTV, NEURAL),
    "ORBIT": (ORBIT, {"support": "full"}),
}


def make_learner(name, seed):
    """A model, the robust value of a table of actions, and the best such value."""
    if n := LINEAR.get(name):
        env, features = TabularEnv(linear_mdp(n)[0]), feature_table(n).__getitem__
        model = LinearRFLTV("MlpPolicy", env, radius=0.3, features=features, seed=seed)
        return model, partial(robust_value, n, 0.3), robust_value(n, 0.3)
    mdp = orbit.world(orbit.CHAIN, 0.0)
    if name == "OPROVI":
        model = OPROVI("MlpPolicy", orbit.CHAIN, radius=0.5, seed=seed)
        ball = Uncertainty(radius=0.5, support="full")
    else:
        model = orbit.make_orbit(orbit.CHAIN, name.removeprefix("ORBIT "), seed)
        ball = Uncertainty(**orbit.adversary(orbit.CHAIN, name.removeprefix("ORBIT ")))
    return model, partial(policy_value, mdp, uncertainty=ball), solve(mdp, ball).value


def regret_curve(name, seed, episodes, blocks=BLOCKS):
    """The cumulative regret after each block of episodes.

    A block is charged the gap of one of its policies, drawn at random because an optimistic agent
    can cycle through its actions.
    """
    (model, value, best), size, gaps = make_learner(name, seed), episodes // blocks, []
    for before in np.random.default_rng(seed).integers(size, size=blocks).tolist():
        model.learn(before * model.horizon, reset_num_timesteps=False)
        gaps.append(size * (best - value(orbit.action_table(model, deterministic=False))))
        model.learn((size - before) * model.horizon, reset_num_timesteps=False)
    return [
        {"agent": name, "seed": seed, "episodes": (block + 1) * size, "regret": total}
        for block, total in enumerate(np.cumsum(gaps))
    ]


def slope(curve):
    """The log-log slope from a tenth of the episodes to all of them. A square root has 0.5."""
    curve = np.maximum(curve, 1e-12)
    return np.log10(curve[-1] / curve[len(curve) // 10 - 1])


def chain_with_a_clock():
    """Chain, with the step in the state and a true end, so that a Q-network can solve it."""
    rows = orbit.world(orbit.CHAIN, 0.0).to_table()
    steps = [
        rows.assign(
            state=rows["state"] + 5 * step,
            next_state=rows["next_state"] + 5 * ((step + 1) % 3),
            terminated=step == 2,
        )
        for step in range(3)
    ]
    return TabularMDP.from_table(pd.concat(steps), horizon=3, start=0)


def exact_curve(name, radius, seed, episodes):
    """The cumulative regret of every episode, in the TV ball with full support."""
    agent, settings = DEFAULTS[name]
    mdp = chain_with_a_clock()
    model = agent("MlpPolicy", TabularEnv(mdp), radius=radius, seed=seed, **settings)
    regret = RegretCallback(mdp)
    model.learn(3 * episodes, regret)
    return [
        {"agent": f"{name}, radius {radius}", "seed": seed, "episodes": count, "regret": total}
        for count, total in enumerate(regret.curve, 1)
    ]


def figure(options):
    names = [*(f"ORBIT {name}" for name in orbit.NAMES[:6]), *LINEAR, "OPROVI"]
    seeds, size = options.pick(1, 10, 20), options.pick((10, 10), (10_000, BLOCKS))
    rows = options.rows(regret_curve, [(n, s, *size) for n in names for s in range(seeds)])
    show_curves(options, rows)


def neural_figure(options):
    seeds, episodes = range(10, options.pick(11, 15, 30)), options.pick(50, 10_000)
    cases = [(name, r, seed, episodes) for name in DEFAULTS for r in (0.2, 0.5) for seed in seeds]
    show_curves(options, options.rows(exact_curve, cases))


def show_curves(options, rows):
    runs = rows.groupby(["agent", "seed"], sort=False)["regret"]
    slopes = runs.agg(lambda curve: slope(curve.to_numpy())).reset_index()
    show(summarize(slopes, ["agent"], "regret").assign(what="slope"), "agent", "what", digits=2)

    shown = rows["episodes"].max() * np.array([1, 2, 5, 10, 20, 50, 100]) // 100
    table = summarize(rows[rows["episodes"].isin(shown)], ["agent", "episodes"], "regret")
    picture = Figure(figsize=(7.5, 3.8), layout="constrained")
    ax = picture.subplots()
    for name, part in table.groupby("agent", sort=False):
        band(ax, part, "episodes", label=name, linestyle="-" if "ORBIT" in name else "--")
    ax.plot(part["episodes"], part["episodes"] ** 0.5, "k:", label="a square root")
    ax.set(xscale="log", yscale="log", xlabel="episodes", ylabel="cumulative robust regret")
    picture.legend(loc="outside right center", frameon=False)
    options.save(table, picture)
