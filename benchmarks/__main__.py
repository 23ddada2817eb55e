"""Print every speed ratio. Each group runs in a process of its own, on one thread."""

import argparse
import os
import subprocess
import sys

GROUPS = (
    *("perturbing", "sweeping", "worlds", "training", "continuous", "on_policy", "startup"),
    *("planning", "logs", "orbit", "experiments", "robots", "calibration"),
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}; all by default")
parser.add_argument("--rounds", type=int, default=5, help="how often each case is timed")
parser.add_argument("--sbx", default="", metavar="PYTHON", help="a Python that has sbx-rl")
args = parser.parse_args()
if unknown := set(args.groups) - set(GROUPS):
    parser.error(f"unknown groups {sorted(unknown)}")

threads = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
options = {"BENCHMARK_ROUNDS": str(args.rounds), "BENCHMARK_SBX": args.sbx}
for group in args.groups or GROUPS:
    print(f"\n== {group}: median [lowest, highest] of {args.rounds} interleaved rounds", flush=True)
    command = [sys.executable, "-m", f"benchmarks.{group}"]
    subprocess.run(command, env={**os.environ, **threads, **options}, check=True)
