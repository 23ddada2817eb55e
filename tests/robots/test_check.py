"""`robots.check`: its tables, its verdicts, and the mistakes that it undoes."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pytest

from benchmarks.wiring import edited, mistakes, wiring_of
from robust_gym import robots
from robust_gym.evaluation.play.evaluator import Evaluator
from robust_gym.robots.diagnosis import orders, result, screening, search
from robust_gym.robots.diagnosis.mistakes import candidates
from robust_gym.robots.io.description import Command
from robust_gym.robots.tasks.velocity.check import Direction, Walk, directions
from tests.cli.test_commands import run  # noqa: F401
from tests.helpers import ROOT

# ruff: noqa: F811

LEGS, KINDS = ("FL", "FR", "RL", "RR"), ("hip", "thigh", "calf")
BY_KIND = tuple(f"{leg}_{kind}_joint" for kind in KINDS for leg in LEGS)
AHEAD, LEFT = Direction("ahead", 0, (0.5, 0, 0)), Direction("left", 1, (0, 0.3, 0))


@pytest.fixture(scope="module")
def right():
    robot = robots.load("quadruped")
    robot = changed(robot, task={"seconds": 3})
    robot.policy.fit("policy", robot.wiring.interface)
    return robot


@pytest.fixture
def _few_candidates(monkeypatch):
    """Only the changes of a term's scale, which share one batch."""
    monkeypatch.setattr(
        search,
        "candidates",
        lambda compiled: [c for c in candidates(compiled) if "The term " in c.cause],
    )


def changed(robot, **changes):
    return robot.with_description(edited(robot.description, **changes))


def without_a_scale(robot):
    return changed(robot, observation={"scale": {"base_ang_vel": 0.25}})


def by_leg(legs):
    return tuple(f"{leg}_{kind}_joint" for leg in legs.split() for kind in KINDS)


def stand(observation):
    return np.zeros(12)


def test_a_robot_that_is_wired_rightly_passes_with_no_search(right):
    found = robots.check(right)
    assert (found.ok, found.fixed, found.change, found.tried) == (True, None, None, 0)
    assert list(found.walks["verdict"]) == ["follows"] * 7
    for axis in "x", "y", "yaw":
        speeds, commands = found.walks[f"speed_{axis}"], found.walks[f"command_{axis}"]
        np.testing.assert_allclose(speeds, commands, atol=0.1)
    assert "24-35   joint_vel          0.05 " in str(found)
    assert list(found.outputs.iloc[4]) == [4, "FR_thigh_joint", 0.8, 0.25, 25, 0.6, 20]


@pytest.mark.parametrize("layout", ["term", "step"])
@pytest.mark.parametrize("newest_first", [False, True])
def test_the_table_of_inputs_says_where_each_reading_goes(right, layout, newest_first):
    history = {"history": {"joint_vel": 3, "command": 2}, "newest_first": newest_first}
    robot = changed(right, observation={**history, "layout": layout})
    wiring, names = robot.wiring, robot.description.observation.terms
    marks = np.repeat(range(len(names)), [len(term.labels) for term in wiring.terms])
    seen = wiring.observations(np.array([[marks + 100 * age for age in (2, 1, 0)]]))[0]
    told = np.full(len(seen), -1)
    for row in result._inputs_table(wiring).itertuples():
        told[row.first : row.last + 1] = names.index(row.term) + 100 * row.steps_old
    np.testing.assert_array_equal(told, seen)


