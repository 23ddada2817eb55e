"""`find_failure` beside two simpler searches, on the plain SAC policies of `continuous`."""

import math

import gymnasium as gym
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import robust_gym
from examples.papers import continuous
from robust_gym.analysis.space import Space
from robust_gym.parameters.spans import read_ranges
from robust_gym.perturbations.ranges import EnvParameters

PASSING = 0.8  # of the nominal mean
CONFIRMING = 4  # fresh episodes, for the simpler searches


class Trials:
    def __init__(self, policy, env):
        self.policy, self.env, self.seed = policy, env, 0
        self.threshold = PASSING * self.means([{}], episodes=10).item()

    def means(self, worlds, episodes):
        self.seed += episodes
        options = {"episodes": episodes, "seed": self.seed, "progress": False}
        report = robust_gym.sweep(self.policy, self.env, worlds=worlds, **options)
        return report.summary()["mean"].to_numpy()

    def nearest(self, space, worlds):
        """The distance of the nearest of these that fails, and fails again on fresh seeds."""
        passed = self.means(worlds, episodes=1) >= self.threshold
        distances = np.array([math.hypot(*space.positions(world).values()) for world in worlds])
        for index in np.argsort(distances):
            if not (passed[index] or self.means([worlds[index]], CONFIRMING) >= self.threshold):
                return distances[index]
        return math.inf


def searches(options, task):
    env, budget = continuous.TASKS[task][0], options.pick(100, 1024)
    policy = continuous.first_plain_policy(options, task)
    trials, space = Trials(policy, env), Space(read_ranges(EnvParameters(gym.make(env)), None))
    found = robust_gym.find_failure(
        policy, env, threshold=trials.threshold, worlds=budget, episodes=1
    )
    print(task, found, sep="\n")
    shares = np.linspace(-1, 1, options.pick(3, 21))
    axes = {(span.name, span.at(share)) for span in space.spans for share in shares}
    alone = [{name: value} for name, value in sorted(axes) if value != space.nominal[name]]
    anywhere = space.draw(np.random.default_rng(0).random((budget, len(space))))
    return {
        "task": task,
        "find_failure": found.distance,
        "one parameter": trials.nearest(space, alone),
        "random search": trials.nearest(space, anywhere),
    }


def figure(options):
    tasks = options.pick(["InvertedPendulum"], ["InvertedPendulum", "Hopper"])
    table = pd.DataFrame([searches(options, task) for task in tasks])
    print(table.round(2).to_string(index=False))
    ax = Figure(figsize=(6.4, 3), layout="constrained").subplots()
    table.replace(math.inf, math.nan).plot.barh(x="task", ax=ax, xlabel="distance")
    options.save(table, ax.figure)
