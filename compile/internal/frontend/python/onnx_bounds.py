"""Finds the inputs and dimensions that index tables. A bound is recorded only if every call past it is an error in ONNX."""

import numpy as np
import onnx
import sympy

from contract import Value
from onnx_arithmetic import Size
from onnx_graph import attribute, is_standard
from onnx_sizes import Sizes

# Each element of their first operand is in their result, unchanged.
REARRANGING = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile")


def add_bounds(sizes: Sizes, inputs: list[Value]) -> None:
    finder = _Finder(sizes, {value.name: value for value in inputs})
    for node in sizes.graph.nodes:
        if is_standard(node, "Gather", "GatherElements", "ScatterElements"):
            shape = sizes.graph.shape(node.input[0])
            rows = shape[attribute(node, "axis", 0)] if shape else None
            if isinstance(rows, int) and rows > 0:
                finder.confine(node.input[1], -rows, rows - 1)
    for value in inputs:
        for dimension, size in zip(value.dims, sizes.shape(value.name) or [], strict=True):
            limits = [_limit_of(size, total, limit) for total, limit in [*sizes.limits, *finder.limits]]
            dimension.max = min((limit for limit in limits if limit is not None), default=None)


class _Finder:
    def __init__(self, sizes: Sizes, inputs: dict[str, Value]) -> None:
        self.sizes = sizes
        self.inputs = inputs
        self.producers = {name: node for node in sizes.graph.nodes for name in node.output}
        self.limits: list[tuple[Size, int]] = []

    def confine(self, name: str, low: int, high: int) -> None:
        """Follows a tensor whose elements must be from low to high back to where they come from."""
        pending = [(name, low, high)]
        seen = set(pending)
        while pending:
            sources = set(self._step(*pending.pop())) - seen
            seen |= sources
            pending += sources

    def _step(self, name: str, low: int, high: int) -> list[tuple[str, int, int]]:
        dtype = self.sizes.graph.dtype(name)
        if dtype is None or dtype.kind not in "iu":
            return []
        if name in self.inputs:
            value = self.inputs[name]
            kind = np.iinfo(dtype)
            value.min = max(low, kind.min if value.min is None else value.min)
            value.max = min(high, kind.max if value.max is None else value.max)
        node = self.producers.get(name)
        if node is None or not is_standard(node):
            return []
        if node.op_type in REARRANGING or (node.op_type == "Cast" and dtype.itemsize >= 4):
            return [(node.input[0], low, high)]
        if node.op_type == "Concat":
            return [(part, low, high) for part in node.input]
        if node.op_type in ("Add", "Sub") and dtype.itemsize >= 4:
            return [(other, low - offset, high - offset) for other, offset in self._offsets(node)]
        if node.op_type == "Range":
            _, end, step = (self.sizes.value(operand) for operand in node.input)
            if end is not None and step is not None and step.item() == 1:
                self.limits.append((end.item(), high + 1))
        return []

    def _offsets(self, node: onnx.NodeProto) -> list[tuple[str, int]]:
        constants = self.sizes.graph.constants
        sign, pairs = (1, [node.input, node.input[::-1]]) if node.op_type == "Add" else (-1, [node.input])
        scalars = [(other, constants[name]) for other, name in pairs if name in constants and constants[name].size == 1]
        return [(other, sign * int(scalar.item())) for other, scalar in scalars]


def _limit_of(size: Size, total: Size, limit: int) -> int | None:
    """Returns the most that a dimension can be, if total is a sum of multiples of dimensions that may not pass limit."""
    terms = total.as_coefficients_dict()
    offset = terms.pop(sympy.S.One, 0)
    is_plain_sum = all(term.is_Symbol and term.is_nonnegative and factor.is_positive for term, factor in terms.items())
    return max(int((limit - offset) // terms[size]), 0) if is_plain_sum and size in terms else None
