"""Tells which activation a run of elementwise operations spells out."""

import math
from collections.abc import Callable

import numpy as np

from offer_activations import TANH_CUBIC, TANH_SCALE, Activation, Kind
from offer_packing import Array

# An activation that is spelled out has no more nodes than this.
MOST_NODES = 10
# Exporters spell activations in many ways, so they are told by their values at these points.
PROBES = np.concatenate([np.linspace(-8, 8, 129), np.geomspace(9, 1e30, 60), -np.geomspace(9, 1e30, 60)])
# Their constants may be rounded to six digits.
TOLERANCE = 1e-6

erf = np.vectorize(math.erf, otypes=[float])


def sigmoid(x: Array) -> Array:
    return np.asarray((1 + np.tanh(x / 2)) / 2)


QUICK_GELU_SLOPE = 1.702
SPELLED: dict[Activation, Callable[[Array], Array]] = {
    Activation(Kind.GELU): lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
    Activation(Kind.TANH_GELU): lambda x: x * (1 + np.tanh(TANH_SCALE * (x + TANH_CUBIC * x**3))) / 2,
    Activation(Kind.SWISH, 1): lambda x: x * sigmoid(x),
    Activation(Kind.SWISH, QUICK_GELU_SLOPE): lambda x: x * sigmoid(QUICK_GELU_SLOPE * x),
    Activation(Kind.HARD_SWISH): lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
}


def identify(values: Array) -> Activation | None:
    for activation, function in SPELLED.items():
        if np.allclose(values, function(PROBES), rtol=TOLERANCE, atol=TOLERANCE):
            return activation
    return None
