"""Stairs, and the height scan, against geometry that is worked by hand."""

import math

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import robust_gym
from robust_gym import robots
from robust_gym.robots.sim.simulation import Simulation
from robust_gym.robots.terrain.scene import GROUND_GROUP
from tests.robots.biped import build, started, xml

PLATFORM_M = 0.12 + 0.3  # the biped's legs, and the room around them
LINE = {"x": [0, 0.4, 0.5, 0.8, 1.1, -0.8, 9], "y": [0], "offset": 0}
AHEAD = {"command_x": 0.6, "command_y": 0, "command_yaw": 0}


def scanning(folder, scan, text=None):
    return build(folder, text, observation={"terms": ["height_scan"], "scan": scan})


def ground_seen(robot, params):
    """The world's z of the ground, as the scan has it."""
    sim = started(robot, params)
    return sim.physics.batch.qpos[0, 2] - sim.observations()[0]


@pytest.mark.parametrize("facing", ["", 'euler="0 0 0.7"'])
@pytest.mark.parametrize(
    ("params", "heights"),
    [
        ({}, [0] * 7),
        ({"stairs_m": 0.1}, [0, 0, 0.1, 0.2, 0.3, 0.2, 1.2]),
        ({"stairs_m": -0.1}, [1.2, 1.2, 1.1, 1.0, 0.9, 1.0, 0]),
        ({"stairs_m": 0.1, "tread_m": 0.5}, [0, 0, 0.1, 0.1, 0.2, 0.1, 1.2]),
        ({"stairs_m": 0.1, "scan_drift_m": 0.1}, [0, 0.1, 0.1, 0.2, 0.3, 0.1, 1.2]),
        ({"scan_offset_m": 0.03}, [0.03] * 7),
    ],
)
def test_the_scan_sees_the_steps(tmp_path, params, heights, facing):
    robot = scanning(tmp_path, LINE, xml(trunk=facing))
    assert ground_seen(robot, params) == pytest.approx(heights, abs=1e-5)


def test_the_scan_looks_straight_down_on_a_slope(tmp_path):
    sim = started(scanning(tmp_path, LINE), {"slope_deg": 20})
    x, _, z = sim.physics.batch.qpos[0, :3]
    ground = math.tan(math.radians(20)) * (x + np.array(LINE["x"]))
    assert sim.observations()[0] == pytest.approx(z - ground, abs=1e-5)


@pytest.mark.parametrize(
    ("scan", "expected"),
    [
        ({"size": [2, 1], "resolution": 1}, [-1, 0, 1, -1, 0, 1]),  # Isaac Lab
        ({"x": [-1, 0, 1], "y": [-0.5, 0.5]}, [-1, -1, 0, 0, 1, 1]),  # legged_gym
        ({"x": [-1, 0, 1], "y": [-0.5, 0.5], "fastest": "x", "centre": [1, 0]}, [0, 1, 2] * 2),
    ],
)
def test_the_order_of_the_points_and_what_they_read(tmp_path, scan, expected):
    sim = started(scanning(tmp_path, scan), {"slope_deg": 45})
    x, _, z = sim.physics.batch.qpos[0, :3]
    assert sim.observations()[0] == pytest.approx(z - (x + np.array(expected)) - 0.5, abs=1e-5)
    lowest = started(scanning(tmp_path, scan | {"above_lowest": True}), {"slope_deg": 45})
    assert lowest.observations()[0] == pytest.approx(np.subtract(expected, min(expected)), abs=1e-5)


def test_the_scan_turns_with_the_body_that_carries_it(tmp_path):
    mast = '<body name="mast" pos="0.1 0 0.2" euler="0 0 1.5707963"/>'
    robot = scanning(tmp_path, {"x": [0, 0.5], "y": [-0.4], "body": "mast"}, xml(inside=mast))
    sim = started(robot, {"stairs_m": 0.1})
    top = sim.physics.batch.qpos[0, 2] + 0.2
    assert sim.observations()[0] == pytest.approx([top - 0.1 - 0.5] * 2, abs=1e-5)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    scan = {"size": [3.1, 2.3], "resolution": 0.37, "offset": 0}
    return Simulation(scanning(tmp_path_factory.mktemp("wide"), scan).wiring, 1)


