"""Follows reshapes and transposes, so that a kernel with strides can do without them."""

import itertools
import math
from dataclasses import dataclass

import onnx
import sympy

from onnx_arithmetic import Shape, Size
from onnx_links import permutation
from onnx_sizes import Sizes

REARRANGING = ("Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze")


@dataclass(frozen=True)
class Factor:
    """An axis of the first tensor, or a part of one whose size is fixed."""

    size: Size
    axis: int
    # Its stride, in steps of that axis.
    step: int = 1


# The factors of each axis, from the outermost. None has a size of 1.
View = list[list[Factor]]


def whole(shape: Shape) -> View:
    return [[] if size == 1 else [Factor(size, axis)] for axis, size in enumerate(shape)]


def through(sizes: Sizes, view: View, node: onnx.NodeProto) -> View | None:
    """Returns the view of a rearranging node's result, if its axes are made of factors."""
    if node.op_type == "Transpose":
        return [view[axis] for axis in permutation(sizes.graph, node)]
    shape = sizes.shape(node.output[0])
    return None if shape is None else reshape(view, shape)


def reshape(before: View, shape: Shape) -> View | None:
    factors = [factor for axis in before for factor in axis]
    view: View = []
    for size in shape:
        view.append([])
        while size != 1:
            if not factors or size == 0:
                return None
            factor = factors.pop(0)
            rest = sympy.cancel(size / factor.size)
            if not _is_whole(rest):
                if not (factor.size.is_Integer and size.is_Integer and factor.size % size == 0):
                    return None
                inner = factor.size // size
                factors.insert(0, Factor(inner, factor.axis, factor.step))
                factor, rest = Factor(size, factor.axis, factor.step * int(inner)), sympy.S.One
            view[-1].append(factor)
            size = rest
    return None if factors else view


def _is_whole(size: Size) -> bool:
    return bool(size.as_numer_denom()[1] == 1)


def joined(factors: list[Factor], shape: Shape) -> Factor | None:
    """Returns one factor for several whose sizes are fixed, if they lie in order in a tensor of that shape."""
    if not factors:
        return Factor(sympy.S.One, len(shape) - 1)
    if len(factors) == 1:
        return factors[0]
    for outer, inner in itertools.pairwise(factors):
        if not (outer.size.is_Integer and inner.size.is_Integer) or stride(outer, shape) != stride(inner, shape) * inner.size:
            return None
    return Factor(math.prod(factor.size for factor in factors), factors[-1].axis, factors[-1].step)


def stride(factor: Factor, shape: Shape) -> Size:
    return factor.step * math.prod(shape[factor.axis + 1 :])
