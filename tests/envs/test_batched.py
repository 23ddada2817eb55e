"""A lane of a batched env is the single env, step for step."""

import copy

import gymnasium as gym
import numpy as np
import pytest

from robust_gym import get_params, set_params
from robust_gym.envs.batched.lanes import BatchedEnv

LIMIT = 25  # steps, so that every lane resets at least once
WORLDS = [
    {},
    {"mass_scale": 1.5, "force_scale": 0.8, "mass_kg:2": 1.0},
    {"action_delay": 2, "action_noise": 0.2, "action_jitter": 0.1, "obs_noise": 0.01},
    {"push": 3, "obs_drop": 0.3, "gravity_scale": 0.5, "onset": 3, "ramp": 5},
]
OTHERWISE = {
    "exclude_current_positions_from_observation": False,
    "forward_reward_weight": 2,
    "ctrl_cost_weight": 0.3,
    "frame_skip": 20,
}
UNHEALTHY = {"terminate_when_unhealthy": False, "healthy_reward": 3.0}
CASES = [
    *((name, {}) for name in ("InvertedPendulum", "Hopper", "Walker2d", "HalfCheetah", "Ant")),
    ("HalfCheetah", OTHERWISE),
    ("Hopper", {"healthy_state_range": (-3, 3)}),
    ("Walker2d", OTHERWISE | UNHEALTHY),
    ("Ant", OTHERWISE | {"include_cfrc_ext_in_observation": False, "healthy_z_range": (0.5, 0.8)}),
]


def batch_of(name, **arguments):
    envs = gym.make_vec(f"Robust{name}-v0", len(WORLDS), max_episode_steps=LIMIT, **arguments)
    for env, world in zip(envs.envs, WORLDS, strict=True):
        set_params(env, world)
    return envs


def played(envs, steps=60):
    envs.action_space.seed(0)
    results = [envs.reset(seed=3)]
    for step in range(steps):
        if step == 10:
            envs.call("set_params_now", obs_delay=3)
        results.append(envs.step(envs.action_space.sample()))
    return results


def assert_alike(first, second):
    """Sums of many numbers may differ in their last bit."""
    for ours, theirs in zip(first, second, strict=True):
        np.testing.assert_array_equal(ours[0], theirs[0])
        np.testing.assert_allclose(ours[1:-1], theirs[1:-1], rtol=1e-12)
        assert ours[-1].keys() == theirs[-1].keys()
        for key, values in ours[-1].items():
            np.testing.assert_allclose(values, theirs[-1][key], rtol=1e-6, err_msg=key)


@pytest.mark.parametrize(("name", "arguments"), CASES)
def test_each_lane_is_the_single_env(name, arguments):
    batch = batch_of(name, **arguments)
    assert isinstance(batch, BatchedEnv)
    expected = played(batch_of(name, vectorization_mode="sync", **arguments))
    assert np.any([step[2] | step[3] for step in expected[1:]], axis=0).all()
    assert_alike(played(batch), expected)


CLASSIC_WORLDS = [
    {},
    {"force_scale": 3, "action_delay": 2, "action_noise": 0.2},
    {"force_scale": 0, "obs_noise": 0.01},
    {"force_scale": 30, "obs_drop": 0.3, "onset": 3, "ramp": 5},
]


def classic_batch(name, scale, attributes, **arguments):
    envs = gym.make_vec(f"Robust{name}-v0", 4, max_episode_steps=50, **arguments)
    for env, world, level in zip(envs.envs, CLASSIC_WORLDS, (1, 0.5, 2, 1.3), strict=True):
        set_params(env, world | {scale: level})
        vars(env.unwrapped).update(attributes)
    return envs


@pytest.mark.filterwarnings("ignore:Acrobot has diverged")
@pytest.mark.parametrize(
    ("name", "scale", "attributes"),
    [
        ("CartPole", "length_scale", {}),
        ("CartPole", "pole_mass_scale", {"kinematics_integrator": "", "_sutton_barto_reward": 1}),
        ("Pendulum", "mass_scale", {}),
        ("MountainCar", "gravity_scale", {"goal_position": -0.3, "min_position": -0.65}),
        ("Acrobot", "length_scale", {}),
        ("Acrobot", "mass_scale", {"book_or_nips": "nips", "torque_noise_max": 0.1}),
    ],
)
def test_each_classic_lane_is_the_single_env(name, scale, attributes):
    batch = classic_batch(name, scale, attributes)
    assert isinstance(batch, BatchedEnv)
    expected = played(classic_batch(name, scale, attributes, vectorization_mode="sync"))
    for ours, theirs in zip(played(batch), expected, strict=True):
        assert ours[0].dtype == np.float32
        for got, wanted in zip(ours[:-1], theirs[:-1], strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-6, atol=1e-6)


def test_an_acrobot_that_runs_away_is_halted_and_reported():
    envs = gym.make_vec("RobustAcrobot-v0", 2)
    set_params(envs.envs[1], force_scale=1e4)
    envs.reset(seed=0)
    with pytest.warns(UserWarning, match="diverged"):
        observations = envs.step([2, 2])[0]
    assert np.isfinite(observations).all()
    assert envs.diverged().tolist() == [False, True]


def test_threads_and_copies_change_nothing():
    batch = batch_of("Hopper", n_threads=3)
    expected = played(batch_of("Hopper"), steps=9)
    assert_alike(played(batch, steps=9), expected)
    assert_alike(played(copy.deepcopy(batch), steps=9), expected)
    batch.close()


def test_parameters_reach_every_lane():
    envs = gym.make_vec("RobustHopper-v0", 2, mass_scale=2)
    set_params(envs, friction=0.5)
    assert [env.get_params()["friction"] for env in envs.envs] == [0.5, 0.5]
    assert get_params(envs)["mass_scale"] == 2


def test_only_the_masked_lanes_start_again():
    envs = gym.make_vec("RobustHalfCheetah-v0", 2, max_episode_steps=2)
    envs.reset(seed=0)
    before = envs.step(np.zeros((2, 6)))[0]
    after, _ = envs.reset(options={"reset_mask": np.array([True, False])})
    assert (after == before).all(axis=1).tolist() == [False, True]
    assert envs.step(np.zeros((2, 6)))[3].tolist() == [False, True]


def test_misuse_names_its_cause():
    envs = gym.make_vec("RobustHopper-v0", 2)
    with pytest.raises(gym.error.ResetNeeded):
        envs.step(np.zeros((2, 3)))
    with pytest.raises(ValueError, match=r"shape \(2, 3\), got \(3,\)"):
        envs.step(np.zeros(3))
    with pytest.raises(ValueError, match=r"must be in Discrete\(2\), got \[0 2\]"):
        gym.make_vec("RobustCartPole-v0", 2).step([0, 2])
    with pytest.raises(ValueError, match="n_threads"):
        gym.make_vec("RobustHopper-v0", 2, n_threads=0)
