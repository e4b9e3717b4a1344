"""Moves arithmetic on 8-bit integers into 32 bits.

The compiler crashes on many such operations, and takes a uint8 for signed in others: 250 / 255 comes out negative.
"""

import operator
from typing import Any

import torch
from torch.fx import Graph, Node, map_arg

from pytorch_bounds import MOVES, operator_name

aten = torch.ops.aten

# These only move elements, so a wider type would cost memory and gain nothing.
LEFT_NARROW = MOVES | {"cat", "copy", "embedding", "gather", "index", "index_copy", "index_put", "index_select"}


def widen(graph: Graph) -> None:
    """Casts each such operation's operands up, and its results back. The graph must be traced again afterwards."""
    for node in list(graph.nodes):
        name = operator_name(node)
        makes_tensors = isinstance(node.meta.get("val"), torch.Tensor | tuple | list)
        if name and name not in LEFT_NARROW and makes_tensors and any(map(_is_narrow, node.all_input_nodes)):
            with graph.inserting_before(node):
                node.args, node.kwargs = map_arg((node.args, node.kwargs), _widened)
            parts = [user for user in node.users if user.target is operator.getitem]
            for result in parts or [node]:
                _cast_back(result)


def _is_narrow(node: Node) -> bool:
    return getattr(node.meta.get("val"), "dtype", None) in (torch.uint8, torch.int8)


def _widened(node: Node) -> Any:
    return node.graph.call_function(aten._to_copy.default, (node,), {"dtype": torch.int32}) if _is_narrow(node) else node


def _cast_back(node: Node) -> None:
    """Turns a node into a cast of a copy of itself, since the program's signature may have its name."""
    if not isinstance(node.meta["val"], torch.Tensor):
        return
    with node.graph.inserting_before(node):
        wide = node.graph.node_copy(node)
    node.target = aten._to_copy.default
    node.args = (wide,)
    node.kwargs = {"dtype": node.meta["val"].dtype}
