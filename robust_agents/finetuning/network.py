"""An ONNX graph as a torch module. Training changes its layers' weights, and nothing else."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx
import torch as th
from onnx import numpy_helper

from robust_agents.finetuning.operators import OPERATORS
from robust_gym.policies.network import CLIP_INPUT, action_output

_LAYERS = ("Gemm", "MatMul")
_RECURRENT = ("LSTM", "GRU", "RNN")
_RESHAPING = ("Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten")
_CHOOSING = (*_RESHAPING, "ArgMax", "Softmax", "LogSoftmax")  # after the scores of discrete actions
_REARRANGING = (*_RESHAPING, "Transpose")
_CLIPPING = ("Clip", "Min", "Max")


class UnreadableError(ValueError):
    """A network that cannot be trained further. The message says why."""


class Operation(NamedTuple):
    kind: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    attributes: dict[str, object]


class TorchNetwork(th.nn.Module):
    """Maps `(batch, inputs)` to the actions, or for a discrete space to their scores.

    A normaliser stays as it is, since only the weights and biases of layers are parameters.

    Attributes:
        input_shape: Of one observation in the graph, with its batch axis if it has one.
        input_type: Of its numbers.
        output: The graph's name for what this gives.
        names: The graph's names for `weights`.
    """

    def __init__(self, model: onnx.ModelProto, name: str, is_discrete: bool) -> None:
        super().__init__()
        self._model, graph = model, model.graph
        for node in graph.node:
            if node.op_type in _RECURRENT:
                raise UnreadableError(f"{name} is recurrent: it has the operator {node.op_type}")
        self._constants = {key: _tensor(value) for key, value in _stored(graph).items()}
        shapes = {
            port.name: [d.dim_value for d in port.type.tensor_type.shape.dim]
            for port in graph.output
        }
        nodes = [_read(node) for node in graph.node if node.op_type != "Constant"]
        self.output = action_output(name, shapes)
        unread = {CLIP_INPUT}.difference(*(node.inputs for node in _needed(nodes, self.output)))
        ports = [port for port in graph.input if port.name not in {*self._constants, *unread}]
        if len(ports) != 1:
            raise UnreadableError(
                f"{name} has the inputs {[port.name for port in ports]}, so it is recurrent or "
                "takes more than one array"
            )
        self._input = ports[0].name
        self.input_shape = _shape_of_one(ports[0])
        self.input_type = onnx.helper.tensor_dtype_to_np_dtype(ports[0].type.tensor_type.elem_type)
        self._torch_type = th.from_numpy(np.zeros(0, self.input_type)).dtype
        if is_discrete:
            self.output = _before(nodes, self.output, _CHOOSING)
        self._nodes = _needed(nodes, self.output)
        if unknown := [node.kind for node in self._nodes if node.kind not in OPERATORS]:
            raise UnreadableError(f"{name} has the operator {unknown[0]}, which cannot be trained")
        self._unclipped = _before(nodes, self.output, _CLIPPING)
        self.names = _trainable(self._nodes, self._constants)
        if not self.names:
            raise UnreadableError(f"{name} has no Gemm or MatMul with weights to train")
        self.weights = th.nn.ParameterList(self._constants.pop(key) for key in self.names)

    def forward(self, observations: th.Tensor) -> th.Tensor:
        """Mapped over single observations, since a graph may have its batch fixed at 1."""
        return th.vmap(self._of_one)(observations)

    def _of_one(self, observation: th.Tensor) -> th.Tensor:
        values = self._constants | dict(zip(self.names, self.weights, strict=True))
        values[self._input] = observation.reshape(self.input_shape).to(self._torch_type)
        for kind, inputs, outputs, attributes in self._nodes:
            found = OPERATORS[kind](*(values[key] if key else None for key in inputs), **attributes)
            values.update(
                zip(outputs, [found] if isinstance(found, th.Tensor) else found, strict=False)
            )
        output, unclipped = values[self.output], values[self._unclipped]
        if self._unclipped != self.output:  # or an action at its bound could never leave it
            output = unclipped + (output - unclipped).detach()
        return output.reshape(-1).float()

    def trained(self) -> dict[str, np.ndarray]:
        pairs = zip(self.names, self.weights, strict=True)
        return {name: weight.detach().numpy().copy() for name, weight in pairs}

    def aliases(self) -> dict[str, str]:
        """Torch's exporter stores equal weights once. This gives the stored name for each other."""
        copies = [node for node in self._nodes if node.kind == "Identity"]
        return {node.outputs[0]: node.inputs[0] for node in copies if node.inputs[0] in self.names}

    def as_onnx(self) -> bytes:
        """The original file with today's weights, so its names, shapes and metadata are kept."""
        model = copy.deepcopy(self._model)
        stored = _stored(model.graph)
        for name, weights in self.trained().items():
            stored[name].CopyFrom(numpy_helper.from_array(weights, stored[name].name))
        return model.SerializeToString()


