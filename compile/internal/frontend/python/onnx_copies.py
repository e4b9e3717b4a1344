"""Offers concatenations and transposes of floats, for which the compiler's code moves one element at a time."""

import itertools

import sympy

import offer_copies
import onnx_guards
from offer_dispatch import Offer
from offer_layers import Layer, Site
from onnx_arithmetic import Shape
from onnx_builder import Builder
from onnx_graph import attribute
from onnx_links import permutation
from onnx_offers import Offers, is_plain
from onnx_sizes import Sizes

# Shorter runs of floats are left to the compiler, which can also join them to the nodes around them.
LEAST_RUN = 8


class Copies:
    def __init__(self, offers: Offers, sizes: Sizes) -> None:
        self.offers = offers
        self.sizes = sizes
        self.graph = offers.graph

    def convert(self, b: Builder) -> None:
        if b.node.op_type in ("Concat", "Transpose") and is_plain(self.graph, b.node.output[0]):
            layer = self._concatenate(b) if b.node.op_type == "Concat" else self._transpose(b)
            if layer:
                b.finish(self.offers.add(b, layer, self.graph.shape(b.node.output[0]) or []))

    def _concatenate(self, b: Builder) -> Layer | None:
        names, rank = tuple(b.node.input), len(self.graph.shape(b.node.output[0]) or [])
        axis, shapes = attribute(b.node, "axis") % rank, [self.sizes.shape(name) or [] for name in names]
        if not 1 < len(names) <= offer_copies.MOST_PIECES or any(len(shape) != rank or 0 in shape for shape in shapes):
            return None
        if all(size == 1 for size in shapes[0][:axis]) or any(_is_short(shape[axis:]) for shape in shapes):
            return None  # With one row, the compiler has each piece written in its place.

        def build(site: Site, _: Layer) -> Offer:
            pieces = [site.tensor(name) for name in names]
            for (piece, shape), i in itertools.product(zip(pieces, shapes, strict=True), range(rank)):
                if i != axis and shape[i] != shapes[0][i]:
                    message = onnx_guards.unequal(site.place, "Concat", [shapes[0][i], shape[i]])
                    site.require(f"{shape[i]} == {shapes[0][i]}", piece.shape[i], "eq", pieces[0].shape[i], message)
            return offer_copies.concatenate(pieces, axis)

        return Layer(build, names)

    def _transpose(self, b: Builder) -> Layer | None:
        x = b.node.input[0]
        order, shape = permutation(self.graph, b.node), self.sizes.shape(x) or []
        moved = [axis for axis, source in enumerate(order) if axis != source]
        if not moved or not is_plain(self.graph, x):
            return None
        first, middle, end = moved[0], order[moved[0]], moved[-1] + 1
        if order[first:end] != [*range(middle, end), *range(first, middle)]:
            return None
        if any(all(size == 1 for size in group) for group in (shape[first:middle], shape[middle:end])):
            return None  # Nothing moves.
        if any(size != 1 for size in shape[end:]) and _is_short(shape[end:]):
            return None
        return Layer(lambda site, _: offer_copies.transpose(site.tensor(x), first, middle, end), (x,))


def _is_short(sizes: Shape) -> bool:
    run = sympy.prod(sizes, sympy.S.One)
    return bool(run.is_Integer and run < LEAST_RUN)
