"""Offers products with constant weights, of floats or of bytes, and the quantizing that comes before the latter."""

from dataclasses import replace

import numpy as np
import onnx

import offer_bytes
import offer_packing
import offer_passes
from contract import Extent
from offer_bytes import SMALL_WEIGHT
from offer_dispatch import Offer, Tensor
from offer_layers import Layer, Site, affine, float_layer
from offer_packing import WORD_BYTES
from onnx_builder import Builder
from onnx_graph import Array, attribute
from onnx_links import Links, Pattern, other_operand
from onnx_offers import Offers, is_plain
from onnx_quantized import SIGN_SHIFT, Quantized

NO_ZEROS = np.zeros(1, np.int64)


def quantization(site: Site, layer: Layer, matrices: list[Array], zeros: Array) -> offer_bytes.Quantization:
    """Takes a matrix of signed bytes for each group. The layer's inputs are bytes, their scale and their zero point."""

    def by_column(values: Array) -> Tensor:
        return site.constant(offer_packing.pad(values.reshape(len(matrices), -1)))

    sums = np.concatenate([matrix.sum(0, np.int64) for matrix in matrices]) - zeros * len(matrices[0])
    return offer_bytes.Quantization(
        scale=site.tensor(layer.inputs[1]),
        zero=site.tensor(layer.inputs[2]),
        scales=by_column(layer.scaled(np.ones(len(sums), np.float32))),
        sums=by_column(sums.astype(np.int32)),
        zeros=by_column(np.broadcast_to(zeros, len(sums)).astype(np.int32)) if zeros.any() else None,
        is_small=all(matrix.min() >= -SMALL_WEIGHT and matrix.max() <= SMALL_WEIGHT for matrix in matrices),
    )


def byte_layer(inputs: list[str], weights: Array, zeros: Array = NO_ZEROS) -> Layer:
    """The weights' own scales are to go into the layer's."""
    shift = SIGN_SHIFT if weights.dtype == np.uint8 else 0

    def build(site: Site, layer: Layer) -> Offer:
        signed = (weights.astype(np.int16) - shift).astype(np.int8)
        right = quantization(site, layer, [signed], zeros.astype(np.int64).ravel() - shift)
        packed = site.constant(offer_packing.pack_bytes(signed))
        return offer_bytes.matmul(site.tensor(inputs[0]), packed, weights.shape[1], right, layer.ending(site))

    return affine(build, tuple(inputs), weights.shape[1])


