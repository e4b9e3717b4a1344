"""Spells out views that have several open dimensions.

The compiler sees only that a dimension is open, and guesses which ones a view leaves alone. It guesses wrong for
[length, batch, 32] to [length, batch * 4, 8], and the results are then wrong with no error. The graph has the exact sizes.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Graph, Node

import axis_groups
from pytorch_signature import sizes

aten = torch.ops.aten

VIEWS = (aten.view.default, aten._unsafe_view.default, aten.reshape.default)


def spell_out(graph: Graph) -> None:
    """Replaces each such view with a flatten and an unflatten for each group of dimensions that it changes."""
    for view in list(graph.nodes):
        if view.target in VIEWS and max(_open_dimensions(view), _open_dimensions(view.args[0])) > 1:
            with graph.inserting_before(view):
                view.replace_all_uses_with(_regroup(view))
            graph.erase_node(view)


def _open_dimensions(node: Node) -> int:
    return sum(1 for size in sizes(node) if size.free_symbols)


def _regroup(view: Node) -> Node:
    node, wanted = view.args
    result_shape = view.meta["val"].shape
    # Working from the last group keeps the axes of the earlier ones in place.
    for old, new in reversed(axis_groups.between(sizes(node), sizes(view))):
        shape = list(node.meta["val"].shape)
        if len(old) > 1:
            shape[old.start : old.stop] = [math.prod(shape[old.start : old.stop])]
            node = _add(view, aten.flatten.using_ints, (node, old.start, old.stop - 1), shape)
        if len(new) > 1:
            shape[old.start : old.start + 1] = result_shape[new.start : new.stop]
            parts = _without_placeholder(node, old.start, wanted[new.start : new.stop])
            node = _add(view, aten.unflatten.int, (node, old.start, parts), shape)
    return node


def _without_placeholder(node: Node, axis: int, parts: Sequence[Node | int]) -> list[Node | int]:
    """Computes the size that -1 stands for. Beside another open dimension, the compiler would take it literally."""
    if -1 not in parts or all(isinstance(part, int) for part in parts):
        return list(parts)
    size = node.graph.call_function(aten.sym_size.int, (node, axis))
    size.meta["val"] = node.meta["val"].shape[axis]
    for part in parts:
        if part != -1:
            quotient = node.graph.call_function(operator.floordiv, (size, part))
            quotient.meta["val"] = size.meta["val"] // (part.meta["val"] if isinstance(part, Node) else part)
            size = quotient
    return [size if part == -1 else part for part in parts]


def _add(view: Node, target: Any, arguments: tuple[Any, ...], shape: Sequence[Any]) -> Node:
    node = view.graph.call_function(target, arguments)
    node.meta["nn_module_stack"] = view.meta.get("nn_module_stack", {})
    node.meta["val"] = view.meta["val"].new_empty(shape)
    return node
