"""Stands in for the operators that the compiler lacks or gets wrong, and refuses those that nothing here knows."""

import numpy as np
import onnx
import onnx.inliner
from onnx import TensorProto, helper

from contract import ModelError
from onnx_builder import Builder
from onnx_graph import Graph, attribute, is_standard

# The compiler has none of the operators that came after this opset. Most are defined by simpler ones.
LAST_KNOWN_OPSET = 22
# The compiler takes their unsigned operands for signed ones.
SIGNED_ONLY = ("Abs", "Clip", "Div", "Mod")
RUNTIME_DOMAIN = "com.microsoft"


def lower(b: Builder) -> None:
    if b.node.op_type == "If":
        _take_branch(b)
    elif b.node.op_type == "CastLike":
        _cast_plainly(b)
    elif not onnx.defs.has(b.node.op_type, LAST_KNOWN_OPSET):
        _expand(b)
    else:
        correct(b)


def correct(b: Builder) -> None:
    """Replaces a node that would compile to wrong results. What it builds is valid in each opset."""
    if b.node.op_type in SIGNED_ONLY:
        _widen_unsigned(b)
    elif b.node.op_type == "InstanceNormalization":
        _normalize_instances(b)


def refuse_unknown(graph: Graph) -> None:
    """The importer drops an operator's domain, so it would take a foreign one for the standard one of that name."""
    for node in graph.nodes:
        if is_standard(node) and onnx.defs.has(node.op_type):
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
