"""Env steps per second on CartPole: RFLTV beside SB3's DQN and SBX's, with equal settings."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

from benchmarks.timing import interleave, show

AGENTS = {
    "RFLTV": (sys.executable, "robust_agents:RFLTV", {}),
    "RFLTV on autograd": (sys.executable, "robust_agents:RFLTV", {"compiled": False}),
    "SB3 DQN": (sys.executable, "stable_baselines3:DQN", {}),
}
if sbx := os.environ.get("BENCHMARK_SBX"):
    AGENTS["SBX DQN"] = (sbx, "sbx:DQN", {})


class Trainer:
    def __init__(self, stack, python, agent, settings, steps):
        command = [python, "-m", "benchmarks.trainer", agent, json.dumps(settings)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process, self.steps = stack.enter_context(subprocess.Popen(command, **pipes)), steps
        assert self.process.stdout.readline() == "ready\n"

    def __call__(self):
        print(self.steps, file=self.process.stdin, flush=True)
        self.memory = float(self.process.stdout.readline())


for width, batch, train_freq, steps in (64, 64, 1, 1000), (128, 256, 1, 500), (64, 64, 8, 4000):
    shared = {
        "policy_kwargs": {"net_arch": [width, width]},
        "batch_size": batch,
        "train_freq": train_freq,
        "buffer_size": 100_000,
        "learning_starts": 1_000,
        "exploration_fraction": 0.01,
        "device": "cpu",
    }
    with ExitStack() as stack:
        trainers = {
            name: Trainer(stack, python, agent, {**shared, **own}, steps)
            for name, (python, agent, own) in AGENTS.items()
        }
        seconds = interleave(trainers)
    print(f"{width}x{width}, batch {batch}, train_freq {train_freq}")
    for name, times in seconds.items():
        show(f"  {name}, per step (peak {trainers[name].memory:.0f} MB)", times / steps * 1e6, "us")
    for name in list(seconds)[1:]:
        show(f"  RFLTV's speed over {name}'s", seconds[name] / seconds["RFLTV"])
