"""Lets a node carry the MLIR function that computes it, for what ONNX cannot say to the compiler."""

from collections.abc import Sequence

import onnx
from iree.compiler import ir
from onnx import helper

import mlir_splice
from contract import Extent
from mlir_code import tensor_kind
from onnx_graph import Graph

ELEMENTS = {
    **{"bool": "i1", "bfloat16": "bf16"},
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **{f"{sign}int{bits}": f"i{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}


def tensor_type(shape: Sequence[Extent], dtype: object) -> str:
    return tensor_kind(shape, ELEMENTS[str(dtype)])


def type_of(graph: Graph, name: str) -> str:
    return tensor_type(graph.shape(name) or [], graph.dtype(name))


def attach(graph: Graph, node: onnx.NodeProto, body: str, symbols: str = "") -> None:
    """The body reads the operands as %operand0 and so on, and defines %result. Symbols of one name must be the same."""
    operands = [type_of(graph, name) for name in node.input]
    results = [type_of(graph, name) for name in node.output]
    code = mlir_splice.source(operands, results, body, symbols)
    node.attribute.append(helper.make_attribute("mlir", code))


def operations_in(parent: ir.Operation) -> list[ir.Operation]:
    children = [child for region in parent.regions for block in region.blocks for child in block.operations]
    return [operation for child in children for operation in [child, *operations_in(child)]]


def splice(function: ir.Operation) -> None:
    """Replaces the operators that the importer made of those nodes."""
    splicer = mlir_splice.Splicer(function)
    for operator in operations_in(function):
        if "torch.onnx.mlir" in operator.attributes:
            splicer.replace(operator, list(operator.operands), ir.StringAttr(operator.attributes["torch.onnx.mlir"]).value)
    splicer.finish()
