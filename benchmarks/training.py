"""Env steps per second on CartPole: RFLTV beside SB3's DQN and SBX's, with equal settings."""

import os
import sys

from benchmarks.timing import race

AGENTS = {
    "RFLTV": (sys.executable, "robust_agents:RFLTV", {"keep_best": False}),
    "RFLTV on autograd": (
        sys.executable,
        "robust_agents:RFLTV",
        {"compiled": False, "keep_best": False},
    ),
    "SB3 DQN": (sys.executable, "stable_baselines3:DQN", {}),
}
if sbx := os.environ.get("BENCHMARK_SBX"):
    AGENTS["SBX DQN"] = (sbx, "sbx:DQN", {})


for width, batch, train_freq, steps in (64, 64, 1, 1000), (128, 256, 1, 500), (64, 64, 8, 4000):
    shared = {
        "env": "CartPole-v1",
        "policy_kwargs": {"net_arch": [width, width]},
        "batch_size": batch,
        "train_freq": train_freq,
        "buffer_size": 100_000,
        "learning_starts": 1_000,
        "exploration_fraction": 0.01,
        "device": "cpu",
    }
    print(f"{width}x{width}, batch {batch}, train_freq {train_freq}")
    race(AGENTS, shared, steps)
