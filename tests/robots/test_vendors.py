"""Configs of our own in each trainer's format."""

import math
import time

import mujoco
import numpy as np
import pytest

from robust_agents.cli.main import main
from robust_gym import robots
from robust_gym.robots.io.trainers import rl_sar
from robust_gym.robots.io.trainers.unitree_motors import motor_joints
from robust_gym.robots.loading import BUILT_IN
from tests.robots.biped import JOINTS, SERVO, started, xml
from tests.robots.files import edited, refusal, write, write_policy

COMMAND = {"command_x": 0.5, "command_y": -0.25, "command_yaw": 1.0}
GYM = """
policy_path: "{LEGGED_GYM_ROOT_DIR}/logs/net.onnx"
xml_path: "{LEGGED_GYM_ROOT_DIR}/biped.xml"
simulation_duration: 5
simulation_dt: 2e-3
control_decimation: 10
kps: [10, 20, 30, 40]
kds: [1, 2, 3, 4]
default_angles: [0.1, -0.1, 0.2, -0.2]
ang_vel_scale: 0.5
dof_pos_scale: 2
dof_vel_scale: 0.1
action_scale: 0.25
cmd_scale: [2, 4, 0.5]
num_actions: 4
num_obs: 23
cmd_init: [0, 0, 0]
"""
LAB = """
joint_ids_map: [2, 0, 3, 1]
step_dt: 0.02
stiffness: [10, 20, 30, 40]
damping: [1, 2, 3, 4]
default_joint_pos: [0.2, 0.1, -0.2, -0.1]
commands:
  base_velocity:
    ranges: {lin_vel_x: [0, 2], lin_vel_y: [-1, 1], ang_vel_z: !!python/tuple [-3, 3], heading: null}
actions:
  JointPositionAction:
    joint_names: [.*]
    joint_ids: !!python/object/apply:builtins.slice [null, null, null]
    scale: [1, 2, 3, 4]
    offset: [0.2, 0.1, -0.2, -0.1]
    clip: null
observations:
  velocity_commands: {params: {command_name: v}, clip: [-0.4, 0.4], scale: [2, 2, 2], history_length: 2}
  last_action: {params: {}, clip: null, scale: null, history_length: 2}
"""  # noqa: E501
MJLAB = {
    "run_path": "local",
    "joint_names": ",".join(JOINTS),
    "joint_stiffness": "10.000,20.000,30.000,40.000",
    "joint_damping": "1.000,2.000,3.000,4.000",
    "default_joint_pos": "0.100,-0.100,0.200,-0.200",
    "command_names": "twist",
    "observation_names": "joint_pos,actions,command",
    "action_scale": "0.5",
}
CLOCK = "  gait_phase: {params: {period: 0.8}, clip: null, scale: [1, 1], history_length: 1}\n"


@pytest.fixture
def model(tmp_path):
    return write(tmp_path / "biped.xml", xml())


def gym_config(model, text=GYM, inputs=23):
    write_policy(model.parent / "logs" / "net.onnx", inputs, 4)
    return write(model.parent / "deploy" / "deploy_mujoco" / "configs" / "biped.yaml", text)


def lab(model, text=LAB):
    return robots.load(write(model.parent / "params" / "deploy.yaml", text), model=model)


def seen_after(robot, *actions, command=COMMAND):
    sim = started(robot, command)
    for action in actions:
        sim.step(np.array([action], float))
    return sim.observations()[0]


def turned(turns):
    return pytest.approx([math.sin(2 * math.pi * turns), math.cos(2 * math.pi * turns)], abs=1e-6)


def test_rl_gym_sees_what_its_own_loop_would(model):
    robot = robots.load(gym_config(model))
    sim, action = started(robot, COMMAND), [0.1, 0.2, 0.3, 0.4]
    sim.step(np.array([action]))
    seen, qpos, qvel = sim.observations()[0], sim.physics.batch.qpos[0], sim.physics.batch.qvel[0]
    angles = 2 * (qpos[7:] - [0.1, -0.1, 0.2, -0.2])
    assert seen[:3] == pytest.approx(0.5 * qvel[3:6], abs=1e-5)
    assert seen[3:6] == pytest.approx([0, 0, -1], abs=0.1)
    assert seen[6:21] == pytest.approx([1, -1, 0.5, *angles, *0.1 * qvel[6:], *action], abs=1e-5)
    assert seen[21:] == turned(2 * 0.02 / 0.8)
    assert (robot.compiled.substeps, robot.compiled.servos.kp.tolist()) == (10, [10, 20, 30, 40])
    assert robot.policy.path == model.parent / "logs" / "net.onnx"


