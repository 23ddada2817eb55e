"""A sweep of an SB3 policy over 2,000 worlds of one episode, beside as many bare env steps."""

from functools import partial

import gymnasium as gym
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
    bare = partial(step_bare, env, one_episode(model, env), steps)
    seconds = interleave({"bare": bare, "ours": ours, "fewer": fewer}, warm_up=False)
    print(f"{env_id}, {steps / WORLDS:.0f} steps in an episode")
    show("  cost over bare steps", seconds["ours"] / seconds["bare"])
    show("  time at ten times the worlds", seconds["ours"] / seconds["fewer"])
    if env_id == "CartPole-v1":
        show("  memory at ten times the worlds", allocated(ours) / allocated(fewer))
