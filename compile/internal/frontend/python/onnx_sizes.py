"""Follows sizes through a graph as expressions of the inputs' dimensions, and folds what is constant.

ONNX's inference gives up at a reshape to -1 or a slice to a computed end. The compiler then treats a known size as open,
which is slow, and takes an open size of 1 for one that cannot be broadcast, which is wrong.
"""

from collections.abc import Callable

import numpy as np
import onnx
import sympy
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from contract import Extent
from onnx_arithmetic import VALUE_RULES, Shape, Size, as_sizes, slice_length, window_counts
from onnx_builder import Builder
from onnx_graph import SMALL, Array, Graph, attribute, extents, is_standard, names_read, subgraphs

# A tensor and one of its axes.
Place = tuple[str, int]

BROADCASTING = (
    *("Add", "Sub", "Mul", "Div", "Mod", "Pow", "Min", "Max", "Sum", "Mean", "PRelu", "Where"),
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "And", "Or", "Xor"),
    *("BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor"),
)
# Their results differ from run to run, or are what the compiler's own patterns look for.
NEVER_FOLDED = ("DequantizeLinear", "Dropout", "Bernoulli", "Multinomial")
# A longer vector is not taken for a shape.
MOST_AXES = 8
# A size with a longer expression gets a symbol. A node that uses a size twice doubles its expression.
MOST_OPERATIONS = 48


