"""Makes a call fail if sizes that an operator pairs up differ.

The compiler takes them to be equal. It would read past the smaller tensor, even where ONNX broadcasts a size of 1.
"""

from collections import defaultdict

import onnx
from iree.compiler import ir
from onnx import helper

from onnx_arithmetic import Size
from onnx_graph import DOMAIN, attribute, is_standard
from onnx_mlir import operations_in
from onnx_sizes import BROADCASTING, Place, Sizes

GUARD = "same_size"
# Axes with one label must have one size. A number counts from the last of the axes that are broadcast.
Label = int | str | None


def add_guards(sizes: Sizes) -> None:
    """Adds nodes for `splice`. They have no results, so the graph must not be pruned again."""
    nodes = []
    compared = set()
    for node in sizes.graph.nodes:
        for places in _paired(sizes, node):
            first, *others = places
            for other in others:
                pair = frozenset((first, other))
                if pair not in compared and not (first.is_Integer and other.is_Integer):
                    compared.add(pair)
                    nodes.append(_guard(node, {first: places[first], other: places[other]}))
        nodes.append(node)
    sizes.graph.nodes = nodes


def unequal(node: str, operator: str, sizes: list[Size]) -> str:
    return (
        f"the {operator} node {node} needs the sizes {' and '.join(map(str, sizes))} to be equal; "
        "an open dimension is never broadcast, so if one is 1, fix it with --shape"
    )


def _guard(node: onnx.NodeProto, places: dict[Size, Place]) -> onnx.NodeProto:
    tensors, axes = zip(*places.values(), strict=True)
    message = unequal(node.name, node.op_type, list(places))
    return helper.make_node(GUARD, tensors, [], node.name, domain=DOMAIN, axes=axes, message=message)


def _paired(sizes: Sizes, node: onnx.NodeProto) -> list[dict[Size, Place]]:
    """Returns each set of sizes that must be equal, with where to find them."""
    operands = {name: sizes.shape(name) for name in node.input if name}
    if not is_standard(node) or None in operands.values():
        return []
    names = [name for name in node.input if name]
    shapes = [operands[name] or [] for name in names]
    groups: dict[Label, dict[Size, Place]] = defaultdict(dict)
    for name, shape, labels in zip(names, shapes, _labels(node, [len(shape) for shape in shapes]), strict=False):
        for axis, (size, label) in enumerate(zip(shape, labels, strict=False)):
            if label is not None and size != 1:
                groups[label][size] = (name, axis)
    return list(groups.values())


def _labels(node: onnx.NodeProto, ranks: list[int]) -> list[list[Label]]:
    match node.op_type:
        case operator if operator in BROADCASTING:
            terms = ["..."] * len(ranks)
        case "MatMul" | "MatMulInteger":
            terms = ["...mk" if ranks[0] > 1 else "k", "...kn" if ranks[1] > 1 else "k"]
        case "Gemm":
            terms = ["km" if attribute(node, "transA") else "mk", "nk" if attribute(node, "transB") else "kn"]
            terms.append("mn"[2 - ranks[-1] :])
        case "Einsum":
            terms = attribute(node, "equation").decode().replace(" ", "").partition("->")[0].split(",")
        case "Concat":
            return [[None if i == attribute(node, "axis", 1) % rank else i for i in range(rank)] for rank in ranks]
        case _:
            return []
    labels: list[list[Label]] = []
    for term, rank in zip(terms, ranks, strict=False):
        before, _, after = term.partition("...")
        labels.append([*before, *range(len(before) + len(after) - rank, 0), *after])
    return labels


def splice(function: ir.Operation) -> None:
    """Replaces the operators that the importer made of those nodes."""
    for operator in operations_in(function):
        attributes = operator.attributes
        if "name" in attributes and str(attributes["name"]) == f'"onnx.{GUARD}"':
            with function.context, operator.location, ir.InsertionPoint(operator):
                sizes = [_size(*place) for place in zip(operator.operands, attributes["torch.onnx.axes"], strict=True)]
                equal = ir.Operation.create("torch.aten.eq.int", [ir.Type.parse("!torch.bool")], sizes).result
                ir.Operation.create("torch.runtime.assert", [], [equal], {"message": attributes["torch.onnx.message"]})
            operator.erase()


def _size(tensor: ir.Value, axis: ir.IntegerAttr) -> ir.Value:
    integer = ir.Type.parse("!torch.int")
    value = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), axis.value)
    index = ir.Operation.create("torch.constant.int", [integer], [], {"value": value}).result
    return ir.Operation.create("torch.aten.size.int", [integer], [tensor, index]).result
