"""RobustPPO beside SB3's PPO with equal settings, beside the bare physics, and on two cores."""

from functools import partial

import gymnasium as gym
import mujoco
import numpy as np
import torch as th

from benchmarks.timing import interleave, peak_memory, show
from benchmarks.worst_worlds import TASKS, untrained
from robust_agents import RobustPPO

STEPS = 16_384


def bare_physics(env, actions):
    """Short episodes, as an untrained policy has, with no observation or reward."""
    model, data = env.model, env.data
    for step, action in enumerate(actions):
        if step % 32 == 0:
            mujoco.mj_resetData(model, data)
        data.ctrl = action
        mujoco.mj_step(model, data, env.frame_skip)


def learner(task, threads):
    """A function that trains. RobustPPO uses as many threads as torch has."""
    th.set_num_threads(threads)
    model = RobustPPO("MlpPolicy", f"Robust{task}-v0", ranges=TASKS[task].ranges, keep_best=False)

    def learn():
        th.set_num_threads(threads)
        model.learn(STEPS)

    return learn


for task in "Hopper", "HalfCheetah":
    theirs = untrained(task, "randomised PPO", 0)
    env = gym.make(f"{task}-v5").unwrapped
    actions = np.random.default_rng(0).normal(0, 0.6, (STEPS, env.model.nu)).clip(-1, 1)
    seconds = interleave(
        {
            "two cores": learner(task, threads=2),
            "ours": learner(task, threads=1),  # which leaves one for theirs
            "theirs": partial(theirs.learn, STEPS),
            "physics": partial(bare_physics, env, actions),
        }
    )
    show(f"{task}: RobustPPO's step", seconds["ours"] / STEPS * 1e6, "µs")
    show(f"{task}: its speed over PPO", seconds["theirs"] / seconds["ours"])
    show(f"{task}: its cost over the bare physics", seconds["ours"] / seconds["physics"])
    show(f"{task}: two cores over one", seconds["ours"] / seconds["two cores"])
print(f"peak {peak_memory():.0f} MB, with SB3's envs too")
