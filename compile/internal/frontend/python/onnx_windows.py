"""Offers convolutions and pools, on images whose channels come last."""

import math
from dataclasses import replace

import numpy as np

import offer_bytes
import offer_packing
import onnx_products
import onnx_resize
from contract import Extent
from offer_convolutions import Slide, by_group, convolution, depthwise, max_pool
from offer_dispatch import Offer
from offer_layers import Layer, Site, affine
from offer_packing import WORD_BYTES
from onnx_arithmetic import ENDLESS
from onnx_builder import Builder
from onnx_graph import Array, attribute
from onnx_layout import Twin
from onnx_links import Links
from onnx_offers import Offers, is_plain
from onnx_quantized import Quantized
from onnx_sizes import Sizes


def _slide(b: Builder, taps: list[int], pads: list[int]) -> Slide:
    strides, dilations = ([1, 1, *attribute(b.node, name, [])][-2:] for name in ("strides", "dilations"))
    return Slide([1, *taps][-2:], strides, dilations, [0, *pads[: len(taps)]][-2:], [0, *pads[len(taps) :]][-2:])


def _in_bytes(inputs: list[str], weights: Array, groups: int, slide: Slide) -> Layer:
    def build(site: Site, layer: Layer) -> Offer:
        matrices = by_group(weights, groups)
        packed = site.constant(np.concatenate([offer_packing.pack_bytes(matrix) for matrix in matrices]))
        count, right = len(matrices), onnx_products.quantization(site, layer, matrices, onnx_products.NO_ZEROS)
        x, window, ending = site.tensor(inputs[0]), slide.window(site, inputs[0]), layer.ending(site, count)
        return offer_bytes.convolution(window, x, packed, count, weights.shape[3] // count, right, ending)

    return affine(build, tuple(inputs), weights.shape[3])


class Windows:
    def __init__(self, offers: Offers, sizes: Sizes, quantized: Quantized) -> None:
        self.sizes = sizes
        self.quantized = quantized
        self.links = Links(offers.graph)
        self.offers = offers
        self.graph = offers.graph

    def convert(self, b: Builder, twin: Twin, pads: list[int]) -> str | None:
        """It is an onnx_layout.Converter."""
        node = b.node
        if node.op_type == "Resize":
            return onnx_resize.convert(self.offers, self.sizes, b, twin)
        if not is_plain(self.graph, node.input[0]) or not is_plain(self.graph, node.output[0]):
            return None
        batch, columns, *lengths = self.graph.shape(node.output[0]) or []
        channels = (self.graph.shape(node.input[0]) or [])[1]
        if not isinstance(channels, int) or any(isinstance(length, int) and length < 0 for length in lengths):
            return None
        if node.op_type == "ConvTranspose":
            return self._transposed(b, twin(node.input[0]), channels, pads)
        if node.op_type == "Conv":
            layer = self._convolution(b, twin, channels, pads)
        else:
            layer = self._pool(b, twin(node.input[0]), channels, pads)
        if layer is None:
            return None
        return self._add_bias(b, self.offers.add(b, layer, [batch, *lengths, columns]))

    def _add_bias(self, b: Builder, y: str) -> str:
        return b.op("Add", y, b.node.input[2]) if any(b.node.input[2:]) else y

    def _convolution(self, b: Builder, twin: Twin, channels: int, pads: list[int]) -> Layer | None:
        weights, groups = self.graph.constants[b.node.input[1]], attribute(b.node, "group", 1)
        slide = _slide(b, list(weights.shape[2:]), pads)
        if weights.shape[1] * groups != channels or len(weights) % groups or not slide.is_offered():
            return None
        batch, _, *lengths = self.graph.shape(b.node.output[0]) or []

        def taps_first(array: Array) -> Array:
            return array.reshape(*array.shape[:2], *slide.taps).transpose(2, 3, 1, 0)

        found = self.quantized.operands(self.links, b.node, b.node.input[0])
        if found and weights.shape[1] % WORD_BYTES == 0 and (scales := found[0].by_column(0)) is not None:
            levels, (values, *others) = found
            return replace(_in_bytes([twin(values), *others], taps_first(levels.values), groups, slide), scale=scales)
        return convolution(twin(b.node.input[0]), taps_first(weights), groups, slide, [batch, *[1, *lengths][-2:]])

    def _pool(self, b: Builder, x: str, channels: int, pads: list[int]) -> Layer | None:
        slide = _slide(b, attribute(b.node, "kernel_shape"), pads)
        if attribute(b.node, "ceil_mode") or not slide.is_offered():
            return None
        if b.node.op_type == "MaxPool":
            return max_pool(x, slide)
        if any(pads) and not attribute(b.node, "count_include_pad"):
            return None
        return depthwise(x, np.full((*slide.taps, channels), 1 / math.prod(slide.taps), np.float32), slide)

    def _transposed(self, b: Builder, x: str, channels: int, pads: list[int]) -> str | None:
        """A plain convolution makes all the pixels that one step of the stride covers, which are then put in their places."""
        node, weights = b.node, self.graph.constants[b.node.input[1]]
        rank, slide = weights.ndim - 2, _slide(b, list(weights.shape[2:]), pads)
        is_explicit = attribute(node, "auto_pad", b"NOTSET") == b"NOTSET" and not attribute(node, "output_shape")
        if not is_explicit or attribute(node, "group", 1) != 1 or slide.dilations != [1, 1] or not slide.is_offered():
            return None
        if len(weights) != channels:
            return None
        columns, (down, across) = weights.shape[1], slide.strides
        taps = [math.ceil(count / stride) for count, stride in zip(slide.taps, slide.strides, strict=True)]
        spare = [count * stride - own for count, stride, own in zip(taps, slide.strides, slide.taps, strict=True)]
        grown = np.pad(weights.reshape(channels, columns, *slide.taps), [(0, 0), (0, 0), (0, spare[0]), (0, spare[1])])
        phases = grown.reshape(channels, columns, taps[0], down, taps[1], across)[:, :, ::-1, :, ::-1]
        matrix = phases.transpose(2, 4, 0, 3, 5, 1).reshape(*taps, channels, down * across * columns)

        extra = [0, 0, *attribute(node, "output_padding", [])][-2:]
        surplus = [own + after - more for own, after, more in zip(spare, slide.after, extra, strict=True)]
        further = [math.ceil(max(-own, 0) / stride) for own, stride in zip(surplus, slide.strides, strict=True)]
        ends = [own + more * stride for own, more, stride in zip(surplus, further, slide.strides, strict=True)]
        plain = Slide(taps, [1, 1], [1, 1], [n - 1 for n in taps], [n - 1 + more for n, more in zip(taps, further, strict=True)])
        batch, _, *lengths = self.graph.shape(node.input[0]) or []
        lengths = [self._longer(length, more) for length, more in zip(lengths, plain.after[-rank:], strict=True)]
        layer = convolution(x, matrix, 1, plain, [batch, *[1, *lengths][-2:]])
        if (bias := self.graph.constants.get([*node.input, ""][2])) is not None:
            layer = replace(layer, bias=np.tile(bias, down * across))
        y = _interleave(b, self.offers.add(b, layer, [batch, *lengths, matrix.shape[3]]), slide.strides[-rank:], columns)
        if any(slide.before + ends):
            y = b.op("Slice", y, slide.before[-rank:], [-end or ENDLESS for end in ends[-rank:]], list(range(1, rank + 1)))
        return y if bias is not None else self._add_bias(b, y)

    def _longer(self, length: Extent, more: int) -> Extent:
        return length if not more else length + more if isinstance(length, int) else self.graph.fresh("size")


def _interleave(b: Builder, x: str, strides: list[int], channels: int) -> str:
    """Takes each pixel's channels for a block of pixels."""
    outer = b.op("Shape", x, end=-1)
    if len(strides) == 2:
        by_line = b.op("Concat", outer, [strides[0], strides[1] * channels], axis=0)
        x = b.op("Transpose", b.op("Reshape", x, by_line), perm=[0, 1, 3, 2, 4])
    return b.op("Reshape", x, b.op("Concat", b.op("Mul", outer, [1, *strides]), [channels], axis=0))
