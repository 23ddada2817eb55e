"""What the `VecEnv`s share whose lanes are not separate envs."""

from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices

from robust_gym.parameters.spans import Span
from robust_gym.policies.actor import Interface


class LaneVecEnv(VecEnv):
    """Each episode has a world and a seed of its own.

    Attributes:
        spans: The ranges of its worlds.
        params: Each lane's present world.
        next_params: By lane, a world for its next episode, in place of a draw.
    """

    render_mode = None

    def __init__(self, n_envs: int, interface: Interface, spans: list[Span]) -> None:
        self.spans = spans
        self.params: list[dict[str, float]] = [{} for _ in range(n_envs)]
        self.next_params: dict[int, dict[str, float]] = {}
        self._rng = np.random.default_rng()
        super().__init__(n_envs, interface.observation_space, interface.action_space)

    def draw_world(self, rng: np.random.Generator) -> dict[str, float]:
        """Evenly from the ranges, and for scales evenly in logs. A subclass may draw otherwise."""
        return {span.name: float(span.quantile(np.array(rng.random()))) for span in self.spans}

    def secrets(self) -> np.ndarray:
        """`(lanes, n)`: the true state, which a critic may see and a policy may not."""
        return np.zeros((self.num_envs, 0))

    def _first_seeds(self) -> list[int | None]:
        """For a reset: those that `seed` has set, from which all later draws follow too."""
        seeds = self._seeds
        if seeds[0] is not None:
            # Spawned, since the seed's own stream is that of the first lane's episode.
            (self._rng,) = np.random.default_rng(seeds[0]).spawn(1)
        self._reset_seeds()
        return seeds

    def _next_episode(self, lane: int, seed: int | None) -> tuple[dict[str, float], int]:
        """Its world and its seed."""
        self.params[lane] = self.next_params.pop(lane, {}) or self.draw_world(self._rng)
        return self.params[lane], int(self._rng.integers(2**63)) if seed is None else seed

    def close(self) -> None:
        """It holds nothing that must be freed."""

    def _count(self, indices: VecEnvIndices) -> int:
        return len(list(self._get_indices(indices)))

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name)] * self._count(indices)

    def set_attr(self, attr_name: str, value: object, indices: VecEnvIndices = None) -> None:
        raise NotImplementedError(
            f"{type(self).__name__} holds no separate envs, on which to set attributes"
        )

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        raise NotImplementedError(
            f"{type(self).__name__} holds no separate envs, on which to call methods"
        )

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [False] * self._count(indices)
