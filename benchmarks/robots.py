"""A robot's sweep, beside the bare steps of its model and a plain loop of one robot."""

import argparse
import time
from functools import partial

import numpy as np

import robust_gym
from benchmarks.one_robot import OneRobot
from benchmarks.timing import interleave, peak_memory, show
from robust_gym import robots

PARTS = ("cost", "threads", "memory")
FEW, SHORT = 20, 10  # episodes in a search's sweep; steps in an episode where memory is measured

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("robot", nargs="?", default="quadruped", help="as for robots.load")
parser.add_argument("--model")
parser.add_argument("--policy")
parser.add_argument("--episodes", type=int, default=256, help="in each timed sweep")
parser.add_argument("--only", choices=PARTS)
args = parser.parse_args()
robot = robots.load(args.robot, model=args.model, policy=args.policy)


def draw(count, bumps=False):
    """Every parameter at once, each up to half of the way to the ends of its usual range."""
    ranges, rng = robot.parameters.usual_ranges(), np.random.default_rng(0)
    nominal = robot.parameters.nominal(ranges)
    names = [name for name in ranges if bumps or name != "bumps_m"]
    return [
        {name: (nominal[name] + rng.uniform(*ranges[name])) / 2 for name in names}
        for _ in range(count)
    ]


def sweep(worlds, episodes=1, **options):
    """Returns how many actions were taken, since an episode ends at a fall."""
    report = robust_gym.sweep(
        robot.policy, robot, worlds=worlds, episodes=episodes, progress=False, **options
    )
    return report.episodes["length"].sum()


def repeat(run, times=12):
    return sum(run() for _ in range(times))


def cost():
    one, actions = OneRobot(robot), {}
    sweeps = {
        "mixed faults": partial(sweep, draw(args.episodes)),
        f"mixed faults, {FEW} episodes": partial(sweep, draw(FEW)),
        "mixed faults and bumps": partial(sweep, draw(args.episodes, bumps=True)),
    }
    cases = {"bare": partial(repeat, one.replay), "plain": partial(repeat, one.play), **sweeps}

    def count(name):
        actions[name] = cases[name]()

    sweep(draw(2), max_episode_steps=1)
    counted = {name: partial(count, name) for name in cases}
    seconds = interleave(counted, warm_up=False, clock=time.process_time)
    each = {name: seconds[name] / actions[name] for name in cases}
    show("bare physics, for each action", 1e6 * each["bare"], "us")
    for name in sweeps:
        show(f"cost over bare physics: {name}", each[name] / each["bare"])
    show("speed over a plain loop: mixed faults", each["plain"] / each["mixed faults"])


def threads():
    worlds = draw(args.episodes)
    sweep(worlds, max_episode_steps=1)
    cases = {jobs: partial(sweep, worlds, n_jobs=jobs) for jobs in (1, 2)}
    seconds = interleave(cases, warm_up=False)
    show("speed of two threads over one", seconds[1] / seconds[2])


def memory():
    """Rows, and not steps, are what could pile up. So these episodes are short."""
    for count in 1_000, 10_000:
        sweep(draw(100, bumps=True), count // 100, max_episode_steps=SHORT, n_jobs=2)
        print(f"peak after {count:,} episodes on two threads: {peak_memory():.0f} MB")


for part in memory, cost, threads:  # memory first, as the plain loop loads every mesh
    if args.only in (None, part.__name__):
        part()
