"""Runs of our own in Isaac Lab's format."""

import copy
import math

import numpy as np
import pytest
import yaml

import robust_gym
from robust_gym import robots
from robust_gym.robots.loading import BUILT_IN
from tests.cli.test_commands import run  # noqa: F401
from tests.robots import dancer
from tests.robots.biped import started
from tests.robots.files import refusal, write, write_policy

# ruff: noqa: F811

MODEL = BUILT_IN["quadruped"].with_name("model.xml")
LEGS, KINDS = ("FL", "FR", "RL", "RR"), ("hip", "thigh", "calf")
BY_KIND = tuple(f"{leg}_{kind}_joint" for kind in KINDS for leg in LEGS)


def term(function, **more):
    keys = {"params": {}, "modifiers": None, "noise": None, "clip": None, "scale": None}
    return {
        "func": f"isaaclab.envs.mdp.observations:{function}",
        **keys,
        "history_length": 0,
    } | more


def action(kind, joints, **more):
    return {"class_type": f"isaaclab.envs.mdp.actions:{kind}", "joint_names": joints, **more}


ENV = {
    "viewer": {"eye": (1.0, 2.0, 3.0)},
    "sim": {"dt": 0.005},
    "decimation": 4,
    "scene": {
        "env_spacing": 2.5,
        "robot": {
            "init_state": {
                "joint_pos": {".*_thigh_joint": 0.8, "F.*calf.*": -1.5, "R.*calf.*": -1.6}
            },
            "actuators": {
                "legs": {
                    "class_type": "isaaclab.actuators.actuator_pd:DCMotor",
                    "joint_names_expr": [".*"],
                    "stiffness": {".*hip.*": 20.0, ".*(thigh|calf).*": 30.0},
                    "damping": 0.5,
                    "effort_limit": 23.5,
                    "effort_limit_sim": 1e9,
                    "velocity_limit": 30.0,
                    "saturation_effort": 40.0,
                    "armature": {".*calf.*": 0.03},
                }
            },
        },
    },
    "observations": {
        "policy": {
            "concatenate_terms": True,
            "history_length": None,
            "orders": term("generated_commands", scale=(2.0, 2.0, 0.25)),
            "height_scan": None,
            "joint_pos": term("joint_pos_rel", clip=(-1.0, 1.0)),
        },
        "critic": {"picture": term("image")},
    },
    "actions": {"joint_pos": action("JointPositionAction", [".*"], scale={".*hip.*": 0.1})},
    "commands": {
        "base_velocity": {
            "class_type": "isaaclab.envs.mdp.commands:UniformVelocityCommand",
            "ranges": {
                "lin_vel_x": (-1, 2),
                "lin_vel_y": (0, 0),
                "ang_vel_z": (-1, 1),
                "heading": None,
            },
        }
    },
    "events": {"push": {"params": {"joint_ids": slice(None)}}},
}
ACTUATOR, POLICY = "scene.robot.actuators.legs", "observations.policy"


def a_run(folder, changes=(), sizes=(15, 12)):
    """`changes` are values by their dotted keys."""
    env = copy.deepcopy(ENV)
    for dotted, value in dict(changes).items():
        *way, key = dotted.split(".")
        table = env
        for step in way:
            table = table[step]
        table[key] = value
    write(folder / "params" / "env.yaml", yaml.dump(env, sort_keys=False))
    write_policy(folder / "exported" / "policy.onnx", *sizes)
    return folder


