"""The front end for programs saved by torch.export.save. contract.py describes how it is run."""

from collections.abc import Iterator

from iree.compiler import ir
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind
from torch.fx import Node

import contract
import pytorch_archive
import pytorch_bounds
import pytorch_lowering
import pytorch_recognition
import pytorch_signature
from contract import ModelError, Report, Request, Value
from pytorch_offers import Offers
from pytorch_signature import Dimensions

PRODUCTS = ("addmm", "baddbmm", "bmm", "einsum", "linear", "matmul", "mm", "tensordot")


def convert(request: Request, report: Report) -> None:
    program = pytorch_archive.load(request.model)
    input_names = pytorch_signature.input_names(program)
    output_names = pytorch_signature.output_names(program)
    inputs = dict(zip(input_names, pytorch_signature.input_nodes(program), strict=True))
    dimensions = Dimensions(program, inputs)
    pytorch_signature.fix_shapes(inputs, dimensions, request.shapes)

    program = pytorch_lowering.make_functional(program)
    inputs = dict(zip(input_names, pytorch_signature.input_nodes(program), strict=True))
    outputs = dict(zip(output_names, pytorch_signature.output_nodes(program), strict=True))
    check_mutations(program, inputs)
    bounds = pytorch_bounds.find(program.graph)
    input_values = [describe_input(name, node, dimensions, bounds) for name, node in inputs.items()]
    output_values = [dimensions.describe(name, node) for name, node in outputs.items()]

    offers = Offers()
    if request.form == "offered":
        pytorch_recognition.offer(program, offers)
    report.has_open_row = any(map(contract.is_open_row, product_shapes(program)))
    module = pytorch_lowering.import_program(program, report.operators)
    function = ir.SymbolTable(module)["main"].operation
    offers.write(function)
    contract.describe(function, input_values, output_values)
    contract.save(module, request)


def product_shapes(program: ExportedProgram) -> Iterator[list[object]]:
    """Attention counts by its scores."""
    for node in program.graph.nodes:
        name = pytorch_bounds.operator_name(node)
        if name in PRODUCTS:
            sizes = pytorch_signature.sizes(node)
        elif name == "scaled_dot_product_attention":
            sizes = [*pytorch_signature.sizes(node)[:-1], pytorch_signature.sizes(node.args[1])[-2]]
        else:
            continue
        yield [int(size) if size.is_Integer else size for size in sizes]


def check_mutations(program: ExportedProgram, inputs: dict[str, Node]) -> None:
    """Refuses a program that changes anything but its buffers."""
    names = {node.name: name for name, node in inputs.items()}
    for spec in program.graph_signature.output_specs:
        if spec.kind == OutputKind.USER_INPUT_MUTATION:
            raise ModelError(
                f"the program changes its input {names[spec.target]} in place; "
                "change a clone and return it, or keep the tensor as state with register_buffer"
            )
        if spec.kind == OutputKind.PARAMETER_MUTATION:
            raise ModelError(f"the program changes its parameter {spec.target}; make it state with register_buffer")


def describe_input(name: str, node: Node, dimensions: Dimensions, bounds: pytorch_bounds.Bounds) -> Value:
    value = dimensions.describe(name, node)
    value.min, value.max = bounds.values.get(node, (None, None))
    for dimension, size in zip(value.dims, pytorch_signature.sizes(node), strict=True):
        if size.free_symbols:
            dimension.min, exported = dimensions.range(size)
            dimension.max = min((limit for limit in (exported, bounds.sizes.get(size)) if limit is not None), default=None)
    return value


if __name__ == "__main__":
    contract.main(convert)
