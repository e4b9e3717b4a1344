"""Turns an ONNX file into the compiler's input. contract.py has the command line."""

import copy
from collections import Counter
from collections.abc import Callable, Iterator

import onnx
import onnx.inliner
from iree.compiler import ir
from iree.compiler.extras import onnx_importer
from onnx import helper, numpy_helper

import contract
import onnx_corrections
import onnx_guards
import onnx_layout
import onnx_linalg
import onnx_mlir
import onnx_operators
import onnx_recognition
import onnx_reshape
import onnx_rules
from contract import Dimension, Extent, ModelError, Report, Request, Value
from onnx_bounds import add_bounds
from onnx_builder import Builder, rewrite
from onnx_graph import DOMAIN, OPSET, Graph, all_nodes, extents, is_standard, names_read, subgraphs
from onnx_sizes import Sizes

# What exporters write for a dimension that has no name.
PLACEHOLDERS = ("?", "None", "none", "-1", "*")
# The size that a model declares for their results is that of one example.
SIZED_BY_DATA = ("NonZero", "Unique", "Compress", "NonMaxSuppression")
PRODUCTS = ("MatMul", "MatMulInteger", "Gemm", "Einsum")


def convert(request: Request, report: Report) -> None:
    graph = Graph(request.model)
    report.files = graph.files
    outputs = [_describe(value, _declared_shape(value) or []) for value in graph.model.graph.output]
    shapes = _input_shapes(graph)
    is_fixed = all(isinstance(extent, int) for shape in shapes.values() for extent in shape)
    if not is_fixed or any(node.op_type in SIZED_BY_DATA for node in graph.nodes):
        _forget_declared_sizes(graph)
    shapes = contract.fix_shapes(shapes, request.shapes)
    _set_shapes(graph, shapes)
    _upgrade(graph, required=request.form != "original")
    report.operators = _name_nodes(graph)
    _check_operands(graph)
    graph.model.opset_import.append(helper.make_opsetid(DOMAIN, 1))

    lower = onnx_corrections.correct if request.form == "original" else onnx_operators.lower
    sizes, shapes = _follow_sizes(graph, shapes, lower)
    onnx_operators.refuse_unknown(graph)
    inputs = [_describe(value, shapes.get(value.name, [])) for value in graph.model.graph.input]
    add_bounds(sizes, inputs)
    if graph.opset >= OPSET and request.form in ("offered", "cpu", "generic"):
        _optimize(sizes, request.form)
    _secure(sizes)
    if any(any(subgraphs(node)) for node in graph.nodes):
        graph.adopt(onnx.shape_inference.infer_shapes(graph.outline(), data_prop=True))  # It types the loops' inputs.
        _secure_bodies(sizes)
    report.has_open_row = any(map(contract.is_open_row, _product_shapes(graph)))
    for output in outputs:
        _match_result(output, graph.shape(output.name) or [])

    module = _import(graph)
    function = ir.SymbolTable(module)["main"]
    onnx_mlir.splice(function)
    onnx_guards.splice(function)
    contract.describe(function, inputs, outputs)
    contract.save(module, request)


def _declared_shape(value: onnx.ValueInfoProto) -> list[Extent] | None:
    """A name that stands twice in one shape is taken for a placeholder, as onnxruntime does not make the two equal."""
    shape = extents(value)
    if shape is None:
        return None
    counts = Counter(shape)

    def is_unnamed(extent: Extent) -> bool:
        return extent < 0 if isinstance(extent, int) else extent in PLACEHOLDERS or counts[extent] > 1

    return [None if is_unnamed(extent) else extent for extent in shape]


def _input_shapes(graph: Graph) -> dict[str, list[Extent]]:
    shapes = {}
    for value in graph.model.graph.input:
        if value.type.tensor_type.elem_type == onnx.TensorProto.STRING:
            raise ModelError(
                f"its input {value.name} holds strings, which IREE lacks; export the model without its text processing"
            )
        shape = _declared_shape(value)
        if shape is None and value.type.HasField("tensor_type"):
            raise ModelError(f"its input {value.name} declares no shape, and the compiler needs the rank; export it with one")
        if shape is not None:
            shapes[value.name] = shape
    return shapes


def _forget_declared_sizes(graph: Graph) -> None:
    """A model whose inputs were opened after export still declares the old sizes further on. The compiler would believe them."""
    foreign = {name for node in graph.nodes if not is_standard(node) for name in node.output}
    for value in [*graph.model.graph.value_info, *graph.model.graph.output]:
        if value.name not in foreign:
            for dimension in value.type.tensor_type.shape.dim:
                dimension.Clear()


def _set_shapes(graph: Graph, shapes: dict[str, list[Extent]], sizes: dict[str, int] | None = None) -> dict[str, list[Extent]]:
    """Gives the inputs their shapes, with a name of its own for each open dimension, and returns them with `sizes` filled in."""
    result = {}
    for value in graph.model.graph.input:
        if value.name not in shapes:
            continue
        names = [f"{value.name}[{axis}]" if extent is None else extent for axis, extent in enumerate(shapes[value.name])]
        filled = [(sizes or {}).get(str(name), name) for name in names]
        value.type.CopyFrom(helper.make_tensor_type_proto(value.type.tensor_type.elem_type, filled))
        result[value.name] = [new if isinstance(new, int) else old for new, old in zip(filled, shapes[value.name], strict=True)]
    return result


