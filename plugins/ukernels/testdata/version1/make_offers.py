"""Writes the model from which offers.vmfb was compiled. It offers version 1 of each kernel, mostly with open sizes.

    python make_offers.py offers.onnx
    ireerun compile offers.onnx --device=x86-64 --recipe=offered

The module stands for those that users have stored, so it is never made again. A later kernel gets a sample of its own.
"""

import math
import sys

import numpy as np
import onnx
from onnx import numpy_helper

MODEL = """
<ir_version: 10, opset_import: ["" : 20]>
offers (float[batch, 16, height, width] image, float[1, 16, 14, 14] tile,
        float[batch, length, 32] rows, float[length, length] mask)
    => (float[?, ?, ?, ?] pictures, float[?, ?, ?, ?] tiles, float[?, ?, ?, ?] levels,
        float[?, ?, ?] mixed, float[?, ?, ?, ?] weights, float[?, ?, ?] counted)
<float step = {0.03125}, uint8 middle = {120}, float fine = {0.001}, uint8 centre = {131}, float[4] twice = {1, 1, 2, 2},
 int64[4] split = {0, 0, 2, 16}, int64[3] joined = {0, 0, 32}>
{
    large = Conv <pads = [1, 1, 1, 1]> (image, square, bias)
    summed = Add (large, image)
    rectified = Relu (summed)
    grouped = Conv <group = 2, strides = [2, 1], dilations = [1, 2], pads = [1, 2, 1, 2]> (rectified, groups)
    leaky = LeakyRelu <alpha = 0.25> (grouped)
    filtered = Conv <group = 20, pads = [1, 1, 1, 1]> (leaky, filters)
    hard = HardSwish (filtered)
    pooled = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (hard)
    both = Concat <axis = 1> (pooled, leaky)
    pictures = Resize <mode = "linear"> (both, , twice)

    small = Conv <pads = [1, 1, 1, 1]> (tile, square)
    gate = Sigmoid (small)
    tiles = Mul (small, gate)

    bytes = QuantizeLinear (image, step, middle)
    rounded = DequantizeLinear (bytes, step, middle)
    coarse = DequantizeLinear (signed, fine)
    levels = Conv <pads = [1, 1, 1, 1]> (rounded, coarse)

    normal = LayerNormalization (rows, gains)
    projected = MatMul (normal, matrix)
    smooth = Gelu (projected)
    by_head = Reshape (smooth, split)
    queries = Transpose <perm = [0, 2, 1, 3]> (by_head)
    keys = Transpose <perm = [0, 2, 3, 1]> (by_head)
    scores = MatMul (queries, keys)
    masked = Add (scores, mask)
    weights = Softmax (masked)
    attended = MatMul (weights, queries)
    by_row = Transpose <perm = [0, 2, 1, 3]> (attended)
    mixed = Reshape (by_row, joined)

    row_bytes, scale, zero = DynamicQuantizeLinear (rows)
    sums = MatMulInteger (row_bytes, unsigned, zero, centre)
    floats = Cast <to = 1> (sums)
    scales = Mul (scale, fine)
    scaled = Mul (floats, scales)
    counted = Gelu <approximate = "tanh"> (scaled)
}
"""


def main() -> None:
    random = np.random.default_rng(0)
    shapes = {"square": (16, 16, 3, 3), "groups": (20, 8, 3, 3), "filters": (20, 1, 3, 3), "matrix": (32, 32)}
    weights = {name: random.normal(0, math.prod(shape[1:]) ** -0.5, shape).astype(np.float32) for name, shape in shapes.items()}
    weights |= {name: random.standard_normal(count, np.float32) for name, count in {"bias": 16, "gains": 32}.items()}
    signed = random.integers(-127, 128, (7, 16, 3, 3), np.int8)
    unsigned = random.integers(0, 256, (32, 70), np.uint8)
    model = onnx.parser.parse_model(MODEL)
    for name, array in [*weights.items(), ("signed", signed), ("unsigned", unsigned)]:
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    onnx.save(model, sys.argv[1])


if __name__ == "__main__":
    main()
