import json
import re

import pandas as pd
import pytest
from typer.testing import CliRunner

from robust_agents.cli.main import app
from robust_gym import replay
from tests.helpers import CARTPOLE, lean

GOOD, POOR = "tests.helpers:balance", "tests.helpers:lean"
SHORT = "--range length_scale=0.9,1.1 --max-episode-steps 70 --threshold 70"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


@pytest.mark.parametrize(
    ("arguments", "verdict", "status"),
    [
        (f"{GOOD} {POOR}", "worse", 3),
        (f"{GOOD} {GOOD}", "undecided", 4),
        (f"{GOOD} {GOOD} --margin 0.3", "same", 0),
    ],
)
def test_compares_exit_status(arguments, verdict, status, tmp_path):
    (tmp_path / "step.md").touch()  # as a CI service hands it over
    done = run(f"compare {CARTPOLE} {arguments} {SHORT} --episodes 20 --summary step.md --json")
    assert (json.loads(done.stdout)["verdict"], done.exit_code) == (verdict, status)
    assert json.loads(done.stdout) == json.loads((tmp_path / "compare.json").read_text())
    assert verdict in (tmp_path / "step.md").read_text().lower()


def test_audits_claim_and_summary(tmp_path):
    claim = "--failure-rate 0.3 --confidence 0.9"
    done = run(f"audit {CARTPOLE} {GOOD} {SHORT} {claim} --episodes 70 --summary audit.md --json")
    found = json.loads(done.stdout)
    assert (found["verdict"], found["failure_rate"], found["confidence"]) == ("pass", 0.3, 0.9)
    assert "30%" in (tmp_path / "audit.md").read_text()


def test_replay_prints_the_row_and_writes_the_trace_and_the_film(tmp_path):
    files = "--trace steps.csv --film run.gif"
    done = run(f"replay {CARTPOLE} {POOR} --param length_scale=0.5 --seed 3 {files}")
    length = replay(lean, CARTPOLE, {"length_scale": 0.5}, 3).row["length"]
    assert re.search(rf"^length +{length}$", done.stdout, re.MULTILINE)
    assert len(pd.read_csv("steps.csv")) == length
    assert (tmp_path / "run.gif").read_bytes().startswith(b"GIF")
    with pytest.raises(FileExistsError):
        run(f"replay {CARTPOLE} {POOR} {files}")
    assert len(pd.read_csv("steps.csv")) == length
