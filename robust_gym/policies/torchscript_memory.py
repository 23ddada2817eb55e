"""Which attributes a TorchScript module's `forward` writes to, read from its graph."""

from collections.abc import Iterator

import torch

Address = tuple[str, ...]  # the attributes that lead from the module to a value


def written_attributes(graph: torch.Graph) -> list[Address]:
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
