"""A robot as a Gymnasium env. `tests/envs/test_registry.py` holds it to the common contract too."""

import gymnasium as gym
import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import robust_gym
from robust_gym import DomainRandomization, Perturb, get_params, robots, set_params, usual_ranges
from robust_gym.robots.tasks.velocity.task import Velocity

COLUMNS = ("fell", *Velocity.columns, "torque_peak", "power_w", "shake", "chatter")
ID = "RobustQuadruped-v0"
QUIET = {"progress": False, "max_episode_steps": 120}
SHIFTS = {"payload_kg": 1, "latency_ms": 12, "noise_scale": 1, "push_mps": 0.1, "bumps_m": 0.01}
SHIFTS |= {"torque_scale:FR_*": 0.8, "encoder_offset_rad": 0.02, "command_y": 0.1}


@pytest.fixture(scope="module")
def robot():
    return robots.load("quadruped")


def sway(observation):
    """Stands, and feels the noise in its sensors."""
    return 0.02 * np.sin(observation[:12].astype(float))


def play(env, seed, policy=sway):
    observation, total, length = env.reset(seed=seed)[0], 0.0, 0
    while True:
        observation, reward, terminated, truncated, info = env.step(policy(observation))
        total, length = total + reward, length + 1
        if terminated or truncated:
            assert not (terminated and truncated)
            return {"episode_return": total, "length": length, "terminated": terminated, **info}


def command(env, seed):
    return env.reset(seed=seed)[0][9:12]


@pytest.mark.parametrize("world", [{}, SHIFTS, {"torque_scale": 0}], ids=["own", "mixed", "fall"])
def test_a_seed_plays_the_episode_that_a_sweep_does(robot, world):
    rows = robust_gym.sweep(sway, robot, worlds=[world], episodes=2, seed=7, **QUIET).episodes
    env = robot.env(max_episode_steps=120, **world)
    for number in 1, 0:
        played = play(env, 7 + number)
        assert set(COLUMNS) < set(played)
        assert played == rows.loc[number, list(played)].to_dict()
    assert rows["fell"].all() == ("torque_scale" in world)


def test_the_id_and_a_function_that_makes_the_env_are_scored_as_the_robot_is(robot):
    def rows(env, **more):
        grid = {"payload_kg": [0, 3]}
        return robust_gym.sweep(sway, env, grid, episodes=1, **QUIET, **more).episodes

    expected = rows(robot)
    assert_frame_equal(rows(ID), expected)
    assert_frame_equal(rows(f"robust_gym:{ID}"), expected)
    made = rows(lambda: robot.env(max_episode_steps=120), info_keys=COLUMNS)
    expected = expected.drop(columns=["shake_ratio", "nominal_chatter"])  # of other episodes too
    assert_frame_equal(made[expected.columns], expected, check_dtype=False)


def test_a_certificate_on_the_env_knows_that_a_short_episode_feels_no_push(robot):
    options = {"require": "fell == 0", "failure_rate": 0.5, "shrink": False, "progress": False}
    for env in robot, robot.env:
        found = robust_gym.certify(sway, env, {"push_mps": (0, 1)}, max_episode_steps=3, **options)
        assert list(found.uncovered) == ["push_mps"]


def test_an_episode_that_diverges_has_no_return_in_a_report(robot):
    for env in robot, robot.env:
        report = robust_gym.sweep(lambda _: np.full(12, np.nan), env, worlds=[{}], episodes=1)
        assert report.episodes["episode_return"].isna().all()


def test_the_ids_time_limit_is_the_tasks(robot):
    assert (
        gym.spec(ID).max_episode_steps * robot.compiled.control_dt == robot.description.task.seconds
    )


def test_the_parameters_are_the_robots_own(robot):
    env = gym.make(ID)
    assert list(get_params(env)) == list(robot.parameters.knobs)
    assert usual_ranges(env) == usual_ranges(ID) == usual_ranges(robot)
    assert usual_ranges(env) == robot.parameters.usual_ranges()
    assert len(usual_ranges(env, "kp_scale:FR_*")) == 3
    set_params(env, payload_kg=50)
    assert usual_ranges(env)["payload_kg"] == (0, 50)


def test_a_command_is_drawn_unless_it_is_set(robot):
    env = robot.env()
    drawn = command(env, 0)
    set_params(env, get_params(env))
    assert drawn.all()
    np.testing.assert_array_equal(command(env, 0), drawn)
    set_params(env, command_x=0)
    np.testing.assert_array_equal(command(env, 0), [0, *drawn[1:]])
    set_params(env, command_x=None)
    np.testing.assert_array_equal(command(env, 0), drawn)


def test_no_fault_shifts_the_command(robot):
    env = robot.env(**{name: high for name, (_, high) in usual_ranges(robot).items()})
    np.testing.assert_array_equal(command(env, 0), command(robot.env(), 0))
    with pytest.raises(ValueError, match="obs_bias"):
        set_params(env, obs_bias=0.1)
    with pytest.raises(ValueError, match="whose command it would shift"):
        Perturb(gym.make(ID), obs_bias=0.1)


def test_a_part_keeps_its_last_name_and_bad_values_change_nothing(robot):
    env, joint = robot.env(), robot.compiled.servos.names[0]
    set_params(env, {"kp_scale:0": 0.5})
    set_params(env, {f"kp_scale:{joint}": 0.7})
    before = get_params(env)
    assert {k: v for k, v in before.items() if ":" in k} == {f"kp_scale:{joint}": 0.7}
    for bad in -1, None:
        with pytest.raises(ValueError, match="payload_kg"):
            set_params(env, friction=0.5, payload_kg=bad)
    with pytest.raises(ValueError, match="only at a reset"):
        robust_gym.set_params_now(env, friction=0.5)
    assert get_params(env) == before


def test_domain_randomization_draws_the_robots_worlds(robot):
    env = DomainRandomization(robot.env(max_episode_steps=20))
    assert env.ranges == usual_ranges(robot)
    played = play(env, seed=3)
    world = played.pop("params")
    assert played == play(robot.env(max_episode_steps=20, **world), seed=3)
    assert played != play(robot.env(max_episode_steps=20), seed=3)


def test_resets_with_no_seed_differ_and_follow_the_last_seed(robot):
    env = robot.env()
    first, second = ([command(env, seed) for seed in (0, None, None)] for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert len(np.unique(first, axis=0)) == 3


def test_misuse_is_named(robot):
    env = robot.env(max_episode_steps=1)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(np.zeros(12))
    env.reset(seed=0)
    with pytest.raises(ValueError, match=r"shape \(12,\), got \(1,\)"):
        env.step(np.zeros(1))
    assert env.step(np.full(12, np.nan))[1:] == (0, True, False, {"fell": True})
    with pytest.raises(gym.error.ResetNeeded):
        env.step(np.zeros(12))
    with pytest.raises(ValueError, match="render_mode"):
        robot.env(render_mode="human")


@pytest.mark.slow
def test_rendering_shows_the_state(robot):
    with robot.env(render_mode="rgb_array", torque_scale=0) as env:
        env.reset(seed=0)
        try:
            first = env.render()
        except OSError as error:
            pytest.skip(str(error))
        play(env, seed=0)
        assert first.shape[2] == 3
        assert (first != env.render()).any()
