"""The kernels that multiply unsigned bytes by signed ones, each less its zero point, and scale the exact sums to floats."""

from collections.abc import Sequence
from dataclasses import dataclass

import offer_products
from mlir_code import Memory, Size, Value, product, vector
from offer_dispatch import Body, Offer, Tensor
from offer_packing import LANES, WORD_BYTES, padded
from offer_products import Columns, Ending
from offer_windows import Window

BYTE_BITS = 8
# Pairs of weights up to this size can be multiplied by bytes and added in 16 bits.
SMALL_WEIGHT = 64


@dataclass(frozen=True)
class Quantization:
    # These are the input's, and are single elements.
    scale: Tensor
    zero: Tensor
    # These are the weights', by column. The sums are those of the weights less their zero points.
    scales: Tensor
    sums: Tensor
    zeros: Tensor | None
    is_small: bool

    def constants(self) -> list[Size | float]:
        return [int(self.is_small), int(self.zeros is not None)]

    def operands(self) -> list[Tensor]:
        return [self.scale, self.zero, self.scales, self.sums, *([self.zeros] if self.zeros else [])]


class _Bytes:
    """The last operands of a body, and what it does with them."""

    def __init__(self, body: Body, rows: Size, groups: int, count: int) -> None:
        _is_small, has_zeros = body.fixed(), body.fixed()
        self.scale, self.zero = body.binding(1)[0], body.binding(1)[0].convert("arith.extui", "i32")
        self.scales, _sums = body.binding(groups, padded(count)), body.binding(groups, padded(count))
        zeros = body.binding(groups, padded(count)) if has_zeros else None
        self.columns = Columns(body, rows, groups, count)
        self.zeros = zeros.load(self.columns.padded, LANES) if zeros else 0

    def left(self, byte: Value) -> Value:
        return byte.convert("arith.extui", "i32") - self.zero

    def right(self, words: Memory, k: Value, depth: int) -> Value:
        to_top = ((WORD_BYTES - 1 - k % WORD_BYTES) * BYTE_BITS).convert("arith.index_castui", "i32")
        word = self.columns.weights(words, k // WORD_BYTES, depth // WORD_BYTES)
        return word.apply("arith.shli", to_top).apply("arith.shrsi", (WORD_BYTES - 1) * BYTE_BITS) - self.zeros

    def store(self, body: Body, rows: Size, totals: Sequence[Value]) -> None:
        factors = self.scales.load(self.columns.padded, LANES) * self.scale
        offer_products.store_rows(body, rows, self.columns, [t.convert("arith.sitofp", vector(LANES)) * factors for t in totals])


def matmul(x: Tensor, weights: Tensor, columns: int, quantization: Quantization, ending: Ending) -> Offer:
    *leading, depth = x.shape
    rows = product(leading)
    return Offer(
        "quantized_matmul_v1",
        [[rows, columns, depth], *ending.label()],
        _matmul_body,
        offer_products.grid(rows, 1, columns),
        [rows, depth, columns, *quantization.constants(), *ending.constants()],
        [x, weights, *quantization.operands(), *ending.operands()],
        [[*leading, columns]],
    )


def _matmul_body(body: Body) -> None:
    rows, depth, count = body.size(), body.fixed(), body.fixed()
    x, words = body.binding(rows, depth), body.binding(depth // WORD_BYTES, padded(count))
    own = _Bytes(body, rows, 1, count)
    starts = [row * depth for row in offer_products.own_rows(body, rows)]
    totals = offer_products.multiply(
        body,
        depth,
        lambda k: [own.left(x[start + k]) for start in starts],
        lambda k: own.right(words, k, depth),
        offer_products.zeros(body, "i32"),
    )
    own.store(body, rows, totals)


def convolution(
    window: Window, x: Tensor, weights: Tensor, groups: int, columns: int, quantization: Quantization, ending: Ending
) -> Offer:
    return Offer(
        "quantized_convolution_v1",
        [*window.label(groups * columns, window.channels // groups), *ending.label()],
        _convolution_body,
        offer_products.grid(window.places(), groups, columns),
        [*window.constants(), groups, columns, *quantization.constants(), *ending.constants()],
        [x, weights, *quantization.operands(), *ending.operands()],
        [window.shape(x, groups * columns)],
    )


def _convolution_body(body: Body) -> None:
    window, groups, count = Window.read(body), body.fixed(), body.fixed()
    x, words = window.bind_input(body), body.binding(window.taps(), window.channels // WORD_BYTES, padded(count))
    own = _Bytes(body, window.places(), groups, count)
    places, depth = offer_products.own_rows(body, window.places()), window.channels // groups

    def take(tap: Value, *totals: Value) -> list[Value]:
        sources = [window.source(place, tap) for place in places]
        return offer_products.multiply(
            body,
            depth,
            lambda k: [is_inside.choose(own.left(x[start + own.columns.group * depth + k]), 0) for is_inside, start in sources],
            lambda k: own.right(words, tap * depth + k, window.taps() * depth),
            totals,
        )

    own.store(body, window.places(), body.code.loop(window.taps(), take, *offer_products.zeros(body, "i32")))
