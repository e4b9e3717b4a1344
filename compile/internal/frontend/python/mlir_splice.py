"""Puts MLIR of our own in the place of an operator that an importer made."""

from collections.abc import Sequence

from iree.compiler import ir

from mlir_code import CAN_WAIT


def source(operands: Sequence[str], results: Sequence[str], body: str, symbols: str = "") -> str:
    """Takes the types. The body reads %operand0 and so on, and defines %result. Symbols of one name must be the same."""
    arguments = ", ".join(f"%operand{index}: {kind}" for index, kind in enumerate(operands))
    values = ", ".join(f"%result#{index}" for index in range(len(results)))
    kinds = ", ".join(results)
    return f"func.func @f({arguments}) -> ({kinds}) {{\n{body}\nreturn {values} : {kinds}\n}}\n{symbols}"


class Splicer:
    def __init__(self, function: ir.Operation) -> None:
        self.function = function
        self.defined: set[ir.Attribute] = set()

    def replace(self, operator: ir.Operation, operands: Sequence[ir.Value], code: str) -> None:
        """The code comes from `source`."""
        with self.function.context, operator.location, ir.InsertionPoint(operator):
            module = ir.Module.parse(code)
            _inline(module, operator, operands)
            for symbol in list(module.body.operations)[1:]:
                if symbol.attributes["sym_name"] not in self.defined:
                    self.defined.add(symbol.attributes["sym_name"])
                    symbol.move_before(self.function)

    def finish(self) -> None:
        """Moves the checks that can wait to the function's end."""
        *operations, terminator = self.function.regions[0].blocks[0].operations
        for check in [operation for operation in operations if CAN_WAIT in operation.attributes]:
            del check.attributes[CAN_WAIT]
            check.move_before(terminator)


def _inline(module: ir.Module, operator: ir.Operation, operands: Sequence[ir.Value]) -> None:
    body = module.body.operations[0].regions[0].blocks[0]
    for argument, operand in zip(body.arguments, operands, strict=True):
        argument.replace_all_uses_with(ir.Operation.create("torch_c.to_builtin_tensor", [argument.type], [operand]).result)
    *operations, terminator = body.operations
    for operation in operations:
        operation.move_before(operator)
    for result, value in zip(operator.results, terminator.operands, strict=True):
        result.replace_all_uses_with(ir.Operation.create("torch_c.from_builtin_tensor", [result.type], [value]).result)
    operator.erase()
