"""Compare plain training with training on poles of random length, in one plot."""

import sys

import gymnasium as gym
import torch
from stable_baselines3 import PPO

import robust_gym

ENV = "RobustCartPole-v0"
STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 30_000
torch.set_num_threads(1)  # networks this small are faster on one thread


def train(make_env):
    models = [PPO("MlpPolicy", make_env(), seed=seed) for seed in range(3)]
    return [model.learn(STEPS, progress_bar=True) for model in models]


runs = {
    "nominal only": train(lambda: gym.make(ENV)),
    "has seen lengths 0.5 to 6": train(
        lambda: robust_gym.DomainRandomization(gym.make(ENV), {"length_scale": (0.5, 6)})
    ),
}
report = robust_gym.sweep(runs, ENV, {"length_scale": [0.5, 1, 2, 3, 4, 6, 8]}, episodes=20)
print(report)
report.plot("randomization.png")