@pytest.mark.parametrize(
    ("inputs", "more", "first"),
    [(21, "", "base_ang_vel"), (24, "lin_vel_scale: 2", "base_lin_vel")],
)
def test_rl_gym_without_a_clock(model, inputs, more, first):
    text = edited(GYM, "num_obs: 23", f"num_obs: {inputs}\n{more}")
    terms = robots.load(gym_config(model, text, inputs)).description.observation.terms
    assert (terms[0], terms[-1]) == (first, "last_action")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("num_obs: 23", "num_obs: 69", "num_obs is 69, but 4 joints give 23"),
        ("num_actions: 4", "num_actions: 3", "has 4 joints"),
        ("cmd_init", "action_smoothing", "Unknown key 'action_smoothing'"),
        ("cmd_init", "max_cmd: 1\nfilter", "Unknown keys 'max_cmd', 'filter'"),
        ("kds: [1, 2, 3, 4]", "", "The key kds is missing"),
        ("cmd_init", "action_scale", "'action_scale' is given twice"),
        ("biped.xml", "gone.xml", "Give the file as `model`"),
        ("simulation_dt", "lowcmd_topic", "for the real robot"),
        ("[1, 2, 3, 4]", "[1, 2", "not valid YAML"),
    ],
)
def test_a_mistake_in_rl_gyms_config_is_named(model, old, new, cause):
    assert cause in refusal(gym_config(model, edited(GYM, old, new)))


def test_the_command_names_its_own_option_for_a_file_that_is_not_found(model, monkeypatch):
    path = gym_config(model, edited(GYM, "biped.xml", "gone.xml"))
    monkeypatch.setattr("sys.argv", ["robust-gym", "envs", str(path)])
    with pytest.raises(SystemExit, match=r"gone\.xml\. Give the file with --model"):
        main()


def test_a_config_away_from_its_checkout_takes_its_files_as_arguments(model):
    path = write(model.parent / "copy.yml", GYM.replace("{LEGGED_GYM_ROOT_DIR}", "/elsewhere"))
    policy = write_policy(model.parent / "mine.onnx", 23, 4)
    assert robots.load(path, model=model, policy=policy).policy.path == policy


def test_a_python_tag_is_never_run(model):
    made = model.parent / "made"
    tag = f"!!python/object/apply:os.mkdir ['{made}']"
    robots.load(gym_config(model, edited(GYM, "[0, 0, 0]", tag)))
    assert "action_scale must be" in refusal(gym_config(model, edited(GYM, "0.25", tag)))
    assert not made.exists()


def test_rl_labs_gains_are_in_the_motors_order_and_the_rest_in_the_policys(model):
    robot = lab(model)
    assert robot.compiled.joints == ("right_hip", "left_hip", "right_knee", "left_knee")
    assert robot.compiled.servos.kp.tolist() == [30, 10, 40, 20]
    assert robot.compiled.servos.kd.tolist() == [3, 1, 4, 2]
    assert robot.wiring.targets(np.ones((1, 4)))[0] == pytest.approx([1.2, 2.1, 2.8, 3.9])
    assert robot.description.task.command.yaw == (-3, 3)
    assert (robot.name, robot.description.sim_dt) == ("biped", 0.002)


@pytest.mark.parametrize("gains", ["[10, 20, 30, 40]", "[10, 20, 0, 30, 0, 0, 40]"])
def test_motor_numbers_may_have_gaps(model, gains):
    text = edited(edited(LAB, "[2, 0, 3, 1]", "[3, 0, 6, 1]"), "[10, 20, 30, 40]", gains)
    assert lab(model, text).description == lab(model).description


@pytest.mark.parametrize(("title", "first"), [("quadruped", "FL"), ("go2 scene", "FR")])
def test_a_unitree_quadrupeds_first_motor_is_at_the_front_right(tmp_path, title, first):
    own = BUILT_IN["quadruped"].with_name("model.xml").read_text()
    model = write(tmp_path / "m.xml", edited(own, 'model="quadruped"', f'model="{title}"'))
    assert lab(model).compiled.joints[1] == f"{first}_hip_joint"