def test_a_run_folder_is_wired_as_isaac_lab_would(tmp_path):
    write(tmp_path / "params" / "agent.yaml", "clip_actions: 5.0\nseed: 1")
    robot = robots.load(a_run(tmp_path), model=MODEL)
    servos = robot.compiled.servos
    assert robot.compiled.joints == BY_KIND
    assert servos.default.tolist() == [0] * 4 + [0.8] * 4 + [-1.5, -1.5, -1.6, -1.6]
    assert servos.kp.tolist() == [20] * 4 + [30] * 8
    assert robot.wiring.action_scale.tolist() == [0.1] * 4 + [1] * 8
    assert (servos.torque_range[0, 1], servos.speed_limit[0], servos.stall_torque[0]) == (
        23.5,
        30,
        40,
    )
    assert robot.compiled.model.dof_armature[servos.dofs].tolist() == [0.01] * 8 + [0.03] * 4
    assert (robot.compiled.control_dt, robot.task.commands["x"][:2]) == (0.02, (-1, 2))
    assert robot.env().action_space.high[0] == 5
    seen = started(robot, {"command_x": 1, "command_y": 0, "command_yaw": 1}).observations()[0]
    assert seen[:3].tolist() == [2, 0, 0.25]
    robot.save(tmp_path / "saved.toml")
    assert robots.load(tmp_path / "saved.toml").description == robot.description


def test_the_command_line_takes_the_folder(tmp_path, run):
    assert "stairs_m" in run(f"envs {a_run(tmp_path / '2026-05-07')} --model {MODEL}")
    assert "no trainer's run" in run(f"envs {tmp_path} --model {MODEL}", fails=True)


def test_wheels_chosen_joints_and_a_history(tmp_path):
    calves = {"joint_names": ["RR_calf_joint", "FL_calf_joint"], "preserve_order": True}
    hips = {"joint_names": ".*hip.*"}
    changes = {
        "actions": {
            "wheels": action("JointVelocityAction", scale=5.0, joints=calves["joint_names"]),
            "legs": action("JointPositionAction", [".*hip.*"], clip={"F.*": (-0.5, 0.5)}),
        },
        f"{ACTUATOR}.stiffness": {".*(hip|thigh).*": 20.0, ".*calf.*": 0.0},
        f"{POLICY}.orders": term("joint_vel_rel", params={"asset_cfg": calves}),
        f"{POLICY}.joint_pos": term(
            "joint_pos_rel_without_wheel", params={"wheel_asset_cfg": hips}
        ),
        f"{POLICY}.history_length": 2,
    }
    robot = robots.load(a_run(tmp_path, changes, (28, 6)), model=MODEL)
    targets = robot.wiring.targets(np.array([[1.0, 2, 3, 4, 5, 6]]))[0]
    assert targets.tolist() == [0.5, 0.5, 5, 6, *[0.8] * 4, 5, -1.5, -1.6, 10]
    assert robot.wiring.terms[0].labels == calves["joint_names"]
    assert (started(robot).observations()[0, -12:] == 0).tolist() == [True] * 4 + [False] * 8


def test_a_height_scanner_and_a_torque_table(tmp_path):
    grid = {"func": "patterns:grid_pattern", "size": (1.6, 1.0), "resolution": 0.1}
    scanner = {"prim_path": "/World/Robot/trunk", "pattern_cfg": grid, "ray_alignment": "yaw"}
    changes = {
        "scene.height_scanner": scanner | {"offset": {"pos": (0.2, 0.0, 20.0)}},
        f"{POLICY}.height_scan": term("height_scan", params={"offset": 0.3}),
        ACTUATOR: {
            "class_type": "actuator_pd:RemotizedPDActuator",
            "joint_names_expr": [".*"],
            "joint_parameter_lookup": [[-2.0, -30.0, 45.0], [0.0, -60.0, 90.0]],
        },
    }
    robot = robots.load(a_run(tmp_path, changes, (202, 12)), model=MODEL)
    assert robot.wiring.terms[1].labels[:2] == ["(-0.6 -0.5)", "(-0.5 -0.5)"]
    sim = started(robot)
    assert sim.observations()[0, 3] == pytest.approx(sim.physics.batch.qpos[0, 2] - 0.3, abs=1e-6)
    assert robot.description.action.torque_table["FL_hip_joint"] == ((-2, 45), (0, 90))


