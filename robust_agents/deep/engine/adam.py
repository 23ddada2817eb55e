"""Gradient clipping, Adam and the Polyak step, on flat arrays."""

import math

import numpy as np

from robust_agents.deep.engine.matmul import dot
from robust_agents.deep.engine.mlp import ZERO
from robust_gym.core.jit import kernel

# The rows of a group's memory.
WEIGHTS, GRADIENT, FIRST_MOMENT, SECOND_MOMENT = range(4)
# A dead unit's moments decay for ever, and arithmetic on denormal floats is very slow.
NEGLIGIBLE = np.float32(1e-30)


@kernel()
def descend(
    memory: np.ndarray,
    steps: np.ndarray,
    options: tuple[float, float, float, float],
    loss: float,
    max_norm: float,
) -> bool:
    """One clipped Adam step. If the loss or gradient is not finite, nothing moves: False."""
    weights, gradient = memory[WEIGHTS], memory[GRADIENT]
    first, second = memory[FIRST_MOMENT], memory[SECOND_MOMENT]
    squares = dot(gradient, gradient)
    if not (np.isfinite(squares) and np.isfinite(np.float32(loss))):
        return False

    for i in range(len(steps)):
        steps[i] += 1
    rate, beta1, beta2, eps = options
    clip = np.float32(min(max_norm / (math.sqrt(squares) + 1e-6), 1.0))
    correction = math.sqrt(1 - beta2 ** steps[0])
    size = np.float32(rate * correction / (1 - beta1 ** steps[0]))
    offset = np.float32(eps * correction)
    mix1, mix2 = np.float32(1 - beta1), np.float32(1 - beta2)
    for i in range(len(weights)):
        g = gradient[i] * clip
        m, v = first[i] + mix1 * (g - first[i]), second[i] + mix2 * (g * g - second[i])
        m, v = ZERO if abs(m) < NEGLIGIBLE else m, ZERO if v < NEGLIGIBLE else v
        gradient[i], first[i], second[i] = g, m, v
        weights[i] -= size * m / (np.sqrt(v) + offset)
    return True


@kernel()
def polyak(weights: np.ndarray, target: np.ndarray, tau: float) -> None:
    keep, take = np.float32(1 - tau), np.float32(tau)
    for i in range(len(target)):
        target[i] = keep * target[i] + take * weights[i]
