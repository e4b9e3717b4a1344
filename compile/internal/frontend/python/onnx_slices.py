"""Corrects the slices that the compiler gets wrong, or whose size it cannot tell."""

import numpy as np
from onnx import TensorProto, helper

import mlir_code
import onnx_mlir
from onnx_arithmetic import ENDLESS
from onnx_builder import Builder, Operand
from onnx_graph import DOMAIN

# The stem of the names of starts that have been clamped.
CLAMPED = "ireerun.clamped"


def correct(b: Builder) -> None:
    constants = b.graph.constants
    x, starts, _, axes, steps = [*b.node.input, "", "", "", ""][:5]
    count = (b.graph.shape(starts) or [None])[0]
    shape = b.graph.shape(x)
    if not shape or not isinstance(count, int):
        return
    strides = constants.get(steps) if steps else np.ones(count, np.int64)
    if strides is None or (strides < 0).any():
        _clamp_starts(b, axes or list(range(count)), steps)
    elif strides.tolist() == [1] and (not axes or axes in constants):
        axis = constants[axes].item() % len(shape) if axes else 0
        if not isinstance(shape[axis], int):
            _take_one_end(b, axis)


def _clamp_starts(b: Builder, axes: Operand, steps: str) -> None:
    """Going backwards, the compiler starts one past the last element if it is told to start there or later."""
    x, starts, *others = b.node.input
    is_from_end = starts in b.graph.constants and (b.graph.constants[starts] < 0).all()
    if is_from_end or starts.startswith(CLAMPED):
        return
    dtype = b.graph.dtype(starts) or np.dtype(np.int64)
    is_backwards = b.op("Cast", b.op("Less", steps, np.zeros((), dtype)), to=TensorProto.INT64)
    greatest = b.op("Sub", b.op("Gather", b.op("Shape", x), axes), is_backwards)
    b.op("Min", starts, b.op("Cast", greatest, to=helper.np_dtype_to_tensor_dtype(dtype)))
    clamped = b.nodes[-1].output[0] = b.graph.fresh(CLAMPED)
    b.finish(b.again(x, clamped, *others))


def _take_one_end(b: Builder, axis: int) -> None:
    """Gives x[:1] and x[-1:] the fixed size 1, without which they could not be broadcast. An empty x fails the call."""
    graph = b.graph
    x, starts, ends = b.node.input[:3]
    if starts not in graph.constants or ends not in graph.constants or str(graph.dtype(x)) not in onnx_mlir.ELEMENTS:
        return
    start, end = graph.constants[starts].item(), graph.constants[ends].item()
    if (start, end) != (0, 1) and not (start == -1 and end >= ENDLESS):
        return
    shape = [1 if i == axis else extent for i, extent in enumerate(graph.shape(x) or [])]
    result = b.op("slice", x, domain=DOMAIN)
    graph.types[result] = helper.make_tensor_value_info(result, helper.np_dtype_to_tensor_dtype(graph.dtype(x)), shape)

    source = onnx_mlir.type_of(graph, x)
    measure = "".join(
        f"%axis{i} = arith.constant {i} : index\n%size{i} = tensor.dim %operand0, %axis{i} : {source}\n"
        for i in range(len(shape))
    )
    offsets = ", ".join("%last" if i == axis and start else "0" for i in range(len(shape)))
    sizes = ", ".join(str(extent) if isinstance(extent, int) else f"%size{i}" for i, extent in enumerate(shape))
    body = f"""{measure}
        %one = arith.constant 1 : index
        %has_any = arith.cmpi uge, %size{axis}, %one : index
        cf.assert %has_any, {mlir_code.string(f"the input of {b.node.name} is empty along its axis {axis}")}
        %last = arith.subi %size{axis}, %one : index
        %result = tensor.extract_slice %operand0[{offsets}] [{sizes}] [{", ".join(["1"] * len(shape))}]
          : {source} to {onnx_mlir.type_of(graph, result)}"""
    onnx_mlir.attach(graph, b.nodes[-1], body)
    b.finish(result)
