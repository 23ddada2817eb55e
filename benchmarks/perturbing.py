"""What `Perturb` adds to a step of Hopper: at nominal values, and while all its physics ramps."""

import time

import gymnasium as gym
import numpy as np

from benchmarks.timing import ROUNDS, show
from robust_gym import Perturb

STEPS = 5_000
# So slight that every case takes the same path, and meets the same contacts.
SCALES = ("mass_scale", "force_scale", "damping_scale", "gravity_scale", "friction_scale")
RAMP = {**dict.fromkeys(SCALES, 1.0001), "ramp": 1_000}

envs = {
    "bare": gym.make("Hopper-v5"),
    "at nominal values": Perturb(gym.make("Hopper-v5")),
    "in a ramp of all its physics": Perturb(gym.make("Hopper-v5"), **RAMP),
}
actions = np.random.default_rng(0).uniform(-0.1, 0.1, (STEPS, 3)).astype(np.float32)
seconds = {name: np.zeros(ROUNDS) for name in envs}
for round_ in range(ROUNDS):
    for index, action in enumerate(actions):  # the cases take turns at every step
        for name, env in envs.items():
            if index % 50 == 0:
                env.reset(seed=index)
            start = time.thread_time()
            env.step(action)
            seconds[name][round_] += time.thread_time() - start

show("a step of Hopper", seconds["bare"] / STEPS * 1e6, "us")
for name in list(envs)[1:]:
    show(f"Perturb adds, {name}", 100 * (seconds[name] / seconds["bare"] - 1), "%")
