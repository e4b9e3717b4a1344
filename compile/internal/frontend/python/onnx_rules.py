"""Rewrites nodes into forms for which the compiler makes faster code."""

import numpy as np
import onnx
from onnx import TensorProto

import onnx_linalg
from onnx_builder import Builder, rewrite
from onnx_graph import Graph, attribute, is_standard


def restore_softmax(graph: Graph) -> None:
    """Undoes the Flatten and the Reshape that upgrading puts around a softmax, where that is over the last axis."""
    producers = {name: node for node in graph.nodes for name in node.output}

    def source(node: onnx.NodeProto | None, *operators: str) -> onnx.NodeProto | None:
        producer = producers.get(node.input[0]) if node is not None else None
        return producer if producer is not None and is_standard(producer, *operators) else None

    def rule(b: Builder) -> None:
        softmax = source(b.node, "Softmax", "LogSoftmax") if b.node.op_type == "Reshape" else None
        flatten = source(softmax, "Flatten")
        if softmax is None or flatten is None or attribute(softmax, "axis", -1) not in (-1, 1):
            return
        shape = graph.shape(flatten.input[0])
        if shape and shape == graph.shape(b.node.output[0]) and attribute(flatten, "axis", 1) in (-1, len(shape) - 1):
            b.finish(b.op(softmax.op_type, flatten.input[0], axis=-1))

    rewrite(graph, rule)


def flatten_matmul(b: Builder) -> None:
    """Gives a product with weights one axis of rows. The compiler would otherwise repeat the weights for each batch."""
    if b.node.op_type not in ("MatMul", "MatMulInteger"):
        return
    x, weights, *zero_points = b.node.input
    rank = len(b.graph.shape(x) or [])
    weights_shape = b.graph.shape(weights) or []
    if rank <= 2 or len(weights_shape) != 2 or not isinstance(weights_shape[1], int):
        return
    if zero_points and zero_points[0] and b.graph.shape(zero_points[0]) not in ([], [1]):
        return
    product = b.again(b.op("Flatten", x, axis=rank - 1), weights, *zero_points)
    shape = b.op("Concat", b.op("Shape", x, end=-1), [weights_shape[1]], axis=0)
    b.finish(b.op("Reshape", product, shape))


def narrow_matmul(b: Builder) -> None:
    """Multiplies bytes as bytes, and corrects for the zero points afterwards. The compiler would widen them to 64 bits."""
    if b.node.op_type != "MatMulInteger":
        return
    graph = b.graph
    x, weights, x_zero, weights_zero = [*b.node.input, "", ""][:4]
    shape = graph.shape(x) or []
    if weights not in graph.constants or (weights_zero and weights_zero not in graph.constants):
        return
    if (
        len(shape) != 2
        or list(graph.constants[weights].shape[:-1]) != shape[1:]
        or (x_zero and graph.shape(x_zero) not in ([], [1]))
    ):
        return

    weights_shift = 128 if graph.dtype(weights) == np.uint8 else 0
    w = graph.constants[weights].astype(np.int32) - weights_shift
    w_zero = np.asarray((graph.constants[weights_zero].astype(np.int32) if weights_zero else np.int32(0)) - weights_shift)
    x_shift = np.array(128 if graph.dtype(x) == np.uint8 else 0, np.int32)
    signed = b.op("Cast", b.op("Sub", b.op("Cast", x, to=TensorProto.INT32), x_shift), to=TensorProto.INT8)
    zero = b.op("Sub", b.op("Cast", x_zero, to=TensorProto.INT32) if x_zero else np.array(0, np.int32), x_shift)

    y = onnx_linalg.add(b, onnx_linalg.MATMUL, signed, w.astype(np.int8), np.int32, [shape[0], w.shape[1]])
    y = b.op("Sub", y, b.op("Mul", zero, (w - w_zero).sum(0, np.int32)))
    if w_zero.any():
        y = b.op("Sub", y, b.op("Mul", b.op("ReduceSum", b.op("Cast", signed, to=TensorProto.INT32), [1]), w_zero))
    b.finish(y)


def spell_out_softmax(b: Builder) -> None:
    """The compiler's own softmax takes twice as long as its steps do."""
    x = b.node.input[0] if b.node.op_type == "Softmax" else ""
    shape = b.graph.shape(x)
    if not shape or b.graph.dtype(x) != np.float32 or attribute(b.node, "axis", -1) not in (-1, len(shape) - 1):
        return
    is_open = not all(isinstance(extent, int) for extent in shape)
    if is_open and len(shape) > 2 and sum(extent != 1 for extent in shape[:-2]) < 2:
        return  # No reshape would part the steps from the packing of the next product, and the two do not compile as one.
    shifted = b.op("Sub", x, b.op("ReduceMax", x, [-1]))
    # No element is above 0, so this only keeps the compiler from recognizing the steps and joining them again.
    # Min would drop a NaN.
    zero = np.array(0, np.float32)
    powers = b.op("Exp", b.op("Where", b.op("Greater", shifted, zero), zero, shifted))
    b.finish(b.op("Div", powers, b.op("ReduceSum", powers, [-1])))
