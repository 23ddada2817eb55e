"""Train RFL-TV and DQN on the nominal CartPole, then see how each holds up as the world drifts."""

import sys

import torch
from stable_baselines3 import DQN

import robust_gym
from robust_agents import RFLTV

ENV = "RobustCartPole-v0"
STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 50_000

# RL Zoo's tuned settings for CartPole-v1.
TUNED_DQN = {
    "learning_rate": 2.3e-3,
    "batch_size": 64,
    "buffer_size": 100_000,
    "learning_starts": 1_000,
    "target_update_interval": 10,
    "train_freq": 256,
    "gradient_steps": 128,
    "exploration_fraction": 0.16,
    "exploration_final_eps": 0.04,
    "policy_kwargs": {"net_arch": [256, 256]},
}
# The RFL-TV paper's three grids.
GRID = {
    "action_noise": [0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0],
    "force_scale": [0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.0],
    "length_scale": [0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 1.75, 2.0],
}

torch.set_num_threads(1)  # networks this small are faster on one thread
torch.set_flush_denormal(True)  # or the tiny Adam moments of dead units slow DQN down
models = {
    "RFL-TV": RFLTV("MlpPolicy", ENV, seed=0).learn(STEPS, progress_bar=True),
    "DQN": DQN("MlpPolicy", ENV, seed=0, **TUNED_DQN).learn(STEPS, progress_bar=True),
}
report = robust_gym.sweep(models, ENV, GRID, episodes=30)
print(report)
report.plot("robustness.png")
print("Saved robustness.png")
