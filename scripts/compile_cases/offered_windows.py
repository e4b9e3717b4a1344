"""Offered convolutions, pools, resizing and copies."""

import numpy as np

from compile_cases.bench import Array, Bench, case
from compile_cases.offering import compile_offering, matches_both_ways, matches_on_stock


@case
def offered_convolutions(bench: Bench) -> None:
    bench.model(
        "float[batch, 16, height, width] x, float[1, 16, 11, 13] fixed, float[batch, 4, length] line, float[5] given_bias",
        """tiled = Conv<pads=[1, 1, 1, 1]>(x, w_square, channel)
        normal = BatchNormalization(tiled, channel, channel, channel, variance)
        active = Relu(normal)
        point = Conv(active, w_point)
        residual = Add(point, active)
        deep = Conv<group=16, pads=[2, 0, 1, 3], dilations=[2, 1], strides=[1, 2]>(residual, w_deep, channel)
        clipped = HardSwish(deep)

        small_tiles = Conv<pads=[0, 3, 2, 0]>(fixed, w_square)
        lower = Conv<auto_pad="SAME_LOWER", strides=[2, 3]>(fixed, w_even, given_bias)
        grouped = Conv<group=4, pads=[1, 0, 0, 1]>(x, w_grouped)
        multiplied = Conv<group=16>(fixed, w_multiplied)
        framed = Conv<pads=[1, 0, 0, 2]>(fixed, w_point)
        along = Conv<strides=[2], pads=[1, 0], dilations=[2]>(line, w_line)""",
        w_square=bench.floats(16, 16, 3, 3) / 12,
        w_point=bench.floats(16, 16, 1, 1) / 4,
        w_deep=bench.floats(16, 1, 2, 3),
        w_even=bench.floats(5, 16, 2, 4),
        w_grouped=bench.floats(20, 4, 2, 2),
        w_multiplied=bench.floats(32, 1, 3, 3),
        w_line=bench.floats(6, 4, 3),
        channel=bench.floats(16),
        variance=abs(bench.floats(16)) + 1,
    )
    kernels = {"winograd tile4 relu": 1, "winograd tile2": 1, "matmul add": 1, "depthwise hard swish": 1, "convolution": 5}
    compile_offering(bench, {**kernels, "transpose": 10})

    def inputs(batch: int, height: int, width: int, length: int) -> list[Array]:
        return [bench.floats(*shape) for shape in [(batch, 16, height, width), (1, 16, 11, 13), (batch, 4, length), (5,)]]

    for sizes in ((1, 1, 1, 4), (2, 9, 14, 11)):
        matches_both_ways(bench, *inputs(*sizes))
    matches_on_stock(bench, *inputs(2, 5, 3, 6))
    bench.refuses(*inputs(1, 3, 3, 1), naming=["along_node", "smaller than its window"])


@case
def offered_transposed_convolutions(bench: Bench) -> None:
    bench.model(
        "float[batch, 3, height, width] x, float[2, 3, 5] line, float[1, 3, 4, 5] fixed",
        """doubled = ConvTranspose<strides=[2, 2]>(x, w_block, bias)
        uneven = ConvTranspose<strides=[2, 3], pads=[1, 0, 1, 2], output_padding=[1, 2]>(x, w_oblong, bias)
        gaps = ConvTranspose<strides=[4], output_padding=[3]>(line, w_line)
        dilated = ConvTranspose<dilations=[2, 1]>(fixed, w_block)
        grouped = ConvTranspose<group=3>(fixed, w_block)""",
        w_block=bench.floats(3, 2, 2, 2),
        w_oblong=bench.floats(3, 2, 3, 4),
        w_line=bench.floats(3, 2, 2),
        bias=bench.floats(2),
    )
    compile_offering(bench, {"matmul": 1, "convolution": 2})
    for shape in ((1, 3, 1, 1), (2, 3, 4, 7)):
        matches_both_ways(bench, bench.floats(*shape), bench.floats(2, 3, 5), bench.floats(1, 3, 4, 5))


@case
def offered_pools_and_resizing(bench: Bench) -> None:
    bench.model(
        "float[batch, 19, height, width] x, float[1, 19, 5, 7] fixed",
        """greatest = MaxPool<kernel_shape=[3, 2], strides=[2, 1], pads=[1, 1, 1, 0]>(x)
        dilated = MaxPool<kernel_shape=[2, 2], dilations=[2, 3]>(fixed)
        average = AveragePool<kernel_shape=[2, 3], pads=[1, 1, 0, 1], count_include_pad=1>(x)
        nearest = Resize(x, "", whole)
        centres = Resize<mode="linear">(x, "", whole)
        corners = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, "", whole)
        starts = Resize<mode="linear", coordinate_transformation_mode="asymmetric">(fixed, "", "", sizes)

        ceiling = MaxPool<kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1>(fixed)
        inner_average = AveragePool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(fixed)
        rounded = Resize<coordinate_transformation_mode="asymmetric">(fixed, "", whole)
        fractional = Resize<mode="linear">(fixed, "", fractions)""",
        whole=[1.0, 1.0, 2.0, 3.0],
        fractions=[1.0, 1.0, 1.5, 1.5],
        sizes=[1, 19, 3, 11],
    )
    compile_offering(bench, {"max_pool": 2, "depthwise": 1, "resize": 4})
    for shape in ((1, 19, 1, 1), (2, 19, 6, 9)):
        matches_both_ways(bench, bench.floats(*shape) - 3, bench.floats(1, 19, 5, 7))


@case
def offered_copies(bench: Bench) -> None:
    bench.model(
        "float[batch, rows, 9] x, float[items, past, 9] cache, float[2, 3, 4, 5] fixed, int32[2, 3, 9] whole",
        """appended = Concat<axis=1>(cache, x)
        repeated = Concat<axis=-1>(x, x, x)
        with_constant = Concat<axis=2>(constant, fixed)
        turned = Transpose<perm=[0, 2, 1]>(x)
        by_row = Transpose<perm=[1, 0, 2]>(x)
        rotated = Transpose<perm=[2, 3, 0, 1]>(fixed)

        stacked = Concat<axis=0>(fixed, fixed)
        narrow = Concat<axis=3>(fixed, fixed)
        reversed = Transpose(fixed)
        integers = Concat<axis=2>(whole, whole)
        turned_integers = Transpose<perm=[0, 2, 1]>(whole)""",
        constant=bench.floats(2, 3, 2, 5),
    )
    compile_offering(bench, {"concatenate": 3, "transpose": 3})
    fixed = [bench.floats(2, 3, 4, 5), bench.integers(np.int32, 2, 3, 9)]
    for batch, rows, past in ((1, 1, 0), (3, 21, 2), (2, 0, 1), (0, 2, 2)):
        matches_both_ways(bench, bench.floats(batch, rows, 9), bench.floats(batch, past, 9), *fixed, tolerance=0)
    bench.refuses(bench.floats(2, 1, 9), bench.floats(3, 1, 9), *fixed, naming=["appended_node", "to be equal"])
