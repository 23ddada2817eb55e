"""RobustPPO beside SB3's PPO with equal settings, and beside the bare physics."""

from functools import partial

import gymnasium as gym
import mujoco
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

from benchmarks.timing import interleave, peak_memory, show
from benchmarks.worst_worlds import LANES, TASKS
from robust_agents import RobustPPO
from robust_gym import DomainRandomization

STEPS = 16_384
SHARED = {"n_steps": 64, "batch_size": 512, "n_epochs": 4, "seed": 0}
NETWORKS = {"net_arch": [128, 128], "activation_fn": nn.ELU, "log_std_init": -0.5}


def bare_physics(env, actions):
    """Short episodes, as an untrained policy has, with no observation or reward."""
    model, data = env.model, env.data
    for step, action in enumerate(actions):
        if step % 32 == 0:
            mujoco.mj_resetData(model, data)
        data.ctrl = action
        mujoco.mj_step(model, data, env.frame_skip)


for task in "Hopper", "HalfCheetah":
    name, ranges = f"Robust{task}-v0", TASKS[task].ranges
    randomized = make_vec_env(
        name, LANES, wrapper_class=partial(DomainRandomization, ranges=ranges)
    )
    theirs = PPO("MlpPolicy", VecNormalize(randomized), policy_kwargs=NETWORKS, **SHARED)
    ours = RobustPPO("MlpPolicy", name, ranges=ranges, keep_best=False, **SHARED).learn(1)
    env = gym.make(f"{task}-v5").unwrapped
    actions = np.random.default_rng(0).normal(0, 0.6, (STEPS, env.model.nu)).clip(-1, 1)
    seconds = interleave(
        {
            "ours": partial(ours.learn, STEPS),
            "theirs": partial(theirs.learn, STEPS),
            "physics": partial(bare_physics, env, actions),
        }
    )
    show(f"{task}: RobustPPO's step", seconds["ours"] / STEPS * 1e6, "µs")
    show(f"{task}: its speed over PPO", seconds["theirs"] / seconds["ours"])
    show(f"{task}: its cost over the bare physics", seconds["ours"] / seconds["physics"])
print(f"peak {peak_memory():.0f} MB, with SB3's envs too")
