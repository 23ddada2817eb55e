"""The parts of a repair's recipe that only a long training would otherwise show."""

from itertools import cycle

import numpy as np
import pytest
import torch as th

from robust_agents.deep.ppo.policies import OBSERVATION, WORLD
from robust_agents.deep.standardize import Standardize
from robust_agents.finetuning import policy as policy_module
from robust_agents.finetuning import robot_lanes, tuner
from robust_agents.finetuning.originals import recognize
from robust_agents.finetuning.tuner import Tuning
from robust_gym import replay, robots
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.study import set_up
from robust_gym.evaluation.simulator import Options
from robust_gym.robots.sim.physics import Motion
from robust_gym.robots.tasks.velocity.task import Velocity


def quadruped_lanes(monkeypatch, steps=25):
    monkeypatch.setattr(robot_lanes, "LANES", 1)
    monkeypatch.setattr(robot_lanes, "NEAR_FALL_COST", 0)
    robot = robots.load("quadruped")
    arguments = {"payload_kg": (0, 80)}, Criterion.read(), 0, Options(max_episode_steps=steps)
    with set_up(robot.policy, robot, *arguments) as setup:
        return robot_lanes.RobotLanes(robot, setup, threads=1)


@pytest.mark.parametrize(("left", "share"), [(1, 1), (0.5, 1), (0.25, 0.7), (0, 0.4)])
def test_the_noise_fades_over_the_second_half(left, share):
    tuning = Tuning(np.array([0.1, 0.5]), last_noise=0.4, discount=1, trace_decay=1, radius=0)
    assert tuning.noise_at(left) == pytest.approx([0.1 * share, 0.5 * share])


@pytest.mark.parametrize(
    ("tilt_deg", "height", "nearness"),
    [(0, 0.5, 0), (0, 0.6, 0), (30, 0.5, 0.5), (15, 0.35, 0.5), (90, 0.5, 1), (0, np.nan, 1)],
)
def test_nearness_to_a_fall_is_the_worse_of_tipping_and_sinking(tilt_deg, height, nearness):
    unused = np.zeros((1, 3))
    task = robots.load("quadruped").task
    height_m = np.array([2 * height * task.start_height])
    motion = Motion(unused, np.cos(np.radians([tilt_deg])), height_m, *[unused] * 4)
    assert task.nearness_to_failure(motion) == pytest.approx([nearness])


@pytest.mark.parametrize(("payload_kg", "falls"), [(2.0, False), (80.0, True)])
def test_a_robots_lanes_pay_a_sweeps_rewards_less_the_cost_of_a_fall(
    payload_kg, falls, monkeypatch
):
    monkeypatch.setattr(robot_lanes, "MISS_COST", 0)
    lanes, world = quadruped_lanes(monkeypatch), {"payload_kg": payload_kg}
    lanes.failure_cost, lanes.next_params[0] = 100, world
    lanes.seed(7)
    lanes.reset()
    swept = replay(lambda _: np.zeros(12), lanes.robot, world, seed=7, max_episode_steps=25).row
    earned = sum(lanes.step(np.zeros((1, 12)))[1][0] for _ in range(swept["length"]))
    assert swept["fell"] == falls
    assert earned == pytest.approx(swept["episode_return"] - 100 * falls, abs=1e-3)


def test_a_miss_is_the_error_over_what_the_audit_allows():
    """That is 0.1 m/s and 0.2 rad/s at rest, and 62% of a brisk command."""
    speeds, commands = np.array([[0.05, -0.2, 0.1], [0.38, 0, 0]]), np.array([[0, 0, 0], [1, 0, 0]])
    misses = robots.load("quadruped").task.misses(Motion(speeds, *[None] * 6), commands)
    assert misses == pytest.approx(np.array([[0.5, -2, 0.5], [-1, 0, 0]]))


@pytest.mark.parametrize(("sways", "cost"), [(False, 0.5 * np.log(1 + 1.6)), (True, 0)])
def test_a_steady_miss_has_a_cost_and_a_sway_has_none(sways, cost, monkeypatch):
    lanes, signs = quadruped_lanes(monkeypatch, steps=150), cycle([1, -1] if sways else [1])
    monkeypatch.setattr(Velocity, "misses", lambda *_: np.array([[2.0 * next(signs), 0, 0]]))
    monkeypatch.setattr(Velocity, "reward", lambda *_: np.zeros(1))
    lanes.next_params[0] = {"payload_kg": 0.0}
    lanes.reset()
    rewards = [lanes.step(np.zeros((1, 12)))[1][0] for _ in range(151)]
    assert rewards[149] == pytest.approx(-cost, abs=1e-3)
    assert rewards[150] == 0  # in the next episode


def quadruped_tuner(monkeypatch):
    monkeypatch.setattr(tuner, "STEPS_IN_AN_UPDATE", 8)
    monkeypatch.setattr(tuner, "BATCH", 8)
    lanes = quadruped_lanes(monkeypatch)
    network = recognize(lanes.robot.policy).read(lanes.robot.wiring.interface)
    return tuner.FineTuner(network, lanes, total_timesteps=80, seed=0)


def test_a_robots_critic_knows_the_true_state_and_not_the_observation(monkeypatch):
    policy = quadruped_tuner(monkeypatch).policy
    seen = {key: th.ones(3, *space.shape) for key, space in policy.observation_space.items()}
    seen[OBSERVATION][1] = seen[WORLD][2, -1] = 0
    first, other_observation, other_state = policy.predict_values(seen).ravel().tolist()
    assert other_observation == pytest.approx(first)
    assert other_state != pytest.approx(first)


def test_a_stored_critic_that_saw_the_observation_starts_afresh(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(policy_module, "_Unseen", Standardize)
        older = quadruped_tuner(monkeypatch).learn(32).state()
    resumed = quadruped_tuner(monkeypatch)
    resumed.restore(older, timesteps=32)
    th.testing.assert_close(resumed.state()["network"], older["network"])
    assert resumed.state()["critic"]["alone_for"] == 16
    assert resumed.learn(8, reset_num_timesteps=False).num_timesteps == 40
