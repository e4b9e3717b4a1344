"""An ONNX model whose constants are held apart as arrays, so that ONNX's own passes never meet the 2 GiB limit of protobuf."""

import copy
import graphlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from contract import Extent, ModelError

Array = NDArray[Any]
# A constant with more elements is a weight, whose values no shape depends on.
SMALL = 1024
# The compiler lacks many older forms of operators, and the rules are written for this opset and later ones.
OPSET = 20
# The domain of our own operators, which are replaced once the graph is imported.
DOMAIN = "ireerun"


def attribute(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), default)


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for a in node.attribute:
        yield from [a.g] if a.HasField("g") else a.graphs


def all_nodes(nodes: Sequence[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def names_read(node: onnx.NodeProto) -> set[str]:
    """Returns the node's operands, with whatever its branches and loop bodies use."""
    return set(node.input).union(*map(names_borrowed, subgraphs(node))) - {""}


def names_borrowed(body: onnx.GraphProto) -> set[str]:
    read = {value.name for value in body.output}.union(*map(names_read, body.node))
    own = {value.name for value in [*body.input, *body.initializer]}.union(*(node.output for node in body.node))
    return read - own


def is_standard(node: onnx.NodeProto, *operators: str) -> bool:
    return not node.domain and (not operators or node.op_type in operators)


def extents(value: onnx.ValueInfoProto) -> list[Extent] | None:
    """Returns a tensor's shape, or None if its rank is not known."""
    if not value.type.tensor_type.HasField("shape"):
        return None
    return [d.dim_value if d.HasField("dim_value") else d.dim_param or None for d in value.type.tensor_type.shape.dim]


class Graph:
    """The model has no initializers: each constant is in `constants`. onnx_sizes fills in `types`."""

    def __init__(self, path: Path) -> None:
        self.folder = path.parent
        self.files: dict[str, int] = {}
        self.types: dict[str, onnx.ValueInfoProto] = {}
        self.model = _read(path)
        graph = self.model.graph
        if graph.sparse_initializer:
            raise ModelError("it has sparse initializers, which the compiler cannot import; save it with dense weights")
        self.constants = {tensor.name: self._array(tensor) for tensor in graph.initializer}
        del graph.initializer[:]
        _keep(graph.input, [value for value in graph.input if value.name not in self.constants])
        self.names = {name for node in all_nodes(graph.node) for name in [*node.input, *node.output]}
        self.names.update(self.constants, (value.name for value in graph.input))
        for node in all_nodes(self.nodes):  # This comes first, since setting the nodes copies them.
            for body in subgraphs(node):
                self._take_weights(body)
        self._take_constant_nodes()
        self.nodes = _in_order(self.nodes)
        for tensor in _inner_tensors(self.model):
            self._load(tensor)

    def _take_weights(self, body: onnx.GraphProto) -> None:
        """Has a branch or a loop's body borrow its large initializers, which would be copied with it in every pass."""
        nested = [graph for node in all_nodes(body.node) for graph in subgraphs(node)]
        # Only operands are renamed, so a name with any other use stays.
        fixed = {value.name for graph in [body, *nested] for value in [*graph.input, *graph.output]}
        fixed.update(tensor.name for graph in nested for tensor in graph.initializer)
        renamed = {}
        for index, tensor in reversed(list(enumerate(body.initializer))):
            if math.prod(tensor.dims) > SMALL and tensor.name not in fixed:
                renamed[tensor.name] = self.fresh(tensor.name)  # Another branch may use the same name.
                self.constants[renamed[tensor.name]] = self._array(tensor)
                del body.initializer[index]
        for node in all_nodes(body.node):
            node.input[:] = [renamed.get(name, name) for name in node.input]

    def _take_constant_nodes(self) -> None:
        others = []
        for node in self.nodes:
            if is_standard(node, "Constant") and node.attribute[0].name == "value":
                self.constants[node.output[0]] = self._array(node.attribute[0].t)
            else:
                others.append(node)
        self.nodes = others

    def _array(self, tensor: onnx.TensorProto) -> Array:
        copy = onnx.TensorProto()  # The model's arena would keep the bytes for good.
        copy.CopyFrom(tensor)
        self._load(copy)
        return numpy_helper.to_array(copy)

    def _load(self, tensor: onnx.TensorProto) -> None:
        """Reads external data. ONNX's own reader refuses symbolic links, of which model caches are made."""
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            return
        where = {entry.key: entry.value for entry in tensor.external_data}
        location = PureWindowsPath(where.get("location", ""))  # It knows both kinds of separator.
        if location.anchor or ".." in location.parts:
            raise ModelError(f"its weight {tensor.name} is in {where['location']}, which is outside the model's folder")
        path = self.folder / location.as_posix()
        if not path.is_file():
            raise ModelError(f"its weights are in {path}, which is missing; keep that file with the model")
        self.files.setdefault(location.as_posix(), path.stat().st_mtime_ns)
        start, length = int(where.get("offset", 0)), int(where.get("length", -1))
        if start + length > path.stat().st_size:
            raise ModelError(f"{path} is cut short: the weight {tensor.name} ends at byte {start + length}; copy the file again")
        with path.open("rb") as file:
            file.seek(start)
            tensor.raw_data = file.read(length)
        tensor.data_location = onnx.TensorProto.DEFAULT
        del tensor.external_data[:]

    @property
    def nodes(self) -> list[onnx.NodeProto]:
        return list(self.model.graph.node)

    @nodes.setter
    def nodes(self, nodes: list[onnx.NodeProto]) -> None:
        _keep(self.model.graph.node, nodes)

    @property
    def opset(self) -> int:
        return next((entry.version for entry in self.model.opset_import if not entry.domain), 0)

    def outline(self) -> onnx.ModelProto:
        """Returns a model for ONNX's passes, in which each weight is an input."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        model.ir_version = max(model.ir_version, 4)  # Before that, each initializer had to be an input too.
        for name, array in self.constants.items():
            if array.size <= SMALL:
                model.graph.initializer.append(numpy_helper.from_array(array, name))
            else:
                model.graph.input.append(_value_info(name, array))
        return model

    def adopt(self, outline: onnx.ModelProto) -> None:
        """Takes over what a pass made of `outline`."""
        self.model = outline
        self.constants.update((tensor.name, numpy_helper.to_array(tensor)) for tensor in outline.graph.initializer)
        del outline.graph.initializer[:]
        _keep(outline.graph.input, [value for value in outline.graph.input if value.name not in self.constants])
        self._take_constant_nodes()
        self.names.update(self.constants, (name for node in all_nodes(self.nodes) for name in node.output))

    def inner(self, body: onnx.GraphProto) -> "Graph":
        """Returns a branch or a loop's body as a graph of its own, whose inputs include what it reads from this one."""
        inner = copy.copy(self)
        inner.model = helper.make_model(body, opset_imports=self.model.opset_import)
        for value in inner.model.graph.input:
            for dimension in value.type.tensor_type.shape.dim:
                if not dimension.HasField("dim_value"):
                    dimension.dim_param = self.fresh("size")
        borrowed = sorted(names_borrowed(body))
        inner.constants = {name: self.constants[name] for name in borrowed if name in self.constants}
        inner.model.graph.input.extend(self.types[name] for name in borrowed if name in self.types)
        inner.adopt(inner.model)
        return inner

    def store_in(self, body: onnx.GraphProto) -> None:
        """Writes back a graph that `inner` made."""
        own = sorted(self.constants.keys() - names_borrowed(body))
        _keep(body.node, self.nodes)
        _keep(body.value_info, list(self.model.graph.value_info))
        _keep(body.initializer, [numpy_helper.from_array(self.constants[name], name) for name in own])

    def store_types(self) -> None:
        """Writes `types` into the model."""
        graph = self.model.graph
        _keep(graph.output, [self.describe(output.name) or output for output in graph.output])
        outputs = {output.name for output in graph.output}
        inner = [name for node in graph.node for name in node.output if name in self.types and name not in outputs]
        _keep(graph.value_info, [self.types[name] for name in inner])

    def add_constant(self, array: Array) -> str:
        name = self.fresh("constant")
        self.constants[name] = array
        return name

    def declare(self, name: str, dtype: Any, shape: list[Extent]) -> None:
        self.types[name] = helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)

    def describe(self, name: str) -> onnx.ValueInfoProto | None:
        return _value_info(name, self.constants[name]) if name in self.constants else self.types.get(name)

    def shape(self, name: str) -> list[Extent] | None:
        if name in self.constants:
            return list(self.constants[name].shape)
        return extents(self.types[name]) if name in self.types else None

    def dtype(self, name: str) -> np.dtype[Any] | None:
        if name in self.constants:
            return self.constants[name].dtype
        kind = self.types[name].type.tensor_type.elem_type if name in self.types else 0
        return helper.tensor_dtype_to_np_dtype(kind) if kind else None

    def fresh(self, stem: str) -> str:
        name = f"{stem}.{len(self.names)}"
        while name in self.names:
            name += "_"
        self.names.add(name)
        return name

    def prune(self) -> None:
        """Drops the nodes and constants that no output needs."""
        needed = {output.name for output in self.model.graph.output}
        kept = []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.output):
                kept.append(node)
                needed |= names_read(node)
        self.nodes = kept[::-1]
        self.constants = {name: array for name, array in self.constants.items() if name in needed}
        made = {name for node in kept for name in node.output}
        _keep(self.model.graph.value_info, [value for value in self.model.graph.value_info if value.name in made])


