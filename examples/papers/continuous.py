"""Our own results with continuous actions: `RobustSAC`'s defaults, and what `harden` gains."""

from functools import partial

import pandas as pd

import robust_agents
import robust_gym
from examples.papers.output import show, summarize
from robust_gym.evaluation.report.plots import by_task

GRID = {
    "mass_scale": [0.25, 0.5, 2, 4],
    "gravity_scale": [0.5, 2, 4],
    "force_scale": [0.25, 0.5, 2, 4],
    "action_noise": [0.05, 0.1, 0.2],
    "obs_noise": [0.01, 0.02, 0.05],
    "action_delay": [1, 2],
}
RANGES = {
    "mass_scale": (0.25, 4),
    "gravity_scale": (0.5, 4),
    "force_scale": (0.25, 4),
    "action_noise": (0, 0.2),
    "obs_noise": (0, 0.05),
    "action_delay": (0, 2),
}
TASKS = {
    "Pendulum": ("RobustPendulum-v0", 20_000),
    "InvertedPendulum": ("RobustInvertedPendulum-v0", 20_000),
    "InvertedDoublePendulum": ("InvertedDoublePendulum-v5", 40_000),
    "Hopper": ("RobustHopper-v0", 200_000),
}
HARDENED = {  # with the runs of each recipe: harden's default, but for the costly Hopper
    "InvertedPendulum": ("RobustInvertedPendulum-v0", 60_000, 2),
    "InvertedDoublePendulum": (*TASKS["InvertedDoublePendulum"], 2),
    "Hopper": (*TASKS["Hopper"], 1),
}
AGENTS = {
    "plain SAC": {"agent": "RobustSAC", "settings": {"radius": 0.0, "shake": 0.0}},
    "RobustSAC": {"agent": "RobustSAC", "settings": {"radius": 0.15}},
}
SEEDS, REPEATS = 5, 3  # from 0; the defaults were chosen on seeds from 100
RECIPES, PLAIN_RUNS = 6, 6


def scoring(options):
    grid = options.pick({"action_noise": [0.1]}, GRID)
    return {"grid": grid, "worlds": {"nominal": {}}, "episodes": options.pick(1, 10)}


def means(rows):
    """The nominal mean, that under action noise, and the mean of the grid's axes."""
    axes = rows.groupby("parameter")["episode_return"].mean()
    shifted = axes.drop("world").mean()
    return {"nominal": axes["world"], "action noise": axes["action_noise"], "shifted": shifted}


def publish(options, rows):
    rows = pd.DataFrame(rows)
    print(rows.round().to_string(index=False))
    long = rows.melt(["task", "policy"], ["nominal", "action noise", "shifted"], "worlds")
    table = summarize(long, ["task", "policy", "worlds"], "value")
    show(table.assign(row=table["task"] + ", " + table["policy"]), "row", "worlds", digits=0)
    shifted = table[table["worlds"] == "shifted"]
    options.save(rows, by_task(shifted, "shifted mean", "95% intervals over seeds."))


def sac_runs(options, task):
    env, steps = TASKS[task]
    experiment = {"env": env, "total_timesteps": options.pick(5, steps), "agents": AGENTS}
    experiment |= {"seeds": options.pick(1, SEEDS), "sweep": scoring(options)}
    report = robust_agents.run_experiment(experiment, options.output / task, n_jobs=options.jobs)
    if report.settings["failed"]:
        raise SystemExit("\n".join(report.settings["failed"]))
    runs = report.episodes.groupby(["policy", "train_seed"], sort=False)
    return [{"task": task, "policy": name, "seed": seed, **means(r)} for (name, seed), r in runs]


def first_plain_policy(options, task):
    env, steps = TASKS[task]
    settings = {"total_timesteps": options.pick(5, steps), "worlds": options.pick(2, 120)}
    return robust_agents.harden(
        "RobustSAC",
        env,
        RANGES,
        output=options.output / f"{task}-plain",
        recipes={},
        seeds=1,
        **settings,
    ).policy


def sac(options):
    tasks = options.pick(["InvertedPendulum"], TASKS)
    publish(options, [row for task in tasks for row in sac_runs(options, task)])


def score(options, env, policy):
    grid, worlds, episodes = scoring(options).values()
    play = partial(robust_gym.sweep, policy, env, episodes=episodes, progress=False)
    return means(pd.concat([play(grid).episodes, play(worlds=worlds).episodes]))


def harden_runs(options, task):
    """Repeats of `harden` on seeds of their own, ordinary plain runs, and the best plain run."""
    env, steps, each = HARDENED[task]
    harden = partial(
        robust_agents.harden,
        "RobustSAC",
        env,
        RANGES,
        total_timesteps=options.pick(5, steps),
        output=options.output / f"{task}-harden",
        worlds=options.pick(2, 120),
        n_jobs=options.jobs,
    )
    each, plain = options.pick(1, each), {"recipes": {}}
    firsts = range(0, options.pick(1, REPEATS) * each, each)
    cases = [("harden", range(first, first + each), {}) for first in firsts]
    cases += [("plain SAC", [seed], plain) for seed in range(options.pick(1, PLAIN_RUNS))]
    cases += [("best plain run", range(options.pick(1, RECIPES * each)), plain)]
    for name, seeds, changes in cases:
        result = harden(seeds=list(seeds), **changes)
        print(task, name, result, sep="\n", flush=True)
        seed = result.table.set_index("recipe").at[result.recipe, "seed"]
        labels = {"task": task, "policy": name, "seed": seed, "recipe": result.recipe}
        yield labels | score(options, env, result.policy)


def hardening(options):
    tasks = options.pick(["InvertedDoublePendulum"], HARDENED)
    publish(options, [row for task in tasks for row in harden_runs(options, task)])


def lander(options):
    """Where a radius of 0.15 ruins `RFLTV`."""
    result = robust_agents.harden(
        "RFLTV",
        "RobustLunarLander-v0",
        total_timesteps=options.pick(5, 100_000),
        output=options.output / "LunarLander",
        seeds=1,
        worlds=options.pick(2, 120),
        n_jobs=options.jobs,
    )
    print(result)
    table = (
        result.table if result.table["diverged"].any() else result.table.drop(columns="diverged")
    )
    options.save(table, result.report.plot())


FIGURES = {"sac": sac, "harden": hardening, "harden-lander": lander}
