"""A config held against its policy's metadata, and the wiring that a policy's own files give."""

import pytest

import robust_gym
from robust_gym import robots
from robust_gym.policies.files import load_policy
from robust_gym.robots.io.trainers import own_description
from tests.robots.biped import JOINTS, xml
from tests.robots.files import edited, refusal, write, write_policy
from tests.robots.test_vendors import GYM, MJLAB, SAR, gym_config, sar_config

METADATA = MJLAB | {
    "joint_stiffness": "10.000,20.000,30.000,40.179",
    "joint_damping": "1.257,2.000,3.000,4.000",
    "action_scale": "0.548,0.075,0.500,0.500",
    "observation_terms_scale": "1.000,1.000,2.000;2.000;0.250",
    "observation_terms_clip": "-inf;inf,-inf;inf,-3.000;3.000",
    "observation_terms_history_length": "2.000,2.000,2.000",
    "observation_terms_flatten_history_dim": "1.000,1.000,1.000",
}
INPUTS = 22
ANGLES = "  joint_pos_rel: {clip: [-100, 100], history_length: 2}\n"
ACTIONS = "  last_action: {history_length: 2}\n"
DEPLOY = f"""
joint_ids_map: [0, 1, 2, 3]
step_dt: 0.02
stiffness: [10, 20, 30, 40.2]
damping: [1.3, 2, 3, 4]
default_joint_pos: [0.1, -0.1, 0.2, -0.2]
actions:
  JointPositionAction:
    scale: [0.55, 0.07, 0.5, 0.5]
    offset: [0.1, -0.1, 0.2, -0.2]
observations:
{ANGLES}{ACTIONS}  velocity_commands: {{scale: [2, 2, 0.25], clip: [-3, 3], history_length: 2}}
"""
TOML = """version = 1
model = "biped.xml"
control_dt = 0.02
sim_dt = 0.005

[action]
scale = 0.5
default = [0.1, -0.1, 0.2, -0.2]
torque_limit = [5, 6, 7, 8]

[observation]
terms = ["joint_pos_rel", "last_action", "command"]
clip = { command = [-1, 1] }

[task]
seconds = 3
"""
AS_THE_MODEL = MJLAB | {"joint_stiffness": "40.000", "joint_damping": "1.000"}


@pytest.fixture
def model(tmp_path):
    return write(tmp_path / "biped.xml", xml())


@pytest.fixture
def toml(model):
    return write(model.with_name("robot.toml"), TOML)


@pytest.fixture
def like(toml):
    return robots.load(toml).compiled


def own_wiring(policy, like):
    return own_description(load_policy(policy), like)


def run_folder(model, text=DEPLOY, metadata=METADATA):
    policy = write_policy(model.parent / "exported" / "policy.onnx", INPUTS, 4, metadata)
    return write(model.parent / "params" / "deploy.yaml", text), policy


def test_a_config_may_round_what_the_metadata_states(model):
    config, _ = run_folder(model)
    assert robots.load(config, model=model).description.action.scale == (0.55, 0.07, 0.5, 0.5)


@pytest.mark.parametrize(
    ("old", "new", "what", "in_config", "in_metadata"),
    [
        ("[0, 1, 2, 3]", "[2, 1, 0, 3]", "joint 0 of the action", "right_hip", "left_hip"),
        ("[10, 20,", "[10, 21,", "kp at left_knee", "21", "20"),
        ("[1.3,", "[1.2,", "kd at left_hip", "1.2", "1.257"),
        ("pos: [0.1,", "pos: [0.11,", "the default pose at left_hip", "0.11", "0.1"),
        ("[0.55,", "[0.5,", "the action's scale at left_hip", "0.5", "0.548"),
        ("offset: [0.1,", "offset: [0,", "the action's offset at left_hip", "0", "0.1"),
        ("2, 0.25]", "2, 2]", "the scale of command", "2", "[2, 2, 0.25]"),
        ("[-3, 3]", "null", "the clip of command", "[-inf, inf]", "[-3, 3]"),
        ("{history_length: 2}", "{history_length: 3}", "the history of last_action", "3", "2"),
        (
            ANGLES,
            f"  use_gym_history: true\n{ANGLES}",
            "history",
            "grouped by step",
            "grouped by term",
        ),
        (
            ANGLES,
            f"  scale_first: true\n{ANGLES}",
            *("command", "scaled and then clipped", "clipped and then scaled"),
        ),
        (
            "{clip: [-100, 100],",
            "{params: {asset_cfg: {joint_ids: [1, 0, 2, 3]}},",
            *("joint 0 of joint_pos_rel", "left_knee", "left_hip"),
        ),
        (
            ANGLES + ACTIONS,
            ACTIONS + ANGLES,
            *("terms", "[last_action, joint_pos_rel, command]", "[joint_pos, actions, command]"),
        ),
        (ACTIONS, "", "terms", "[joint_pos_rel, command]", "[joint_pos, actions, command]"),
    ],
)
def test_a_disagreement_is_refused_with_both_values(model, old, new, what, in_config, in_metadata):
    config, _ = run_folder(model, edited(DEPLOY, old, new))
    expected = f"{what} is {in_config} in the config, and {in_metadata} in the metadata"
    assert expected in refusal(config, model=model)


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        ({"joint_stiffness": "35.000"}, "kp at left_hip is 40 in the config, and 35"),
        ({"joint_damping": "0.000"}, "kd at left_hip is 1 in the config, and 0"),
        ({"joint_names": "a,b,c,d"}, "is left_hip in the config, and a"),
        ({"joint_names": ",".join(JOINTS[:3])}, "is right_knee in the config, and absent"),
        ({"observation_names": "actions,phase,joint_pos,command"}, "the list of terms"),
        ({"action_scale": "0.5,0.5"}, "action_scale has 2 numbers, for 4 joints"),
    ],
)
def test_our_own_file_is_held_to_the_metadata_too(toml, stated, cause):
    policy = write_policy(toml.with_name("p.onnx"), 11, 4, AS_THE_MODEL | stated)
    assert cause in refusal(toml, policy=policy)


