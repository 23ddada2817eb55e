import math

import pytest
from scipy import stats

from robust_gym import certify
from robust_gym.analysis.evidence import Claim, Rate
from tests.analysis.cases import formula, idle
from tests.analysis.wagers import Gambler, Wagers
from tests.helpers import CARTPOLE, balance


def test_the_bound_is_clopper_and_pearsons():
    claim = Claim(failure_rate=0.05, confidence=0.95)
    assert Rate(4, 200).high(0.95) <= 0.05 < Rate(5, 200).high(0.95)
    assert claim.least_episodes() == 59
    assert claim._replace(failure_rate=0.01).least_episodes() == 299


def test_it_stops_at_the_first_share_that_fails(tmp_path):
    env, ranges = formula(lambda x, rng: 0.41 - abs(x[0]) + 1e-9 * x[1], size=2)
    promise = certify(idle, env, ranges, threshold=0)
    assert (promise.passed, promise.share) == (False, 0.4)
    assert promise.ranges == {"x0": (-0.4, 0.4), "x1": (-0.4, 0.4)}
    assert promise.table["passed"].tolist() == [True] * 4 + [False]
    assert (promise.table["episodes"] == 200).all()
    assert promise.report.episodes["seed"].is_unique
    assert promise.report.episodes["x0"].is_unique
    assert "not a promise about each world" in " ".join(promise.sentences())
    promise.plot(tmp_path / "certificate.png")
    assert (tmp_path / "certificate.png").exists()


def test_shares_shrink_scales_in_logs_and_whole_numbers_toward_nominal():
    ranges = {"length_scale": (0.25, 4), "action_delay": (0, 3)}
    options = {"failure_rate": 0.2, "confidence": 0.9, "episodes": 11, "max_episode_steps": 2}
    promise = certify(balance, CARTPOLE, ranges, threshold=2, **options)
    assert (promise.passed, promise.share, promise.ranges) == (True, 1, ranges)
    half = promise.report.episodes.iloc[:55]
    assert half["length_scale"].between(0.5, 2).all()
    assert set(half["action_delay"]) == {0, 1}


def test_without_shrinking_a_range_need_not_hold_nominal():
    env, _ = formula(lambda x, rng: x[0], size=1)
    assert certify(idle, env, {"x0": (0.5, 1)}, threshold=0.4, shrink=False).passed
    with pytest.raises(ValueError, match="must hold the nominal"):
        certify(idle, env, {"x0": (0.5, 1)}, threshold=0.4)


def test_diverged_episodes_fail():
    with pytest.warns(UserWarning, match="diverged"):
        promise = certify(idle, *formula(lambda x, rng: math.nan, size=1), threshold=0)
    assert (promise.share, promise.ranges) == (0, {})
    assert promise.table["failures"].tolist() == [200]


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"episodes": 58}, "at least 59"), ({"failure_rate": 0}, "rate"), ({"confidence": 1}, "conf")],
)
def test_a_claim_that_cannot_be_shown_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        certify(idle, *formula(lambda x, rng: 1, size=1), threshold=0, **changes)


@pytest.mark.slow
@pytest.mark.parametrize("shrink", [False, True])
def test_a_false_claim_passes_no_more_often_than_the_confidence_allows(shrink):
    """Every share fails at 5.1%, so any that is certified is a false claim."""
    options = {"policy": Gambler(0.051), "env": Wagers(), "shrink": shrink, "progress": False}
    passes = sum(certify(seed=seed, **options).share > 0 for seed in range(400))
    print(f"{passes} of 400")
    assert passes <= 0.05 * 400
    assert stats.binomtest(passes, 400, stats.binom.cdf(4, 200, 0.051)).pvalue > 0.01
