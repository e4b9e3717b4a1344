"""Finds the nodes before and after a tensor, and takes away those that stand between a pattern's parts."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper

from onnx_graph import Array, Graph, attribute, is_standard, names_read

# A pattern is a name, which stands for one tensor throughout, or an operator and patterns for its first operands.
Pattern = str | tuple["Pattern", ...]
COMMUTATIVE = ("Add", "Mul")


class Links:
    """A view of the graph as it is now."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.producers = {name: node for node in graph.nodes for name in node.output}
        # A node that reads only sizes is left out: the compiler does not compute a tensor for it.
        self.readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in graph.nodes:
            if not is_standard(node, "Shape", "Size"):
                for name in names_read(node):
                    self.readers[name].append(node)
        self.outputs = {value.name for value in graph.model.graph.output}

    def producer(self, name: str, *operators: str) -> onnx.NodeProto | None:
        node = self.producers.get(name)
        return node if node is not None and is_standard(node, *operators) else None

    def only_reader(self, name: str, *operators: str) -> onnx.NodeProto | None:
        readers = self.readers[name]
        return readers[0] if name not in self.outputs and len(readers) == 1 and is_standard(readers[0], *operators) else None

    def scalar(self, name: str) -> float | None:
        constant = self.graph.constants.get(name)
        return float(constant.item()) if constant is not None and constant.size == 1 else None

    def by_column(self, name: str, shape: Sequence[object]) -> Array | None:
        """Returns a constant as one float for each column of that shape, if it varies along no other axis."""
        constant, columns = self.graph.constants.get(name), shape[-1]
        if constant is None or not isinstance(columns, int) or constant.ndim > len(shape):
            return None
        if constant.size != 1 and (constant.size != columns or constant.shape[-1] != columns):
            return None
        return np.broadcast_to(constant.reshape(-1), columns).astype(np.float32)

    def match(self, name: str, pattern: Pattern, known: dict[str, str] | None = None) -> dict[str, str] | None:
        """Returns the tensor for each name in the pattern. "Operator:name" names the operator's result too."""
        known = known or {}
        if isinstance(pattern, str):
            return {**known, pattern: name} if known.get(pattern, name) == name else None
        operator, _, label = str(pattern[0]).partition(":")
        node = self.producer(name, operator)
        if node is None or (label and known.get(label, name) != name):
            return None
        for operands in [list(node.input), list(node.input)[::-1]][: 2 if operator in COMMUTATIVE else 1]:
            found: dict[str, str] | None = {**known, label: name} if label else known
            for operand, part in zip(operands, pattern[1:], strict=False):
                found = None if found is None else self.match(operand, part, found)
            if found is not None and len(operands) >= len(pattern) - 1:
                return found
        return None


def other_operand(node: onnx.NodeProto, name: str) -> str:
    return str(node.input[1] if node.input[0] == name else node.input[0])


def permutation(graph: Graph, transpose: onnx.NodeProto) -> list[int]:
    return list(attribute(transpose, "perm", range(len(graph.shape(transpose.input[0]) or []))[::-1]))


def simplify(graph: Graph) -> None:
    """Has nodes read past copies, and joins transposes that follow each other."""
    same: dict[str, str] = {}
    transposes: dict[str, onnx.NodeProto] = {}
    for node in graph.nodes:
        node.input[:] = [same.get(name, name) for name in node.input]
        if is_standard(node, "Transpose") and graph.shape(node.input[0]):
            order = permutation(graph, node)
            if (before := transposes.get(node.input[0])) is not None:
                order = [permutation(graph, before)[axis] for axis in order]
                node.input[0] = before.input[0]
                del node.attribute[:]
                node.attribute.append(helper.make_attribute("perm", order))
            transposes[node.output[0]] = node
            if order == sorted(order):
                same[node.output[0]] = node.input[0]
        elif is_standard(node, "Identity") or (is_standard(node, "Cast") and _keeps_floats(graph, node)):
            same[node.output[0]] = node.input[0]
    graph.prune()


def _keeps_floats(graph: Graph, cast: onnx.NodeProto) -> bool:
    return all(graph.dtype(name) == np.float32 for name in (cast.input[0], cast.output[0]))
