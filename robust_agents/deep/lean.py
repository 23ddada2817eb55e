"""A `DummyVecEnv` of one env, without the copying that costs as much as a compiled update."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv

from robust_gym.perturbations.faults import snapshot


class LeanVecEnv(DummyVecEnv):
    """For one env whose observations are arrays. It returns what its parent would."""

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        (env,) = self.envs
        observation, reward, terminated, truncated, info = env.step(self.actions[0])
        info = {**snapshot(info), "TimeLimit.truncated": truncated and not terminated}
        if terminated or truncated:
            info["terminal_observation"] = snapshot(observation)
            observation, self.reset_infos[0] = env.reset()
        self.buf_rews[0] = reward
        self.buf_dones[0] = terminated or truncated
        (observations,) = self.buf_obs.values()
        observations[0] = observation
        self.buf_infos[0] = info
        return observations.copy(), self.buf_rews.copy(), self.buf_dones.copy(), [info]
