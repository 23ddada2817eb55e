"""A command replaces its own files, and no others."""

from pathlib import Path

import pytest

from robust_agents import harden, run_experiment
from robust_agents.cli.main import app
from robust_gym import Report
from tests.experiments.cases import models, tiny
from tests.helpers import CARTPOLE

TOML = """
total_timesteps = 8
tasks.pole = { env = "RobustCartPole-v0", grid = { length_scale = [1, 2] } }
agents.a.agent = "DQN"
sweep = { episodes = 2, every = 4 }
"""
RUN = "run e.toml --output out"
HARDEN = f"harden DQN {CARTPOLE} --range length_scale --steps 8 --seeds 1 --worlds 2 --output out"
SHARED = ["experiment.json", "episodes.csv", "report.json"]
EXTRAS = {RUN: ["robustness.png", "learning.png", "table.tex"], HARDEN: ["policy.zip"]}
ONE = tiny(seeds=1, total_timesteps=8)


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("e.toml").write_text(TOML)
    Path("out").mkdir()
    return Path("out")


def command(line):
    app(line.split(), standalone_mode=False)


@pytest.mark.parametrize(
    ("line", "name"), [(line, name) for line in EXTRAS for name in SHARED + EXTRAS[line]]
)
def test_a_users_file_is_refused_before_any_training(out, line, name):
    (out / name).write_bytes(b"mine")
    with pytest.raises(FileExistsError):
        command(line)
    assert ((out / name).read_bytes(), models(out)) == (b"mine", {})


@pytest.mark.slow
@pytest.mark.parametrize("line", EXTRAS)
def test_a_command_reruns_until_a_file_is_edited(out, line):
    command(line)
    command(line)
    for name in SHARED + EXTRAS[line]:
        ours = (out / name).read_bytes()
        (out / name).write_bytes(b"mine")
        with pytest.raises(FileExistsError, match=name):
            command(line)
        assert (out / name).read_bytes() == b"mine"
        (out / name).write_bytes(ours)
    (out / name).write_bytes(b"mine")
    command(f"{line} --overwrite")
    assert (out / name).read_bytes() != b"mine"


def test_harden_leaves_the_report_of_another_experiment(out):
    run_experiment(ONE, out)
    with pytest.raises(FileExistsError, match=r"experiment\.json"):
        harden("DQN", CARTPOLE, ["length_scale"], 8, out, recipes={}, seeds=1, worlds=2)
    assert set(Report.load(out).episodes["policy"]) == {"robust"}


def test_training_again_deletes_only_the_old_scores(out):
    run_experiment(ONE, out)
    (sweep,) = out.glob("runs/*/sweep-*")
    mine = [sweep / "notes.txt", sweep.with_name("sweep-mine") / "episodes.csv"]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    run_experiment(ONE, out, overwrite=True)
    assert [path.read_text() for path in mine] == ["mine", "mine"]


@pytest.mark.slow
def test_another_report_outdates_the_pictures_unless_they_were_edited(out):
    command(RUN)
    run_experiment("e.toml", out)
    assert all((out / name).exists() for name in EXTRAS[RUN])
    (out / "table.tex").write_text("mine")
    run_experiment(ONE, out)
    assert [name for name in EXTRAS[RUN] if (out / name).exists()] == ["table.tex"]
