"""A tiny experiment, and agents that misbehave on one seed."""

import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import torch as th

from robust_agents import RFLTV
from tests.helpers import CARTPOLE

SMALL = {"learning_starts": 20, "batch_size": 8, "policy_kwargs": {"net_arch": [8]}}


def tiny(agent="RFLTV", **changes):
    return {
        "env": CARTPOLE,
        "seeds": 3,
        "total_timesteps": 60,
        "agents": {"robust": {"agent": agent, "settings": SMALL}},
        "sweep": {"episodes": 2, "grid": {"action_noise": [0, 0.4]}},
        **changes,
    }


def mixed():
    ppo = {"n_steps": 32, "batch_size": 32, "n_epochs": 1}
    agents = {
        "=robust": {"agent": "rfltv", "settings": SMALL, "grid": {"radius": [0.0, 0.15]}},
        "a/b": {"agent": "PPO", "settings": ppo, "randomize": {"length_scale": [0.5, 2]}},
    }
    return tiny(agents=agents, seeds=[7, 3])


def models(folder):
    """When each model was written."""
    return {path.parent.name: path.stat().st_mtime_ns for path in folder.glob("runs/*/model.zip")}


class Fails(RFLTV):
    def learn(self, *args):
        assert th.get_num_threads() == 1
        if self.seed == 1 and "REPAIRED" not in os.environ:
            self.misbehave()
        return super().learn(*args)

    def misbehave(self):
        raise RuntimeError("the simulator broke")


class Dies(Fails):
    def misbehave(self):
        os.kill(os.getpid(), signal.SIGKILL)


class IsInterrupted(Fails):
    def misbehave(self):
        raise KeyboardInterrupt


class Hangs(Fails):
    def misbehave(self):
        Path("hanging").touch()
        time.sleep(120)


def long_pole():
    return gym.make(CARTPOLE, length_scale=3)
