"""Forward and backward passes of a ReLU or ELU network whose weights lie in one flat array."""

import numpy as np

from robust_agents.deep.engine.matmul import dot, inner_products, product
from robust_gym.core.jit import kernel

ZERO, ONE, TWO = np.float32(0), np.float32(1), np.float32(2)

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


@kernel()
def apply_elu(values: np.ndarray) -> None:
    """In place, on a 1-D array. A call to `expm1` would keep the loop from being vectorised."""
    for index in range(len(values)):
        value = values[index]
        small = max(value, np.float32(-20)) / np.float32(64)
        series = np.float32(1 / 6) + small * np.float32(1 / 24)
        grown = small + small * small * (np.float32(1 / 2) + small * series)
        for _ in range(6):  # from expm1(x) to expm1(2x)
            grown *= TWO + grown
        values[index] = grown if value < 0 else value


@kernel(views=True)
def forward(
    flat: np.ndarray, net: np.ndarray, k: int, x: np.ndarray, units: np.ndarray, elu: bool = False
) -> None:
    """Run candidate `k` on `x`, `(inputs, batch)`, leaving every layer's outputs in `units`."""
    for index in range(len(net)):
        layer = net[index]
        below, out = x if index == 0 else outputs(units, net[index - 1]), outputs(units, layer)
        bias = flat[layer[BIAS] + k * len(out) :]
        hidden = index < len(net) - 1
        lowest = ZERO if hidden and not elu else np.float32(-np.inf)
        product(_weight(flat, layer, k), below, out, bias, lowest)
        for row in range(len(out) if hidden and elu else 0):
            apply_elu(out[row])


@kernel(views=True)
def backward(
    flat: np.ndarray,
    gradient: np.ndarray,
    net: np.ndarray,
    k: int,
    x: np.ndarray,
    units: np.ndarray,
    errors: np.ndarray,
    elu: bool = False,
) -> None:
    """Fill this network's part of `gradient`. `errors` is shaped like `units`, and its last
    layer holds the loss's derivative."""
    for index in range(len(net) - 1, -1, -1):
        layer = net[index]
        error, out = outputs(errors, layer), outputs(units, layer)
        hidden = index < len(net) - 1
        for row in range(len(error)):
            for column in range(error.shape[1] if hidden else 0):
                if elu:
                    error[row, column] *= min(out[row, column], ZERO) + ONE
                else:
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
    """As `backward` with ReLU, but only for the derivative by the last `len(out)` inputs."""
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
