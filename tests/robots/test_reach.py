"""An arm that brings its tip to a goal."""

import math

import gymnasium as gym
import pytest
from scipy.spatial.transform import Rotation

import robust_gym
from benchmarks.wiring import edited
from robust_gym import robots
from robust_gym.evaluation.simulator import Options
from robust_gym.parameters.spans import read_ranges
from tests.robots.biped import build, started

# One joint swings a tip of 0.4 m over a base that is raised, and turned to the left.
SWING = """<mujoco><worldbody><body name="base" pos="1 0 0.5" euler="0 0 90">
<body name="arm"><joint name="shoulder" axis="0 -1 0" armature="0.01"/>
<geom type="capsule" fromto="0 0 0 0.4 0 0" size="0.02" mass="1e-6"/>
<frame pos="0.3 0 0"><site name="tip" pos="0.1 0 0"/></frame></body></body></worldbody></mujoco>"""
GOAL = {"x": [0.3, 0.4], "y": [0, 0], "z": [-0.1, 0.1]}


def swing(folder, terms=("command",), goal=GOAL, **task):
    task = {"kind": "reach", "site": "tip", "goal": goal, "seconds": 4} | task
    action = {"scale": 1, "default": 0, "kp": 20, "kd": 1}
    return build(folder, SWING, action, {"terms": terms}, task=task)


def at(angle, **more):
    return {"command_x": 0.4 * math.cos(angle), "command_z": 0.4 * math.sin(angle), **more}


def row_of(policy, robot, params):
    return robust_gym.replay(policy, robot, params).row


def test_the_error_is_the_distance_to_a_goal_in_the_bases_frame(tmp_path):
    robot = swing(tmp_path)
    assert row_of(lambda _: [0.2], robot, at(0.2))["position_error"] == pytest.approx(0, abs=1e-4)
    short = row_of(lambda _: [0.1], robot, at(0.2))
    assert short["position_error"] == pytest.approx(0.8 * math.sin(0.05), rel=0.01)
    assert short["settle_s"] == 4
    assert robot.task.requirements == ("position_error <= 0.022", "settle_s <= 1.5")


def test_it_has_settled_once_it_stays_within_the_tolerance(tmp_path):
    class Hesitant:
        """It arrives, leaves after 0.6 s, and is back at 1 s."""

        def reset(self):
            self.steps = 0

        def __call__(self, observation):
            self.steps += 1
            return [0.0 if 30 <= self.steps < 50 else 0.2]

    row = row_of(Hesitant(), swing(tmp_path, tolerance=0.03), at(0.2))
    assert 1 < row["settle_s"] < 1.1


def test_a_payload_hangs_at_the_site(tmp_path):
    sag = 0.5 * 9.81 * 0.4 / 20
    row = row_of(lambda _: [0.0], swing(tmp_path), at(0, payload_kg=0.5))
    assert row["position_error"] == pytest.approx(0.4 * sag, rel=0.01)


def test_a_goal_may_have_an_orientation(tmp_path):
    robot = swing(tmp_path, ["goal_pose"], GOAL | {"pitch": [-0.5, 0.5], "roll": [0, 0.2]})
    params = at(0.2, command_pitch=-0.3, command_roll=0)
    assert row_of(lambda _: [0.2], robot, params)["turn_error"] == pytest.approx(0.1, abs=1e-3)
    assert "turn_error <= 0.3" in robot.task.requirements
    xyzw = Rotation.from_euler("xyz", [0.1, -0.3, 0]).as_quat()
    seen = started(robot, params | {"command_roll": 0.1}).observations()[0]
    assert seen[3:] == pytest.approx(xyzw[[3, 0, 1, 2]])
    other = robot.with_description(edited(robot.description, observation={"quaternion": "xyzw"}))
    assert started(other, params | {"command_roll": 0.1}).observations()[0, 3:] == pytest.approx(
        xyzw
    )


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        ({"site": None}, "needs task.site"),
        ({"site": "top"}, "Did you mean 'tip'"),
        ({"fps": 30}, "no use for task.fps"),
    ],
)
def test_a_wrong_setting_is_refused(tmp_path, task, cause):
    with pytest.raises(ValueError, match=cause):
        swing(tmp_path, **task)


def test_a_first_link_that_hangs_from_the_world_is_not_the_base(tmp_path):
    arm = robots.load("arm")
    text = arm.description.model.read_text().replace('<body name="base">', "")
    (tmp_path / "model.xml").write_text(text.replace("    </body>\n  </worldbody>", "</worldbody>"))
    bare = robots.load("arm", model=tmp_path / "model.xml")
    errors = [robust_gym.replay(arm.policy, each).row["position_error"] for each in (arm, bare)]
    assert errors[1] == pytest.approx(errors[0], abs=1e-4)


def test_the_time_to_settle_follows_the_episodes_length():
    simulator = robots.load("arm").simulator(Options(max_episode_steps=1000))
    assert "settle_s <= 7.5" in simulator.requirements


def test_an_arms_payload_and_goals_are_retrained_as_an_arms():
    arm = robots.load("arm")
    spans = read_ranges(arm.parameters, {"payload_kg": (0, 1), "command_x": (0.2, 0.4)})
    payload, goal = arm.simulator(Options()).retraining(spans).settings["Isaac Lab"]
    assert payload.endswith("on the body of tip")
    assert goal == "UniformPoseCommandCfg.Ranges: pos_x=(0.2, 0.4)"


def test_our_arm_reaches_two_goals_in_its_env():
    policy, env, goals = robots.load("arm").policy, gym.make("RobustArm-v0"), set()
    observation, _ = env.reset(seed=0)
    for _ in range(200):
        goals.add(tuple(observation[:3]))
        observation, _, _, is_over, info = env.step(policy.predict(observation)[0])
    assert (is_over, len(goals)) == (True, 2)
    assert info["position_error"] < 0.03
    assert info["settle_s"] < 1