@pytest.mark.parametrize(
    ("switch", "expected"),
    [
        ("", [0.8, -0.5, 0.8, 0.8, -0.5, 0.8, 0, 0, 0, 0, 0.1, 0, 0, 0]),
        ("scale_first: true", [0.4, -0.4, 0.4, 0.4, -0.4, 0.4, 0, 0, 0, 0, 0.1, 0, 0, 0]),
        ("use_gym_history: true", [0.8, -0.5, 0.8, 0, 0, 0, 0, 0.8, -0.5, 0.8, 0.1, 0, 0, 0]),
    ],
)
@pytest.mark.parametrize("group", ["", " obs:\n"])
def test_rl_labs_history_clip_and_scale(model, group, switch, expected):
    robot = lab(model, edited(LAB, "observations:\n", f"observations:\n{group}  {switch}\n"))
    assert seen_after(robot, [0.1, 0, 0, 0]) == pytest.approx(expected)


def test_scale_first_does_not_reach_the_terms_above_it(model):
    assert seen_after(lab(model, LAB + "  scale_first: true"))[0] == pytest.approx(0.8)


def test_rl_lab_drives_and_reads_some_of_the_joints(model):
    old = LAB[LAB.index("    joint_ids: !!") : LAB.index("observations")]
    new = "    joint_ids: [3, 0]\n    scale: [1, 2]\n    offset: null\n"
    new += "    clip: [[-.inf, .inf], [-1, 1.5]]\n"
    term = "  joint_pos: {params: {asset_cfg: {name: robot, joint_ids: [2]}}}"
    robot = lab(model, edited(LAB, old, new) + term)
    assert robot.wiring.targets(np.array([[5.0, 1.0]]))[0] == pytest.approx([1.5, 0.1, -0.2, 5])
    assert robot.wiring.terms[-1].labels == ["right_knee"]
    robot.save(model.parent / "saved.toml")
    assert robots.load(model.parent / "saved.toml").description == robot.description


def test_the_gait_clock_starts_two_steps_in_and_rests_for_mjlabs_networks(model):
    standing, exported = dict.fromkeys(COMMAND, 0), model.parent / "exported" / "policy.onnx"
    write_policy(exported, 16, 4)
    assert seen_after(lab(model, LAB + CLOCK), command=standing)[-2:] == turned(0.05)
    write_policy(exported, 16, 4, {"observation_names": "command,actions,phase"})
    robot = lab(model, LAB + CLOCK)
    assert robot.policy.path == exported
    assert seen_after(robot)[-2:] == turned(0.05)
    assert seen_after(robot, command=standing)[-2:].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("last_action", "height_scan", "Unknown term in observations 'height_scan'"),
        ("{params: {}", "{modifiers: [lag], params: {}", "last_action key 'modifiers'"),
        ("{params: {}", "{params: {delay: 2}", "params key 'delay'"),
        ("JointPositionAction", "JointVelocityAction", "key 'JointVelocityAction'"),
        ("    clip: null", "    alpha: 0.2", "key 'alpha'"),
        ("step_dt", "torque_limits: [1]\nstep_dt", "key 'torque_limits'"),
        ("[2, 0, 3, 1]", "[2, 0, 3, 1, 4]", "names 5 motors, up to number 4, and the model has 4"),
        ("[2, 0, 3, 1]", "[2, 0, 3, 3]", "twice"),
        ("[10, 20, 30, 40]", "[10, 20]", "stiffness has 2"),
        ("scale: [1, 2, 3, 4]", "scale: [1, 2]", "JointPositionAction.scale has 2 items"),
        ("last_action", "gait_phase", "gait_phase.params.period is missing"),
        ("  last_action", "  use_gym_history: true\n  joint_pos: {}\n  last_action", "the same"),
        ("observations:\n", "observations:\n a: {joint_pos: {}}\n b:\n", "groups a, b"),
    ],
)
def test_what_we_do_not_know_in_rl_labs_config_is_refused_by_name(model, old, new, cause):
    assert cause in refusal(write(model.parent / "d.yaml", edited(LAB, old, new)), model=model)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_as_windows_saves_it(model, encoding):
    path = model.parent / "saved.yaml"
    path.write_text(f"# Größe\n{LAB}", encoding=encoding, newline="\r\n")
    assert robots.load(path, model=model).description == lab(model).description


@pytest.mark.parametrize("text", ["", "- 1", "seed: 3"])
def test_a_yaml_file_of_another_kind_is_refused(tmp_path, text):
    assert "in a format that we know" in refusal(write(tmp_path / "agent.yaml", text))


