"""A good policy passes by default, and the same policy fails once it is spoiled in any one way.

Every task has an entry in `CASES`.
"""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pytest

import robust_gym
from robust_gym import robots
from robust_gym.policies.actor import Actor
from robust_gym.robots.diagnosis import search
from robust_gym.robots.io.description import Command
from robust_gym.robots.tasks.kinds import TASKS
from tests.robots.dancer import dancer, script

COMMAND = slice(9, 12)  # among the quadruped's inputs
REAR_THIGHS = [7, 10]  # among its outputs
MIRRORED = [3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8]
GOAL, HOME = slice(3), np.array([0.37, 0, 0.3])  # among the arm's inputs; and where its tip starts
RANGES = {"velocity": (0, 1), "tracking": (0, 0.5), "reach": (0, 0.1)}  # of the payload, by task


class Spoiled(Actor):
    """`sees` changes a batch of observations in place, and `does` a batch of actions."""

    name = "spoiled"
    takes_batches = restarts_lanes = True

    def __init__(self, good, sees=None, does=None):
        self.good, self.sees, self.does = good, sees, does

    def fit(self, name, interface):
        self.good.fit(name, interface)

    def start(self, lanes, seed):
        return self.good.start(lanes, seed), np.zeros(lanes)

    def act(self, observations, memory, starts, masks=None):
        seen, steps = np.array(observations), np.where(starts, 0, memory[1] + 1)
        if self.sees:
            self.sees(seen)
        actions, state = self.good.act(seen, memory[0], starts)
        actions = np.array(actions)
        if self.does:
            self.does(actions, steps[:, None])
        return actions, (state, steps)


def scale_command(factors, seen):
    seen[:, COMMAND] *= factors


def creep(seen):
    seen[~seen[:, COMMAND].any(axis=1), COMMAND.start] = 0.15


def shake(actions, steps):
    actions += 0.3 * (-1) ** steps


def kneel(actions, steps):
    actions[:, REAR_THIGHS] = -3.6


class Saboteur(NamedTuple):
    breaks: str
    sees: object = None
    does: object = None


def on_one_axis(axis, factor):
    return partial(scale_command, np.where(np.arange(3) == axis, factor, 1))


WALKING = {
    **{
        f"{deed} {name}": Saboteur(f"{name}_miss", sees=on_one_axis(axis, factor))
        for axis, name in enumerate(["ahead", "sideways", "turning"])
        for deed, factor in {"reverses": -1, "ignores": 0, "follows a third of": 1 / 3}.items()
    },
    "never moves": Saboteur("ahead_miss", sees=partial(scale_command, 0)),
    "creeps at rest": Saboteur("creep", sees=creep),
    "shakes": Saboteur("nominal_chatter", does=shake),
    "walks on its knees": Saboteur("off_feet", does=kneel),
}


def stand(after, actions, steps):
    actions *= steps < after


def mirror(actions, steps):
    actions[:] = actions[:, MIRRORED] * np.tile([-1, 1, 1], 4)


def lag(actions, steps):
    actions[:] = [script(max(step - 50, 0)) for step in steps[:, 0]]


def fall_short(share, seen):
    seen[:, GOAL] = HOME + share * (seen[:, GOAL] - HOME)


def dawdle(actions, steps):
    actions *= steps % 100 > 75


DANCING = {
    "stands": Saboteur("motion_miss", does=partial(stand, 0)),
    "gives up halfway": Saboteur("motion_miss", does=partial(stand, 100)),
    "dances it mirrored": Saboteur("motion_miss", does=mirror),
    "dances a second late": Saboteur("motion_miss", does=lag),
}
REACHING = {
    "stops short": Saboteur("position_error", sees=partial(fall_short, 0.7)),
    "stays at home": Saboteur("position_error", sees=partial(fall_short, 0)),
    "arrives too late": Saboteur("settle_s", does=dawdle),
    "trembles": Saboteur("nominal_chatter", does=shake),
}


