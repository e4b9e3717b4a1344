"""Offers convolutions and pools, on images whose channels come last."""

import math
from dataclasses import dataclass, replace

import numpy as np

import mlir_code
import offer_bytes
import offer_packing
import offer_windows
import onnx_products
import onnx_resize
from contract import Extent
from offer_dispatch import Offer
from offer_packing import LANES, WORD_BYTES
from offer_windows import Axis, Window
from onnx_arithmetic import ENDLESS
from onnx_builder import Builder
from onnx_graph import Array, attribute
from onnx_layout import Twin
from onnx_links import Links
from onnx_offers import Layer, Offers, Site, affine, is_plain
from onnx_quantized import Quantized
from onnx_sizes import Sizes

# The kernels take no larger window.
MOST_TAPS = 1 << 16
# With fewer tiles than this, Winograd's larger weights take longer to read than they save.
LEAST_TILES = 36
# Where the image's size is open, layers with more weights than this for each tap are taken to be deep, and so small.
DEEP_LAYER = 256 * 256


@dataclass(frozen=True)
class Slide:
    """How a window moves. Each list is for the height and the width; a line has a height of 1."""

    taps: list[int]
    strides: list[int]
    dilations: list[int]
    before: list[int]
    after: list[int]

    @classmethod
    def of(cls, b: Builder, taps: list[int], pads: list[int]) -> "Slide":
        strides, dilations = ([1, 1, *attribute(b.node, name, [])][-2:] for name in ("strides", "dilations"))
        return cls([1, *taps][-2:], strides, dilations, [0, *pads[: len(taps)]][-2:], [0, *pads[len(taps) :]][-2:])

    def is_offered(self) -> bool:
        return math.prod(self.taps) <= MOST_TAPS and min(self.before + self.after) >= 0

    def is_dense(self, taps: int) -> bool:
        return self.taps == [taps, taps] and self.strides == [1, 1] and self.dilations == [1, 1]

    def window(self, site: Site, x: str) -> Window:
        batch, *lengths, channels = site.tensor(x).shape
        assert isinstance(channels, int)
        extents = [1, *(site.graph.shape(x) or [])[1:-1]][-2:]
        y_axis, x_axis = (self._axis(site, i, length, extents[i]) for i, length in enumerate([1, *lengths][-2:]))
        return Window(batch, channels, y_axis, x_axis)

    def _axis(self, site: Site, i: int, length: mlir_code.Size, extent: Extent) -> Axis:
        reach = (self.taps[i] - 1) * self.dilations[i] + 1
        least = reach - self.before[i] - self.after[i]
        if isinstance(length, mlir_code.Value) and least != 1:  # With 1, an empty input gives an empty result.
            message = f"the input of {site.node.name} is smaller than its window of {reach}"
            site.require(f"{extent} >= {least}", length, "uge", max(least, 1), message)
        places = (length + (self.strides[i] - least)) // self.strides[i]
        return Axis(length, places, self.taps[i], self.strides[i], self.dilations[i], self.before[i])


