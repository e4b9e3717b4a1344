"""The kernels that make a pass or two over their input: layer normalization, and quantizing."""

from mlir_code import FLOAT, Value, divide_up, product, vector
from offer_dispatch import Body, Offer, Tensor
from offer_packing import LANES

# How many shares of its input `value_range` measures apart.
PAIRS = 16
# A workgroup of the body of `quantize` takes this many elements.
BLOCK = 1024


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


def quantize(x: Tensor, scale: Tensor, zero: Tensor) -> Offer:
    count = product(x.shape)
    return Offer("quantize_v1", [x.shape], _quantize_body, (divide_up(count, BLOCK), 1), [count], [x, scale, zero], [x.shape], "i8")


def _quantize_body(body: Body) -> None:
    count = body.size()
    x, scale, zero, out = body.binding(count), body.binding(1), body.binding(1), body.binding(count)
    first = body.workgroup(0) * BLOCK

    def store(i: Value) -> None:
        level = (x[first + i] / scale[0]).apply("math.roundeven") + zero[0].convert("arith.uitofp", FLOAT)
        out[first + i] = level.apply("arith.maxnumf", 0).apply("arith.minnumf", 255).convert("arith.fptoui", "i8")

    body.code.loop((count - first).apply("arith.minui", BLOCK), store)
