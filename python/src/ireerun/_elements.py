"""NumPy's dtypes, and IREE's numbers for the same element types."""

from typing import Any

import ml_dtypes
import numpy as np

DType = np.dtype[Any]

I32 = 0x10000020
I64 = 0x10000040
F32 = 0x21000020
F64 = 0x21000040

# Most of a module's integers have no sign. They stand for NumPy's signed ones.
NUMBERS: dict[DType, int] = {
    np.dtype(np.bool_): 0x13000008,
    np.dtype(np.int8): 0x10000008,
    np.dtype(np.int16): 0x10000010,
    np.dtype(np.int32): I32,
    np.dtype(np.int64): I64,
    np.dtype(np.uint8): 0x12000008,
    np.dtype(np.uint16): 0x12000010,
    np.dtype(np.uint32): 0x12000020,
    np.dtype(np.uint64): 0x12000040,
    np.dtype(np.float16): 0x21000010,
    np.dtype(np.float32): F32,
    np.dtype(np.float64): F64,
    np.dtype(np.complex64): 0x23000040,
    np.dtype(np.complex128): 0x23000080,
    np.dtype(ml_dtypes.bfloat16): 0x22000010,
    np.dtype(ml_dtypes.float8_e5m2): 0x24000008,
    np.dtype(ml_dtypes.float8_e4m3fn): 0x25000008,
    np.dtype(ml_dtypes.float8_e5m2fnuz): 0x26000008,
    np.dtype(ml_dtypes.float8_e4m3fnuz): 0x27000008,
    np.dtype(ml_dtypes.float8_e8m0fnu): 0x28000008,
}

DTYPES: dict[int, DType] = {
    **{number: dtype for dtype, number in NUMBERS.items()},
    0x11000008: np.dtype(np.int8),
    0x11000010: np.dtype(np.int16),
    0x11000020: np.dtype(np.int32),
    0x11000040: np.dtype(np.int64),
}


def dtype_of(number: int) -> DType:
    """Returns raw bytes of the right width for a type that NumPy lacks."""
    dtype = DTYPES.get(number)
    return np.dtype((np.void, (number & 0xFF) // 8)) if dtype is None else dtype


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "biu"
