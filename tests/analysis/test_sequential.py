"""The tests that may stop at any time, against exact sums and simulation."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robust_gym.analysis import sequential
from robust_gym.analysis.evidence import Rate
from robust_gym.analysis.limits.verdict import Decision
from robust_gym.analysis.methods.pruning import needed_shifts
from robust_gym.analysis.sequential import Claim, Paired

CLAIM = Claim(failure_rate=0.05, confidence=0.95)


def test_the_wealth_is_a_mixture_of_likelihood_ratios():
    odds = 0.2 / 0.8 * sequential.ODDS
    rates = odds / (1 + odds)
    ratios = (rates / 0.2) ** 3 * ((1 - rates) / 0.8) ** 37
    wealth = math.exp(sequential.log_wealth_below(Rate(3, 40), 0.2))
    assert wealth == pytest.approx(ratios @ sequential.ODDS_WEIGHTS)
    assert sequential.ODDS_WEIGHTS.sum() == pytest.approx(1) == sequential.STAKES_WEIGHTS.sum()


@pytest.mark.parametrize("says", [CLAIM.is_shown, CLAIM.is_refuted])
def test_the_exact_chance_of_ever_being_wrong_is_within_its_half_of_the_error(says):
    """At the allowed rate itself, with a look after every episode."""
    going_on, wrong = np.ones(1), 0.0  # the chance of each count of failures
    for episodes in range(1, 401):
        going_on = np.convolve(going_on, [0.95, 0.05])[:60]
        stops = [says(Rate(failures, episodes)) for failures in range(len(going_on))]
        wrong += going_on[stops].sum()
        going_on[stops] = 0
    assert 0.005 < wrong <= 0.025


@given(st.integers(1, 5000), st.floats(0, 1), st.sampled_from([0.001, 0.05, 0.5]))
def test_the_limits_agree_with_the_tests_and_are_wider_than_a_fixed_counts(
    episodes, share, allowed
):
    rate, claim = Rate(round(share * episodes), episodes), Claim(allowed, 0.95)
    assert claim.is_shown(rate) == (claim.high(rate) <= allowed)
    assert claim.is_refuted(rate) == (claim.low(rate) > allowed)
    assert claim.low(rate) <= rate.low(0.975) <= rate.high(0.975) <= claim.high(rate)


@pytest.mark.parametrize("claim", [CLAIM, Claim(0.001, 0.99), Claim(0.9, 0.5)])
def test_the_least_episodes_are_the_first_that_show_it(claim):
    least = claim.least_episodes()
    assert claim.is_shown(Rate(0, least))
    assert not claim.is_shown(Rate(0, least - 1))


@pytest.mark.parametrize(("only_first", "only_second"), [(0.05, 0.05), (0.02, 0.1), (0, 0.02)])
def test_a_paired_interval_holds_the_truth_at_every_look(only_first, only_second):
    chances = [only_first, only_second, 1 - only_first - only_second]
    paths = np.random.default_rng(0).multinomial(100, chances, (100, 4)).cumsum(axis=1)
    covered = 0
    for path in paths.tolist():
        ends = [
            Paired(first, second, first + second + rest).interval(0.9)
            for first, second, rest in path
        ]
        covered += all(low <= only_second - only_first <= high for low, high in ends)
    assert covered >= 90
    assert ends[-1][1] - ends[-1][0] < 0.13


def test_an_undecided_count_names_a_cap_and_a_decided_one_does_not():
    assert Decision(Rate(1, 20), CLAIM).cap_needed > 20
    assert Decision(Rate(10, 20), CLAIM).cap_needed is None


@given(st.permutations("abcdefghij"), st.lists(st.sets(st.sampled_from("abcdefghij")), min_size=1))
def test_pruning_leaves_shifts_that_fail_and_none_to_spare(order, ways_to_fail):
    def fails(shifts):
        return any(way <= set(shifts) for way in ways_to_fail)

    kept = needed_shifts(order, lambda options: np.array([*map(fails, options)]))
    assert fails(kept)
    assert not any(fails(set(kept) - {name}) for name in kept)


def test_the_fixed_sample_bound_allows_four_failures_in_200_and_not_five():
    assert Rate(4, 200).high(0.95) <= 0.05 < Rate(5, 200).high(0.95)
