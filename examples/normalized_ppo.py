"""Sweep a PPO that was trained with VecNormalize. Needs the mujoco extra."""

import sys

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import robust_gym
from robust_agents import Policy

ENV = "InvertedPendulum-v5"
STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 30_000

model = PPO("MlpPolicy", VecNormalize(make_vec_env(ENV)), seed=0).learn(STEPS, progress_bar=True)

# Policy carries the normalisation. From files: Policy.load("model.zip", "vecnormalize.pkl").
grid = {"mass_scale": [0.25, 0.5, 1, 2, 4, 8], "action_delay": [0, 1, 2, 3]}
report = robust_gym.sweep(Policy(model), ENV, grid, episodes=10)
print(report.breaking_point(threshold=950))
report.plot("pendulum.png")
