"""What must hold of an episode, in every analysis and on the command line."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from robust_agents.cli.main import app
from robust_gym import Param, Perturb, Report, audit, certify, find_failure, sweep
from robust_gym.evaluation.requirements import parse
from tests.habits import GAINS, Lottery, still

LOADS = {"load": (0, 1)}
BOTH = ["episode_return >= 1", "heat <= 0.55"]


class Motor(Lottery):
    """Its heat is its load. Below the ticket `rate`, it reports `otherwise` instead."""

    load = 0.0

    def __init__(self, rate=0, otherwise=None):
        super().__init__(rate)
        self.otherwise, self.metadata = otherwise, {"reusable": True}

    def step(self, action):
        observation, paid, *ends, _ = super().step(action)
        return observation + self.load, 1.0, *ends, {"heat": self.load} if paid else self.otherwise


def motor(*arguments):
    load = Param(lambda env, value: setattr(env.unwrapped, "load", value), 0.0, low=0, high=1)
    return Perturb(Motor(*arguments), {"load": load})


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("fell==0", ("fell", "==", 0)),
        ("  foot slip <= -.5 ", ("foot slip", "<=", -0.5)),
        ("cost/total>=+1e3", ("cost/total", ">=", 1000)),
    ],
)
def test_a_requirement_is_a_column_an_operator_and_a_number(text, parts):
    assert parse(text) == parse([text, text]) == (parts,)


@pytest.mark.parametrize(
    "bad",
    [
        *("a < 1", "a = 1", "a != 1", "a <= b", "a <= nan", "a <= 1e999", "<= 1", ""),
        *([], 3, [None], "a <= 1 + 1", "0 <= a <= 1", "a <= 1 and b >= 2"),
    ],
)
def test_anything_else_is_refused_with_the_form(bad):
    with pytest.raises(ValueError, match="COLUMN OP NUMBER"):
        parse(bad)


def test_a_certificate_stops_where_a_requirement_breaks_and_names_it():
    found = certify(still, motor, LOADS, require=BOTH, failure_rate=0.04, progress=False)
    assert not found.passed
    assert 0.45 <= found.ranges["load"][1] <= 0.55
    assert found.broken == {"heat <= 0.55": found.table["failures"].iloc[0]}


@pytest.mark.parametrize("otherwise", [{}, {"heat": np.nan}, {"heat": None}])
@pytest.mark.parametrize("rule", ["heat <= 5", "heat >= -5", "heat == 0"])
def test_a_missing_value_fails(rule, otherwise):
    options = {"require": rule, "shrink": False, "progress": False}
    found = certify(still, lambda: motor(0.5, otherwise), GAINS, **options)
    assert found.share == 0
    assert found.broken == {rule: found.report.episodes["heat"].isna().sum()}


def test_a_flag_that_some_episodes_lack_fails_in_those():
    def make():
        return motor(0.7, {"docked": True})

    report = sweep(still, make, {"load": [0]}, episodes=20, info_keys=["docked"], progress=False)
    assert report.breaking_point(require="docked == 1")["last_pass"].tolist() == [0]
    found = certify(still, make, GAINS, require="docked == 1", shrink=False, progress=False)
    assert found.broken == {"docked == 1": found.report.episodes["docked"].isna().sum()}


def test_a_requirement_on_the_return_is_a_threshold():
    first, second = (
        certify(still, lambda: Lottery(0.1), GAINS, episodes=60, progress=False, **said).table
        for said in ({"require": "episode_return >= 1"}, {"threshold": 1})
    )
    assert first.equals(second)
    assert first["failures"].sum() > 0


def test_a_world_fails_when_more_than_half_of_its_episodes_do():
    played = sweep(still, motor, {"load": [0, 0.1, 0.2]}, episodes=4, progress=False)
    nan = np.nan  # the last world breaks neither rule in more than half, but one or other in 3 of 4
    rows = played.episodes.assign(
        a=[0, 0, 0, 0, 1, nan, 0, 0, 1, nan, 0, 0], b=[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0]
    )
    found = Report(rows, played.settings).breaking_point(require=["b == 0", "a == 0"]).iloc[0]
    assert found[["last_pass", "first_fail", "requirement"]].tolist() == [0.1, 0.2, "a == 0"]


def test_the_search_finds_where_a_requirement_breaks():
    found = find_failure(still, motor, LOADS, require=BOTH, worlds=100, episodes=2, progress=False)
    assert 0.55 < found.params["load"] < 0.6
    assert list(found.broken) == ["heat <= 0.55"]
    assert "heat <= 0.55" in str(found)


@pytest.mark.slow  # it draws the page
def test_an_audit_judges_every_stage_by_the_requirements(tmp_path):
    page = tmp_path / "audit.html"
    found = audit(still, motor, LOADS, episodes=500, output=page, require=BOTH, failure_rate=0.2)
    assert found.failure.params["load"] > 0.55
    assert 0.45 <= found.certificate.share <= 0.55
    ((first_fail, broken),) = found.breaking_points[["first_fail", "requirement"]].to_numpy()
    assert (0.55 < first_fail <= 0.75, broken) == (True, BOTH[1])
    assert json.loads(page.with_suffix(".json").read_text())["require"] == BOTH
    assert "heat &lt;= 0.55" in page.read_text()


@pytest.mark.parametrize("analysis", [certify, find_failure, audit])
@pytest.mark.parametrize(
    ("said", "message"),
    [
        ({"require": "haet <= 1"}, "(?s)(?=.*haet)(?=.*episode_return)(?=.*heat)"),
        ({"require": "heat <= 1", "threshold": 1}, "takes the place of threshold"),
        ({"metric": "heat", "threshold": 1}, "higher_is_better"),
        ({"metric": "length", "threshold": 1}, "higher_is_better"),
    ],
)
def test_what_is_unclear_is_refused_and_leaves_no_file(
    analysis, said, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=message):
        analysis(still, motor, LOADS, progress=False, **said)
    assert not list(tmp_path.iterdir())


def test_a_report_guesses_no_direction_and_no_column():
    report = sweep(still, motor, {"load": [0, 1]}, episodes=2, info_keys=["heat"], progress=False)
    for call in report.summary, report.plot, lambda metric: report.breaking_point(1, metric=metric):
        with pytest.raises(ValueError, match="higher_is_better"):
            call(metric="heat")
    found = report.breaking_point(0.5, metric="heat", higher_is_better=False)
    pd.testing.assert_series_equal(
        found["first_fail"], report.breaking_point(require="heat <= 0.5")["first_fail"]
    )
    with pytest.raises(ValueError, match=r"(?s)(?=.*haet)(?=.*heat)"):
        report.breaking_point(require="haet <= 1")


def command(line, *rules):
    name, *options = line.split()
    players = [f"{__name__}:motor", "tests.habits:still"]
    required = [word for rule in rules for word in ("--require", rule)]
    return CliRunner().invoke(app, [name, *players, *options, *required], catch_exceptions=False)


@pytest.mark.parametrize(("most", "status", "broken"), [(0.5, 0, []), (1, 3, BOTH[1:])])
def test_the_certify_command_gates_on_every_requirement(most, status, broken):
    done = command(f"certify --range load=0,{most} --no-shrink --json", *BOTH)
    assert done.exit_code == status
    assert list(json.loads(done.stdout)["broken"]) == broken


def test_the_search_command_takes_requirements():
    done = command("find-failure --range load=0,1 --worlds 40 --episodes 2 --json", *BOTH)
    assert json.loads(done.stdout)["params"]["load"] > 0.55
