"""Train ORBIT on the lake, then reverse its actions more and more often."""

import sys

import robust_gym
from robust_agents import ORBIT

ENV = "RobustFrozenLake-v0"
STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 25_000


def train(radius):
    settings = {"divergence": "kl", "radius": radius, "bonus_scale": 0.1}
    return [ORBIT("MlpPolicy", ENV, seed=seed, **settings).learn(STEPS) for seed in range(5)]


runs = {"KL radius 0.15": train(0.15), "not robust": train(0)}
report = robust_gym.sweep(runs, ENV, {"action_reversal": [0, 0.1, 0.2, 0.3]})
print(report)
report.plot("lake.png")
