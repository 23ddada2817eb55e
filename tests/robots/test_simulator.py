"""Many episodes side by side: each is as it would be alone, and the analyses run on them."""

import itertools
import signal
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import robust_gym
from robust_gym.evaluation.play.evaluator import Evaluator
from robust_gym.evaluation.simulator import Options, Trial
from robust_gym.policies.actor import Actor
from robust_gym.robots.sim import playing
from tests.robots.biped import build

TERMS = ["projected_gravity", "joint_pos_rel", "joint_vel", "command"]
WORLDS = [
    {},
    {"latency_ms": 10, "noise_scale": 1, "payload_kg": 1},
    {"bumps_m": 0.02, "friction": 0.4, "encoder_offset_rad": 0.05},
    {"latency_ms": 100, "com_x_m": 0.03, "imu_pitch_deg": 5, "joint_friction_nm": 0.1},
    {"slope_deg": 55},
    {"latency_ms": 300, "kp_scale:left_*": 0.5},
]


def lean(observation):
    return 0.2 * np.tanh(observation[..., :4] + observation[..., -4:])


class Network(Actor):
    """It has a memory for each lane, as a recurrent network does."""

    name, takes_batches, restarts_lanes, is_pure = "network", True, True, True

    def __init__(self, on_call=lambda: None):
        self.on_call = on_call

    def fit(self, name, interface):
        pass

    def start(self, lanes, seed):
        return np.zeros((lanes, 4))

    def act(self, observations, memory, starts, masks=None):
        self.on_call()
        memory = np.where(starts[:, None], 0, memory) / 2 + lean(observations)
        return memory, memory


class Controller:
    """The network, as a user would write it for one robot."""

    def reset(self):
        self.memory = np.zeros(4)

    def __call__(self, observation):
        self.memory = self.memory / 2 + lean(observation)
        return self.memory


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    observation = {"terms": TERMS, "history": 2}
    return build(tmp_path_factory.mktemp("biped"), observation=observation, task={"seconds": 0.6})


def play(policy, robot, worlds, episodes=2, **options):
    with Evaluator(policy, robot, Options(**options)) as evaluator:
        return evaluator.rows(*evaluator.players, [Trial(world, 5, episodes) for world in worlds])


def test_a_row_is_the_same_alone_among_others_and_on_two_threads(robot, monkeypatch):
    alone = [play(Network(), robot, [world])[0] for world in WORLDS]
    assert len({row["episode_return"] for rows in alone for row in rows}) == 12
    assert {row["fell"] for rows in alone for row in rows} == {False, True}
    assert play(Network(), robot, WORLDS) == alone
    assert play(Network(), robot, WORLDS[:3]) == alone[:3]  # with a shorter delay line
    assert play(Network(), robot, WORLDS, n_jobs=2) == alone
    impure = Network()
    impure.is_pure = False
    assert play(impure, robot, WORLDS, n_jobs=2) == alone
    monkeypatch.setattr(playing, "LANES", 5)  # so that episodes follow each other in a lane
    monkeypatch.setattr(playing, "WIDTH", 2)
    assert play(Network(), robot, WORLDS[::-1]) == alone[::-1]


def test_a_controller_plays_as_its_network_does(robot):
    assert play(Controller(), robot, WORLDS, n_jobs=2) == play(Network(), robot, WORLDS)


def test_a_function_that_draws_random_numbers_follows_the_seed(robot):
    def jitter(observation):
        return np.random.normal(0, 0.1, 4)

    assert play(jitter, robot, WORLDS[:2])[1] == play(jitter, robot, WORLDS[1:2])[0]


def test_a_function_with_too_few_actions_is_refused(robot):
    with pytest.raises(ValueError, match=r"gives 3 actions.* takes 4"):
        play(lambda observation: np.zeros(3), robot, [{}])


