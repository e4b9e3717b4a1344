"""Nodes that will be dispatches for a provider's kernels. They can take in the nodes after them until they are written."""

from typing import Any

import numpy as np
import onnx
from onnx import helper

import offer_dispatch
import onnx_mlir
from contract import Extent
from offer_dispatch import Tensor
from offer_layers import Layer, Site
from onnx_builder import Builder
from onnx_graph import DOMAIN, Array, Graph, attribute

OPERATOR = "offer"


class _Site(Site):
    """The code that stands for one node."""

    def __init__(self, graph: Graph, node: onnx.NodeProto, layer: Layer, checked: set[str]) -> None:
        super().__init__(node.name, checked)
        self.graph = graph
        # The node's operands may have been renamed since the layer was made.
        self.renamed = dict(zip(layer.names(), node.input, strict=True))
        self.operands: dict[str, Tensor] = {}

    def tensor(self, name: str) -> Tensor:
        name = self.renamed.get(name, name)
        if name not in self.operands:
            element = onnx_mlir.ELEMENTS[str(self.graph.dtype(name))]
            self.operands[name] = offer_dispatch.operand(self.code, len(self.operands), self.graph.shape(name) or [], element)
        return self.operands[name]

    def constant(self, array: Array) -> Tensor:
        return self.tensor(self.graph.add_constant(array))

    def extents(self, name: str) -> list[Extent]:
        return self.graph.shape(name) or []


class Offers:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.layers: list[Layer] = []
        self.checked: set[str] = set()

    def add(self, b: Builder, layer: Layer, shape: list[Extent], dtype: Any = np.float32) -> str:
        result = self.graph.fresh(OPERATOR)
        self.graph.declare(result, dtype, shape)
        b.nodes.append(self.node(layer, b.node.name, result))
        return result

    def add_result(self, b: Builder, shape: list[Extent], dtype: Any) -> str:
        """Gives the layer that was added last one more."""
        result = self.graph.fresh(OPERATOR)
        self.graph.declare(result, dtype, shape)
        b.nodes[-1].output.append(result)
        return result

    def node(self, layer: Layer, name: str, result: str) -> onnx.NodeProto:
        self.layers.append(layer)
        return helper.make_node(OPERATOR, layer.names(), [result], name, domain=DOMAIN, layer=len(self.layers) - 1)

    def layer(self, node: onnx.NodeProto) -> Layer | None:
        return self.layers[attribute(node, "layer")] if node.domain == DOMAIN and node.op_type == OPERATOR else None

    def write(self) -> None:
        """Packs the weights, and gives the nodes their code. Each layer's own weights are freed as it goes."""
        pending = [(node, layer) for node in self.graph.nodes[::-1] if (layer := self.layer(node))]
        self.layers.clear()
        while pending:
            self._write(*pending.pop())

    def _write(self, node: onnx.NodeProto, layer: Layer) -> None:
        site = _Site(self.graph, node, layer, self.checked)
        offer = layer.build(site, layer)
        results = zip(node.output, offer.shapes, strict=True)
        offer.shapes = [site.as_declared(site.extents(name), shape) for name, shape in results]
        executable = offer_dispatch.dispatch(site.code, offer, node.name)
        node.input[:] = list(site.operands)
        onnx_mlir.attach(self.graph, node, str(site.code), executable)


def is_plain(graph: Graph, name: str, dtype: Any = np.float32) -> bool:
    """Reports whether a tensor is computed, has a rank and the type, and is not empty in every call."""
    shape = graph.shape(name)
    return name not in graph.constants and graph.dtype(name) == dtype and bool(shape) and 0 not in (shape or [])
