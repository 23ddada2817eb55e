import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from robust_gym import find_failure, sweep
from robust_gym.analysis.methods.search import Box, Search, least_worlds
from tests.analysis.cases import Formula, formula, idle
from tests.analysis.wagers import Gambler, Wagers
from tests.helpers import CARTPOLE, balance

CENTRE = np.array([0.6, -0.6, 0.5, 0, 0, 0])
# Each region's margin, its size, the distance of its nearest point and the coordinates it needs.
REGIONS = {
    "half-space": (lambda x: 1.6 - x[..., :4].sum(-1), 8, 0.8, {0, 1, 2, 3}),
    "corner": (lambda x: (0.4 - x[..., :3]).max(-1), 7, 0.4 * 3**0.5, {0, 1, 2}),
    "island": (
        lambda x: np.linalg.norm((x - CENTRE)[..., :3], axis=-1) - 0.4,
        6,
        np.linalg.norm(CENTRE) - 0.4,
        {0, 1, 2},
    ),
}


def search(region, seed, cliff, noise):
    margin, size = REGIONS[region][:2]
    rng = np.random.default_rng(seed)

    def oracle(points, repeats):
        margins = margin(points)[:, None] + rng.normal(0, noise, 5 * repeats)
        return np.sign(margins) if cliff else margins

    return Search(oracle, Box(*np.full((2, size), np.inf)), 1024, rng).run()


@pytest.mark.parametrize("noise", [0, 0.02])
@pytest.mark.parametrize("cliff", [False, True], ids=["slope", "cliff"])
@pytest.mark.parametrize("region", REGIONS)
def test_the_search_comes_close_and_moves_nothing_needless(region, cliff, noise):
    distance, needed = REGIONS[region][2:]
    found = np.array([search(region, seed, cliff, noise) for seed in range(20)])
    depth = stats.t.ppf(0.99, 19) * noise / 20**0.5  # at which 20 episodes can show a failure
    assert np.median(np.linalg.norm(found, axis=1)) <= 1.05 * distance + depth
    assert set(found.nonzero()[1]) == needed


@given(st.integers(1, 12), st.integers(0, 300), st.integers(0, 99))
def test_the_search_keeps_to_its_budget_and_its_box(size, spare, seed):
    rng, spent = np.random.default_rng(seed), []
    box = Box(*rng.choice([0, 2, np.inf], (2, size)))

    def oracle(points, repeats):
        assert np.array_equal(box.snap(points), points)
        spent.append(len(points) * repeats)
        return 0.7 - abs(points).sum(axis=1)[:, None] + rng.normal(0, 0.1, 2 * repeats)

    Search(oracle, box, least_worlds(size) + spare, rng).run()
    assert sum(spent) <= least_worlds(size) + spare


def test_it_finds_a_failure_that_needs_several_parameters(tmp_path):
    env, ranges = formula(lambda x, rng: 1.2 - x[0] + x[1], size=4)
    failure = find_failure(idle, env, ranges, threshold=0, worlds=512, episodes=1, progress=False)
    assert failure.found
    assert failure.params == pytest.approx({"x0": 0.6, "x1": -0.6}, abs=0.15)
    assert 1 <= failure.distance / (0.6 * 2**0.5) <= 1.05
    assert len(failure.report.episodes) <= 512
    assert "x0 at" in str(failure)
    assert len(failure.plot(tmp_path / "search.png").axes) == 2


def test_the_answer_replays_and_scales_are_measured_in_logs():
    ranges = {"force_scale": (0.01, 1), "action_delay": (0, 1)}
    options = {"max_episode_steps": 80, "progress": False}
    failure = find_failure(balance, CARTPOLE, ranges, threshold=75, worlds=60, **options)
    shares = math.log(failure.params["force_scale"], 0.01), failure.params.get("action_delay", 0)
    assert failure.distance == pytest.approx(math.hypot(*shares))
    seeds = {"seed": failure.seeds.start, "episodes": len(failure.seeds)}
    again = sweep(balance, CARTPOLE, worlds=[failure.params], **seeds, **options)
    assert again.episodes["episode_return"].mean() == failure.score < 75


def test_failing_at_nominal_and_never_failing_are_results():
    env, ranges = formula(lambda x, rng: 1, size=2)
    never = find_failure(idle, env, ranges, threshold=0, worlds=40)
    assert (never.found, never.params, never.distance) == (False, {}, math.inf)
    assert "not proof" in str(never)
    assert never.to_dict()["distance"] is None
    already = find_failure(idle, env, ranges, threshold=2, worlds=40)
    assert (already.found, already.params, already.distance) == (True, {}, 0)
    assert "already fails" in str(already)
    assert [len(each.plot().axes) for each in (never, already)] == [1, 1]


def test_one_unlucky_episode_is_no_failure():
    env, ranges = formula(lambda x, rng: -1 if rng.random() < 0.03 else 1, size=3)
    failure = find_failure(idle, env, ranges, threshold=0, worlds=600, episodes=1)
    assert (failure.report.episodes["episode_return"] < 0).any()
    assert not failure.found


def test_a_small_search_still_confirms_a_noisy_failure():
    options = {"worlds": 40, "progress": False}
    rising = Gambler(lambda worlds: 1.5 * worlds[:, 0])
    assert all(find_failure(rising, Wagers(), seed=seed, **options).found for seed in range(10))


def test_a_cost_fails_above_its_threshold():
    env, ranges = formula(lambda x, rng: x[0], size=2)
    options = {"metric": "cost", "higher_is_better": False, "worlds": 200, "episodes": 1}
    failure = find_failure(idle, env, ranges, threshold=0.5, **options)
    assert failure.params == pytest.approx({"x0": -0.5}, abs=0.02)


def test_a_diverged_episode_fails_its_world():
    env, ranges = formula(lambda x, rng: math.nan if x[1] > 0.5 else 1, size=2)
    with pytest.warns(UserWarning, match="diverged"):
        failure = find_failure(idle, env, ranges, threshold=0, worlds=200, episodes=1)
    assert failure.params == pytest.approx({"x1": 0.5}, abs=0.02)
    assert "episodes diverge" in str(failure)
    assert "diverged" in str(failure.report)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ranges": {"x0": (1, -1)}}, "low then high"),
        ({"ranges": {"x0": (-5, 1)}}, "x0 must be"),
        ({"ranges": {"x0": (0.5, 1)}}, "must hold the nominal"),
        ({"worlds": 10}, "at least 26"),
        ({"worlds": 10**8}, "the limit is"),
        ({"threshold": math.nan}, "threshold"),
        ({"policy": {"a": idle, "b": idle}}, "one policy"),
    ],
)
def test_bad_input_is_refused_before_any_episode(changes, message):
    env, ranges = formula(lambda x, rng: 1, size=2)
    before = Formula.played
    with pytest.raises(ValueError, match=message):
        find_failure(**{"policy": idle, "env": env, "ranges": ranges, "threshold": 0, **changes})
    assert Formula.played == before
