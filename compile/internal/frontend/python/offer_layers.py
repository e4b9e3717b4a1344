"""Layers: dispatches that are not written yet, and so can still take in the operations after them."""

import abc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import offer_activations
import offer_packing
import offer_passes
import offer_products
from mlir_code import Code, Size
from offer_activations import Activation
from offer_dispatch import Offer, Tensor
from offer_packing import Array
from offer_products import Ending


class Site(abc.ABC):
    """The code that stands for one layer. Each front end has its own way to supply the operands."""

    def __init__(self, place: str, checked: set[str]) -> None:
        # What an error calls the layer.
        self.place = place
        self.checked = checked
        self.code = Code()

    @abc.abstractmethod
    def tensor(self, name: str) -> Tensor: ...

    @abc.abstractmethod
    def constant(self, array: Array) -> Tensor: ...

    @abc.abstractmethod
    def extents(self, name: str) -> Sequence[object]:
        """Returns a tensor's shape in the graph. Open sizes that print the same are equal."""

    def as_declared(self, extents: Sequence[object], shape: list[Size]) -> list[Size]:
        """Returns a result's shape with just those sizes open that are open in the graph."""
        sizes: list[Size] = []
        for size, extent in zip(shape, extents, strict=True):
            if isinstance(extent, int) and size != extent:
                self.code.require(size, "eq", extent, f"the result of {self.place} must have the size {extent}")
            sizes.append(extent if isinstance(extent, int) else self.code.value(size))
        return sizes

    def require(self, claim: str, size: Size, predicate: str, other: Size, message: str) -> None:
        """Checks a claim about the model's open sizes, unless an earlier layer has."""
        if claim not in self.checked:
            self.checked.add(claim)
            self.code.require(size, predicate, other, message)


@dataclass(frozen=True)
class Layer:
    """Its result is the activation of a sum: what its kernel works out times `scale`, the bias, and the addend."""

    build: Callable[[Site, "Layer"], Offer]
    inputs: tuple[str, ...]
    # These have a float for each column. Without them it takes in no other node.
    scale: Array | None = None
    bias: Array | None = None
    addend: str = ""
    activation: Activation = offer_activations.NONE
    takes_addend: bool = True
    takes_activation: bool = True

    def names(self) -> list[str]:
        return [*self.inputs, self.addend] if self.addend else [*self.inputs]

    def scaled(self, weights: Array) -> Array:
        return weights if self.scale is None or (self.scale == 1).all() else weights * self.scale

    def biases(self) -> Array:
        assert self.bias is not None
        return self.bias

    def ending(self, site: Site, groups: int = 1) -> Ending:
        bias = site.constant(offer_packing.pad(self.biases().reshape(groups, -1)))
        return Ending(bias, site.tensor(self.addend) if self.addend else None, self.activation)


def affine(build: Callable[[Site, Layer], Offer], inputs: tuple[str, ...], columns: int, **limits: Any) -> Layer:
    return Layer(build, inputs, np.ones(columns, np.float32), np.zeros(columns, np.float32), **limits)


def float_layer(x: str, weights: Array) -> Layer:
    def build(site: Site, layer: Layer) -> Offer:
        packed = site.constant(offer_packing.pack(layer.scaled(weights)))
        return offer_products.matmul(site.tensor(x), packed, weights.shape[1], layer.ending(site))

    return affine(build, (x,), weights.shape[1])


def norm_layer(x: str, width: int, epsilon: float, is_centred: bool) -> Layer:
    def build(site: Site, layer: Layer) -> Offer:
        scale, bias = site.constant(layer.scaled(np.ones(width, np.float32))), site.constant(layer.biases())
        return offer_passes.layer_norm(site.tensor(x), scale, bias, epsilon, is_centred)

    return affine(build, (x,), width, takes_addend=False, takes_activation=False)
