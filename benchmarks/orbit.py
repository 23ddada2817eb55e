"""ORBIT for 1,000 episodes on the lake, beside stepping the same VecEnv at random."""

from functools import partial

import numpy as np
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.timing import interleave, peak_memory, show
from robust_agents import ORBIT

STEPS = 25_000
env = make_vec_env("RobustFrozenLake-v0")
SETTINGS = {
    "defaults (tv radius 0.1)": {},
    **{f"{name} radius 0.1": {"divergence": name} for name in ("kl", "chi2")},
    **{
        f"{name} penalty 0.1": {"divergence": name, "penalty": 0.1} for name in ("tv", "kl", "chi2")
    },
}


def step_at_random():
    env.reset()
    for actions in np.random.default_rng(0).integers(4, size=(STEPS, 1)):
        env.step(actions)


def learn(settings):
    ORBIT("MlpPolicy", env, seed=0, **settings).learn(STEPS)


seconds = interleave(
    {"random": step_at_random} | {k: partial(learn, s) for k, s in SETTINGS.items()}
)
show("random steps", seconds["random"], "s")
for name in SETTINGS:
    show(f"ORBIT's cost over that, {name}", seconds[name] / seconds["random"])
print(f"peak {peak_memory():.0f} MB")
