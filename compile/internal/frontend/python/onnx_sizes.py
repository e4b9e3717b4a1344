"""Follows sizes through a graph as expressions of the inputs' dimensions, and folds what is constant.

ONNX's inference gives up at a reshape to -1 or a slice to a computed end. The compiler then treats a known size as open,
which is slow, and takes an open size of 1 for one that cannot be broadcast, which is wrong.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import sympy
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from contract import Extent
from onnx_graph import SMALL, Array, Graph, attribute, extents, is_standard, names_read, subgraphs

# A size is a sympy expression, which may be a plain number.
Size = Any
Shape = list[Size]

BROADCASTING = ("Add", "Sub", "Mul", "Div", "Pow", "Where", "And", "Or", "Min", "Max", "Equal", "Less", "Greater")
# Their results differ from run to run, or are what the compiler's own patterns look for.
NEVER_FOLDED = ("DequantizeLinear", "Dropout", "Bernoulli", "Multinomial")
# Slices write "to the end" as a number at least this large.
ENDLESS = 2**31 - 1


class Sizes:
    """Runs once over the graph, and leaves the types in it."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.expressions: dict[str, Size] = {}
        # The elements of small integer tensors that are computed from shapes.
        self.values: dict[str, Array] = {}
        # Each pair is a size and the most that it can be in a call that succeeds.
        self.limits: list[tuple[Size, int]] = []
        # The one size that a named dimension can have, since weights are multiplied along it.
        self.required: dict[str, int] = {}
        graph.types = {value.name: value for value in graph.model.graph.input}
        self.declared = {value.name: value for value in [*graph.model.graph.value_info, *graph.model.graph.output]}
        graph.nodes = [node for node in graph.nodes if not self._fold(node)]
        graph.store_types()
        graph.prune()

    def shape(self, name: str) -> Shape | None:
        shape = self.graph.shape(name)
        return None if shape is None else [self._size(extent) for extent in shape]

    def value(self, name: str) -> Array | None:
        constant = self.graph.constants.get(name)
        if constant is not None and constant.size <= SMALL and constant.dtype.kind in "ib":
            return _sizes(constant.astype(np.int64))
        return self.values.get(name)

    def _size(self, extent: Extent) -> Size:
        if isinstance(extent, int):
            return sympy.Integer(extent)
        name = extent or self.graph.fresh("size")
        return self.expressions.setdefault(name, sympy.Symbol(name, integer=True, nonnegative=True))

    def _extent(self, size: Size) -> Extent:
        if size.is_Integer:
            return int(size)
        name = size.name if size.is_Symbol else sympy.srepr(size)
        self.expressions[name] = size
        return str(name)

    def _fold(self, node: onnx.NodeProto) -> bool:
        """Works out a node's results, and reports whether they have become constants."""
        self._infer(node)
        if not is_standard(node) or not node.output:
            return False
        self._note_required(node)
        if self._evaluate(node):
            return True
        result = node.output[0]
        dtype = self.graph.dtype(result)
        value = self._value_of(node) if dtype is not None and dtype.kind in "ib" else None
        if value is None:
            return False
        if not all(size.is_Integer for size in value.flat):
            self.values[result] = value
            return False
        self.graph.constants[result] = value.astype(np.int64).astype(dtype)
        return True

    def _note_required(self, node: onnx.NodeProto) -> None:
        if node.op_type not in ("Conv", "MatMul") or node.input[1] not in self.graph.constants:
            return
        shape, weights = self.graph.shape(node.input[0]), self.graph.constants[node.input[1]]
        if not shape or weights.ndim < 2:
            return
        if node.op_type == "Conv":
            extent, size = shape[1], weights.shape[1] * attribute(node, "group", 1)
        else:
            extent, size = shape[-1], weights.shape[-2]
        if isinstance(extent, str):
            self.required[extent] = size

    def _infer(self, node: onnx.NodeProto) -> None:
        inferred = self._infer_with_onnx(node)
        for name in filter(None, node.output):
            kind = inferred.get(name, onnx.TypeProto())
            value = _most_known(helper.make_value_info(name, kind), self.declared.get(name))
            if value.type.HasField("tensor_type"):
                self.graph.types[name] = value
                shape = self._shape_of(node) if is_standard(node) and name == node.output[0] else None
                shape = self.shape(name) if shape is None else shape
                known = None if shape is None else [self._extent(size) for size in shape]
                value = helper.make_tensor_value_info(name, value.type.tensor_type.elem_type, known)
            if value.type.WhichOneof("value"):
                self.graph.types[name] = value

    def _infer_with_onnx(self, node: onnx.NodeProto) -> dict[str, onnx.TypeProto]:
        graph = self.graph
        constants = {name: graph.constants[name] for name in names_read(node) if name in graph.constants}
        types = {name: graph.types[name].type for name in names_read(node) if name in graph.types}
        for name, array in constants.items():
            types[name] = helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        data = {name: numpy_helper.from_array(array, name) for name, array in constants.items() if array.size <= SMALL}
        opsets = list(graph.model.opset_import)
        try:
            version = next(entry.version for entry in opsets if entry.domain == node.domain)
            schema = onnx.defs.get_schema(node.op_type, version, node.domain)
            return onnx.shape_inference.infer_node_outputs(schema, node, types, data, opset_imports=opsets)
        except Exception:  # An operator that ONNX does not know, or an operand with no type. The compiler has the last word.
            return {}

    def _evaluate(self, node: onnx.NodeProto) -> bool:
        """Folds a node whose operands are constants, unless its results would take much more room than they do."""
        graph = self.graph
        if node.op_type in NEVER_FOLDED or node.op_type.startswith("Random") or any(subgraphs(node)):
            return False
        if not all(name in graph.constants for name in names_read(node)):
            return False
        operands = {name: graph.constants[name] for name in names_read(node)}
        shapes = [self.shape(name) for name in node.output]
        if any(shape is None or not all(size.is_Integer for size in shape) for shape in shapes):
            return False
        if sum(sympy.prod(shape) for shape in shapes) > SMALL + sum(array.size for array in operands.values()):
            return False
        try:
            with np.errstate(all="ignore"):
                results = ReferenceEvaluator(_alone(node), opsets={"": graph.opset}).run(None, operands)
        except Exception:  # The compiler may still know the operator.
            return False
        arrays = [np.asarray(result) for result in results]
        if [(a.dtype, list(a.shape)) for a in arrays] != [(graph.dtype(name), graph.shape(name)) for name in node.output]:
            return False
        graph.constants.update(zip(node.output, arrays, strict=True))
        return True

    def _value_of(self, node: onnx.NodeProto) -> Array | None:
        if node.op_type == "Shape":
            shape = self.shape(node.input[0])
            return None if shape is None else _sizes(shape[attribute(node, "start") : attribute(node, "end")])
        rule = VALUE_RULES.get(node.op_type)
        operands = [self.value(name) for name in node.input]
        if rule is None or any(operand is None for operand in operands):
            return None
        try:
            return _sizes(rule(node, *operands))
        except (TypeError, ValueError, IndexError):  # It needs a number where there is an expression.
            return None

    def _shape_of(self, node: onnx.NodeProto) -> Shape | None:
        """Returns the shape of a node's first result, where more is known than ONNX knows."""
        shapes = [self.shape(name) for name in node.input]
        values = [self.value(name) for name in node.input]
        match node.op_type, shapes, values:
            case "Reshape", [list(shape), _], [_, np.ndarray() as target]:
                return _reshape(shape, list(target), bool(attribute(node, "allowzero")))
            case "Expand", [list(shape), _], [_, np.ndarray() as target]:
                return self._broadcast([shape, list(target)])
            case "ConstantOfShape", _, [np.ndarray() as target]:
                return list(target)
            case "Range", _, [np.ndarray() as start, np.ndarray() as end, np.ndarray() as step] if step.item() == 1:
                return [sympy.Max(end.item() - start.item(), 0)]
            case "Slice", [list(shape), *_], _:
                return self._slice(node, shape)
            case "Flatten", [list(shape)], _:
                axis = attribute(node, "axis", 1)
                return [sympy.prod(shape[:axis], sympy.S.One), sympy.prod(shape[axis:], sympy.S.One)]
            case "Concat", [list(shape), *_], _ if all(other is not None and len(other) == len(shape) for other in shapes):
                axis = attribute(node, "axis") % len(shape)
                columns = list(zip(*shapes, strict=True))
                return [
                    sum(sizes) if i == axis else min(sizes, key=lambda s: not s.is_Integer) for i, sizes in enumerate(columns)
                ]
            case operator, _, _ if operator in BROADCASTING and None not in shapes:
                return self._broadcast([shape for shape in shapes if shape is not None])
        return None

    def _broadcast(self, shapes: list[Shape]) -> Shape:
        result = []
        for axis in range(-max(map(len, shapes)), 0):
            sizes = {shape[axis] for shape in shapes if len(shape) >= -axis} - {sympy.S.One}
            for clipped in [size for size in sizes if isinstance(size, sympy.Min) and len(size.args) == 2]:
                limit, whole = sorted(clipped.args, key=lambda size: not size.is_Integer)
                if limit.is_Integer and limit > 1 and whole in sizes:  # A slice of a table meets the size that it was cut to.
                    self.limits.append((whole, int(limit)))
                    sizes.remove(clipped)
            numbers = [size for size in sizes if size.is_Integer]
            result.append(numbers[0] if numbers else self._size(None) if len(sizes) > 1 else next(iter(sizes), sympy.S.One))
        return result

    def _slice(self, node: onnx.NodeProto, shape: Shape) -> Shape | None:
        starts, ends, axes, steps = [*node.input[1:], "", "", "", ""][:4]
        count = self.graph.shape(starts)
        if axes in self.graph.constants:
            cut = self.graph.constants[axes].tolist()
        elif not axes and count and isinstance(count[0], int):
            cut = list(range(count[0]))
        else:
            return None
        known = self.shape(node.output[0])
        result = list(shape)
        first, last, step = self.value(starts), self.value(ends), self.value(steps) if steps else np.ones(len(cut), int)
        for i, axis in enumerate(cut):
            length = None
            if first is not None and last is not None and step is not None and step[i] == 1:
                length = _slice_length(shape[axis], first[i], last[i])
            if length is None:
                length = known[axis] if known else self._size(None)
            result[axis] = length
        return result


