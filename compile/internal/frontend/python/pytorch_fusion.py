"""Takes into a layer the nodes after it: batch norms, scales and biases by column, then an addend, then an activation."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.fx import Node, map_arg

import offer_spellings
from offer_activations import RELU, Activation, Kind
from offer_layers import Layer
from offer_packing import Array
from pytorch_bounds import operator_name
from pytorch_graph import COPIES, Constants, after_copies, arguments, is_plain, only_reader
from pytorch_signature import sizes

# The axis of an image that has its channels.
CHANNELS = 1
# The operators in which an activation may be spelled out.
SPELLING = (*COPIES, "add", "div", "erf", "gelu", "hardsigmoid", "hardswish", "mul", "pow", "relu6", "sigmoid", "silu", "tanh")


@dataclass(frozen=True)
class Match:
    """A layer, and the node whose value it gives. The layer's names are those of nodes."""

    layer: Layer
    result: Node
    # The axis of the nodes that has the layer's columns: the last, or CHANNELS if the layer works on their channels-last twins.
    axis: int = -1


class Fuser:
    def __init__(self, constants: Constants) -> None:
        self.constants = constants
        # The nodes that a layer has taken. Both operands of a sum may come from layers.
        self.taken: set[Node] = set()

    def extend(self, match: Match) -> Match:
        """Returns the longest match."""
        if match.layer.bias is None:
            return match
        while True:
            end = after_copies(match.result)
            if match.layer.takes_activation and (found := _single(end) or _spelled(end)):
                activation, result = found
                return replace(match, layer=replace(match.layer, activation=activation), result=result)
            reader = only_reader(end)
            longer = None if reader is None or reader in self.taken else self._take(replace(match, result=end), reader)
            if longer is None:
                return match
            self.taken.add(reader)
            match = longer

    def _take(self, match: Match, node: Node) -> Match | None:
        name = operator_name(node)
        if name == "_native_batch_norm_legit_no_training":
            return self._batch_norm(match, node)
        if name not in ("add", "sub", "mul", "div") or not is_plain(node) or sizes(node) != sizes(match.result):
            return None
        given = arguments(node)
        is_first = given["self"] is match.result
        other = given["other" if is_first else "self"]
        if other is match.result or given.get("alpha", 1) != 1 or given.get("rounding_mode"):
            return None
        if name in ("sub", "div") and not is_first:
            return None
        layer = match.layer
        values = self.constants.by_column(other, node, match.axis)
        if values is None:
            is_addend = name == "add" and is_plain(other) and sizes(other) == sizes(node)
            has_room = layer.takes_addend and not layer.addend
            return Match(replace(layer, addend=other.name), node, match.axis) if is_addend and has_room else None
        if name in ("add", "sub"):
            return Match(replace(layer, bias=layer.biases() + (values if name == "add" else -values)), node, match.axis)
        with np.errstate(all="ignore"):
            return _scale(match, node, values if name == "mul" else 1 / values)

    def _batch_norm(self, match: Match, node: Node) -> Match | None:
        given = arguments(node)
        result = only_reader(node)
        if match.axis % len(sizes(match.result)) != CHANNELS or result is None or result.args[1:] != (0,):
            return None
        count = len(match.layer.biases())
        scale, variance = (self.constants.vector(given[name], count, 1) for name in ("weight", "running_var"))
        bias, mean = (self.constants.vector(given[name], count, 0) for name in ("bias", "running_mean"))
        if scale is None or variance is None or bias is None or mean is None:
            return None
        centred = replace(match, layer=replace(match.layer, bias=match.layer.biases() - mean))
        with np.errstate(all="ignore"):
            scaled = _scale(centred, result, scale / np.sqrt(variance + np.float32(given["eps"])))
        return scaled and replace(scaled, layer=replace(scaled.layer, bias=scaled.layer.biases() + bias))


def _scale(match: Match, result: Node, factors: Array) -> Match | None:
    layer = match.layer
    if layer.addend or not np.isfinite(factors).all():
        return None
    return Match(replace(layer, scale=layer.scaled(factors), bias=layer.biases() * factors), result, match.axis)


def _single(x: Node) -> tuple[Activation, Node] | None:
    """Finds the activations that have parameters of their own."""
    node = only_reader(x)
    if node is None or not operator_name(node) or node.all_input_nodes != [x]:
        return None
    given = arguments(node)
    match operator_name(node):
        case "relu":
            return RELU, node
        case "relu6":
            return Activation(Kind.CLAMP, 0, 6), node
        case "leaky_relu":
            return Activation(Kind.LEAKY_RELU, given["negative_slope"]), node
        case "hardtanh" | "clamp" if node.args.count(x) == 1:
            _, low, high = given.values()
            low = -math.inf if low is None else low
            high = math.inf if high is None else high
            is_ordered = isinstance(low, int | float) and isinstance(high, int | float) and low <= high
            return (Activation(Kind.CLAMP, low, high), node) if is_ordered else None
    return None


def _spelled(x: Node) -> tuple[Activation, Node] | None:
    """Runs the nodes that need only this tensor and numbers, until one has a known function of it."""
    values = {x: torch.from_numpy(offer_spellings.PROBES)}
    while len(values) <= offer_spellings.MOST_NODES:
        waiting = {reader for known in values for reader in known.users if reader not in values}
        node = min(waiting, default=None)
        if node is None or operator_name(node) not in SPELLING or not values.keys() >= set(node.all_input_nodes):
            return None
        operands, options = map_arg((node.args, node.kwargs), values.get)
        options = {name: value for name, value in options.items() if name != "memory_format"}
        values[node] = node.target(*operands, **options)
        if len(waiting) == 1 and is_plain(node) and (activation := offer_spellings.identify(values[node].numpy())):
            return activation, node
    return None
