"""Keeps images with their channels last from one convolution to the next, since the compiler vectorizes along that axis."""

from collections.abc import Callable

import numpy as np

import onnx_linalg
from contract import Extent
from onnx_builder import Builder, Operand, rewrite
from onnx_graph import Array, Graph, attribute
from onnx_quantized import is_per_tensor

ELEMENTWISE = (
    *("Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "PRelu", "Clip", "Identity"),
    *("Relu", "LeakyRelu", "Elu", "Gelu", "Erf", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Softplus", "Mish"),
)
LARGE_WEIGHTS = 1 << 20
# Patches repeat their input, so they are made only while they stay this small: for one image, and for a window along a line.
MOST_PATCH_BYTES = 64 << 20
WIDEST_OPEN_WINDOW = 16


# Gives a tensor with its channels last.
Twin = Callable[[str], str]
# Takes a node that has a window or resizes, and its padding. It returns the result with its channels last, or None.
Converter = Callable[[Builder, Twin, list[int]], str | None]


def use_channels_last(graph: Graph, preferred: Converter | None = None) -> None:
    """Each result is also transposed back. `Graph.prune` drops the transposes that nothing reads."""
    rewrite(graph, _Layout(graph, preferred).convert)


def _slide(b: Builder, operation: str, x: str, weights: Array, places: list[Extent], channels: int, **window: list[int]) -> str:
    """Applies a window at each of the places: the batch, the height and the width of the result."""
    if operation != onnx_linalg.CONVOLUTION or not _patches_pay(weights, places[1], places[2]):
        return onnx_linalg.add(b, operation, x, weights, np.float32, [*places, channels], **window)
    matrix = weights.reshape(-1, channels)
    kernel = np.zeros(weights.shape[:2], np.float32)
    patches = onnx_linalg.add(b, onnx_linalg.PATCHES, x, kernel, np.float32, [*places, len(matrix)], **window)
    return b.op("MatMul", patches, matrix)


def _patches_pay(weights: Array, height: Extent, width: Extent) -> bool:
    """The compiler's convolution is several times slower than a product if its weights pass the cache, or a length is open."""
    if isinstance(height, int) and isinstance(width, int):
        return bool(weights.nbytes >= LARGE_WEIGHTS and height * width * weights[..., 0].nbytes <= MOST_PATCH_BYTES)
    return bool(height == 1 and weights.shape[0] * weights.shape[1] <= WIDEST_OPEN_WINDOW)


class _Layout:
    def __init__(self, graph: Graph, preferred: Converter | None) -> None:
        self.graph = graph
        self.preferred = preferred
        # The channels-last twin of each tensor that has been computed in that form, or transposed to it.
        self.computed: dict[str, str] = {}
        self.transposed: dict[str, str] = {}

    def convert(self, b: Builder) -> None:
        rank = len(self.graph.shape(b.node.output[0]) or [])
        if len(b.node.output) != 1 or rank not in (3, 4):
            return
        if self.graph.dtype(b.node.output[0]) != np.float32 and not (self.preferred and b.node.op_type == "QuantizeLinear"):
            return
        if b.node.op_type in ("Conv", "MaxPool"):
            result = self._prefer(b, rank) or self._window(b, rank)
        elif b.node.op_type in ("ConvTranspose", "AveragePool", "Resize"):
            result = self._prefer(b, rank)
        elif any(name in self.computed for name in b.node.input):
            result = self._follow(b, rank)
        else:
            return
        if result:
            self.computed[b.node.output[0]] = result
            b.finish(b.op("Transpose", result, perm=[0, rank - 1, *range(1, rank - 1)]))
        elif b.nodes:  # Its operand was transposed for nothing.
            b.nodes.append(b.node)

    def _prefer(self, b: Builder, rank: int) -> str | None:
        node, constants = b.node, self.graph.constants
        has_weights = node.op_type.startswith("Conv")
        if self.preferred is None or node.input[0] in constants or (has_weights and node.input[1] not in constants):
            return None
        pads = self._pads(b, constants[node.input[1]].shape[2:] if has_weights else attribute(node, "kernel_shape", []))
        if pads is None or len(self.graph.shape(node.input[0]) or []) != rank:
            return None
        return self.preferred(b, lambda name: str(self._twin(b, name, rank)), pads)

    def _twin(self, b: Builder, name: str, rank: int) -> Operand:
        order = [0, *range(2, rank), 1]
        if not name or not self.graph.shape(name):
            return name
        if name in self.graph.constants:
            constant = self.graph.constants[name]
            return constant.reshape((1,) * (rank - constant.ndim) + constant.shape).transpose(order)
        if name not in self.computed and name not in self.transposed:
            self.transposed[name] = b.op("Transpose", name, perm=order)
        return self.computed.get(name) or self.transposed[name]

    def _follow(self, b: Builder, rank: int) -> str | None:
        """Converts a node that works in either layout."""
        node, constants = b.node, self.graph.constants
        shapes = [self.graph.shape(name) for name in node.input if name and name not in constants]
        if any(shape is None or len(shape) not in (0, rank) for shape in shapes):
            return None
        image = self.computed.get(node.input[0], "")
        if node.op_type in ELEMENTWISE:
            return b.again(*(self._twin(b, name, rank) for name in node.input))
        if node.op_type in ("QuantizeLinear", "DequantizeLinear") and self.preferred and is_per_tensor(self.graph, node):
            return b.again(image, *node.input[1:]) if image else None
        if node.op_type == "Concat" and attribute(node, "axis") % rank == 1:
            return b.op("Concat", *(self._twin(b, name, rank) for name in node.input), axis=rank - 1)
        if node.op_type == "BatchNormalization" and all(name in constants for name in node.input[1:]):
            scale, bias, mean, variance = (constants[name].astype(np.float64) for name in node.input[1:])
            scale = scale / np.sqrt(variance + attribute(node, "epsilon", 1e-5))
            return b.op("Add", b.op("Mul", image, scale.astype(np.float32)), (bias - mean * scale).astype(np.float32))
        if self._averages_positions(b, rank):
            return b.op("ReduceMean", image, list(range(1, rank - 1)))
        return None

    def _averages_positions(self, b: Builder, rank: int) -> bool:
        node = b.node
        if node.op_type == "ReduceMean" and node.input[-1] in self.graph.constants and attribute(node, "keepdims", 1):
            return sorted(self.graph.constants[node.input[-1]].ravel() % rank) == list(range(2, rank))
        return bool(node.op_type == "GlobalAveragePool")

    def _window(self, b: Builder, rank: int) -> str | None:
        """Converts a convolution or a pool. One that is 1-d becomes 2-d with a height of 1."""
        node = b.node
        shape = self.graph.shape(node.output[0]) or []
        operation, weights = self._weights(b, rank)
        pads = self._pads(b, weights.shape[4 - rank : 2]) if operation else None
        if pads is None or not isinstance(shape[1], int) or node.input[0] in self.graph.constants:
            return None
        x = str(self._twin(b, node.input[0], rank))
        if any(pads):
            fill = np.array(-np.inf if operation == onnx_linalg.MAX_POOL else 0, np.float32)
            x = b.op("Pad", x, [0, *pads[: rank - 2], 0, 0, *pads[rank - 2 :], 0], fill)
        strides, dilations = ([1, 1, *attribute(node, name, [])][-2:] for name in ("strides", "dilations"))
        if operation == onnx_linalg.CONVOLUTION and weights.shape[:2] == (1, 1) and strides == [1, 1]:
            y = b.op("MatMul", x, weights[0, 0])
        elif rank == 4:
            y = _slide(b, operation, x, weights, [shape[0], shape[2], shape[3]], shape[1], strides=strides, dilations=dilations)
        else:
            x = b.op("Unsqueeze", x, [1])
            y = _slide(b, operation, x, weights, [shape[0], 1, shape[2]], shape[1], strides=strides, dilations=dilations)
            y = b.op("Squeeze", y, [1])
        bias = node.input[2] if len(node.input) > 2 else ""
        return b.op("Add", y, bias) if bias else y

    def _weights(self, b: Builder, rank: int) -> tuple[str, Array]:
        """Returns the operation, or "" if there is none for the node, and its weights with the height and the width first."""
        node = b.node
        channels = (self.graph.shape(node.input[0]) or [None, None])[1]
        if node.op_type == "MaxPool":
            window = np.zeros([1, *attribute(node, "kernel_shape")][-2:], np.float32)
            return "" if attribute(node, "ceil_mode") else onnx_linalg.MAX_POOL, window
        weights = self.graph.constants.get(node.input[1])
        groups = attribute(node, "group", 1)
        if weights is None or weights.shape[1] * groups != channels:
            return "", np.zeros(0)
        weights = (weights if rank == 4 else weights[:, :, None]).transpose(2, 3, 1, 0)
        if groups == 1:
            return onnx_linalg.CONVOLUTION, weights
        return onnx_linalg.DEPTHWISE if weights.shape[2:] == (1, groups) else "", weights[:, :, 0]

    def _pads(self, b: Builder, kernel: tuple[int, ...]) -> list[int] | None:
        """Returns the padding at the start of each spatial axis and then at each end, or None if it depends on the call."""
        node = b.node
        mode = attribute(node, "auto_pad", b"NOTSET")
        if not mode.startswith(b"SAME"):
            return list(attribute(node, "pads", [0] * 2 * len(kernel)))
        strides, dilations = (attribute(node, name, [1] * len(kernel)) for name in ("strides", "dilations"))
        totals = []
        for size, k, stride, dilation in zip(
            (self.graph.shape(node.input[0]) or [])[2:], kernel, strides, dilations, strict=True
        ):
            if not isinstance(size, int) and stride != 1:
                return None
            last_step = (size - 1) % stride if isinstance(size, int) else 0
            totals.append(max((k - 1) * dilation - last_step, 0))
        lesser, greater = [total // 2 for total in totals], [total - total // 2 for total in totals]
        return lesser + greater if mode == b"SAME_UPPER" else greater + lesser