def _sizes(values: Any) -> Array:
    array = np.asarray(values, object)
    return np.array([sympy.sympify(value) for value in array.flat], object).reshape(array.shape)


def _numbers(sizes: Array) -> tuple[int, ...]:
    return tuple(int(size) for size in sizes.flat)


def _equal(a: Size, b: Size) -> int:
    return int(bool(sympy.Eq(a, b)))  # It raises TypeError if that depends on the call.


def _divide(a: Size, b: Size) -> Size:
    if not (a.is_nonnegative and b.is_positive):
        raise ValueError("integer division rounds towards zero")
    return sympy.floor(a / b)


def _cast(node: onnx.NodeProto, x: Array) -> Array:
    if attribute(node, "to") not in (onnx.TensorProto.INT32, onnx.TensorProto.INT64):
        raise ValueError("the type may not hold a size")
    return x


def _slice_vector(_: onnx.NodeProto, x: Array, start: Array, end: Array, axes: Any = None, step: Any = None) -> Array:
    if x.ndim != 1 or (step is not None and step.item() != 1):
        raise ValueError("not a plain slice of a shape")
    return x[int(start.item()) : int(end.item())]


VALUE_RULES: dict[str, Callable[..., Any]] = {
    "Identity": lambda _, x: x,
    "Cast": _cast,
    "Gather": lambda node, x, at: np.take(x, at.astype(np.int64), attribute(node, "axis", 0)),
    "Concat": lambda node, *parts: np.concatenate(parts, attribute(node, "axis")),
    "Unsqueeze": lambda _, x, axes: np.expand_dims(x, _numbers(axes)),
    "Squeeze": lambda _, x, axes=None: np.squeeze(x, None if axes is None else _numbers(axes)),
    "Reshape": lambda _, x, shape: x.reshape(_numbers(shape)),
    "Slice": _slice_vector,
    "Add": lambda _, a, b: a + b,
    "Sub": lambda _, a, b: a - b,
    "Mul": lambda _, a, b: a * b,
    "Div": lambda _, a, b: np.frompyfunc(_divide, 2, 1)(a, b),
    "Equal": lambda _, a, b: np.frompyfunc(_equal, 2, 1)(a, b),
    "Where": lambda _, mask, a, b: np.where(mask.astype(np.int64), a, b),
}


