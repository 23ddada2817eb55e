"""Timing cases in turn, so that a busy moment hurts all of them alike."""

import os
import resource
import sys
import time
import tracemalloc

import numpy as np

ROUNDS = int(os.environ.get("BENCHMARK_ROUNDS", "5"))


def interleave(cases, warm_up=True):
    """Seconds for each named function, one entry per round."""
    seconds = {name: [] for name in cases}
    for _ in range(ROUNDS + warm_up):
        for name, run in cases.items():
            start = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - start)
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