def test_mjlabs_network_describes_its_own_wiring(model):
    terms = {
        "observation_terms_scale": "1.000,1.000,2.000;4.000;1.000",
        "observation_terms_clip": "-inf;inf,-0.500;0.500,-inf;inf",
        "observation_terms_history_length": "0.000,2.000,0.000",
        "observation_terms_flatten_history_dim": "1.000,1.000,1.000",
    }
    policy = write_policy(model.parent / "policy.onnx", 15, 4, MJLAB | terms)
    robot = robots.load(policy, model=model, control_dt=0.005)
    assert seen_after(robot)[:4] == pytest.approx([0] * 4, abs=0.06)
    assert seen_after(robot, [1, 0, 0, 0])[4:].tolist() == [0, 0, 0, 0, 0.5, 0, 0, 0, 1, -1, 1]
    assert robot.wiring.targets(np.ones((1, 4)))[0] == pytest.approx([0.6, 0.4, 0.7, 0.3])
    assert (robot.compiled.servos.kd.tolist(), robot.policy.path) == ([1, 2, 3, 4], policy)


def test_nothing_that_mjlab_leaves_out_is_guessed(model):
    policy = write_policy(model.parent / "policy.onnx", 11, 4, MJLAB)
    assert "`control_dt`" in refusal(policy, model=model)
    assert "`model`" in refusal(policy, control_dt=0.02)
    for more, cause in ({"observation_names": "phase"}, "'phase'"), ({"lag": "2"}, "'lag'"):
        write_policy(policy, 11, 4, MJLAB | more)
        assert cause in refusal(policy, model=model, control_dt=0.02)


def attached(model):
    """As mjlab exports a scene."""
    scene, robot = mujoco.MjSpec(), mujoco.MjSpec.from_file(str(model))
    scene.option = robot.option
    scene.attach(robot, prefix="robot/", frame=scene.worldbody.add_frame())
    return write(model.with_name("scene.xml"), scene.to_xml())


def from_metadata(model, **stated):
    outputs = len((MJLAB | stated)["joint_stiffness"].split(","))
    policy = write_policy(model.parent / "policy.onnx", 7 + outputs, outputs, MJLAB | stated)
    return robots.load(policy, model=model, control_dt=0.02)


def test_names_are_found_behind_the_prefix_of_an_exported_scene(model):
    write(model, xml(more='<sensor><gyro name="imu_ang_vel" site="imu"/></sensor>'))
    scene = attached(model)
    described = from_metadata(scene).description
    assert described.joints == tuple(f"robot/{name}" for name in JOINTS)
    assert described.imu == "robot/imu"
    assert robots.load(sar_config(model), model=scene).compiled.joints[0] == "robot/right_hip"


def test_mjlabs_passive_joint_is_observed_and_left_free(model):
    gains = {"joint_stiffness": "10,30,40", "joint_damping": "1,3,4", "action_scale": "1,2,3"}
    with pytest.raises(ValueError, match="does not tell which joints are passive"):
        from_metadata(model, **gains)
    write(model, edited(xml(), SERVO.format("left_knee"), ""))
    robot = from_metadata(model, **gains)
    assert robot.compiled.servos.kp.tolist() == [10, 0, 30, 40]
    assert robot.compiled.servos.kd.tolist() == [1, 0, 3, 4]
    assert robot.wiring.targets(np.ones((1, 3)))[0] == pytest.approx([1.1, -0.1, 2.2, 2.8])
    assert robot.wiring.terms[0].labels == list(JOINTS)


@pytest.mark.parametrize(
    ("kp", "kd"),
    [("1.000", "-0.000"), ("2.500", "2.500"), ("0.400", "-0.000")],
    ids=["a torque motor", "a velocity actuator", "a DC motor's resistance"],
)
def test_numbers_that_mjlab_took_from_another_kind_of_actuator_are_no_gains(model, kp, kd):
    write(model, xml(servo='<motor joint="{}"/>'))
    with pytest.raises(ValueError, match=r"'right_knee'.* which are not its gains"):
        from_metadata(model, joint_stiffness=f"10,20,30,{kp}", joint_damping=f"1,2,3,{kd}")


