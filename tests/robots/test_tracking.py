"""Following a clip: its files, its terms and its scores."""

import math
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import robust_agents
import robust_gym
from robust_agents.finetuning.originals import recognize
from robust_gym import robots
from robust_gym.evaluation.simulator import Options
from robust_gym.parameters.spans import read_ranges
from robust_gym.robots.tasks.tracking.following import Following
from tests.cli.test_commands import run  # noqa: F401
from tests.robots import dancer as dance
from tests.robots import test_vendors as vendors
from tests.robots.biped import JOINTS, build, started, xml
from tests.robots.dancer import dancer, rows, write_dancer
from tests.robots.files import edited, refusal, write

# ruff: noqa: F811

NAMES = [
    f"{leg}_{kind}_joint" for leg in ("FL", "FR", "RL", "RR") for kind in ("hip", "thigh", "calf")
]
HEADER = ["x", "y", "z", "qx", "qy", "qz", "qw", *NAMES]
WXYZ = [0, 1, 2, 6, 3, 4, 5, *range(7, 19)]
METADATA = {
    "joint_names": ",".join(NAMES),
    "joint_stiffness": "100",
    "joint_damping": "2",
    "default_joint_pos": ",".join(["0,0.8,-1.6"] * 4),
    "action_scale": "0.25",
    "observation_names": "command,motion_anchor_ori_b,joint_pos",
    "anchor_body_name": "trunk",
    "body_names": "trunk",
}


def table(columns=None):
    return pd.DataFrame(rows(), columns=HEADER)[columns or HEADER]


def is_the_dance(robot):
    return all(
        getattr(robot.task.clip, field)
        == pytest.approx(getattr(dancer().task.clip, field), abs=1e-4)
        for field in ("qpos", "rates")
    )


def test_it_lasts_as_long_as_its_clip_and_follows_it():
    robot = dancer()
    row = robust_gym.replay(robot.policy, robot).row
    assert (row["length"], row["progress"], row["fell"]) == (dance.STEPS, 1, False)
    assert row["joint_error"] < 0.05
    assert row["body_error"] < 0.01
    assert row["motion_miss"] < 0.5


@pytest.mark.parametrize("steps", [1, 120])
def test_a_shorter_episode_is_judged_on_its_part_of_the_clip(tmp_path, steps):
    robot, part = dancer(), robots.load(write_dancer(tmp_path, f"fps = 50\nend = {steps / 50}"))
    row = robust_gym.replay(robot.policy, robot, max_episode_steps=steps).row
    assert row == robust_gym.replay(part.policy, part).row
    assert (row["progress"], row["length"]) == (1, steps)
    (scope,) = robot.simulator(Options(max_episode_steps=steps)).scope({})
    assert f"from 0 to {steps / 50} s of its 4.02" in scope


def test_every_way_to_play_it_cuts_the_clip_and_none_goes_past_its_end():
    robot = dancer()
    assert robot.env(max_episode_steps=100).robot.task.seconds == pytest.approx(2)
    assert robot.simulation(1, [], 100, 1).task.seconds == pytest.approx(2)
    with pytest.raises(ValueError, match="past the clip's end, after 200 steps"):
        robust_gym.replay(robot.policy, robot, max_episode_steps=1000)


def test_a_dance_at_under_a_third_of_its_size_fails():
    robot = dancer()
    row = robust_gym.replay(lambda seen: 0.3 * robot.policy.predict(seen)[0], robot).row
    assert row["motion_miss"] > 1


def test_a_dancer_that_leaves_out_a_spin_fails_there(tmp_path):
    clip = rows()
    spin = 2 * math.pi * np.clip((np.arange(len(clip)) - 100) / 60, 0, 1)
    turns = Rotation.from_euler("z", spin[:, None])
    clip[:, 3:7] = (turns * Rotation.from_quat(clip[:, 3:7])).as_quat()
    np.savetxt(tmp_path / "dance.csv", clip, delimiter=",")
    robot = robots.load(write_dancer(tmp_path))
    row = robust_gym.replay(robot.policy, robot).row
    assert row["turn_error"] < 0.8
    assert row["motion_miss"] == pytest.approx(2, abs=0.1)


