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
        report.summary("policy")


def test_curves_show_the_summary_and_keep_names_as_text(tmp_path):
    names = ["$x$", "$\\bad{$", "_hidden"]
    grid = {"force_scale": [1, 0.1], "action_noise": [0.5]}
    report = sweep(dict.fromkeys(names, lean), CARTPOLE, grid, episodes=3)
    figure = report.plot(tmp_path / "new" / "picture.png", metric="length")
    assert imread(tmp_path / "new" / "picture.png").std() > 0
    assert list(figure.axes[0].lines[0].get_ydata()) == list(
        report.summary("length")["mean"][1::-1]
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
