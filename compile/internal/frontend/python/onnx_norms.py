"""Offers layer and RMS normalizations over the last axis, whether they are one node or spelled out."""

from dataclasses import replace

import numpy as np

from offer_layers import Layer, norm_layer
from onnx_builder import Builder
from onnx_graph import attribute
from onnx_links import Links, Pattern
from onnx_offers import Offers, is_plain

SQUARES: list[Pattern] = [("Pow", "deviation", "two"), ("Mul", "deviation", "deviation")]
SPREADS: list[Pattern] = [("Sqrt", ("Add", ("ReduceMean:variance", square), "epsilon")) for square in SQUARES]
PATTERNS: list[Pattern] = [
    *(("Div", "deviation", spread) for spread in SPREADS),
    *(("Mul", "deviation", ("Reciprocal", spread)) for spread in SPREADS),
    *(("Mul", "deviation", ("Div", "one", spread)) for spread in SPREADS),
]


class Norms:
    def __init__(self, offers: Offers) -> None:
        self.offers = offers
        self.graph = offers.graph
        self.links = Links(self.graph)

    def convert(self, b: Builder) -> None:
        if b.node.op_type not in ("LayerNormalization", "Div", "Mul") or not is_plain(self.graph, b.node.output[0]):
            return
        shape = self.graph.shape(b.node.output[0]) or []
        if isinstance(width := shape[-1], int):
            layer = self._whole(b, width) if b.node.op_type == "LayerNormalization" else self._spelled(b.node.output[0], width)
            if layer and is_plain(self.graph, layer.inputs[0]) and self.graph.shape(layer.inputs[0]) == shape:
                b.finish(self.offers.add(b, layer, shape))

    def _whole(self, b: Builder, width: int) -> Layer | None:
        x, scale_name, bias_name = [*b.node.input, ""][:3]
        shape = self.graph.shape(x) or [None]
        scale = self.links.by_column(scale_name, shape)
        bias = self.links.by_column(bias_name, shape) if bias_name else np.zeros(width, np.float32)
        if scale is None or bias is None or any(b.node.output[1:]) or attribute(b.node, "axis", -1) not in (-1, len(shape) - 1):
            return None
        return replace(norm_layer(x, width, attribute(b.node, "epsilon", 1e-5), is_centred=True), scale=scale, bias=bias)

    def _spelled(self, name: str, width: int) -> Layer | None:
        found = next(filter(None, (self.links.match(name, pattern) for pattern in PATTERNS)), None)
        if found is None or not self._is_over_last_axis(found["variance"]):
            return None
        epsilon = self.links.scalar(found["epsilon"])
        if epsilon is None or any(self.links.scalar(found[key]) != n for key, n in [("one", 1), ("two", 2)] if key in found):
            return None
        centring = self.links.match(found["deviation"], ("Sub", "x", ("ReduceMean:mean", "x")))
        if centring and self._is_over_last_axis(centring["mean"]):
            return norm_layer(centring["x"], width, epsilon, is_centred=True)
        return norm_layer(found["deviation"], width, epsilon, is_centred=False)

    def _is_over_last_axis(self, mean: str) -> bool:
        node = self.links.producers[mean]
        rank = len(self.graph.shape(node.input[0]) or [])
        return bool(attribute(node, "keepdims", 1)) and self.links.scalar(node.input[-1]) in (-1, rank - 1)
