"""Offers attention: a softmax between two products, with any scales and masks, and the transposes around it."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import onnx
import sympy
from onnx import helper

import offer_attention
import onnx_views
from offer_layers import Layer
from onnx_arithmetic import Shape
from onnx_attention_operands import Operand, Order, attention_layer, mask_operand, view_operands
from onnx_builder import Builder
from onnx_graph import Array, attribute, is_standard, subgraphs
from onnx_links import Links, other_operand
from onnx_offers import Offers, is_plain
from onnx_sizes import Sizes
from onnx_views import REARRANGING, View

# A score that is added to this, or to less, is lost in rounding. To add it is then the same as to put it in.
ABSORBING = -1e30
# How many nodes before an operand are looked through.
MOST_STEPS = 8


@dataclass(frozen=True)
class Mask:
    """A node that adds a tensor to the scores, or chooses between them and a filler."""

    node: onnx.NodeProto
    # Its operand that is the scores.
    scores: str
    # What its result is multiplied by, before the next mask or the softmax.
    scale: float = 1


@dataclass
class Scores:
    """What lies between the first product and the softmax."""

    product: onnx.NodeProto
    scale: float = 1
    masks: list[Mask] = field(default_factory=list)


@dataclass(frozen=True)
class Weights:
    softmax: onnx.NodeProto
    zeroes_nan: bool
    # The output of the model that has them, if any.
    kept: str


class Attentions:
    def __init__(self, offers: Offers, sizes: Sizes) -> None:
        self.offers = offers
        self.sizes = sizes
        self.graph = offers.graph
        self.links = Links(self.graph)
        # The result that stands for each such output.
        self.kept: dict[str, str] = {}

    def convert(self, b: Builder) -> None:
        """It is tried at the second product, and at each transpose after that. The last to succeed leaves the others unread."""
        after: list[onnx.NodeProto] = []
        node: onnx.NodeProto | None = b.node
        if b.node.op_type not in ("MatMul", "Transpose") or not is_plain(self.graph, b.node.output[0]):
            return
        while node is not None and node.op_type != "MatMul" and len(after) < MOST_STEPS:
            after.insert(0, node)
            node = self._sole_source(node.input[0], "MatMul", *REARRANGING)
        if node is not None and node.op_type == "MatMul":
            self._offer(b, node, after)

    def _sole_source(self, name: str, *operators: str) -> onnx.NodeProto | None:
        return self.links.producer(name, *operators) if self.links.only_reader(name) is not None else None

    def _offer(self, b: Builder, mix: onnx.NodeProto, after: list[onnx.NodeProto]) -> None:
        weights = self._weights(mix.input[0])
        scores = None if weights is None else self._scores(weights.softmax.input[0])
        if weights is None or scores is None:
            return
        before = len(b.nodes)
        layer = self._layer(b, scores, weights, mix, after)
        if layer is None:
            del b.nodes[before:]
            return
        result = self.offers.add(b, layer, self.graph.shape(b.node.output[0]) or [])
        if weights.kept:
            self.kept[weights.kept] = self.offers.add_result(b, self.graph.shape(weights.kept) or [], np.float32)
        b.finish(result)

    def hand_over_weights(self) -> None:
        """Has the kernels' own weights stand for those that the model returns."""
        nodes = self.graph.nodes
        old = {output: self.graph.fresh("weights") for output in self.kept}
        for node in nodes:
            node.input[:] = [old.get(name, name) for name in node.input]
            node.output[:] = [old.get(name, name) for name in node.output]
        for output, own in self.kept.items():
            self.graph.declare(old[output], np.float32, self.graph.shape(output) or [])
            nodes.append(helper.make_node("Identity", [own], [output], output))
        self.graph.nodes = nodes

    def _keeps_matrices(self, node: onnx.NodeProto) -> bool:
        before, after = (self.graph.shape(name) or [] for name in (node.input[0], node.output[0]))
        return len(before) >= 2 and before[-2:] == after[-2:]

    def _weights(self, name: str) -> Weights | None:
        """Goes back from the second product to the softmax. One tensor on the way may also be an output of the model."""
        names = [name]
        while (copy := self.links.producer(name, "Reshape", "Identity")) is not None and self._keeps_matrices(copy):
            name = copy.input[0]
            names.append(name)
        found = self.links.match(name, ("Where", ("IsNaN", "weights"), "zero", "weights"))
        zeroes_nan = found is not None and self.links.scalar(found["zero"]) == 0
        softmax = self.links.producer(found["weights"] if found and zeroes_nan else name, "Softmax")
        if softmax is None or attribute(softmax, "axis", -1) not in (-1, len(self.graph.shape(name) or []) - 1):
            return None
        copies = [r.output[0] for own in names for r in self.links.readers[own] if is_standard(r, "Identity")]
        returned = self.links.outputs.intersection([*names, *copies])
        kept = min((output for output in returned if not self._is_borrowed(output)), default="")
        return Weights(softmax, zeroes_nan, kept)

    def _is_borrowed(self, name: str) -> bool:
        """Reports whether a branch or a loop's body may read the tensor. `hand_over_weights` cannot rename it there."""
        return any(any(subgraphs(reader)) for reader in self.links.readers[name])

    def _scores(self, name: str, steps: int = MOST_STEPS) -> Scores | None:
        node = self._sole_source(name, "MatMul", "Reshape", "Mul", "Div", "Add", "Where")
        if node is None or steps == 0:
            return None
        if node.op_type == "MatMul":
            return Scores(node)
        if node.op_type == "Reshape":
            return self._scores(node.input[0], steps - 1) if self._keeps_matrices(node) else None
        for operand in node.input[1:] if node.op_type == "Where" else node.input:
            scores = self._scores(operand, steps - 1) if self.graph.shape(operand) == self.graph.shape(name) else None
            if scores is not None:
                return self._continue(scores, node, operand)
        return None

    def _continue(self, scores: Scores, node: onnx.NodeProto, operand: str) -> Scores | None:
        if node.op_type in ("Mul", "Div"):
            factor = self._factor(node, operand)
            if factor is None or (scores.masks and factor < 0):
                return None
            scaled = [replace(last, scale=last.scale * factor) for last in scores.masks[-1:]]
            return Scores(scores.product, scores.scale * factor, [*scores.masks[:-1], *scaled])
        if node.op_type == "Where":
            filler = self.links.scalar(node.input[2 if node.input[1] == operand else 1])
            if filler is None or not filler <= ABSORBING:
                return None
        elif other_operand(node, operand) == operand:
            return None
        return Scores(scores.product, scores.scale, [*scores.masks, Mask(node, operand)])

    def _factor(self, node: onnx.NodeProto, operand: str) -> float | None:
        """Returns the constant by which a Mul or a Div multiplies its operand."""
        number = self.links.scalar(other_operand(node, operand))
        if not number or not math.isfinite(number) or self.graph.shape(operand) != self.graph.shape(node.output[0]):
            return None
        return number if node.op_type == "Mul" else 1 / number if node.input[0] == operand else None

    def _readings(self, name: str, is_transposed: bool = False) -> list[Operand]:
        """Returns the ways to read a tensor, from the one that leaves out the most nodes."""
        readings: list[Operand] = []
        between: list[onnx.NodeProto] = []
        scale = 1.0
        while True:
            shape = self.sizes.shape(name) or []
            view: View | None = onnx_views.whole(shape)
            for node in between:
                view = view and onnx_views.through(self.sizes, view, node)
            if view and len(view) >= 2 and self.graph.dtype(name) == np.float32:
                view = [*view[:-2], view[-1], view[-2]] if is_transposed else view
                readings += view_operands(name, view, shape, scale)
            source = self.links.producer(name, "Mul", "Div", *REARRANGING)
            if source is None or len(between) == MOST_STEPS:
                return readings[::-1]
            if source.op_type in REARRANGING:
                between.insert(0, source)
                name = source.input[0]
                continue
            name = source.input[1 if source.input[0] in self.graph.constants else 0]
            factor = self._factor(source, name)
            if factor is None:
                return readings[::-1]
            scale *= factor

    def _keys(self, b: Builder, name: str) -> list[Operand]:
        """The last resort is to transpose them back."""
        shape = self.sizes.shape(name) or []
        order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
        if len(shape) < 2:
            return []
        upright = [shape[axis] for axis in order]
        last = view_operands(b.op("Transpose", name, perm=order), onnx_views.whole(upright), upright, 1)
        return [*self._readings(name, is_transposed=True), *last]

    def _layer(
        self, b: Builder, scores: Scores, weights: Weights, mix: onnx.NodeProto, after: list[onnx.NodeProto]
    ) -> Layer | None:
        all_keys = self._keys(b, scores.product.input[1])
        all_values = [reading for reading in self._readings(mix.input[1]) if reading.scale == 1]
        for query in self._readings(scores.product.input[0]):
            batch, heads, queries, depth = query.sizes()
            key = next((k for k in all_keys if _fits(k.sizes(), [batch, heads, None, depth], may_share=2)), None)
            keys = key and key.sizes()[2]
            value = next((v for v in all_values if _fits(v.sizes(), [batch, heads, keys, None], may_share=2)), None)
            if key is None or value is None or not all(map(_is_shallow, (depth, value.columns.size))):
                continue
            if not self._meets_own_item(mix, value, heads):
                continue
            results = [self._result(mix.output[0], after, [batch, heads, queries, value.columns.size])]
            if weights.kept:
                results.append(self._result(weights.kept, [], [batch, heads, queries, keys]))
            mask = self._mask(b, scores, [batch, heads, queries, keys]) if scores.masks else None
            if all(results) and (mask or not scores.masks):
                operands = [query, key, value, *([mask] if mask else [])]
                return attention_layer(operands, results, scores.scale * query.scale * key.scale, weights.zeroes_nan)
        return None

    def _meets_own_item(self, mix: onnx.NodeProto, value: Operand, heads: sympy.Expr) -> bool:
        """Values that an item's heads share are broadcast along the weights' last leading axis, which must be the heads."""
        value_batch, value_heads, *_ = value.sizes()
        if value_batch == 1 or value_heads == heads:
            return True
        return (self.sizes.shape(mix.input[0]) or [])[-3:-2] == [heads]

    def _result(self, name: str, after: list[onnx.NodeProto], sizes: Shape) -> Order:
        """Returns the order of a tensor after those nodes. It is empty if the kernel cannot write that."""
        view = onnx_views.reshape(onnx_views.whole(sizes), self.sizes.shape(name) or [])
        for node in after:
            view = view and onnx_views.through(self.sizes, view, node)
        factors = [factor for axis in view or [] for factor in axis]
        if not view or any(factor.size != sizes[factor.axis] for factor in factors) or (sizes[3] != 1 and factors[-1].axis != 3):
            return []
        return [[factor.axis for factor in axis] for axis in view]

    def _mask(self, b: Builder, scores: Scores, sizes: Shape) -> Operand | None:
        """Returns one mask for all. It is only as large as they are, and must have a column for each key."""
        shapes = [self.sizes.shape(_source(mask)) for mask in scores.masks]
        whole_shapes = [self.sizes.shape(mask.node.output[0]) or [] for mask in scores.masks]
        if any(shape is None for shape in shapes) or any(shape != whole_shapes[0] for shape in whole_shapes):
            return None
        total = self._mask_zeros(b, scores.masks)
        rank = max(len(shape or []) for shape in shapes)
        padded = [[sympy.S.One] * (rank - len(shape or [])) + (shape or []) for shape in shapes]
        shape = [next((size for size in column if size != 1), sympy.S.One) for column in zip(*padded, strict=True)]
        return mask_operand(total, shape, whole_shapes[0], sizes)

    def _mask_zeros(self, b: Builder, masks: list[Mask]) -> str:
        """Returns what the masks make of scores of 0. Their order matters, since a filler replaces the masks before it."""
        total = ""
        for mask in masks:
            if mask.node.op_type == "Where":
                kept = total or np.array(0, np.float32)
                choices = [kept if name == mask.scores else self._filler(name) for name in mask.node.input[1:]]
                total = b.op("Where", _source(mask), *choices)
            else:
                total = b.op("Add", total, _source(mask)) if total else _source(mask)
            if mask.scale != 1:
                total = b.op("Mul", total, np.array(mask.scale, np.float32))
        return total

    def _filler(self, name: str) -> Array:
        return self.graph.constants[name].reshape(())


def _source(mask: Mask) -> str:
    """Returns the condition, or the tensor that is added."""
    return str(mask.node.input[0]) if mask.node.op_type == "Where" else other_operand(mask.node, mask.scores)


def _is_shallow(depth: sympy.Expr) -> bool:
    return bool(depth.is_Integer and 0 < depth <= offer_attention.DEEPEST)


def _fits(sizes: Shape, wanted: Shape, may_share: int) -> bool:
    """Open sizes that are not the same expression are compared in each call. The first few axes may be of size 1."""
    return all(
        want is None or size == want or (axis < may_share and size == 1) or (axis == 2 and _are_open(size, want))
        for axis, (size, want) in enumerate(zip(sizes, wanted, strict=True))
    )


def _are_open(*sizes: sympy.Expr) -> bool:
    return not any(size.is_Integer for size in sizes)
