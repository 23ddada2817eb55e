"""The pieces of a fit, on worked cases and against slow twins."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from robust_gym.calibration.fit.intervals import Region, jackknife
from robust_gym.calibration.fit.unknowns import kinds
from robust_gym.calibration.logs.windows import held_means

seeds = settings(max_examples=15, deadline=None, derandomize=True)


def test_a_command_holds_until_the_next_row():
    time, values = np.array([0, 1, 3.0]), np.array([[10], [20], [40.0]])
    means = held_means(time, values, np.array([-1, 0.5, 1.5, 2.5, 4.5]))
    assert means.ravel().tolist() == [10, 15, 20, 35]


@pytest.mark.parametrize(
    ("joints", "expected"),
    [
        ("FL_hip_joint RR_hip_joint FL_calf_joint RR_calf_joint", "*_hip_joint *_calf_joint"),
        ("left_knee right_knee waist left_tool", "*_knee waist left_tool"),
        ("LF_HAA RH_HAA hip_l hip_r", "*_HAA hip_*"),
        ("front_left_knee rear_right_knee", "*_knee"),
        ("l_knee r_knee l_toe_knee", "l_knee r_knee l_toe_knee"),  # *_knee would take the third
        ("joint1 joint2", "joint1 joint2"),
    ],
)
def test_kinds_come_from_the_names(joints, expected):
    assert list(kinds(joints.split())) == expected.split()


def test_the_jackknife_of_a_mean_is_students_interval():
    samples = np.array([1.0, 5, 2, 6, 1, 6])  # neighbours disagree, so nothing is added for them
    step, shape = jackknife(np.full((6, 1, 1), 1e9), -1e9 * samples[:, None], np.zeros(1))
    assert step[0] == pytest.approx(3.5)
    assert shape[0, 0] ** 0.5 == pytest.approx(stats.t.ppf(0.975, 5) * stats.sem(samples))
    _, drifting = jackknife(np.full((6, 1, 1), 1e9), -1e9 * np.sort(samples)[:, None], np.zeros(1))
    assert drifting[0, 0] > 2 * shape[0, 0]


def test_a_region_far_from_its_bounds_is_its_ellipsoid():
    region = Region(np.array([10, 20.0]), np.array([[4, 3], [3, 9.0]]), np.array([[0, np.inf]] * 2))
    assert region.ends() == pytest.approx(np.array([[8, 12], [17, 23]]), abs=1e-3)
    assert region.excess(np.array([True, False]), np.array([14, 0.0])) == pytest.approx(4)


@seeds
@given(st.integers(0, 10_000))
def test_a_region_agrees_with_a_grid(seed):
    rng = np.random.default_rng(seed)
    centre, correlation = rng.uniform(-1, 1.5, 2), rng.uniform(-0.9, 0.9)
    shape = np.array([[1, correlation], [correlation, 1]])
    grid = np.mgrid[0:4:401j, 0:4:401j].reshape(2, -1).T
    misfit = ((grid - centre) @ np.linalg.inv(shape) * (grid - centre)).sum(axis=1)
    inside = grid[misfit <= misfit.min() + 1]
    ends = Region(centre, shape, np.array([[0, np.inf]] * 2)).ends()
    assert ends == pytest.approx(np.column_stack([inside.min(0), inside.max(0)]), abs=0.03)