def test_a_servo_that_is_damped_by_its_joint_keeps_that_damping(model):
    write(model, xml(servo='<position joint="{}" kp="40"/>', joint='damping="0.7"'))
    compiled = from_metadata(model, joint_damping="-0.000").compiled
    assert compiled.model.dof_damping[6:].tolist() == [0.7] * 4


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        ({"observation_terms_history_length": "inf,0,0"}, "history_length"),
        ({"observation_terms_history_length": "2.5,0,0"}, "history_length"),
        ({"observation_terms_clip": "1,2,3"}, "observation_terms_clip"),
        ({"action_scale": "1e308"}, "action.scale"),
        ({"action_scale": "1," * 200_000}, "past the limit"),
        (
            {
                "observation_terms_history_length": "2,2,2",
                "observation_terms_flatten_history_dim": "0,0,0",
            },
            "flatten_history_dim is off",
        ),
    ],
)
def test_metadata_that_cannot_be_played_rightly_is_refused(model, stated, cause):
    with pytest.raises(ValueError, match=cause):
        from_metadata(model, **stated)


SAR_BASE = f"""
biped:
  dt: 0.005
  decimation: 4
  fixed_kp: [80, 80, 80, 80]
  joint_names: {list(JOINTS)}
  joint_mapping: [0, 1, 2, 3]
  default_dof_pos: [0, 0, 0, 0]
"""
SAR = """
biped/mine:
  model_name: net.onnx
  observations: [commands, actions]
  observations_history: [0, 1]
  observations_history_priority: time
  clip_obs: 1.5
  clip_actions_lower: [-1, -2, -3, -4]
  clip_actions_upper: [0.1, 0.2, 0.3, 0.4]
  rl_kp: [10, 20, 30, 40]
  rl_kd: [1, 1, 1, 1]
  action_scale: [0.25, 0.25, 0.5, 0.5]
  wheel_indices: []
  lin_vel_scale: 2
  ang_vel_scale: 0.25
  dof_pos_scale: 1
  dof_vel_scale: 0.05
  commands_scale: [2, 2, 2]
  default_dof_pos: [0.2, 0.1, -0.2, -0.1]
  joint_mapping: [2, 0, 3, 1]
"""


def sar_config(model, text=SAR):
    write(model.parent / "biped" / "base.yaml", SAR_BASE)
    write_policy(model.parent / "biped" / "mine" / "net.onnx", 14, 4)
    return write(model.parent / "biped" / "mine" / "config.yaml", text)


def test_rl_sar_takes_the_policys_keys_over_the_robots(model):
    compiled = robots.load(sar_config(model), model=model).compiled
    assert compiled.joints == (JOINTS[2], JOINTS[0], JOINTS[3], JOINTS[1])
    assert compiled.servos.kp.tolist() == [10, 20, 30, 40]
    assert compiled.servos.default.tolist() == [0.2, 0.1, -0.2, -0.1]
    assert compiled.control_dt == 0.02


@pytest.mark.parametrize(
    ("old", "new", "order"),
    [
        ("time", "time", ["command", "action", "command", "rest"]),
        ("[0, 1]", "[1, 0]", ["command", "rest", "command", "action"]),
        ("time", "term", ["command", "command", "action", "rest"]),
    ],
)
def test_rl_sar_scales_then_clips_and_orders_its_history(model, old, new, order):
    robot = robots.load(sar_config(model, edited(SAR, old, new)), model=model)
    parts = {"command": [1, -0.5, 1.5], "action": [0.1, 0.2, -1.5, 0.25], "rest": [0] * 4}
    expected = [number for name in order for number in parts[name]]
    assert seen_after(robot, [9, 9, -9, 0.25]) == pytest.approx(expected)
    assert seen_after(robot).tolist().count(0) == 11  # the history starts empty


def test_rl_sars_wheels_take_speeds_and_hide_their_angles(model):
    """Its models may name a wheel otherwise than its configs, which its MuJoCo loop never sees."""
    text = edited(edited(SAR, "indices: []", "indices: [3]"), "30, 40]", "30, 0]")
    config = sar_config(model, edited(text, "[commands, actions]", "[commands, dof_pos]"))
    robot = robots.load(config, model=write(model, xml().replace("left_knee", "wheel")))
    assert robot.description.action.drive == {"wheel": "velocity"}
    assert robot.wiring.targets(np.ones((1, 4)))[0] == pytest.approx([0.45, 0.35, 0.3, 0.5])
    assert (seen_after(robot)[3:7] == 0).tolist() == [False, False, False, True]


