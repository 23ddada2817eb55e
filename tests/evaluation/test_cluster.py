"""Sweeps and verdicts on a Dask cluster, whose workers have none of the user's files."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal
from typer.testing import CliRunner

import robust_gym
from robust_agents.cli.main import app
from robust_gym import Report, robots
from robust_gym.analysis.outputs import Journal
from robust_gym.evaluation.cluster import Cluster
from tests.experiments.test_workers import LOCAL
from tests.helpers import CARTPOLE, ROOT, balance, lean

pytestmark = pytest.mark.slow
OWN_ENV = """
import gymnasium as gym
from gymnasium.envs.classic_control import PendulumEnv

class Own(PendulumEnv):
    pass

def policy(observation):
    return -observation[1:2]

gym.register("Own-v0", "own_env:Own", max_episode_steps=5)
"""
SHORT = {"max_episode_steps": 30, "progress": False}


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=2, **LOCAL) as started:
        yield started


def test_an_envs_results_are_those_of_a_local_run(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ranges, asked = {"obs_bias": (0, 0.5)}, {"threshold": 30, "episodes": 200, **SHORT}
    for analyse in (
        lambda **more: robust_gym.certify(balance, CARTPOLE, ranges, **asked, **more),
        lambda **more: robust_gym.compare(balance, lean, CARTPOLE, ranges, **asked, **more),
    ):
        before = cluster.scheduler.n_tasks
        assert analyse(scheduler=cluster.scheduler_address).to_dict() == analyse().to_dict()
        assert cluster.scheduler.n_tasks > before
    line = f"sweep {CARTPOLE} tests.helpers:lean --grid obs_bias=0,1 --episodes 3 --threshold 5"
    here = CliRunner().invoke(app, line).stdout
    before = cluster.scheduler.n_tasks
    assert CliRunner().invoke(app, f"{line} --scheduler {cluster.scheduler_address}").stdout == here
    assert cluster.scheduler.n_tasks > before


def test_workers_need_no_copy_of_the_users_module(cluster, tmp_path, monkeypatch):
    (tmp_path / "own_env.py").write_text(OWN_ENV)
    monkeypatch.syspath_prepend(tmp_path)  # after the workers have started
    arguments = __import__("own_env").policy, "Own-v0", {"obs_bias": [0, 0.1]}
    try:
        there = robust_gym.sweep(*arguments, episodes=3, scheduler=cluster.scheduler_address)
        assert_frame_equal(there.episodes, robust_gym.sweep(*arguments, episodes=3).episodes)
    finally:
        del sys.modules["own_env"], sys.modules["gymnasium"].registry["Own-v0"]


def test_a_robots_audit_outlasts_a_killed_worker_and_needs_no_file(cluster, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "robust_gym/robots/quadruped", tmp_path / "robot")
    robot = robots.load(tmp_path / "robot" / "quadruped.toml")
    monkeypatch.setenv("MUJOCO_GL", "disable")
    arguments = robot.policy, robot, {"payload_kg": (0, 60), "latency_ms": (0, 50)}
    robust_gym.audit(*arguments, episodes=150, output=tmp_path / "here.html", **SHORT)
    with Client(cluster, set_as_default=False) as client:
        victims = [next(iter(client.run(os.getpid).values()))]
    spread = Cluster.map

    def with_a_death(*args):
        (tmp_path / "robot").rename(tmp_path / "hidden")
        for result in spread(*args):
            while victims:
                os.kill(victims.pop(), signal.SIGKILL)
            yield result
        (tmp_path / "hidden").rename(tmp_path / "robot")

    monkeypatch.setattr(Cluster, "map", with_a_death)
    there = {"output": tmp_path / "there.html", "scheduler": cluster.scheduler_address}
    robust_gym.audit(*arguments, episodes=150, **there, **SHORT)
    assert not victims
    assert json.loads((tmp_path / "there.json").read_text()) == json.loads(
        (tmp_path / "here.json").read_text()
    )


def test_a_lost_scheduler_keeps_what_was_finished(tmp_path, monkeypatch):
    def run(page, **more):
        ranges = {"obs_bias": (0, 0.5)}
        return robust_gym.audit(balance, CARTPOLE, ranges, 30, 200, tmp_path / page, **SHORT | more)

    with LocalCluster(n_workers=1, processes=False, protocol="tcp", **LOCAL) as own:
        address = own.scheduler_address

        def then_lose_it(*args, play=Journal.play):
            rows = play(*args)
            own.close()
            return rows

        with monkeypatch.context() as patch:
            patch.setattr(Journal, "play", then_lose_it)
            with pytest.raises(ConnectionError, match=f"Lost the scheduler at {address}"):
                run("a.html", scheduler=address)
    assert len(Report.load(Path(tmp_path, "a.html.unfinished")).episodes) == 16
    assert run("a.html").to_dict() == run("fresh.html").to_dict()
