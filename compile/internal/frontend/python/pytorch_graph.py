"""Answers questions about the nodes of a functional program, and rewrites them."""

import operator
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.fx import Node, map_arg

from offer_packing import Array
from pytorch_bounds import MOVES, operator_name
from pytorch_signature import sizes

aten = torch.ops.aten

# Each gives its operand as it is. Dropout becomes a clone.
COPIES = ("alias", "clone", "detach")
VIEWS = ("_unsafe_view", "reshape", "view")
# What these make of a constant is taken for a constant, and is no larger.
FOLDED = MOVES - {"_to_copy", "to", "expand", "repeat"} | {"chunk", "numpy_T", "split", "split_with_sizes"}


def arguments(node: Node) -> dict[str, Any]:
    """Returns an ATen node's arguments by name, with the defaults. The first is always "self"."""
    schema = node.target._schema.arguments
    values = [*node.args, *(node.kwargs.get(each.name, each.default_value) for each in schema[len(node.args) :])]
    return dict(zip(["self", *(each.name for each in schema[1:])], values, strict=True))


def is_plain(node: object) -> bool:
    """Reports whether this is a tensor of float32 that has a rank, and is not empty in every call."""
    value = node.meta.get("val") if isinstance(node, Node) else None
    return isinstance(value, torch.Tensor) and value.dtype == torch.float32 and value.ndim > 0 and 0 not in sizes(node)


def only_reader(node: Node) -> Node | None:
    """It is the graph's output node if the tensor is only a result."""
    return next(iter(node.users)) if len(node.users) == 1 else None


def is_copy(node: Node) -> bool:
    """Reports whether a node gives its operand of floats as it is."""
    if operator_name(node) not in (*COPIES, *VIEWS):
        return False
    return is_plain(node) and is_plain(node.args[0]) and sizes(node) == sizes(node.args[0])


def after_copies(node: Node) -> Node:
    """Returns the last of the copies that alone read a tensor, or else the tensor."""
    while (reader := only_reader(node)) and is_copy(reader):
        node = reader
    return node


def add(beside: Node, target: Any, *operands: Any, **options: Any) -> Node:
    """Adds a node just before another, in the same submodule. It has no shape until the graph is traced again."""
    with beside.graph.inserting_before(beside):
        node = beside.graph.call_function(target, operands, options)
    node.meta["nn_module_stack"] = beside.meta.get("nn_module_stack", {})
    return node


def replace(node: Node, value: Node) -> None:
    """Turns a node into a copy of the value, since the program's signature may have its name."""
    node.target = aten.clone.default
    node.args = (value,)
    node.kwargs = {"memory_format": torch.contiguous_format}


class Constants:
    """The program's parameters and constants, and the buffers that it does not change."""

    def __init__(self, program: ExportedProgram) -> None:
        signature = program.graph_signature
        stored = {**program.state_dict, **program.constants}
        changed = set(signature.buffers_to_mutate.values())
        targets = {spec.arg.name: spec.target for spec in signature.input_specs}
        self._inputs = {name: stored[target] for name, target in targets.items() if target in stored and target not in changed}

    def array(self, node: object) -> Array | None:
        """Returns the value of a constant of float32, and None for anything else."""
        value = self._value(node) if isinstance(node, Node) else None
        return value.detach().numpy() if isinstance(value, torch.Tensor) and value.dtype == torch.float32 else None

    def by_column(self, operand: object, node: Node, axis: int = -1) -> Array | None:
        """Returns a number for each index of a node's axis, if the operand is constant and broadcasts to no more than that."""
        shape = sizes(node)
        values = np.array(operand, np.float32) if isinstance(operand, int | float) else self.array(operand)
        if values is None or values.ndim > len(shape):
            return None
        lengths = [1] * (len(shape) - values.ndim) + list(values.shape)
        if values.size != lengths[axis] or values.size not in (1, shape[axis]):
            return None
        return np.broadcast_to(values.reshape(-1), int(shape[axis]))

    def vector(self, operand: Node | None, length: int, default: float) -> Array | None:
        """Returns an optional operand, such as a bias, if it is left out or constant."""
        values = np.full(length, default, np.float32) if operand is None else self.array(operand)
        return values if values is not None and values.shape == (length,) else None

    def _value(self, node: Node) -> Any:
        if node.op == "placeholder":
            return self._inputs.get(node.name)
        if operator_name(node) not in FOLDED and node.target is not operator.getitem:
            return None
        values = {operand: self._value(operand) for operand in node.all_input_nodes}
        if any(value is None for value in values.values()):
            return None
        operands, options = map_arg((node.args, node.kwargs), values.get)
        target = aten.reshape.default if node.target is aten.view.default else node.target  # The strides may differ.
        return target(*operands, **options)
