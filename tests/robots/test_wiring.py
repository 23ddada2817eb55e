"""What a policy sees, what its actions do, and how an episode is scored."""

import math
from types import SimpleNamespace

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from robust_gym import robots
from robust_gym.robots.sim import terms
from tests.robots.biped import (
    DEFAULT,
    JOINTS,
    SCALE,
    SUBSTEPS,
    build,
    plain_twin,
    started,
    wiggle,
    xml,
)
from tests.robots.files import write_policy

STILL = np.zeros((1, 4))
COMMAND = {"command_x": 0.5, "command_y": -0.25, "command_yaw": 2.0}


def watching(folder, *terms, text=None, **settings):
    return build(folder, text, observation={"terms": terms, **settings})


def seen_after(sim, *actions):
    for action in actions:
        sim.step(np.full((1, 4), action, float))
    return sim.observations()[0]


def height_and_mass(model, data):
    return data.body("trunk").xpos[2], model.body("trunk").mass[0]


def test_each_term_reads_the_present_state(tmp_path):
    terms = "joint_pos", "joint_pos_rel", "joint_vel", "last_action", "command", "constant:7,-1"
    text = xml(more='<sensor><framepos name="at" objtype="site" objname="imu"/></sensor>')
    robot = watching(
        tmp_path,
        *(*terms, "sensor:at", f"{__name__}:height_and_mass"),
        text=text,
        joints={"joint_vel": ["right_knee", "left_hip"]},
    )
    sim = started(robot, COMMAND | {"payload_kg": 2})
    seen = seen_after(sim, wiggle(0), wiggle(1))
    qpos, qvel = sim.physics.batch.qpos[0], sim.physics.batch.qvel[0]
    joints = [*qpos[7:], *(qpos[7:] - DEFAULT), qvel[9], qvel[6]]
    assert seen.dtype == np.float32
    assert seen == pytest.approx([*joints, *wiggle(1), 0.5, -0.25, 2, 7, -1, *qpos[:3], qpos[2], 5])


@pytest.mark.parametrize(("scale_first", "seen"), [(False, [2, -1, 3]), (True, [1, -1, 1])])
def test_a_term_is_clipped_and_then_scaled_unless_told_otherwise(tmp_path, scale_first, seen):
    settings = {"scale": {"command": [4, 4, 3]}, "clip": {"command": [-1, 1]}}
    robot = watching(tmp_path, "command", **settings, scale_first=scale_first)
    assert seen_after(started(robot, COMMAND)).tolist() == seen


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"history": 3}, [0, 1, 2, 9, 9, 9]),
        ({"history": 4}, [0, 0, 1, 2, 9, 9, 9, 9]),
        ({"history": 4, "fill": "zeros"}, [0, 0, 1, 2, 0, 9, 9, 9]),
        ({"history": 3, "layout": "step"}, [0, 9, 1, 9, 2, 9]),
        ({"history": 2, "newest_first": True}, [2, 1, 9, 9]),
        ({"history": 2, "newest_first": True, "layout": "step"}, [2, 9, 1, 9]),
        ({"history": {"last_action": 2}}, [1, 2, 9]),
        ({"history": {"constant:9": 2}, "layout": "step"}, [9, 2, 9]),
    ],
)
def test_history_layouts(tmp_path, settings, expected):
    observation = {"terms": ["last_action", "constant:9"], **settings}
    sim = started(build(tmp_path, None, {"joints": ["left_knee"], "scale": 0.01}, observation))
    for action in 1, 2:
        sim.step(np.array([[action]]))
    assert sim.observations()[0].tolist() == expected


@pytest.mark.parametrize(
    ("clock", "expected"),
    [
        ({"offsets": [0, 0.25]}, [1, 0, 0, -1]),
        ({"rest_below": 2}, [1, 0]),
        ({"rest_below": 3}, [0, 0]),
        ({"rest_below": 3, "rest": 0.5}, [0, -1]),
    ],
)
def test_the_clock_after_a_quarter_turn(tmp_path, clock, expected):
    robot = watching(tmp_path, "clock", "clock_sin", "clock_cos", clock={"period": 0.16, **clock})
    assert seen_after(started(robot, COMMAND), 0, 0) == pytest.approx(2 * expected, abs=1e-6)


def test_actions_are_clipped_scaled_offset_and_clipped_again(tmp_path):
    action = {
        "joints": ["right_hip", "left_hip", "left_knee"],
        "scale": [1, 2, 3, 4],
        "offset": [0.1, 0.2, 0.3, 0.4],
        "clip": [-0.1, 0.1],
        "target_clip": [-1, 0.5],
    }
    sim = started(build(tmp_path, None, action, {"terms": ["last_action"]}))
    sim.step(np.array([[0.09, -5, 0.05]]))
    assert sim.physics.batch.ctrl[0] + DEFAULT == pytest.approx([0, 0.3, 0.5, DEFAULT[3]])
    assert sim.observations()[0] == pytest.approx([0.09, -0.1, 0.05])


