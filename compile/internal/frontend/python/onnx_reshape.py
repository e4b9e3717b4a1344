"""Spells out each Reshape that has open sizes.

The compiler sees only that a size is open, and guesses which axes a reshape leaves alone. For [batch, length, 4, 8] to
[-1, 32] it takes the length to be 1, and the results are then wrong with no error.
"""

import functools
from collections.abc import Sequence

import sympy

import axis_groups
import mlir_code
import onnx_mlir
from onnx_arithmetic import Quotient, Shape, Size
from onnx_builder import Builder, rewrite
from onnx_graph import DOMAIN, Array, attribute
from onnx_sizes import Place, Sizes

ARITHMETIC = {
    sympy.Add: "addi",
    sympy.Mul: "muli",
    sympy.Min: "minsi",
    sympy.Max: "maxsi",
    sympy.floor: "floordivsi",
    Quotient: "divsi",
}


def spell_out(sizes: Sizes) -> None:
    rewrite(sizes.graph, _Reshaper(sizes).convert)


class _Reshaper:
    def __init__(self, sizes: Sizes) -> None:
        self.sizes = sizes
        self.graph = sizes.graph
        # Where each open size can first be measured.
        self.places: dict[Size, Place] = {}
        for value in self.graph.model.graph.input:
            self._note(value.name)

    def _note(self, name: str) -> None:
        if str(self.graph.dtype(name)) in onnx_mlir.ELEMENTS:
            for axis, size in enumerate(self.sizes.shape(name) or []):
                self.places.setdefault(size, (name, axis))

    def convert(self, b: Builder) -> None:
        for name in b.node.input:
            self._note(name)
        if b.node.op_type != "Reshape" or str(self.graph.dtype(b.node.input[0])) not in onnx_mlir.ELEMENTS:
            return
        old, new = self.sizes.shape(b.node.input[0]), self.sizes.shape(b.node.output[0])
        if not old or not new or 0 in old + new or all(size.is_Integer for size in old + new):
            return
        if self.graph.shape(b.node.input[1]) == [len(new)]:
            _Code(b, old, new, self.places, self.sizes.value(b.node.input[1])).write()