class Sizes:
    """Leaves the types in the graph. Each node is first offered to `lower`, once its operands have theirs."""

    def __init__(self, graph: Graph, lower: Callable[[Builder], None]) -> None:
        self.graph = graph
        self.lower = lower
        self.expressions: dict[str, Size] = {}
        # The elements of small integer tensors that are computed from shapes.
        self.values: dict[str, Array] = {}
        # Each pair is a size and the most that it can be in a call that succeeds.
        self.limits: list[tuple[Size, int]] = []
        # The one size that a named dimension can have, since weights are multiplied along it.
        self.required: dict[str, int] = {}
        graph.types = {value.name: value for value in graph.model.graph.input}
        self.declared = {value.name: value for value in [*graph.model.graph.value_info, *graph.model.graph.output]}
        self.stand_ins: dict[Size, Size] = {}
        self.update()

    def update(self) -> None:
        """Gives a type to each tensor that has none yet."""
        kept = []
        pending = self.graph.nodes[::-1]
        while pending:
            builder = Builder(self.graph, pending.pop())
            if is_standard(builder.node):
                self.lower(builder)
            pending += builder.nodes[::-1]
            if not builder.nodes and not self._fold(builder.node):
                kept.append(builder.node)
        self.graph.nodes = kept
        self.graph.store_types()
        self.graph.prune()

    def shape(self, name: str) -> Shape | None:
        shape = self.graph.shape(name)
        return None if shape is None else [self._size(extent) for extent in shape]

    def value(self, name: str) -> Array | None:
        constant = self.graph.constants.get(name)
        if constant is not None and constant.size <= SMALL and constant.dtype.kind in "ib":
            return as_sizes(constant.astype(np.int64))
        shape = self.graph.shape(name)
        count = 1 if shape == [] else shape[0] if shape and len(shape) == 1 else None
        if (
            name not in self.values
            and isinstance(count, int)
            and count <= MOST_AXES
            and self.graph.dtype(name) in (np.int32, np.int64)
        ):
            # Unknown elements get symbols, so that a shape which is built from them keeps its known ones.
            symbols = [sympy.Symbol(self.graph.fresh("value"), integer=True) for _ in range(count)]
            self.values[name] = as_sizes(symbols if shape else symbols[0])
        return self.values.get(name)

    def _size(self, extent: Extent) -> Size:
        if isinstance(extent, int):
            return sympy.Integer(extent)
        name = extent or self.graph.fresh("size")
        return self.expressions.setdefault(name, sympy.Symbol(name, integer=True, nonnegative=True))

    def _length(self, size: Size) -> Size:
        """Gives a symbol to a size of which sympy cannot tell that it is not negative."""
        return size if size.is_nonnegative or size.is_Integer else self.stand_ins.setdefault(size, self._size(None))

    def _extent(self, size: Size) -> Extent:
        if size.is_Integer:
            return int(size)
        if sympy.count_ops(size) > MOST_OPERATIONS:
            size = self.stand_ins.setdefault(size, self._size(None))
        name = size.name if size.is_Symbol else sympy.srepr(size)
        self.expressions[name] = size
        return str(name)

    def _fold(self, node: onnx.NodeProto) -> bool:
        """Works out a node's results, and reports whether they have become constants."""
        if not all(name in self.graph.types for name in filter(None, node.output)):
            self._infer(node)
        if not is_standard(node) or not node.output:
            return False
        self._note_required(node)
        if self._evaluate(node):
            return True
        result = node.output[0]
        dtype = self.graph.dtype(result)
        value = self._value_of(node) if dtype is not None and dtype.kind in "ib" else None
        if value is None or list(value.shape) != self.graph.shape(result):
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
        if is_standard(node, "Loop"):
            self._rank_carried(node, inferred)
        for name in filter(None, node.output):
            kind = inferred.get(name, onnx.TypeProto())
            value = _most_known(helper.make_value_info(name, kind), self.declared.get(name))
            if value.type.HasField("tensor_type"):
                self.graph.types[name] = value
                ours = self._shape_of(node) if is_standard(node) and name == node.output[0] else None
                shape = _most_fixed(ours, self.shape(name))
                known = None if shape is None else [self._extent(size) for size in shape]
                value = helper.make_tensor_value_info(name, value.type.tensor_type.elem_type, known)
            if value.type.WhichOneof("value"):
                self.graph.types[name] = value

    def _rank_carried(self, loop: onnx.NodeProto, inferred: dict[str, onnx.TypeProto]) -> None:
        """ONNX drops the shapes of what a loop carries, and the importer takes a tensor with no shape for a scalar."""
        for first, last, result in zip(loop.input[2:], attribute(loop, "body").output[1:], loop.output, strict=False):
            before, after = self.graph.shape(first), extents(last)
            if before is not None and after is not None and len(before) == len(after):
                shape = [old if old == new else None for old, new in zip(before, after, strict=True)]
                inferred[result] = helper.make_tensor_type_proto(last.type.tensor_type.elem_type, shape)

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
            return None if shape is None else as_sizes(shape[attribute(node, "start") : attribute(node, "end")])
        if node.op_type == "Size":
            shape = self.shape(node.input[0])
            return None if shape is None else as_sizes(sympy.prod(shape))
        rule = VALUE_RULES.get(node.op_type)
        operands = [self.value(name) for name in node.input]
        if rule is None or any(operand is None for operand in operands):
            return None
        try:
            return as_sizes(rule(node, *operands))
        except (TypeError, ValueError, IndexError):  # It needs a number where there is an expression.
            return None

    def _shape_of(self, node: onnx.NodeProto) -> Shape | None:
        """Returns the shape of a node's first result, where more is known than ONNX knows."""
        shapes = [self.shape(name) for name in node.input]
        values = [self.value(name) for name in node.input]
        match node.op_type, shapes, values:
            case "Reshape", [list(shape), _], [_, np.ndarray() as target]:
                return self._reshape(shape, list(target), bool(attribute(node, "allowzero")))
            case "Expand", [list(shape), _], [_, np.ndarray() as target]:
                return self._expand(shape, list(map(self._length, target)))
            case "ConstantOfShape", _, [np.ndarray() as target]:
                return list(map(self._length, target))
            case "Range", _, [np.ndarray() as start, np.ndarray() as end, np.ndarray() as step] if step.item() == 1:
                return [sympy.Max(end.item() - start.item(), 0)]
            case "Slice", [list(shape), *_], _:
                return self._slice(node, shape)
            case "Tile", [list(shape), _], [_, np.ndarray() as repeats]:
                return [self._length(size * count) for size, count in zip(shape, repeats, strict=True)]
            case "Pad", [list(shape), *_], [_, np.ndarray() as pads, *_]:
                return self._pad(node, shape, pads)
            case "Resize", [list(shape), _, _, *_], _:
                return self._resize(node, shape)
            case "Conv", [list(shape), list(weights), *_], _:
                return [shape[0], weights[0], *map(self._length, window_counts(node, shape[2:], weights[2:]))]
            case "MaxPool" | "AveragePool", [list(shape)], _ if not attribute(node, "ceil_mode"):
                return [*shape[:2], *map(self._length, window_counts(node, shape[2:], attribute(node, "kernel_shape")))]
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
            # A call in which they differ fails, since onnx_guards compares them. So the plainest stands for all.
            result.append(min(sizes, key=lambda size: (not size.is_Integer, not size.is_Symbol, str(size)), default=sympy.S.One))
        return result

    def _expand(self, shape: Shape, target: Shape) -> Shape:
        """An open size in the target may be 1, so it says nothing of an axis that is not stretched."""
        shape = [sympy.S.One] * (len(target) - len(shape)) + shape
        target = [sympy.S.One] * (len(shape) - len(target)) + target
        return [new if old == 1 or (new.is_Integer and new != 1) else old for old, new in zip(shape, target, strict=True)]

    def _reshape(self, shape: Shape, target: Shape, allow_zero: bool) -> Shape | None:
        """An element that may be negative is as good as -1 if it is the only one."""
        if 0 in target[len(shape) :] and not allow_zero:
            return None
        target = [shape[i] if size == 0 and not allow_zero else size for i, size in enumerate(target)]
        known = [size for size in target if size.is_nonnegative]
        if len(known) != len(target) - 1 or 0 in known:
            return [size if size.is_nonnegative else self._size(None) for size in target]
        rest = sympy.floor(sympy.prod(shape, sympy.S.One) / sympy.prod(known, sympy.S.One))
        return [size if size.is_nonnegative else self._length(rest) for size in target]

    def _pad(self, node: onnx.NodeProto, shape: Shape, pads: Array) -> Shape | None:
        axes = self.graph.constants.get(node.input[3]) if any(node.input[3:]) else range(len(shape))
        if axes is None:
            return None
        result = list(shape)
        for i, axis in enumerate(axes):
            result[axis] = self._length(shape[axis] + pads[i] + pads[len(axes) + i])
        return result

    def _resize(self, node: onnx.NodeProto, shape: Shape) -> Shape | None:
        if attribute(node, "axes") or attribute(node, "keep_aspect_ratio_policy", b"stretch") != b"stretch":
            return None
        target = self.value(node.input[3]) if len(node.input) > 3 else None
        if target is not None and len(target) == len(shape):
            return list(map(self._length, target))
        scales = self.graph.constants.get(node.input[2], np.zeros(0))
        is_cropped = attribute(node, "coordinate_transformation_mode") == b"tf_crop_and_resize"
        if len(scales) != len(shape) or is_cropped or any(scales % 1):
            return None
        return [size * int(scale) for size, scale in zip(shape, scales, strict=True)]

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
                length = slice_length(shape[axis], first[i], last[i])
            if length is None:
                length = known[axis] if known else self._size(None)
            result[axis] = length
        return result


def _most_fixed(ours: Shape | None, theirs: Shape | None) -> Shape | None:
    if ours is None or theirs is None or len(ours) != len(theirs):
        return theirs if ours is None else ours
    return [other if other.is_Integer and not own.is_Integer else own for own, other in zip(ours, theirs, strict=True)]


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
