"""What operators do to sizes, each of which is a sympy expression or a plain number."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import sympy

from onnx_graph import Array, attribute

Size = Any
Shape = list[Size]

# Slices write "to the end" as a number at least this large.
ENDLESS = 2**31 - 1
# A division that rounds towards zero, of a number whose sign is not known.
Quotient = sympy.Function("quotient", integer=True)


def as_sizes(values: Any) -> Array:
    array = np.asarray(values, object)
    return np.array([sympy.sympify(value) for value in array.flat], object).reshape(array.shape)


def _numbers(sizes: Array) -> tuple[int, ...]:
    return tuple(int(size) for size in sizes.flat)


def _comparison(relation: Callable[[Size, Size], Any]) -> Callable[..., Any]:
    """The rule raises TypeError if the answer depends on the call."""
    compare = np.frompyfunc(lambda a, b: int(bool(relation(a, b))), 2, 1)
    return lambda _, a, b: compare(a, b)


def _divide(a: Size, b: Size) -> Size:
    if b == 0 or not b.is_nonnegative:
        raise ValueError("not a division by a size")
    return sympy.floor(a / b) if a.is_nonnegative else -sympy.floor(-a / b) if a.is_nonpositive else Quotient(a, b)


def _cast(node: onnx.NodeProto, x: Array) -> Array:
    if attribute(node, "to") not in (onnx.TensorProto.INT32, onnx.TensorProto.INT64):
        raise ValueError("the type may not hold a size")
    return x


def _slice(_: onnx.NodeProto, x: Array, starts: Array, ends: Array, axes: Any = None, steps: Any = None) -> Array:
    cuts = [slice(None)] * x.ndim
    for i, axis in enumerate(range(len(starts)) if axes is None else _numbers(axes)):
        cuts[axis] = slice(int(starts[i]), int(ends[i]), 1 if steps is None else int(steps[i]))
    return x[tuple(cuts)]


VALUE_RULES: dict[str, Callable[..., Any]] = {
    "Identity": lambda _, x: x,
    "Cast": _cast,
    "Gather": lambda node, x, at: np.take(x, at.astype(np.int64), attribute(node, "axis", 0)),
    "Concat": lambda node, *parts: np.concatenate(parts, attribute(node, "axis")),
    "Unsqueeze": lambda _, x, axes: np.expand_dims(x, _numbers(axes)),
    "Squeeze": lambda _, x, axes=None: np.squeeze(x, None if axes is None else _numbers(axes)),
    "Reshape": lambda _, x, shape: x.reshape(_numbers(shape)),
    "Slice": _slice,
    "Transpose": lambda node, x: x.transpose(attribute(node, "perm")),
    "Add": lambda _, a, b: a + b,
    "Sub": lambda _, a, b: a - b,
    "Mul": lambda _, a, b: a * b,
    "Div": lambda _, a, b: np.frompyfunc(_divide, 2, 1)(a, b),
    "Neg": lambda _, x: -x,
    "Min": lambda _, a, b: np.frompyfunc(sympy.Min, 2, 1)(a, b),
    "Max": lambda _, a, b: np.frompyfunc(sympy.Max, 2, 1)(a, b),
    "Equal": _comparison(sympy.Eq),
    "Less": _comparison(sympy.Lt),
    "Greater": _comparison(sympy.Gt),
    "Where": lambda _, mask, a, b: np.where(mask.astype(np.int64), a, b),
}


def slice_length(size: Size, start: Size, end: Size) -> Size | None:
    def position(index: Size) -> Size | None:
        if index.is_Integer and index >= ENDLESS:
            return size
        if index.is_nonnegative:
            return sympy.Min(index, size)
        return sympy.Max(size + index, 0) if index.is_negative else None

    # A start past the size gives 0 either way. Clamping it would only lengthen the expression.
    first = start if start.is_nonnegative else position(start)
    last = position(end)
    return None if first is None or last is None else last if first == 0 else sympy.Max(last - first, 0)


def window_counts(node: onnx.NodeProto, lengths: Shape, kernel: Shape) -> Shape:
    """Returns how many positions a convolution or a pool has along each axis, without ceil_mode."""
    rank = len(lengths)
    strides = attribute(node, "strides", [1] * rank)
    if attribute(node, "auto_pad", b"NOTSET").startswith(b"SAME"):
        return [sympy.floor((length + stride - 1) / stride) for length, stride in zip(lengths, strides, strict=True)]
    dilations = attribute(node, "dilations", [1] * rank)
    pads = attribute(node, "pads", [0] * 2 * rank)
    room = [lengths[i] + pads[i] + pads[rank + i] - (kernel[i] - 1) * dilations[i] - 1 for i in range(rank)]
    return [sympy.floor((room[i] + strides[i]) / strides[i]) for i in range(rank)]
