"""Policy files on a simulator."""

import pandas as pd
import pytest

import robust_gym
from robust_gym import robots
from tests.policies import networks as nets


@pytest.fixture(scope="module")
def robot():
    return robots.load("quadruped")


def test_the_quadrupeds_policy_follows_its_commands(robot):
    rows = robust_gym.sweep(robot.policy, robot, worlds=[{}], episodes=4).episodes
    assert not rows.fell.any()
    assert rows.tracking_error.max() < 0.1
    assert rows.yaw_error.max() < 0.1
    assert robot.policy.path.stat().st_size < 1e6


def test_a_recurrent_files_rows_are_the_same_alone_among_others_and_on_threads(robot, tmp_path):
    module = nets.seeded(nets.Buffered, robot.policy.input_size, robot.policy.output_size)
    path = nets.save_script(module, tmp_path / "policy.pt")

    def rows(payloads, n_jobs):
        grid, options = {"payload_kg": payloads}, {"max_episode_steps": 6, "n_jobs": n_jobs}
        found = robust_gym.sweep(path, robot, grid, episodes=40, **options).episodes
        return found[found.payload_kg == 2].reset_index(drop=True)

    alone = rows([2.0], 1)
    assert len(alone) == 40
    pd.testing.assert_frame_equal(rows([0.0, 1.0, 2.0], 1), alone, check_exact=True)
    pd.testing.assert_frame_equal(rows([0.0, 1.0, 2.0], 2), alone, check_exact=True)


def test_a_file_of_another_size_is_refused_with_the_terms(robot, tmp_path):
    path = nets.save_onnx(nets.Mlp(), tmp_path / "policy.onnx")
    with pytest.raises(ValueError, match=r"takes 5 numbers, .* has 50 numbers.*joint_vel"):
        robust_gym.sweep(path, robot, worlds=[{}])
