"""Train RFLTV and PPO on the nominal CartPole, and audit them side by side."""

import sys

import torch
from stable_baselines3 import PPO

import robust_gym
from robust_agents import RFLTV

ENV = "RobustCartPole-v0"
STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 50_000

torch.set_num_threads(1)  # networks this small are faster on one thread
models = {
    "RFLTV": RFLTV("MlpPolicy", ENV, seed=0).learn(STEPS, progress_bar=True),
    "PPO": PPO("MlpPolicy", ENV, seed=0).learn(STEPS, progress_bar=True),
}
audit = robust_gym.audit(models, ENV, threshold=475, episodes=4_000, overwrite=True)
for name, found in audit.policies.items():
    print(f"{name} averages {found.nominal_score:.0f} of 500 as trained. Verdict: {found.verdict}.")
print("That is one run of each. Open audit.html for the rest.")
