"""Operations that have no form in ONNX, and go to the compiler as linalg: channels-last windows and a plain int8 matmul."""

from typing import Any

import onnx

import mlir_code
import onnx_mlir
from contract import Extent
from onnx_builder import Builder, Operand
from onnx_graph import DOMAIN, Graph, attribute

CONVOLUTION = "conv_2d_nhwc_hwcf"
DEPTHWISE = "depthwise_conv_2d_nhwc_hwc"
MAX_POOL = "pooling_nhwc_max"
MATMUL = "matmul"
# Gives each place of a window its elements as one row.
PATCHES = "patches"

NEGATIVE_INFINITY = "0xFF800000"


def add(b: Builder, operation: str, x: str, weights: Operand, dtype: Any, shape: list[Extent], **attributes: Any) -> str:
    """Adds a node for `write_code`, and declares its result."""
    result = b.op(operation, x, weights, domain=DOMAIN, **attributes)
    b.graph.declare(result, dtype, shape)
    return result


def write_code(graph: Graph) -> None:
    """Gives those nodes their code, once their operands have types."""
    for node in graph.nodes:
        if node.domain == DOMAIN and node.op_type in (CONVOLUTION, DEPTHWISE, MAX_POOL, MATMUL):
            onnx_mlir.attach(graph, node, _body(graph, node))
        elif node.domain == DOMAIN and node.op_type == PATCHES:
            onnx_mlir.attach(graph, node, _patches_body(graph, node))


def _body(graph: Graph, node: onnx.NodeProto) -> str:
    x, weights, result = (onnx_mlir.type_of(graph, name) for name in [*node.input, *node.output])
    element = onnx_mlir.ELEMENTS[str(graph.dtype(node.output[0]))]
    start = NEGATIVE_INFINITY if node.op_type == MAX_POOL else "0.0" if element == "f32" else "0"
    open_axes = [axis for axis, size in enumerate(graph.shape(node.output[0]) or []) if not isinstance(size, int)]
    sizes = "".join(_open_size(graph, node, axis) for axis in open_axes)
    window = ", ".join(f"{name} = dense<{attribute(node, name)}> : tensor<2xi64>" for name in ("strides", "dilations"))
    return f"""{sizes}
        %start = arith.constant {start} : {element}
        %empty = tensor.empty({", ".join(f"%size{axis}" for axis in open_axes)}) : {result}
        %filled = linalg.fill ins(%start : {element}) outs(%empty : {result}) -> {result}
        %result = linalg.{node.op_type} {{{"" if node.op_type == MATMUL else window}}}
          ins(%operand0, %operand1 : {x}, {weights}) outs(%filled : {result}) -> {result} loc({mlir_code.string(node.name)})"""


def _patches_body(graph: Graph, node: onnx.NodeProto) -> str:
    x, result = (onnx_mlir.type_of(graph, name) for name in (node.input[0], node.output[0]))
    places = (graph.shape(node.output[0]) or [])[:3]
    channels = (graph.shape(node.input[0]) or [])[3]
    patches = onnx_mlir.tensor_type([*places, *graph.constants[node.input[1]].shape, channels], "float32")
    open_axes = [axis for axis, size in enumerate(places) if not isinstance(size, int)]
    sizes = "".join(_open_size(graph, node, axis) for axis in open_axes)
    strides, dilations = attribute(node, "strides"), attribute(node, "dilations")
    loops = "(n, h, w, i, j, c)"
    source = f"(n, h * {strides[0]} + i * {dilations[0]}, w * {strides[1]} + j * {dilations[1]}, c)"
    return f"""{sizes}
        %empty = tensor.empty({", ".join(f"%size{axis}" for axis in open_axes)}) : {patches}
        %patches = linalg.generic {{
          indexing_maps = [affine_map<{loops} -> {source}>, affine_map<{loops} -> {loops}>],
          iterator_types = [{", ".join(['"parallel"'] * 6)}]
        }} ins(%operand0 : {x}) outs(%empty : {patches}) {{
        ^body(%element: f32, %old: f32):
          linalg.yield %element : f32
        }} -> {patches} loc({mlir_code.string(node.name)})
        %result = tensor.collapse_shape %patches [[0], [1], [2], [3, 4, 5]] : {patches} into {result}"""


def _open_size(graph: Graph, node: onnx.NodeProto, axis: int) -> str:
    """Returns code for %sizeAXIS: the operand's first dimension, or the number of windows along one of the next two."""
    x = onnx_mlir.type_of(graph, node.input[0])
    measure = f"""
        %axis{axis} = arith.constant {axis} : index
        %{"size" if axis == 0 else "length"}{axis} = tensor.dim %operand0, %axis{axis} : {x}"""
    if axis == 0:
        return measure
    reach = (graph.constants[node.input[1]].shape[axis - 1] - 1) * attribute(node, "dilations")[axis - 1] + 1
    stride = attribute(node, "strides")[axis - 1]
    message = mlir_code.string(f"the input of {node.name} is smaller than its window of {reach}")
    return f"""{measure}
        %reach{axis} = arith.constant {reach} : index
        %fits{axis} = arith.cmpi uge, %length{axis}, %reach{axis} : index
        cf.assert %fits{axis}, {message}
        %size{axis} = affine.apply affine_map<(n) -> ((n - {reach}) floordiv {stride} + 1)>(%length{axis})"""
