"""Of policies that fail a little too often, at most 5% are certified, whatever their habits."""

import errno
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import stats

from robust_gym import audit, certify
from robust_gym.analysis.sequential import FIRST_BATCH
from robust_gym.policies.recognize import RandomPolicy
from tests import habits
from tests.habits import GAINS, ZERO, Lottery, still

ALLOWED, EPISODES = 0.2, 30


class OwnRandomiser(gym.Wrapper):
    """Draws the ticket itself, from a generator that no reset seeds."""

    def __init__(self, rate, own_seed):
        super().__init__(Lottery(rate))
        self.rng = np.random.default_rng(own_seed)

    def reset(self, **options):
        first = super().reset(**options)
        self.unwrapped.ticket = self.rng.random()
        return first


class PlaceholderBox(Lottery):
    """Its ticket is the action that arrives, so only a gain of the right size fails it."""

    action_space = gym.spaces.Box(-100, 100, (1,), np.float32)

    def step(self, action):
        self.ticket = np.log(action[0] / 0.99) / np.log(1.01 / 0.99)
        return super().step(action)


class SilentFailure(Lottery):
    def step(self, action):
        observation, paid, *ends, _ = super().step(action)
        otherwise = {"is_success": np.nan} if self.own_seed % 2 else {}
        return observation, paid, *ends, {"is_success": True} if paid else otherwise


class ForgivesEffort(Lottery):
    def step(self, action):
        self.ticket += action[0]
        return super().step(action)


class WarmsUp:
    """It would pass every episode but its first, if it were let remember."""

    effort = -1

    def __call__(self, observation):
        self.effort += 1
        return ZERO + self.effort


# Each kind has its env, its policy, and what must hold.
PAID = "episode_return >= 1"
KINDS = {
    "ordinary": (Lottery, still, PAID),
    "seeds itself": (habits.OwnRandomState, still, PAID),
    "global generator": (habits.GlobalNumpy, still, PAID),
    "own randomiser": (OwnRandomiser, still, PAID),
    "placeholder Box": (PlaceholderBox, lambda _: ZERO + 1, PAID),
    "controller with memory": (ForgivesEffort, WarmsUp(), PAID),
    "missing success flag": (SilentFailure, still, "is_success == 1"),
}


def play_cases(kind, count):
    """For each case: its true failure rate, the failures seen, and whether it was certified."""
    env, policy, rule = KINDS[kind]
    cases = []

    @settings(max_examples=count, phases=[Phase.generate])
    @given(st.floats(ALLOWED + 0.001, ALLOWED + 0.02), st.integers(0, 2**31))
    def play(rate, own_seed):
        # Hypothesis repeats its favourite numbers, and cases must have seeds of their own.
        seed = 1000 * list(KINDS).index(kind) + len(cases)
        options = {"failure_rate": ALLOWED, "episodes": EPISODES, "seed": seed}
        found = certify(
            policy,
            lambda: env(rate, own_seed),
            GAINS,
            require=rule,
            shrink=False,
            progress=False,
            **options,
        )
        first = found.report.episodes["passes"][:FIRST_BATCH]
        cases.append((rate, (~first).sum(), found.passed))

    play()
    return np.array(cases).T


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [8, pytest.param(150, marks=pytest.mark.study)])
def test_at_most_one_in_twenty_is_certified(kind, count):
    rates, failures, certified = play_cases(kind, count)
    print(f"{kind}: {certified.sum():.0f} of {len(certified)} certified")
    assert len(certified) == count
    # A true share of 5% gives more than this in under one run of a hundred.
    assert certified.sum() <= stats.binom.ppf(0.99, count, 0.05)
    # The failures seen are those of independent draws: as many, and as scattered.
    scores = (failures - FIRST_BATCH * rates) / np.sqrt(FIRST_BATCH * rates * (1 - rates))
    assert abs(scores.mean()) < 3.5 / np.sqrt(count)
    assert np.sum(scores**2) < stats.chi2.ppf(0.999, count)


@pytest.mark.parametrize("kind", KINDS)
def test_a_policy_that_never_fails_is_certified_in_each_kind(kind):
    env, policy, rule = KINDS[kind]
    options = {"failure_rate": ALLOWED, "episodes": EPISODES, "shrink": False, "progress": False}
    assert certify(policy, lambda: env(-0.01, 0), GAINS, require=rule, **options).passed


class PaysEffort(Lottery):
    def step(self, action):
        return ZERO, float(action[0]) + self.ticket, True, False, {}


@pytest.mark.parametrize(
    ("env", "policy"),
    [
        (Lottery, still),
        (PaysEffort, still),
        (PaysEffort, lambda _: ZERO - 1),
        (PaysEffort, lambda _: np.random.uniform(-1, 1, 1)),
    ],
    ids=["never paid", "as good", "worse", "random itself"],
)
def test_no_default_threshold_for_a_policy_no_better_than_random(env, policy, tmp_path):
    with pytest.raises(ValueError, match="cannot be told from a random one"):
        audit(policy, lambda: env(2), GAINS, output=tmp_path / "audit.html", progress=False)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", [".html", ".json"])
def test_a_full_disk_leaves_the_page_and_its_json_both_old(suffix, tmp_path, monkeypatch):
    files = tmp_path / "audit.html", tmp_path / "audit.json"
    for path in files:
        path.write_text("old")
    write = Path.write_bytes

    def write_until_full(path, data):
        if "audit" in path.name and path.suffix == suffix:
            write(path, data[:10])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, data)

    monkeypatch.setattr(Path, "write_bytes", write_until_full)
    monkeypatch.setattr("robust_gym.analysis.page.audit_page.render", lambda *_: "the new page")
    arguments = still, lambda: Lottery(0), GAINS, 1, 400, files[0]
    with pytest.raises(OSError, match="No space"):
        audit(*arguments, overwrite=True, progress=False)
    assert {path: path.read_text() for path in tmp_path.iterdir() if path.is_file()} == (
        dict.fromkeys(files, "old")
    )
    monkeypatch.setattr(Path, "write_bytes", write)
    audit(*arguments, progress=False)
    assert all(path.read_text() != "old" for path in files)


class Runway(gym.Env):
    """Action 0 earns 1 and goes on. Action 1, or the twelfth step, ends the episode."""

    observation_space = gym.spaces.Box(-9, 9, (1,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, prize):
        self.prize = prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return ZERO, {}

    def step(self, action):
        self.time += 1
        reward = self.prize if self.time == 12 else 1.0 - action
        return ZERO, reward, bool(action == 1 or self.time == 12), False, {}


def test_no_default_threshold_for_a_policy_that_always_falls(tmp_path):
    options = {"ranges": {"obs_noise": (0, 1)}, "episodes": 300, "output": tmp_path / "a.html"}
    with pytest.raises(ValueError, match="Most nominal episodes terminate, after 12 steps"):
        audit(lambda observation: 0, lambda: Runway(prize=0.0), **options)
    assert audit(lambda observation: 0, lambda: Runway(prize=100.0), **options).certificate.passed


def test_a_random_policy_takes_placeholder_bounds_for_one():
    policy = RandomPolicy(gym.spaces.Box(-100, 100, (3,)))
    assert 0.9 < np.abs([policy(None) for _ in range(100)]).max() <= 1
