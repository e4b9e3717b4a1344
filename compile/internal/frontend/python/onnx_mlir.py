"""Lets a node carry the MLIR function that computes it, for what ONNX cannot say to the compiler."""

from collections.abc import Sequence

import onnx
from iree.compiler import ir
from onnx import helper

from contract import Extent
from mlir_code import CAN_WAIT, tensor_kind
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
    operands = ", ".join(f"%operand{index}: {type_of(graph, name)}" for index, name in enumerate(node.input))
    results = ", ".join(f"%result#{index}" for index in range(len(node.output)))
    kinds = ", ".join(type_of(graph, name) for name in node.output)
    code = f"func.func @f({operands}) -> ({kinds}) {{\n{body}\nreturn {results} : {kinds}\n}}\n{symbols}"
    node.attribute.append(helper.make_attribute("mlir", code))


def operations_in(parent: ir.Operation) -> list[ir.Operation]:
    children = [child for region in parent.regions for block in region.blocks for child in block.operations]
    return [operation for child in children for operation in [child, *operations_in(child)]]


def splice(function: ir.Operation) -> None:
    """Replaces the operators that the importer made of those nodes."""
    defined = set()
    for operator in operations_in(function):
        if "torch.onnx.mlir" in operator.attributes:
            with function.context, operator.location, ir.InsertionPoint(operator):
                module = ir.Module.parse(ir.StringAttr(operator.attributes["torch.onnx.mlir"]).value)
                _inline(module, operator)
                for symbol in list(module.body.operations)[1:]:
                    if symbol.attributes["sym_name"] not in defined:
                        defined.add(symbol.attributes["sym_name"])
                        symbol.move_before(function)
    *operations, terminator = function.regions[0].blocks[0].operations
    for check in [operation for operation in operations if CAN_WAIT in operation.attributes]:
        del check.attributes[CAN_WAIT]
        check.move_before(terminator)


def _inline(module: ir.Module, operator: ir.Operation) -> None:
    body = module.body.operations[0].regions[0].blocks[0]
    for argument, operand in zip(body.arguments, operator.operands, strict=True):
        argument.replace_all_uses_with(ir.Operation.create("torch_c.to_builtin_tensor", [argument.type], [operand]).result)
    *operations, terminator = body.operations
    for operation in operations:
        operation.move_before(operator)
    for result, value in zip(operator.results, terminator.operands, strict=True):
        result.replace_all_uses_with(ir.Operation.create("torch_c.from_builtin_tensor", [result.type], [value]).result)
    operator.erase()