def _follow_sizes(
    graph: Graph, shapes: dict[str, list[Extent]], lower: Callable[[Builder], None]
) -> tuple[Sizes, dict[str, list[Extent]]]:
    """Starts again if weights fix an open dimension, since lowered nodes hold the sizes that they were built for."""
    model, constants = copy.deepcopy(graph.model), dict(graph.constants)
    sizes = Sizes(graph, lower)
    if not sizes.required:
        return sizes, shapes
    graph.model, graph.constants = model, constants
    shapes = _set_shapes(graph, shapes, sizes.required)
    return Sizes(graph, lower), shapes


def _upgrade(graph: Graph, required: bool) -> None:
    if graph.model.functions:
        graph.adopt(onnx.inliner.inline_local_functions(graph.outline(), convert_version=True))
    has_batched_scan = graph.opset < 9 and any(node.op_type == "Scan" for node in graph.nodes)  # Upgrading drops its batch.
    if required and 0 < graph.opset < OPSET and not has_batched_scan:
        try:
            graph.adopt(onnx.version_converter.convert_version(graph.outline(), OPSET))
        except (RuntimeError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError) as error:
            print(f"the model stays at opset {graph.opset}: {error}")


def _name_nodes(graph: Graph) -> dict[str, str]:
    """Gives each node a name of its own, and returns the operator of each."""
    operators: dict[str, str] = {}
    for node in all_nodes(graph.nodes):
        if not node.name or node.name in operators:
            node.name = f"{node.name or node.op_type} -> {', '.join(node.output)}"
        operators[node.name] = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
    return operators


def _check_operands(graph: Graph) -> None:
    known = {value.name for value in graph.model.graph.input}.union(graph.constants, *(node.output for node in graph.nodes))
    for node in graph.nodes:
        if missing := names_read(node) - known:
            raise ModelError(f"its node {node.name} reads {min(missing)}, which nothing in the model makes; export it again")


def _optimize(sizes: Sizes, form: str) -> None:
    graph = sizes.graph
    onnx_rules.restore_softmax(graph)
    offers = onnx_recognition.offer(sizes) if form == "offered" else None
    if form == "cpu":
        onnx_layout.use_channels_last(graph)
    sizes.update()
    rewrite(graph, onnx_rules.flatten_matmul)
    sizes.update()
    if form != "generic":
        rewrite(graph, onnx_rules.narrow_matmul)
        rewrite(graph, onnx_rules.spell_out_softmax)
        sizes.update()
        onnx_linalg.write_code(graph)
    if offers:
        offers.write()


def _secure(sizes: Sizes) -> None:
    """Leaves the compiler nothing to guess about open sizes."""
    onnx_corrections.refuse_unknown_ranks(sizes.graph)
    onnx_reshape.spell_out(sizes)
    sizes.update()
    onnx_guards.add_guards(sizes)


def _secure_bodies(outer: Sizes) -> None:
    for node in outer.graph.nodes:
        for body in subgraphs(node):
            sizes = Sizes(outer.graph.inner(body), outer.lower)
            _secure(sizes)
            _secure_bodies(sizes)
            sizes.graph.store_in(body)


def _product_shapes(graph: Graph) -> Iterator[list[Extent]]:
    """Includes those in branches and loop bodies."""
    bodies = [body for node in all_nodes(graph.nodes) for body in subgraphs(node)]
    inner = {value.name: extents(value) for body in bodies for value in [*body.value_info, *body.output]}
    for node in all_nodes(graph.nodes):
        if is_standard(node, *PRODUCTS):
            yield inner.get(node.output[0]) or graph.shape(node.output[0]) or []


def _describe(value: onnx.ValueInfoProto, shape: list[Extent]) -> Value:
    kind = onnx.TensorProto.DataType.Name(value.type.tensor_type.elem_type)
    sign = "unsigned" if kind.startswith("UINT") else "signed" if kind.startswith("INT") else None
    return Value(value.name, sign, [Dimension(extent if isinstance(extent, str) else None) for extent in shape])


def _match_result(output: Value, shape: list[Extent]) -> None:
    """Keeps the names of those dimensions of an output that are still open."""
    if len(shape) != len(output.dims):
        output.dims = []
    for dimension, extent in zip(output.dims, shape, strict=False):
        if isinstance(extent, int):
            dimension.name = None


def _import(graph: Graph) -> ir.Operation:
    """Empties graph.constants, so that each array is freed once it is copied."""
    graph.model.graph.name = "main"
    info = onnx_importer.ModelInfo(graph.model)
    while graph.constants:
        name, array = graph.constants.popitem()
        info.main_graph.initializer_map[name] = numpy_helper.from_array(array, name)
    module = info.create_module(context=ir.Context()).operation
    onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
    return module


if __name__ == "__main__":
    contract.main(convert)
