"""How often a verdict is wrong, where the truth is known. `-rP` shows the shares."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

from robust_gym import audit, compare, find_failure
from robust_gym.analysis.audit.verdict import Decision
from robust_gym.analysis.evidence import Claim, Paired, Rate
from tests.analysis.wagers import CORNERED, Gambler, Wagers, in_the_corner
from tests.helpers import few_or_study

CLAIM = Claim(failure_rate=0.05, confidence=0.95)


@pytest.fixture
def audited(tmp_path, monkeypatch):
    monkeypatch.setattr("robust_gym.analysis.page.audit_page.render", lambda *_: "the page")
    options = {"output": tmp_path / "audit.html", "overwrite": True, "progress": False}
    return lambda risk, **rest: audit(Gambler(risk), Wagers(), **options, **rest)


def verdicts(old, new, trials, size=1):
    found = Counter(
        compare(old, new, Wagers(size), seed=seed, progress=False).verdict for seed in range(trials)
    )
    print(dict(found))
    return found


@pytest.mark.parametrize("episodes", [100, 400, 1600])
def test_the_exact_chance_of_a_wrong_verdict_is_within_the_confidence(episodes):
    counts = np.arange(episodes // 8)
    said = np.array([Decision(Rate(count, episodes), CLAIM).verdict for count in counts])
    assert said[-1] == "fail"  # as are all the higher counts
    false_pass = stats.binom.pmf(counts[said == "pass"], episodes, 0.050001).sum()
    false_fail = 1 - stats.binom.pmf(counts[said != "fail"], episodes, 0.05).sum()
    print(false_pass, false_fail)
    assert max(false_pass, false_fail) <= 0.05


@pytest.mark.study
@pytest.mark.parametrize(
    ("rate", "trials", "usual", "wrong"),
    [
        (0.005, 20, "pass", "fail"),
        (0.049, 60, "undecided", "fail"),
        (0.051, 60, "undecided", "pass"),
        (0.15, 20, "fail", "pass"),
    ],
)
def test_an_audits_verdict_is_seldom_wrong(rate, trials, usual, wrong, audited):
    found = Counter(audited(rate, episodes=1000, seed=seed).verdict for seed in range(trials))
    print(dict(found))
    assert found[wrong] <= 0.05 * trials
    assert found[usual] >= 0.75 * trials


@pytest.mark.parametrize(
    ("rate", "verdict"), [(0.005, "pass"), (0.051, "undecided"), (0.15, "fail")]
)
def test_an_audits_verdict_follows_the_true_rate(rate, verdict, audited):
    assert audited(rate, episodes=1000).verdict == verdict


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.02, 0.035, 0.07, 0.09])
def test_the_episodes_that_are_named_usually_decide(rate):
    rng, decided = np.random.default_rng(0), []
    for failures in rng.binomial(200, rate, 100):
        if needed := Decision(Rate(failures, 200), CLAIM).episodes_to_decide:
            again = Decision(Rate(rng.binomial(needed, rate), needed), CLAIM)
            decided.append(again.verdict != "undecided")
    print(f"{sum(decided)} of {len(decided)}")
    assert np.mean(decided) >= 0.7


def test_an_undecided_audit_names_a_budget_that_decides_it(audited):
    first = audited(0.02, episodes=300)
    assert first.verdict == "undecided"
    assert audited(0.02, episodes=first.episodes_needed, seed=1).verdict == "pass"


def test_a_count_on_the_allowed_rate_still_names_a_budget():
    assert Decision(Rate(1, 20), CLAIM).episodes_to_decide > 20


@pytest.mark.slow
@few_or_study("trials", 20, 200)
def test_a_policy_is_seldom_called_worse_than_its_copy(trials):
    found = verdicts(Gambler(0.05), Gambler(0.05, die=1), trials)
    assert found["worse"] + found["mixed"] <= 0.05 * trials


@pytest.mark.slow
@few_or_study("trials", 10, 200)
def test_a_rise_from_5_to_10_percent_is_found(trials):
    assert verdicts(Gambler(0.05), Gambler(0.1, die=1), trials)["worse"] >= 0.9 * trials


@few_or_study("trials", 1, 30)
def test_a_better_policy_that_fails_in_a_corner_is_mixed(trials):
    for seed in range(trials):
        change = compare(Gambler(0.12), CORNERED, Wagers(3), seed=seed, progress=False)
        assert (change.verdict, change.high < 0) == ("mixed", True)
        assert in_the_corner(np.array([[w["x0"], w["x1"]] for w in change.regressions])).all()


@few_or_study("trials", 2, 40)
def test_a_rate_below_the_threshold_is_seldom_called_a_failure(trials):
    options = {"metric": "terminated", "higher_is_better": False, "threshold": 0.2, "worlds": 200}
    found = [
        find_failure(Gambler(0.11), Wagers(2), seed=seed, progress=False, **options).found
        for seed in range(trials)
    ]
    print(f"{sum(found)} of {trials}")
    assert np.mean(found) <= 0.05


def test_an_audit_does_not_say_that_such_a_rate_breaks_it(audited):
    found = audited(0.11, metric="terminated", higher_is_better=False, threshold=0.2, episodes=1000)
    assert not found.failure.found
    assert "It breaks" not in str(found)


def test_tangos_interval_has_its_published_value():
    """Agresti and Min (2005) work it out for 86 and 150 changes of mind among 1,600 people."""
    assert Paired(150, 86, 1600).interval(0.95) == pytest.approx((-0.059, -0.021), abs=5e-4)


def test_with_no_disagreement_tangos_interval_has_a_closed_form():
    half = 1.959964**2 / (100 + 1.959964**2)
    assert Paired(0, 0, 100).interval(0.95) == pytest.approx((-half, half))
    assert Paired(0, 100, 100).interval(0.95) == pytest.approx((1 - 2 * half, 1))


@pytest.mark.parametrize(
    ("only_first", "only_second", "pairs"), [(0.05, 0.05, 200), (0.02, 0.1, 100), (0, 0.02, 500)]
)
def test_tangos_interval_covers(only_first, only_second, pairs):
    chances = [only_first, only_second, 1 - only_first - only_second]
    draws = np.random.default_rng(0).multinomial(pairs, chances, 4000)[:, :2]
    covered = 0
    for (first, second), count in Counter(map(tuple, draws.tolist())).items():
        low, high = Paired(first, second, pairs).interval(0.95)
        covered += count * (low <= only_second - only_first <= high)
    print(covered / 4000)
    assert 0.94 <= covered / 4000 <= 0.99
