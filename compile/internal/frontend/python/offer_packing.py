"""Lays weights out as the kernels read them. The layouts are stored in modules, and are the same for every CPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlir_code import Size, Value

Array = NDArray[Any]

LANES = 16
STRIP = 64
WORD_BYTES = 4
# The points at which Winograd's transforms interpolate, beside infinity, by the side of a tile of results.
POINTS: dict[int, list[float]] = {2: [0, 1, -1], 4: [0, 0.625, -0.625, 1.5, -1.5]}


def padded(columns: int) -> int:
    return -(-columns // LANES) * LANES


def pad(array: Array) -> Array:
    """Fills the last axis up to whole vectors."""
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, padded(array.shape[-1]) - array.shape[-1])])


def pack(matrix: Array) -> Array:
    """Returns strips of 64 columns, each row by row. The last is as wide as its columns, in whole vectors."""
    steps, columns = matrix.shape
    packed = np.empty(steps * padded(columns), matrix.dtype)
    for first in range(0, columns, STRIP):
        strip = pad(matrix[:, first : first + STRIP])
        packed[first * steps : first * steps + strip.size] = strip.ravel()
    return packed


def place(step: Value, column: Value, steps: Size, columns: int) -> Value:
    """Returns where `pack` puts an element."""
    first = column // STRIP * STRIP
    width = (padded(columns) - first).apply("arith.minui", STRIP)
    return first * steps + step * width + column % STRIP


def pack_bytes(matrix: Array) -> Array:
    """Packs each four rows of signed bytes as one of words."""
    depth, columns = matrix.shape
    fours = np.ascontiguousarray(matrix.reshape(depth // WORD_BYTES, WORD_BYTES, columns).transpose(0, 2, 1))
    return pack(fours.view("<i4")[..., 0])


def input_matrix(side: int) -> Array:
    """Has, for each point, the coefficients of the polynomial whose roots are the other points."""
    points = POINTS[side]
    rows = [np.polynomial.polynomial.polyfromroots(points[:i] + points[i + 1 :]) for i in range(len(points) + 1)]
    return np.array([np.pad(row, (0, side + 2 - len(row))) for row in rows])


def output_matrix(side: int) -> Array:
    return _powers(side, side).T


def _powers(side: int, count: int) -> Array:
    """Infinity counts only for the highest power."""
    return np.vstack([np.vander(np.array(POINTS[side], np.float64), count, increasing=True), np.eye(count)[-1]])


def to_winograd(weights: Array, side: int) -> Array:
    """Takes 3 x 3 x channels x columns, and returns a row for each channel of each point."""
    points = POINTS[side]
    distances = [np.prod([point - other for other in points if other != point]) for point in points]
    matrix = _powers(side, 3) / np.array([*distances, 1])[:, None]
    transformed = np.kron(matrix, matrix) @ weights.reshape(9, -1)
    return np.asarray(transformed, np.float32).reshape(-1, weights.shape[-1])
