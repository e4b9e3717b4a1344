"""The kernel for softmax(scale Q K' + mask) V."""

from dataclasses import dataclass

import numpy as np

from mlir_code import FLOAT, Size, Value, vector
from offer_dispatch import Body, Offer, Tensor

# The body keeps a whole row in registers.
DEEPEST = 512
# The compiler's exponential of anything lower need not be 0.
LEAST_EXPONENT = -87


@dataclass(frozen=True)
class Strides:
    """Where a matrix lies for each head of each item of a batch, in floats. Its columns are neighbours."""

    batch: Size
    head: Size
    row: Size

    def constants(self) -> list[Size]:
        return [self.batch, self.head, self.row]


@dataclass(frozen=True)
class Attention:
    batch: Size
    heads: Size
    queries: Size
    keys: Size
    depth: int
    value_depth: int
    scale: float
    # Whether a query whose weights are NaN, as when all its keys are masked, gets weights of 0.
    zeroes_nan: bool

    @classmethod
    def read(cls, body: Body) -> "Attention":
        return cls(
            batch=body.size(),
            heads=body.size(),
            queries=body.size(),
            keys=body.size(),
            depth=body.fixed(),
            value_depth=body.fixed(),
            scale=body.number(),
            zeroes_nan=bool(body.fixed()),
        )


def attention(a: Attention, operands: list[tuple[Tensor, Strides]], results: list[tuple[list[Size], Strides]]) -> Offer:
    """The operands are the queries, the keys, the values and any mask. A second result gets the softmax itself."""
    has_mask, keeps_weights = len(operands) > 3, len(results) > 1
    sizes = [a.batch, a.heads, a.queries, a.keys, a.depth, a.value_depth]
    all_strides = [stride for _, own in [*operands, *results] for stride in own.constants()]
    return Offer(
        "attention_v1",
        [sizes[:-1], "masked" if has_mask else "", "weights" if keeps_weights else ""],
        _body,
        (a.queries, a.batch * a.heads),
        [*sizes, float(a.scale), int(a.zeroes_nan), int(has_mask), int(keeps_weights), *all_strides],
        [tensor for tensor, _ in operands],
        [shape for shape, _ in results],
    )


class _Head:
    """The workgroup's matrix of one operand."""

    def __init__(self, body: Body, a: Attention, rows: Size, columns: Size) -> None:
        strides = Strides(body.size(), body.size(), body.size())
        reach = (a.batch - 1) * strides.batch + (a.heads - 1) * strides.head + (rows - 1) * strides.row + columns
        self.memory = body.binding(reach)
        self.start = body.workgroup(1) // a.heads * strides.batch + body.workgroup(1) % a.heads * strides.head
        self.stride = strides.row

    def row(self, index: Value) -> Value:
        return self.start + index * self.stride


def _body(body: Body) -> None:
    code = body.code
    a = Attention.read(body)
    has_mask, keeps_weights = body.fixed(), body.fixed()
    queries, keys = _Head(body, a, a.queries, a.depth), _Head(body, a, a.keys, a.depth)
    values = _Head(body, a, a.keys, a.value_depth)
    mask = _Head(body, a, a.queries, a.keys) if has_mask else None
    out, own = _Head(body, a, a.queries, a.value_depth), body.workgroup(0)
    weights = _Head(body, a, a.queries, a.keys) if keeps_weights else None
    query = queries.memory.load(queries.row(own), a.depth) * a.scale

    def score(key: Value) -> Value:
        total = (query * keys.memory.load(keys.row(key), a.depth)).reduce("add")
        return total + mask.memory[mask.row(own) + key] if mask else total

    lowest = code.value(float(np.finfo(np.float32).min), FLOAT)
    (greatest,) = code.loop(a.keys, lambda key, most: [most.apply("arith.maxnumf", score(key))], lowest)

    def power(key: Value) -> Value:
        exponent = score(key) - greatest
        return exponent.compare("uge", LEAST_EXPONENT).choose(exponent.apply("math.exp"), 0)

    def mix(key: Value, total: Value, mixed: Value) -> list[Value]:
        weight = power(key)
        return [total + weight, values.memory.load(values.row(key), a.value_depth) * weight + mixed]

    total, mixed = code.loop(a.keys, mix, code.value(0, FLOAT), code.value(0, vector(a.value_depth)))
    is_kept = total.compare("ogt", 0) if a.zeroes_nan else code.value(a.keys).compare("ne", 0)
    out.memory.store(out.row(own), is_kept.choose(mixed / total, 0))

    def keep(key: Value) -> None:
        assert weights
        weights.memory[weights.row(own) + key] = is_kept.choose(power(key) / total, 0)

    if weights:
        code.loop(a.keys, keep)
