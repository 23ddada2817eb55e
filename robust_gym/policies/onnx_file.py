"""ONNX files, run by onnxruntime."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import DecodeError
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from robust_gym.policies.network import (
    CLIP_INPUT,
    Network,
    NetworkError,
    Port,
    State,
    action_output,
    lane_axes,
    refuse_random,
    sb3_layout,
)

_RANDOM = ("Random", "Multinomial", "Bernoulli")  # how the names of such operators begin
_FATAL_ONLY = 4  # onnxruntime's log level; we report its errors ourselves
_MOST_MEMORY = 10_000_000  # numbers, in one part of one lane's memory
Dims = tuple[int | None, ...]  # None where a size is free


def read_onnx(path: Path) -> "OnnxNetwork":
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.output:
        raise ValueError(f"{path} is damaged, or is neither an ONNX nor a TorchScript file")
    weights = (weight for weight in model.graph.initializer if uses_external_data(weight))
    for name in {ExternalDataInfo(weight).location for weight in weights}:
        if not (path.parent / name).is_file():
            raise FileNotFoundError(
                f"{path} keeps its weights in {name}, which is missing. Put that file beside it."
            )
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (ValueError, onnx.checker.ValidationError) as error:
        raise ValueError(f"The weights beside {path} cannot be read: {_one_line(error)}") from error
    return OnnxNetwork(str(path), model.SerializeToString())


class OnnxNetwork(Network):
    """An input is memory if an output is named after it, as `h_out` is after `h_in`."""

    def __init__(self, source: str, data: bytes) -> None:
        self.source, self.onnx_bytes = source, data
        model = onnx.load_from_string(data)
        graph = model.graph
        self.metadata = {entry.key: entry.value for entry in model.metadata_props}
        weights = {weight.name for weight in graph.initializer}
        inputs = {port.name: port for port in graph.input if port.name not in weights}
        outputs = {port.name: _dims(port) for port in graph.output}
        for name, port in inputs.items():
            if port.type.tensor_type.elem_type not in onnx.helper.get_all_tensor_dtypes():
                raise ValueError(f"{source} has the input {name!r}, which is not an array")

        successors = {name: found for name in inputs if (found := _successor(name, outputs))}
        memories = [inputs.pop(name) for name in successors]
        rest = {name: dims for name, dims in outputs.items() if name not in successors.values()}
        action = action_output(source, rest)
        self._wanted = [action, *successors.values()]
        keep_only(graph, self._wanted)
        inputs = {port.name: port for port in graph.input if port.name in inputs}
        self._memory_names = list(successors)
        self._inputs = [(name, _dtype(port), _has_batch(port)) for name, port in inputs.items()]
        self.ports = tuple(_port(port) for port in inputs.values())
        self.blank = tuple(_blank(source, memory) for memory in memories)
        self.output_size = _size(outputs[action])

        can_batch = all(map(_has_batch, inputs.values()))
        self.lane_axes = axes = lane_axes(map(_dims, memories)) if can_batch else None
        if any(node.op_type.startswith(_RANDOM) for node in _all_nodes(graph.node)):
            raise refuse_random(source)
        is_tanh = any(node.op_type == "Tanh" and action in node.output for node in graph.node)
        self.squashed_as = sb3_layout(weights) if is_tanh else None
        if axes is not None:
            _free_batch(graph, dict.fromkeys(inputs, 0) | dict(zip(successors, axes, strict=True)))
        self._session = open_session(source, model.SerializeToString())

    def __reduce__(self) -> tuple[type, tuple[str, bytes | None]]:
        return OnnxNetwork, (self.source, self.onnx_bytes)

    def run(self, inputs: Sequence[np.ndarray], state: State) -> tuple[np.ndarray, State]:
        feed = dict(zip(self._memory_names, state, strict=True))
        for (name, dtype, has_batch), batch in zip(self._inputs, inputs, strict=True):
            feed[name] = np.asarray(batch if has_batch else batch[0], dtype)
        try:
            output, *memory = self._session.run(self._wanted, feed)
        except Exception as error:  # onnxruntime's errors share no base
            raise NetworkError(_one_line(error)) from error
        return output, tuple(memory)


def open_session(source: str, data: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = _FATAL_ONLY
    try:
        return onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
    except Exception as error:
        raise ValueError(f"onnxruntime cannot load {source}: {_one_line(error)}") from error


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())


def _dims(port: onnx.ValueInfoProto) -> Dims:
    return tuple(
        dim.dim_value if dim.dim_value > 0 else None for dim in port.type.tensor_type.shape.dim
    )


def _dtype(port: onnx.ValueInfoProto) -> np.dtype:
    return onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)


def _blank(source: str, memory: onnx.ValueInfoProto) -> np.ndarray:
    shape = [size or 1 for size in _dims(memory)]
    if math.prod(shape) > _MOST_MEMORY:
        raise ValueError(
            f"{source} has the memory {memory.name!r} of the shape {shape}, and the limit is "
            f"{_MOST_MEMORY:,} numbers"
        )
    return np.zeros(shape, _dtype(memory))


def _has_batch(port: onnx.ValueInfoProto) -> bool:
    """`[48]` is one bare observation, and `[1]` a batch of one number."""
    dims = _dims(port)
    return len(dims) > 1 or dims in ((1,), (None,)) or not port.type.tensor_type.HasField("shape")


def _port(port: onnx.ValueInfoProto) -> Port:
    dims = _dims(port)[_has_batch(port) :]
    is_known = port.type.tensor_type.HasField("shape") and None not in dims
    return Port(port.name, tuple(filter(None, dims)) if is_known else None)


def _size(dims: Dims) -> int | None:
    own = dims[1:] if len(dims) > 1 or dims == (None,) else dims
    return math.prod(filter(None, own)) if dims and None not in own else None


def _successor(name: str, outputs: dict[str, Dims]) -> str | None:
    stem = name.removesuffix("_in").removeprefix("in_")
    names = (f"{stem}_out", f"out_{stem}", f"next_{stem}", f"new_{stem}")
    return next((found for found in names if found in outputs and stem != "obs"), None)


def _all_nodes(nodes: Sequence[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from _all_nodes(attribute.g.node)


def keep_only(graph: onnx.GraphProto, outputs: Sequence[str]) -> None:
    """Drop what these outputs do not need, such as a critic, a sampled action or a clip."""
    needed = set(outputs)
    for index in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            needed.update(name for node in _all_nodes([graph.node[index]]) for name in node.input)
    for index in reversed(range(len(graph.output))):
        if graph.output[index].name not in outputs:
            del graph.output[index]
    for port in list(graph.input):
        if port.name == CLIP_INPUT and port.name not in needed:
            graph.input.remove(port)


def _free_batch(graph: onnx.GraphProto, axes: dict[str, int]) -> None:
    """A `Reshape` may still hide a 1, so `lanes.choose_lanes` checks the result."""
    del graph.value_info[:]
    for port in graph.input:
        if port.name in axes and _dims(port):
            port.type.tensor_type.shape.dim[axes[port.name]].dim_param = "lanes"
    for port in graph.output:
        port.type.tensor_type.ClearField("shape")
