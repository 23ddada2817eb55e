import math

import numpy as np
import pandas as pd
import pytest

from robust_gym import sensitivity
from tests.analysis.cases import formula, idle
from tests.helpers import CARTPOLE, lean


def indices(function, size, end=1.0, **options):
    effects = sensitivity(idle, *formula(function, size, end), progress=False, **options)
    return effects.table.set_index("parameter").sort_index()


def test_ishigami():
    def ishigami(x, rng):
        return math.sin(x[0]) * (1 + 0.1 * x[2] ** 4) + 7 * math.sin(x[1]) ** 2

    table = indices(ishigami, size=3, end=math.pi, worlds=8192)
    assert table["first_order"].tolist() == pytest.approx([0.314, 0.442, 0], abs=0.05)
    assert table["total"].tolist() == pytest.approx([0.558, 0.442, 0.244], abs=0.05)
    assert (table["total_low"] <= table["total"]).all()
    assert (table["total"] <= table["total_high"]).all()


def test_noise_is_no_parameters_effect():
    """x1 does nothing, and x2 only scales the noise. x0 has 1/3 of a variance of 5/3."""
    table = indices(lambda x, rng: x[0] + (1 + x[2]) * rng.normal(), size=3, worlds=8192)
    assert table["first_order"].tolist() == pytest.approx([0.2, 0, 0], abs=0.05)
    assert table["total"].tolist() == pytest.approx([0.2, 0, 0.2], abs=0.05)


def test_the_result_is_ranked_seeded_and_within_its_budget(tmp_path):
    ranges = {"length_scale": (1.0, 1.001), "action_noise": (0.2, 1), "action_delay": (0, 1)}
    first, second = (
        sensitivity(lean, CARTPOLE, ranges, worlds=200, seed=3, n_jobs=jobs) for jobs in (1, 2)
    )
    pd.testing.assert_frame_equal(first.table, second.table)
    assert first.table["parameter"].iloc[-1] == "length_scale"
    assert first.table["total"].is_monotonic_decreasing
    assert len(first.report.episodes) == 160
    assert set(first.report.episodes["action_delay"]) == {0, 1}
    assert "action_noise had the largest share" in (said := " ".join(str(first).split()))
    assert "The share of action_delay may be as large" in said
    first.plot(tmp_path / "effects.png")
    assert (tmp_path / "effects.png").exists()


def test_scales_are_drawn_evenly_in_logs():
    effects = sensitivity(
        lean, CARTPOLE, {"force_scale": (0.1, 10)}, worlds=200, max_episode_steps=2
    )
    assert np.log10(effects.report.episodes["force_scale"]).mean() == pytest.approx(0, abs=0.05)
    assert not effects.varies
    assert "never varied" in str(effects)
    assert effects.table.notna().all(axis=None)


def test_a_diverged_episode_gets_the_worst_value():
    with pytest.warns(UserWarning, match="diverged"):
        table = indices(lambda x, rng: math.nan if x[0] > 0 else 1 + (x[1] > 0.9), 2, worlds=1024)
    assert table["total"].between(0.2, 1).all()


def test_a_small_budget_names_the_least_that_would_do():
    with pytest.raises(ValueError, match="at least 80 for 3 parameters"):
        indices(lambda x, rng: 0, size=3, worlds=79)


def test_a_metric_that_episodes_lack_is_refused():
    with pytest.raises(ValueError, match=r"Unknown column 'height'.*cost"):
        indices(lambda x, rng: 0, size=1, metric="height", higher_is_better=True)
