"""A robot at the command line, and in experiments."""

import json
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal
from PIL import Image

import robust_gym
from robust_agents import Policy, run_experiment
from robust_agents.cli.subjects import Loader, RobotFiles
from robust_agents.experiments.building import env_factory
from robust_gym import Report, robots
from robust_gym.analysis.methods import failing_episode
from robust_gym.robots.render.camera import Camera
from robust_gym.robots.tasks.velocity.task import Velocity
from tests.cli.test_commands import run  # noqa: F401
from tests.experiments.test_workers import LOCAL
from tests.helpers import CARTPOLE, ROOT, python

# ruff: noqa: F811

SHORT = "--max-episode-steps 60"
SWEEP = f"--grid torque_scale=1,0 --episodes 2 {SHORT}"
GRID = {"torque_scale": [1, 0]}


def stand(observation):
    return np.zeros(12)


@pytest.fixture
def folder(tmp_path):
    """With a copy of the quadruped's files, whose description is `dog.toml`."""
    copy = Path(shutil.copytree(ROOT / "robust_gym/robots/quadruped", tmp_path / "files"))
    next(copy.glob("*.toml")).rename(copy / "dog.toml")
    return copy


def rows_of(policy=None):
    robot = robots.load("quadruped")
    options = {"episodes": 2, "max_episode_steps": 60, "progress": False}
    report = robust_gym.sweep(policy or robot.policy, robot, GRID, **options)
    return report.episodes.drop(columns="policy")


def saved_rows():
    return Report.load("out").episodes.drop(columns="policy")


@pytest.fixture
def _no_plots(monkeypatch):
    monkeypatch.setattr(Report, "plot", lambda *_, **__: None)


@pytest.mark.usefixtures("_no_plots", "folder")
@pytest.mark.parametrize("robot", ["quadruped", "RobustQuadruped-v0", "files/dog.toml"])
def test_a_robot_plays_its_own_policy_against_its_own_requirement(run, robot):
    output = run(f"sweep {robot} {SWEEP} --output out")
    assert "most episodes break fell == 0 or ahead_miss <= 1 or" in output
    assert output.split()[-7:] == ["torque_scale", "down", "1", "0", "fell", "==", "0"]
    assert_frame_equal(saved_rows(), rows_of())


@pytest.mark.usefixtures("_no_plots")
@pytest.mark.slow
def test_files_on_the_command_line_take_the_place_of_the_descriptions(run, folder):
    (folder / "model.xml").rename("body.xml")
    (folder / "policy.onnx").rename("brain.onnx")
    assert "model.xml" in run(f"sweep files/dog.toml brain.onnx {SWEEP}", fails=True)
    run(f"sweep files/dog.toml brain.onnx --model body.xml {SWEEP} --output out")
    assert_frame_equal(saved_rows(), rows_of())
    run(f"sweep quadruped {__name__}:stand {SWEEP} --output out --overwrite")
    assert_frame_equal(saved_rows(), rows_of(stand))


def test_a_robot_gets_every_core_by_default():
    robot = RobotFiles(control_dt=0.04).open("quadruped", [], Loader())
    env = RobotFiles().open(CARTPOLE, ["tests.helpers:lean"], Loader())
    assert [robot.n_jobs(None), robot.n_jobs(1), env.n_jobs(None), env.n_jobs(2)] == [-1, 1, 1, 2]
    assert robot.env.description.control_dt == 0.04


@pytest.mark.slow
def test_the_analyses_take_a_robot(run):
    def found(line, fails=False):
        return run(f"{line} quadruped --max-episode-steps 30 --json", fails)

    ranges = "--range torque_scale=0,1 --range imu_roll_deg=0,0.1"
    assert "torque_scale" in found(f"sensitivity {ranges} --worlds 64")
    failure = json.loads(found(f"find-failure {ranges} --worlds 40 --episodes 2"))
    assert failure["found"]
    assert failure["params"]["torque_scale"] < 0.5
    assert set(failure["broken"]) <= {"fell == 0", *Velocity.requirements}
    certify = "certify --failure-rate 0.3 --no-shrink --require 'fell == 0' --range"
    assert json.loads(found(f"{certify} payload_kg=0,0.1"))["passed"]
    assert found(f"{certify} imu_pitch_deg=0,0", fails=True).startswith("3")


def test_envs_lists_units_and_usual_ranges(run):
    lines = [line.split() for line in run("envs quadruped --parts").splitlines()]
    assert ["latency_ms", "ms", "0", "0", "to", "30"] in lines
    assert ["command_x", "m/s", "drawn", "-0.5", "to", "1"] in lines
    assert [f"torque_scale:{robots.load('quadruped').compiled.joints[0]}"] in lines


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"audit {CARTPOLE}", "Name a policy"),
        (f"audit {CARTPOLE} tests.helpers:lean --model a.xml", "are for robots"),
        (f"envs {CARTPOLE} --control-dt 0.02", "are for robots"),
        ("audit absent.toml", "absent.toml"),
        ("audit quadruped absent.onnx", "absent.onnx"),
        ("audit quadruped --n-stack 2", "for zips alone"),
        ("audit quadruped --range obs_noise=0,1", "obs_noise"),
        ("audit files/model.xml files/policy.onnx", "with --model"),
    ],
)
@pytest.mark.usefixtures("folder")
def test_a_mistake_is_one_line(run, line, message):
    (error,) = run(line, fails=True).splitlines()
    assert message in error


