"""Stands in for the operators for which the compiler gives wrong results and no error."""

import numpy as np
import onnx
from onnx import TensorProto, helper

import onnx_mlir
import onnx_slices
from contract import ModelError
from onnx_arithmetic import ENDLESS
from onnx_builder import Builder
from onnx_graph import DOMAIN, OPSET, Graph, attribute, is_standard, names_read, subgraphs

# The stem of the names of the copies that scatters write to.
COPY = "ireerun.copy"
TRUNCATED = (TensorProto.INT16, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64)


def correct(b: Builder) -> None:
    """Replaces a node that would compile to wrong results. What it builds is valid in each opset that has the node."""
    if b.node.op_type in CORRECTED:
        CORRECTED[b.node.op_type](b)


def refuse_unknown_ranks(graph: Graph) -> None:
    """The importer takes a tensor whose rank is not known for a scalar."""
    used = {value.name for value in graph.model.graph.output}.union(*map(names_read, graph.nodes))
    for node in graph.nodes:
        if not is_standard(node) or any(subgraphs(node)) or any(graph.shape(name) is None for name in names_read(node)):
            continue
        if any(graph.dtype(name) is not None and graph.shape(name) is None for name in used.intersection(node.output)):
            raise ModelError(
                f"the rank of the result of its {node.op_type} node {node.name} can change from call to call, "
                "and the compiler needs one; fix the open dimensions with --shape, or export the model with explicit axes"
            )


def _widen_unsigned(b: Builder) -> None:
    """The compiler would take the operands for signed ones."""
    dtype = b.graph.dtype(b.node.input[0])
    if dtype is None or dtype.kind != "u" or dtype.itemsize == 8:
        return
    wide = TensorProto.FLOAT if b.node.op_type == "MaxPool" else TensorProto.INT64 if dtype.itemsize == 4 else TensorProto.INT32
    result = b.again(*(b.op("Cast", name, to=wide) if name and b.graph.dtype(name) == dtype else name for name in b.node.input))
    indices = [b.graph.fresh("indices") for name in b.node.output[1:] if name]
    b.nodes[-1].output.extend(indices)
    b.finish(b.op("Cast", result, to=helper.np_dtype_to_tensor_dtype(dtype)), *indices)


def _cast_by_truncating(b: Builder) -> None:
    """The compiler has no cast to these types, and `_widen_unsigned` needs them."""
    graph, x = b.graph, b.node.input[0]
    shape, kind = graph.shape(x), attribute(b.node, "to")
    if kind not in TRUNCATED or x in graph.constants or shape is None:
        return
    if graph.dtype(x) != np.int64:
        b.finish(b.again(b.op("Cast", x, to=TensorProto.INT64)))
        return
    result = b.op("truncate", x, domain=DOMAIN)
    graph.types[result] = helper.make_tensor_value_info(result, kind, shape)
    operation = "tensor.cast" if kind == TensorProto.UINT64 else "arith.trunci"
    types = f"{onnx_mlir.type_of(graph, x)} to {onnx_mlir.type_of(graph, result)}"
    onnx_mlir.attach(graph, b.nodes[-1], f"%result = {operation} %operand0 : {types}")
    b.finish(result)


def _multiply_quantized(b: Builder) -> None:
    """The compiler's own form is wrong for batches of unsigned matrices."""
    x, x_scale, x_zero, weights, weights_scale, weights_zero, y_scale, y_zero = b.node.input
    if any(b.graph.dtype(name) not in (np.uint8, np.int8) for name in (x, weights, y_zero)):
        return
    if any(b.graph.shape(name) not in ([], [1]) for name in (x_scale, y_scale)):
        return
    product = b.op("MatMulInteger", x, weights, x_zero, weights_zero)
    floats = (b.op("Cast", name, to=TensorProto.FLOAT) for name in (product, x_scale, weights_scale, y_scale))
    product, x_scale, weights_scale, y_scale = floats
    scaled = b.op("Mul", product, b.op("Div", b.op("Mul", x_scale, weights_scale), y_scale))
    b.finish(b.op("QuantizeLinear", scaled, np.array(1, np.float32), b.op("Reshape", y_zero, np.zeros(0, np.int64))))


def _normalize_instances(b: Builder) -> None:
    """The compiler's own form divides by a wrong count where a length is open."""
    x, scale, bias = b.node.input
    shape, dtype = b.graph.shape(x), b.graph.dtype(x)
    if shape is None or dtype is None or not b.is_open(slice(2, None)):
        return
    wide = np.promote_types(dtype, np.float32)
    x, scale, bias = (b.op("Cast", name, to=helper.np_dtype_to_tensor_dtype(wide)) for name in (x, scale, bias))
    scale, bias = (b.op("Reshape", name, [-1] + [1] * (len(shape) - 2)) for name in (scale, bias))
    centered = b.op("Sub", x, b.op("GlobalAveragePool", x))
    variance = b.op("GlobalAveragePool", b.op("Mul", centered, centered))
    deviation = b.op("Sqrt", b.op("Add", variance, np.array(attribute(b.node, "epsilon", 1e-5), wide)))
    result = b.op("Add", b.op("Mul", b.op("Div", centered, deviation), scale), bias)
    b.finish(b.op("Cast", result, to=helper.np_dtype_to_tensor_dtype(dtype)))