@pytest.mark.parametrize(
    "metadata",
    [
        AS_THE_MODEL,
        AS_THE_MODEL | {"joint_damping": "-0.000", "joint_stiffness": "1.000"},
        AS_THE_MODEL | {"joint_damping": "-0.000", "joint_stiffness": "0.400"},
        AS_THE_MODEL | {"observation_names": "joint_pos,my_own_name,command", "author": "me"},
        {"joint_names": "['another', 'exporter']"},
    ],
)
def test_what_the_metadata_does_not_state_is_left_to_the_config(toml, like, metadata):
    policy = write_policy(toml.with_name("p.onnx"), 11, 4, metadata)
    assert robots.load(toml, policy=policy).description.observation == like.description.observation
    assert own_wiring(policy, like) is None


def test_metadata_that_differs_wires_its_policy_on_the_same_machine(toml, like):
    stated = MJLAB | {"joint_names": ",".join(reversed(JOINTS))}
    policy = write_policy(toml.with_name("p.onnx"), 11, 4, stated)
    own = own_wiring(policy, like)
    assert (own.policy, own.joints, own.action.kp) == (policy, JOINTS[::-1], (10, 20, 30, 40))
    assert (own.model, own.task, own.control_dt, own.sim_dt) == (
        like.description.model,
        like.description.task,
        0.02,
        0.005,
    )
    assert own.action.torque_limit == (8, 7, 6, 5)


def test_a_run_folder_wires_only_the_policy_that_it_exported(model, like):
    _, policy = run_folder(model, edited(DEPLOY, "0.02", "0.01"), metadata={})
    own = own_wiring(policy, like)
    assert (own.policy, own.control_dt, own.task) == (policy, 0.01, like.description.task)
    assert own.observation.history == 2
    assert own_wiring(write_policy(policy.with_name("other.onnx"), 11, 4), like) is None


def test_a_run_folder_that_contradicts_its_policy_is_refused(model, like):
    _, policy = run_folder(model, edited(DEPLOY, "[10, 20,", "[10, 25,"))
    with pytest.raises(ValueError, match=r"deploy\.yaml.* 25 in the config, and 20"):
        own_wiring(policy, like)


def test_rl_sars_config_wires_only_the_policy_that_it_names(model, like):
    config = sar_config(model, edited(SAR, "[10, 20, 30, 40]", "[11, 20, 30, 40]"))
    assert own_wiring(config.with_name("net.onnx"), like).action.kp[0] == 11
    assert own_wiring(write_policy(config.with_name("other.onnx"), 14, 4), like) is None


def test_rl_gyms_checkout_wires_only_the_policy_that_one_config_names(model, like):
    config, policy = gym_config(model), model.parent / "logs" / "net.onnx"
    assert own_wiring(policy, like).observation.terms[-1] == "clock"
    assert own_wiring(write_policy(policy.with_name("other.onnx"), 23, 4), like) is None
    write(config.with_name("twin.yaml"), GYM)
    with pytest.raises(ValueError, match="both wire"):
        own_wiring(policy, like)


def test_in_one_sweep_each_policy_is_wired_as_its_own_files_say(toml):
    def returns(policy, robot):
        found = robust_gym.sweep(policy, robot, worlds=[{}], episodes=1, max_episode_steps=20)
        return found.episodes["episode_return"].tolist()

    old = write_policy(toml.with_name("old.onnx"), 11, 4)
    new = write_policy(toml.with_name("new.onnx"), 11, 4, MJLAB)
    robot = robots.load(toml, policy=old)
    own = robot.wired_for(load_policy(new))
    assert own.description.action.kp == (10, 20, 30, 40)
    both = returns({"old": old, "new": new}, robot)
    assert both == returns(old, robot) + returns(new, own)
    assert both[0] != both[1]