def test_no_sensor_fault_touches_the_command_the_clock_or_the_last_action(tmp_path):
    terms = "command", "clock", "last_action", "constant:1", "base_ang_vel", "joint_pos"
    robot = watching(tmp_path, *terms, clock={"period": 0.5})
    faults = {"noise_scale": 3, "encoder_offset_rad": 0.1, "imu_pitch_deg": 9, "imu_roll_deg": 9}
    clean, faulty = (seen_after(started(robot, params), 0.1, 0.2) for params in ({}, faults))
    assert (clean == faulty).tolist() == [True] * 10 + [False] * 7


def test_noise_has_the_usual_levels_before_any_scale_and_never_repeats(tmp_path):
    terms = "base_lin_vel", "base_ang_vel", "projected_gravity", "joint_pos_rel", "joint_vel"
    robot = watching(tmp_path, *terms, scale={"joint_vel": 0.1})
    clean, noisy = started(robot), started(robot, {"noise_scale": 2})
    noise = np.array([seen_after(noisy, 0) - seen_after(clean, 0) for _ in range(200)])
    levels = 2 * np.repeat([0.1, 0.2, 0.05, 0.01, 0.15], [3, 3, 3, 4, 4])
    assert noise.max(axis=0) == pytest.approx(levels, rel=0.1)
    assert noise.min(axis=0) == pytest.approx(-levels, rel=0.1)
    assert len(np.unique(noise.round(4), axis=0)) == 200


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ({"terms": ["joint_poss"]}, "joint_poss"),
        ({"terms": ["sensor:gyro"]}, "gyro"),
        ({"terms": ["constant:one"]}, "must list numbers"),
        ({"terms": ["no_such_module:scan"]}, "Cannot import"),
        ({"terms": ["clock"]}, "needs a period"),
        ({"scale": {"command": 2}}, "observation.scale"),
        ({"scale": {"joint_pos": [1, 2]}}, "has 2 numbers.* 4 numbers"),
    ],
)
def test_a_wrong_term_is_named(tmp_path, observation, message):
    with pytest.raises(ValueError, match=message):
        build(tmp_path, observation=observation)


@pytest.mark.parametrize(
    ("ahead", "fixed", "changes_at"),
    [
        ([-1, 1], {}, [200, 400]),
        ([-1, 1], {"command_y": 0}, [200, 400]),
        ([-1, 1], {"command_y": 0.1}, [250]),
        ([2, 3], {}, [250]),
        ([-1, 1], COMMAND, []),
    ],
)
def test_an_episode_has_two_commands_and_a_stop_if_it_may(tmp_path, ahead, fixed, changes_at):
    robot = build(tmp_path, observation={"terms": ["command"]}, task={"command": {"x": ahead}})
    sim = started(robot, fixed)
    seen = np.array([seen_after(sim), *(seen_after(sim, 0) for _ in range(499))])
    assert (np.flatnonzero(np.diff(seen[:, 0])) + 1).tolist() == changes_at
    assert ((seen[:, 0] >= ahead[0]) & (seen[:, 0] <= ahead[1])).all()
    assert seen[-1].any() == (400 not in changes_at)
    if "command_y" in fixed:
        assert seen[:, 1] == pytest.approx(fixed["command_y"])


def test_seeds_start_differently_and_alike_in_every_world(tmp_path):
    robot = watching(tmp_path, "joint_pos", "command")
    first, second = (seen_after(started(robot, seed=seed)) for seed in (0, 1))
    assert (first != second).all()
    assert (first == seen_after(started(robot, {"push_mps": 1, "bumps_m": 0.01}))).all()


