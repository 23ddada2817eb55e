"""Env steps per second on Hopper: RobustSAC beside SB3's SAC, with equal settings."""

import sys

from benchmarks.timing import race

AGENTS = {
    "RobustSAC": (sys.executable, "robust_agents:RobustSAC", {}),
    "SB3 SAC": (sys.executable, "stable_baselines3:SAC", {}),
}

for size, steps in (64, 500), (256, 150):
    shared = {
        "env": "Hopper-v5",
        "policy_kwargs": {"net_arch": [size, size]},
        "batch_size": size,
        "buffer_size": 100_000,
        "learning_starts": 1_000,
        "device": "cpu",
    }
    print(f"{size}x{size}, batch {size}")
    race(AGENTS, shared, steps)
