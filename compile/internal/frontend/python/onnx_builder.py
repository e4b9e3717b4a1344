"""Replaces a graph's nodes, one at a time."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx import helper, numpy_helper

from onnx_graph import Array, Graph, all_nodes, is_standard, subgraphs

# An operand is a tensor's name, or a constant. Python's integers are int64.
Operand = str | int | list[int] | Array


class Builder:
    """Gathers the nodes that stand for one node. They keep its name, so that an error can give it."""

    def __init__(self, graph: Graph, node: onnx.NodeProto) -> None:
        self.graph = graph
        self.node = node
        self.nodes: list[onnx.NodeProto] = []

    def is_open(self, axes: slice = slice(None)) -> bool:
        """Reports whether any of these sizes of the first operand depends on the call."""
        return not all(isinstance(extent, int) for extent in (self.graph.shape(self.node.input[0]) or [])[axes])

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

    def inline(self, body: onnx.GraphProto) -> list[str]:
        """Copies a graph that reads its operands by name, and returns its results."""
        names = {tensor.name: self._name(numpy_helper.to_array(tensor)) for tensor in body.initializer}
        names |= {name: self.graph.fresh(name) for node in body.node for name in node.output if name}
        copies = [copy.deepcopy(node) for node in body.node]
        for node in all_nodes(copies):
            node.name = node.name or self.node.name
            node.input[:] = [names.get(name, name) for name in node.input]
            node.output[:] = [names.get(name, name) for name in node.output]
            for value in (value for graph in subgraphs(node) for value in [*graph.input, *graph.output]):
                value.name = names.get(value.name, value.name)
        self.nodes += copies
        return [names.get(value.name, value.name) for value in body.output]

    def expand(self) -> None:
        """Builds the node from the simpler operators by which ONNX defines it, if it does."""
        node = self.node
        inputs = [self.graph.describe(name) for name in dict.fromkeys(node.input) if name]
        if not onnx.defs.has(node.op_type) or None in inputs:
            return
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        graph = helper.make_graph([node], "node", [value for value in inputs if value], outputs)
        model = helper.make_model(graph, opset_imports=self.graph.model.opset_import)
        body = onnx.inliner.inline_selected_functions(model, [("", node.op_type)], inline_schema_functions=True).graph
        if all(inner.op_type != node.op_type for inner in body.node):
            for inner in body.node:
                inner.name = node.name
            self.finish(*self.inline(body))

    def finish(self, *results: str) -> None:
        """Says which tensors are the node's results."""
        for result, name in zip(results, filter(None, self.node.output), strict=True):
            self.nodes.append(helper.make_node("Identity", [result], [name], self.node.name))

    def _name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        is_typed = isinstance(operand, np.ndarray | np.generic)  # Arithmetic on an array of no axes gives the latter.
        return self.graph.add_constant(np.asarray(operand, None if is_typed else np.int64))


def rewrite(graph: Graph, rule: Callable[[Builder], None]) -> None:
    """Offers each standard node to a rule. A node stays if the rule builds nothing."""
    nodes = []
    for node in graph.nodes:
        builder = Builder(graph, node)
        if is_standard(node):
            rule(builder)
        nodes += builder.nodes or [node]
    graph.nodes = nodes
