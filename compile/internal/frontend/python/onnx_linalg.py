"""Operations that have no form in ONNX, and go to the compiler as linalg: channels-last windows and a plain int8 matmul."""

from typing import Any

import numpy as np
import onnx
from iree.compiler import ir
from onnx import helper

from contract import Extent
from onnx_builder import Builder, Operand
from onnx_graph import Graph, attribute

DOMAIN = "ireerun"
CONVOLUTION = "conv_2d_nhwc_hwcf"
DEPTHWISE = "depthwise_conv_2d_nhwc_hwc"
MAX_POOL = "pooling_nhwc_max"
MATMUL = "matmul"

ELEMENTS = {"float32": "f32", "int8": "i8", "int32": "i32"}
NEGATIVE_INFINITY = "0xFF800000"


def add(b: Builder, operation: str, x: str, weights: Operand, dtype: Any, shape: list[Extent], **attributes: Any) -> str:
    """Adds a node that `splice` will replace, and declares its result."""
    model = b.graph.model
    if not any(entry.domain == DOMAIN for entry in model.opset_import):
        model.opset_import.append(helper.make_opsetid(DOMAIN, 1))
    result = b.op(operation, x, weights, domain=DOMAIN, **attributes)
    b.nodes[-1].attribute.append(helper.make_attribute("linalg", result))
    model.graph.value_info.append(helper.make_tensor_value_info(result, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape))
    return result


def splice(graph: Graph, function: ir.Operation) -> None:
    """Replaces the operators that the importer made of those nodes."""
    nodes = {node.output[0]: node for node in graph.nodes if node.domain == DOMAIN}
    for operator in list(function.regions[0].blocks[0].operations):
        if "torch.onnx.linalg" in operator.attributes:
            node = nodes[ir.StringAttr(operator.attributes["torch.onnx.linalg"]).value]
            with function.context, operator.location, ir.InsertionPoint(operator):
                _inline(ir.Module.parse(_function(graph, node)), operator)


def _inline(module: ir.Module, operator: ir.Operation) -> None:
    body = module.body.operations[0].regions[0].blocks[0]
    for argument, operand in zip(body.arguments, operator.operands, strict=True):
        argument.replace_all_uses_with(ir.Operation.create("torch_c.to_builtin_tensor", [argument.type], [operand]).result)
    *operations, terminator = body.operations
    for operation in operations:
        operation.move_before(operator)
    result = ir.Operation.create("torch_c.from_builtin_tensor", [operator.result.type], [terminator.operands[0]]).result
    operator.result.replace_all_uses_with(result)
    operator.erase()


def _tensor_type(graph: Graph, name: str) -> str:
    sizes = [str(size) if isinstance(size, int) else "?" for size in graph.shape(name) or []]
    return f"tensor<{'x'.join([*sizes, ELEMENTS[str(graph.dtype(name))]])}>"


def _function(graph: Graph, node: onnx.NodeProto) -> str:
    x, weights, result = (_tensor_type(graph, name) for name in [*node.input, *node.output])
    element = ELEMENTS[str(graph.dtype(node.output[0]))]
    start = NEGATIVE_INFINITY if node.op_type == MAX_POOL else "0.0" if element == "f32" else "0"
    open_axes = [axis for axis, size in enumerate(graph.shape(node.output[0]) or []) if not isinstance(size, int)]
    sizes = "".join(_open_size(graph, node, axis) for axis in open_axes)
    window = ", ".join(f"{name} = dense<{attribute(node, name)}> : tensor<2xi64>" for name in ("strides", "dilations"))
    return f"""
        func.func @f(%x: {x}, %weights: {weights}) -> {result} {{
          {sizes}
          %start = arith.constant {start} : {element}
          %empty = tensor.empty({", ".join(f"%size{axis}" for axis in open_axes)}) : {result}
          %filled = linalg.fill ins(%start : {element}) outs(%empty : {result}) -> {result}
          %y = linalg.{node.op_type} {{{"" if node.op_type == MATMUL else window}}}
            ins(%x, %weights : {x}, {weights}) outs(%filled : {result}) -> {result} loc({ir.StringAttr.get(node.name)})
          return %y : {result}
        }}"""


def _open_size(graph: Graph, node: onnx.NodeProto, axis: int) -> str:
    """Returns code for %sizeAXIS: the operand's first dimension, or the number of windows along one of the next two."""
    measure = f"""
        %axis{axis} = arith.constant {axis} : index
        %{"size" if axis == 0 else "length"}{axis} = tensor.dim %x, %axis{axis} : {_tensor_type(graph, node.input[0])}"""
    if axis == 0:
        return measure
    reach = (graph.constants[node.input[1]].shape[axis - 1] - 1) * attribute(node, "dilations")[axis - 1] + 1
    stride = attribute(node, "strides")[axis - 1]
    message = ir.StringAttr.get(f"the input of {node.name} is smaller than its window of {reach}")
    return f"""{measure}
        %reach{axis} = arith.constant {reach} : index
        %fits{axis} = arith.cmpi uge, %length{axis}, %reach{axis} : index
        cf.assert %fits{axis}, {message}
        %size{axis} = affine.apply affine_map<(n) -> ((n - {reach}) floordiv {stride} + 1)>(%length{axis})"""
