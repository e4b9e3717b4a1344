"""Writes MLIR from Python expressions. Arithmetic on plain integers is done at once."""

import math
import re
import struct
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

INDEX = "index"
FLOAT = "f32"
# Marks a check that is to be moved to the end of its function.
CAN_WAIT = "ireerun.can_wait"


def string(text: str) -> str:
    return '"' + "".join(f"\\{byte:02X}" for byte in text.encode()) + '"'


def float_bits(number: float) -> int:
    return int(struct.unpack("<I", struct.pack("<f", number))[0])


def vector(lanes: int, element: str = FLOAT) -> str:
    return f"vector<{lanes}x{element}>"


def tensor_kind(shape: Sequence[object], element: str) -> str:
    """Any size that is no integer is open."""
    return f"tensor<{'x'.join([*(str(size) if isinstance(size, int) else '?' for size in shape), element])}>"


def element_of(kind: str) -> str:
    return re.split("[<x]", kind.removesuffix(">"))[-1] if "<" in kind else kind


@dataclass(frozen=True, eq=False)
class Value:
    """A number beside a value takes its type, and a scalar beside a vector is broadcast. // and % are unsigned."""

    code: "Code"
    name: str
    kind: str

    def __str__(self) -> str:
        return self.name

    def apply(self, operation: str, *others: "Operand") -> "Value":
        operands = [self, *others]
        kind = next((o.kind for o in operands if isinstance(o, Value) and o.kind.startswith("vector")), self.kind)
        names = [self.code.value(operand, kind).name for operand in operands]
        return self.code.emit(f"{operation} {', '.join(names)} : {kind}", kind)

    def convert(self, operation: str, kind: str) -> "Value":
        return self.code.emit(f"{operation} {self} : {self.kind} to {kind}", kind)

    def compare(self, predicate: str, other: "Operand") -> "Value":
        result = self.kind.removesuffix(f"{element_of(self.kind)}>") + "i1>" if "<" in self.kind else "i1"
        operands = f"{self}, {self.code.value(other, self.kind)}"
        return self.code.emit(f"arith.cmp{self._family()} {predicate}, {operands} : {self.kind}", result)

    def choose(self, yes: "Value", no: "Operand") -> "Value":
        return self.code.emit(f"arith.select {self}, {yes}, {self.code.value(no, yes.kind)} : {self.kind}, {yes.kind}", yes.kind)

    def reduce(self, how: str) -> "Value":
        return self.code.emit(f"vector.reduction <{how}>, {self} fastmath<reassoc> : {self.kind} into {FLOAT}", FLOAT)

    def _family(self) -> str:
        return "f" if element_of(self.kind) == FLOAT else "i"

    def __add__(self, other: "Operand") -> "Value":
        return self.apply(f"arith.add{self._family()}", other)

    def __sub__(self, other: "Operand") -> "Value":
        return self.apply(f"arith.sub{self._family()}", other)

    def __mul__(self, other: "Operand") -> "Value":
        return self.apply(f"arith.mul{self._family()}", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> "Value":
        return self.code.value(other, self.kind) - self

    def __truediv__(self, other: "Operand") -> "Value":
        return self.apply("arith.divf", other)

    def __floordiv__(self, other: "Size") -> "Value":
        return self.apply("arith.divui", other)

    def __mod__(self, other: "Size") -> "Value":
        return self.apply("arith.remui", other)

    def __and__(self, other: "Value") -> "Value":
        return self.apply("arith.andi", other)


Operand = Value | float
Size = Value | int


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


def divide_up(size: Size, unit: int) -> Size:
    return (size + (unit - 1)) // unit


class Code:
    def __init__(self) -> None:
        self.lines: list[str] = []

    def __str__(self) -> str:
        return "\n".join(self.lines)

    def emit(self, operation: str, kind: str) -> Value:
        result = Value(self, f"%v{len(self.lines)}", kind)
        self.lines.append(f"{result} = {operation}")
        return result

    def value(self, operand: Operand, kind: str = INDEX) -> Value:
        if isinstance(operand, Value):
            return operand if operand.kind == kind else operand.convert("vector.broadcast", kind)
        text = f"0x{float_bits(operand):08X}" if element_of(kind) == FLOAT else str(int(operand))
        return self.emit(f"arith.constant {f'dense<{text}>' if '<' in kind else text} : {kind}", kind)

    def loop(self, count: Size, body: Callable[..., Sequence[Value] | None], *initial: Value) -> list[Value]:
        """The body takes the index and the values so far, and returns their successors."""
        start, end, step = self.value(0), self.value(count), self.value(1)
        name = f"%v{len(self.lines)}"
        index = Value(self, f"{name}_index", INDEX)
        carried = [Value(self, f"{name}_{i}", value.kind) for i, value in enumerate(initial)]
        kinds = ", ".join(value.kind for value in initial)
        header = f"scf.for {index} = {start} to {end} step {step}"
        if initial:
            pairs = ", ".join(f"{inner} = {first}" for inner, first in zip(carried, initial, strict=True))
            header = f"{name}:{len(initial)} = {header} iter_args({pairs}) -> ({kinds})"
        self.lines.append(header + " {")
        results = body(index, *carried)
        if results:
            self.lines.append(f"scf.yield {', '.join(map(str, results))} : {kinds}")
        self.lines.append("}")
        return [Value(self, f"{name}#{i}", value.kind) for i, value in enumerate(initial)]

    def when(self, condition: Value, body: Callable[[], None]) -> None:
        self.lines.append(f"scf.if {condition} {{")
        body()
        self.lines.append("}")

    def require(self, size: Size, predicate: str, other: Size, message: str, can_wait: bool = False) -> None:
        """Fails the call unless two sizes compare so. Each check that cannot wait cuts the call's work into two submissions."""
        mark = f"{{{CAN_WAIT}}}" if can_wait else ""
        self.lines.append(f"cf.assert {self.value(size).compare(predicate, other)}, {string(message)} {mark}")

    def local(self, *shape: int) -> "Memory":
        kind = f"memref<{math.prod(shape)}x{FLOAT}>"
        return Memory(self.emit(f"memref.alloca() : {kind}", kind))


@dataclass(frozen=True)
class Memory:
    """A memref of one dimension. With a count, a vector's further lanes are left out, and load as 0."""

    buffer: Value

    def __getitem__(self, index: Size) -> Value:
        buffer = self.buffer
        return buffer.code.emit(f"memref.load {self._at(index)} : {buffer.kind}", element_of(buffer.kind))

    def __setitem__(self, index: Size, value: Value) -> None:
        self.buffer.code.lines.append(f"memref.store {value}, {self._at(index)} : {self.buffer.kind}")

    def load(self, index: Size, lanes: int, count: Size | None = None) -> Value:
        code, kind = self.buffer.code, vector(lanes, element_of(self.buffer.kind))
        if count is None:
            return code.emit(f"vector.load {self._at(index)} : {self.buffer.kind}, {kind}", kind)
        mask = self._mask(lanes, count)
        operands = f"{self._at(index)}, {mask}, {code.value(0, kind)}"
        return code.emit(f"vector.maskedload {operands} : {self.buffer.kind}, {mask.kind}, {kind} into {kind}", kind)

    def store(self, index: Size, value: Value, count: Size | None = None) -> None:
        if count is None:
            line = f"vector.store {value}, {self._at(index)} : {self.buffer.kind}, {value.kind}"
        else:
            mask = self._mask(int(value.kind.removeprefix("vector<").partition("x")[0]), count)
            line = f"vector.maskedstore {self._at(index)}, {mask}, {value} : {self.buffer.kind}, {mask.kind}, {value.kind}"
        self.buffer.code.lines.append(line)

    def _at(self, index: Size) -> str:
        return f"{self.buffer}[{self.buffer.code.value(index)}]"

    def _mask(self, lanes: int, count: Size) -> Value:
        code, kind = self.buffer.code, vector(lanes, "i1")
        return code.emit(f"vector.create_mask {code.value(count)} : {kind}", kind)
