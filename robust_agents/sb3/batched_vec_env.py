"""One of our batched `VectorEnv`s, as SB3's `VecEnv`."""

from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from robust_gym.envs.batched.lanes import BatchedEnv


class BatchedVecEnv(VecEnv):
    """A lane whose physics breaks down ends its episode, with `info["diverged"]` and no reward."""

    def __init__(self, batch: gym.vector.VectorEnv) -> None:
        if not isinstance(batch, BatchedEnv):
            raise ValueError(
                "Of Gymnasium's vector envs, only our own batched ones will do, with no wrapper, "
                f"got {batch!r}. Pass the id, or SB3's make_vec_env(...)."
            )
        self.batch = batch
        self._returns, self._lengths = np.zeros(batch.num_envs), np.zeros(batch.num_envs, int)
        super().__init__(batch.num_envs, batch.single_observation_space, batch.single_action_space)

    def reset(self) -> np.ndarray:
        self._returns[:] = self._lengths[:] = 0
        observations, _ = self.batch.reset(seed=self._seeds)
        self._reset_seeds()
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, info = self.batch.step(self._actions)
        diverged = self.batch.diverged() | ~np.isfinite(observations).all(axis=1)
        rewards[diverged] = 0
        self._returns += rewards
        self._lengths += 1
        columns = {key: values.tolist() for key, values in info.items() if key[0] != "_"}
        infos = [{key: columns[key][lane] for key in columns} for lane in range(self.num_envs)]
        failed = terminated | diverged
        dones = failed | truncated
        for lane in np.flatnonzero(dones).tolist():
            infos[lane] |= {
                "episode": {"r": float(self._returns[lane]), "l": int(self._lengths[lane])},
                "terminal_observation": observations[lane],
                "TimeLimit.truncated": not failed[lane],
                "diverged": bool(diverged[lane]),
            }
        if dones.any():
            self._returns[dones] = self._lengths[dones] = 0
            observations, _ = self.batch.reset(options={"reset_mask": dones})
        return observations, rewards.astype(np.float32), dones, infos

    def close(self) -> None:
        self.batch.close()

    def _lanes(self, indices: VecEnvIndices) -> list[gym.Env]:
        return [self.batch.envs[index] for index in self._get_indices(indices)]

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(env, attr_name) for env in self._lanes(indices)]

    def set_attr(self, attr_name: str, value: object, indices: VecEnvIndices = None) -> None:
        for env in self._lanes(indices):
            setattr(env, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        return [method(*args, **kwargs) for method in self.get_attr(method_name, indices)]

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [False] * len(self._lanes(indices))
