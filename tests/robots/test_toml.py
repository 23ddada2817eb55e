"""Our own file for a robot: reading it, refusing it and writing it."""

import gc
import pickle
import shutil

import numpy as np
import pytest

from robust_agents.experiments.spec import read_experiment
from robust_gym import load_ranges, robots
from robust_gym.robots import loading
from tests.helpers import ROOT, python
from tests.robots.biped import started
from tests.robots.files import edited, refusal, write, write_policy

FIXTURE = ROOT / "tests" / "fixtures" / "robot-1"
SHORT = """version = 1
model = "hopper.xml"
control_dt = 0.02
keyframe = "crouch"

[action]
scale = 0.5
kp = 30.0
kd = 1.0

[observation]
terms = ["projected_gravity", "joint_pos_rel"]
"""


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "my röbot")


def test_a_file_of_version_1_keeps_its_meaning():
    robot = robots.load(FIXTURE / "hopper.toml")
    assert (robot.name, robot.compiled.joints, robot.compiled.substeps) == (
        "hopper",
        ("knee", "hip"),
        5,
    )
    assert robot.compiled.servos.kp.tolist() == [30, 40]
    assert robot.wiring.targets(np.array([[2.0, 2.0]])).tolist() == [[0.4, 0.6]]
    seen = started(robot, {"command_x": 0.5, "command_y": 0, "command_yaw": 1}).observations()[0]
    assert seen[3:] == pytest.approx([1, 0, 0.25, 1, 0, 3, 6, 0, 0, 0], abs=1e-6)


def test_a_saved_robot_is_the_same_and_moves_with_its_folder(folder, tmp_path):
    robot = robots.load(folder / "hopper.toml", policy=write_policy(folder / "net.onnx", 13, 2))
    robot.save(folder / "saved" / "copy.toml")
    assert robots.load(folder / "saved" / "copy.toml").description == robot.description
    moved = folder.rename(tmp_path / "moved")
    assert robots.load(moved / "saved" / "copy.toml").policy.path == moved / "net.onnx"


def test_saving_leaves_out_defaults_and_keeps_an_existing_file(folder):
    robot = robots.load(write(folder / "long.toml", SHORT + 'history = 1\nlayout = "term"\n'))
    with pytest.raises(FileExistsError):
        robot.save(folder / "long.toml")
    assert "history" in (folder / "long.toml").read_text()
    robot.save(folder / "long.toml", overwrite=True)
    assert (folder / "long.toml").read_text() == SHORT
    with pytest.raises(ValueError, match=r"must end in \.toml"):
        robot.save(folder / "hopper.xml", overwrite=True)


def test_a_file_as_windows_saves_it(folder):
    text = edited(SHORT, '"hopper.xml"', r"'..\hopper.xml'").replace("\n", "\r\n")
    path = write(folder / "configs" / "ROBOT.TOML", "\ufeff" + text)
    assert robots.load(path).description.model == folder / "hopper.xml"


