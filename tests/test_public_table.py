"""The table of public policies: its estimator, its script, and the manual's copy of it."""

import re

import numpy as np
import pytest
from scipy import stats

from benchmarks.public import measuring, table
from benchmarks.public.__main__ import main
from benchmarks.public.catalogue import CATALOGUE, COMMITS
from benchmarks.public.edge import ALLOWED, Edge
from robust_gym import robots
from tests.helpers import ROOT

PAGE = ROOT / "docs" / "public.md"


def estimated(chance, rng):
    edge = Edge()
    edge.note(0, rng.binomial(measuring.NOMINAL_EPISODES, chance(0)), measuring.NOMINAL_EPISODES)
    for _ in range(measuring.ROUNDS):
        level, episodes = edge.next_level(), measuring.EPISODES_IN_A_ROUND
        edge.note(level, rng.binomial(episodes, chance(level)), episodes)
    return edge.limit()


def test_a_cliff_is_found_and_a_policy_that_never_fails_has_no_limit_in_range():
    rng = np.random.default_rng(0)
    _, low, high = estimated(lambda level: float(level > 0.37), rng)
    assert 0.35 < low <= high < 0.38
    assert estimated(lambda level: 0.0, rng)[0] > 1
    assert estimated(lambda level: 0.5, rng)[0] < 0


@pytest.mark.slow
def test_the_interval_covers_the_limit_of_curves_of_another_shape():
    rng, covered = np.random.default_rng(1), 0
    for _ in range(100):
        limit = rng.uniform(0.08, 0.8)
        width = limit * np.exp(rng.uniform(np.log(0.02), np.log(0.3)))
        curve = stats.norm(limit - width * stats.norm.ppf(ALLOWED), width)
        _, low, high = estimated(curve.cdf, rng)
        covered += low <= limit <= high
    print(f"{covered} of 100")
    assert covered >= 90


def test_a_robot_is_measured_along_every_axis(monkeypatch):
    counts = {"NOMINAL_EPISODES": 2, "USUAL_EPISODES": 59, "ROUNDS": 1, "EPISODES_IN_A_ROUND": 2}
    for name, count in counts.items():
        monkeypatch.setattr(measuring, name, count)
    robot = robots.load("quadruped")
    brief = robot.description.task.model_copy(update={"seconds": 0.2})
    robot = robot.with_description(robot.description.model_copy(update={"task": brief}))
    rows = measuring.measure(robot, jobs=1)
    assert rows["axis"].tolist() == ["nominal", "usual", *table.COLUMNS]


@pytest.mark.slow
def test_the_manuals_tables_are_those_of_the_published_episodes(capsys):
    main([])
    tables = re.findall(r"(?:^\|.+\n)+", capsys.readouterr().out, re.MULTILINE)
    assert [each.count("\n") for each in tables] == [2 + len(CATALOGUE)] * 2
    assert all(each in PAGE.read_text() for each in tables)
    assert all(commit[:7] in PAGE.read_text() for commit in COMMITS.values())
