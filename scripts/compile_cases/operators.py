"""Operators that are older or newer than the compiler, that it gets wrong, or that it lacks."""

import numpy as np

from compile_cases.bench import REWRITTEN, Bench, case, ints


@case
def old_opset(bench: Bench) -> None:
    bench.model(
        "float[batch, 3, 6, 8] x",
        """clipped = Clip<min=-0.5, max=0.5>(x)
        padded = Pad<pads=[0, 0, 1, 2, 0, 0, 2, 1], value=1.5>(clipped)
        sliced = Slice<starts=[1], ends=[-1], axes=[2]>(padded)
        left, right = Split<axis=3>(x)
        summed = ReduceSum<axes=[1]>(left)
        raised = Unsqueeze<axes=[0, 3]>(summed)
        kept = Dropout(right)
        larger = Upsample<mode="linear", scales=[1.0, 1.0, 2.0, 2.0]>(kept)
        shares = Softmax(x)""",
        opset=7,
    )
    bench.compile(REWRITTEN)
    bench.matches(bench.floats(2, 3, 6, 8))


@case
def new_opset(bench: Bench) -> None:
    bench.model(
        "float[n, length, 32] x, float[n, length, 16] memory, bool[n, 1, length, length] mask, int64[n, length] at",
        """normal = RMSNormalization(x, scale)
        rotated = RotaryEmbedding<num_heads=4>(normal, cosines, sines, at)
        mixed = Attention<q_num_heads=4, kv_num_heads=2>(rotated, memory, memory, mask)
        y = Swish<alpha=1.5>(mixed)""",
        opset=24,
        scale=bench.floats(32),
        cosines=bench.floats(10, 4),
        sines=bench.floats(10, 4),
    )
    bench.compile(REWRITTEN)
    mask = (bench.floats(2, 1, 3, 3) > 0) | np.eye(3, dtype=bool)
    inputs = (bench.floats(2, 3, 32), bench.floats(2, 3, 16), mask)
    bench.matches(*inputs, ints([0, 1, 2], [7, 8, 9]))
    bench.refuses(*inputs, ints([0, 1, 2], [8, 9, 10]), naming=["at", "10", "9"])


@case
def unsigned_operands(bench: Bench) -> None:
    bench.model(
        "uint8[52] bytes, uint32[n] words, uint8[batch, 2, 4] matrices",
        """quotient = Div(bytes, seven)
        remainder = Mod(bytes, seven)
        clipped = Clip(bytes, "", most)
        same = Abs(bytes)
        largest, places = TopK(bytes, count)
        halves = Div(words, two)
        shorts = Cast<to=4>(words)
        short_halves = Div(shorts, short_two)
        longs = Cast<to=13>(words)
        pooled = MaxPool<kernel_shape=[2]>(matrices)
        product = QLinearMatMul(matrices, scale, zero, weights, scale, zero, scale, zero)""",
        seven=np.uint8(7),
        most=np.uint8(200),
        count=[3],
        two=np.uint32(2),
        short_two=np.uint16(2),
        scale=0.0077,
        zero=np.uint8(120),
        weights=bench.integers(np.uint8, 3, 4, 5),
    )
    bench.compile(REWRITTEN)
    bench.matches(np.arange(0, 256, 5, dtype=np.uint8), bench.integers(np.uint32, 52), bench.integers(np.uint8, 3, 2, 4))


@case
def open_images(bench: Bench) -> None:
    """The last recipe must get the corrections too, since it is the one that others fall back on."""
    bench.model(
        "float[batch, 2, height, width] x",
        """normal = InstanceNormalization(x, scale, bias)
        greatest = MaxPool<auto_pad="SAME_UPPER", kernel_shape=[3, 3], strides=[2, 2]>(x)
        average = AveragePool<auto_pad="SAME_LOWER", kernel_shape=[2, 3], strides=[1, 2]>(x)
        rounded = Round(x)
        last = ArgMax<axis=-1, select_last_index=1>(rounded)
        center = CenterCropPad<axes=[2, 3]>(x, crop)
        places = NonZero(rounded)
        floored = Floor(x)
        other_places = NonZero(floored)
        shape = Shape(x)
        zeros = ConstantOfShape(shape)
        first = ScatterND(zeros, corner, scale)
        second = ScatterND(zeros, corner, bias)""",
        scale=bench.floats(2),
        bias=bench.floats(2),
        crop=[3, 9],
        corner=[[0, 0, 0, 0], [0, 1, 0, 0]],
    )
    for recipe in (REWRITTEN, "--recipe=plain"):
        bench.compile(recipe)
        for shape in ((2, 2, 6, 7), (1, 2, 5, 4)):
            bench.matches(bench.floats(*shape))


