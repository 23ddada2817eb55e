"""A scene's stairs would be put down to the policy, so they must be asked for."""

import pytest

from robust_gym import robots
from tests.robots.biped import xml
from tests.robots.files import edited, refusal, write

TOML = """
version = 1
model = "scene.xml"
control_dt = 0.02
{}
[action]
scale = 1
[observation]
terms = ["joint_pos"]
"""
STEP = '<geom name="step" type="box" size="0.5 2 0.1" {}/>'


def scene(folder, geom, keys="", more=""):
    write(folder / "scene.xml", edited(xml(more=more), "<worldbody>", f"<worldbody>{geom}"))
    return write(folder / "robot.toml", TOML.format(keys))


@pytest.mark.parametrize(
    ("geom", "distance"),
    [
        (STEP.format('pos="2 0 0"'), 1.5),
        (STEP.format('pos="3 0 0" euler="0 0 1.5708"'), 1.0),
        (f'<body pos="-5 0 0">{STEP.format("")}</body>', 4.5),
    ],
)
def test_an_obstacle_in_reach_is_refused_with_its_distance(tmp_path, geom, distance):
    assert f"the nearest {distance} m from its start" in refusal(scene(tmp_path, geom))


def test_an_obstacle_that_only_a_pair_makes_solid_counts(tmp_path):
    ghost = STEP.format('pos="2 0 0" contype="0" conaffinity="0"')
    pair = '<contact><pair geom1="trunk" geom2="step"/></contact>'
    assert "obstacles" in refusal(scene(tmp_path, ghost, more=pair))


@pytest.mark.parametrize(
    ("attributes", "keys"),
    [
        ('pos="2 0 0"', "obstacles = true"),
        ('pos="2 0 0"', "task.seconds = 1"),
        ('pos="30 0 0"', ""),
        ('pos="2 0 -0.1"', ""),
        ('pos="2 0 0" contype="0" conaffinity="0"', ""),
    ],
    ids=["asked for", "too short a walk", "far away", "level with the floor", "decoration"],
)
def test_other_scenes_load_with_their_shapes(tmp_path, attributes, keys):
    robot = robots.load(scene(tmp_path, STEP.format(attributes), keys))
    assert robot.compiled.model.geom("step").size.tolist() == [0.5, 2, 0.1]
