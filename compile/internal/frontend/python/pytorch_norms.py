"""Finds layer and RMS normalizations over the last axis."""

from dataclasses import replace

import numpy as np
from torch.fx import Node

import offer_layers
from pytorch_bounds import operator_name
from pytorch_fusion import Match
from pytorch_graph import Constants, arguments, is_plain
from pytorch_signature import sizes


def find(node: Node, constants: Constants) -> Match | None:
    name = operator_name(node)
    if name not in ("layer_norm", "rms_norm") or not is_plain(node):
        return None
    given = arguments(node)
    width = sizes(node)[-1]
    if len(given["normalized_shape"]) != 1 or not width.is_Integer or not is_plain(given["self"]):
        return None
    scale = constants.vector(given["weight"], int(width), 1)
    bias = constants.vector(given.get("bias"), int(width), 0)
    if scale is None or bias is None:
        return None
    epsilon = float(np.finfo(np.float32).eps) if given["eps"] is None else given["eps"]
    layer = offer_layers.norm_layer(given["self"].name, int(width), epsilon, is_centred=name == "layer_norm")
    return Match(replace(layer, scale=scale, bias=bias), node)