def _shape_of_one(port: onnx.ValueInfoProto) -> list[int]:
    """`[48]` is one bare observation. Any longer shape starts with a batch."""
    sizes = [dim.dim_value or -1 for dim in port.type.tensor_type.shape.dim]
    return sizes if len(sizes) == 1 else [1, *(sizes[1:] or [-1])]


def _tensor(stored: onnx.TensorProto) -> th.Tensor:
    return th.from_numpy(numpy_helper.to_array(stored).copy())


def _stored(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto]:
    """The graph's own tensors, by the names that its nodes use."""
    found = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant":
            value = onnx.helper.get_attribute_value(node.attribute[0])
            if not isinstance(value, onnx.TensorProto):
                numbers = np.array(value)
                value = numpy_helper.from_array(
                    numbers.astype("f4" if numbers.dtype.kind == "f" else "i8")
                )
            found[node.output[0]] = value
    return found


def _read(node: onnx.NodeProto) -> Operation:
    attributes: dict[str, object] = {}
    for attribute in node.attribute:
        value = onnx.helper.get_attribute_value(attribute)
        attributes[attribute.name] = (
            _tensor(value) if isinstance(value, onnx.TensorProto) else value
        )
    if node.op_type == "Split":
        attributes["num_outputs"] = len(node.output)
    return Operation(node.op_type, list(node.input), list(node.output), attributes)


def _before(nodes: Sequence[Operation], value: str, kinds: Sequence[str]) -> str:
    """What goes into the run of these kinds of operation that ends in `value`."""
    makers = {output: node for node in nodes for output in node.outputs}
    while value in makers and makers[value].kind in kinds:
        value = makers[value].inputs[0]
    return value


def _needed(nodes: Sequence[Operation], output: str) -> list[Operation]:
    """Without a critic, or whatever else does not lead to `output`."""
    wanted, kept = {output}, []
    for node in reversed(nodes):
        if wanted.intersection(node.outputs):
            wanted.update(node.inputs)
            kept.append(node)
    return kept[::-1]


def _trainable(nodes: Sequence[Operation], constants: dict[str, th.Tensor]) -> list[str]:
    """Each layer's weights and bias, the last of which may be a separate `Add`.

    A tensor that something else reads too stays frozen, since that may be a normaliser.
    """
    products = {node.outputs[0] for node in nodes if node.kind == "MatMul"}
    of_layers: list[str] = []
    of_others: list[str] = []
    for node in nodes:
        sources = [_before(nodes, key, _REARRANGING) for key in node.inputs]
        if node.kind in _LAYERS or (node.kind == "Add" and products.intersection(node.inputs)):
            of_layers += sources
        elif node.kind not in _REARRANGING:
            of_others += sources
    stored = [key for key in dict.fromkeys(of_layers) if key in constants and key not in of_others]
    return [key for key in stored if constants[key].is_floating_point()]
