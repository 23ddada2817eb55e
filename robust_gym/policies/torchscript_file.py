"""TorchScript files. This is the only part of the package that needs torch."""

import copy
import io
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import reduce

import numpy as np
import torch

from robust_gym.policies.network import (
    Network,
    NetworkError,
    Port,
    State,
    action_output,
    lane_axes,
    refuse_random,
    sb3_layout,
)

_RESETS = ("reset_memory", "reset")  # as legged_gym and rsl_rl name them
Address = tuple[str, ...]  # the attributes that lead from the module to a value


class TorchScriptNetwork(Network):
    """Its memory is every attribute that `forward` writes to. Each call is lent its lanes' own."""

    def __init__(self, source: str, data: bytes) -> None:
        self.source, self._data, self.metadata = source, data, {}
        self._module = module = _load(source, data)
        for name in _RESETS:
            if hasattr(module, name) and not _arguments(getattr(module, name)):
                getattr(module, name)()
        weights = dict(module.named_parameters())
        self._dtype = next((w.dtype for w in weights.values()), torch.float32)

        graph = module.inlined_graph
        is_tanh = next(graph.outputs()).node().kind() == "aten::tanh"
        self.squashed_as = sb3_layout(weights) if is_tanh else None
        addresses = _written_attributes(graph)
        self._places = [(reduce(getattr, path[:-1], module), path[-1]) for path in addresses]
        self._turn = threading.Lock() if self._places else nullcontext()
        self.blank = self._take_memory()
        self.lane_axes = lane_axes(getattr(part, "shape", ()) for part in self.blank)

        matrices = (weight for weight in weights.values() if weight.ndim == 2)
        size, self.output_size = self._find_sizes({matrix.shape[1] for matrix in matrices})
        self.ports = (Port("obs", (size,) if size else None),)

    def __reduce__(self) -> tuple[type, tuple[str, bytes]]:
        return TorchScriptNetwork, (self.source, self._data)

    def _find_sizes(self, widths: set[int]) -> tuple[int | None, int | None]:
        """The file states no sizes, so try its layers' widths. An input may also be sliced."""
        for width in sorted(widths):
            if (outputs := self._outputs_for(width)) is not None:
                return (None if self._outputs_for(width + 1) else width), outputs
        return None, None

    def _outputs_for(self, width: int) -> int | None:
        with torch.random.fork_rng([]):
            before = torch.get_rng_state()
            try:
                output, _ = self.run([np.zeros((1, width), np.float32)], self.blank)
            except NetworkError:
                return None
            if not torch.equal(before, torch.get_rng_state()):
                raise refuse_random(self.source)
        return output.size

    def _take_memory(self) -> State:
        parts = (getattr(owner, name) for owner, name in self._places)
        return tuple(p.detach().numpy() if isinstance(p, torch.Tensor) else p for p in parts)

    def run(self, inputs: Sequence[np.ndarray], state: State) -> tuple[np.ndarray, State]:
        is_real = inputs[0].dtype.kind == "f"
        seen = torch.tensor(inputs[0], dtype=self._dtype if is_real else None)
        # The optimiser would swap kernels after a few calls, and with them the last bits.
        with self._turn, torch.no_grad(), torch.jit.optimized_execution(False):
            for (owner, name), part in zip(self._places, state, strict=True):
                is_array = isinstance(part, np.ndarray)
                setattr(owner, name, torch.tensor(part) if is_array else copy.deepcopy(part))
            try:
                output = self._module.forward(seen)
            except (RuntimeError, torch.jit.Error) as error:
                cause = str(error).strip().rpartition("\n")[2]  # which follows a traceback
                raise NetworkError(cause.strip()) from error
            return self._actions_in(output).detach().numpy(), self._take_memory()

    def _actions_in(self, output: object) -> torch.Tensor:
        if isinstance(output, torch.Tensor):
            return output
        parts = dict(enumerate(output)) if isinstance(output, tuple | list) else output
        listed = parts.items() if isinstance(parts, dict) else ()
        named = {str(key): part for key, part in listed if torch.is_tensor(part)}
        if not named:
            kind = type(output).__name__
            raise ValueError(f"{self.source} must return a tensor of actions, but gave a {kind}")
        return named[action_output(self.source, {key: t.shape for key, t in named.items()})]


def _load(source: str, data: bytes) -> torch.jit.ScriptModule:
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            module = torch.jit.load(io.BytesIO(data), map_location="cpu").eval()
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(f"torch cannot load {source}: {cause}") from error
    arguments = _arguments(module.forward) if module._c._has_method("forward") else []
    if len(arguments) != 1:
        raise ValueError(
            f"{source} must have a `forward` that takes one observation, but it takes {arguments}. "
            "Keep any memory in the module's buffers, or export it as ONNX."
        )
    return module


def _arguments(method: torch.ScriptMethod) -> list[str]:
    """Those that a call must give."""
    return [each.name for each in method.schema.arguments[1:] if not each.has_default_value()]


def _written_attributes(graph: torch.Graph) -> list[Address]:
    """All that any branch may assign or change in place. It errs on the side of too many."""
    found: set[Address] = set()
    for node in _all_nodes(graph.nodes()):
        if node.kind() == "prim::SetAttr":
            found.add((*_address(node.inputsAt(0)), node.s("name")))
        elif schema := _schema(node):
            for argument, value in zip(schema.arguments, node.inputs(), strict=False):
                if argument.alias_info and argument.alias_info.is_write:
                    found.update(_attributes_behind(value, set()))
    return sorted(found)


def _all_nodes(nodes: Iterator[torch.Node]) -> Iterator[torch.Node]:
    for node in nodes:
        yield node
        for block in node.blocks():
            yield from _all_nodes(block.nodes())


def _schema(node: torch.Node) -> torch.FunctionSchema | None:
    return torch._C.parse_schema(node.schema()) if node.schema().startswith("aten::") else None


def _address(value: torch.Value) -> Address:
    node = value.node()
    return (*_address(node.input()), node.s("name")) if node.kind() == "prim::GetAttr" else ()


def _attributes_behind(value: torch.Value, seen: set[int]) -> Iterator[Address]:
    """The attributes with which a value may share its storage."""
    node = value.node()
    if value.unique() in seen or value.type().kind() in ("IntType", "FloatType", "BoolType"):
        return
    seen.add(value.unique())
    if node.kind() == "prim::GetAttr":
        yield _address(value)
        return
    if schema := _schema(node):
        is_view = any(result.alias_info for result in schema.returns)
        sources = list(node.inputs())[:is_view]
    else:  # a branch, a loop or a tuple hands on whatever reaches it
        owner = node.owningBlock().owningNode() if node.kind() == "prim::Param" else node
        blocks = owner.blocks() if owner else ()
        sources = [*(owner or node).inputs(), *(v for block in blocks for v in block.outputs())]
    for source in sources:
        yield from _attributes_behind(source, seen)
