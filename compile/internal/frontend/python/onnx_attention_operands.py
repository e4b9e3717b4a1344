"""Says where attention's matrices lie in their tensors, and makes the layer that reads them there."""

from dataclasses import dataclass

import sympy

import mlir_code
import offer_attention
import onnx_guards
import onnx_views
from offer_attention import Strides
from offer_dispatch import Offer, Tensor
from offer_layers import Layer, Site
from onnx_arithmetic import Shape
from onnx_views import Factor, View

# For each axis of a result, which of the batch, the heads, the queries and the columns it is made of.
Order = list[list[int]]


@dataclass(frozen=True)
class Operand:
    """A tensor, with its factors for the batch, the heads and the rows. A factor of size 1 is shared."""

    name: str
    factors: tuple[Factor, Factor, Factor]
    columns: Factor
    scale: float = 1

    def sizes(self) -> Shape:
        return [factor.size for factor in (*self.factors, self.columns)]


def view_operands(name: str, view: View, shape: Shape, scale: float) -> list[Operand]:
    """Returns the operand that the view is, if it is one. Its heads are the last leading axis, or the end of the only one."""
    *leading, rows, columns = view
    if len(leading) == 1:
        leading = [leading[0][:-1], leading[0][-1:]]
    groups = [[factor for axis in leading[:-1] for factor in axis], leading[-1] if leading else [], rows, columns]
    batch, heads, row, column = (onnx_views.joined(group, shape) for group in groups)
    if batch is None or heads is None or row is None or column is None or 0 in shape:
        return []
    is_contiguous = column.size == 1 or onnx_views.stride(column, shape) == 1
    return [Operand(name, (batch, heads, row), column, scale)] if is_contiguous else []


def mask_operand(name: str, shape: Shape, scores: Shape, sizes: Shape) -> Operand | None:
    """The mask has the shape, and is broadcast to that of the scores. It must have a column for each key."""
    layout = onnx_views.reshape(onnx_views.whole(sizes), scores)
    if layout is None or not shape or (shape[-1] == 1 and sizes[3] != 1):
        return None
    factors = [Factor(sympy.S.One, len(shape) - 1)] * 4
    for axis, (size, parts) in enumerate(zip(shape, layout[len(scores) - len(shape) :], strict=True)):
        if size == 1:
            continue
        if len(parts) != 1 or parts[0].size != sizes[parts[0].axis]:
            return None
        factors[parts[0].axis] = Factor(size, axis)
    return Operand(name, (factors[0], factors[1], factors[2]), factors[3])


def _measure(tensor: Tensor, operand: Operand) -> list[mlir_code.Size]:
    return [int(f.size) if f.size.is_Integer else tensor.shape[f.axis] for f in (*operand.factors, operand.columns)]


def _compare_sizes(site: Site, operands: list[Operand]) -> None:
    """Stands in for the guards of the nodes that the kernel replaces."""
    query, key, value, *mask = (list(zip(o.sizes(), _measure(site.tensor(o.name), o), strict=True)) for o in operands)
    pairs = [(value[2], key[2]), *(pair for own in mask for pair in zip(own, [*query[:3], key[2]], strict=True))]
    for (size, measured), (other, other_measured) in pairs:
        if size not in (1, other):
            message = onnx_guards.unequal(site.place, "attention", [size, other])
            site.require(f"{size} == {other}", measured, "eq", other_measured, message)


def _strides(tensor: Tensor, operand: Operand) -> Strides:
    return Strides(*(0 if f.size == 1 else mlir_code.product([f.step, *tensor.shape[f.axis + 1 :]]) for f in operand.factors))


def _lay_out(order: Order, sizes: list[mlir_code.Size]) -> tuple[list[mlir_code.Size], Strides]:
    axes = [axis for group in order for axis in group]
    strides = [mlir_code.product(sizes[a] for a in axes[axes.index(axis) + 1 :]) if axis in axes else 0 for axis in range(3)]
    return [mlir_code.product(sizes[axis] for axis in group) for group in order], Strides(*strides)


def attention_layer(operands: list[Operand], results: list[Order], scale: float, zeroes_nan: bool) -> Layer:
    def build(site: Site, _: Layer) -> Offer:
        tensors = [site.tensor(operand.name) for operand in operands]
        query, key, value = (_measure(tensor, operand) for tensor, operand in zip(tensors[:3], operands, strict=False))
        batch, heads, queries, _depth = query
        _compare_sizes(site, operands)
        depth, value_depth = (int(operands[i].columns.size) for i in (0, 2))
        return offer_attention.attention(
            offer_attention.Attention(batch, heads, queries, key[2], depth, value_depth, scale, zeroes_nan),
            [(tensor, _strides(tensor, operand)) for tensor, operand in zip(tensors, operands, strict=True)],
            [_lay_out(order, [batch, heads, queries, width]) for order, width in zip(results, (value[3], key[2]), strict=False)],
        )

    return Layer(build, tuple(operand.name for operand in operands))
