"""Turns a call's arguments into the values that cross to the host."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ireerun._arrays import to_array
from ireerun._calls import Call, Tensor
from ireerun._errors import Error, invalid
from ireerun._host import Host
from ireerun._signature import Signature, Spec
from ireerun._wire import Array, Value

_MAX_LIST_DEPTH = 64
_LIST_ITEM = Spec("", "ref", None, None)
# What NumPy, torch and DLPack raise for something that is no tensor, or is not on the CPU.
_REFUSALS = (ValueError, TypeError, OverflowError, BufferError, RuntimeError)


def convert_all(signature: Signature, args: Sequence[object], host: Host, timeout: float | None) -> list[Value]:
    """The timeout is for each tensor that has to come from another runtime."""
    values: list[Value] = []
    for spec in signature.inputs:
        arg = args[len(values)]
        try:
            values.append(_convert(arg, spec, host, timeout, 0))
        except Error:
            raise
        except _REFUSALS as error:
            where = f"argument {len(values)} of {signature.name} ({spec.name})"
            raise invalid(f"{where}: {error}\n  the function is {signature.text}") from None
    return values


def convert_upload(value: object) -> Array:
    try:
        return to_array(value, None)
    except Error:
        raise
    except _REFUSALS as error:
        raise invalid(f"cannot upload that: {error}") from None


def _convert(arg: Any, spec: Spec, host: Host, timeout: float | None, depth: int) -> Value:
    if isinstance(arg, Call):
        arg = arg.outputs
        if not isinstance(arg, Tensor):
            raise ValueError("a call stands for its result only if it has just one; pass one of its .outputs")
    if isinstance(arg, Tensor):
        if arg._handle.host is host:
            return arg._handle
        arg = arg.numpy(timeout=timeout)
    if spec.kind == "tensor":
        return to_array(arg, spec.dtype)
    if spec.kind == "scalar":
        return _number(to_array(arg, None))
    if arg is None:
        return None
    if isinstance(arg, str):
        return arg.encode()
    if isinstance(arg, bytes | bytearray):
        return np.frombuffer(arg, np.uint8) if spec.kind == "buffer" else bytes(arg)
    if isinstance(arg, list | tuple) and spec.kind != "buffer":
        if depth >= _MAX_LIST_DEPTH:
            raise ValueError(f"lists are nested more than {_MAX_LIST_DEPTH} deep")
        return [_convert(item, _LIST_ITEM, host, timeout, depth + 1) for item in arg]
    if isinstance(arg, np.int32 | np.float32):
        return arg
    array = to_array(arg, None)
    return _number(array) if np.isscalar(arg) else array


def _number(array: Array) -> int | float:
    """The runtime checks that it fits its input."""
    if array.shape != () or array.dtype.kind == "c":
        raise ValueError(f"expected one real number, but got {array.dtype} of shape {array.shape}")
    if array.dtype.kind not in "biu":
        return float(array)
    if int(array) >= 1 << 63:
        raise ValueError(f"{array} does not fit int64")
    return int(array)
