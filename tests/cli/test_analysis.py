import json

import pytest
from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from typer.testing import CliRunner

from robust_agents.cli.main import app

SHORT = "CartPole-v1 tests.helpers:balance --max-episode-steps 20"


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


@pytest.mark.parametrize(("most", "status"), [(0.01, 0), (1, 3)])
def test_certify_gates_a_release(most, status):
    done = run(f"certify {SHORT} --range action_noise=0,{most} --threshold 20 --no-shrink --json")
    assert done.exit_code == status
    assert json.loads(done.stdout)["passed"] == (status == 0)


def test_find_failure_takes_another_metric():
    options = "--metric terminated --lower-is-better --threshold 0.2 --worlds 30"
    done = run(f"find-failure {SHORT} --range action_noise=0,1 {options} --json")
    assert json.loads(done.stdout)["params"]["action_noise"] > 0.3


def test_a_range_without_ends_is_the_usual_one():
    done = run(f"sensitivity {SHORT} --range *_delay --worlds 64")
    assert "action_delay" in done.stdout
    assert "obs_delay" in done.stdout
    assert "action_noise" not in done.stdout


def test_audit_saves_its_page(tmp_path):
    page = tmp_path / "page.html"
    done = run(
        f"audit {SHORT} --range force_scale=0.9,1 --threshold 5 --episodes 300 --output {page}"
    )
    assert "PASS" in done.stdout
    assert "tests.helpers:balance" in page.read_text()


def test_a_zip_is_not_certified_without_its_statistics(tmp_path):
    envs = VecNormalize(make_vec_env("Pendulum-v1"))
    A2C("MlpPolicy", envs, seed=0).learn(5).save(path := tmp_path / "model.zip")
    command = ["certify", "Pendulum-v1", str(path), "--require", "episode_return >= -5000"]
    command += ["--range", "mass_scale", "--no-shrink", "--max-episode-steps", "2"]
    refused = CliRunner().invoke(app, command)
    assert "trained behind VecNormalize" in str(refused.exception)
    assert CliRunner().invoke(app, [*command, "--vec-normalize", "none"]).exit_code == 0
