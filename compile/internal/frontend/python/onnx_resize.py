"""Offers the resizing of images whose channels come last."""

import numpy as np
import onnx
import sympy

import offer_resize
from offer_dispatch import Offer
from offer_layers import Layer, Site
from offer_resize import Mode
from onnx_builder import Builder
from onnx_graph import Graph, attribute
from onnx_layout import Twin
from onnx_offers import Offers, is_plain
from onnx_sizes import Sizes

LINEAR = {
    b"asymmetric": Mode.LINEAR_ASYMMETRIC,
    b"half_pixel": Mode.LINEAR_HALF_PIXEL,
    b"pytorch_half_pixel": Mode.LINEAR_HALF_PIXEL,
    b"align_corners": Mode.LINEAR_CORNERS,
}
# With a whole factor, each of these repeats every pixel. With any other, they depend on how floats are rounded.
REPEATING = {
    (b"asymmetric", b"floor"),
    *((places, b"round_prefer_" + tie) for places in (b"half_pixel", b"pytorch_half_pixel") for tie in (b"floor", b"ceil")),
}


def convert(offers: Offers, sizes: Sizes, b: Builder, twin: Twin) -> str | None:
    """Returns the node's result with its channels last, or None to leave the node."""
    graph, node = offers.graph, b.node
    old, new = (sizes.shape(name) or [] for name in (node.input[0], node.output[0]))
    if not is_plain(graph, node.input[0]) or not is_plain(graph, node.output[0]) or old[:2] != new[:2]:
        return None
    factors = [sympy.cancel(after / before) for before, after in zip(old[2:], new[2:], strict=True)]
    is_whole = all(factor.is_Integer for factor in factors)
    is_fixed = all(size.is_Integer for size in old[2:]) and all(size.is_Integer and size > 1 for size in new[2:])
    mode = _mode(node, is_whole)
    if mode is None or not _is_exact(graph, node) or not (is_whole or is_fixed):
        return None
    x = twin(node.input[0])

    def build(site: Site, _: Layer) -> Offer:
        pairs = zip(site.tensor(x).shape[1:-1], factors, new[2:], strict=True)
        lengths = [length * int(factor) if is_whole else int(size) for length, factor, size in pairs]
        return offer_resize.resize(site.tensor(x), mode, lengths)

    batch, channels, *lengths = graph.shape(node.output[0]) or []
    return offers.add(b, Layer(build, (x,)), [batch, *lengths, channels])


def _is_exact(graph: Graph, node: onnx.NodeProto) -> bool:
    """With a scale that is not whole, a result's length is rounded down, and the places still follow the scale."""
    name = [*node.input, "", ""][2]
    scales = graph.constants.get(name) if name else np.zeros(0)
    return scales is not None and not any(scales % 1)


def _mode(node: onnx.NodeProto, is_whole: bool) -> Mode | None:
    places = attribute(node, "coordinate_transformation_mode", b"half_pixel")
    if attribute(node, "antialias") or attribute(node, "exclude_outside") or attribute(node, "axes"):
        return None
    if attribute(node, "keep_aspect_ratio_policy", b"stretch") != b"stretch":
        return None
    match attribute(node, "mode", b"nearest"):
        case b"linear":
            return LINEAR.get(places)
        case b"nearest" if is_whole and (places, attribute(node, "nearest_mode", b"round_prefer_floor")) in REPEATING:
            return Mode.NEAREST_FLOOR
    return None
