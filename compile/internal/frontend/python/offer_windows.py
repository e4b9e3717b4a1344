"""The kernels that slide a window over images whose channels come last."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import offer_packing
import offer_products
from mlir_code import Memory, Size, Value, divide_up, product, vector
from offer_activations import Activation
from offer_dispatch import Body, Offer, Tensor
from offer_packing import LANES, Array, padded
from offer_products import Columns, Ending


@dataclass(frozen=True)
class Axis:
    length: Size
    places: Size
    taps: int
    stride: int
    dilation: int
    pad: int

    def constants(self) -> list[Size]:
        return [self.length, self.places, self.taps, self.stride, self.dilation, self.pad]


@dataclass(frozen=True)
class Window:
    batch: Size
    channels: int
    y: Axis
    x: Axis

    @classmethod
    def read(cls, body: Body) -> "Window":
        batch, channels = body.size(), body.fixed()
        y, x = (Axis(body.size(), body.size(), body.fixed(), body.fixed(), body.fixed(), body.fixed()) for _ in range(2))
        return cls(batch, channels, y, x)

    def constants(self) -> list[Size | float]:
        return [self.batch, self.channels, *self.y.constants(), *self.x.constants()]

    def label(self, *channels: int) -> list[object]:
        stride = f"s{self.x.stride}" if self.x.stride > 1 else ""
        return [[self.batch, self.y.places, self.x.places, *channels], [self.y.taps, self.x.taps], stride]

    def shape(self, x: Tensor, channels: int) -> list[Size]:
        """An operand of three axes has no height."""
        return [self.batch, *([self.y.places] if len(x.shape) == 4 else []), self.x.places, channels]

    def places(self) -> Size:
        return product([self.batch, self.y.places, self.x.places])

    def taps(self) -> int:
        return self.y.taps * self.x.taps

    def bind_input(self, body: Body) -> Memory:
        return body.binding(self.batch, self.y.length, self.x.length, self.channels)

    def source(self, place: Value, tap: Value) -> tuple[Value, Value]:
        """Returns whether a tap is inside the image, and where its pixel starts, or else 0."""
        line = place // self.x.places
        y = line % self.y.places * self.y.stride + tap // self.x.taps * self.y.dilation - self.y.pad
        x = place % self.x.places * self.x.stride + tap % self.x.taps * self.x.dilation - self.x.pad
        is_inside = y.compare("ult", self.y.length) & x.compare("ult", self.x.length)
        return is_inside, is_inside.choose(((line // self.y.places * self.y.length + y) * self.x.length + x) * self.channels, 0)


def convolution(window: Window, x: Tensor, weights: Tensor, groups: int, columns: int, ending: Ending) -> Offer:
    return Offer(
        "convolution_v1",
        [*window.label(groups * columns, window.channels // groups), *ending.label()],
        _convolution_body,
        offer_products.grid(window.places(), groups, columns),
        [*window.constants(), groups, columns, *ending.constants()],
        [x, weights, *ending.operands()],
        [window.shape(x, groups * columns)],
    )


def _convolution_body(body: Body) -> None:
    window, groups, count = Window.read(body), body.fixed(), body.fixed()
    x, weights = window.bind_input(body), body.binding(window.taps(), window.channels, padded(count))
    columns = Columns(body, window.places(), groups, count)
    places, depth = offer_products.own_rows(body, window.places()), window.channels // groups

    def take(tap: Value, *totals: Value) -> list[Value]:
        sources = [window.source(place, tap) for place in places]
        return offer_products.multiply(
            body,
            depth,
            lambda k: [is_inside.choose(x[start + columns.group * depth + k], 0) for is_inside, start in sources],
            lambda k: columns.weights(weights, tap * depth + k, window.taps() * depth),
            totals,
        )

    offer_products.store_rows(body, window.places(), columns, body.code.loop(window.taps(), take, *offer_products.zeros(body)))


def winograd(window: Window, x: Tensor, weights: Tensor, side: int, columns: int, ending: Ending) -> Offer:
    return Offer(
        "winograd_v1",
        [*window.label(columns, window.channels), f"tile{side}", *ending.label()],
        _winograd_body,
        (_tiles(window, side).places(), columns // LANES),
        [*window.constants(), side, columns, *ending.constants()],
        [x, weights, *ending.operands()],
        [window.shape(x, columns)],
    )


def _tiles(window: Window, side: int) -> Window:
    """Returns the window that has a place for each tile, and a tap for each point."""
    y, x = (Axis(axis.length, divide_up(axis.places, side), side + 2, side, 1, axis.pad) for axis in (window.y, window.x))
    return Window(window.batch, window.channels, y, x)


def _winograd_body(body: Body) -> None:
    code = body.code
    window, side, count = Window.read(body), body.fixed(), body.fixed()
    tiles, tile = _tiles(window, side), body.workgroup(0)
    x, weights = window.bind_input(body), body.binding(tiles.taps(), window.channels, count)
    columns = Columns(body, window.places(), 1, count)
    square, totals = code.local(tiles.taps(), LANES), code.local(tiles.taps(), LANES)
    code.loop(tiles.taps(), lambda point: totals.store(point * LANES, code.value(0, vector(LANES))))

    def take(block: Value) -> None:
        def gather(tap: Value) -> None:
            is_inside, start = tiles.source(tile, tap)
            square.store(tap * LANES, is_inside.choose(x.load(start + block * LANES, LANES), 0))

        def multiply(point: Value) -> None:
            (total,) = offer_products.multiply(
                body,
                LANES,
                lambda k: [square[point * LANES + k]],
                lambda k: columns.weights(weights, point * window.channels + block * LANES + k, tiles.taps() * window.channels),
                [totals.load(point * LANES, LANES)],
            )
            totals.store(point * LANES, total)

        code.loop(tiles.taps(), gather)
        _transform(square, offer_packing.input_matrix(side))
        code.loop(tiles.taps(), multiply)

    def store(pixel: Value) -> None:
        line, down, across = tile // tiles.x.places, pixel // side, pixel % side
        top, left = line % tiles.y.places * side + down, tile % tiles.x.places * side + across
        row = (line // tiles.y.places * window.y.places + top) * window.x.places + left
        is_inside = top.compare("ult", window.y.places) & left.compare("ult", window.x.places)
        code.when(is_inside, lambda: columns.store(row, totals.load((down * (side + 2) + across) * LANES, LANES)))

    code.loop(window.channels // LANES, take)
    _transform(totals, offer_packing.output_matrix(side))
    code.loop(side * side, store)


def _transform(square: Memory, matrix: Array) -> None:
    """Applies the matrix to the rows and then the columns of a square of vectors, in place."""
    length = matrix.shape[1]

    def apply(first: Value, stride: int) -> None:
        line = [square.load((first + i * stride) * LANES, LANES) for i in range(length)]
        for i, factors in enumerate(matrix.tolist()):
            term, *others = [value * factor for value, factor in zip(line, factors, strict=True) if factor]
            square.store((first + i * stride) * LANES, sum(others, term))

    square.buffer.code.loop(length, lambda row: apply(row * length, 1))
    square.buffer.code.loop(length, lambda column: apply(column, length))


def depthwise(window: Window, x: Tensor, weights: Tensor, bias: Tensor, activation: Activation) -> Offer:
    return Offer(
        "depthwise_v1",
        [*window.label(window.channels), activation.label()],
        _depthwise_body,
        (window.places(), 1),
        [*window.constants(), *activation.constants()],
        [x, weights, bias],
        [window.shape(x, window.channels)],
    )


def _depthwise_body(body: Body) -> None:
    window, activation = Window.read(body), Activation.read(body)
    x, weights, bias = window.bind_input(body), body.binding(window.taps(), window.channels), body.binding(window.channels)
    _by_channel(
        body,
        window,
        x,
        start=lambda load: load(bias, 0),
        take=lambda load, tap, pixel, total: pixel * load(weights, tap * window.channels) + total,
        end=activation.apply,
    )


def max_pool(window: Window, x: Tensor) -> Offer:
    label, shape = window.label(window.channels), window.shape(x, window.channels)
    return Offer("max_pool_v1", label, _max_pool_body, (window.places(), 1), window.constants(), [x], [shape])


def _max_pool_body(body: Body) -> None:
    window = Window.read(body)
    _by_channel(
        body,
        window,
        window.bind_input(body),
        start=lambda _: body.code.value(-math.inf, vector(LANES)),
        take=lambda _load, _tap, pixel, greatest: pixel.apply("arith.maximumf", greatest),
        end=lambda greatest: greatest,
    )


# Loads the current vector of channels, of those that start at an index.
Load = Callable[[Memory, Size], Value]


def _by_channel(
    body: Body,
    window: Window,
    x: Memory,
    start: Callable[[Load], Value],
    take: Callable[[Load, Value, Value, Value], Value],
    end: Callable[[Value], Value],
) -> None:
    out, place = body.binding(window.places(), window.channels), body.workgroup(0)

    def channels(block: Value) -> None:
        first = block * LANES
        left = window.channels - first if window.channels % LANES else None

        def load(memory: Memory, index: Size) -> Value:
            return memory.load(first + index, LANES, left)

        def step(tap: Value, total: Value) -> Sequence[Value]:
            is_inside, pixel = window.source(place, tap)
            return [is_inside.choose(take(load, tap, load(x, pixel), total), total)]

        (total,) = body.code.loop(window.taps(), step, start(load))
        out.store(place * window.channels + first, end(total), left)

    body.code.loop(divide_up(window.channels, LANES), channels)
