"""Keeps images with their channels last from one layer to the next."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node, map_arg

import pytorch_graph
from pytorch_bounds import operator_name
from pytorch_fusion import CHANNELS
from pytorch_graph import add, arguments, aten, is_copy, is_plain
from pytorch_signature import sizes


def channels_last(shape: Sequence[Any]) -> list[Any]:
    return [shape[0], *shape[2:], shape[1]]


class Layout:
    """Each result is also transposed back. The transposes that nothing reads are dead code."""

    def __init__(self) -> None:
        # The channels-last twin of each tensor that has been computed in that form, or transposed to it.
        self.computed: dict[Node, Node] = {}
        self.transposed: dict[Node, Node] = {}

    def twin(self, node: Node, reader: Node) -> Node:
        if node not in self.computed and node not in self.transposed:
            self.transposed[node] = add(reader, aten.permute.default, node, channels_last(range(len(sizes(node)))))
        return self.computed.get(node) or self.transposed[node]

    def replace(self, node: Node, twin: Node) -> None:
        self.computed[node] = twin
        last = len(sizes(node)) - 1
        pytorch_graph.replace(node, add(node, aten.permute.default, twin, [0, last, *range(1, last)]))

    def follow(self, node: Node) -> None:
        """Converts a node that reads a twin, if it works in either layout."""
        name = operator_name(node)
        operands = node.all_input_nodes
        if not name or not is_plain(node) or self.computed.keys().isdisjoint(operands):
            return
        rank = len(sizes(node))
        if not all(is_plain(operand) and len(sizes(operand)) == rank for operand in operands):
            return
        if is_copy(node):
            self.replace(node, self.computed[operands[0]])
        elif torch.Tag.pointwise in node.target.tags:
            twins, options = map_arg((node.args, node.kwargs), lambda operand: self.twin(operand, node))
            self.replace(node, add(node, node.target, *twins, **options))
        elif name == "cat" and arguments(node)["dim"] % rank == CHANNELS:
            self.replace(node, add(node, aten.cat.default, [self.twin(piece, node) for piece in node.args[0]], rank - 1))
        elif _averages_positions(node):
            self.replace(node, add(node, aten.mean.dim, self.computed[operands[0]], list(range(1, rank - 1)), True))


def _averages_positions(node: Node) -> bool:
    batch, channels, *lengths = sizes(node)
    is_average = operator_name(node) in ("mean", f"adaptive_avg_pool{len(lengths)}d")
    return is_average and sizes(node.args[0])[:2] == [batch, channels] and all(length == 1 for length in lengths)
