"""Train the library's own arm with RobustPPO, and export the policy as ONNX."""

import argparse
from pathlib import Path

import torch

import robust_agents
from robust_gym import robots

# Milder than the usual ranges, so that an audit of the policy has something to find.
RANGES = {"payload_kg": (0, 0.3), "latency_ms": (0, 30), "noise_scale": (0, 1)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1_200_000)
    parser.add_argument("--output", type=Path, default="policy.onnx")
    args = parser.parse_args()
    if args.output.exists():
        parser.error(f"{args.output} exists")

    torch.set_num_threads(1)
    model = robust_agents.RobustPPO(
        "MlpPolicy", robots.load("arm"), ranges=RANGES, history=0, seed=0
    )
    robust_agents.export(model.learn(args.steps), args.output)
