"""Stands in for the operators that the compiler lacks or gets wrong, and refuses those that nothing here knows."""

import numpy as np
import onnx
import onnx.inliner
from onnx import TensorProto, helper

import onnx_mlir
from contract import ModelError
from onnx_builder import Builder
from onnx_graph import DOMAIN, OPSET, Graph, attribute, is_standard

# The compiler has none of the operators that came after this opset. Most are defined by simpler ones.
LAST_KNOWN_OPSET = 22
# The compiler takes their unsigned operands for signed ones.
SIGNED_ONLY = ("Abs", "Clip", "Div", "Mod")
SIGNED = {TensorProto.UINT16: TensorProto.INT16, TensorProto.UINT32: TensorProto.INT32, TensorProto.UINT64: TensorProto.INT64}
RUNTIME_DOMAIN = "com.microsoft"


def lower(b: Builder) -> None:
    """Replaces a node that would not compile, or would compile to wrong results."""
    rules = {"If": _take_branch, "CastLike": _cast_plainly, "MatMul": _multiply_vector, "Pad": _reflect}
    if not onnx.defs.has(b.node.op_type, LAST_KNOWN_OPSET):
        _expand(b)
    elif b.graph.opset >= OPSET and b.node.op_type in rules:
        rules[b.node.op_type](b)
    else:
        correct(b)


def correct(b: Builder) -> None:
    """Replaces a node that would compile to wrong results. What it builds is valid in each opset."""
    if b.node.op_type in SIGNED_ONLY:
        _widen_unsigned(b)
    elif b.node.op_type == "InstanceNormalization":
        _normalize_instances(b)
    elif b.node.op_type == "Cast":
        _cast_to_unsigned(b)


def refuse_unknown(graph: Graph) -> None:
    """The importer drops an operator's domain, so it would take a foreign one for the standard one of that name."""
    for node in graph.nodes:
        if node.domain == DOMAIN or (is_standard(node) and onnx.defs.has(node.op_type)):
            continue
        is_typed = all(graph.describe(name) for name in node.output if name)
        if is_typed and (node.domain == RUNTIME_DOMAIN or not onnx.defs.has(node.op_type)):
            continue
        operator = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
        raise ModelError(
            f"its node {node.name} has the operator {operator}, which the compiler lacks; "
            "export the model with ONNX's main operators only, and without onnxruntime's optimizer"
        )


def _take_branch(b: Builder) -> None:
    """Exporters test sizes with If, and the branch that is not taken often has another rank."""
    condition = b.graph.constants.get(b.node.input[0])
    if condition is not None:
        b.finish(*b.inline(attribute(b.node, "then_branch" if condition.item() else "else_branch")))


def _cast_plainly(b: Builder) -> None:
    """A Cast of a constant can be folded, whatever the other operand holds."""
    dtype = b.graph.dtype(b.node.input[1])
    if dtype is not None:
        result = b.op("Cast", b.node.input[0], to=helper.np_dtype_to_tensor_dtype(dtype))
        b.nodes[-1].attribute.extend(b.node.attribute)
        b.finish(result)


def _multiply_vector(b: Builder) -> None:
    """The compiler has no product of a vector and a batch of matrices."""
    left, right = b.node.input
    left_rank, right_rank = (len(b.graph.shape(name) or []) for name in b.node.input)
    if left_rank == 1 and right_rank > 2:
        b.finish(b.op("Squeeze", b.again(b.op("Unsqueeze", left, [0]), right), [-2]))
    elif left_rank > 2 and right_rank == 1:
        b.finish(b.op("Squeeze", b.again(left, b.op("Unsqueeze", right, [1])), [-1]))


def _reflect(b: Builder) -> None:
    """The compiler's own form fails where any dimension is open."""
    x, pads, *rest = b.node.input
    shape, widths = b.graph.shape(x) or [], b.graph.constants.get(pads)
    if attribute(b.node, "mode") != b"reflect" or all(isinstance(extent, int) for extent in shape):
        return
    if widths is None or widths.min() < 0 or any(rest[1:]):
        return
    for axis, (before, after) in enumerate(widths.reshape(2, -1).T.tolist()):
        head = [b.op("Gather", x, list(range(before, 0, -1)), axis=axis)] if before else []
        tail = [b.op("Gather", x, list(range(-2, -2 - after, -1)), axis=axis)] if after else []
        x = b.op("Concat", *head, x, *tail, axis=axis) if before or after else x
    b.finish(x)


def _expand(b: Builder) -> None:
    node = b.node
    inputs = [b.graph.describe(name) for name in dict.fromkeys(node.input) if name]
    if not onnx.defs.has(node.op_type) or None in inputs:
        return
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    graph = helper.make_graph([node], "node", [value for value in inputs if value], outputs)
    model = helper.make_model(graph, opset_imports=b.graph.model.opset_import)
    body = onnx.inliner.inline_selected_functions(model, [("", node.op_type)], inline_schema_functions=True).graph
    if all(inner.op_type != node.op_type for inner in body.node):
        for inner in body.node:
            inner.name = node.name
        b.finish(*b.inline(body))


def _widen_unsigned(b: Builder) -> None:
    dtype = b.graph.dtype(b.node.input[0])
    if dtype is None or dtype.kind != "u" or dtype.itemsize == 8:
        return
    wide = TensorProto.INT64 if dtype.itemsize == 4 else TensorProto.INT32
    result = b.again(*(name and b.op("Cast", name, to=wide) for name in b.node.input))
    b.finish(b.op("Cast", result, to=helper.np_dtype_to_tensor_dtype(dtype)))


def _cast_to_unsigned(b: Builder) -> None:
    """The compiler casts to no unsigned type but uint8. The signed type of the same width has the same bits."""
    graph, x = b.graph, b.node.input[0]
    source, shape, kind = graph.dtype(x), graph.shape(x), attribute(b.node, "to")
    if kind not in SIGNED or x in graph.constants or source is None or shape is None:
        return
    if source != helper.tensor_dtype_to_np_dtype(SIGNED[kind]):
        b.finish(b.again(b.op("Cast", b.op("Cast", x, to=TensorProto.INT64), to=SIGNED[kind])))
        return
    result = b.op("reinterpret", x, domain=DOMAIN)
    graph.types[result] = helper.make_tensor_value_info(result, kind, shape)
    tensor = onnx_mlir.type_of(graph, x)
    onnx_mlir.attach(graph, b.nodes[-1], f"%result = tensor.cast %operand0 : {tensor} to {tensor}")
    b.finish(result)


def _normalize_instances(b: Builder) -> None:
    """The compiler's own form divides by a wrong count where a length is open."""
    x, scale, bias = b.node.input
    shape, dtype = b.graph.shape(x), b.graph.dtype(x)
    if shape is None or dtype is None or all(isinstance(extent, int) for extent in shape[2:]):
        return
    wide = np.promote_types(dtype, np.float32)
    x, scale, bias = (b.op("Cast", name, to=helper.np_dtype_to_tensor_dtype(wide)) for name in (x, scale, bias))
    scale, bias = (b.op("Reshape", name, [-1] + [1] * (len(shape) - 2)) for name in (scale, bias))
    centered = b.op("Sub", x, b.op("GlobalAveragePool", x))
    variance = b.op("GlobalAveragePool", b.op("Mul", centered, centered))
    deviation = b.op("Sqrt", b.op("Add", variance, np.array(attribute(b.node, "epsilon", 1e-5), wide)))
    result = b.op("Add", b.op("Mul", b.op("Div", centered, deviation), scale), bias)
    b.finish(b.op("Cast", result, to=helper.np_dtype_to_tensor_dtype(dtype)))
