"""Timing cases in turn, so that a busy moment hurts all of them alike."""

import json
import os
import resource
import subprocess
import sys
import time
import tracemalloc
from contextlib import ExitStack

import numpy as np

ROUNDS = int(os.environ.get("BENCHMARK_ROUNDS", "5"))


def interleave(cases, warm_up=True, clock=time.perf_counter):
    """Seconds for each named function, one entry per round."""
    seconds = {name: [] for name in cases}
    for _ in range(ROUNDS + warm_up):
        for name, run in cases.items():
            start = clock()
            run()
            seconds[name].append(clock() - start)
    return {name: np.array(times[warm_up:]) for name, times in seconds.items()}


def show(label, values, unit="x"):
    low, middle, high = np.quantile(values, [0, 0.5, 1])
    print(f"{label:<58}{middle:>9.3g} {unit:<3} [{low:.3g}, {high:.3g}]", flush=True)


def allocated(run):
    """The most memory that one call holds at a time, in MB."""
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def peak_memory(who=resource.RUSAGE_SELF):
    """The largest resident size so far, in MB."""
    return resource.getrusage(who).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


class Trainer:
    """A learner in a process of its own, which trains for `steps` at each call."""

    def __init__(self, stack, python, agent, settings, steps):
        command = [python, "-m", "benchmarks.trainer", agent, json.dumps(settings)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process, self.steps = stack.enter_context(subprocess.Popen(command, **pipes)), steps
        assert self.process.stdout.readline() == "ready\n"

    def __call__(self):
        print(self.steps, file=self.process.stdin, flush=True)
        self.memory = float(self.process.stdout.readline())


def race(agents, shared, steps):
    """The first agent's speed over each other's. Each is a Python, a class and its settings."""
    with ExitStack() as stack:
        trainers = {
            name: Trainer(stack, python, agent, shared | own, steps)
            for name, (python, agent, own) in agents.items()
        }
        seconds = interleave(trainers)
    for name, times in seconds.items():
        show(f"  {name}, per step (peak {trainers[name].memory:.0f} MB)", times / steps * 1e6, "us")
    ours, *others = seconds
    for name in others:
        show(f"  {ours}'s speed over {name}'s", seconds[name] / seconds[ours])