def test_stairs_are_not_covered_by_a_dance_that_stays_on_the_spot():
    robot = dancer()
    spans = read_ranges(robot.parameters, {"stairs_m": (-0.5, 0.5)})
    assert "first step" in robot.simulator(Options()).unreached(robot.policy, spans)["stairs_m"]


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        ('quaternion = "wxyz"', "order is 'xyzw', and task.quaternion is 'wxyz'"),
        (f"joints = {NAMES[::-1]}", "and task.joints is ['RR_calf_joint'"),
    ],
)
def test_a_header_that_disagrees_with_the_task_is_refused(tmp_path, task, cause):
    table().to_csv(tmp_path / "dance.csv", index=False)
    assert cause in refusal(write_dancer(tmp_path, f"fps = 50\n{task}"))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"joint_vel": np.full((201, 12), np.nan)}, "only finite numbers"),
        ({"joint_pos": np.zeros(201), "joint_vel": np.zeros(201)}, "shapes that do not fit"),
        ({"joint_names": "hip,knee"}, "'hip,knee'"),
        (None, "a damaged one"),
    ],
)
def test_a_broken_npz_is_refused_with_its_cause(tmp_path, changes, cause):
    path = tmp_path / "clip.npz"
    np.savez(path, **dance.arrays() | (changes or {}), fps=50)
    if changes is None:
        stored = path.read_bytes()
        path.write_bytes(stored[:900] + b"damage" + stored[906:])
    assert cause in refusal(write_dancer(tmp_path, "", motion=path.name))


def test_a_fall_ends_its_progress():
    robot = dancer()
    row = robust_gym.replay(robot.policy, robot, {"torque_scale": 0}).row
    assert row["fell"]
    assert (row["progress"], row["worst_at_s"]) == pytest.approx(
        row["length"] / np.array([200, 50])
    )


SAVED = {
    "a header": lambda: table().to_csv(index=False),
    "semicolons and decimal commas": lambda: table().to_csv(index=False, sep=";", decimal=","),
    "tabs, no header": lambda: table().to_csv(index=False, header=False, sep="\t"),
    "spaces, no header": lambda: table().to_csv(index=False, header=False, sep=" "),
    "a title and empty rows": lambda: "My dance\n\n" + table().to_csv(index=False) + "\n,,\n",
    "Windows": lambda: "\ufeff" + table().to_csv(index=False, lineterminator="\r\n").upper(),
    "an index": lambda: table().to_csv(),
    "a comma after each row": lambda: table().to_csv(
        index=False, header=False, lineterminator=",\n"
    ),
    "a header that says wxyz": lambda: table([HEADER[i] for i in WXYZ]).to_csv(index=False),
    "joints in another order": lambda: table([*HEADER[:7], *NAMES[::-1]]).to_csv(index=False),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_csv_as_users_save_it_gives_the_same_clip(tmp_path, way):
    (tmp_path / "dance.csv").write_bytes(SAVED[way]().encode())
    assert is_the_dance(robots.load(write_dancer(tmp_path)))


def test_a_column_of_times_gives_the_frame_rate(tmp_path):
    table().assign(time=np.arange(201) / 50).to_csv(tmp_path / "dance.csv", index=False)
    assert is_the_dance(robots.load(write_dancer(tmp_path, "")))
    assert "has 50 frames a second, and task.fps is 60" in refusal(
        write_dancer(tmp_path, "fps = 60")
    )


def test_the_orders_of_a_bare_csv_can_be_stated(tmp_path):
    np.savetxt(tmp_path / "dance.csv", rows()[:, [*WXYZ[:7], *range(18, 6, -1)]], delimiter=",")
    task = f'fps = 50\nquaternion = "wxyz"\njoints = {NAMES[::-1]}'
    assert is_the_dance(robots.load(write_dancer(tmp_path, task)))


def scaled(columns, factor):
    return rows() * np.where(np.isin(range(19), columns), factor, 1)


BAD = {
    "has 11 joints after its position and quaternion, and should have 12": lambda: rows()[:, :-1],
    "in degrees": lambda: scaled(range(7, 19), 180 / math.pi),
    "may be in another order": lambda: rows()[:, [*range(7), *range(18, 6, -1)]],
    'in the order "wxyz"': lambda: rows()[:, WXYZ],
    "must be in metres": lambda: scaled(range(3), 100),
    "no unit quaternion": lambda: scaled([6], 0),
    "row 3: has an empty cell": lambda: np.where(
        np.arange(201 * 19).reshape(-1, 19) == 40, np.nan, rows()
    ),
    "two frames or more": lambda: rows()[:1],
    "It has 7 columns": lambda: rows()[:, :7],
}


@pytest.mark.parametrize("cause", BAD)
def test_a_wrong_clip_is_refused_with_its_cause(tmp_path, cause):
    np.savetxt(tmp_path / "dance.csv", BAD[cause](), delimiter=",")
    assert cause in refusal(write_dancer(tmp_path))


@pytest.mark.parametrize("yaw", [0, 1.5, 3.1, -2])
def test_a_quaternions_order_is_told_whichever_way_the_dancer_faces(tmp_path, yaw):
    np.savetxt(tmp_path / "dance.csv", rows(yaw), delimiter=",")
    assert is_the_dance(robots.load(write_dancer(tmp_path)))
    np.savetxt(tmp_path / "other.csv", rows(yaw)[:, WXYZ], delimiter=",")
    assert '"wxyz"' in refusal(write_dancer(tmp_path, motion="other.csv"))


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        ("", "states no frame rate. Give that as `fps`"),
        ("fps = 50\nstart = 9", "It lasts 4 s"),
        ("fps = 50\nseconds = 3", "no use for task.seconds"),
        ('fps = 50\nanchor = "torso"', "Unknown site or body for task.anchor"),
    ],
)
def test_a_wrong_setting_is_refused(tmp_path, task, cause):
    assert cause in refusal(write_dancer(tmp_path, task))


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_a_pickle_is_never_loaded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("dance.pkl").write_bytes(pickle.dumps(Trap()))
    Path("renamed.npz").write_bytes(pickle.dumps(Trap()))
    np.savez("dance.npz", **dance.arrays(), fps=np.array([Trap()]))
    assert "pickle" in refusal(write_dancer(tmp_path, motion="dance.pkl"))
    assert "pickle" in refusal(write_dancer(tmp_path, motion="dance.npz"))
    assert "no .npz file" in refusal(write_dancer(tmp_path, motion="renamed.npz"))
    assert not Path("sprung").exists()


