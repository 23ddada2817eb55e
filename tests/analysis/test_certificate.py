import math
import re

import numpy as np
import pytest

from robust_gym import certify
from robust_gym.analysis.space import Space, kept_share
from robust_gym.parameters.spans import Span
from tests.analysis.cases import formula, idle
from tests.analysis.wagers import Gambler, Wagers
from tests.helpers import CARTPOLE, balance, lean


def test_the_box_cuts_the_side_that_fails_and_keeps_the_rest(tmp_path):
    env, ranges = formula(lambda x, rng: 0.41 - x[0] + 1e-9 * x[1], size=2)
    promise = certify(idle, env, ranges, threshold=0)
    assert (promise.passed, promise.verdict) == (False, "fail")
    (low, high), whole = promise.ranges.values()
    assert (low, whole) == (-1, (-1, 1))
    assert 0.3 <= high <= 0.41
    assert promise.share == pytest.approx(((high + 1) / 2 + 1) / 2)
    assert promise.table["passed"].tolist() == [False, True]
    assert promise.report.episodes["seed"].is_unique
    assert promise.report.episodes["x0"].is_unique
    assert f"Certified with x0 from -1 to {high}:" in " ".join(promise.sentences())
    assert "not a promise about each world" in " ".join(promise.sentences())
    promise.plot(tmp_path / "certificate.png")
    assert (tmp_path / "certificate.png").exists()


def test_a_box_cuts_scales_in_logs_and_whole_numbers_toward_nominal():
    scale, delay = Span("scale", 0.25, 4, 1, False, True), Span("delay", 0, 3, 0, True, False)
    whole = Space([scale, delay])
    half = whole.cut(dict.fromkeys(whole.sides, 0.5))
    assert half.ranges == {"scale": (0.5, 2), "delay": (0, 1)}
    assert [*map(kept_share, whole.spans, half.spans)] == pytest.approx([1 / 2, 1 / 3])
    assert whole.coordinates([{"scale": 0.5, "delay": 3}]).tolist() == [[-0.5, 1]]


@pytest.mark.parametrize("shrink", [False, True])
def test_a_policy_that_never_fails_passes_within_100_episodes(shrink):
    assert certify(Gambler(0), env := Wagers(3), shrink=shrink, progress=False).passed
    assert env.played <= 100


@pytest.mark.parametrize("seed", range(4))
def test_the_box_never_holds_a_level_that_always_fails_though_the_whole_passes(seed):
    promise = certify(Gambler(lambda w: w[:, 0] > 0.96), Wagers(), seed=seed, progress=False)
    assert promise.passed
    assert 0.8 < promise.ranges["x0"][1] < 0.96


def test_a_cap_that_is_too_small_is_undecided_and_says_how_to_go_on():
    promise = certify(Gambler(0), Wagers(), episodes=58, progress=False)
    assert (promise.verdict, promise.passed, promise.ranges) == ("undecided", False, {})
    cap = int(re.search(r"episodes=(\d+)", str(promise))[1])
    assert certify(Gambler(0), Wagers(), episodes=cap, progress=False).passed


@pytest.mark.parametrize(
    ("text", "per_second"), [("1/h", 1 / 3600), ("1/10h", 1 / 36_000), (" 3 / 2 MIN", 1 / 40)]
)
def test_a_rate_in_time_is_a_share_of_episodes_of_their_length(text, per_second):
    options = {"threshold": 0, "max_episode_steps": 5, "episodes": 10, "progress": False}
    promise = certify(balance, CARTPOLE, ["length_scale"], failure_rate=text, **options)
    assert promise.to_dict()["failure_rate"] == pytest.approx(1 - math.exp(-0.1 * per_second))


def test_a_rate_in_time_is_refused_if_episodes_that_pass_end_early():
    with pytest.raises(ValueError, match="end before the time limit"):
        certify(lean, CARTPOLE, ["length_scale"], threshold=1, failure_rate="1/min")


def test_without_shrinking_a_range_need_not_hold_nominal():
    env, _ = formula(lambda x, rng: x[0], size=1)
    assert certify(idle, env, {"x0": (0.5, 1)}, threshold=0.4, shrink=False).passed
    with pytest.raises(ValueError, match="must hold the nominal"):
        certify(idle, env, {"x0": (0.5, 1)}, threshold=0.4)


def test_diverged_episodes_fail():
    with pytest.warns(UserWarning, match="diverged"):
        promise = certify(idle, *formula(lambda x, rng: math.nan, size=1), threshold=0)
    assert (promise.share, promise.ranges) == (0, {})
    assert promise.table["failures"].tolist() == [16]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"episodes": 9}, "episodes"),
        ({"failure_rate": 0}, "rate"),
        ({"confidence": 1}, "conf"),
        ({"failure_rate": "1/h"}, "no length in seconds"),
        ({"failure_rate": "1/year"}, "such as '1/h'"),
        ({"failure_rate": "1/0h"}, "such as '1/h'"),
    ],
)
def test_a_claim_that_cannot_be_shown_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        certify(idle, *formula(lambda x, rng: 1, size=1), threshold=0, **changes)


@pytest.mark.parametrize("seed", [5, 9])
def test_failures_that_come_by_chance_cost_no_harmless_range_much(seed):
    policy = Gambler(lambda worlds: np.where(worlds[:, 0] > 0.5, 1, 0.03))
    _, *harmless = certify(policy, Wagers(20), episodes=20_000, seed=seed).kept.values()
    assert np.mean(harmless) > 0.9


def test_a_pass_with_no_room_for_its_box_says_both():
    promise = certify(Gambler(lambda w: w[:, 0] > 0.999), Wagers(2), episodes=200, progress=False)
    assert (promise.passed, promise.ranges) == (True, {})
    assert "But they hold a level that fails" in " ".join(promise.sentences())
