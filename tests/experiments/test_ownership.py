"""A command replaces its own files, and no others."""

import shutil
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from robust_agents import Policy, harden, run_experiment
from robust_agents.cli.main import app
from robust_agents.experiments.ownership import claim_extras
from robust_gym import Report
from tests.experiments.cases import models, tiny
from tests.helpers import CARTPOLE, FIXTURES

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


def test_the_files_of_a_release_are_known_by_their_contents(tmp_path):
    folder = shutil.copytree(FIXTURES / "extras-2", tmp_path / "out")
    run_experiment(folder / "e.toml", folder)  # which raises the folder's format
    claim_extras(folder, EXTRAS[RUN], overwrite=False)

    folder = shutil.copytree(FIXTURES / "experiment-2", tmp_path / "other")
    Figure().savefig(folder / "robustness.png")
    shutil.copy(FIXTURES / "models-2" / "RFLTV.zip", folder / "policy.zip")
    for name in "robustness.png", "policy.zip":
        with pytest.raises(FileExistsError, match=name):
            claim_extras(folder, [name], overwrite=False)
    Policy.load(next(folder.glob("runs/*/model.zip"))).save(folder / "policy.zip")
    claim_extras(folder, ["policy.zip"], overwrite=False)


def test_a_format_1_ledger_opens(tmp_path):
    folder = shutil.copytree(FIXTURES / "ledger-1", tmp_path / "out")
    claim_extras(folder, ["table.tex"], overwrite=False)
    (folder / "table.tex").write_text("mine")
    with pytest.raises(FileExistsError):
        claim_extras(folder, ["table.tex"], overwrite=False)