@given(
    st.floats(-30, 30), st.sampled_from([0, 0, -0.2, 0.05]), st.floats(0, 0.15), st.integers(0, 99)
)
def test_the_scan_agrees_with_rays_at_the_shapes_that_collide(wide, slope, rise, bumps, seed):
    wide.start(0, {"slope_deg": slope, "stairs_m": rise, "bumps_m": 0 if rise else bumps}, seed)
    model, data = wide.physics.inspect(0)
    down, groups = np.array([0, 0, -1.0]), GROUND_GROUP.view(np.uint8)
    origins = data.qpos[:3] + wide._scanner._grid + [0, 0, 5]
    rays = [mujoco.mj_ray(model, data, at, down, groups, 1, -1, None) - 5 for at in origins]
    assert wide.observations()[0] == pytest.approx(rays, abs=1.5e-3)


def test_only_its_own_noise_reaches_the_scan(tmp_path):
    robot = scanning(tmp_path, {"size": [1.6, 1.0], "offset": 0})
    noisy = ground_seen(robot, {"scan_noise_m": 0.1})
    assert len(noisy) == 187
    assert abs(noisy).max() == pytest.approx(0.1, abs=0.005)
    assert ground_seen(robot, {"noise_scale": 1}) == pytest.approx(0, abs=1e-6)
    assert {"scan_noise_m", "scan_offset_m"} < robot.parameters.usual_ranges().keys()


@pytest.mark.parametrize(
    ("scan", "cause"),
    [
        (None, "needs a robot on a floor, and a grid"),
        ({"x": [0]}, "either a size, or both x and y"),
        ({"size": [1e6, 1]}, "limit of 100 points a side"),
        ({"size": [1, 1], "body": "mast"}, "Unknown site or body for observation.scan.body"),
    ],
)
def test_a_wrong_scan_is_refused(tmp_path, scan, cause):
    with pytest.raises(ValueError, match=cause):
        scanning(tmp_path, scan)


PAIRS = "".join(f'<pair geom1="floor" geom2="{side}_foot"/>' for side in ("left", "right"))


@pytest.mark.parametrize("rise", [0.1, -0.1])
@pytest.mark.parametrize(
    "text",
    [xml(), xml(floor='contype="0" conaffinity="0"', more=f"<contact>{PAIRS}</contact>")],
    ids=["masks", "pairs"],
)
def test_a_robot_stands_on_a_step_and_its_height_counts_from_there(tmp_path, text, rise):
    robot = build(tmp_path, text)
    flat, sim = started(robot), started(robot, {"stairs_m": rise, "tread_m": 1})
    sim.physics.batch.qpos[0, :3] += [PLATFORM_M + 2.5, 0, 3 * rise]
    for _ in range(25):
        heights = [each.step(np.zeros((1, 4))).step.motion.height[0] for each in (flat, sim)]
    assert heights[1] == pytest.approx(heights[0], abs=2e-3)
    assert sim.physics.batch.qpos[0, 2] == pytest.approx(
        heights[0] + 3 * rise + 1.2 * (rise < 0), abs=2e-3
    )


def test_the_quadruped_takes_low_stairs_and_fails_where_it_stalls_at_a_step():
    robot = robots.load("quadruped")
    worlds = [AHEAD | {"stairs_m": rise} for rise in (0, 0.01, -0.02, 0.3)]
    options = {"episodes": 1, "max_episode_steps": 200, "progress": False}
    rows = robust_gym.sweep(robot.policy, robot, worlds=worlds, **options).episodes
    assert (rows["ahead_miss"] <= 1).tolist() == [True, True, True, False]
    assert not rows["fell"].any()
    assert abs(rows["speed_x"][3]) < 0.1
    alone = robust_gym.sweep(robot.policy, robot, worlds=worlds[:1], **options).episodes
    assert alone["episode_return"][0] == rows["episode_return"][0]  # in lanes that have no stairs


@pytest.mark.slow
def test_a_robot_that_stalls_at_a_step_is_not_certified():
    robot = robots.load("quadruped")
    found = robust_gym.certify(
        robot.policy, robot, {"stairs_m": (0, 0.15)}, shrink=False, progress=False
    )
    assert not found.passed
    assert "ahead_miss <= 1" in found.broken


def test_stairs_are_in_no_usual_range_and_do_not_hide_bumps(tmp_path):
    robot = build(tmp_path)
    assert "stairs_m" not in robot.parameters.usual_ranges()
    with pytest.raises(ValueError, match="Stairs would cover the bumps"):
        started(robot, {"stairs_m": 0.1, "bumps_m": 0.01})
    with pytest.raises(ValueError, match="Put stairs_m in ranges"):
        robot.simulation(1, [], None, 1).start(0, {"stairs_m": 0.1}, 0)
