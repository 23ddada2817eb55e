"""The ONNX operators of feed-forward policies, in torch. Attributes come as keywords."""

from collections.abc import Callable, Sequence
from functools import reduce

import onnx
import torch as th
from torch.nn import functional as fn

Tensor = th.Tensor
Axes = Tensor | Sequence[int] | None  # an input in later opsets, and an attribute in earlier ones


def _ints(given: Tensor | Sequence[int]) -> list[int]:
    return given.tolist() if isinstance(given, Tensor) else list(given)


def _gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    product = (a.mT if transA else a) @ (b.mT if transB else b)
    product = product if alpha == 1 else alpha * product
    return product if c is None else product + beta * c


def _clip(
    x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None
) -> Tensor:
    x = x if min is None else th.maximum(x, th.as_tensor(min))
    return x if max is None else th.minimum(x, th.as_tensor(max))


def _split(x: Tensor, split: Axes = None, axis: int = 0, num_outputs: int = 1) -> Sequence[Tensor]:
    return x.chunk(num_outputs, axis) if split is None else x.split(_ints(split), axis)


def _slice(
    x: Tensor, starts: Tensor, ends: Tensor, axes: Axes = None, steps: Axes = None
) -> Tensor:
    firsts, index = _ints(starts), [slice(None)] * x.ndim
    places = range(len(firsts)) if axes is None else _ints(axes)
    strides = [1] * len(firsts) if steps is None else _ints(steps)
    for axis, first, last, stride in zip(places, firsts, _ints(ends), strides, strict=True):
        index[axis] = slice(first, last, stride)
    return x[tuple(index)]


def _gather(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    return x[(slice(None),) * (axis % x.ndim) + (indices,)]


def _reshape(x: Tensor, shape: Tensor, allowzero: int = 0) -> Tensor:
    sizes = [size or (0 if allowzero else x.shape[axis]) for axis, size in enumerate(_ints(shape))]
    return x.reshape(sizes)


def _unsqueeze(x: Tensor, axes: Tensor) -> Tensor:
    places = sorted(axis % (x.ndim + len(axes)) for axis in _ints(axes))
    return reduce(th.unsqueeze, places, x)


def _reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def apply(
        x: Tensor, axes: Axes = None, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        if axes is None and noop_with_empty_axes:
            return x
        return function(x, list(range(x.ndim)) if axes is None else _ints(axes), bool(keepdims))

    return apply


def _layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    return fn.layer_norm(x, x.shape[axis:], scale, bias, epsilon)


def _batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    epsilon: float = 1e-5,
    **_: float,
) -> Tensor:
    by_channel = (x.movedim(1, -1) - mean) / (variance + epsilon).sqrt() * scale + bias
    return by_channel.movedim(-1, 1)


def _cast(x: Tensor, to: int, saturate: int = 1) -> Tensor:
    return x.to(getattr(th, onnx.helper.tensor_dtype_to_np_dtype(to).name))


def _filled(shape: Tensor, value: Tensor | None = None) -> Tensor:
    return (th.zeros(()) if value is None else value.reshape(())).expand(_ints(shape))


OPERATORS: dict[str, Callable[..., Tensor | Sequence[Tensor]]] = {
    "Gemm": _gemm,
    "MatMul": th.matmul,
    "LayerNormalization": _layer_norm,
    "BatchNormalization": _batch_norm,
    # Activations
    "Relu": th.relu,
    "Tanh": th.tanh,
    "Sigmoid": th.sigmoid,
    "Softplus": fn.softplus,
    "Softsign": fn.softsign,
    "Selu": lambda x, alpha=1.67326324, gamma=1.05070099: gamma * fn.elu(x, alpha),
    "Elu": lambda x, alpha=1.0: fn.elu(x, alpha),
    "Celu": lambda x, alpha=1.0: fn.celu(x, alpha),
    "LeakyRelu": lambda x, alpha=0.01: fn.leaky_relu(x, alpha),
    "PRelu": lambda x, slope: th.where(x < 0, slope * x, x),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1),
    "HardSwish": fn.hardswish,
    "Gelu": lambda x, approximate=b"none": fn.gelu(x, approximate=approximate.decode()),
    "Mish": fn.mish,
    "Swish": lambda x, alpha=1.0: x * th.sigmoid(alpha * x),
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "LogSoftmax": lambda x, axis=-1: x.log_softmax(axis),
    # Arithmetic
    "Add": th.add,
    "Sub": th.sub,
    "Mul": th.mul,
    "Div": lambda a, b: th.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc"),
    "Mod": lambda a, b, fmod=0: th.fmod(a, b) if fmod else th.remainder(a, b),
    "Pow": th.pow,
    "Neg": th.neg,
    "Abs": th.abs,
    "Exp": th.exp,
    "Log": th.log,
    "Erf": th.erf,
    "Sqrt": th.sqrt,
    "Reciprocal": th.reciprocal,
    "Clip": _clip,
    "Min": lambda *xs: reduce(th.minimum, xs),
    "Max": lambda *xs: reduce(th.maximum, xs),
    "Greater": th.gt,
    "Less": th.lt,
    "Equal": th.eq,
    "Where": th.where,
    "ReduceMean": _reduction(th.mean),
    "ReduceSum": _reduction(th.sum),
    "ReduceMax": _reduction(th.amax),
    "ReduceMin": _reduction(th.amin),
    "ReduceL2": _reduction(lambda x, axes, keep: th.linalg.vector_norm(x, 2, axes, keep)),
    "ReduceLogSumExp": _reduction(th.logsumexp),
    # Shapes
    "Identity": lambda x: x,
    "Cast": _cast,
    "Flatten": lambda x, axis=1: x.reshape(x.shape[:axis].numel(), -1),
    "Reshape": _reshape,
    "Squeeze": lambda x, axes=None: x.squeeze() if axes is None else x.squeeze(_ints(axes)),
    "Unsqueeze": _unsqueeze,
    "Transpose": lambda x, perm=None: x.permute(perm or list(reversed(range(x.ndim)))),
    "Concat": lambda *xs, axis: th.cat(xs, axis),
    "Split": _split,
    "Slice": _slice,
    "Gather": _gather,
    "Shape": lambda x, start=0, end=None: th.tensor(x.shape[start:end], dtype=th.int64),
    "Expand": lambda x, shape: x.expand(th.broadcast_shapes(x.shape, _ints(shape))),
    "ConstantOfShape": _filled,
}
