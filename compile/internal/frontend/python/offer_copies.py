"""The kernels that only move floats."""

from mlir_code import Memory, Size, Value, divide_up, product
from offer_dispatch import Body, Offer, Tensor
from offer_packing import LANES

# A dispatch has no more inputs than this.
MOST_PIECES = 32


def concatenate(pieces: list[Tensor], axis: int) -> Offer:
    outer, inner = pieces[0].shape[:axis], pieces[0].shape[axis + 1 :]
    rows, widths = product(outer), [product(piece.shape[axis:]) for piece in pieces]
    length: Size = 0
    for piece in pieces:
        length += piece.shape[axis]
    shape = [*outer, length, *inner]
    return Offer("concatenate_v1", [shape], _concatenate_body, (rows, 1), [rows, len(pieces), *widths], pieces, [shape])


def _concatenate_body(body: Body) -> None:
    rows, row = body.size(), body.workgroup(0)
    widths = [body.size() for _ in range(body.fixed())]
    starts: list[Size] = [0]
    for width in widths:
        starts.append(starts[-1] + width)
    pieces, out = [body.binding(rows, width) for width in widths], body.binding(rows, starts[-1])
    for piece, width, start in zip(pieces, widths, starts, strict=False):
        _copy(out, row * starts[-1] + start, piece, row * width, width)


def _copy(target: Memory, to: Value, source: Memory, start: Value, count: Size) -> None:
    def move(block: Value) -> None:
        first = block * LANES
        target.store(to + first, source.load(start + first, LANES, count - first), count - first)

    to.code.loop(divide_up(count, LANES), move)


def transpose(x: Tensor, first: int, middle: int, end: int) -> Offer:
    """Swaps the axes from first up to middle with those from there up to end."""
    groups = [x.shape[:first], x.shape[first:middle], x.shape[middle:end], x.shape[end:]]
    batch, rows, columns, width = map(product, groups)
    shape = [*groups[0], *groups[2], *groups[1], *groups[3]]
    sizes = [batch, rows, columns, width]
    return Offer("transpose_v1", [sizes], _transpose_body, (columns, batch), [*sizes], [x], [shape])


def _transpose_body(body: Body) -> None:
    sizes = _batch, rows, columns, width = body.size(), body.size(), body.size(), body.size()
    x, out = body.binding(*sizes), body.binding(*sizes)
    column, item = body.workgroup(0), body.workgroup(1)

    def move(row: Value) -> None:
        to, start = (item * columns + column) * rows + row, (item * rows + row) * columns + column
        if width == 1:
            out[to] = x[start]
        else:
            _copy(out, to * width, x, start * width, width)

    body.code.loop(rows, move)
