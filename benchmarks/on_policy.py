"""RobustPPO beside SB3's PPO with equal settings, and beside the bare physics."""

from functools import partial

import gymnasium as gym
import mujoco
import numpy as np

from benchmarks.timing import interleave, peak_memory, show
from benchmarks.worst_worlds import untrained

STEPS = 16_384


def bare_physics(env, actions):
    """Short episodes, as an untrained policy has, with no observation or reward."""
    model, data = env.model, env.data
    for step, action in enumerate(actions):
        if step % 32 == 0:
            mujoco.mj_resetData(model, data)
        data.ctrl = action
        mujoco.mj_step(model, data, env.frame_skip)


for task in "Hopper", "HalfCheetah":
    theirs, ours = untrained(task, "randomised PPO", 0), untrained(task, "RobustPPO", 0).learn(1)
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