@pytest.mark.parametrize(("rot", "order"), [((1, 0, 0, 0), "wxyz"), ((0, 0, 0, 1), "xyzw")])
def test_a_reach(tmp_path, rot, order):
    ranges = {f"pos_{axis}": (0.1, 0.3) for axis in "xyz"} | {"pitch": (math.pi / 2,) * 2}
    changes = {
        "commands": {
            "ee": {"class_type": "x:UniformPoseCommand", "body_name": "hand", "ranges": ranges}
        },
        "scene.robot.init_state": {"rot": rot},
        ACTUATOR: {"class_type": "x:ImplicitActuator", "joint_names_expr": [".*"]},
        "actions.joint_pos.scale": 0.5,
        f"{POLICY}.orders": term("generated_commands"),
    }
    robot = robots.load(
        a_run(tmp_path, changes, (11, 4)), model=BUILT_IN["arm"].with_name("model.xml")
    )
    assert robot.wiring.terms[0].labels == [*"xyz", *order]
    assert robot.task.columns == ("position_error", "turn_error", "settle_s")


def test_a_robot_turned_right_round_is_not_taken_for_another_order_of_quaternion(tmp_path):
    changes = {
        "scene.robot.init_state": {"rot": (0, 0, 0, 1)},
        "scene.light": {"init_state": {"rot": (1, 0, 0, 0)}},
        f"{POLICY}.attitude": term("root_quat_w"),
    }
    assert "do not show a quaternion's order" in refusal(a_run(tmp_path, changes), model=MODEL)


def test_a_tracking_run_finds_its_clip_by_name(tmp_path):
    clip = dancer.arrays()
    order = [3 * leg + kind for kind in range(3) for leg in range(4)]
    clip |= {key: clip[key][:, order] for key in ("joint_pos", "joint_vel")}
    np.savez(tmp_path / "dance.npz", **clip, fps=50)
    motion = {
        "class_type": "x:MotionCommand",
        "motion_file": "/far/dance.npz",
        "anchor_body_name": "trunk",
    }
    changes = {"commands": {"motion": motion}, f"{POLICY}.orders": term("generated_commands")}
    robot = robots.load(a_run(tmp_path, changes, (36, 12)), model=MODEL)
    assert robot.task.clip.qpos[:, 7:] == pytest.approx(dancer.rows()[:, 7:])


def descriptors(joints, stiffness):
    robot = {"joint_names": joints, "default_joint_pos": [0.1] * 12}
    robot |= {
        f"default_joint_{key}": [stiffness] * 12 for key in ("stiffness", "damping", "armature")
    }
    moved = {"full_path": "a.JointPositionAction", "joint_names": joints, "offset": [0.2] * 12}
    seen = [
        {"full_path": "a.generated_commands", "overloads": {"scale": 2.0, "history_length": 0}},
        {"full_path": "a.joint_pos_rel", "joint_names": joints, "overloads": {"clip": None}},
    ]
    keys = {"articulations": {"robot": robot}, "actions": [moved], "observations": {"policy": seen}}
    return yaml.dump(keys | {"scene": {"decimation": 2, "physics_dt": 0.005}})


def test_a_second_dancer_follows_the_same_clip_with_its_own_order_and_anchor(tmp_path):
    def load(folder, joints, anchor):
        arrays, places = dancer.arrays(), [dancer.dancer().compiled.joints.index(j) for j in joints]
        arrays |= {key: arrays[key][:, places] for key in ("joint_pos", "joint_vel")}
        write(folder / "io_descriptors/IO_descriptors.yaml", descriptors(joints, 0.0))
        np.savez(folder / "dance.npz", **arrays, fps=50)
        command = {"class_type": "x:MotionCommand", "motion_file": "dance.npz"}
        changes = {"commands": {"motion": command | {"anchor_body_name": anchor}}}
        changes[f"{POLICY}.orders"] = term("generated_commands")
        return robots.load(a_run(folder, changes, (36, 12)), model=MODEL)

    first = load(tmp_path / "first", list(BY_KIND), "trunk")
    second = first.wired_for(load(tmp_path / "second", list(BY_KIND)[::-1], "FL_hip").policy)
    assert second.task.clip.qpos[:, 7:] == pytest.approx(first.task.clip.qpos[:, 7:])
    assert second.description.task.anchor == "FL_hip"


