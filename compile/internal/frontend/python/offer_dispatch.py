"""Builds a dispatch that a provider can take over by its name. docs/stock-kernels.md lists their operands.

Each comes with a body in plain loops, which runs wherever no provider does.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mlir_code import FLOAT, INDEX, Code, Memory, Size, Value, element_of, float_bits, product, string, tensor_kind

# The most that a constant may be, if it is a size.
LARGEST = 2**31 - 1


@dataclass(frozen=True)
class Tensor:
    """An operand, in the host's code."""

    value: Value
    shape: list[Size]

    def typed(self) -> str:
        open_sizes = ", ".join(str(size) for size in self.shape if isinstance(size, Value))
        return f"{self.value.kind}{{{open_sizes}}}" if open_sizes else self.value.kind


def operand(code: Code, index: int, shape: Sequence[object], element: str) -> Tensor:
    """Returns %operandINDEX. Any size of the shape that is no integer is open."""
    value = Value(code, f"%operand{index}", tensor_kind(shape, element))

    def measure(axis: int) -> Value:
        return code.emit(f"tensor.dim {value}, {code.value(axis)} : {value.kind}", INDEX)

    return Tensor(value, [size if isinstance(size, int) else measure(axis) for axis, size in enumerate(shape)])


class Body:
    """Hands out a dispatch's constants and bindings in order. A constant that is known when compiling is a plain number."""

    def __init__(self, constants: Sequence[Size | float], inputs: Sequence[str], results: Sequence[str]) -> None:
        self.code = Code()
        # One binding that is not indirect would make a module of fixed shapes record all its commands again at each call.
        bindings = ['#hal.pipeline.binding<storage_buffer, "ReadOnly|Indirect">'] * len(inputs)
        bindings += ["#hal.pipeline.binding<storage_buffer, Indirect>"] * len(results)
        fields = f"constants = {len(constants)}, bindings = [{', '.join(bindings)}], flags = Indirect"
        self.layout = f"layout(#hal.pipeline.layout<{fields}>)"
        self._constants = iter(enumerate(constants))
        self._elements = iter(enumerate([*inputs, *results]))

    def size(self) -> Size:
        ordinal, constant = next(self._constants)
        if not isinstance(constant, Value):
            return int(constant)
        word = self.code.emit(f"hal.interface.constant.load {self.layout} ordinal({ordinal}) : i32", "i32")
        return word.convert("arith.index_castui", INDEX)

    def number(self) -> float:
        _, constant = next(self._constants)
        assert not isinstance(constant, Value)
        return constant

    def fixed(self) -> int:
        return int(self.number())

    def binding(self, *shape: Size) -> Memory:
        ordinal, element = next(self._elements)
        kind, count = f"memref<?x{element}>", self.code.value(product(shape))
        return Memory(self.code.emit(f"hal.interface.binding.subspan {self.layout} binding({ordinal}) : {kind}{{{count}}}", kind))

    def workgroup(self, axis: int) -> Value:
        return self.code.emit(f"hal.interface.workgroup.id[{axis}] : index", INDEX)


@dataclass
class Offer:
    kernel: str
    # These tell one export from another, for people.
    label: list[object]
    body: Callable[[Body], None]
    grid: tuple[Size, Size]
    constants: list[Size | float]
    operands: list[Tensor]
    # The shape of each result.
    shapes: list[list[Size]]
    # The type of each result's elements. They are floats if it is empty.
    elements: tuple[str, ...] = ()

    def results(self) -> list[tuple[list[Size], str]]:
        return list(zip(self.shapes, self.elements or [FLOAT] * len(self.shapes), strict=True))


def dispatch(code: Code, offer: Offer, place: str) -> str:
    """Defines the results as %result, and returns the executable that this needs. Errors name the place."""
    name, executable = _executable(offer)
    words = [_word(code, constant, place) for constant in offer.constants]
    grid = ", ".join(str(code.value(size)) for size in offer.grid)
    names = ", ".join(map(str, [*words, *(tensor.value for tensor in offer.operands)]))
    kinds = ", ".join([*("i32" for _ in words), *(tensor.typed() for tensor in offer.operands)])
    results = [Tensor(Value(code, "%result", tensor_kind(shape, element)), shape).typed() for shape, element in offer.results()]
    call = f"@{name}::@{name}[{grid}]({names}) : ({kinds}) -> ({', '.join(results)})"
    code.lines.append(f"%result:{len(results)} = flow.dispatch {call} loc({string(place)})")
    return executable


def _word(code: Code, constant: Size | float, place: str) -> Value:
    if isinstance(constant, Value):
        code.require(constant, "ule", LARGEST, f"a size at {place} passes {LARGEST}; pass less in one call", can_wait=True)
        return constant.apply("arith.minui", LARGEST).convert("arith.index_castui", "i32")
    if isinstance(constant, float):
        return code.value(float_bits(constant), "i32")
    if constant > LARGEST:
        raise OverflowError(f"a size at {place} passes {LARGEST}")
    return code.value(constant, "i32")


def _executable(offer: Offer) -> tuple[str, str]:
    """Equal bodies get equal names."""
    inputs = [element_of(tensor.value.kind) for tensor in offer.operands]
    body = Body(offer.constants, inputs, [element for _, element in offer.results()])
    offer.body(body)
    digest = hashlib.sha256(f"{body.layout}{body.code}".encode()).hexdigest()[:6]
    name = f"offer_{offer.kernel}__{'_'.join(map(_spell, [*filter(None, offer.label), digest]))}"
    return (
        name,
        f"""
        hal.executable.source private @{name} {{
          hal.executable.export public @{name} ordinal(0) {body.layout}
          count(%device: !hal.device, %x: index, %y: index) -> (index, index, index) {{
            %one = arith.constant 1 : index
            hal.return %x, %y, %one : index, index, index
          }}
          builtin.module {{
            func.func @{name}() {{
              {body.code}
              return
            }}
          }}
        }}""",
    )


def _spell(part: object) -> str:
    """As in the compiler's own names, D is an open size."""
    if isinstance(part, list):
        return "x".join(map(_spell, part))
    return "D" if isinstance(part, Value) else str(part)
