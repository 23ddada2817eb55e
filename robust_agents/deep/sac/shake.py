"""Faulty actuators to train on."""

import numpy as np

BIAS = JITTER = 0.3  # at level 1, in halves of the action's range


class Shake:
    """A gain and a bias for each actuator that last an episode, and jitter at each step.

    Args:
        shape: Envs, then the action's own.
        seed: For its own generator.
    """

    def __init__(self, shape: tuple[int, ...], seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._log_gain, self._bias = self._rng.uniform(-1, 1, (2, *shape))

    def restart(self, ended: np.ndarray) -> None:
        for draws in self._log_gain, self._bias:
            draws[ended] = self._rng.uniform(-1, 1, draws[ended].shape)

    def __call__(self, actions: np.ndarray, level: float) -> np.ndarray:
        """For actions scaled to [-1, 1]."""
        offset = BIAS * self._bias + JITTER * self._rng.standard_normal(actions.shape)
        shaken = np.exp(level * self._log_gain) * actions + level * offset
        return np.minimum(np.maximum(shaken, -1), 1).astype(actions.dtype)
