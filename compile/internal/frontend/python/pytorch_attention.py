"""Finds scaled_dot_product_attention, with the transposes around it."""

import math
from typing import Any

from torch.fx import Node

import mlir_code
import offer_attention
from mlir_code import Size
from offer_attention import Attention, Strides
from offer_dispatch import Offer
from offer_layers import Layer, Site
from pytorch_bounds import operator_name
from pytorch_fusion import Match
from pytorch_graph import Constants, add, after_copies, arguments, aten, is_copy, is_plain, only_reader
from pytorch_signature import sizes

# The kernel's axes are the batch, the head, the row and the column. A tensor may lack the first ones.
RANK = 4
# A tensor's name, and which of its axes are the kernel's last ones, in order.
Operand = tuple[str, list[int]]


def find(node: Node, _: Constants) -> Match | None:
    if operator_name(node) != "scaled_dot_product_attention":
        return None
    given = arguments(node)
    if not _fits(node, given):
        return None
    operands = [_before_transposes(given[name]) for name in ("self", "key", "value")]
    if mask := _mask(node, given):
        rank = 2 if given["is_causal"] else len(sizes(given["attn_mask"]))
        operands.append((mask.name, list(range(rank))))
    reader = only_reader(after_copies(node))
    order = _permutation(reader) if reader else None
    scale = 1 / math.sqrt(sizes(given["self"])[-1]) if given["scale"] is None else given["scale"]
    # PyTorch gives zeros for a query whose keys are all masked.
    layer = _layer(operands, order or list(range(len(sizes(node)))), scale, zeroes_nan=given["attn_mask"] is not None)
    return Match(layer, reader if order else node)


def _fits(node: Node, given: dict[str, Any]) -> bool:
    tensors = [given["self"], given["key"], given["value"], node]
    if given["dropout_p"] != 0 or isinstance(given["scale"], Node):
        return False
    if not all(is_plain(tensor) and 2 <= len(sizes(tensor)) <= RANK for tensor in tensors):
        return False
    query, key, value, result = (_padded(sizes(tensor)) for tensor in tensors)
    if not all(size.is_Integer and size <= offer_attention.DEEPEST for size in (query[3], value[3])):
        return False
    if query[:3] != result[:3] or key[2] != value[2] or not _broadcasts(key[:2] + value[:2], query[:2] * 2):
        return False
    mask = given["attn_mask"]
    if mask is None:
        return True
    shape = _padded(sizes(mask))
    has_type = is_plain(mask) or str(mask.meta["val"].dtype) == "torch.bool"
    return has_type and not given["is_causal"] and shape[3:] == [key[2]] and _broadcasts(shape[:3], query[:3])


def _padded(shape: list[Any]) -> list[Any]:
    return [1] * (RANK - len(shape)) + shape


def _broadcasts(shape: list[Any], whole: list[Any]) -> bool:
    return all(size in (1, wanted) for size, wanted in zip(shape, whole, strict=True))


def _mask(node: Node, given: dict[str, Any]) -> Node | None:
    """Returns what to add to the scores."""
    mask = given["attn_mask"]
    if given["is_causal"]:
        queries, keys = (_positions(node, given[name]) for name in ("self", "key"))
        mask = add(node, aten.ge.Tensor, add(node, aten.unsqueeze.default, queries, 1), keys)
    return mask if mask is None or is_plain(mask) else add(node, aten.where.Scalar, mask, 0.0, -math.inf)


def _positions(beside: Node, tensor: Node) -> Node:
    return add(beside, aten.arange.default, add(beside, aten.sym_size.int, tensor, len(sizes(tensor)) - 2))


def _permutation(node: Node) -> list[int] | None:
    """Returns the operand's axis for each of the node's, if the node only reorders those before the last."""
    name = operator_name(node)
    if name not in ("permute", "transpose") and not is_copy(node):
        return None
    given = arguments(node)
    rank = len(sizes(node))
    order = [axis % rank for axis in given.get("dims", range(rank))]
    if name == "transpose":
        first, second = given["dim0"], given["dim1"]
        order[first], order[second] = order[second], order[first]
    return order if order[-1] == rank - 1 else None


def _before_transposes(node: Node) -> Operand:
    axes = list(range(len(sizes(node))))
    while order := _permutation(node):
        axes = [order[axis] for axis in axes]
        node = node.args[0]
    return node.name, axes


def _strides(shape: list[Size], axes: list[int]) -> Strides:
    """An axis that is missing or has one element is broadcast."""
    steps = [0 if shape[axis] == 1 else mlir_code.product(shape[axis + 1 :]) for axis in axes[:-1]]
    return Strides(*[0, 0, 0, *steps][-3:])


def _layer(operands: list[Operand], order: list[int], scale: float, zeroes_nan: bool) -> Layer:
    """The order is a permutation that the result undergoes."""

    def build(site: Site, _: Layer) -> Offer:
        tensors = [(site.tensor(name), axes) for name, axes in operands]
        query, key, value = (_padded([tensor.shape[axis] for axis in axes]) for tensor, axes in tensors[:3])
        batch, heads, queries, depth = query
        upright = [batch, heads, queries, value[3]][-len(order) :]
        shape = [upright[axis] for axis in order]
        return offer_attention.attention(
            Attention(batch, heads, queries, key[2], depth, value[3], scale, zeroes_nan),
            [(tensor, _strides(tensor.shape, axes)) for tensor, axes in tensors],
            [(shape, _strides(shape, [order.index(axis) for axis in range(len(order))]))],
        )

    return Layer(build, tuple(name for name, _ in operands))