def test_a_clip_for_each_action_bounds_the_env_and_survives_saving(model):
    robots.load(sar_config(model), model=model).save(model.parent / "saved.toml")
    space = robots.load(model.parent / "saved.toml").env().action_space
    assert space.low.tolist() == [-1, -2, -3, -4]
    assert space.high == pytest.approx([0.1, 0.2, 0.3, 0.4])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("wheel_indices: []", "wheel_indices: [3]", "rl_kp must be 0 for the wheel left_knee"),
        ("[commands, actions]", "[RoboMimic_Deploy/phase]", "Give the clip's file as `motion`"),
        ("wheel_indices: []", "smoothing: 1", "Unknown key 'smoothing'"),
        ("[0, 1]", "[0, 2]", "must count up from 0"),
        ("[2, 0, 3, 1]", "[2, 0, 3, 4]", "goes past the 4 joint_names"),
        ("[-1, -2, -3, -4]", "[-1]", "must be equally long"),
        ("[commands, actions]", "[commands, phase]", "Unknown observation 'phase'"),
        ("biped/mine:", "other: 1\nbiped/mine:", "must hold one table"),
    ],
)
def test_a_mistake_in_rl_sars_config_is_named(model, old, new, cause):
    assert cause in refusal(sar_config(model, edited(SAR, old, new)), model=model)


def test_rl_sar_needs_its_base_file_and_a_model(model):
    config = sar_config(model)
    assert "It names no model" in refusal(config)
    (model.parent / "biped" / "base.yaml").unlink()
    assert "base.yaml must be in a folder above it" in refusal(config, model=model)


def test_rl_sars_linear_velocity_reads_zero_as_it_does_on_the_robot(model):
    config = sar_config(model, edited(SAR, "[commands, actions]", "[lin_vel, actions]"))
    assert seen_after(robots.load(config, model=model), [1, 1, 1, 1])[:3].tolist() == [0, 0, 0]


def test_no_pydantic_that_we_allow_warns_of_rl_sars_model_name():
    assert rl_sar.Config.model_config["protected_namespaces"] == ()


@pytest.mark.parametrize(
    ("gyros", "site"),
    [
        ('<gyro name="other" site="imu"/><gyro name="imu_gyro" site="shin"/>', "shin"),
        ('<gyro name="other" site="imu"/><gyro name="imu_ang_vel" site="shin"/>', "shin"),
        ('<gyro site="shin"/>', "shin"),
        ('<gyro site="shin"/><gyro site="imu"/>', "imu"),
        ("", "imu"),
    ],
)
def test_deploy_code_reads_the_imu_where_the_model_has_it(model, gyros, site):
    knee = '<joint name="left_knee"'
    write(model, edited(xml(more=f"<sensor>{gyros}</sensor>"), knee, f'<site name="shin"/>{knee}'))
    assert lab(model).description.imu == site
    assert robots.load(sar_config(model), model=model).description.imu == site


def limbs(sides, parts):
    return [[f"{side}_{part}" for part in parts.split()] for side in sides.split()]


def machine(chains, prefix=""):
    """Its limbs are listed backwards, and its actuators by the alphabet."""
    spec = mujoco.MjSpec()
    for chain in reversed(chains):
        body = spec.worldbody
        for name in chain:
            body = body.add_body()
            body.add_geom(size=[0.1, 0, 0])
            body.add_joint(name=f"{prefix}{name}_joint")
    for name in sorted(joint.name for joint in spec.joints):
        spec.add_actuator(trntype=mujoco.mjtTrn.mjTRN_JOINT, target=name)
    return spec.compile()


ARM = "shoulder_pitch shoulder_roll shoulder_yaw elbow wrist_roll"
ARMS = limbs("left right", f"{ARM} wrist_pitch wrist_yaw")
G1_LEGS = limbs("left right", "hip_pitch hip_roll hip_yaw knee ankle_pitch ankle_roll")
G1 = [*G1_LEGS, ["waist_yaw", "waist_roll", "waist_pitch"], *ARMS]
G1_23 = [*G1_LEGS, ["waist_yaw"], *limbs("left right", ARM)]
G1_23_MOTORS = [*range(13), *range(15, 20), *range(22, 27)]
H1_2 = [*limbs("left right", "hip_yaw hip_pitch hip_roll knee ankle_pitch ankle_roll"), ["torso"]]


