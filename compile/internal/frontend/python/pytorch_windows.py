"""Finds convolutions and max pools in one and two dimensions."""

from dataclasses import replace
from typing import Any

from torch.fx import Node

import offer_convolutions
from offer_convolutions import Slide
from pytorch_bounds import operator_name
from pytorch_fusion import CHANNELS, Match
from pytorch_graph import Constants, arguments, is_plain
from pytorch_signature import sizes

CONVOLUTIONS = ("conv1d", "conv2d", "convolution")
POOLS = {"max_pool1d": 1, "max_pool2d": 2}


def find(node: Node, constants: Constants) -> Match | None:
    name = operator_name(node)
    if name not in (*CONVOLUTIONS, *POOLS) or not is_plain(node):
        return None
    given = arguments(node)
    x = given["self"]
    if not is_plain(x) or len(sizes(x)) not in (3, 4) or not sizes(x)[CHANNELS].is_Integer:
        return None
    if any(operand not in (x, given.get("weight"), given.get("bias")) for operand in node.all_input_nodes):
        return None  # The window depends on an open size.
    return _pool(node, given, POOLS[name]) if name in POOLS else _convolution(node, given, constants)


def _pool(node: Node, given: dict[str, Any], rank: int) -> Match | None:
    slide = _slide(given, given["kernel_size"], rank)
    if given["ceil_mode"] or len(sizes(node)) != rank + 2 or not slide.is_offered():
        return None
    return Match(offer_convolutions.max_pool(given["self"].name, slide), node, CHANNELS)


def _convolution(node: Node, given: dict[str, Any], constants: Constants) -> Match | None:
    weights = constants.array(given["weight"])
    if weights is None or weights.ndim != len(sizes(node)) or given.get("transposed"):
        return None
    bias = constants.vector(given["bias"], len(weights), 0)
    slide = _slide(given, weights.shape[2:], weights.ndim - 2)
    if bias is None or not slide.is_offered():
        return None
    batch, _, *lengths = (int(size) if size.is_Integer else None for size in sizes(node))
    weights = weights.reshape(*weights.shape[:2], *slide.taps).transpose(2, 3, 1, 0)
    layer = offer_convolutions.convolution(given["self"].name, weights, given["groups"], slide, [batch, *[1, *lengths][-2:]])
    return Match(replace(layer, bias=bias), node, CHANNELS)


def _slide(given: dict[str, Any], window: Any, rank: int) -> Slide:
    def pair(values: Any, height: int) -> list[int]:
        """One number stands for every axis. A line gets the height."""
        numbers = [values] if isinstance(values, int) else list(values)
        return [height, *numbers * (rank // len(numbers))][-2:]

    taps = pair(window, 1)
    strides = pair(given["stride"] or window, 1)
    dilations = pair(given["dilation"], 1)
    if given["padding"] == "same":
        totals = [(count - 1) * dilation for count, dilation in zip(taps, dilations, strict=True)]
        return Slide(taps, strides, dilations, [total // 2 for total in totals], [total - total // 2 for total in totals])
    pads = pair(0 if given["padding"] == "valid" else given["padding"], 0)
    return Slide(taps, strides, dilations, pads, pads)
