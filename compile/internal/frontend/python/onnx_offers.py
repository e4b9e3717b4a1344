"""Nodes that will be dispatches for a provider's kernels. They can take in the nodes after them until they are written."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper

import offer_activations
import offer_dispatch
import offer_packing
import onnx_mlir
from contract import Extent
from mlir_code import Code, Size
from offer_activations import Activation
from offer_dispatch import Offer, Tensor
from offer_products import Ending
from onnx_builder import Builder
from onnx_graph import DOMAIN, Array, Graph, attribute

OPERATOR = "offer"


class Site:
    """The code that stands for one node."""

    def __init__(self, graph: Graph, node: onnx.NodeProto, layer: "Layer", checked: set[str]) -> None:
        self.graph = graph
        # The node's operands may have been renamed since the layer was made.
        self.renamed = dict(zip(layer.names(), node.input, strict=True))
        self.checked = checked
        self.node = node
        self.code = Code()
        self.operands: dict[str, Tensor] = {}

    def tensor(self, name: str) -> Tensor:
        name = self.renamed.get(name, name)
        if name not in self.operands:
            element = onnx_mlir.ELEMENTS[str(self.graph.dtype(name))]
            self.operands[name] = offer_dispatch.operand(self.code, len(self.operands), self.graph.shape(name) or [], element)
        return self.operands[name]

    def constant(self, array: Array) -> Tensor:
        return self.tensor(self.graph.add_constant(array))

    def as_declared(self, name: str, shape: list[Size]) -> list[Size]:
        """Returns a result's shape with just those sizes open that are open in the graph."""
        sizes: list[Size] = []
        for size, extent in zip(shape, self.graph.shape(name) or [], strict=True):
            if isinstance(extent, int) and size != extent:
                self.code.require(size, "eq", extent, f"the result of {self.node.name} must have the size {extent}")
            sizes.append(extent if isinstance(extent, int) else self.code.value(size))
        return sizes

    def require(self, claim: str, size: Size, predicate: str, other: Size, message: str) -> None:
        """Checks a claim about the model's open sizes, unless an earlier node has."""
        if claim not in self.checked:
            self.checked.add(claim)
            self.code.require(size, predicate, other, message)


@dataclass(frozen=True)
class Layer:
    """Its result is the activation of a sum: what its kernel works out times `scale`, the bias, and the addend."""

    build: Callable[[Site, "Layer"], Offer]
    inputs: tuple[str, ...]
    # These have a float for each column. Without them it takes in no other node.
    scale: Array | None = None
    bias: Array | None = None
    addend: str = ""
    activation: Activation = offer_activations.NONE
    takes_addend: bool = True
    takes_activation: bool = True

    def names(self) -> list[str]:
        return [*self.inputs, self.addend] if self.addend else [*self.inputs]

    def scaled(self, weights: Array) -> Array:
        return weights if self.scale is None or (self.scale == 1).all() else weights * self.scale

    def biases(self) -> Array:
        assert self.bias is not None
        return self.bias

    def ending(self, site: Site, groups: int = 1) -> Ending:
        bias = site.constant(offer_packing.pad(self.biases().reshape(groups, -1)))
        return Ending(bias, site.tensor(self.addend) if self.addend else None, self.activation)


def affine(build: Callable[[Site, Layer], Offer], inputs: tuple[str, ...], columns: int, **limits: Any) -> Layer:
    return Layer(build, inputs, np.ones(columns, np.float32), np.zeros(columns, np.float32), **limits)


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
        site = Site(self.graph, node, layer, self.checked)
        offer = layer.build(site, layer)
        offer.shapes = [site.as_declared(name, shape) for name, shape in zip(node.output, offer.shapes, strict=True)]
        executable = offer_dispatch.dispatch(site.code, offer, node.name)
        node.input[:] = list(site.operands)
        onnx_mlir.attach(self.graph, node, str(site.code), executable)


def is_plain(graph: Graph, name: str, dtype: Any = np.float32) -> bool:
    """Reports whether a tensor is computed, has a rank and the type, and is not empty in every call."""
    shape = graph.shape(name)
    return name not in graph.constants and graph.dtype(name) == dtype and bool(shape) and 0 not in (shape or [])
