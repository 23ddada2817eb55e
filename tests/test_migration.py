"""The folders that earlier releases left. Each fixture was written by a release's own code."""

import functools
import operator
import re
import shutil
from itertools import chain
from pathlib import Path

import mujoco
import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from stable_baselines3 import A2C

import robust_gym
from robust_agents import Policy, RobustEvalCallback, run_experiment
from robust_agents.cli.main import app
from robust_gym import Report
from robust_gym.core.run_folder import run_folder
from tests.accidents import contents
from tests.experiments.cases import models
from tests.helpers import CARTPOLE, FIXTURES

POLICY, OTHER = functools.partial(operator.and_, 3), functools.partial(operator.pow, 1)
LAKE = "FrozenLake-v1", {"action_noise": (0, 1)}
SHORT = {"max_episode_steps": 10, "progress": False}
HARDEN = (
    "harden DQN RobustFrozenLake-v0 --range action_noise --steps 8 --seeds 1 --worlds 2 "
    "--set policy_kwargs={'net_arch':[]} --output ."
)


@pytest.fixture
def enter(tmp_path, monkeypatch):
    return lambda name: monkeypatch.chdir(shutil.copytree(FIXTURES / name, tmp_path / name))


def command(line):
    app(line.split(), standalone_mode=False)


def audit(output="audit.html", policy=POLICY):
    return robust_gym.audit({"p": policy}, *LAKE, 0.5, 100, output, **SHORT)


def compare(output="compare.html", policy=POLICY):
    terms = {"require": "terminated == 0", "episodes": 40, "output": output}
    return robust_gym.compare(policy, OTHER, *LAKE, **terms, **SHORT)


@pytest.mark.parametrize(
    ("fixture", "run"),
    [
        ("unfinished-audit-2", audit),
        ("unfinished-audit-3", audit),
        ("unfinished-comparison-3", compare),
    ],
)
def test_an_analysis_with_a_fixed_budget_cannot_resume_but_opens_whole(fixture, run, enter):
    enter(fixture)
    before, (home,) = contents(hidden=True), Path().glob("*.unfinished")
    with pytest.raises(FileExistsError, match=r"cannot resume. Report.load\('"):
        run()
    assert contents(hidden=True) == before
    parts = [*home.glob("batches/*"), *home.glob("unfinished-sweep/[0-9]*")]
    stored = [re.findall(r'"episode_return": *([-\d.]+)', part.read_text()) for part in parts]
    report = robust_gym.Report.load(home)
    assert sorted(report.episodes["episode_return"]) == sorted(map(float, chain(*stored)))
    assert str(report)


def test_an_unfinished_audit_may_replace_only_the_page_that_it_was_told_to(enter):
    enter("unfinished-audit-3")
    Path("audit.html").write_text("mine")
    with pytest.raises(FileExistsError, match=r"audit\.html exists"):
        audit()


def test_a_robots_unfinished_runs_are_refused_with_the_cause_and_kept(enter):
    def stand(observation):
        return np.zeros(12)

    enter("unfinished-robot-3")
    robot, before = robust_gym.robots.load("quadruped"), contents(hidden=True)
    shifts, cause = {"payload_kg": [0, 1]}, "earlier release.*a robot's episodes have changed"
    with pytest.raises(FileExistsError, match=cause):
        robust_gym.sweep({"p": stand}, robot, shifts, episodes=1, output="sweep", **SHORT)
    with pytest.raises(FileExistsError, match=r"earlier release.*cannot resume"):
        robust_gym.compare(stand, stand, robot, shifts, episodes=4, output="compare.html", **SHORT)
    assert contents(hidden=True) == before


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*earlier release's defaults")
@pytest.mark.parametrize(
    ("fixture", "line"),
    [
        ("extras-2", "run e.toml --output ."),
        ("extras-3", "run e.toml --output ."),
        ("hardened-3", HARDEN),
    ],
)
def test_a_command_reruns_in_its_folder_without_training(fixture, line, enter):
    enter(fixture)
    trained, rows = models(Path()), Report.load(".").episodes
    command(line)
    assert models(Path()) == trained
    assert_frame_equal(Report.load(".").episodes, rows)


@pytest.mark.filterwarnings("ignore:.*earlier release's defaults")
def test_pictures_from_before_any_manifest_are_copied_before_they_can_be_replaced(enter):
    enter("extras-2")
    Path("robustness.png").write_text("mine")
    run_experiment("e.toml", ".")
    assert Path("earlier-release/robustness.png").read_text() == "mine"


def test_another_experiment_does_not_take_hardens_folder(enter):
    enter("hardened-3")
    with pytest.raises(FileExistsError, match=r"experiment\.json"):
        run_experiment(FIXTURES / "extras-3" / "e.toml", ".")


@pytest.mark.parametrize("name", ["robustness.png", "table.tex"])
def test_a_file_that_differs_from_a_format_1_manifest_is_the_users(name, enter):
    enter("extras-3")
    Path(name).write_text("mine")
    with pytest.raises(FileExistsError, match=name):
        command("run e.toml --output .")


def test_a_format_1_manifest_opens_by_itself(enter):
    enter("ledger-1")
    with run_folder(".", "experiment") as folder:
        assert list(folder.earlier()) == ["table.tex"]


def test_the_callbacks_files_open_and_stay_its_own(enter):
    enter("best-model-3")
    observation = np.float32([0, 0, 0.1, 0])
    action = Policy.load("best_model.zip").predict(observation, deterministic=True)[0]
    assert robust_gym.load_policy("exported.onnx").predict(observation)[0] == action
    callback = RobustEvalCallback(CARTPOLE, {"force_scale": [1]}, 5, 1, ".")
    A2C("MlpPolicy", CARTPOLE).learn(5, callback)
    assert list(contents()) == ["best_model.zip", "exported.onnx"]  # without the old statistics


def test_a_calibrations_files_open(enter):
    enter("calibration-folder-1")
    fitted = robust_gym.load_ranges("ranges.toml")["joint_friction_nm:elbow"].nominal
    model = mujoco.MjModel.from_xml_path("fitted.xml")
    assert model.joint("elbow").frictionloss[0] == pytest.approx(fitted, rel=1e-4)
