import itertools
import math

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from robust_gym import Report, sweep
from tests.helpers import CARTPOLE, lean


def report_of(values):
    """A report from `values[level][run][episode]`, of a parameter whose nominal value is 1."""
    rows = [
        {"policy": "p", "run": run, "parameter": "x", "value": level, "episode_return": value}
        for level, runs in values.items()
        for run, episodes in enumerate(runs)
        for value in episodes
    ]
    settings = {"grid": {"x": list(values)}, "nominal": {"x": 1}, "cross": False}
    return Report(pd.DataFrame(rows), settings)


def test_interval_over_runs_worked():
    report = report_of({1: [[0, 2], [2, 2], [1, 5]]})  # run means 1, 2, 3
    summary = report.summary()
    assert list(summary) == ["policy", "parameter", "value", "mean", "low", "high", "cvar"]
    half = 4.302653 / math.sqrt(3)
    assert summary.iloc[0, 3:].tolist() == pytest.approx([2, 2 - half, 2 + half, 0])
    assert "over training runs" in str(report)


def test_a_single_run_says_so_and_flags_get_wilson():
    report = report_of({1: [[True] * 10]})
    assert report.summary().iloc[0, 3:6].tolist() == pytest.approx([1, 0.722467, 1], abs=1e-6)
    assert "over episodes" in str(report)


def test_cvar_is_the_worst_tenth():
    report = report_of({1: [range(30)]})
    assert report.summary()["cvar"].item() == 1
    assert report.summary(higher_is_better=False)["cvar"].item() == 28


@pytest.mark.parametrize(("runs", "flags"), [(5, False), (1, False), (5, True), (1, True)])
def test_intervals_cover_a_known_mean(runs, flags):
    rng = np.random.default_rng(0)
    luck = rng.normal(0, 0.1, (500, runs, 1)) * (runs > 1)  # what differs between trainings
    shape = (500, runs, 50)
    draws = rng.random(shape) < 0.7 + luck if flags else 0.2 + luck + rng.exponential(0.5, shape)
    summary = report_of(dict(enumerate(draws))).summary()
    assert 0.90 <= ((summary["low"] <= 0.7) & (summary["high"] >= 0.7)).mean() <= 0.98


def test_breaking_point_walks_outward_and_stops_at_the_first_failure():
    means = {4: 9, 0.2: 1, 1: 9, 2: 8, 0.5: 7, 3: 2}
    report = report_of({level: [[mean - 1, mean + 1]] for level, mean in means.items()})

    def found(*args, **kwargs):
        return report.breaking_point(*args, **kwargs).fillna(-1).iloc[:, 2:].to_numpy().tolist()

    assert found(7) == [["down", 0.5, 0.2], ["up", 2, 3]]
    assert found(7, on="cvar") == [["down", 1, 0.5], ["up", 2, 3]]
    assert found(0) == [["down", 0.2, -1], ["up", 4, -1]]
    assert found(5, higher_is_better=False) == [["down", -1, 1], ["up", -1, 1]]
    with pytest.raises(ValueError, match="median"):
        found(5, on="median")


def test_metrics_must_be_columns_of_numbers():
    report = report_of({1: [[1, 2]]})
    with pytest.raises(ValueError, match="Did you mean 'episode_return'"):
        report.summary("episode_returns")
    with pytest.raises(ValueError, match="is text"):
        report.summary("policy", higher_is_better=True)


def test_curves_show_the_summary_and_keep_names_as_text(tmp_path):
    names = ["$x$", "$\\bad{$", "_hidden"]
    grid = {"force_scale": [1, 0.1], "action_noise": [0.5]}
    report = sweep(dict.fromkeys(names, lean), CARTPOLE, grid, episodes=3)
    figure = report.plot(tmp_path / "new" / "picture.png", metric="length", higher_is_better=True)
    assert imread(tmp_path / "new" / "picture.png").std() > 0
    assert list(figure.axes[0].lines[0].get_ydata()) == list(
        report.summary("length", higher_is_better=True)["mean"][1::-1]
    )
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    assert [label.replace("\\$", "$").strip() for label in labels] == names