@pytest.mark.parametrize("prefix", ["", "robot/"])
@pytest.mark.parametrize(
    ("built", "motors", "driven"),
    [
        (G1, range(29), G1),
        ([*G1, ["left_hand_thumb_0"]], range(29), G1),
        (G1, G1_23_MOTORS, G1_23),
        (G1_23, G1_23_MOTORS, G1_23),
        (G1_23, range(23), G1_23),
        ([*H1_2, *ARMS], range(27), [*H1_2, *ARMS]),
    ],
)
def test_a_unitree_humanoids_motors_are_found_by_name(built, motors, driven, prefix):
    expected = [f"{prefix}{name}_joint" for limb in driven for name in limb]
    assert motor_joints(machine(built, prefix), motors) == expected


def test_another_robot_keeps_the_order_of_its_actuators_unless_mjlab_grouped_them():
    r1 = [*G1_LEGS, ["waist_roll", "waist_yaw"]]
    assert motor_joints(machine(r1), [0]) == ["left_ankle_pitch_joint"]
    assert motor_joints(machine(r1, "robot/"), [0]) == ["robot/waist_roll_joint"]
    dog = machine(limbs("FL FR RL RR", "hip thigh calf"), "robot/")
    assert motor_joints(dog, [0]) == ["robot/FR_hip_joint"]


def test_a_motor_that_the_model_lacks_is_refused():
    with pytest.raises(ValueError, match="motor 13, whose joint the model lacks"):
        motor_joints(machine(G1_23), range(29))


def doubling(form):
    return ", ".join(
        ["&a0 {x: 1}", *(f"&a{i + 1} " + form.replace("@", f"*a{i}") for i in range(40))]
    )


CHAIN = ", ".join(f"&a{i + 1} {'[' * 28}*a{i}{']' * 28}" for i in range(24))
ABSURD = {
    "aliases": ("heading: null", f"heading: [{doubling('[@, @]')}]", "20,000 values"),
    "merges": ("heading: null", f"heading: [{doubling('{<<: [@, @]}')}]", "20,000 values"),
    "a chain": ("step_dt: 0.02", f"x: !y [&a0 [], {CHAIN}]\nstep_dt: *a24", "nested too deeply"),
    "itself": ("0.02", "&a [*a]", "not valid YAML"),
    "nesting": ("0.02", "[" * 600 + "]" * 600, "32 levels"),
    "bytes": ("0.02", "0.02 #" + "x" * 250_000, "250,000 bytes"),
    "digits": ("0.02", "9" * 5000, "1,000 letters"),
    "a wrong tag": ("0.02", "!!bool x", "not valid YAML"),
    "a list as a key": ("step_dt", "[a]: 1\nstep_dt", "is not a name"),
    "many keys": ("step_dt", "".join(f"k{i}: 1\n" for i in range(900)) + "step_dt", "Valid:"),
    "a short period": ("0.02", "1.0e-12", "step_dt must be a number in [0.0001, 10] s"),
    "a long period": ("0.02", "1.0e+308", "step_dt must be a number in [0.0001, 10] s"),
    "a clock": ("period: 0.8", "period: 1.0e-320", "period must be a number in [0.001, 3600] s"),
    "a history": ("history_length: 2", "history_length: 1000000000", "less than or equal to 200"),
    "a slice": ("[null, null, null]", "[[1], null, null]", "a slice of whole numbers"),
    "an empty slice": ("[null, null, null]", "[9, null, null]", "holds none"),
}


@pytest.mark.parametrize("kind", ABSURD)
def test_an_absurd_config_is_refused_at_once_and_briefly(model, kind):
    old, new, cause = ABSURD[kind]
    path, start = write(model.parent / "d.yaml", edited(LAB + CLOCK, old, new)), time.process_time()
    message = refusal(path, model=model)
    assert time.process_time() - start < 2
    assert cause in message
    assert len(message) < 3000


def test_an_absurd_period_is_refused_in_every_format(model):
    huge = "9" * 400
    assert "control_decimation" in refusal(gym_config(model, edited(GYM, "n: 10", f"n: {huge}")))
    assert "simulation_dt" in refusal(gym_config(model, edited(GYM, "2e-3", "1e-320")))
    assert "control_dt" in refusal(sar_config(model, SAR + "  decimation: 9000"), model=model)
    policy = write_policy(model.parent / "policy.onnx", 11, 4, MJLAB)
    assert "control_dt" in refusal(policy, model=model, control_dt=1e308)
