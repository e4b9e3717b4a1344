"""The kernel that resizes images whose channels come last."""

import enum

from mlir_code import FLOAT, Size, Value, divide_up, product
from offer_dispatch import Body, Offer, Tensor
from offer_packing import LANES


class Mode(enum.IntEnum):
    """The numbers are stored in modules. All but the first blend the four pixels around a place."""

    NEAREST_FLOOR = 0
    LINEAR_ASYMMETRIC = 1
    LINEAR_HALF_PIXEL = 2
    LINEAR_CORNERS = 3


def resize(x: Tensor, mode: Mode, lengths: list[Size]) -> Offer:
    """An operand of three axes has no height."""
    batch, *old, channels = x.shape
    (height, width), (new_height, new_width) = [1, *old][-2:], [1, *lengths][-2:]
    shape = [batch, *lengths, channels]
    constants: list[Size | float] = [int(mode), batch, channels, height, new_height, width, new_width]
    return Offer("resize_v1", [shape], _body, (product([batch, *lengths]), 1), constants, [x], [shape])


def _around(mode: Mode, index: Value, old: Size, new: Size) -> tuple[Value, Value, Value]:
    """Returns the pixels on either side of a place, and the share of the second."""
    place, unit = index * old, index.code.value(new)
    if mode == Mode.LINEAR_HALF_PIXEL:
        place, unit = (place * 2 + old - new).apply("arith.maxsi", 0), unit * 2
    elif mode == Mode.LINEAR_CORNERS:
        place, unit = place - index, (unit - 1).apply("arith.maxsi", 1)
    part, whole = (size.convert("arith.index_castui", "i64").convert("arith.uitofp", FLOAT) for size in (place % unit, unit))
    return place // unit, (place // unit + 1).apply("arith.minui", old - 1), part / whole


def _body(body: Body) -> None:
    mode, batch, channels = Mode(body.fixed()), body.size(), body.size()
    height, new_height, width, new_width = (body.size() for _ in range(4))
    x, out = body.binding(batch, height, width, channels), body.binding(batch, new_height, new_width, channels)
    pixel = body.workgroup(0)
    image, line = pixel // new_width // new_height, pixel // new_width % new_height
    top, bottom, down = _around(mode, line, height, new_height)
    left, right, across = _around(mode, pixel % new_width, width, new_width)

    def blend(block: Value) -> None:
        first = block * LANES

        def load(row: Value, column: Value) -> Value:
            return x.load(((image * height + row) * width + column) * channels + first, LANES, channels - first)

        result = load(top, left)
        if mode != Mode.NEAREST_FLOOR:
            upper, lower = (load(row, left) * (1 - across) + load(row, right) * across for row in (top, bottom))
            result = upper * (1 - down) + lower * down
        out.store(pixel * channels + first, result, channels - first)

    body.code.loop(divide_up(channels, LANES), blend)
