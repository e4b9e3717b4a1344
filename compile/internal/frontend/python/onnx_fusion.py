"""Takes into each offered layer the nodes after it: scales and biases by column, then an addend, then an activation."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import onnx

from offer_activations import RELU, Activation, Kind
from offer_layers import Layer
from offer_spellings import MOST_NODES, PROBES, erf, identify, sigmoid
from onnx_graph import Array, attribute, is_standard
from onnx_links import Links, other_operand
from onnx_offers import Offers

FUNCTIONS: dict[str, Callable[..., Array]] = {
    "Add": lambda _, a, b: a + b,
    "Sub": lambda _, a, b: a - b,
    "Mul": lambda _, a, b: a * b,
    "Div": lambda _, a, b: a / b,
    "Pow": lambda _, a, b: a**b,
    "Erf": lambda _, x: erf(x),
    "Tanh": lambda _, x: np.tanh(x),
    "Sigmoid": lambda _, x: sigmoid(x),
    "HardSigmoid": lambda node, x: np.clip(attribute(node, "alpha", 0.2) * x + attribute(node, "beta", 0.5), 0, 1),
    "Clip": lambda _, x, low=-math.inf, high=math.inf: np.clip(x, low, high),
}


def fuse(offers: Offers) -> None:
    """A fused node takes the place of the last node that it stands for. The others stay for whatever reads their sizes."""
    graph = offers.graph
    fuser = _Fuser(Links(graph))
    for node in graph.nodes:
        if layer := offers.layer(node):
            layer, result = fuser.extend(layer, node.output[0])
            if result != node.output[0]:
                fuser.fused[result] = offers.node(layer, node.name, result)
                fuser.fused[result].input[: len(node.input)] = node.input
    graph.nodes = [fuser.fused.get(node.output[0], node) if node.output else node for node in graph.nodes]
    graph.prune()


class _Fuser:
    def __init__(self, links: Links) -> None:
        self.links = links
        self.graph = links.graph
        self.order = {name: index for index, name in enumerate(links.producers)}
        self.fused: dict[str, onnx.NodeProto] = {}
        # The sums that a layer has taken. Both operands of one may come from layers.
        self.taken: set[str] = set()

    def extend(self, layer: Layer, name: str) -> tuple[Layer, str]:
        """Returns the longest layer, and the tensor that it makes."""
        if layer.bias is None:
            return layer, name
        while True:
            if layer.takes_activation and (found := self._activation(name)):
                return replace(layer, activation=found[0]), found[1]
            reader = self.links.only_reader(name, "Add", "Sub", "Mul", "Div")
            longer = None if reader is None else self._take(layer, name, reader)
            if reader is None or longer is None:
                return layer, name
            layer, name = longer, reader.output[0]
            self.taken.add(name)

    def _take(self, layer: Layer, name: str, node: onnx.NodeProto) -> Layer | None:
        shape, other = self.graph.shape(name) or [], other_operand(node, name)
        if other == name or node.output[0] in self.taken or self.graph.shape(node.output[0]) != shape:
            return None
        if node.op_type in ("Sub", "Div") and node.input[0] != name:
            return None
        values = self.links.by_column(other, shape)
        if values is None:
            is_addend = node.op_type == "Add" and self.graph.shape(other) == shape
            return replace(layer, addend=other) if is_addend and layer.takes_addend and not layer.addend else None
        if node.op_type in ("Add", "Sub"):
            return replace(layer, bias=layer.biases() + (values if node.op_type == "Add" else -values))
        with np.errstate(all="ignore"):
            factors = values if node.op_type == "Mul" else 1 / values
        if layer.addend or not np.isfinite(factors).all():
            return None
        return replace(layer, scale=layer.scaled(factors), bias=layer.biases() * factors)

    def _activation(self, name: str) -> tuple[Activation, str] | None:
        reader = self.links.only_reader(name)
        if reader is None or reader.input[0] != name or self.graph.shape(reader.output[0]) != self.graph.shape(name):
            return self._spelled(name)
        single = self._single(reader)
        return (single, reader.output[0]) if single else self._spelled(name)

    def _single(self, node: onnx.NodeProto) -> Activation | None:
        match node.op_type:
            case "Relu":
                return RELU
            case "LeakyRelu":
                return Activation(Kind.LEAKY_RELU, attribute(node, "alpha", 0.01))
            case "Gelu":
                return Activation(Kind.TANH_GELU if attribute(node, "approximate") == b"tanh" else Kind.GELU)
            case "HardSwish":
                return Activation(Kind.HARD_SWISH)
            case "Clip":
                names = zip([*node.input[1:], "", ""], (-math.inf, math.inf), strict=False)
                low, high = (self.links.scalar(name) if name else default for name, default in names)
                return Activation(Kind.CLAMP, low, high) if low is not None and high is not None and low <= high else None
        return None

    def _spelled(self, name: str) -> tuple[Activation, str] | None:
        """Follows the nodes that need only this tensor and scalars, until one has a known function of it."""
        values = {name: PROBES}
        visited: list[onnx.NodeProto] = []
        while len(visited) < MOST_NODES:
            waiting = [reader for known in values for reader in self.links.readers[known] if reader not in visited]
            node = min(waiting, key=lambda reader: self.order.get(reader.output[0], 0), default=None)
            if node is None or not self.links.outputs.isdisjoint(values) or not is_standard(node, *FUNCTIONS):
                return None
            operands = [values[operand] if operand in values else self.links.scalar(operand) for operand in node.input]
            result = node.output[0]
            if any(operand is None for operand in operands) or self.graph.shape(result) != self.graph.shape(name):
                return None
            with np.errstate(all="ignore"):
                values[result] = FUNCTIONS[node.op_type](node, *operands)
            visited.append(node)
            if all(reader in visited for reader in waiting) and (activation := identify(values[result])):
                return activation, result
        return None
