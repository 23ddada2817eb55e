"""Cumulative robust regret of the episodic agents, scored exactly."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from examples.papers import orbit
from examples.papers.linear_family import feature_table, linear_mdp, robust_value
from examples.papers.output import band, show, summarize
from robust_agents import OPROVI, LinearRFLTV
from robust_gym import Uncertainty
from robust_gym.tabular import TabularEnv, policy_value, solve

LINEAR = {"LinearRFLTV n=10": 10, "LinearRFLTV n=100": 100}
BLOCKS = 200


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


def figure(options):
    names = [*(f"ORBIT {name}" for name in orbit.NAMES[:6]), *LINEAR, "OPROVI"]
    seeds, size = options.pick(1, 10, 20), options.pick((10, 10), (10_000, BLOCKS))
    rows = options.rows(regret_curve, [(n, s, *size) for n in names for s in range(seeds)])
    runs = rows.groupby(["agent", "seed"], sort=False)["regret"]
    slopes = runs.agg(lambda curve: slope(curve.to_numpy())).reset_index()
    show(summarize(slopes, ["agent"], "regret").assign(what="slope"), "agent", "what", digits=2)

    table = summarize(rows, ["agent", "episodes"], "regret")
    table = table[table["episodes"].isin(size[0] * np.array([1, 2, 5, 10, 20, 50, 100]) // 100)]
    picture = Figure(figsize=(7.5, 3.8), layout="constrained")
    ax = picture.subplots()
    for name, part in table.groupby("agent", sort=False):
        band(ax, part, "episodes", label=name, linestyle="-" if "ORBIT" in name else "--")
    ax.plot(part["episodes"], part["episodes"] ** 0.5, "k:", label="a square root")
    ax.set(xscale="log", yscale="log", xlabel="episodes", ylabel="cumulative robust regret")
    picture.legend(loc="outside right center", frameon=False)
    options.save(table, picture)
