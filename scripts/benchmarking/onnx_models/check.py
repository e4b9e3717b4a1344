"""Compares a module's results with onnxruntime's."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarking.onnx_models.commands import Ireerun, Module
from benchmarking.onnx_models.rows import Row
from benchmarking.onnx_models.time_onnxruntime import open_session

TOLERANCE = 1e-3  # Both absolute and relative.
LEAST_COSINE = 0.98  # onnxruntime with and without its graph optimizations agree to only 0.988.


class Mismatch(Exception):
    pass


def largest_difference(name: str, actual: NDArray[Any], expected: NDArray[Any]) -> float:
    difference = float(np.abs(actual - expected).max())
    if not np.allclose(actual, expected, rtol=TOLERANCE, atol=TOLERANCE):
        raise Mismatch(f"{name} differs from onnxruntime's by up to {difference:.2g}")
    return difference


def least_cosine(name: str, actual: NDArray[Any], expected: NDArray[Any]) -> float:
    """Compares each sentence by the mean over its tokens. One rounding to int8 that differs can move a single token far."""
    lengths = np.linalg.norm(actual, axis=-1) * np.linalg.norm(expected, axis=-1)
    cosine = float(((actual * expected).sum(axis=-1) / lengths).mean(axis=-1).min())
    if not cosine >= LEAST_COSINE:  # Also if it is NaN.
        raise Mismatch(f"{name} has a cosine similarity to onnxruntime's of only {cosine:.4f}")
    return cosine


def check(ireerun: Ireerun, module: Module, model: Path, row: Row, inputs: Path) -> str:
    """Returns how near the results are, or raises Mismatch."""
    session = open_session(model, ireerun.threads)
    names = [output.name for output in session.get_outputs()]
    results = session.run(names, dict(np.load(inputs)))
    compare = least_cosine if row.quantized else largest_difference
    figures = []
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, f"{index}.npy") for index in range(len(names))]
        ireerun.run(module, inputs, files)
        for name, file, expected in zip(names, files, results, strict=True):
            actual = np.load(file)
            if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
                raise Mismatch(f"{name} is {actual.dtype} {actual.shape}, not {expected.dtype} {expected.shape}")
            figures.append(compare(name, actual, expected))
    return f"least cosine similarity {min(figures):.4f}" if row.quantized else f"largest difference {max(figures):.1e}"