def test_the_columns_of_a_row_by_hand(tmp_path):
    text = xml(servo='<position joint="{}" kp="40" kv="1" forcerange="-40 30"/>')
    sim = started(build(tmp_path, text), COMMAND, steps=120)
    model, data = plain_twin(sim, text)
    actions = np.array([np.zeros(4), *(0.2 * wiggle(step) for step in range(120))])
    speeds, torques, work = [], [], 0
    for action in actions[1:]:
        sim.step(action[None])
        data.ctrl, before = DEFAULT + SCALE * action, data.qpos[7:].copy()
        for _ in range(SUBSTEPS):
            mujoco.mj_step(model, data)
            torques.append(data.qfrc_actuator[6:].copy())
        work += np.abs(np.mean(torques[-SUBSTEPS:], axis=0) * (data.qpos[7:] - before)).sum()
        mujoco.mj_kinematics(model, data)
        ahead, left, _ = data.qvel[:3] @ data.body("trunk").xmat.reshape(3, 3)
        speeds.append([ahead, left, data.qvel[5]])

    misses = np.array(speeds) - list(COMMAND.values())
    level, yaw = np.linalg.norm(misses[:, :2], axis=1), np.abs(misses[:, 2])
    settled, changes = np.r_[50:120], np.diff(actions, axis=0)
    rewards = 0.5 + np.exp(-4 * level**2) + 0.5 * np.exp(-4 * yaw**2) - (changes**2).mean(axis=1)
    mean_speed = np.array(speeds)[settled].mean(axis=0)
    expected = {
        "episode_return": rewards.sum(),
        "length": 120,
        "terminated": False,
        "fell": False,
        "tracking_error": level[settled].mean(),
        "yaw_error": yaw[settled].mean(),
        **dict(zip(("speed_x", "speed_y", "speed_yaw"), mean_speed, strict=True)),
        "torque_peak": max(np.max(torques) / 30, np.min(torques) / -40),
        "power_w": work / 2.4,
        "shake": math.sqrt(np.mean((SCALE * changes / 0.02) ** 2)),
        "chatter": np.linalg.norm(np.diff(changes, axis=0, prepend=0)) / np.linalg.norm(changes),
    }
    row = sim.row(0)
    assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("tilt_deg", "height", "fell"),
    [(55, 1, False), (65, 1, True), (0, 0.45, False), (0, 0.35, True)],
)
def test_a_fall_is_a_tilt_over_60_degrees_or_a_base_under_40_percent(
    tmp_path, tilt_deg, height, fell
):
    weightless = '<option gravity="0 0 0"/>'
    robot = build(tmp_path, xml(floor='pos="0 0 -1"', more=weightless), joints=JOINTS)
    sim, half = started(robot), math.radians(tilt_deg) / 2
    sim.physics.batch.expand("opt.disableflags")[0] |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
    qpos = sim.physics.batch.qpos[0]
    qpos[2:7] = -1 + height * (qpos[2] + 1), math.cos(half), math.sin(half), 0, 0
    assert sim.step(STILL).is_over.tolist() == [fell]
    assert sim.row(0)["fell"] == sim.row(0)["terminated"] == fell


@pytest.mark.parametrize("imu", [None, "left_shin"])
@pytest.mark.parametrize("roll_deg", [0, 10])
def test_euler_angles_and_the_quaternion_count_from_the_heading_at_the_start(
    tmp_path, imu, roll_deg
):
    seen = {"terms": ["base_euler", "base_roll_pitch", "base_quat"]}
    robot = build(tmp_path, xml(trunk='euler="0 0 2"'), observation=seen, imu=imu)
    sim = started(robot, {"imu_roll_deg": roll_deg})
    sim.physics.batch.qvel[0, 2:6] = 2, 1, 2, 3
    for _ in range(10):
        sim.step(np.zeros((1, 4)))
    true = Rotation.from_matrix(sim.physics.inspect(0)[1].body(imu or "trunk").xmat.reshape(3, 3))
    turn = Rotation.from_euler("z", -2) * true * Rotation.from_euler("x", roll_deg, degrees=True)
    angles = turn.as_euler("xyz")
    assert abs(angles).min() > 0.1
    expected = [*angles, *angles[:2], *turn.as_quat(canonical=True)[[3, 0, 1, 2]]]
    assert sim.observations()[0] == pytest.approx(expected, abs=1e-5)


def test_the_bases_quaternion_keeps_its_sign_when_it_has_turned_right_round(tmp_path):
    robot = build(tmp_path, observation={"terms": ["base_quat"]})
    turn = Rotation.from_euler("xyz", [[0.4, -0.4, 3.13]])
    read = terms.base_quat(robot.compiled).read(SimpleNamespace(orientation=turn.as_matrix()))
    assert read == pytest.approx(turn.as_quat(canonical=True)[:, [3, 0, 1, 2]])


def test_an_encoder_turns_its_own_history_into_some_of_the_policys_inputs(tmp_path):
    weights = np.arange(28.0).reshape(14, 2)
    encoder = {"file": write_policy(tmp_path / "encoder.onnx", 14, 2, weights=weights)}
    encoder |= {"terms": ["last_action", "command"], "history": 2, "layout": "step"}
    seen = {"terms": ["command", "encoder", "joint_pos"], "scale": {"last_action": 0.5}}
    robot = build(tmp_path, observation=seen | {"encoder": encoder})
    robot.save(tmp_path / "saved.toml")
    sim = started(robots.load(tmp_path / "saved.toml"))
    for action in 0.2, 0.6:
        sim.step(np.full((1, 4), action))
    command = sim.command[0]
    encoded = np.array([*[0.1] * 4, *command, *[0.3] * 4, *command]) @ weights
    assert sim.observations()[0, :5] == pytest.approx([*command, *encoded], abs=1e-4)
    assert sim.observations().shape == (1, 9)
    with pytest.raises(ValueError, match=r"14.*observation\.encoder"):
        build(tmp_path, observation=seen | {"encoder": encoder | {"history": 3}})
    with pytest.raises(ValueError, match="go together"):
        build(tmp_path, observation={"encoder": encoder})
