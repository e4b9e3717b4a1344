"""Carries layers through tracing and importing as an operator of our own, and then writes their dispatches."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from iree.compiler import ir
from torch.fx import Node

import mlir_splice
import offer_dispatch
import offer_layers
import pytorch_graph
import pytorch_lowering
from mlir_code import FLOAT, tensor_kind
from offer_dispatch import Tensor
from offer_layers import Layer
from offer_packing import Array

OPERATOR = "ireerun::offer"


@dataclass
class _Call:
    layer: Layer
    # The result's shape, in PyTorch's sizes.
    shape: Sequence[Any]
    # The shape of each operand, as it was last traced.
    operand_shapes: Sequence[Sequence[Any]] = ()


class _Site(offer_layers.Site):
    """Its constants are globals that PyTorch never sees."""

    def __init__(self, place: str, checked: set[str], call: _Call, constants: dict[str, Array]) -> None:
        super().__init__(place, checked)
        self.constants = constants
        self.globals: dict[str, str] = {}
        self.shapes = dict(zip(call.layer.names(), call.operand_shapes, strict=True))
        self.operands = [offer_dispatch.operand(self.code, i, shape, FLOAT) for i, shape in enumerate(call.operand_shapes)]
        self.named = dict(zip(call.layer.names(), self.operands, strict=True))

    def tensor(self, name: str) -> Tensor:
        return self.named[name]

    def extents(self, name: str) -> Sequence[object]:
        return self.shapes[name]

    def constant(self, array: Array) -> Tensor:
        """Equal constants get equal names, so layers that share a weight store it once."""
        flat = np.ascontiguousarray(array, np.float32).reshape(-1)
        name = f"packed_{hashlib.sha256(flat.data).hexdigest()[:32]}"
        kind = tensor_kind(flat.shape, FLOAT)
        self.constants.setdefault(name, flat)
        self.globals[name] = f"util.global private @{name} : {kind}"
        return Tensor(self.code.emit(f"util.global.load @{name} : {kind}", kind), [flat.size])


class Offers:
    """A process can make only one, since it defines the operator."""

    def __init__(self) -> None:
        self._calls: list[_Call] = []
        torch.library.define(OPERATOR, "(Tensor[] operands, int call) -> Tensor")
        torch.library.register_fake(OPERATOR, self._trace)

    def add(self, beside: Node, layer: Layer, operands: list[Node], shape: Sequence[Any]) -> Node:
        """The operands stand for the layer's names, in order."""
        self._calls.append(_Call(layer, shape))
        return pytorch_graph.add(beside, torch.ops.ireerun.offer.default, operands, len(self._calls) - 1)

    def _trace(self, operands: list[torch.Tensor], index: int) -> torch.Tensor:
        call = self._calls[index]
        call.operand_shapes = [_extents(operand.shape) for operand in operands]
        return operands[0].new_empty(call.shape)

    def write(self, function: ir.Operation) -> None:
        """Packs the weights, and replaces the operators that the importer made."""
        splicer = mlir_splice.Splicer(function)
        checked: set[str] = set()
        constants: dict[str, Array] = {}
        for operator in list(function.regions[0].blocks[0]):
            if _is_offer(operator):
                operands, index = (value.owner for value in operator.operands)
                call = self._calls[index.attributes["value"].value]
                site = _Site(operator.location.name_str, checked, call, constants)
                splicer.replace(operator, list(operands.operands), _source(site, call))
        splicer.finish()
        symbols = ir.SymbolTable(function.parent)
        for name, array in constants.items():
            kind = symbols[name].attributes["type"].value
            value = ir.DenseResourceElementsAttr.get_from_buffer(array, name, kind, context=function.context)
            symbols[name].attributes["initial_value"] = value
        pytorch_lowering.keep_weights_in_globals(function.parent)


def _extents(shape: Sequence[Any]) -> list[object]:
    """An open size becomes its expression."""
    return [size.node.expr if isinstance(size, torch.SymInt) and size.node.expr.free_symbols else int(size) for size in shape]


def _is_offer(operation: ir.OpView) -> bool:
    return bool(operation.operation.name == "torch.operator" and operation.attributes["name"].value == "torch.ireerun.offer")


def _source(site: _Site, call: _Call) -> str:
    offer = call.layer.build(site, call.layer)
    shape = site.as_declared(_extents(call.shape), offer.shapes[0])
    offer.shapes = [shape]
    executable = offer_dispatch.dispatch(site.code, offer, site.place)
    operands = [operand.value.kind for operand in site.operands]
    symbols = "\n".join([executable, *site.globals.values()])
    return mlir_splice.source(operands, [tensor_kind(shape, FLOAT)], str(site.code), symbols)