class Products:
    def __init__(self, offers: Offers, quantized: Quantized) -> None:
        self.quantized = quantized
        self.offers = offers
        self.graph = offers.graph
        self.links = Links(self.graph)

    def convert(self, b: Builder) -> None:
        match b.node.op_type:
            case "MatMul" | "Gemm":
                self._multiply(b, b.node, b.node.input[0])
            case "Reshape":
                self._unflatten(b)
            case "Cast" | "Mul":
                self._multiply_bytes(b)
            case "DynamicQuantizeLinear":
                self._quantize_dynamically(b)

    def _fits(self, x: str, weights: Array | None, dtype: type = np.float32) -> bool:
        if weights is None or weights.ndim != 2 or weights.size == 0:
            return False
        shape = self.graph.shape(x) or [None]
        return is_plain(self.graph, x, dtype) and shape[-1] == len(weights)

    def _result_shape(self, x: str, weights: Array) -> list[Extent]:
        return [*(self.graph.shape(x) or [])[:-1], weights.shape[1]]

    def _multiply(self, b: Builder, node: onnx.NodeProto, x: str) -> None:
        weights = self.graph.constants.get(node.input[1])
        if weights is None or attribute(node, "transA"):
            return
        weights = weights.T if attribute(node, "transB") else weights
        if not self._fits(x, weights):
            return
        shape = self._result_shape(x, weights)
        layer = self._in_bytes(node, x) or float_layer(x, weights)
        alphas = np.full(weights.shape[1], attribute(node, "alpha", 1), np.float32)
        layer = replace(layer, scale=layer.scaled(alphas))
        beta = np.float32(attribute(node, "beta", 1))
        if any(node.input[2:]) and beta != 0:  # With 0 the bias is not read, and may be infinite.
            bias = self.links.by_column(node.input[2], [None, shape[-1]])
            if bias is None:
                return
            layer = replace(layer, bias=bias * beta)
        b.finish(self.offers.add(b, layer, shape))

    def _in_bytes(self, node: onnx.NodeProto, x: str) -> Layer | None:
        found = self.quantized.operands(self.links, node, x)
        if found is None:
            return None
        levels, inputs = found
        is_transposed = attribute(node, "transB")
        weights, scales = levels.values.T if is_transposed else levels.values, levels.by_column(0 if is_transposed else 1)
        return None if scales is None or len(weights) % WORD_BYTES else replace(byte_layer(inputs, weights), scale=scales)

    def _unflatten(self, b: Builder) -> None:
        """Multiplies rows where they are, if they are flattened only for that. The nodes after can then be taken in."""
        product = self.links.producer(b.node.input[0], "MatMul", "Gemm")
        flatten = None if product is None else self.links.producer(product.input[0], "Reshape", "Flatten")
        if product is None or flatten is None or self.links.only_reader(product.output[0]) is None:
            return
        before, after = self.graph.shape(flatten.input[0]), self.graph.shape(b.node.output[0])
        if before and after and before[:-1] == after[:-1] and after[-1:] == (self.graph.shape(product.output[0]) or [])[-1:]:
            self._multiply(b, product, flatten.input[0])

    def _multiply_bytes(self, b: Builder) -> None:
        """Takes the cast of an integer product to floats, with the scales that follow if there are any."""
        cast: Pattern = ("Cast", ("MatMulInteger:product",))
        found = self.links.match(b.node.output[0], ("Mul", cast, "scales") if b.node.op_type == "Mul" else cast)
        if found is None or self.graph.dtype(b.node.output[0]) != np.float32:
            return
        x, weights_name, zero, zeros_name = [*self.links.producers[found["product"]].input, "", ""][:4]
        weights = self.graph.constants.get(weights_name)
        zeros = self.graph.constants.get(zeros_name) if zeros_name else NO_ZEROS
        if weights is None or zeros is None or not self._fits(x, weights, np.uint8) or len(weights) % WORD_BYTES:
            return
        shape = self._result_shape(x, weights)
        if (zero and not self._is_single(zero)) or self.graph.shape(b.node.output[0]) != shape:
            return
        scale, columns = self.graph.add_constant(np.ones(1, np.float32)), None
        if "scales" in found:
            scale, columns = self._split_scales(found["scales"], shape)
            if not scale:
                return
        layer = byte_layer([x, scale, zero or self.graph.add_constant(np.zeros(1, np.uint8))], weights, zeros)
        b.finish(self.offers.add(b, layer if columns is None else replace(layer, scale=columns), shape))

    def _split_scales(self, name: str, shape: list[Extent]) -> tuple[str, Array | None]:
        """Returns a single scale, which may be computed, and constant ones by column. The first is "" if they are not that."""
        product = self.links.producer(name, "Mul")
        for operand in [] if product is None else product.input:
            columns = self.links.by_column(operand, shape)
            if product is not None and columns is not None and self._is_single(other_operand(product, operand)):
                return other_operand(product, operand), columns
        return name if self._is_single(name) else "", None

    def _is_single(self, name: str) -> bool:
        return self.graph.shape(name) in ([], [1])

    def _quantize_dynamically(self, b: Builder) -> None:
        x = b.node.input[0]
        if not is_plain(self.graph, x) or not all(b.node.output):
            return
        measure = Layer(lambda site, _: offer_passes.value_range(site.tensor(x)), (x,))
        pairs = self.offers.add(b, measure, [offer_passes.PAIRS, 2])
        quantize = Layer(lambda site, _: offer_passes.quantize(site.tensor(x), site.tensor(pairs)), (x, pairs))
        result = self.offers.add(b, quantize, self.graph.shape(x) or [], np.uint8)
        b.finish(result, self.offers.add_result(b, [], np.float32), self.offers.add_result(b, [], np.uint8))