@pytest.mark.parametrize(
    ("way", "speed", "broken", "verdict"),
    [
        (AHEAD, (0.45, 0.05, -0.1), (), "follows"),
        (AHEAD, (0, 0, 0), ("ahead_miss",), "weak"),
        (AHEAD, (1, 0, 0), ("ahead_miss",), "loose"),
        (AHEAD, (-0.5, 0, 0), ("ahead_miss",), "astray"),
        (AHEAD, (0.5, 0, 0.7), ("turning_miss",), "astray"),
        (AHEAD, (0.5, 0, 0), ("chatter",), "shakes"),
        (AHEAD, (0, 0, 0), ("ahead_miss", "off_feet"), "kneels"),
        (LEFT, (0, 0.01, 0), ("sideways_miss",), "weak"),
        (LEFT, (0, -0.35, 0), ("sideways_miss",), "astray"),
    ],
)
def test_a_walks_verdict(way, speed, broken, verdict):
    assert Walk(way, speed, 0, None, broken).verdict == verdict
    assert Walk(way, speed, 0, 1.5, broken).verdict == "falls"


def test_commands_stay_within_the_tasks_ranges():
    ways = directions(Command(x=(0.8, 3.0), y=(0.0, 0.0), yaw=(-0.2, 0.0)))
    assert [(way.name, way.command) for way in ways] == [
        ("ahead", (1.5, 0, 0)),
        ("turning right", (1.5, 0, -0.2)),
    ]
    (only,) = directions(Command(x=(0.0, 0.0), y=(0.0, 0.0), yaw=(0.0, 0.0)))
    assert only.name == "standing"


def test_the_usual_orders_of_joints(right):
    found = {
        name: arrange(right.compiled.joints) for name, arrange in orders.all_orders(right.compiled)
    }
    assert found["Isaac Lab's breadth-first order"] == BY_KIND
    assert found["alphabetical order by kind"] == (*BY_KIND[8:], *BY_KIND[:8])
    assert found["the given order, but with left and right swapped"] == by_leg("FR FL RR RL")
    assert found["the given order, but with front and rear swapped"] == by_leg("RL RR FL FR")


@pytest.mark.parametrize(
    "twins", ["left_knee right_knee", "LeftKnee RightKnee", "LH_KFE RH_KFE", "leg_l4 leg_r4"]
)
def test_a_joints_twin_is_found_by_its_name(twins):
    left, right = twins.split()
    partners = orders._partners([left, "waist_roll", right], orders._LEFT_AND_RIGHT)
    assert partners == {left: right, right: left, "waist_roll": "waist_roll"}


def test_numbers_for_each_joint_stay_or_move_along_with_a_new_order(right):
    kp, default = tuple(np.arange(20.0, 32)), tuple(np.arange(12) / 100)
    robot = changed(right, action={"kp": kp, "default": default})
    found = {
        (each.joints, each.action.kp[1], each.action.default[1])
        for _, each in candidates(robot.compiled)
    }
    assert {(BY_KIND, 21, 0.01), (BY_KIND, 23, 0.01), (BY_KIND, 23, 0.03)} <= found
    assert {(None, 23, 0.01), (None, 24, 0.01)} <= found  # the gains alone, either way


@pytest.mark.slow
def test_a_candidate_scores_in_the_screen_as_it_does_on_a_robot_of_its_own(right):
    terms = right.description.observation.terms
    given = changed(right, action={"kp": 25, "kd": 0.6})
    others = [
        without_a_scale(given),
        changed(given, observation={"terms": (terms[1], terms[0], *terms[2:])}),
        changed(given, action={"kp": 18, "scale": 0.3}),
    ]
    together = screening.screen(given.task, [each.description for each in others], right.policy)
    alone = [screening.screen(each.task, [each.description], right.policy)[0] for each in others]
    assert len(set(alone)) == 3
    np.testing.assert_allclose(together, alone, rtol=0.05)


@pytest.mark.usefixtures("_few_candidates")
@pytest.mark.slow
def test_the_command_names_a_mistake_and_writes_its_repair_only_when_told(right, run):
    without_a_scale(right).save("wrong.toml")
    assert run("check wrong.toml", fails=True) == "3"
    assert [path.name for path in Path().iterdir()] == ["wrong.toml"]
    assert "is an input" in run("check wrong.toml --output wrong.toml", fails=True)
    assert "must end in .toml" in run("check wrong.toml --output fixed.yaml", fails=True)

    assert run("check wrong.toml --output fixed.toml", fails=True) == "3"
    assert (
        tomllib.loads(Path("fixed.toml").read_text())["observation"]["scale"]["joint_vel"] == 0.05
    )
    printed = json.loads(run("check fixed.toml --json"))
    assert (printed["ok"], len(printed["walks"]), len(printed["outputs"])) == (True, 7, 12)