def test_a_blind_policy_is_compared_on_a_robot_that_scans_but_not_the_other_way(tmp_path):
    grid = {"func": "p:grid_pattern", "size": (0.2, 0.2), "resolution": 0.1}
    scanner = {"prim_path": "/W/trunk", "pattern_cfg": grid, "ray_alignment": "yaw"}
    changes = {"scene.height_scanner": scanner, f"{POLICY}.height_scan": term("height_scan")}
    robot = robots.load(a_run(tmp_path / "rough", changes, (24, 12)), model=MODEL)
    blind = robots.load(a_run(tmp_path / "flat"), model=MODEL)
    ranges = {"scan_noise_m": (0, 0.05), "friction": (0.5, 1)}
    comparison = robust_gym.compare(
        robot.policy, blind.policy, robot, ranges=ranges, episodes=8, max_episode_steps=60
    )
    assert (comparison.old.episodes, comparison.new.episodes) == (8, 8)
    with pytest.raises(ValueError, match="reads a height scan, whose faults would go untested"):
        robust_gym.compare(blind.policy, robot.policy, blind, episodes=8, max_episode_steps=60)


def test_io_descriptors_give_the_order_of_the_joints_or_stand_alone(tmp_path):
    joints, path = list(BY_KIND[::-1]), tmp_path / "io_descriptors" / "IO_descriptors.yaml"
    alone = robots.load(write(path, descriptors(joints, 0.5)), model=MODEL)
    assert (list(alone.compiled.joints), alone.compiled.control_dt) == (joints, 0.01)
    assert (alone.wiring.offset[0], alone.compiled.servos.kp[0]) == (0.2, 0.5)
    assert "Give the run's folder" in refusal(write(path, descriptors(joints, 0.0)), model=MODEL)
    for source in a_run(tmp_path), path:
        robot = robots.load(source, model=MODEL)
        assert (list(robot.compiled.joints), robot.compiled.servos.kp[0]) == (joints, 30)


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        (f"{POLICY}.eyes", term("image"), "'image' needs a camera"),
        (f"{POLICY}.eyes", term("depth_features"), "'depth_features' needs a camera"),
        (f"{ACTUATOR}.class_type", "actuator_net:ActuatorNetLSTM", "a learned ActuatorNetLSTM"),
        (f"{ACTUATOR}.class_type", "mine:Muscle", "'legs' is a Muscle"),
        (f"{ACTUATOR}.joint_names_expr", ["arm.*"], "'arm.*', which matches no joint"),
        (f"{ACTUATOR}.joint_names_expr", ["("], "is no pattern"),
        (f"{POLICY}.joint_pos.modifiers", [{"func": "x:scale"}], "modifiers has too many items"),
        (f"{POLICY}.concatenate_terms", False, "not part of one flat array"),
        ("actions.joint_pos.class_type", "x:DifferentialIK", "'joint_pos' is a DifferentialIK"),
        ("commands.base_velocity.class_type", "x:UniformPose2dCommand", "a UniformPose2dCommand"),
        ("actions.joint_pos", action("JointEffortAction", [".*"]), "torque drive and a stiffness"),
        ("scene.robot.spawn", {"rigid_props": {"disable_gravity": True}}, "disable_gravity"),
    ],
)
def test_what_we_cannot_simulate_is_refused_by_name(tmp_path, key, value, cause):
    message = refusal(a_run(tmp_path, {key: value}), model=MODEL)
    assert cause in message
    assert "Did you mean" not in message


def test_an_action_of_the_users_own_passes_only_if_the_policy_has_no_output_for_it(tmp_path):
    stow = {"actions.stow": action("HoldStill", [".*"])}
    assert len(robots.load(a_run(tmp_path, stow), model=MODEL).compiled.driven) == 12
    assert "'stow' is a HoldStill" in refusal(a_run(tmp_path, stow, (15, 13)), model=MODEL)


def test_nothing_that_the_yaml_names_is_run(tmp_path):
    config = a_run(tmp_path) / "params" / "env.yaml"
    trap = f"trap: !!python/object/apply:os.mkdir [{tmp_path / 'sprung'}]\n"
    robots.load(write(config, config.read_text() + trap), model=MODEL)
    assert not (tmp_path / "sprung").exists()
