"""Moving torch tensors into flat arrays, which torch and the kernels then share."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import torch as th

from robust_agents.deep.engine.adam import FIRST_MOMENT, GRADIENT, SECOND_MOMENT, WEIGHTS

LINE = 16  # floats in a cache line, on which each tensor starts


def _starts(tensors: Iterable[th.Tensor], joined: Collection[th.Tensor]) -> list[int]:
    """Where each starts, and where all end."""
    starts, end = [], 0
    for tensor in tensors:
        starts.append(end if any(tensor is each for each in joined) else _next_line(end))
        end = starts[-1] + tensor.numel()
    return [*starts, _next_line(end)]


def _next_line(position: int) -> int:
    return -(-position // LINE) * LINE


class Flat:
    """Makes `tensors`, and their Adam state if there is an optimizer, views of one array.

    One that is `joined` follows the one before it with no gap, so that two layers can act as one.

    Attributes:
        array: The weights, then with an optimizer the gradient and Adam's two moments.
        steps: Adam's step count for each tensor.
    """

    def __init__(
        self,
        tensors: Iterable[th.Tensor],
        optimizer: Any = None,
        joined: Collection[th.Tensor] = (),
    ) -> None:
        self._tensors, self._optimizer = list(tensors), optimizer
        *starts, size = _starts(self._tensors, joined)
        self._start_of = {
            id(tensor): start for tensor, start in zip(self._tensors, starts, strict=True)
        }
        self.array = th.zeros(4 if optimizer else 1, size).numpy()
        self.steps = np.zeros(len(starts), np.float32)
        for index, tensor in enumerate(self._tensors):
            tensor.data = self._view(WEIGHTS, tensor).copy_(tensor.data)
            if optimizer:
                tensor.grad, state = self._view(GRADIENT, tensor), optimizer.state[tensor]
                self.steps[index] = state.get("step", 0)
                state["step"] = th.from_numpy(self.steps[index, ...])
                for key, row in ("exp_avg", FIRST_MOMENT), ("exp_avg_sq", SECOND_MOMENT):
                    state[key] = self._view(row, tensor).copy_(state.get(key, 0))

    def _view(self, row: int, like: th.Tensor) -> th.Tensor:
        # A storage of its own, so that saving one tensor does not write the whole array.
        start = self._start_of[id(like)]
        return th.from_numpy(self.array[row, start : start + like.numel()]).view(like.shape)

    def options(self) -> tuple[float, float, float, float]:
        group = self._optimizer.param_groups[0]
        beta1, beta2 = group["betas"]
        return float(group["lr"]), float(beta1), float(beta2), float(group["eps"])

    def layout(self, networks: Sequence[Sequence[Any]]) -> np.ndarray:
        """A table for each list of linear layers, as `mlp` reads it. Their units follow on."""
        tables: list[list[list[int]]] = []
        unit = 0
        for layers in networks:
            tables.append([])
            for layer in layers:
                n_outputs, n_inputs = layer.weight.shape[-2:]
                starts = self._start_of[id(layer.weight)], self._start_of[id(layer.bias)]
                tables[-1].append([*starts, n_inputs, n_outputs, unit])
                unit += n_outputs
        return np.array(tables)


def aligned(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line, as torch's do."""
    return th.zeros(shape).numpy()