class _Code:
    """Merges each group of axes into one, and splits that again."""

    def __init__(self, b: Builder, old: Shape, new: Shape, places: dict[Size, Place], target: Array | None) -> None:
        self.b = b
        self.old = old
        self.new = new
        self.places = places
        self.target = target
        self.operands = [b.node.input[0]]
        self.lines: list[str] = []

    def write(self) -> None:
        graph, node = self.b.graph, self.b.node
        sources, runs = zip(*axis_groups.between(self.old, self.new), strict=True)
        operand, result = (onnx_mlir.type_of(graph, name) for name in (node.input[0], node.output[0]))
        before, after = self._merged(self.old, sources), self._merged(self.new, runs)
        merged = self._emit(f"tensor.collapse_shape %operand0 {[list(run) for run in sources]} : {operand} into {before}")
        sizes: list[str] = []
        for index, (source, run) in enumerate(zip(sources, runs, strict=True)):
            whole = self._emit(f"tensor.dim {merged}, {self._number(index)} : {before}")
            parts = self._split(whole, run)
            if axis_groups.count(self.old, source) != axis_groups.count(self.new, run) or len(self._unknown(run)) > 1:
                fits = self._emit(f"arith.cmpi eq, {self._apply(sympy.Mul, parts)}, {whole} : index")
                message = f"the Reshape node {node.name} cannot turn the sizes {self.old} into {self.new}"
                self.lines.append(f"cf.assert {fits}, {mlir_code.string(message)}")
            sizes += parts
        shape = ", ".join(str(size) if size.is_Integer else name for size, name in zip(self.new, sizes, strict=True))
        cast = self._emit(f"tensor.cast {merged} : {before} to {after}")
        split = [list(run) for run in runs]
        self.lines.append(f"%result = tensor.expand_shape {cast} {split} output_shape [{shape}] : {after} into {result}")
        self.b.op("regroup", *self.operands, domain=DOMAIN)
        self.b.nodes[-1].output[:] = node.output
        onnx_mlir.attach(graph, self.b.nodes[-1], "\n".join(self.lines))

    def _merged(self, shape: Shape, runs: Sequence[range]) -> str:
        counts = [int(axis_groups.count(shape, run)) if all(shape[axis].is_Integer for axis in run) else None for run in runs]
        return onnx_mlir.tensor_type(counts, self.b.graph.dtype(self.operands[0]))

    def _unknown(self, run: range) -> list[int]:
        return [axis for axis in run if not self._is_known(self.new[axis])]

    def _split(self, whole: str, run: range) -> list[str]:
        """Returns the sizes of a run of the result's axes. As in ONNX, -1 stands for what the others leave."""
        unknown = self._unknown(run)
        if not unknown:
            return [self._known(self.new[axis]) for axis in run]
        parts = {axis: self._known(self.new[axis]) for axis in run if axis not in unknown}
        parts |= {axis: self._requested(axis) if len(unknown) > 1 else self._number(-1) for axis in unknown}
        one = self._number(1)
        others = self._apply(sympy.Mul, [self._apply(sympy.Max, [part, one]) for part in parts.values()])
        rest = self._emit(f"arith.divui {whole}, {others} : index")
        for axis in unknown:
            parts[axis] = self._replace(parts[axis], -1, rest)
        return [parts[axis] for axis in run]

    def _is_known(self, size: Size) -> bool:
        if size.is_Integer or size in self.places:
            return True
        if size.func == sympy.floor:
            return all(map(self._is_known, size.args[0].as_numer_denom()))
        return size.func in ARITHMETIC and all(map(self._is_known, size.args))

    def _known(self, size: Size) -> str:
        if size.is_Integer:
            return self._number(size)
        if size in self.places:
            return self._measure(*self.places[size])
        operands = list(map(self._known, size.args[0].as_numer_denom() if size.func == sympy.floor else size.args))
        if size.func in (sympy.floor, Quotient):  # The divisor is a size, and is 0 for an empty tensor.
            operands[1] = self._apply(sympy.Max, [operands[1], self._number(1)])
        return self._apply(size.func, operands)

    def _requested(self, axis: int) -> str:
        """Returns an element of the node's own target. To read it from the tensor is to wait for the device."""
        node = self.b.node
        if self.target is not None and self._is_known(self.target[axis]):
            size = self._known(self.target[axis])
        else:
            target = f"{self._operand(node.input[1])}[{self._number(axis)}]"
            element = self._emit(f"tensor.extract {target} : tensor<{len(self.new)}xi64>")
            size = self._emit(f"arith.index_cast {element} : i64 to index")
        if attribute(node, "allowzero") or axis >= len(self.old):
            return size
        return self._replace(size, 0, self._measure(node.input[0], axis))

    def _measure(self, name: str, axis: int) -> str:
        return self._emit(f"tensor.dim {self._operand(name)}, {self._number(axis)} : {onnx_mlir.type_of(self.b.graph, name)}")

    def _replace(self, size: str, placeholder: int, meaning: str) -> str:
        is_placeholder = self._emit(f"arith.cmpi eq, {size}, {self._number(placeholder)} : index")
        return self._emit(f"arith.select {is_placeholder}, {meaning}, {size} : index")

    def _apply(self, function: object, sizes: list[str]) -> str:
        return functools.reduce(lambda a, b: self._emit(f"arith.{ARITHMETIC[function]} {a}, {b} : index"), sizes)

    def _number(self, number: int) -> str:
        return self._emit(f"arith.constant {number} : index")

    def _operand(self, name: str) -> str:
        if name not in self.operands:
            self.operands.append(name)
        return f"%operand{self.operands.index(name)}"

    def _emit(self, operation: str) -> str:
        result = f"%v{len(self.lines)}"
        self.lines.append(f"{result} = {operation}")
        return result
