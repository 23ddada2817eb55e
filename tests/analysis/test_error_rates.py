"""How often a verdict is wrong, where the truth is known. `-rP` shows the shares."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

from robust_gym import audit, certify, compare, find_failure
from tests.analysis.wagers import CORNERED, Gambler, Wagers, in_the_corner
from tests.helpers import few_or_study


@pytest.fixture
def audited(tmp_path, monkeypatch):
    monkeypatch.setattr("robust_gym.analysis.page.audit_page.render", lambda *_: "the page")
    options = {"output": tmp_path / "audit.html", "overwrite": True, "progress": False}
    return lambda risk, size=1, **rest: audit(Gambler(risk), Wagers(size), **options, **rest)


def verdicts(old, new, trials, size=1):
    found = Counter(
        compare(old, new, Wagers(size), seed=seed, progress=False).verdict for seed in range(trials)
    )
    print(dict(found))
    return found


@pytest.mark.parametrize(
    ("rate", "verdict"), [(0.005, "pass"), (0.051, "undecided"), (0.15, "fail")]
)
def test_an_audits_verdict_follows_the_true_rate(rate, verdict, audited):
    assert audited(rate, episodes=1000).verdict == verdict


@pytest.mark.slow
@few_or_study("trials", 20, 200)
def test_a_policy_is_seldom_called_worse_than_its_copy(trials):
    found = verdicts(Gambler(0.05), Gambler(0.05, die=1), trials)
    assert found["worse"] + found["mixed"] <= 0.05 * trials


@few_or_study("trials", 1, 30)
def test_a_better_policy_that_fails_in_a_corner_is_mixed(trials):
    for seed in range(trials):
        change = compare(Gambler(0.12), CORNERED, Wagers(3), seed=seed, progress=False)
        assert (change.verdict, change.difference < 0) == ("mixed", True)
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
    flag = {"metric": "terminated", "higher_is_better": False, "threshold": 0.2}
    found = audited(0.11, failure_rate=0.2, episodes=1000, **flag)
    assert not found.failure.found
    assert "It breaks" not in str(found)


def is_seldom(count, trials, share=0.05):
    """A true share of that gives more in under one run of a hundred."""
    return count <= stats.binom.ppf(0.99, trials, share)


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "wrong"), [(0.0499, "fail"), (0.0501, "pass")])
@few_or_study("trials", 5, 200)
def test_a_verdict_is_seldom_wrong_when_it_is_run_again_with_larger_caps(rate, wrong, trials):
    found, options = Counter(), {"shrink": False, "progress": False}
    for seed in range(trials):
        tries = (certify(Gambler(rate), Wagers(), episodes=n, seed=seed, **options) for n in CAPS)
        found[next((t.verdict for t in tries if t.verdict != "undecided"), "undecided")] += 1
    print(dict(found))
    assert is_seldom(found[wrong], trials)


CAPS = (200, 1000, 8000)
RISKS = {
    "just too high everywhere": lambda worlds: np.full(len(worlds), 0.051),
    "a gentle slope": lambda worlds: 0.04 + 0.06 * np.abs(worlds[:, 0]),
    "a bump that no model fits": lambda worlds: 0.03 + 0.2 * (abs(worlds[:, 0] - 0.3) < 0.15),
    "a steep slope": lambda worlds: np.clip(worlds[:, 0] + worlds[:, 1] - 0.3, 0.01, 1),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", RISKS)
@few_or_study("trials", 3, 100)
def test_a_box_is_seldom_wrong(kind, trials):
    rng, rates = np.random.default_rng(0), []
    for seed in range(trials):
        ranges = certify(Gambler(RISKS[kind]), Wagers(3), seed=seed, progress=False).ranges
        if ranges:
            rates.append(
                RISKS[kind](rng.uniform(*np.transpose([*ranges.values()]), (10**5, 3))).mean()
            )
    wrong = np.greater(rates, 0.05).sum()
    print(f"{len(rates)} boxes in {trials} trials, of which {wrong} are wrong")
    assert is_seldom(wrong, trials)
    assert len(rates) == trials or kind != "a steep slope"


CULPRITS = {  # of three parameters, with their chance of a failure
    "two alone": (2, lambda a, b, _: 0.9 * ((a > 0.7) | (b < -0.6))),
    "three alone": (3, lambda a, b, c: np.maximum.reduce([a, -b, c]).clip(0) ** 4),
    "two together": (2, lambda a, b, _: 0.9 * ((a > 0.3) & (b < -0.3))),
    "three together": (3, lambda a, b, c: 1.0 * ((a > 0) & (b < 0) & (c > 0.1))),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", CULPRITS)
@few_or_study("trials", 2, 100)
def test_of_twenty_parameters_those_that_matter_come_first_and_the_rest_stay_whole(
    kind, trials, audited
):
    (count, chance), right, kept = CULPRITS[kind], 0, []
    for seed in range(trials):
        places = np.random.default_rng(seed).permutation(20)[:3]
        names = {f"x{place}" for place in places[:count]}
        found = audited(lambda w, at=places: 0.002 + chance(*w[:, at].T), size=20, seed=seed)
        right += set(found.causes["parameter"][:count]) == names
        shares = found.certificate.kept
        kept.append(np.mean([shares[name] for name in shares.keys() - names]))
    print(f"{right} of {trials}; the box keeps {np.mean(kept):.1%}, and at least {min(kept):.1%}")
    assert right >= 0.9 * trials
    assert np.mean(kept) >= 0.9


@pytest.mark.slow
@few_or_study("trials", 10, 200)
def test_a_rise_from_5_to_10_percent_is_found_in_half_of_the_cap(trials):
    env = Wagers()
    found = Counter(
        compare(Gambler(0.05), Gambler(0.1, die=1), env, seed=seed, progress=False).verdict
        for seed in range(trials)
    )
    print(dict(found), env.played / trials / 2, "episodes of each")
    assert found["worse"] >= 0.9 * trials
    assert env.played / trials / 2 <= 1000


@pytest.mark.parametrize("seed", range(3))
def test_a_policy_that_is_no_worse_than_the_margin_passes_though_it_may_be_better(seed):
    change = compare(Gambler(0.035), Gambler(0.025, die=1), Wagers(), seed=seed, progress=False)
    assert change.high <= 0.02
    assert change.verdict in ("same", "better")