def test_arguments_replace_keys_and_are_relative_to_the_working_folder(folder, monkeypatch):
    path = write(folder / "deep" / "r.toml", edited(SHORT, 'model = "hopper.xml"\n', ""))
    monkeypatch.chdir(folder)
    robot = robots.load(path, model="hopper.xml", control_dt=0.04)
    assert (robot.description.model, robot.compiled.substeps) == (folder / "hopper.xml", 20)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version = 1", "", "version = 1"),
        ("version = 1", "version = 2", "Upgrade robust-gym"),
        ("control_dt", "controldt", "Unknown key 'controldt'. Did you mean 'control_dt'?"),
        ("kp =", "kps =", "Unknown action key 'kps'. Did you mean 'kp'?"),
        ("terms", "clock = { perod = 1 }\nterms", "clock key 'perod'. Did you mean 'period'?"),
        ("scale = 0.5", "", "The key action.scale is missing"),
        ("scale = 0.5", 'scale = "0.5"', "action.scale must be a number, got '0.5'"),
        ("scale = 0.5", "scale = [0.5, true]", "action.scale[1] must be a number, got True"),
        ("scale = 0.5", "scale = nan", "action.scale must be a finite number"),
        ("scale = 0.5", "scale = 0,5", "line 7"),
        ("scale = 0.5", "scale = [1, 2, 3]", "action.scale has 3 numbers"),
        ("kp = 30.0", "kp = [30, -1]", "action.kp[1] must be greater than or equal to 0"),
        ("kp = 30.0", "clip = [1, -1]", "action.clip must be two numbers, low then high"),
        ("kp = 30.0", "clip = [1]", "action.clip has too few items"),
        ("kp = 30.0", "clip = 5", "action.clip must be a list, got 5"),
        ("kp = 30.0", "target_clip = [nan, 1]", "low then high"),
        ("terms", "history = 0\nterms", "observation.history must be greater than or equal to 1"),
        ("terms", 'layout = "time"\nterms', "observation.layout must be 'term' or 'step'"),
        ("joint_pos_rel", "joint_pos_rl", "term 'joint_pos_rl'. Did you mean 'joint_pos_rel'?"),
        ("joint_pos_rel", "nowhere:scan", "Cannot import 'nowhere:scan'"),
        ("[action]", 'joints = ["hip", "kne"]\n[action]', "'kne'. Did you mean 'knee'?"),
        ("0.02", "0.025", "control_dt, 0.025 s, must be a whole multiple of sim_dt, 0.002 s"),
        ("0.02", "1e308", "control_dt must be a number in [0.0001, 10] s, got 1e+308"),
        ("0.02", "0.02\nsim_dt = 1e-320", "sim_dt must be a number in [1e-06, 0.1] s"),
        ("terms", "clock = { period = 1e-320 }\nterms", "period must be a number in [0.001, 3600]"),
        ("kp = 30.0", "kp = 1e308", "action.kp must be a number in [-1e+12, 1e+12]"),
        pytest.param("0.02", "[" * 900 + "]" * 900, "nested too deeply", id="lists"),
        pytest.param("kp", "a." * 50_000 + "a", "limit of 32 parts", id="a dotted key"),
        pytest.param("0.02", "0.02 #" + "x" * 250_000, "250,000 bytes", id="bytes"),
        pytest.param('["proj', "[" + '"command",' * 200 + '"proj', "too many items", id="terms"),
        ("hopper.xml", "~nobody of ours/hopper.xml", "There is no model file"),
        ('"hopper.xml"', "3", "model must be the name of a file"),
        ("hopper.xml", "gone.xml", "There is no model file"),
        ("[action]", 'policy = "gone.onnx"\n[action]', "There is no policy file"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(folder, old, new, cause):
    assert cause in refusal(write(folder / "r.toml", edited(SHORT, old, new)))


@pytest.mark.parametrize("read", [load_ranges, read_experiment])
def test_our_other_toml_files_refuse_absurd_nesting_too(read, tmp_path):
    gc.collect()  # or other tests' finalisers may run at the bottom of the stack
    with pytest.raises(ValueError, match=r"deep\.toml.*nested too deeply"):
        read(write(tmp_path / "deep.toml", "a = " + "[" * 900 + "]" * 900))


def test_a_file_that_describes_no_robot_is_refused(folder):
    assert "There is no file" in refusal(folder / "gone.toml")
    assert "as `model`" in refusal(folder / "hopper.xml")
    assert "TOML" in refusal(write_policy(folder / "net.onnx", 5, 2))


@pytest.mark.parametrize(("sizes", "named"), [((7, 2), ("7", "5")), ((5, 9), ("9", "2"))])
def test_a_policy_of_another_size_is_refused_with_the_widths(folder, sizes, named):
    message = refusal(
        write(folder / "r.toml", SHORT), policy=write_policy(folder / "n.onnx", *sizes)
    )
    sizes_part, _, widths = message.partition("Its terms are")
    assert all(size in sizes_part for size in named)
    assert "projected_gravity 3, joint_pos_rel 2" in widths


@pytest.mark.parametrize(("inputs", "is_a_history"), [(15, True), (16, False)])
def test_a_multiple_of_the_observations_size_suggests_a_history(folder, inputs, is_a_history):
    policy = write_policy(folder / "n.onnx", inputs, 2)
    message = refusal(write(folder / "r.toml", SHORT), policy=policy)
    assert ("would fit a history of 3" in message) == is_a_history


def test_missing_weights_are_named(folder):
    outside = {"save_as_external_data": True, "location": "n.onnx.data", "size_threshold": 0}
    policy = write_policy(folder / "n.onnx", 5, 2, **outside)
    (folder / "n.onnx.data").unlink()
    assert "n.onnx.data" in refusal(write(folder / "r.toml", SHORT), policy=policy)


def test_a_robot_without_a_policy_says_how_to_give_one():
    with pytest.raises(ValueError, match=r"has no policy.*`policy`"):
        robots.load(FIXTURE / "hopper.toml").policy  # noqa: B018


def test_the_quadruped_loads_before_it_is_trained(tmp_path, monkeypatch):
    own = loading.BUILT_IN["quadruped"]
    shutil.copytree(own.parent, tmp_path / "q", ignore=shutil.ignore_patterns("*.onnx"))
    monkeypatch.setitem(loading.BUILT_IN, "quadruped", tmp_path / "q" / own.name)
    assert len(robots.load("quadruped").compiled.joints) == 12
    assert "Its terms" in refusal("quadruped", policy=write_policy(tmp_path / "n.onnx", 3, 12))


def test_each_robot_finds_the_module_beside_its_own_file(tmp_path):
    loaded = []
    for number in (1, 2):
        folder = shutil.copytree(FIXTURE, tmp_path / str(number))
        write(folder / "scans.py", f"def height(model, data):\n    return [{number}]\n")
        path = write(folder / "r.toml", edited(SHORT, "joint_pos_rel", "scans:height"))
        loaded.append(robots.load(path))
    loaded[0].save(tmp_path / "elsewhere.toml")
    loaded += [robots.load(tmp_path / "elsewhere.toml"), pickle.loads(pickle.dumps(loaded[1]))]
    assert [started(robot).observations()[0, -1] for robot in loaded] == [1, 2, 1, 2]


def test_with_an_old_mujoco_the_import_says_what_to_install():
    code = """
import sys
sys.modules["mujoco.batch"] = None
try:
    import robust_gym.robots
except ImportError as error:
    print(error)
"""
    assert 'pip install "robust-gym[robots]"' in python("-c", code).stdout
