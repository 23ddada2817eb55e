"""A sweep of a PPO policy on CartPole, beside `evaluate_policy` at each grid point."""

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import robust_gym
from benchmarks.timing import interleave, peak_memory, show

ENV, LEVELS = "RobustCartPole-v0", [0.3, 0.6, 0.9]
model = PPO("MlpPolicy", ENV, seed=0, device="cpu").learn(6_000)


def one_point_at_a_time():
    for level in LEVELS:
        evaluate_policy(model, make_vec_env(ENV, seed=0, env_kwargs={"action_noise": level}), 100)


def sweep(episodes):
    grid = {"action_noise": LEVELS}
    return lambda: robust_gym.sweep(model, ENV, grid, episodes=episodes, progress=False)


seconds = interleave({"sb3": one_point_at_a_time, "ours": sweep(100), "longer": sweep(1000)})
show("sweep's speed over evaluate_policy's", seconds["sb3"] / seconds["ours"])
show("time at ten times the episodes", seconds["longer"] / seconds["ours"])
print(f"peak {peak_memory():.0f} MB")
