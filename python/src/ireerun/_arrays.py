"""Makes NumPy arrays of whatever stands for a tensor."""

import sys
from typing import Any

import ml_dtypes
import numpy as np

from ireerun import _elements
from ireerun._elements import DType
from ireerun._wire import Array


def to_array(value: Any, dtype: DType | None) -> Array:
    """Returns an array that can cross to the host. It raises ValueError or another built-in error, which the caller words.

    Numbers and lists become the dtype if one is given. An array is never converted, since that could change the result.
    """
    array = _adopt(value)
    if array is None:
        array = np.asarray(value)
        if dtype is not None and array.dtype in _elements.NUMBERS:
            array = _cast(array, dtype)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype not in _elements.NUMBERS:
        raise ValueError(f"a {type(value).__name__} with elements of dtype {array.dtype} is not a tensor of numbers")
    if dtype is not None and not _fits(array.dtype, dtype):
        raise ValueError(f"expected {dtype}, but got {array.dtype}; convert it first, as with .astype({str(dtype)!r})")
    return array


def _adopt(value: Any) -> Array | None:
    """Returns None for a value that has no dtype of its own, or is one number."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        return _from_torch(torch, value)
    if isinstance(value, np.generic):
        return None
    if hasattr(value, "__array__"):
        return np.asarray(value)
    if hasattr(value, "__dlpack__"):
        return np.from_dlpack(value)
    return None


def _from_torch(torch: Any, tensor: Any) -> Array:
    small_float = getattr(ml_dtypes, str(tensor.dtype).removeprefix("torch."), None)
    if small_float is None:
        return np.asarray(tensor.numpy(force=True))
    bits = tensor.detach().resolve_neg().view(torch.int16 if tensor.element_size() == 2 else torch.int8)
    array: Array = bits.numpy(force=True).view(small_float)
    return array


def _cast(array: Array, dtype: DType) -> Array:
    """Rounds floats, and refuses any other change."""
    if array.dtype.kind == "c" and dtype.kind != "c":
        raise ValueError(f"expected {dtype}, but got complex numbers")
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
        kept = cast == array if _elements.is_integer(dtype) else np.isfinite(cast) == np.isfinite(array)
    if not np.all(kept):
        raise ValueError(f"{array[np.logical_not(kept)].flat[0]} does not fit {dtype}")
    return cast


def _fits(given: DType, wanted: DType) -> bool:
    """Leaves the signs of integers to the runtime, which knows whether the model has declared one."""
    if _elements.is_integer(given) and _elements.is_integer(wanted):
        return given.itemsize == wanted.itemsize
    return given == wanted