def convolution(x: str, weights: Array, groups: int, slide: Slide, places: list[Extent]) -> Layer:
    """The weights are by height, width, a group's channel and column. The places are the result's batch and lengths."""
    depth, columns = weights.shape[2:]
    if groups == 1 and slide.is_dense(1) and not any(slide.before + slide.after):
        return onnx_products.float_layer(x, weights[0, 0])
    if depth == 1 and columns == groups > 1:
        return _depthwise(x, weights[:, :, 0], slide)
    is_aligned = groups == 1 and depth % LANES == 0 and columns % LANES == 0
    if is_aligned and slide.is_dense(3) and (side := _winograd_side(places, depth * columns)):
        return _winograd(x, weights, slide, side)

    def build(site: Site, layer: Layer) -> Offer:
        matrices = _by_group(layer.scaled(weights), groups)
        packed = site.constant(np.concatenate([offer_packing.pack(matrix) for matrix in matrices]))
        count = len(matrices)
        window = slide.window(site, x)
        return offer_windows.convolution(window, site.tensor(x), packed, count, columns // count, layer.ending(site, count))

    return affine(build, (x,), columns)


def _in_bytes(inputs: list[str], weights: Array, groups: int, slide: Slide) -> Layer:
    def build(site: Site, layer: Layer) -> Offer:
        matrices = _by_group(weights, groups)
        packed = site.constant(np.concatenate([offer_packing.pack_bytes(matrix) for matrix in matrices]))
        count, right = len(matrices), onnx_products.quantization(site, layer, matrices, onnx_products.NO_ZEROS.astype(np.int64))
        x, window, ending = site.tensor(inputs[0]), slide.window(site, inputs[0]), layer.ending(site, count)
        return offer_bytes.convolution(window, x, packed, count, weights.shape[3] // count, right, ending)

    return affine(build, tuple(inputs), weights.shape[3])


def _by_group(weights: Array, groups: int) -> list[Array]:
    """Joins narrow groups, with zeros between them, until they fill a vector. Those lanes would be idle anyway."""
    depth, columns = weights.shape[2], weights.shape[3] // groups
    count = max(n for n in range(1, groups + 1) if groups % n == 0 and (n == 1 or n * columns <= LANES))
    matrices = []
    for part in np.split(weights, groups // count, axis=3):
        joined = np.zeros((*weights.shape[:2], count * depth, count * columns), weights.dtype)
        for i, own in enumerate(np.split(part, count, axis=3)):
            joined[:, :, i * depth : (i + 1) * depth, i * columns : (i + 1) * columns] = own
        matrices.append(joined.reshape(-1, count * columns))
    return matrices


def _winograd_side(places: list[Extent], weights_per_tap: int) -> int | None:
    """An open batch is taken to be 1."""
    batch, height, width = places
    if not isinstance(height, int) or not isinstance(width, int):
        return 4 if weights_per_tap <= DEEP_LAYER else 2
    for side in (4, 2):
        tiles = math.ceil(height / side) * math.ceil(width / side)
        saves = tiles * (side + 2) ** 2 < height * width * 9
        if saves and tiles * (batch if isinstance(batch, int) else 1) >= LEAST_TILES:
            return side
    return None


def _winograd(x: str, weights: Array, slide: Slide, side: int) -> Layer:
    def build(site: Site, layer: Layer) -> Offer:
        packed = site.constant(offer_packing.pack(offer_packing.to_winograd(layer.scaled(weights), side)))
        return offer_windows.winograd(slide.window(site, x), site.tensor(x), packed, side, weights.shape[3], layer.ending(site))

    return affine(build, (x,), weights.shape[3])


def _depthwise(x: str, weights: Array, slide: Slide) -> Layer:
    def build(site: Site, layer: Layer) -> Offer:
        taps, bias = site.constant(np.ascontiguousarray(layer.scaled(weights))), site.constant(layer.biases())
        return offer_windows.depthwise(slide.window(site, x), site.tensor(x), taps, bias, layer.activation)

    return affine(build, (x,), weights.shape[2], takes_addend=False)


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
        return layer and self._add_bias(b, self.offers.add(b, layer, [batch, *lengths, columns]))

    def _add_bias(self, b: Builder, y: str) -> str:
        return b.op("Add", y, b.node.input[2]) if any(b.node.input[2:]) else y

    def _convolution(self, b: Builder, twin: Twin, channels: int, pads: list[int]) -> Layer | None:
        weights, groups = self.graph.constants[b.node.input[1]], attribute(b.node, "group", 1)
        slide = Slide.of(b, list(weights.shape[2:]), pads)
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
        slide = Slide.of(b, attribute(b.node, "kernel_shape"), pads)
        if attribute(b.node, "ceil_mode") or not slide.is_offered():
            return None
        if b.node.op_type == "MaxPool":
            return Layer(lambda site, _: offer_windows.max_pool(slide.window(site, x), site.tensor(x)), (x,))
        if any(pads) and not attribute(b.node, "count_include_pad"):
            return None
        return _depthwise(x, np.full((*slide.taps, channels), 1 / math.prod(slide.taps), np.float32), slide)

    def _transposed(self, b: Builder, x: str, channels: int, pads: list[int]) -> str | None:
        """A plain convolution makes all the pixels that one step of the stride covers, which are then put in their places."""
        node, weights = b.node, self.graph.constants[b.node.input[1]]
        rank, slide = weights.ndim - 2, Slide.of(b, list(weights.shape[2:]), pads)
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
        x = b.op("Transpose", b.op("Reshape", x, b.op("Concat", outer, [strides[0], strides[1] * channels], axis=0)), perm=[0, 1, 3, 2, 4])
    return b.op("Reshape", x, b.op("Concat", b.op("Mul", outer, [1, *strides]), [channels], axis=0))