@cache
def quadruped(**ranges):
    robot = robots.load("quadruped")
    task = robot.description.task.model_copy(update={"command": Command(**ranges), "seconds": 6})
    return robot.with_description(robot.description.model_copy(update={"task": task}))


# For each task: its robots, each with a good policy, and its saboteurs. Every check tries them on
# the first robot, where they are hardest to tell, and the studies on the others.
CASES = {
    "velocity": (
        {
            "small": partial(quadruped, x=(-0.2, 0.2), y=(-0.15, 0.15), yaw=(-0.25, 0.25)),
            "large": partial(quadruped, x=(-0.7, 1.2), y=(-0.4, 0.4), yaw=(-0.8, 0.8)),
        },
        WALKING,
    ),
    "tracking": ({"dancer": dancer}, DANCING),
    "reach": ({"arm": partial(robots.load, "arm")}, REACHING),
}
ROBOTS = [pytest.param(make, id=name) for made, _ in CASES.values() for name, make in made.items()]
SPOILED = [
    pytest.param(make, saboteur, id=f"{size}: {name}", marks=pytest.mark.study if place else ())
    for made, saboteurs in CASES.values()
    for place, (size, make) in enumerate(made.items())
    for name, saboteur in saboteurs.items()
]


def ranges_for(robot):
    return {"payload_kg": RANGES[robot.description.task.kind]}


def certify(policy, robot, episodes):
    return robust_gym.certify(
        policy, robot, ranges_for(robot), episodes=episodes, shrink=False, progress=False
    )


def compare(policy, robot):
    return robust_gym.compare(
        robot.policy, policy, robot, ranges_for(robot), episodes=100, progress=False
    )


def test_every_task_has_its_saboteurs():
    assert CASES.keys() == TASKS.keys()


@pytest.mark.slow
@pytest.mark.parametrize("make", ROBOTS)
def test_the_good_policy_passes(make):
    robot = make()
    untouched = Spoiled(robot.policy)
    assert certify(untouched, robot, episodes=100).passed
    assert robots.check(robot, untouched).ok
    change = compare(untouched, robot)
    assert change.new.failures == change.old.failures
    assert change.verdict in ("same", "undecided")


@pytest.mark.slow
@pytest.mark.parametrize(("make", "saboteur"), SPOILED)
def test_a_saboteur_fails(make, saboteur, monkeypatch):
    monkeypatch.setattr(search, "candidates", lambda _: [])  # the search for a fix is tested apart
    robot = make()
    spoiled = Spoiled(robot.policy, saboteur.sees, saboteur.does)
    change = compare(spoiled, robot)
    assert change.verdict == "worse"
    found = certify(spoiled, robot, episodes=100)
    assert not found.passed
    assert saboteur.breaks in str(found)
    assert any(rule.startswith(saboteur.breaks) for rule in found.broken)
    assert not robots.check(robot, spoiled).ok


def test_a_robot_that_shakes_only_under_a_shift_fails_there():
    def jitter_if_noisy(seen):
        is_noisy = abs(np.linalg.norm(seen[:, 6:9], axis=1) - 1) > 1e-4
        noisy[:] = is_noisy[:, None]

    def jitter(actions, steps):
        actions += 0.5 * noisy * (-1) ** steps

    robot, noisy = quadruped(), np.zeros((32, 1))
    spoiled = Spoiled(robot.policy, jitter_if_noisy, jitter)
    grid = {"noise_scale": [0, 0.2]}
    report = robust_gym.sweep(spoiled, robot, grid, episodes=2, max_episode_steps=100)
    assert (report.episodes["shake_ratio"] > 2).tolist() == [False, False, True, True]


def test_small_commands_that_are_fixed_are_judged_by_their_own_size():
    robot, slow = quadruped(), {"command_x": 0.1, "command_y": 0, "command_yaw": 0}
    policies = {"good": robot.policy, "still": Spoiled(robot.policy, partial(scale_command, 0))}
    report = robust_gym.sweep(policies, robot, worlds=[slow], episodes=1, max_episode_steps=100)
    assert (report.episodes["ahead_miss"] <= 1).tolist() == [True, False]
