"""How long a new process takes to make its first update, once the kernels are cached."""

import resource
import subprocess
import sys

from benchmarks.timing import interleave, peak_memory, show


def process(*arguments):
    return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def first_update(package, agent):
    learn = f"{agent}('MlpPolicy', 'CartPole-v1', learning_starts=4).learn(8)"
    return process("-c", f"import os; from {package} import {agent}; {learn}; os._exit(0)")


seconds = interleave(
    {
        "RFLTV": first_update("robust_agents", "RFLTV"),
        "DQN": first_update("stable_baselines3", "DQN"),
        "help": process("-m", "robust_agents.cli", "--help"),
    }
)
show("SB3 DQN, to its first update", seconds["DQN"], "s")
show("RFLTV, later than that by", seconds["RFLTV"] - seconds["DQN"], "s")
show("robust-gym --help", seconds["help"], "s")
print(f"peak {peak_memory(resource.RUSAGE_CHILDREN):.0f} MB")
