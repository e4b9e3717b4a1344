"""Rewrites an exported program into what iree-turbine and the compiler handle, and imports it."""

from typing import Any
from unittest import mock

import torch
from iree.compiler import ir
from iree.compiler.extras.fx_importer import ContextCache
from iree.turbine import aot
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, OutputKind, TensorArgument
from torch.fx import Node

import pytorch_bytes
import pytorch_views
from contract import ModelError

aten = torch.ops.aten

# The compiler knows these operators, but fails on some of their forms.
UNRELIABLE = {
    aten.__and__.Tensor,  # Booleans, as in the masks of transformers.
    aten.instance_norm.default,  # An open batch.
    aten.scaled_dot_product_attention.default,  # A mask that is broadcast.
}


def make_functional(program: ExportedProgram) -> ExportedProgram:
    """Traces the program again. Operations in place become plain ones, and what they change becomes an output."""
    # Loading records a derived size, such as 2 * batch, as if it were a symbol, and tracing fails on that.
    for node in program.graph.find_nodes(op="placeholder"):
        if isinstance(node.meta["val"], torch.Tensor):
            ranges = node.meta["val"].fake_mode.shape_env.var_to_range
            for size in [size for size in ranges if not size.is_Symbol]:
                del ranges[size]
    return program.run_decompositions({})


def import_program(program: ExportedProgram, operators: dict[str, str]) -> ir.Operation:
    """Returns the module for a functional program, and adds the operator of each location to operators."""
    pytorch_bytes.widen(program.graph)
    # A decomposition may lay its result out in another order, which a view refuses and a reshape does not.
    for view in program.graph.find_nodes(op="call_function", target=aten.view.default):
        view.target = aten.reshape.default
    program = program.run_decompositions(_decompositions())
    _drop_none_outputs(program)
    pytorch_views.spell_out(program.graph)
    _store_state_last(program)
    module = _run_turbine(program, operators)
    with module.context:
        keep_weights_in_globals(module)
        _hide_stored_values(module)
    return module


def _run_turbine(program: ExportedProgram, operators: dict[str, str]) -> ir.Operation:
    current: Node | None = None

    # The importer asks for this before each node. Its own locations are lines of Python, mostly inside torch.
    def location(importer: Any, node: Node) -> ir.Location:
        nonlocal current
        current = node
        if node.op == "call_function":
            operators[_node_name(node)] = _operator(node)
        return ir.Location.name(_node_name(node), context=importer._c)

    try:
        with mock.patch.object(ContextCache, "get_node_location", location), mock.patch.object(torch.Tensor, "__array__", _array):
            return aot.export(program, function_name="main").mlir_module
    except NotImplementedError as error:
        if current is None or current.op != "call_function":
            raise
        on_sizes = isinstance(current.meta.get("val"), torch.SymInt | torch.SymFloat | torch.SymBool)
        fix = "fix the open dimensions with --shape" if on_sizes else "write that step with other operators"
        raise ModelError(f"iree-turbine cannot import {_operator(current)}, at node {_node_name(current)}; {fix}") from error


def _operator(node: Node) -> str:
    return str(node.target if isinstance(node.target, torch._ops.OpOverload) else node.target.__name__)


def _array(tensor: torch.Tensor, *_options: object, **_named_options: object) -> Any:
    """Gives turbine the bytes of a weight, also for the types that NumPy lacks."""
    if tensor.is_floating_point() and tensor.itemsize <= 2:
        tensor = tensor.view(torch.int16 if tensor.itemsize == 2 else torch.int8)
    return tensor.numpy()


def keep_weights_in_globals(module: ir.Operation) -> None:
    """Stops the compiler from inlining weights, after which --iree-parameter-export would leave them in the module."""
    for operation in module.regions[0].blocks[0]:
        if operation.operation.name == "util.global" and "is_mutable" not in operation.attributes:
            operation.attributes["inlining_policy"] = ir.Attribute.parse("#util.inline.never", module.context)


def _hide_stored_values(module: ir.Operation) -> None:
    """Puts a barrier before each store of state.

    The compiler takes a global that is only ever set to another global for that one, and so loses its earlier value.
    """
    for operation in list(ir.SymbolTable(module)["main"].regions[0].blocks[0]):
        if operation.operation.name == "util.global.store":
            value = operation.operands[0]
            with ir.InsertionPoint(operation), operation.location:
                barrier = ir.Operation.create("util.optimization_barrier", results=[value.type], operands=[value])
            operation.operands[0] = barrier.result


def _decompositions() -> dict[Any, Any]:
    """Returns turbine's decompositions, and PyTorch's for the operators that the compiler does not know."""
    table: dict[Any, Any] = aot.current_aot_decompositions()
    context = ir.Context()
    context.dialects["torch"]
    for operator, decomposition in torch.export.default_decompositions().items():
        name = f"torch.{operator}".removesuffix(".default")
        if operator in UNRELIABLE or not context.is_registered_operation(name):
            table.setdefault(operator, decomposition)
    return table


def _node_name(node: Node) -> str:
    """Returns a name such as "layer1.0.conv2/conv2d_3": the submodule, then the node."""
    modules = [path for path, _ in node.meta.get("nn_module_stack", {}).values() if path]
    return "/".join([*modules[-1:], node.name])


def _drop_none_outputs(program: ExportedProgram) -> None:
    output = program.graph.output_node()
    specs = program.graph_signature.output_specs
    output.args = (tuple(result for result in output.args[0] if result is not None),)
    specs[:] = [spec for spec in specs if not isinstance(spec.arg, ConstantArgument)]


def _store_state_last(program: ExportedProgram) -> None:
    """Gives each changed buffer a node of its own at the graph's end.

    The importer loads a buffer at its first use and stores it where its new value is made. So it would read a buffer after
    writing it, and miss a value that is an input or that two buffers share. The first copies load, and the second store.
    """
    graph = program.graph
    output = graph.output_node()
    results = list(output.args[0])
    specs = program.graph_signature.output_specs
    changed = [index for index, spec in enumerate(specs) if spec.kind == OutputKind.BUFFER_MUTATION]
    with graph.inserting_before(output):
        for index in [*range(len(results)), *changed]:
            copy = graph.call_function(aten.clone.default, (results[index],))
            copy.meta["val"] = results[index].meta["val"]
            results[index] = copy
            specs[index].arg = TensorArgument(copy.name)
    output.args = (tuple(results),)
