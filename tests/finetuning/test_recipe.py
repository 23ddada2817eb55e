"""The parts of a repair's recipe that only a long training would otherwise show."""

import numpy as np
import pytest
import torch as th

from robust_agents.finetuning import robot_lanes
from robust_agents.finetuning.exploring import Gaussian
from robust_agents.finetuning.lanes import Start
from robust_gym import replay, robots
from robust_gym.analysis.space import Space
from robust_gym.parameters.spans import read_ranges
from robust_gym.robots.sim.physics import Motion


@pytest.mark.parametrize(("left", "share"), [(1, 1), (0.5, 1), (0.25, 0.7), (0, 0.4)])
def test_the_noise_fades_over_the_second_half(left, share):
    noise = Gaussian(np.array([0.1, 0.5]), last_share=0.4)
    noise.fade(0.1)  # which leaves no trace, so a run that resumes has the same noise
    noise.fade(left)
    actions = noise.sample(th.zeros(20_000, 2), th.Generator().manual_seed(0))
    assert actions.std(dim=0).tolist() == pytest.approx([0.1 * share, 0.5 * share], rel=0.03)


@pytest.mark.parametrize(
    ("tilt_deg", "height", "nearness"),
    [(0, 0.5, 0), (0, 0.6, 0), (30, 0.5, 0.5), (15, 0.35, 0.5), (90, 0.5, 1), (0, np.nan, 1)],
)
def test_nearness_to_a_fall_is_the_worse_of_tipping_and_sinking(tilt_deg, height, nearness):
    unused = np.zeros((1, 3))
    task = robots.load("quadruped").task
    height_m = np.array([2 * height * task.start_height])
    motion = Motion(unused, np.cos(np.radians([tilt_deg])), height_m, unused, unused)
    assert task.nearness_to_failure(motion) == pytest.approx([nearness])


def test_a_robots_lanes_play_the_episodes_that_a_sweep_plays(monkeypatch):
    monkeypatch.setattr(robot_lanes, "LANES", 2)
    robot, worlds = robots.load("quadruped"), [{"latency_ms": 60.0}, {"payload_kg": 2.0}]
    space = Space(read_ranges(robot.parameters, {"latency_ms": (0, 60), "payload_kg": (0, 2)}))
    lanes = robot_lanes.RobotLanes(robot, space, most_steps=5, threads=1)
    lanes.start({lane: Start(world, 7, np.zeros(2), False) for lane, world in enumerate(worlds)})
    *early, last = (lanes.step(np.full((2, 12), 0.5)).rows for _ in range(5))
    assert not any(early)
    for lane, world in enumerate(worlds):
        swept = replay(lambda _: np.full(12, 0.5), robot, world, seed=7, max_episode_steps=5)
        assert last[lane]["episode_return"] == swept.row["episode_return"]