def _read(path: Path) -> onnx.ModelProto:
    advice = "it may be cut short, or a pointer that Git LFS left in its place; download or export it again"
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise ModelError(f"it is not an ONNX model: {advice}") from error
    if not model.graph.output:
        raise ModelError(f"it holds no ONNX graph with outputs: {advice}")
    for entry in [*model.opset_import, *all_nodes(model.graph.node)]:
        if entry.domain == "ai.onnx":
            entry.domain = ""
    return model


def _in_order(nodes: list[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """ONNX wants each node after its operands. Some converters do not keep to that, and onnxruntime lets them."""
    makers = {name: index for index, node in enumerate(nodes) for name in node.output}
    needs = {index: sorted(makers[name] for name in names_read(node) if name in makers) for index, node in enumerate(nodes)}
    if all(maker <= index for index in needs for maker in needs[index]):
        return nodes
    try:
        return [nodes[index] for index in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        raise ModelError(f"its node {nodes[error.args[1][0]].name} depends on its own result; export it again") from error


def _inner_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    for node in all_nodes([*model.graph.node, *(node for function in model.functions for node in function.node)]):
        for a in node.attribute:
            yield from [a.t] if a.HasField("t") else a.tensors
        for graph in subgraphs(node):
            yield from graph.initializer


def _value_info(name: str, array: Array) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def _keep(field: Any, items: list[Any]) -> None:
    """Replaces the content of a repeated field."""
    del field[:]
    field.extend(items)