@pytest.mark.slow
def test_a_verdict_names_the_files_and_the_commands_that_it_covers(run, monkeypatch):
    monkeypatch.setattr(failing_episode, "_with_film", lambda unfilmed, *_: unfilmed)
    terms = '--range command_x=0,2 --require "fell == 0" --max-episode-steps 5 --episodes 400'
    scope = (
        "Each episode lasts 0.1 s in model.xml, with commands of 0 to 2 m/s ahead, "
        "-0.3 to 0.3 m/s to the left and -0.5 to 0.5 rad/s."
    )
    twice = [robots.load("quadruped").description.policy] * 2
    for line in "audit quadruped", "certify quadruped", "compare quadruped {} {}".format(*twice):
        assert scope in " ".join(run(f"{line} {terms}").split())
    assert "Audit of policy.onnx on quadruped" in Path("audit.html").read_text()


@pytest.mark.slow
def test_the_demo_writes_its_page(run):
    (line,) = re.findall(r"/robust-gym ((?:.+\\\n)*.+)", (ROOT / "Makefile").read_text())
    run(line.replace("\\\n", " ") + " --max-episode-steps 5")
    assert "payload_kg" in Path("audit.html").read_text()


@pytest.mark.slow
def test_an_onnx_policy_needs_no_torch(tmp_path):
    line = f"-X importtime -m robust_agents.cli sweep quadruped {SWEEP}"
    assert "torch" not in python(*line.split(), cwd=tmp_path).stderr.split()


@pytest.mark.slow
def test_record_takes_a_robot(run):
    try:
        Camera(robots.load("quadruped").description, is_floating=True).close()
    except OSError as error:
        pytest.skip(str(error))
    run("record quadruped --shift torque_scale=0 --steps 10")
    assert Image.open("policy.gif").n_frames > 1


@pytest.mark.slow
def test_train_takes_a_robot(run):
    run("train A2C quadruped --steps 10 --param friction=0.5 --randomize payload_kg=0,1")
    assert Policy.load("model.zip").model.action_space.shape == (12,)
    assert "first_fail" in run(f"sweep quadruped model.zip {SWEEP}")


def experiment(env, **more):
    sweep = {"grid": {"payload_kg": [0, 2]}, "episodes": 2, "max_episode_steps": 20}
    agents = {"a2c": {"agent": "A2C", "randomize": ["latency_ms"]}}
    return {"env": env, "total_timesteps": 10, "agents": agents, "sweep": sweep, **more}


def test_a_worker_finds_a_robots_files_from_any_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)
    sent = pickle.dumps(env_factory("dog.toml", {"payload_kg": 2}))
    monkeypatch.chdir(folder.parent)
    assert robust_gym.get_params(pickle.loads(sent)())["payload_kg"] == 2


@pytest.mark.slow
def test_an_experiment_resumes_and_its_params_are_its_nominal_world(folder, tmp_path):
    plan = experiment(str(folder / "dog.toml"))
    first = run_experiment(plan, tmp_path / "out")
    assert first.episodes["tracking_error"].notna().all()
    assert "requirement" in first.breaking_point()
    assert_frame_equal(run_experiment(plan, tmp_path / "out").episodes, first.episodes)
    laden = run_experiment(plan | {"params": {"payload_kg": 2}}, tmp_path / "laden")
    assert laden.settings["nominal"] == {"payload_kg": 2}

    description = folder / "dog.toml"
    description.write_text(description.read_text().replace("scale = 0.25\n", "scale = 0.5\n"))
    with pytest.raises(ValueError, match="has changed"):
        run_experiment(plan, tmp_path / "out")


@pytest.mark.slow
def test_rows_are_the_same_on_a_cluster(tmp_path):
    plan, robot = experiment("quadruped"), robots.load("quadruped")
    options = {"episodes": 2, "max_episode_steps": 60, "progress": False}
    with LocalCluster(n_workers=1, threads_per_worker=1, **LOCAL) as cluster:
        there = run_experiment(plan, tmp_path / "dask", scheduler=cluster.scheduler_address)
        with Client(cluster) as client:
            swept = client.submit(robust_gym.sweep, robot.policy, robot, GRID, **options).result()
    assert_frame_equal(there.episodes, run_experiment(plan, tmp_path / "here").episodes)
    assert_frame_equal(swept.episodes.drop(columns="policy"), rows_of())