@pytest.mark.usefixtures("_few_candidates")
def test_a_simulator_diagnoses_a_robot_and_says_nothing_of_an_env(right):
    with Evaluator(right.policy, without_a_scale(right)) as evaluator:
        sentences = evaluator.simulator.diagnose(evaluator.players[0].actor)
    assert "The term joint_vel needs a scale of 0.05." in sentences
    with Evaluator(lambda _: 0, "RobustCartPole-v0") as evaluator:
        assert evaluator.simulator.diagnose(evaluator.players[0].actor) == []


def test_what_is_no_robot_or_no_policy_is_refused(right):
    with pytest.raises(ValueError, match=r"robot must come from .*'quadruped'"):
        robots.check("quadruped")
    with pytest.raises(ValueError, match=r"policy must be one .* got 3"):
        robots.check(right, 3)


@pytest.mark.slow
@pytest.mark.parametrize("policy", [stand, lambda _: np.full(12, np.nan)])
def test_no_wiring_repairs_a_policy_that_does_not_walk(right, policy):
    found = robots.check(right, policy)
    assert (found.ok, found.fixed, found.change) == (False, None, None)
    assert f"None of {found.tried} usual changes" in str(found)
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["ok"] is False


@pytest.mark.slow
def test_a_policy_that_ignores_side_steps_fails_but_is_not_miswired(right):
    network = right.policy

    def deaf_to_side_steps(observation):
        seen = observation * (np.arange(50, dtype=np.float32) != 10)
        return network.act(seen[None], network.start(1, 0), np.ones(1, bool))[0][0]

    found = robots.check(right, deaf_to_side_steps)
    assert (found.ok, found.fixed) == (False, None)
    assert list(found.walks.query("verdict == 'weak'")["direction"]) == ["left", "right"]


@pytest.mark.slow
def test_a_robot_that_walks_but_hardly_turns_is_miswired_if_a_change_cures_it(right):
    scale = right.description.observation.scale | {"command": (1, 1, 0.1)}
    found = robots.check(changed(right, observation={"scale": scale}))
    assert set(found.walks["verdict"]) == {"follows", "weak"}
    assert not found.ok
    assert found.change == "The term command takes no scale. Set observation.scale.command = 1.0."


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "joints in Isaac Lab's breadth-first order",
        "joints in the given order, but with left and right swapped",
        "joint_pos_rel and joint_vel swapped",
        "command in place 6",
        "action scale 1",
    ],
)
def test_a_usual_mistake_is_undone(right, name):
    found = robots.check(right.with_description(dict(mistakes(right))[name]))
    assert not found.ok
    assert wiring_of(found.fixed) == wiring_of(right)
    assert tomllib.loads("\n".join(found.edits))


@pytest.mark.slow
def test_a_control_period_is_changed_only_if_it_stops_the_robot(right):
    assert robots.check(changed(right, control_dt=0.04)).ok  # the quadruped shrugs this off
    found = robots.check(changed(right, control_dt=0.08))
    assert found.change == "The control period is 0.02 s, and not 0.08 s. Set control_dt = 0.02."


@pytest.mark.slow
def test_the_manual_shows_what_the_check_prints():
    robot, page = robots.load("quadruped"), (ROOT / "docs/check.md").read_text()
    _, inputs, *_, verdict = str(robots.check(robot)).split("\n\n")
    *_, cause, _, edits = str(robots.check(without_a_scale(robot))).split("\n\n")
    for part in inputs, verdict, cause, edits:
        assert part in page
