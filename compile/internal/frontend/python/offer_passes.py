"""The kernels that make a pass or two over their input: layer normalization, and quantizing."""

from mlir_code import FLOAT, Value, divide_up, product, vector
from offer_dispatch import Body, Offer, Tensor
from offer_packing import LANES

# How many shares of its input `value_range` measures apart.
PAIRS = 16
# A workgroup of the body of `quantize` takes this many elements.
BLOCK = 1024
MOST_LEVEL = 255


def layer_norm(x: Tensor, scale: Tensor, bias: Tensor, epsilon: float, is_centred: bool) -> Offer:
    *leading, width = x.shape
    rows = product(leading)
    constants = [rows, width, float(epsilon), int(is_centred)]
    return Offer("layer_norm_v1", [[rows, width]], _layer_norm_body, (rows, 1), constants, [x, scale, bias], [x.shape])


def _layer_norm_body(body: Body) -> None:
    code = body.code
    rows, width, epsilon, is_centred = body.size(), body.fixed(), body.number(), body.fixed()
    x, scale, bias, out = body.binding(rows, width), body.binding(width), body.binding(width), body.binding(rows, width)
    start, zero = body.workgroup(0) * width, code.value(0, FLOAT)
    mean = code.loop(width, lambda i, total: [total + x[start + i]], zero)[0] / width if is_centred else zero

    def add_square(i: Value, total: Value) -> list[Value]:
        deviation = x[start + i] - mean
        return [deviation * deviation + total]

    spread = (code.loop(width, add_square, zero)[0] / width + epsilon).apply("math.sqrt")

    def store(i: Value) -> None:
        out[start + i] = (x[start + i] - mean) / spread * scale[i] + bias[i]

    code.loop(width, store)


def value_range(x: Tensor) -> Offer:
    """Gives pairs, of which the least and the greatest element are those of x and 0."""
    count = product(x.shape)
    return Offer("range_v1", [x.shape], _range_body, (PAIRS, 1), [count, PAIRS], [x], [[PAIRS, 2]])


def _range_body(body: Body) -> None:
    count, pairs = body.size(), body.fixed()
    x, out = body.binding(count), body.binding(pairs, 2)
    pair, vectors = body.workgroup(0), divide_up(count, pairs * LANES)

    def step(i: Value, least: Value, greatest: Value) -> list[Value]:
        first = ((pair * vectors + i) * LANES).apply("arith.minui", count)
        values = x.load(first, LANES, count - first)
        return [least.apply("arith.minnumf", values), greatest.apply("arith.maxnumf", values)]

    zeros = body.code.value(0, vector(LANES))
    least, greatest = body.code.loop(vectors, step, zeros, zeros)
    out[pair * 2] = least.reduce("minnumf")
    out[pair * 2 + 1] = greatest.reduce("maxnumf")


def quantize(x: Tensor, pairs: Tensor) -> Offer:
    """Gives the bytes, the scale and the zero point of ONNX's DynamicQuantizeLinear."""
    count = product(x.shape)
    grid = (count // BLOCK + 1, 1)
    shapes = [x.shape, [], []]
    elements = ("i8", FLOAT, "i8")
    return Offer("quantize_v1", [x.shape], _quantize_body, grid, [count, PAIRS], [x, pairs], shapes, elements)


def _quantize_body(body: Body) -> None:
    code = body.code
    count, pairs = body.size(), body.fixed()
    x, bounds = body.binding(count), body.binding(pairs, 2).load(0, pairs * 2)
    out, scale_out, zero_out = body.binding(count), body.binding(1), body.binding(1)
    least, greatest = bounds.reduce("minimumf"), bounds.reduce("maximumf")
    scale = least.compare("une", greatest).choose((greatest - least) / MOST_LEVEL, 1)  # As in onnxruntime.
    zero = _saturate(((0 - least) / scale).apply("math.roundeven"))
    first = body.workgroup(0) * BLOCK

    def store_levels() -> None:
        scale_out[0] = scale
        zero_out[0] = zero.convert("arith.fptoui", "i8")

    def store(i: Value) -> None:
        out[first + i] = _saturate((x[first + i] / scale).apply("math.roundeven") + zero).convert("arith.fptoui", "i8")

    code.when(first.compare("eq", 0), store_levels)
    code.loop((count - first).apply("arith.minui", BLOCK), store)


def _saturate(level: Value) -> Value:
    """NaN becomes 0."""
    return level.apply("arith.maxnumf", 0).apply("arith.minnumf", MOST_LEVEL)
