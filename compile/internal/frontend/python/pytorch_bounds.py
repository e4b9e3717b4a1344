"""Finds the limits that tables put on a program's inputs. A limit is found only where PyTorch refuses all that pass it.

The graph must be functional: an operation in place could change an index between the input and the table.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import sympy
import torch
from torch.fx import Graph, Node

from pytorch_signature import sizes

# These compute nothing: each element of the result is an element of the first argument.
MOVES = {
    "_to_copy",
    "_unsafe_view",
    "alias",
    "clone",
    "contiguous",
    "detach",
    "expand",
    "flatten",
    "permute",
    "repeat",
    "reshape",
    "select",
    "slice",
    "squeeze",
    "t",
    "to",
    "transpose",
    "unflatten",
    "unsqueeze",
    "view",
}
# These take a table, a dimension and indices, and refuse a negative index.
LOOKUPS_ALONG_A_DIMENSION = {"gather", "index_add", "index_copy", "index_select", "scatter", "scatter_add"}
INDEX_TYPES = (torch.int32, torch.int64)


@dataclass
class Bounds:
    # The least and the greatest element of an input.
    values: dict[Node, tuple[int, int]] = field(default_factory=dict)
    # The greatest size of a dimension.
    sizes: dict[sympy.Expr, int] = field(default_factory=dict)


def find(graph: Graph) -> Bounds:
    bounds = Bounds()
    for node in graph.nodes:
        for indices, least, greatest in _lookups(node):
            source, offset = _source(indices)
            if source.op == "placeholder":
                old_least, old_greatest = bounds.values.get(source, (least - offset, greatest - offset))
                bounds.values[source] = (max(old_least, least - offset), min(old_greatest, greatest - offset))
            elif (start := _start_of_range(source)) is not None:
                length = sizes(source)[0]
                longest = greatest - offset - start + 1
                bounds.sizes[length] = min(longest, bounds.sizes.get(length, longest))
    return bounds


def operator_name(node: Node) -> str:
    """Returns the name of an ATen operator without its overload, and "" for any other node."""
    is_aten = isinstance(node.target, torch._ops.OpOverload) and node.target.namespace == "aten"
    return str(node.target.overloadpacket.__name__) if is_aten else ""


def _lookups(node: Node) -> Iterator[tuple[Node, int, int]]:
    """Yields each tensor with which a node indexes a table of a fixed size, and the least and greatest index."""
    operator = operator_name(node)
    if operator == "embedding":
        yield from _lookup(node.args[0], 0, node.args[1], from_end=False)
    elif operator in LOOKUPS_ALONG_A_DIMENSION:
        yield from _lookup(node.args[0], node.args[1], node.args[2], from_end=False)
    elif operator in ("index", "index_put"):
        given = [(axis, indices) for axis, indices in enumerate(node.args[1]) if indices is not None]
        # A mask may span several dimensions, and indices that are broadcast with empty ones are never checked.
        if all(indices.meta["val"].dtype in INDEX_TYPES for _, indices in given):
            for axis, indices in given:
                if all(_is_never_empty(other) or sizes(other) == sizes(indices) for _, other in given):
                    yield from _lookup(node.args[0], axis, indices, from_end=True)


def _lookup(table: Node, axis: int, indices: Node, from_end: bool) -> Iterator[tuple[Node, int, int]]:
    shape = sizes(table)
    if shape and _is_never_empty(table):  # PyTorch may not check the indices of an empty table.
        rows = int(shape[axis])
        yield indices, -rows if from_end else 0, rows - 1


def _is_never_empty(node: Node) -> bool:
    return all(size.is_Integer and size > 0 for size in sizes(node))


def _source(node: Node) -> tuple[Node, int]:
    """Follows indices back through operations that keep every element. Also returns what those add to each."""
    offset = 0
    while node.args and isinstance(node.args[0], Node):
        operator = operator_name(node)
        before = node.args[0]
        if operator in ("add", "sub") and _shifts_by_a_constant(node):
            offset += node.args[1] if operator == "add" else -node.args[1]
        elif operator not in MOVES or not _keeps_every_element(before, node):
            break
        node = before
    return node, offset


def _shifts_by_a_constant(node: Node) -> bool:
    is_constant = len(node.args) == 2 and isinstance(node.args[1], int) and not node.kwargs
    # Narrower types wrap around within a table's range.
    return is_constant and node.args[0].meta["val"].dtype in INDEX_TYPES


def _keeps_every_element(before: Node, after: Node) -> bool:
    copies = sympy.Mul(*sizes(after)) / sympy.Mul(*sizes(before))
    if not (copies.is_integer and copies.is_positive):
        return False
    old_type = before.meta["val"].dtype
    new_type = after.meta["val"].dtype
    if operator_name(after) in ("to", "_to_copy") and old_type in (torch.uint8, torch.int8, torch.int16, torch.int32):
        return new_type in INDEX_TYPES
    return bool(old_type == new_type)


def _start_of_range(node: Node) -> int | None:
    """Returns the first value of an arange that counts up by one from a constant."""
    if operator_name(node) != "arange":
        return None
    start = node.args[0] if len(node.args) > 1 else 0
    step = node.args[2] if len(node.args) > 2 else 1
    return start if isinstance(start, int) and step == 1 else None
