"""The kernels that multiply rows by packed weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import offer_packing
from mlir_code import FLOAT, Memory, Size, Value, divide_up, product, vector
from offer_activations import Activation
from offer_dispatch import Body, Offer, Tensor
from offer_packing import LANES, padded

# A workgroup of a body takes this many rows, and one vector of columns.
ROWS = 6


@dataclass(frozen=True)
class Ending:
    """The result is the activation of the product plus the bias plus the addend."""

    bias: Tensor
    addend: Tensor | None
    activation: Activation

    def constants(self) -> list[Size | float]:
        return [int(self.addend is not None), *self.activation.constants()]

    def operands(self) -> list[Tensor]:
        return [self.bias, self.addend] if self.addend else [self.bias]

    def label(self) -> list[str]:
        return ["add" if self.addend else "", self.activation.label()]


class Columns:
    """The workgroup's vector of columns, and the last operands of a body."""

    def __init__(self, body: Body, rows: Size, groups: int, count: int) -> None:
        has_addend = body.fixed()
        self.activation = Activation.read(body)
        self.bias = body.binding(groups, padded(count))
        self.addend = body.binding(rows, groups, count) if has_addend else None
        self.out = body.binding(rows, groups, count)
        self.groups = groups
        self.count = count
        self.padded = body.workgroup(1) * LANES
        self.group = self.padded // padded(count)
        self.first = self.padded % padded(count)

    def weights(self, packed: Memory, step: Value, steps: int) -> Value:
        group_start = self.group * (steps * padded(self.count))
        return packed.load(group_start + offer_packing.place(step, self.first, steps, self.count), LANES)

    def store(self, row: Value, total: Value) -> None:
        index = (row * self.groups + self.group) * self.count + self.first
        left = self.count - self.first if self.count % LANES else None
        total += self.bias.load(self.padded, LANES)
        if self.addend:
            total += self.addend.load(index, LANES, left)
        self.out.store(index, self.activation.apply(total), left)


def grid(rows: Size, groups: int, columns: int) -> tuple[Size, Size]:
    return divide_up(rows, ROWS), groups * padded(columns) // LANES


def own_rows(body: Body, rows: Size) -> list[Value]:
    """The last workgroup repeats the last row."""
    return [(body.workgroup(0) * ROWS + i).apply("arith.minui", rows - 1) for i in range(ROWS)]


def store_rows(body: Body, rows: Size, columns: Columns, totals: Sequence[Value]) -> None:
    """It loops, so that the activation is compiled once."""
    spilled = body.code.local(ROWS, LANES)
    for i, total in enumerate(totals):
        spilled.store(i * LANES, total)
    first = body.workgroup(0) * ROWS
    count = (rows - first).apply("arith.minui", ROWS)
    body.code.loop(count, lambda i: columns.store(first + i, spilled.load(i * LANES, LANES)))


def multiply(
    body: Body, steps: int, lefts: Callable[[Value], list[Value]], right: Callable[[Value], Value], totals: Sequence[Value]
) -> list[Value]:
    def step(k: Value, *sums: Value) -> list[Value]:
        weights = right(k)
        return [
            weights.apply("math.fma", left, total) if total.kind == vector(LANES) else weights * left + total
            for left, total in zip(lefts(k), sums, strict=True)
        ]

    return body.code.loop(steps, step, *totals)


def zeros(body: Body, element: str = FLOAT) -> list[Value]:
    return [body.code.value(0, vector(LANES, element))] * ROWS


def matmul(x: Tensor, weights: Tensor, columns: int, ending: Ending) -> Offer:
    *leading, depth = x.shape
    rows = product(leading)
    return Offer(
        "matmul_v1",
        [[rows, columns, depth], *ending.label()],
        _matmul_body,
        grid(rows, 1, columns),
        [rows, depth, columns, *ending.constants()],
        [x, weights, *ending.operands()],
        [[*leading, columns]],
    )


def _matmul_body(body: Body) -> None:
    rows, depth, count = body.size(), body.fixed(), body.fixed()
    x, weights = body.binding(rows, depth), body.binding(depth, padded(count))
    columns = Columns(body, rows, 1, count)
    starts = [row * depth for row in own_rows(body, rows)]
    totals = multiply(
        body,
        depth,
        lambda k: [x[start + k] for start in starts],
        lambda k: columns.weights(weights, k, depth),
        zeros(body),
    )
    store_rows(body, rows, columns, totals)
