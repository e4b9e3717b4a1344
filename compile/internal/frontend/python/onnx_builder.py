"""Replaces a graph's nodes, one at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import helper

from onnx_graph import Array, Graph, is_standard

# An operand is a tensor's name, or a constant. Python's integers are int64.
Operand = str | int | list[int] | Array


class Builder:
    """Gathers the nodes that stand for one node. They keep its name, so that an error can give it."""

    def __init__(self, graph: Graph, node: onnx.NodeProto) -> None:
        self.graph = graph
        self.node = node
        self.nodes: list[onnx.NodeProto] = []

    def op(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        result = self.graph.fresh(operator)
        names = [self._name(operand) for operand in operands]
        self.nodes.append(helper.make_node(operator, names, [result], self.node.name, **attributes))
        return result

    def again(self, *operands: Operand) -> str:
        """Repeats the node on other operands."""
        result = self.op(self.node.op_type, *operands)
        self.nodes[-1].attribute.extend(self.node.attribute)
        return result

    def finish(self, *results: str) -> None:
        """Says which tensors are the node's results."""
        for result, name in zip(results, self.node.output, strict=True):
            self.nodes.append(helper.make_node("Identity", [result], [name], self.node.name))

    def _name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        name = self.graph.fresh("constant")
        self.graph.constants[name] = operand if isinstance(operand, np.ndarray) else np.array(operand, np.int64)
        return name


def rewrite(graph: Graph, rule: Callable[[Builder], None]) -> None:
    """Offers each standard node to a rule. A node stays if the rule builds nothing."""
    nodes = []
    for node in graph.nodes:
        builder = Builder(graph, node)
        if is_standard(node):
            rule(builder)
        nodes += builder.nodes or [node]
    graph.nodes = nodes
