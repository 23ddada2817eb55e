"""The RFL-TV paper's CartPole figures, and shifts and simulators that it leaves out.

Only `preset` trains as the paper does. The others use our default size and 50,000 steps, until
`--full` gives them the paper's settings too.
"""

from functools import partial

import gymnasium as gym
import pandas as pd

import robust_agents
from examples.papers.output import show, summarize
from robust_gym import Discretize

CARTPOLE = "RobustCartPole-v0"
FIRST_SEED = 10  # no default was chosen on seeds 10 to 99
GRIDS = {
    "action_noise": [0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0],
    "force_scale": [0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.0],
    "length_scale": [0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 1.75, 2.0],
}
RADII, SLACKS = [0.0, 0.2, 0.3, 0.4, 0.5, 0.6], [0.0, 0.5, 1.0]
DUALS = {"dual_net_arch": [[64, 64], [128, 128], [256, 256]]}
ZOO_DQN = {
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


def agent(name="RFLTV", grid=None, **settings):
    return {"agent": name, "settings": settings, "grid": grid or {}}


def last_policy(name="RFLTV", grid=None, **settings):
    """Where a figure studies the backup, keeping the best policy would hide its failures."""
    return agent(name, grid, keep_best=False, **settings)


def slack(grid=None, **settings):
    return last_policy(grid=grid, backup="slack", **settings)


def as_in_the_paper(agents):
    return {name: {**table, "preset": "paper"} for name, table in agents.items()}


def first_seeds(count):
    return range(FIRST_SEED, FIRST_SEED + count)


def five_seeds(agents):
    return {name: {**table, "seeds": first_seeds(5)} for name, table in agents.items()}


def binned_cartpole():
    """64 cells over the pole's angle and speed."""
    bounds = [2.4, 3.0, 0.21, 2.0]
    return Discretize(gym.make(CARTPOLE), [1, 1, 8, 8], [-bound for bound in bounds], bounds)


ROBUST_OR_NOT = {f"RFLTV radius={radius:g}": last_policy(radius=radius) for radius in (0.15, 0.0)}
RANDOMIZED = {
    "PPO, has seen the shifts": {
        **agent("PPO"),
        "randomize": {"action_noise": [0, 0.5], "force_scale": [0.2, 1], "length_scale": [0.25, 2]},
    }
}


def compare(options, agents, seeds, env=CARTPOLE, steps=50_000, grid=GRIDS, episodes=20):
    if options.quick:  # long enough for an update, and PPO's shortest rollout
        steps, grid = 260, {name: levels[:1] for name, levels in grid.items()}
        agents = {name: shortened(table, steps) for name, table in agents.items()}
    experiment = {
        "env": env,
        "seeds": first_seeds(seeds),
        "total_timesteps": steps,
        "agents": agents,
        "sweep": {"grid": grid, "episodes": options.pick(2, episodes)},
    }
    report = robust_agents.run_experiment(experiment, options.output, n_jobs=options.jobs)
    if report.settings["failed"]:
        raise SystemExit("\n".join(report.settings["failed"]))

    rows = report.episodes
    nominal = rows[(rows[list(grid)] == pd.Series(report.settings["nominal"])).all(axis=1)]
    rows = pd.concat([nominal.assign(parameter="nominal"), rows])
    runs = rows.groupby(["policy", "parameter", "run"], sort=False)["episode_return"].mean()
    means = summarize(runs.reset_index(), ["policy", "parameter"], "episode_return")
    print("Mean return over each grid, with 95% intervals over seeds")
    show(means, "policy", "parameter", digits=0)
    options.save(report.summary().drop(columns="cvar"), report.plot())


def shortened(table, steps):
    sooner = {"n_steps": 64, "n_epochs": 1} if table["agent"] == "PPO" else {"learning_starts": 250}
    settings = table["settings"] | ({} if table["agent"] == "OPROVI" else sooner)
    return {**table, "settings": settings, "total_timesteps": steps, "seeds": 1}


def study(options, agents, seeds=3):
    compare(options, as_in_the_paper(agents) if options.full else agents, seeds)


def preset(options):
    """Figure 1, against DQN."""
    pairs = [(0.0, 0.0), (0.6, 0.0), (0.5, 0.5)]
    if options.full:
        pairs = [(radius, width) for radius in RADII for width in SLACKS]
    agents = {f"radius={r} slack={s}": slack(radius=r, slack=s) for r, s in pairs}
    compare(options, as_in_the_paper({**agents, "DQN": agent("DQN")}), seeds=3)


def golf(options):
    """Figure 1, against GOLF and GOLF-DUAL."""
    optimistic = partial(last_policy, "OptimisticRFLTV", exploration_initial_eps=0.0)
    optimistic = partial(optimistic, exploration_final_eps=0.0)  # which the preset would replace
    agents = {
        "GOLF": optimistic(radius=0.0),
        "GOLF-DUAL": optimistic(radius=0.0, backup="slack"),
        "radius=0.6 slack=0.0": slack(radius=0.6, slack=0.0),
        "radius=0.5 slack=0.5": slack(radius=0.5, slack=0.5),
        "OptimisticRFLTV": optimistic(),
    }
    study(options, agents, seeds=5)


def oprovi(options):
    """Figure 2."""
    tabular = {**agent("OPROVI", {"radius": [0.0, 0.4, 0.6]}), "env": f"{__name__}:binned_cartpole"}
    neural = {"slack": slack({"radius": [0.4, 0.6]}, slack=0.0)}
    neural = as_in_the_paper(neural) if options.full else neural
    compare(options, {**five_seeds(neural), "OPROVI": tabular}, seeds=10)


def radius(options):
    """Figure 3, along the radius."""
    study(options, {"slack": slack({"radius": RADII}, slack=0.0)})


def tolerance(options):
    """The choice of slack."""
    study(options, {"radius=0.5": slack({"slack": SLACKS}, radius=0.5)})


def dual_size(options):
    """Figure 3, along the size of the dual network."""
    grid = {"radius": options.pick([0.5], [0.5], [0.2, 0.4, 0.6]), "policy_kwargs": DUALS}
    study(options, {"slack": slack(grid, slack=0.5)})


def defaults(options):
    """Our defaults beside their rivals."""
    others = {
        "RFLTV radius=0": agent(radius=0.0),
        "OptimisticRFLTV": agent("OptimisticRFLTV"),
        "PPO": agent("PPO"),
        "DQN, RL Zoo's": agent("DQN", **ZOO_DQN),
    }
    compare(options, {"RFLTV": agent(), **five_seeds(others)}, seeds=20, episodes=100)


def randomized(options):
    """The same grids, against an agent that trains on them."""
    compare(options, {"PPO": agent("PPO"), **RANDOMIZED}, seeds=5, episodes=100)


def action_radius(options):
    """The radius of the default backup."""
    agents = {f"radius={r}": last_policy(radius=r) for r in (0.0, 0.05, 0.15, 0.3, 0.45)}
    compare(options, agents, seeds=5)


def beyond(options):
    """Shifts that no default was chosen on."""
    grid = {
        "length_scale": [3, 4, 6],
        "gravity_scale": [2, 4, 6],
        "force_scale": [2, 4, 6],
        "obs_noise": [0.05, 0.1, 0.2],
        "action_delay": [1, 2, 3],
        "obs_delay": [1, 2, 3],
    }
    others = {"RFLTV radius=0": agent(radius=0.0), "PPO": agent("PPO"), **RANDOMIZED}
    compare(options, {"RFLTV": agent(), **five_seeds(others)}, seeds=20, grid=grid)


def acrobot(options):
    grid = {"action_noise": [0, 0.2, 0.4, 0.6], "mass_scale": [0.5, 1.5, 2, 3]}
    compare(options, ROBUST_OR_NOT, seeds=5, env="RobustAcrobot-v0", steps=100_000, grid=grid)


def lander(options):
    grid = {"action_noise": [0, 0.2, 0.4], "wind": [10, 20]}
    compare(options, ROBUST_OR_NOT, seeds=5, env="RobustLunarLander-v0", steps=100_000, grid=grid)


_PAPERS = preset, golf, oprovi, radius, tolerance, dual_size
_OURS = defaults, randomized, action_radius, beyond, acrobot, lander
FIGURES = {figure.__name__.replace("_", "-"): figure for figure in _PAPERS + _OURS}