def _pool(b: Builder) -> None:
    """The compiler works out the padding from a length of -1 where that is open."""
    node = b.node
    mode, dtype = attribute(node, "auto_pad", b"NOTSET"), b.graph.dtype(node.input[0])
    if dtype == np.uint8:
        _widen_unsigned(b)
        return
    if not mode.startswith(b"SAME") or not b.is_open(slice(2, None)):
        return
    if b.graph.opset < OPSET or len(node.output) > 1 or dtype is None or dtype.kind != "f":
        raise _needs_sizes(node)
    x, kernel = node.input[0], attribute(node, "kernel_shape")
    strides, dilations = (attribute(node, name, [1] * len(kernel)) for name in ("strides", "dilations"))
    last_step = b.op("Mod", b.op("Sub", b.op("Shape", x, start=2), 1), strides)
    total = b.op("Max", b.op("Sub", (np.array(kernel, np.int64) - 1) * dilations, last_step), 0)
    lesser = b.op("Div", total, 2)
    greater = b.op("Sub", total, lesser)
    before, after = (lesser, greater) if mode == b"SAME_UPPER" else (greater, lesser)
    pads = b.op("Concat", [0, 0], before, [0, 0], after, axis=0)

    def pool(image: str) -> str:
        padded = b.op("Pad", image, pads, np.array(-np.inf if node.op_type == "MaxPool" else 0, dtype))
        return b.op(node.op_type, padded, kernel_shape=kernel, strides=strides, dilations=dilations)

    if node.op_type == "MaxPool" or attribute(node, "count_include_pad"):
        b.finish(pool(x))
    else:
        b.finish(b.op("Div", pool(x), pool(b.op("Expand", np.ones((), dtype), b.op("Shape", x)))))


def _find_last(b: Builder) -> None:
    """The compiler counts back from a length of -1 where the axis is open."""
    x, axis = b.node.input[0], attribute(b.node, "axis", 0)
    if not attribute(b.node, "select_last_index") or not b.is_open():
        return
    backwards = b.op("Slice", x, [-1], [-ENDLESS], [axis], [-1])
    first = b.op(b.node.op_type, backwards, axis=axis, keepdims=attribute(b.node, "keepdims", 1))
    last_index = b.op("Sub", b.op("Gather", b.op("Shape", x), axis), 1)
    b.finish(b.op("Sub", last_index, first))


def _find_nonzero(b: Builder) -> None:
    """The compiler adds the positions up in a tensor of zeros, and lets nodes share that tensor where its size is open."""
    x = b.node.input[0]
    if not b.is_open():
        return
    if b.graph.opset < OPSET:
        raise _needs_sizes(b.node)
    mask = b.op("Cast", b.op("Reshape", x, [-1]), to=TensorProto.BOOL)
    ones = b.op("Cast", mask, to=TensorProto.INT64)
    counts = b.op("CumSum", ones, 0)
    length = b.op("Size", mask)
    slots = b.op("Sub", b.op("Where", mask, counts, length), 1)  # If any element is zero, the last slot is spare.
    positions = b.op("ScatterElements", counts, slots, b.op("Range", 0, length, 1))
    rest = b.op("Unsqueeze", b.op("Slice", positions, [0], b.op("ReduceSum", ones, [0])), [0])
    rows: list[str] = []
    for axis in range(len(b.graph.shape(x) or []) - 1, 0, -1):
        size = b.op("Gather", b.op("Shape", x), axis)
        rows.insert(0, b.op("Mod", rest, size))
        rest = b.op("Div", rest, size)
    b.finish(b.op("Concat", rest, *rows, axis=0))


def _scatter_into_copy(b: Builder) -> None:
    """The compiler lets scatters share a filled tensor whose size is open. It cannot tell that this copy is one."""
    graph = b.graph
    x, *others = b.node.input
    dtype = graph.dtype(x)
    if not b.is_open() or dtype is None or x.startswith(COPY) or any(x == value.name for value in graph.model.graph.input):
        return
    never = b.op("hide", np.array(False), domain=DOMAIN)
    graph.types[never] = helper.make_tensor_value_info(never, TensorProto.BOOL, [])
    onnx_mlir.attach(graph, b.nodes[-1], "%result = util.optimization_barrier %operand0 : tensor<i1>")
    b.op("Where", never, b.op("Cast", never, to=helper.np_dtype_to_tensor_dtype(dtype)), x)
    copy = b.nodes[-1].output[0] = graph.fresh(COPY)
    b.finish(b.again(copy, *others))


def _crop_center(b: Builder) -> None:
    if b.is_open():
        b.expand()


def _refuse_open_columns(b: Builder) -> None:
    """It would fail to compile, or its kernel would never end."""
    if b.is_open():
        raise _needs_sizes(b.node)


def _refuse_old_hardmax(b: Builder) -> None:
    """Before opset 13 it works on all the axes from the given one on. The compiler knows only the newer meaning."""
    rank = len(b.graph.shape(b.node.input[0]) or [])
    if b.graph.opset < 13 and attribute(b.node, "axis", 1) not in (-1, rank - 1):
        raise ModelError(f"its node {b.node.name} is a Hardmax of opset {b.graph.opset}; export the model with opset 13 or later")


def _needs_sizes(node: onnx.NodeProto) -> ModelError:
    return ModelError(f"the compiler's {node.op_type} needs fixed sizes, and the node {node.name} has open ones; use --shape")


CORRECTED = {
    **dict.fromkeys(("Abs", "Clip", "Div", "Mod", "TopK"), _widen_unsigned),
    **dict.fromkeys(("ArgMax", "ArgMin"), _find_last),
    **dict.fromkeys(("AveragePool", "MaxPool"), _pool),
    **dict.fromkeys(("ScatterElements", "ScatterND"), _scatter_into_copy),
    "Cast": _cast_by_truncating,
    "CenterCropPad": _crop_center,
    "Col2Im": _refuse_open_columns,
    "Hardmax": _refuse_old_hardmax,
    "InstanceNormalization": _normalize_instances,
    "NonZero": _find_nonzero,
    "QLinearMatMul": _multiply_quantized,
    "Slice": onnx_slices.correct,
}