def test_mjlabs_npz_and_its_policy_each_hold_the_clip(tmp_path):
    np.savez(tmp_path / "dance.npz", **dance.arrays(), fps=[50])
    assert is_the_dance(robots.load(write_dancer(tmp_path, "", "dance.npz")))
    policy = dance.write_follower(tmp_path / "mjlab.onnx", METADATA)
    robot = robots.load(policy, model=dance.MODEL, control_dt=0.02)
    assert robot.task.clip.angles == pytest.approx(dancer().task.clip.angles, abs=1e-6)
    assert robust_gym.replay(robot.policy, robot).row["motion_miss"] < 1


def test_a_part_of_a_clip_is_read_between_its_frames(tmp_path):
    """At 20 frames a second, 0.51 s lies a fifth of the way from frame 10 to frame 11."""
    terms = ["motion_joint_pos", "motion_joint_vel", "motion_phase"]
    robot = robots.load(write_dancer(tmp_path, "fps = 20\nstart = 0.47\nend = 2.47", terms=terms))
    sim, angles = started(robot), rows()[:, 7:]
    for _ in range(2):
        sim.step(np.zeros((1, 12)))
    rates = 20 * np.diff(angles[10:13], axis=0)
    expected = [*[0.8, 0.2] @ angles[10:12], *[0.8, 0.2] @ rates, 0.51 / (201 / 20)]
    assert sim.observations()[0] == pytest.approx(expected, abs=1e-5)
    assert sim.most_steps == 100


def test_it_can_start_in_the_clips_pose(tmp_path):
    robot = robots.load(write_dancer(tmp_path, 'fps = 50\nstart = 0.6\nstart_from = "clip"'))
    batch = started(robot).physics.batch
    assert batch.qpos[0, 7:] == pytest.approx(rows()[30, 7:], abs=0.05)
    assert batch.qvel[0, 6:] == pytest.approx(50 * (rows()[31, 7:] - rows()[30, 7:]))


