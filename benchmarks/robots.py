"""A robot's sweep, beside the bare steps of its model and a plain loop of one robot."""

import argparse
import time
from functools import partial

import numpy as np

import robust_gym
from benchmarks.one_robot import OneRobot
from benchmarks.timing import interleave, peak_memory, show
from benchmarks.wiring import edited
from robust_gym import robots
from robust_gym.policies.actor import Actor

PARTS = ("cost", "ground", "threads", "memory")
FEW, SHORT = 20, 10  # episodes in a search's sweep; steps in an episode where memory is measured

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("robot", nargs="?", default="quadruped", help="as for robots.load")
parser.add_argument("--model")
parser.add_argument("--policy")
parser.add_argument("--episodes", type=int, default=256, help="in each timed sweep")
parser.add_argument("--stairs", type=float, default=0.02, help="their rise, m")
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


class Blind(Actor):
    """A robot's policy, which is given only the inputs that it knows."""

    name, takes_batches, restarts_lanes, is_pure = "blind", True, True, True

    def __init__(self, robot):
        self.policy, (self.inputs,) = robot.policy, robot.wiring.interface.observation_space.shape

    def fit(self, name, interface):
        pass

    def start(self, lanes, seed):
        return self.policy.start(lanes, seed)

    def act(self, observations, memory, starts, masks=None):
        return self.policy.act(observations[:, : self.inputs], memory, starts)


def sweep(worlds, episodes=1, policy=robot.policy, subject=robot, **options):
    """Returns how many actions were taken, since an episode ends at a fall."""
    report = robust_gym.sweep(
        policy, subject, worlds=worlds, episodes=episodes, progress=False, **options
    )
    return report.episodes["length"].sum()


def cost_of_an_action(cases):
    """Processor seconds for each case, which returns how many actions it took."""
    actions = {}

    def count(name):
        actions[name] = cases[name]()

    sweep(draw(2), max_episode_steps=1)
    counted = {name: partial(count, name) for name in cases}
    seconds = interleave(counted, warm_up=False, clock=time.process_time)
    return {name: seconds[name] / actions[name] for name in cases}


def repeat(run, times=12):
    return sum(run() for _ in range(times))


def cost():
    one = OneRobot(robot)
    sweeps = {
        "mixed faults": partial(sweep, draw(args.episodes)),
        f"mixed faults, {FEW} episodes": partial(sweep, draw(FEW)),
        "mixed faults and bumps": partial(sweep, draw(args.episodes, bumps=True)),
    }
    cases = {"bare": partial(repeat, one.replay), "plain": partial(repeat, one.play), **sweeps}
    each = cost_of_an_action(cases)
    show("bare physics, for each action", 1e6 * each["bare"], "us")
    for name in sweeps:
        show(f"cost over bare physics: {name}", each[name] / each["bare"])
    show("speed over a plain loop: mixed faults", each["plain"] / each["mixed faults"])


def ground():
    """The policy is blind to the scan, so both robots take the same steps."""
    observation = robot.description.observation
    scan = {"terms": [*observation.terms, "height_scan"], "scan": {"size": [1.6, 1.0]}}
    if robot.compiled.terrain is None or observation.scan or observation.history != 1:
        return
    seeing = robot.with_description(edited(robot.description, observation=scan))
    one, blind = OneRobot(robot), Blind(robot)
    grounds = {
        "a level floor": [{"payload_kg": n / 1e4} for n in range(args.episodes)],
        "slopes and bumps": draw(args.episodes, bumps=True),
        "stairs": [{"stairs_m": args.stairs + n / 1e6} for n in range(args.episodes)],
    }
    for name, worlds in grounds.items():
        each = cost_of_an_action(
            {
                "bare": partial(repeat, one.replay),
                "blind": partial(sweep, worlds),
                "seeing": partial(sweep, worlds, policy=blind, subject=seeing),
            }
        )
        show(f"cost over bare physics on a floor: {name}", each["blind"] / each["bare"])
        show("  a scan of 187 points adds", (each["seeing"] - each["blind"]) / each["blind"])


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


for part in memory, cost, ground, threads:  # memory first, as the plain loop loads every mesh
    if args.only in (None, part.__name__):
        part()