@pytest.mark.parametrize("policy", [Network(), Controller(), lean], ids=["net", "class", "def"])
def test_watch_gives_the_row_of_play(robot, policy):
    with Evaluator(policy, robot) as evaluator:
        row, trace, frames, *_ = evaluator.simulator.watch(evaluator.players[0].actor, WORLDS[1], 5)
    assert row == play(policy, robot, WORLDS, 1)[1][0]
    assert trace["step"].tolist() == list(range(1, 31))
    assert trace["return"].iloc[-1] == pytest.approx(row["episode_return"])
    assert trace["torque_peak"].max() == row["torque_peak"]
    assert not frames


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "wild",
    [{"kp_scale": 1e14, "torque_scale": 1e14}, {"payload_kg": 1e308}, {"noise_scale": 1e20}],
    ids=["physics", "constants", "actions"],
)
def test_a_diverging_episode_fails_and_harms_no_other(robot, wild, monkeypatch, tmp_path, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(playing, "LANES", 2)
    policy = Network()
    if "noise_scale" in wild:
        policy.act = lambda seen, *rest: Network().act(
            np.where(abs(seen) < 1e9, seen, np.nan), *rest
        )
    [broken], *others = play(policy, robot, [wild, *WORLDS[:3]], 1)
    assert broken["fell"]
    assert np.isnan([broken["episode_return"], broken["tracking_error"]]).all()
    assert others == play(policy, robot, WORLDS[:3], 1)
    assert not list(Path().iterdir())
    assert capfd.readouterr() == ("", "")


def after(calls, do):
    counter = itertools.count()
    return counter, Network(lambda: next(counter) == calls and do())


def fail():
    raise RuntimeError("a broken policy")


def press_ctrl_c():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


@pytest.mark.parametrize(("do", "error"), [(fail, RuntimeError), (press_ctrl_c, KeyboardInterrupt)])
def test_an_error_or_ctrl_c_stops_every_thread_in_mid_episode(robot, do, error, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    threads, (calls, policy) = threading.active_count(), after(5, do)
    with pytest.raises(error):
        play(policy, robot, [{}], 500, n_jobs=2, max_episode_steps=10_000)
    assert next(calls) < 1000
    assert threading.active_count() == threads


def test_a_sweep_resumes_with_the_same_policy_only(robot, tmp_path, monkeypatch):
    monkeypatch.setattr(playing, "LANES", 2)

    def sweep(policy, **options):
        return robust_gym.sweep(policy, robot, worlds=WORLDS, episodes=2, progress=False, **options)

    with pytest.raises(RuntimeError):
        sweep(after(190, fail)[1], output=tmp_path)  # the calm episodes take 90 calls
    other = Network()
    other.act = lambda seen, memory, starts: (-lean(seen), memory)
    with pytest.raises(FileExistsError, match="other policies"):
        sweep(other, output=tmp_path)
    (resuming, policy), (afresh, twin) = after(-1, fail), after(-1, fail)
    pd.testing.assert_frame_equal(sweep(policy, output=tmp_path).episodes, sweep(twin).episodes)
    assert next(resuming) < next(afresh)


def test_the_analyses_find_the_slope_that_topples_it(robot):
    ranges = {"slope_deg": (0, 60), "noise_scale": (0, 0.1)}
    given = {"policy": Network(), "env": robot, "ranges": ranges, "progress": False}
    effects = robust_gym.sensitivity(**given, worlds=64)
    assert effects.table["parameter"][0] == "slope_deg"
    failure = robust_gym.find_failure(**given, require="fell == 0", worlds=32, episodes=1)
    assert 20 < failure.params["slope_deg"] <= 60
    claim = {"require": "fell == 0", "failure_rate": 0.2, "shrink": False}
    assert not robust_gym.certify(**given, **claim).passed
    assert robust_gym.certify(**given | {"ranges": {"slope_deg": (0, 5)}}, **claim).passed


def test_an_episode_longer_than_an_hour_is_refused(robot):
    with pytest.raises(ValueError, match="limit is 180,000"):
        play(Network(), robot, [{}], max_episode_steps=180_001)
