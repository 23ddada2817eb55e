"""The parts of a repair's recipe that only a long training would otherwise show."""

import numpy as np
import pytest
import torch as th

from robust_agents.finetuning.exploring import Gaussian
from robust_gym import robots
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