def test_a_crossed_grid_gives_heat_maps_and_breaking_points():
    grid = {"force_scale": [0.1, 1], "action_noise": [0, 0.5, 1]}
    report = sweep(lean, CARTPOLE, grid, episodes=3, cross=True)
    means = report.summary()["mean"].to_numpy().reshape(2, 3)
    assert np.array_equal(report.plot().axes[0].images[0].get_array(), means.T)
    assert list(report.breaking_point(0)["last_pass"]) == [0.1, 1]
    off_nominal = {"force_scale": [0.1], "action_noise": [1]}
    with pytest.raises(ValueError, match="nominal values"):
        sweep(lean, CARTPOLE, off_nominal, episodes=1, cross=True).breaking_point(0)


def test_a_missing_success_is_a_failure():
    report = report_of({1: [[0] * 4], 2: [[0] * 4], 3: [[0] * 4]})
    flags = [True, False, True, True, True, None, None, None, *[None] * 4]
    report = Report(report.episodes.assign(is_success=flags), report.settings)
    assert list(report.summary("is_success")["mean"]) == [0.75, 0.25, 0]
    assert report.breaking_point(0.5, metric="is_success")["first_fail"].item() == 2


def test_a_world_in_which_some_episodes_lack_the_metric_has_no_mean():
    report = report_of({1: [[0] * 2], 2: [[0] * 2]})
    report = Report(report.episodes.assign(height=[1, 3, 9, math.nan]), report.settings)
    summary = report.summary("height", higher_is_better=True).fillna(-1)
    assert (list(summary["mean"]), list(summary["missing"])) == ([2, -1], [0, 1])
    assert "missing" not in report.summary()


def crossed(score, **grid):
    """A report of `score(*levels)` in every combination. Each nominal value is 1."""
    rows = pd.DataFrame(itertools.product(*grid.values()), columns=list(grid))
    returns = [score(*levels) for levels in rows.to_numpy()]
    rows = rows.assign(policy="p", run=0, parameter="x", value=math.nan, episode_return=returns)
    return Report(rows, {"grid": grid, "nominal": dict.fromkeys(grid, 1), "cross": True})


def test_crossed_breaking_points_show_the_mildest_combinations_that_fail():
    report = crossed(lambda a, b: -a * b, a=[0.5, 1, 2, 3], b=[1, 2, 3])
    found = report.breaking_point(-5).fillna(-1).drop(columns="policy")
    assert list(found) == ["parameter", "direction", "last_pass", "first_fail", "a", "b"]
    assert found.to_numpy().tolist() == [
        ["a", "down", 0.5, -1, -1, 1],
        ["a", "up", 3, -1, -1, 1],
        ["b", "up", 3, -1, 1, -1],
        ["a x b", "up", 1, 2, 2, 3],
        ["a x b", "up", 2, 3, 3, 2],
    ]


def test_a_level_within_rounding_of_nominal_is_nominal():
    almost = 0.9999999
    line = report_of({0.5: [[9]], almost: [[9]], 2: [[0]]})
    assert line.breaking_point(5).iloc[1, 2:].tolist() == ["up", almost, 2]
    assert "nominal" in str(line)
    square = crossed(lambda a, b: -b, a=[almost, 2], b=[almost, 2])
    assert square.breaking_point(-1.5).iloc[1, 1:5].tolist() == ["b", "up", almost, 2]
    assert [box.get_xy() for box in square.plot().axes[0].patches] == [(-0.5, -0.5)]


def test_too_many_heat_maps_give_way_to_the_worst_level():
    levels = {"a": [1, 2], "b": [1, 2], "c": [1, 2], "d": list(range(1, 40))}
    figure = crossed(lambda a, b, c, d: 100 * c + 10 * a + b - d, **levels).plot()
    maps = {ax.get_title(): ax.images[0].get_array().tolist() for ax in figure.axes if ax.images}
    assert maps == {"p, c=1": [[72, 82], [73, 83]], "p, c=2": [[172, 182], [173, 183]]}
    assert "worst over d" in figure.get_supxlabel()


def test_the_nominal_world_is_printed_once_for_each_policy():
    grid = {"force_scale": [0.5, 1], "action_noise": [0, 0.5]}
    report = sweep({"a": lean, "b": lean}, CARTPOLE, grid, episodes=2)
    printed = [line.split()[:3] for line in str(report).splitlines()[1:-1]]
    worlds = [["nominal", "-"], ["force_scale", "0.5"], ["action_noise", "0.5"]]
    assert printed == [[policy, *world] for policy in "ab" for world in worlds]
    assert len(report.summary()) == 8
