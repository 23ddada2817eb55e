"""The parts of a repair's recipe that only a long training would otherwise show."""

import numpy as np
import pytest

from robust_agents.finetuning import robot_lanes
from robust_agents.finetuning.tuner import Tuning
from robust_gym import replay, robots
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.study import set_up
from robust_gym.evaluation.simulator import Options
from robust_gym.robots.sim.physics import Motion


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
    monkeypatch.setattr(robot_lanes, "LANES", 1)
    monkeypatch.setattr(robot_lanes, "NEAR_FALL_COST", 0)
    monkeypatch.setattr(robot_lanes, "MISS_COST", 0)
    robot, world = robots.load("quadruped"), {"payload_kg": payload_kg}
    arguments = {"payload_kg": (0, 80)}, Criterion.read(), 0, Options(max_episode_steps=25)
    with set_up(robot.policy, robot, *arguments) as setup:
        lanes = robot_lanes.RobotLanes(robot, setup, threads=1)
    lanes.failure_cost, lanes.next_params[0] = 100, world
    lanes.seed(7)
    lanes.reset()
    swept = replay(lambda _: np.zeros(12), robot, world, seed=7, max_episode_steps=25).row
    earned = sum(lanes.step(np.zeros((1, 12)))[1][0] for _ in range(swept["length"]))
    assert swept["fell"] == falls
    assert earned == pytest.approx(swept["episode_return"] - 100 * falls, abs=1e-3)
