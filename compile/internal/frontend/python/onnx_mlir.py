"""Lets a node carry the MLIR function that computes it, for what ONNX cannot say to the compiler."""

from collections.abc import Sequence

import onnx
from iree.compiler import ir
from onnx import helper

from contract import Extent
from onnx_graph import Graph

ELEMENTS = {
    **{"bool": "i1", "bfloat16": "bf16"},
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **{f"{sign}int{bits}": f"i{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}


def tensor_type(shape: Sequence[Extent], dtype: object) -> str:
    sizes = [str(size) if isinstance(size, int) else "?" for size in shape]
    return f"tensor<{'x'.join([*sizes, ELEMENTS[str(dtype)]])}>"


def type_of(graph: Graph, name: str) -> str:
    return tensor_type(graph.shape(name) or [], graph.dtype(name))


def string(text: str) -> str:
    return '"' + "".join(f"\\{byte:02X}" for byte in text.encode()) + '"'


def attach(graph: Graph, node: onnx.NodeProto, body: str) -> None:
    """The body reads the operands as %operand0 and so on, and defines %result."""
    operands = ", ".join(f"%operand{index}: {type_of(graph, name)}" for index, name in enumerate(node.input))
    result = type_of(graph, node.output[0])
    code = f"func.func @f({operands}) -> {result} {{\n{body}\nreturn %result : {result}\n}}"
    node.attribute.append(helper.make_attribute("mlir", code))


def operations_in(parent: ir.Operation) -> list[ir.Operation]:
    children = [child for region in parent.regions for block in region.blocks for child in block.operations]
    return [operation for child in children for operation in [child, *operations_in(child)]]


def splice(function: ir.Operation) -> None:
    """Replaces the operators that the importer made of those nodes."""
    for operator in operations_in(function):
        if "torch.onnx.mlir" in operator.attributes:
            with function.context, operator.location, ir.InsertionPoint(operator):
                _inline(ir.Module.parse(ir.StringAttr(operator.attributes["torch.onnx.mlir"]).value), operator)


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
