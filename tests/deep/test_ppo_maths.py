"""The cautious advantages and the adversary's odds, on worked cases."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robust_agents.deep.ppo.adversary import fit_returns, worst_odds
from robust_agents.deep.ppo.buffers import cautious_advantages
from robust_gym import Uncertainty


@pytest.mark.parametrize(("caution", "expected"), [(0, [0, -2, 4]), (0.25, [-0.5, -2.5, 3])])
def test_advantages_worked(caution, expected):
    """The episode ends after the second step."""
    errors, continues = np.array([[1.0], [-2], [4]]), np.array([[1], [0], [1]])
    assert cautious_advantages(errors, continues, 0.5, caution).ravel().tolist() == expected


def test_a_tv_adversary_moves_its_radius_from_the_best_worlds_to_the_worst():
    odds = worst_odds(np.full(4, 0.25), np.array([3.0, 1, 4, 2]), Uncertainty(radius=0.3))
    assert odds == pytest.approx([0.2, 0.55, 0, 0.25])


@given(st.integers(0, 1000), st.integers(1, 60), st.floats(0, 1))
def test_the_odds_stay_in_the_ball_and_lower_the_mean(seed, worlds, radius):
    rng = np.random.default_rng(seed)
    before, scores = np.full(worlds, 1 / worlds), rng.normal(size=worlds)
    after = worst_odds(before, scores, Uncertainty(radius=radius))
    assert after.min() >= 0
    assert after.sum() == pytest.approx(1)
    assert abs(after - before).sum() / 2 <= radius + 1e-9
    assert after @ scores <= before @ scores + 1e-9


def test_the_regression_finds_a_hole_at_one_end_of_one_range():
    rng = np.random.default_rng(0)
    worlds = rng.random((400, 3))
    returns = 100 - 80 * (worlds[:, 1] < 0.05) + rng.normal(0, 10, 400)
    hole, middle = fit_returns(worlds, returns)(np.array([[0.5, 0.01, 0.5], [0.5, 0.5, 0.5]])).mean
    assert hole < 60 < 90 < middle