def _reshape(shape: Shape, target: Shape, allow_zero: bool) -> Shape | None:
    if not all(size == -1 or size.is_nonnegative for size in target) or (0 in target[len(shape) :] and not allow_zero):
        return None
    target = [shape[i] if size == 0 and not allow_zero else size for i, size in enumerate(target)]
    rest = sympy.prod((size for size in target if size != -1), sympy.S.One)
    if rest == 0 and -1 in target:
        return None
    return [sympy.floor(sympy.prod(shape, sympy.S.One) / rest) if size == -1 else size for size in target]


def _slice_length(size: Size, start: Size, end: Size) -> Size | None:
    def position(index: Size) -> Size | None:
        if index.is_Integer and index >= ENDLESS:
            return size
        if index.is_nonnegative:
            return sympy.Min(index, size)
        return sympy.Max(size + index, 0) if index.is_negative else None

    first, last = position(start), position(end)
    return None if first is None or last is None else last if first == 0 else sympy.Max(last - first, 0)


def _most_known(inferred: onnx.ValueInfoProto, declared: onnx.ValueInfoProto | None) -> onnx.ValueInfoProto:
    """Takes from the model's own declaration the rank and the numbers that inference leaves open. Its names are not trusted."""
    if declared is None or not declared.type.HasField("tensor_type"):
        return inferred if declared is None or inferred.type.WhichOneof("value") else declared
    ours, theirs = extents(inferred), extents(declared)
    if theirs is not None and (ours is None or len(ours) == len(theirs)):
        numbers = [extent if isinstance(extent, int) and extent >= 0 else None for extent in theirs]
        ours = [number if own is None else own for own, number in zip(ours or [None] * len(theirs), numbers, strict=True)]
    kind = inferred.type.tensor_type.elem_type or declared.type.tensor_type.elem_type
    return helper.make_tensor_value_info(inferred.name, kind, ours)


def _alone(node: onnx.NodeProto) -> onnx.GraphProto:
    inputs = [helper.make_empty_tensor_value_info(name) for name in names_read(node)]
    return helper.make_graph([node], "node", inputs, [helper.make_empty_tensor_value_info(name) for name in node.output])
