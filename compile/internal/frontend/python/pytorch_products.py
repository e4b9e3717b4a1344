"""Finds products with constant weights."""

from dataclasses import replace

import numpy as np
from torch.fx import Node

import offer_layers
from pytorch_bounds import operator_name
from pytorch_fusion import Match
from pytorch_graph import VIEWS, Constants, arguments, is_plain, only_reader
from pytorch_signature import sizes

# The names of each operator's rows, weights and bias.
OPERANDS = {
    "linear": ("self", "weight", "bias"),
    "addmm": ("mat1", "mat2", "self"),
    "mm": ("self", "mat2", ""),
    "matmul": ("self", "other", ""),
}


def find(node: Node, constants: Constants) -> Match | None:
    name = operator_name(node)
    if name not in OPERANDS:
        return None
    given = arguments(node)
    x, right, addend = (given.get(operand, 0) for operand in OPERANDS[name])
    weights = constants.array(right)
    if weights is None or weights.ndim != 2 or not is_plain(x) or not is_plain(node):
        return None
    alpha, beta = given.get("alpha", 1), given.get("beta", 1)
    if isinstance(alpha, Node) or isinstance(beta, Node) or not alpha or not beta:  # A factor of 0 also hides NaN.
        return None
    bias = constants.by_column(0 if addend is None else addend, node)
    if bias is None and (beta != 1 or not is_plain(addend) or sizes(addend) != sizes(node)):
        return None
    x, result = (x, node) if bias is None else _unflatten(x, node)
    layer = offer_layers.float_layer(x.name, weights.T if name == "linear" else weights)
    layer = replace(layer, scale=np.full_like(layer.biases(), alpha))
    return Match(replace(layer, addend=addend.name) if bias is None else replace(layer, bias=bias * np.float32(beta)), result)


def _unflatten(x: Node, product: Node) -> tuple[Node, Node]:
    """Multiplies rows where they are, if they are flattened only for that. The nodes after can then be taken in."""
    view = only_reader(product)
    if view is None or operator_name(view) not in VIEWS or operator_name(x) not in VIEWS:
        return x, product
    source = x.args[0]
    keeps_rows = is_plain(source) and is_plain(view) and sizes(source)[-1] == sizes(x)[-1]
    return (source, view) if keeps_rows and sizes(view) == [*sizes(source)[:-1], sizes(product)[-1]] else (x, product)
