"""Chooses the kernel for a convolution or a pool, and packs its weights. Images have their channels last."""

import math
from dataclasses import dataclass

import numpy as np

import mlir_code
import offer_packing
import offer_windows
from contract import Extent
from offer_dispatch import Offer
from offer_layers import Layer, Site, affine, float_layer
from offer_packing import LANES, Array
from offer_windows import Axis, Window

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

    def is_offered(self) -> bool:
        return math.prod(self.taps) <= MOST_TAPS and min(self.before + self.after) >= 0

    def is_dense(self, taps: int) -> bool:
        return self.taps == [taps, taps] and self.strides == [1, 1] and self.dilations == [1, 1]

    def window(self, site: Site, x: str) -> Window:
        batch, *lengths, channels = site.tensor(x).shape
        assert isinstance(channels, int)
        extents = [1, *site.extents(x)[1:-1]][-2:]
        y_axis, x_axis = (self._axis(site, i, length, extents[i]) for i, length in enumerate([1, *lengths][-2:]))
        return Window(batch, channels, y_axis, x_axis)

    def _axis(self, site: Site, i: int, length: mlir_code.Size, extent: object) -> Axis:
        reach = (self.taps[i] - 1) * self.dilations[i] + 1
        least = reach - self.before[i] - self.after[i]
        if isinstance(length, mlir_code.Value) and least != 1:  # With 1, an empty input gives an empty result.
            message = f"the input of {site.place} is smaller than its window of {reach}"
            site.require(f"{extent} >= {least}", length, "uge", max(least, 1), message)
        places = (length + (self.strides[i] - least)) // self.strides[i]
        return Axis(length, places, self.taps[i], self.strides[i], self.dilations[i], self.before[i])


def convolution(x: str, weights: Array, groups: int, slide: Slide, places: list[Extent]) -> Layer:
    """The weights are by height, width, a group's channel and column. The places are the result's batch and lengths."""
    depth, columns = weights.shape[2:]
    if groups == 1 and slide.is_dense(1) and not any(slide.before + slide.after):
        return float_layer(x, weights[0, 0])
    if depth == 1 and columns == groups > 1:
        return depthwise(x, weights[:, :, 0], slide)
    is_aligned = groups == 1 and depth % LANES == 0 and columns % LANES == 0
    if is_aligned and slide.is_dense(3) and (side := _winograd_side(places, depth * columns)):
        return _winograd(x, weights, slide, side)

    def build(site: Site, layer: Layer) -> Offer:
        matrices = by_group(layer.scaled(weights), groups)
        packed = site.constant(np.concatenate([offer_packing.pack(matrix) for matrix in matrices]))
        count = len(matrices)
        window = slide.window(site, x)
        return offer_windows.convolution(window, site.tensor(x), packed, count, columns // count, layer.ending(site, count))

    return affine(build, (x,), columns)


def by_group(weights: Array, groups: int) -> list[Array]:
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


def depthwise(x: str, weights: Array, slide: Slide) -> Layer:
    def build(site: Site, layer: Layer) -> Offer:
        taps, bias = site.constant(np.ascontiguousarray(layer.scaled(weights))), site.constant(layer.biases())
        return offer_windows.depthwise(slide.window(site, x), site.tensor(x), taps, bias, layer.activation)

    return affine(build, (x,), weights.shape[2], takes_addend=False)


def max_pool(x: str, slide: Slide) -> Layer:
    return Layer(lambda site, _: offer_windows.max_pool(slide.window(site, x), site.tensor(x)), (x,))
