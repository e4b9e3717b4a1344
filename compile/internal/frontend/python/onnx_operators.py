"""Stands in for the operators that the compiler lacks, and refuses those that nothing here knows."""

from collections.abc import Sequence

import onnx
from onnx import helper

from contract import ModelError
from onnx_builder import Builder
from onnx_corrections import correct
from onnx_graph import DOMAIN, OPSET, Graph, attribute, is_standard

# The compiler has none of the operators that came after this opset. Most are defined by simpler ones.
LAST_KNOWN_OPSET = 22
RUNTIME_DOMAIN = "com.microsoft"


def lower(b: Builder) -> None:
    """Replaces a node that would not compile, or would compile to wrong results."""
    if not onnx.defs.has(b.node.op_type, LAST_KNOWN_OPSET):
        b.expand()
    elif b.graph.opset >= OPSET and b.node.op_type in SUPPLIED:
        SUPPLIED[b.node.op_type](b)
    else:
        correct(b)


def refuse_unknown(graph: Graph) -> None:
    """The importer drops an operator's domain, so it would take a foreign one for the standard one of that name."""
    for node in graph.nodes:
        if node.domain == DOMAIN or (is_standard(node) and onnx.defs.has(node.op_type)):
            continue
        is_typed = all(graph.describe(name) for name in node.output if name)
        if is_typed and (node.domain == RUNTIME_DOMAIN or not onnx.defs.has(node.op_type)):
            continue
        operator = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
        raise ModelError(
            f"its node {node.name} has the operator {operator}, which the compiler lacks; "
            "export the model with ONNX's main operators only, and without onnxruntime's optimizer"
        )


def _take_branch(b: Builder) -> None:
    """Exporters test sizes with If, and the branch that is not taken often has another rank."""
    condition = b.graph.constants.get(b.node.input[0])
    if condition is not None:
        b.finish(*b.inline(attribute(b.node, "then_branch" if condition.item() else "else_branch")))


def _cast_plainly(b: Builder) -> None:
    """A Cast of a constant can be folded, whatever the other operand holds."""
    dtype = b.graph.dtype(b.node.input[1])
    if dtype is not None:
        result = b.op("Cast", b.node.input[0], to=helper.np_dtype_to_tensor_dtype(dtype))
        b.nodes[-1].attribute.extend(b.node.attribute)
        b.finish(result)


def _multiply_vector(b: Builder) -> None:
    """The compiler has no product of a vector and a batch of matrices."""
    left, right = b.node.input
    left_rank, right_rank = (len(b.graph.shape(name) or []) for name in b.node.input)
    if left_rank == 1 and right_rank > 2:
        b.finish(b.op("Squeeze", b.again(b.op("Unsqueeze", left, [0]), right), [-2]))
    elif left_rank > 2 and right_rank == 1:
        b.finish(b.op("Squeeze", b.again(left, b.op("Unsqueeze", right, [1])), [-1]))


def _pad_from_within(b: Builder) -> None:
    """The compiler's own forms fail, or never finish compiling, where a size is open."""
    x, pads, *rest = b.node.input
    widths = b.graph.constants.get(pads)
    mode = attribute(b.node, "mode", b"constant")
    if mode == b"constant" or not b.is_open():
        return
    if widths is None or widths.min() < 0 or any(rest[1:]):
        return
    for axis, (before, after) in enumerate(widths.reshape(2, -1).T.tolist()):
        sources: dict[bytes, tuple[Sequence[int], Sequence[int]]] = {
            b"reflect": (range(before, 0, -1), range(-2, -2 - after, -1)),
            b"edge": ([0] * before, [-1] * after),
            b"wrap": (range(-before, 0), range(after)),
        }
        head, tail = ([b.op("Gather", x, list(indices), axis=axis)] if indices else [] for indices in sources[mode])
        x = b.op("Concat", *head, x, *tail, axis=axis) if before or after else x
    b.finish(x)


def _shuffle_pixels(b: Builder) -> None:
    """The compiler's own form fails where a size is open."""
    x, block = b.node.input[0], attribute(b.node, "blocksize")
    if not b.is_open():
        return
    batch, channels, height, width = (b.op("Shape", x, start=axis, end=axis + 1) for axis in range(4))
    depth = b.op("Div", channels, [block * block])
    if attribute(b.node, "mode", b"DCR") == b"DCR":
        parts, order = b.op("Concat", batch, [block, block], depth, height, width, axis=0), [0, 3, 4, 1, 5, 2]
    else:
        parts, order = b.op("Concat", batch, depth, [block, block], height, width, axis=0), [0, 1, 4, 2, 5, 3]
    shape = b.op("Concat", batch, depth, b.op("Mul", height, [block]), b.op("Mul", width, [block]), axis=0)
    b.finish(b.op("Reshape", b.op("Transpose", b.op("Reshape", x, parts), perm=order), shape))


SUPPLIED = {
    "CastLike": _cast_plainly,
    "DepthToSpace": _shuffle_pixels,
    "If": _take_branch,
    "MatMul": _multiply_vector,
    "Pad": _pad_from_within,
}
