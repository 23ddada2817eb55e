"""A sweep of an SB3 policy over 2,000 worlds of one episode, beside as many bare env steps."""

import time
from functools import partial

import gymnasium as gym
import mujoco
import numpy as np
from stable_baselines3 import PPO

import robust_gym
from benchmarks.timing import allocated, interleave, show

WORLDS = 2_000


def sweep(model, env_id, worlds):
    return robust_gym.sweep(model, env_id, worlds=worlds, episodes=1, progress=False)


def step_bare(env, actions, steps):
    """One episode's actions, over and over, with no policy and no shift."""
    while steps > 0:
        env.reset(seed=0)
        for action in actions:
            env.step(action)
        steps -= len(actions)


def step_physics(env, actions, steps):
    """The same in MuJoCo alone, with no observation or reward."""
    env.reset(seed=0)
    model, data = env.model, env.data
    start = data.qpos.copy(), data.qvel.copy()
    while steps > 0:
        mujoco.mj_resetData(model, data)
        data.qpos, data.qvel = start
        for action in actions:
            data.ctrl = action
            mujoco.mj_step(model, data, env.frame_skip)
        steps -= len(actions)


def one_episode(model, env):
    actions, (observation, _), over = [], env.reset(seed=0), False
    while not over:
        action = model.predict(observation, deterministic=True)[0]
        actions.append(action if action.ndim else int(action))
        observation, _, *ends, _ = env.step(actions[-1])
        over = any(ends)
    return actions


for env_id, mass in ("CartPole-v1", "pole_mass_scale"), ("Hopper-v5", "mass_scale"):
    model, env = PPO("MlpPolicy", env_id, seed=0, device="cpu").learn(2_048), gym.make(env_id)
    scales = np.random.default_rng(0).uniform(0.8, 1.25, (WORLDS, 2)).tolist()
    worlds = [{mass: first, "force_scale": second} for first, second in scales]
    ours, fewer = (partial(sweep, model, env_id, some) for some in (worlds, worlds[: WORLDS // 10]))
    steps = ours().episodes["length"].sum()
    actions = one_episode(model, env)
    cases = {"bare": partial(step_bare, env, actions, steps), "ours": ours, "fewer": fewer}
    if env_id == "Hopper-v5":
        cases["batched"] = partial(sweep, model, "RobustHopper-v0", worlds)
        cases["physics"] = partial(step_physics, env.unwrapped, actions, steps)
    seconds = interleave(cases, warm_up=False, clock=time.process_time)
    print(f"{env_id}, {steps / WORLDS:.0f} steps in an episode")
    show("  cost over bare steps", seconds["ours"] / seconds["bare"])
    show("  time at ten times the worlds", seconds["ours"] / seconds["fewer"])
    if env_id == "CartPole-v1":
        show("  memory at ten times the worlds", allocated(ours) / allocated(fewer))
    else:
        show("  RobustHopper-v0: cost over bare steps", seconds["batched"] / seconds["bare"])
        show("  RobustHopper-v0: cost over bare physics", seconds["batched"] / seconds["physics"])