WAIST = """<body name="chest" pos="0 0 0.1"><joint name="yaw" axis="0 0 1"/><joint name="roll" axis="1 0 0"/>
<joint name="pitch" axis="0 1 0"/><geom size="0.02" contype="0" conaffinity="0"/></body>"""  # noqa: E501


@pytest.mark.parametrize("params", [{}, {"imu_pitch_deg": 8}, {"encoder_offset_rad": 0.2}])
def test_the_anchor_is_read_through_the_imu_and_the_waists_encoders(tmp_path, params):
    """As deploy code does it: the pelvis's turn, times the waist's about Z, X and Y."""
    pelvis = Rotation.from_euler("ZYX", [[0.5, 0, 0], [0.9, 0.1, -0.1]])
    waists = np.array([[0, 0, 0], [0.3, -0.2, 0.1]])
    clip = np.column_stack([[[0, 0, 0.22], [0.1, 0, 0.22]], pelvis.as_quat(), waists])
    np.savetxt(tmp_path / "clip.csv", clip, delimiter=",")
    waist = ["yaw", "roll", "pitch"]
    task = {"kind": "tracking", "motion": tmp_path / "clip.csv", "fps": 10, "joints": waist}
    robot = build(
        tmp_path,
        xml(inside=WAIST),
        {"default": 0, "kp": 20, "kd": 1},
        {"terms": ["motion_anchor_ori", "motion_anchor_pos"]},
        joints=[*waist, *JOINTS],
        task=task | {"anchor": "chest"},
    )
    sim = started(robot, params)
    for _ in range(5):
        sim.step(np.array([[0.8, 0.5, -0.4, 0, 0, 0, 0]]))
    qpos = sim.physics.batch.qpos[0]
    imu = Rotation.from_quat(qpos[[4, 5, 6, 3]])
    imu *= Rotation.from_euler("Y", params.get("imu_pitch_deg", 0), degrees=True)
    chest = imu * Rotation.from_euler("ZXY", qpos[7:10] + sim.physics.encoder_error[0, :3])
    unturned = Rotation.from_euler("Z", -0.5)
    wanted = unturned * pelvis[1] * Rotation.from_euler("ZXY", waists[1])
    seen = sim.observations()[0]
    assert seen[:6] == pytest.approx((chest.inv() * wanted).as_matrix()[:, :2].ravel(), abs=1e-5)
    place = unturned.apply(clip[1, :3] + pelvis[1].apply([0, 0, 0.1]))
    offset = place - sim.physics.inspect(0)[1].body("chest").xpos
    assert seen[6:] == pytest.approx(chest.inv().apply(offset), abs=2e-3)


@given(st.floats(0.01, 1), st.floats(0.2, 5), st.floats(-1, 1), st.integers(0, 2**16))
def test_no_still_pose_follows_a_clip_however_small_or_slow_that_is(size, rate, pose, seed):
    seconds = np.arange(100) / 10
    phases = np.random.default_rng(seed).uniform(0, 6, (1, 4, 3))
    limbs = size * np.sin(rate * seconds[:, None, None] + phases) + size * seconds[:, None, None]
    following = Following(seconds, limbs, np.zeros((100, 1)), 10, 1)
    for number in range(1, 100):
        error = np.sqrt(np.square(limbs[number] - pose * limbs[1:].mean(axis=0)).sum(axis=1).mean())
        others = dict.fromkeys(("joint_error", "turn_error"), np.zeros(1))
        step = robots.Step(*[None] * 10, {"body_error": error[None], **others})
        lane = type("Truth", (), {"lanes": np.array([0])})
        following.add(step._replace(truth=lane, number=np.array([number])))
    assert following.figures(0)["motion_miss"] > 1


MIMIC = """
FSM:
  Other: {motion_file: other.csv, policy_dir: config/policy/other, fps: 1}
  Mine: {motion_file: clip.csv, policy_dir: config/policy/mine/, fps: 60, time_start: 0.1, time_end: 0.3}
"""  # noqa: E501


