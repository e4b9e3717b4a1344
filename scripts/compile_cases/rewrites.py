"""The rewrites that are there for speed. Each model also has nodes that the rewrite must leave alone."""

import numpy as np

from compile_cases.bench import REWRITTEN, Bench, case


@case
def convolution_chain(bench: Bench) -> None:
    bench.model(
        "float[batch, 3, height, width] x",
        """stem = Conv<strides=[2, 2], pads=[1, 1, 1, 1]>(x, w_stem, channel)
        normal = BatchNormalization(stem, channel, channel, channel, variance)
        active = Clip(normal, low, high)
        pooled = MaxPool<kernel_shape=[3, 2], strides=[1, 2], pads=[1, 0, 1, 1]>(normal)
        deep = Conv<group=8, pads=[2, 1, 2, 1], dilations=[2, 1]>(active, w_deep)
        point = Conv(deep, w_point, channel)
        residual = Add(point, active)
        mean = GlobalAveragePool(residual)
        gate = Sigmoid(mean)
        gated = Mul(residual, gate)
        leaky = PRelu(gated, slope)
        joined = Concat<axis=1>(leaky, active)
        average = ReduceMean(joined, positions)
        tall = Concat<axis=2>(leaky, active)
        across = ReduceMean(leaky, channels)""",
        w_stem=bench.floats(8, 3, 3, 3),
        w_deep=bench.floats(8, 1, 3, 3),
        w_point=bench.floats(8, 8, 1, 1) / 8,
        channel=bench.floats(8),
        variance=abs(bench.floats(8)) + 1,
        slope=bench.floats(8, 1, 1),
        low=0.0,
        high=6.0,
        positions=[-1, 2],
        channels=[1],
    )
    bench.compile(REWRITTEN)
    for shape in ((2, 3, 9, 12), (1, 3, 1, 2)):
        bench.matches(bench.floats(*shape), tolerance=1e-3)


@case
def convolution_forms(bench: Bench) -> None:
    bench.model(
        "float[batch, 4, 7, 8] x, float[batch, 4, length] line",
        """upper = Conv<auto_pad="SAME_UPPER", strides=[2, 3]>(x, w_even)
        lower = Conv<auto_pad="SAME_LOWER">(x, w_even)
        valid = Conv<auto_pad="VALID", strides=[2, 2]>(x, w_point)
        lopsided = Conv<pads=[0, 1, 2, 0]>(x, w_point)
        grouped = Conv<group=2>(x, w_grouped)
        multiplied = Conv<group=4>(x, w_multiplied)
        same_pool = MaxPool<kernel_shape=[2, 3], strides=[2, 2], auto_pad="SAME_UPPER">(x)
        ceiling = MaxPool<kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1>(x)
        along = Conv<strides=[2], pads=[1, 0], dilations=[2]>(line, w_line)
        offset = Add(along, per_channel)
        same_line = Conv<auto_pad="SAME_UPPER", strides=[2]>(line, w_line)""",
        w_even=bench.floats(5, 4, 2, 4),
        w_point=bench.floats(5, 4, 1, 1),
        w_grouped=bench.floats(6, 2, 3, 3),
        w_multiplied=bench.floats(8, 1, 3, 3),
        w_line=bench.floats(6, 4, 3),
        per_channel=bench.floats(6, 1),
    )
    bench.compile(REWRITTEN)
    for length in (4, 11):
        bench.matches(bench.floats(2, 4, 7, 8), bench.floats(2, 4, length))
    bench.refuses(bench.floats(2, 4, 7, 8), bench.floats(2, 4, 1), naming=["along_node", "smaller than its window"])


@case
def large_convolutions(bench: Bench) -> None:
    """Their weights are large enough for them to become products of patches."""
    bench.model(
        "float[batch, 200, 5, 7] x",
        """padded = Conv<pads=[1, 1, 1, 1]>(x, w_square, bias)
        active = Relu(padded)
        strided = Conv<strides=[2, 3], dilations=[2, 1], pads=[0, 1, 1, 0]>(active, w_oblong)""",
        w_square=bench.floats(200, 200, 3, 3) / 40,
        w_oblong=bench.floats(230, 200, 2, 3) / 40,
        bias=bench.floats(200),
    )
    bench.compile(REWRITTEN)
    for batch in (1, 3):
        bench.matches(bench.floats(batch, 200, 5, 7), tolerance=1e-3)


@case
def extreme_softmax(bench: Bench) -> None:
    bench.model("float[rows, columns] x", "y = Softmax(x)")
    bench.compile(REWRITTEN)
    bench.matches(np.array([[1e30, -1e30, 0], [-np.inf, 1, 2], [-1e4, -1e4, -1e4]], np.float32))
    bench.matches(np.array([[np.nan, 1, 2], [np.inf, 0, 1], [-np.inf] * 3], np.float32))
    bench.matches(bench.floats(1, 1))
    bench.matches(bench.floats(3, 131) * 30)


@case
def attention(bench: Bench) -> None:
    """Upgrading wraps each of these softmaxes in a Flatten and a Reshape. Only the first can do without them."""
    bench.model(
        "float[batch, length, 8] x",
        """queries = MatMul(x, weights)
        keys = Transpose<perm=[0, 2, 1]>(x)
        scores = MatMul(queries, keys)
        shares = Softmax<axis=2>(scores)
        mixed = MatMul(shares, x)
        whole = LogSoftmax<axis=1>(scores)
        column = MatMul(x, vector)
        row = MatMul(vector, keys)""",
        opset=11,
        weights=bench.floats(8, 8),
        vector=bench.floats(8),
    )
    bench.compile(REWRITTEN)
    for batch, length in ((1, 1), (3, 19)):
        bench.matches(bench.floats(batch, length, 8))


@case
def integer_products(bench: Bench) -> None:
    bench.model(
        "float[batch, length, 40] x, int8[rows, 40] signed",
        """bytes, scale, zero = DynamicQuantizeLinear(x)
        unsigned = MatMulInteger(bytes, w_unsigned, zero, one_zero)
        per_column = MatMulInteger(bytes, w_unsigned, zero, many_zeros)
        plain = MatMulInteger(signed, w_signed)""",
        opset=13,
        w_unsigned=bench.integers(np.uint8, 40, 33),
        w_signed=bench.integers(np.int8, 40, 33),
        one_zero=np.uint8(131),
        many_zeros=bench.integers(np.uint8, 33),
    )
    bench.compile(REWRITTEN)
    for batch, length in ((1, 1), (3, 7)):
        bench.matches(bench.floats(batch, length, 40), bench.integers(np.int8, length, 40))
