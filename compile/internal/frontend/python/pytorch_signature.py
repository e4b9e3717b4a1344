"""The inputs and outputs of an exported program: their names, their dimensions, and what --shape makes of them."""

from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind, TensorArgument
from torch.fx import Node
from torch.utils import _pytree as pytree

import contract
from contract import Dimension, Extent, ModelError, Value


def input_names(program: ExportedProgram) -> list[str]:
    """Names each tensor input after its parameter of forward(), followed by its place in any container: "batch.mask"."""
    signature = program.module_call_graph[0].signature
    specs = [spec for spec in program.graph_signature.input_specs if spec.kind == InputKind.USER_INPUT]
    names = []
    for (group, argument, *place), spec in zip(_paths(signature.in_spec), specs, strict=True):
        is_keyword = group == 1
        if is_keyword:
            names.append(_dotted([argument, *place]))
        elif signature.forward_arg_names:
            names.append(_dotted([signature.forward_arg_names[argument], *place]))
        else:
            names.append(spec.arg.name)
    return _tensors_only("input", names, specs, "pass it as a tensor, or export a wrapper module that supplies it")


def output_names(program: ExportedProgram) -> list[str]:
    """Names each tensor output after its key or field, or else "output" and its place."""
    specs = [spec for spec in program.graph_signature.output_specs if spec.kind == OutputKind.USER_OUTPUT]
    names = []
    for path in _paths(program.call_spec.out_spec):
        first, *rest = path or [0]
        names.append(_dotted([first if isinstance(first, str) else f"output{first}", *rest]))
    return _tensors_only("output", names, specs, "return it as a tensor, or export a wrapper module that leaves it out")


def _paths(tree: Any) -> list[list[Any]]:
    """Lists the keys and indices that lead to each leaf of a tree of dicts and tuples."""
    leaves, _ = pytree.tree_flatten_with_path(pytree.tree_unflatten([0] * tree.num_leaves, tree))
    return [[step.key if isinstance(step, pytree.MappingKey) else step.idx for step in path] for path, _ in leaves]


def _dotted(path: Sequence[object]) -> str:
    return ".".join(str(step) for step in path)


def _tensors_only(role: str, names: list[str], specs: Sequence[Any], fix: str) -> list[str]:
    """Leaves out the values that are None, and refuses any other that is not a tensor."""
    kept: list[str] = []
    for name, spec in zip(names, specs, strict=True):
        if isinstance(spec.arg, ConstantArgument) and spec.arg.value is None:
            continue
        if not isinstance(spec.arg, TensorArgument):
            what = f"the Python value {spec.arg.value!r}" if isinstance(spec.arg, ConstantArgument) else "a Python value"
            raise ModelError(f"the {role} {name} is {what}, not a tensor; {fix}")
        while name in kept:
            name += "_"
        kept.append(name)
    return kept


def input_nodes(program: ExportedProgram) -> list[Node]:
    return _tensor_nodes(program, program.graph_signature.input_specs, InputKind.USER_INPUT)


def output_nodes(program: ExportedProgram) -> list[Node]:
    return _tensor_nodes(program, program.graph_signature.output_specs, OutputKind.USER_OUTPUT)


def _tensor_nodes(program: ExportedProgram, specs: Sequence[Any], kind: object) -> list[Node]:
    nodes = {node.name: node for node in program.graph.nodes}
    return [nodes[spec.arg.name] for spec in specs if spec.kind == kind and isinstance(spec.arg, TensorArgument)]


def sizes(node: Node) -> list[sympy.Expr]:
    return [sympy.sympify(size) for size in node.meta["val"].shape]


class Dimensions:
    """The open dimensions of a program. A .pt2 does not keep their names, so each is named after its first use: "x_dim0"."""

    def __init__(self, program: ExportedProgram, inputs: dict[str, Node]) -> None:
        self._ranges = dict(program.range_constraints)
        self._names: dict[sympy.Expr, str] = {}
        for name, node in inputs.items():
            for axis, size in enumerate(sizes(node)):
                if size.free_symbols:
                    self._names.setdefault(size, f"{name}_dim{axis}")

    def extents(self, node: Node) -> list[Extent]:
        return [self._names.get(size) if size.free_symbols else int(size) for size in sizes(node)]

    def range(self, size: sympy.Expr) -> tuple[int | None, int | None]:
        """Returns the least and the greatest size that PyTorch accepts, with None for no limit."""
        limits = self._ranges.get(size)
        if limits is None:
            return None, None
        # Export assumes that a size is at least 2, but PyTorch lets 0 and 1 through.
        least = int(limits.lower) if limits.lower.is_Integer and limits.lower > 2 else None
        greatest = int(limits.upper) if limits.upper.is_Integer else None
        return least, greatest

    def describe(self, name: str, node: Node) -> Value:
        dtype = node.meta["val"].dtype
        value = Value(name, dims=[Dimension(self._names.get(size)) for size in sizes(node)])
        if not (dtype.is_floating_point or dtype.is_complex or dtype == torch.bool):
            value.sign = "signed" if dtype.is_signed else "unsigned"
        return value


def fix_shapes(inputs: dict[str, Node], dimensions: Dimensions, flags: Sequence[str]) -> None:
    """Gives the inputs the sizes that --shape asks for. The rest of the graph gets them when it is next traced."""
    shapes = contract.fix_shapes({name: dimensions.extents(node) for name, node in inputs.items()}, flags)
    equations = []
    for name, node in inputs.items():
        for axis, (size, wanted) in enumerate(zip(sizes(node), shapes[name], strict=True)):
            if size.free_symbols and isinstance(wanted, int):
                _check_range(f"dimension {axis} of {name}", wanted, *dimensions.range(size))
                equations.append(size - wanted)
    if not equations:
        return
    solutions = sympy.solve(equations, dict=True)
    if not solutions:
        raise ModelError("--shape gives sizes that break a relation between dimensions of the export, such as 2 * batch")
    for node in inputs.values():
        tensor = node.meta["val"]
        solved = [size.subs(solutions[0]) for size in sizes(node)]
        shape = [old if new.free_symbols else int(new) for old, new in zip(tensor.shape, solved, strict=True)]
        with tensor.fake_mode:
            node.meta["val"] = torch.empty(shape, dtype=tensor.dtype, device=tensor.device)


def _check_range(what: str, size: int, least: int | None, greatest: int | None) -> None:
    if size < (least or 1):
        raise ModelError(f"--shape makes {what} {size}, but the program needs at least {least or 1}")
    if greatest is not None and size > greatest:
        raise ModelError(f"--shape makes {what} {size}, but the program was exported for at most {greatest}")
