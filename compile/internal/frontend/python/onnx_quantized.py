"""Reads through the DequantizeLinear nodes with which a statically quantized model marks what can be done in bytes."""

from dataclasses import dataclass

import numpy as np
import onnx

from onnx_builder import Builder, rewrite
from onnx_graph import Array, Graph, attribute
from onnx_links import Links

WEIGHTED = ("Conv", "ConvTranspose", "MatMul", "Gemm")
SIGN_SHIFT = 128


@dataclass(frozen=True)
class Levels:
    """Weights as signed bytes, and scales of the same rank that they are multiplied by."""

    values: Array
    scales: Array

    def by_column(self, axis: int) -> Array | None:
        """Returns a scale for each element along an axis, if they vary along no other."""
        if self.scales.size not in (1, self.scales.shape[axis]):
            return None
        return np.broadcast_to(self.scales.ravel(), self.values.shape[axis])


def is_per_tensor(graph: Graph, node: onnx.NodeProto) -> bool:
    return all(graph.shape(name) in ([], [1]) for name in node.input[1:] if name)


def _along(array: Array, axis: int, rank: int) -> Array:
    """Gives the rank to a single element, or to a vector that is to lie along the axis."""
    shape = [1] * rank
    if array.size > 1:
        shape[axis] = array.size
    return array.reshape(shape)


class Quantized:
    """Turns quantized weights into floats, which always works, and remembers their bytes for the nodes that can use those."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.levels: dict[str, Levels] = {}
        self.links = Links(graph)
        rewrite(graph, self._convert)

    def _convert(self, b: Builder) -> None:
        if b.node.op_type != "DequantizeLinear" or self.graph.dtype(b.node.output[0]) != np.float32:
            return
        if b.node.input[0] in self.graph.constants:
            self._fold(b)
        else:
            self._make_unsigned(b)

    def _fold(self, b: Builder) -> None:
        node, name = b.node, b.node.output[0]
        operands = [self.graph.constants.get(operand) for operand in node.input if operand]
        is_weight = all(reader.op_type in WEIGHTED and reader.input[0] != name for reader in self.links.readers[name])
        if not is_weight or attribute(node, "block_size") or any(operand is None for operand in operands):
            return
        values, scales, *rest = (operand for operand in operands if operand is not None)
        if values.dtype.kind not in "iu" or values.size == 0:
            return
        axis = attribute(node, "axis", 1)
        scales = _along(scales, axis, values.ndim)
        zeros = _along(rest[0], axis, values.ndim) if rest else 0
        centred = values.astype(np.int32) - zeros
        result = b.op("Identity", centred.astype(np.float32) * scales)
        if centred.min() >= -SIGN_SHIFT and centred.max() < SIGN_SHIFT:
            self.levels[name] = Levels(centred.astype(np.int8), scales)
        b.finish(result)

    def _make_unsigned(self, b: Builder) -> None:
        """The kernels multiply unsigned bytes by signed ones."""
        quantize = self.links.producer(b.node.input[0], "QuantizeLinear")
        if quantize is None or not all(is_per_tensor(self.graph, node) for node in (quantize, b.node)):
            return
        first, second = (self.graph.constants.get([*node.input, ""][2]) for node in (quantize, b.node))
        if first is None or second is None or first.dtype != np.int8:
            return
        first, second = ((zero.astype(np.int16) + SIGN_SHIFT).astype(np.uint8) for zero in (first, second))
        b.finish(b.op("DequantizeLinear", b.op("QuantizeLinear", *quantize.input[:2], first), b.node.input[1], second))

    def operands(self, links: Links, node: onnx.NodeProto, x: str) -> tuple[Levels, list[str]] | None:
        """Returns a node's weights, and the unsigned bytes, scale and zero point that x is made of, if both are quantized."""
        levels, source = self.levels.get(node.input[1]), links.producer(x, "DequantizeLinear")
        if levels is None or source is None or not is_per_tensor(self.graph, source):
            return None
        values, scale, zero = [*source.input, ""][:3]
        if self.graph.dtype(values) != np.uint8 or values in self.graph.constants:
            return None
        return levels, [values, scale, zero or self.graph.add_constant(np.zeros(1, np.uint8))]