@case
def supplied_operators(bench: Bench) -> None:
    bench.model(
        "float[batch, 8, height, width] x",
        """mirrored = Pad<mode="reflect">(x, pads)
        edged = Pad<mode="edge">(x, pads)
        wrapped = Pad<mode="wrap">(x, pads)
        by_depth = DepthToSpace<blocksize=2>(x)
        by_column = DepthToSpace<blocksize=2, mode="CRD">(x)""",
        pads=[0, 0, 1, 0, 0, 0, 2, 3],
    )
    bench.compile(REWRITTEN)
    bench.matches(bench.floats(2, 8, 3, 5))


@case
def boolean_constants(bench: Bench) -> None:
    bench.model(
        "float[batch, 2000] x, bool[5] flags",
        "masked = Where(large, x, zero) both = And(flags, small) inverse = Not(small) either = Or(flags, no)",
        large=bench.floats(2000) > 0,
        small=np.array([True, False, False, True, True]),
        no=False,
        zero=0.0,
    )
    bench.compile(REWRITTEN)
    bench.matches(bench.floats(2, 2000), bench.floats(5) > 0)


@case
def quantized_pairs(bench: Bench) -> None:
    """The scales are powers of two, so that the order of the arithmetic cannot change a rounding."""
    bench.model(
        "float[batch, 4, 6, 6] x",
        """bytes = QuantizeLinear(x, x_scale, x_zero)
        rounded = DequantizeLinear(bytes, x_scale, x_zero)
        filters = DequantizeLinear<axis=0>(w_conv, scales, zeros)
        features = Conv<pads=[1, 1, 1, 1]>(rounded, filters)
        feature_bytes = QuantizeLinear(features, y_scale, x_zero)
        rounded_features = DequantizeLinear(feature_bytes, y_scale, x_zero)
        weights = DequantizeLinear(w_product, x_scale, x_zero)
        y = MatMul(rounded_features, weights)""",
        opset=13,
        x_scale=1 / 64,
        y_scale=1 / 8,
        x_zero=np.uint8(120),
        w_conv=bench.integers(np.int8, 3, 4, 3, 3),
        scales=[1 / 64, 1 / 128, 1 / 256],
        zeros=np.zeros(3, np.int8),
        w_product=bench.integers(np.uint8, 6, 5),
    )
    bench.compile(REWRITTEN)
    bench.matches(bench.floats(2, 4, 6, 6))


@case
def control_flow(bench: Bench) -> None:
    """The first If depends only on a fixed size, and its branches differ in rank."""
    bench.model(
        "float[batch, 1, 4] x, bool negate, int64 steps",
        """size = Shape<start=1, end=2>(x)
        is_one = Equal(size, at1)
        rows = If<
            then_branch = squeeze() => (float[batch, 4] a) { a = Squeeze(x, at1) },
            else_branch = keep() => (float[batch, 1, 4] b) { b = Identity(x) }
        >(is_one)
        chosen = If<
            then_branch = negative() => (float[batch, 4] c) { c = Neg(rows) },
            else_branch = product() => (float[batch, 4] d) { d = MatMul(rows, weights) }
        >(negate)
        repeated = Loop<body = step(int64 i, bool more, float[batch, 4] old) => (bool again, float[batch, 4] new) {
            again = Identity(more)
            new = MatMul(old, weights)
        }>(steps, yes, chosen)
        y = Relu(repeated)""",
        at1=[1],
        yes=True,
        weights=bench.floats(4, 4),
    )
    bench.compile(REWRITTEN)
    for negate in (True, False):
        bench.matches(bench.floats(3, 1, 4), np.array(negate), np.array(2))


@case
def unsupported_operators(bench: Bench) -> None:
    bench.model("float[n, 8] x", "smooth = com.microsoft.FastGelu(x) y = Relu(smooth)")
    bench.compile(fails_with=["com.microsoft.FastGelu", "smooth_node"])

    model = bench.model("float[8] x", "y = example.Relu(x)")  # It must not pass for the standard one.
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    bench.save(model)
    bench.compile(fails_with=["example.Relu", "y_node"])

    bench.model("uint8[n] file", "image = ImageDecoder(file)")
    bench.compile(fails_with=["ImageDecoder", "image_node"])

    bench.model("float[1, 5, blocks] x", "image = Col2Im(x, size, block)", size=[5, 5], block=[1, 5])
    bench.compile(REWRITTEN, fails_with=["Col2Im", "image_node", "--shape"])

    bench.model("string[n] text", "y = Identity(text)")
    bench.compile(fails_with=["input text holds strings"])
