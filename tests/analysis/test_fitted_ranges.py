"""Ranges from a file, and ranges that bring their own nominal values."""

import copy
import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.main import get_command
from typer.testing import CliRunner

import robust_gym
from robust_agents.cli import terminal
from robust_agents.cli.main import app
from robust_agents.experiments.hardening import _sweep
from robust_gym import Fitted, load_ranges, robots
from robust_gym.analysis.space import Space
from robust_gym.parameters.ranges_file import as_toml
from robust_gym.parameters.spans import read_ranges
from tests.helpers import CARTPOLE, ROOT, balance

FIXTURE = ROOT / "tests/fixtures/ranges-1/ranges.toml"
KNEES = "joint_friction_nm:*_calf*"
RANGES = {"length_scale": Fitted(1.2, 1.4, 1.3), "gravity_scale": (0.9, 1.1)}
SHORT = {"max_episode_steps": 20, "threshold": 20, "progress": False}


@pytest.fixture(scope="module")
def parameters():
    return robots.load("quadruped").parameters


def test_version_1_reads(parameters):
    spans = {span.name: span for span in read_ranges(parameters, FIXTURE)}
    found = {name: (span.low, span.nominal, span.high) for name, span in spans.items()}
    low, high = parameters.usual_ranges("friction")["friction"]
    assert found == {
        KNEES: (0.73, 0.86, 0.99),
        "mass_scale": (1.05, 1.09, 1.13),
        "latency_ms": (0, 0, 30),
        "payload_kg": (0, 0, 5),
        "friction": (low, parameters.nominal(["friction"])["friction"], high),
    }


def test_only_a_fitted_pattern_is_one_parameter(parameters):
    assert len(read_ranges(parameters, {KNEES: (0.7, 1.0)})) == 4
    (span,) = read_ranges(parameters, {KNEES: Fitted(0.7, 1.0, 0.8)})
    friction = parameters.world({span.name: span.nominal}).mechanics.dry_friction
    assert (friction == 0.8).tolist() == [False, False, True] * 4


@given(st.text(min_size=1), st.lists(st.floats(-1e300, 1e300), min_size=3, max_size=3).map(sorted))
def test_what_is_written_reads_back(tmp_path_factory, name, numbers):
    low, nominal, high = numbers
    ranges = {name: Fitted(low, high, nominal), f"{name} plain": (low, high), f"{name}*": None}
    path = tmp_path_factory.getbasetemp() / "written.toml"
    path.write_bytes(as_toml(ranges, {name: "a remark"}).encode())
    assert repr(load_ranges(path)) == repr(ranges)


def test_a_fitted_range_survives_copying():
    for twin in copy.deepcopy(RANGES), pickle.loads(pickle.dumps(RANGES)):
        assert (twin, twin["length_scale"].nominal) == (RANGES, 1.3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[ranges]\na = [0, 1]", "starts with the line: version = 1"),
        ("version = 2", "Upgrade robust-gym"),
        ("version = 1", "has no ranges"),
        ("version = 1\na = [0, 1]", r"'a' must come under the line: \[ranges\]"),
        ("version = 1\n[ranges]\na:b = [0, 1]", "needs quotes"),
        ("version = 1\n[ranges]\na = [1, 0]", "low end first"),
        ("version = 1\n[ranges]\na = [0, inf]", r"'a' must be \[low, high\]"),
        ("version = 1\n[ranges]\na = {low = 0, high = 1, nominl = 1}", "nominl"),
        ("version = 1\n[ranges]\na = {low = 0, high = 1, nominal = 2}", r"nominal must .*\[0, 1\]"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(text, message, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(ValueError, match=f"mine.toml.*{message}"):
        load_ranges(tmp_path / "mine.toml")


def test_an_audits_nominal_world_is_the_fitted_one(tmp_path):
    found = robust_gym.audit(
        balance, CARTPOLE, RANGES, episodes=80, output=tmp_path / "a.html", **SHORT
    )
    rows = found.curves.episodes
    assert set(rows["length_scale"][rows["parameter"] == "gravity_scale"]) == {1.3}
    assert rows["length_scale"].between(1.2, 1.4).all()


def test_a_certificate_shrinks_toward_the_fitted_value_and_keeps_it():
    promise = robust_gym.certify(balance, CARTPOLE, RANGES, failure_rate=0.3, **SHORT)
    assert promise.report.episodes["length_scale"].between(1.2, 1.4).all()
    assert repr(promise.ranges["length_scale"]) == repr(RANGES["length_scale"])


def test_a_robot_is_compared_with_one_value_for_the_pattern():
    robot = robots.load("quadruped")
    options = {"episodes": 12, "max_episode_steps": 2, "output": None, "progress": False}
    change = robust_gym.compare(robot.policy, robot.policy, robot, FIXTURE, **options)
    assert change.report.settings["nominal"][KNEES] == 0.86
    assert change.report.episodes[KNEES].between(0.73, 0.99).all()


def test_a_failures_world_has_the_fitted_values_that_did_not_move():
    ranges = {"length_scale": RANGES["length_scale"], "force_scale": (0.0, 1.0)}
    options = SHORT | {"max_episode_steps": 60, "threshold": 60}
    failure = robust_gym.find_failure(balance, CARTPOLE, ranges, worlds=40, episodes=2, **options)
    assert list(failure.params) == ["force_scale"]
    assert failure.world == failure.params | {"length_scale": 1.3}
    run = robust_gym.replay(balance, CARTPOLE, failure.world, failure.failed_seeds[0])
    assert run.row["episode_return"] < 60


def test_hardening_scores_around_the_fitted_values(parameters):
    worlds = _sweep(Space(read_ranges(parameters, FIXTURE)), 12, seed=0)["worlds"]
    assert worlds["nominal 0"] == {KNEES: 0.86, "mass_scale": 1.09}
    assert all({KNEES, "mass_scale"} <= world.keys() for world in worlds.values())


def test_range_adds_to_the_file_or_overrides_it():
    ranges = terminal.Ranges(["mass_scale=1,2", "push_mps"], FIXTURE).read()
    assert ranges == load_ranges(FIXTURE) | {"mass_scale": [1, 2], "push_mps": None}
    assert ranges[KNEES].nominal == 0.86


def test_every_command_with_range_takes_a_file(tmp_path):
    for command in get_command(app).commands.values():
        options = {option for each in command.params for option in each.opts}
        assert ("--range" in options) == ("--ranges" in options), command.name
    (tmp_path / "ranges.toml").write_text(as_toml(RANGES))
    line = f"certify {CARTPOLE} tests.helpers:balance --threshold 5 --max-episode-steps 5 --json"
    more = ["--failure-rate", "0.3", "--ranges", str(tmp_path / "ranges.toml")]
    done = CliRunner().invoke(app, [*line.split(), *more], catch_exceptions=False)
    assert json.loads(done.stdout)["ranges"] == {name: list(ends) for name, ends in RANGES.items()}
