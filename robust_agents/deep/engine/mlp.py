"""Forward and backward passes of a ReLU network whose weights lie in one flat array."""

import numpy as np

from robust_agents.deep.engine.matmul import dot, inner_products, product
from robust_gym.core.jit import kernel

ZERO = np.float32(0)

# A network is a table with a row per layer: where its weights and biases start in the flat array,
# its input and output sizes, and the row of `units` at which its outputs start.
WEIGHT, BIAS, INPUTS, OUTPUTS, UNIT = range(5)


def count_units(nets: np.ndarray) -> int:
    """How many rows `units` needs for a network, or for a stack of them."""
    return int((nets[..., UNIT] + nets[..., OUTPUTS]).max())


@kernel(views=True, inline="always")
def _weight(flat: np.ndarray, layer: np.ndarray, k: int) -> np.ndarray:
    size = layer[OUTPUTS] * layer[INPUTS]
    start = layer[WEIGHT] + k * size
    return flat[start : start + size].reshape(layer[OUTPUTS], layer[INPUTS])


@kernel(views=True, inline="always")
def outputs(units: np.ndarray, layer: np.ndarray) -> np.ndarray:
    return units[layer[UNIT] : layer[UNIT] + layer[OUTPUTS]]


@kernel(views=True)
def forward(flat: np.ndarray, net: np.ndarray, k: int, x: np.ndarray, units: np.ndarray) -> None:
    """Run candidate `k` on `x`, `(inputs, batch)`, leaving every layer's outputs in `units`."""
    for index in range(len(net)):
        layer = net[index]
        below, out = x if index == 0 else outputs(units, net[index - 1]), outputs(units, layer)
        bias = flat[layer[BIAS] + k * len(out) :]
        lowest = ZERO if index < len(net) - 1 else np.float32(-np.inf)
        product(_weight(flat, layer, k), below, out, bias, lowest)


@kernel(views=True)
def backward(
    flat: np.ndarray,
    gradient: np.ndarray,
    net: np.ndarray,
    k: int,
    x: np.ndarray,
    units: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Fill this network's part of `gradient`. `errors` is shaped like `units`, and its last
    layer holds the loss's derivative."""
    for index in range(len(net) - 1, -1, -1):
        layer = net[index]
        error, out = outputs(errors, layer), outputs(units, layer)
        hidden = index < len(net) - 1
        for row in range(len(error)):
            for column in range(error.shape[1] if hidden else 0):
                error[row, column] = ZERO if out[row, column] <= 0 else error[row, column]
            gradient[layer[BIAS] + k * len(error) + row] = dot(error[row], None)
        below = x if index == 0 else outputs(units, net[index - 1])
        inner_products(error, below, _weight(gradient, layer, k))
        if index > 0:
            product(_weight(flat, layer, k).T, error, outputs(errors, net[index - 1]), None, ZERO)


@kernel(views=True)
def input_gradient(
    flat: np.ndarray, net: np.ndarray, units: np.ndarray, errors: np.ndarray, out: np.ndarray
) -> None:
    """As `backward`, but only for the derivative by the last `len(out)` inputs."""
    for index in range(len(net) - 1, -1, -1):
        layer = net[index]
        error, active = outputs(errors, layer), outputs(units, layer)
        for row in range(len(error) if index < len(net) - 1 else 0):
            for column in range(error.shape[1]):
                error[row, column] = ZERO if active[row, column] <= 0 else error[row, column]
        transposed = _weight(flat, layer, 0).T
        if index > 0:
            product(transposed, error, outputs(errors, net[index - 1]), None, ZERO)
        else:
            product(transposed[len(transposed) - len(out) :], error, out, None, ZERO)
