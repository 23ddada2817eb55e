import runpy
import sys

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecMonitor, VecNormalize

import robust_gym
from robust_agents import RobotVecEnv
from robust_gym import robots
from tests.helpers import ROOT

RANGES = {"payload_kg": (1, 2), "latency_ms": (0, 30), "noise_scale": None, "kp_scale:FR_*": None}


@pytest.fixture(scope="module")
def robot():
    return robots.load("quadruped")


def played(envs, seed, steps=12):
    envs.seed(seed)
    seen = [envs.reset()]
    for _ in range(steps):
        seen.append(envs.step(np.sin(seen[-1][:, :12]))[0])
    return np.array(seen)


@pytest.mark.parametrize("ranges", [None, RANGES, {"torque_scale": (0, 0)}])
def test_each_copy_takes_the_steps_of_the_robots_env(robot, ranges):
    envs = RobotVecEnv(robot, 3, ranges, max_episode_steps=30)
    envs.seed(5)
    starts, worlds = envs.reset(), list(envs.params)
    actions = np.random.default_rng(0).uniform(-0.3, 0.3, (30, 3, 12))
    steps = [envs.step(each) for each in actions]
    for lane, world in enumerate(worlds):
        env, total = robot.env(max_episode_steps=30, **world), 0
        np.testing.assert_array_equal(env.reset(seed=5 + lane)[0], starts[lane])
        for action, (seen, rewards, dones, infos) in zip(actions, steps, strict=True):
            observation, reward, terminated, truncated, info = env.step(action[lane])
            total += reward
            assert (rewards[lane], dones[lane]) == (np.float32(reward), terminated or truncated)
            if dones[lane]:
                last = infos[lane]
                break
            np.testing.assert_array_equal(seen[lane], observation)
        np.testing.assert_array_equal(last["terminal_observation"], observation)
        assert (seen[lane] != observation).any()
        assert last["TimeLimit.truncated"] == truncated == ("torque_scale" not in world)
        assert last["episode"]["r"] == total
        assert last["params"] == world
        assert info.items() <= last.items()


def test_a_seed_decides_everything_and_threads_nothing(robot):
    envs = RobotVecEnv(robot, 4, RANGES, max_episode_steps=5)
    first = played(envs, seed=0)
    np.testing.assert_array_equal(played(envs, seed=0), first)
    threaded = RobotVecEnv(robot, 4, RANGES, n_threads=2, max_episode_steps=5)
    np.testing.assert_array_equal(played(threaded, seed=0), first)
    assert (played(envs, seed=1) != first).any(axis=(1, 2)).all()
    commands = first[[0, 5, 10], :, 9]
    walking = commands[commands != 0]  # some short episodes are spent standing
    assert len(np.unique(walking)) == walking.size > commands.size / 2


def test_every_episode_draws_its_own_world_within_the_ranges(robot):
    envs = RobotVecEnv(robot, 8, RANGES, max_episode_steps=1)
    envs.seed(0)
    envs.reset()
    worlds = [info["params"] for _ in range(5) for info in envs.step(np.zeros((8, 12)))[3]]
    payloads = {world["payload_kg"] for world in worlds}
    assert len(payloads) == 40
    assert 1 <= min(payloads) < 1.2 < 1.8 < max(payloads) <= 2
    assert len({value for name, value in worlds[0].items() if name.startswith("kp_")}) == 3


def test_a_reward_of_your_own_is_not_asked_of_a_copy_that_diverged(robot):
    envs = RobotVecEnv(robot, 2, reward=lambda sim, outcome: 7.0 + sim.steps)
    envs.reset()
    _, rewards, dones, _ = envs.step(np.array([[0.0] * 12, [np.nan] * 12]))
    assert (rewards.tolist(), dones.tolist()) == ([8, 0], [False, True])


def test_misuse_is_named(robot):
    with pytest.raises(ValueError, match="obs_noise"):
        RobotVecEnv(robot, 2, {"obs_noise": (0, 1)})
    with pytest.raises(ValueError, match="n_envs"):
        RobotVecEnv(robot, 0)
    envs = RobotVecEnv(robot, 2)
    with pytest.raises(gym.error.ResetNeeded):
        envs.step(np.zeros((2, 12)))
    envs.reset()
    with pytest.raises(ValueError, match=r"shape \(2, 12\), got \(12,\)"):
        envs.step(np.zeros(12))


def test_a_subclass_cannot_draw_more_latency_than_the_delay_lines_hold(robot):
    class Late(RobotVecEnv):
        def draw_world(self, rng):
            return {"latency_ms": 60}

    with pytest.raises(ValueError, match="Widen ranges"):
        Late(robot, 1, RANGES).reset()


def test_sb3s_wrappers_and_evaluation_take_it(robot):
    def make():
        envs = RobotVecEnv(robot, 2, max_episode_steps=6)
        return VecNormalize(VecMonitor(envs, info_keywords=("tracking_error",)))

    model = PPO("MlpPolicy", make(), n_steps=12, batch_size=24, n_epochs=1, seed=0)
    callback = EvalCallback(make(), n_eval_episodes=2, eval_freq=12, verbose=0)
    model.learn(24, callback)
    assert [episode["l"] for episode in model.ep_info_buffer] == [6] * 4
    assert model.ep_info_buffer[0]["tracking_error"] > 0
    assert 0 < callback.last_mean_reward <= 12
    assert evaluate_policy(model, make(), 4, return_episode_rewards=True)[1] == [6] * 4


@pytest.mark.slow
@pytest.mark.parametrize("name", ["quadruped", "arm"])
def test_the_example_trains_a_policy_that_its_robot_takes(tmp_path, monkeypatch, name):
    script, path = ROOT / "examples" / f"train_{name}.py", tmp_path / "new.onnx"
    monkeypatch.setattr(sys, "argv", [str(script), "--steps", "1", "--output", str(path)])
    runpy.run_path(str(script), run_name="__main__")
    robot = robots.load(name, policy=path)
    report = robust_gym.sweep(robot.policy, robot, worlds=[{}], episodes=1, max_episode_steps=20)
    assert report.episodes["length"].tolist() == [20]