def test_unitrees_and_rl_sars_configs_find_their_clips(tmp_path):
    """rl_sar plays a frame for each action. Both have the clip's joints in the motors' order."""
    model, angles = write(tmp_path / "biped.xml", xml()), np.array([0.1, 0.2, 0.3, 0.4])
    np.savetxt(tmp_path / "clip.csv", [[0, 0, 0.22, 0, 0, 0, 1, *angles]] * 31, delimiter=",")
    write(tmp_path / "config/config.yaml", MIMIC)
    text = edited(vendors.LAB, "velocity_commands", "motion_command")
    text = edited(text, "clip: [-0.4, 0.4], scale: [2, 2, 2], history_length: 2", "clip: null")
    run = write(tmp_path / "config/policy/mine/params/deploy.yaml", text).parent.parent
    lab = robots.load(run, model=model)

    text = edited(vendors.SAR, "[commands,", "[whole_body_tracking/motion_command,")
    text = edited(
        text, "wheel_indices: []", "motion_file: ../../clip.csv\n  waist_joint_indices: [1]"
    )
    config = vendors.sar_config(model, text)
    vendors.write_policy(config.with_name("net.onnx"), 24, 4)
    sar = robots.load(config, model=model)
    assert (lab.task.seconds, sar.task.seconds) == pytest.approx((0.2, 0.6))
    assert (lab.description.task.anchor, sar.description.task.anchor) == ("right_shin", "left_shin")
    for robot in lab, sar:
        assert started(robot).observations()[0, :4] == pytest.approx(angles[[2, 0, 3, 1]])

    write(tmp_path / "config/config.yaml", edited(MIMIC, "clip.csv", "gone.npz"))
    assert "gone.npz: There is no such clip. Give the clip as `motion`" in refusal(run, model=model)
    (tmp_path / "config/config.yaml").unlink()
    assert "Give the clip's file as `motion`" in refusal(run, model=model)
    given = robots.load(run, model=model, motion=tmp_path / "clip.csv", fps=30)
    given.save(tmp_path / "saved" / "robot.toml")
    assert 'motion = "../clip.csv"' in (tmp_path / "saved" / "robot.toml").read_text()
    assert robots.load(tmp_path / "saved" / "robot.toml").task.seconds == pytest.approx(1)


@pytest.mark.slow
def test_check_names_a_dancers_wiring_mistake(tmp_path, run):
    path = write_dancer(tmp_path)
    assert "follows in every episode" in run(f"check {path}")
    path.write_text(edited(path.read_text(), "scale = 0.25", "scale = 0.05"))
    found = robots.check(robots.load(path))
    assert found.change == "The action scale is 0.25, and not 0.05. Set action.scale = 0.25."


@pytest.mark.slow
def test_the_page_says_at_which_second_of_the_clip_it_fails(tmp_path):
    robot, page = (
        robots.load(write_dancer(tmp_path, "fps = 50\nstart = 1")),
        tmp_path / "audit.html",
    )
    weak = {"torque_scale": (0, 1)}
    found = robust_gym.audit(robot.policy, robot, weak, episodes=200, output=page, progress=False)
    (findings,) = found.policies.values()
    second = findings.exhibit.row["worst_at_s"]
    assert found.verdict == "fail"
    assert second > 1
    assert f"{second:.1f} s of the clip." in page.read_text()


def test_the_network_that_a_repair_trains_keeps_its_clip(tmp_path):
    policy = dance.write_follower(tmp_path / "mjlab.onnx", METADATA)
    network = recognize(policy).read(dancer().wiring.interface)
    network.weights[0].data *= 0.5
    (tmp_path / "trained.onnx").write_bytes(network.as_onnx())
    robot = robots.load(tmp_path / "trained.onnx", model=dance.MODEL, control_dt=0.02)
    assert robot.task.clip.angles == pytest.approx(dancer().task.clip.angles, abs=1e-6)


@pytest.mark.study
def test_a_policy_that_holds_its_clip_is_repaired_and_still_holds_it(tmp_path):
    policy = dance.write_follower(tmp_path / "mjlab.onnx", METADATA)
    robot = robots.load(policy, model=dance.MODEL, control_dt=0.02)
    repaired = robust_agents.repair(
        policy,
        robot,
        {"latency_ms": (0, 100)},
        require="body_error <= 0.014",
        tolerance=1,
        total_timesteps=100_000,
        output=tmp_path / "repair",
        progress=False,
    )
    assert repaired.comparison.verdict == "better"
    assert robots.load(repaired.path, model=dance.MODEL, control_dt=0.02).task.seconds == 4
