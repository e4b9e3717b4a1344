"""Offered quantizing, and products and convolutions of bytes."""

import numpy as np

from compile_cases.bench import Bench, case
from compile_cases.offering import compile_offering, matches_both_ways, matches_on_stock


@case
def offered_dynamic_quantization(bench: Bench) -> None:
    """onnxruntime's sums of pairs can saturate without VNNI, so the signed weights have 7 bits."""
    bench.model(
        "float[batch, rows, 12] x, uint8[rows, 6] odd",
        """bytes, scale, zero = DynamicQuantizeLinear(x)
        sums = MatMulInteger(bytes, w_signed, zero)
        floats = Cast<to=1>(sums)
        scales = Mul(scale, by_column)
        scaled = Mul(floats, scales)
        biased = Add(scaled, by_column)
        active = Relu(biased)

        shifted_sums = MatMulInteger(bytes, w_unsigned, zero, zeros)
        shifted_floats = Cast<to=1>(shifted_sums)
        shifted = Mul(scale, shifted_floats)
        plain_sums = MatMulInteger(bytes, w_narrow)
        plain = Cast<to=1>(plain_sums)

        integers = MatMulInteger(bytes, w_signed, zero)
        odd_sums = MatMulInteger(odd, w_odd)
        odd_floats = Cast<to=1>(odd_sums)""",
        w_signed=bench.integers(np.int8, 12, 21) // 2,
        w_unsigned=bench.integers(np.uint8, 12, 21),
        w_narrow=bench.integers(np.uint8, 12, 1),
        w_odd=bench.integers(np.uint8, 6, 3),
        zeros=bench.integers(np.uint8, 21),
        by_column=bench.floats(21) / 100,
    )
    compile_offering(bench, {"range": 1, "quantize": 1, "quantized_matmul": 2, "quantized_matmul relu": 1})
    for x in (bench.floats(1, 1, 12), bench.floats(3, 40, 12), abs(bench.floats(1, 2, 12)), np.zeros((1, 2, 12), np.float32)):
        matches_both_ways(bench, x, bench.integers(np.uint8, x.shape[1], 6))
    matches_on_stock(bench, bench.floats(2, 3, 12), bench.integers(np.uint8, 3, 6))


@case
def offered_static_quantization(bench: Bench) -> None:
    """The last three have weights that the kernels for bytes cannot take, and so use floats."""
    bench.model(
        "float[batch, 8, 5, 6] image, float[batch, 8] x",
        """image_bytes = QuantizeLinear(image, step, unsigned_zero)
        pixels = DequantizeLinear(image_bytes, step, unsigned_zero)
        w_window = DequantizeLinear<axis=0>(window_levels, six_steps)
        bias = DequantizeLinear(bias_levels, step)
        padded = Conv<pads=[1, 0, 2, 1], strides=[1, 2]>(pixels, w_window, bias)
        active = Relu(padded)
        w_grouped = DequantizeLinear(grouped_levels, step, middle)
        grouped = Conv<group=2>(pixels, w_grouped)

        x_bytes = QuantizeLinear(x, step, signed_zero)
        rows = DequantizeLinear(x_bytes, step, signed_zero)
        w_columns = DequantizeLinear<axis=1>(levels, eight_steps)
        product = MatMul(rows, w_columns)
        w_rows = DequantizeLinear<axis=0>(levels, eight_steps)
        offset = DequantizeLinear(signed_zero, step)
        turned = Gemm<transB=1, alpha=2.0>(rows, w_rows, offset)
        turned_active = Relu(turned)

        by_depth = MatMul(rows, w_rows)
        w_shifted = DequantizeLinear(levels, step, far_zero)
        shifted = MatMul(rows, w_shifted)
        shifted_active = Relu(shifted)
        w_deep = DequantizeLinear(deep_levels, step)
        deep = Conv<group=8>(pixels, w_deep)""",
        step=1 / 32,
        six_steps=abs(bench.floats(6)) / 100,
        eight_steps=abs(bench.floats(8)) / 100,
        unsigned_zero=np.uint8(100),
        signed_zero=np.int8(-7),
        middle=np.uint8(128),
        far_zero=np.int8(100),
        levels=bench.integers(np.int8, 8, 8),
        window_levels=bench.integers(np.int8, 6, 8, 3, 2),
        grouped_levels=bench.integers(np.uint8, 6, 4, 2, 2),
        deep_levels=bench.integers(np.int8, 8, 1, 2, 2),
        bias_levels=np.arange(6, dtype=np.int32),
    )
    in_bytes = {"quantized_convolution": 1, "quantized_convolution relu": 1, "quantized_matmul": 1, "quantized_matmul relu": 1}
    compile_offering(bench, {**in_bytes, "matmul": 1, "matmul relu": 1, "depthwise": 1})
    for batch in (1, 7):
        matches_both_ways(bench, bench.floats(batch, 8, 5, 6), bench.floats(batch, 8))
