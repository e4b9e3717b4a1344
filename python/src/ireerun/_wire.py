"""Writes requests into a lane's window, and reads replies. cmd/ireerun/internal/pyhost/lane describes the format."""

import enum
import functools
import mmap
import struct
from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ireerun import _elements
from ireerun._errors import invalid

PROTOCOL = 1

INLINE_END = 2 << 20
MESSAGE_END = 3 << 20
PIECE_SIZE = 2 << 20
WINDOW_SIZE = MESSAGE_END + PIECE_SIZE

MESSAGE = b"M"
LONG_MESSAGE = b"L"
PIECE = b"P"
ERROR = b"E"

ORDER = struct.Struct("<4Q")
OPEN_LANE = 1
DROP_LANE = 2

_NONE, _INT, _FLOAT, _ARRAY, _BYTES, _LIST, _HANDLE = range(7)
_WORD = struct.Struct("<q")
_HEAD = struct.Struct("<6q")
_VALUE = struct.Struct("<3q")
_FLOAT_VALUE = struct.Struct("<2qd")


class Operation(enum.IntEnum):
    OPEN = 0
    LOAD = enum.auto()
    CLONE = enum.auto()
    RESET = enum.auto()
    CLOSE_MODEL = enum.auto()
    CALL = enum.auto()
    START = enum.auto()
    RESULT = enum.auto()
    DONE = enum.auto()
    CANCEL = enum.auto()
    WATCH = enum.auto()
    NEXT_FINISHED = enum.auto()
    UPLOAD = enum.auto()
    DOWNLOAD = enum.auto()
    DESCRIBE_TENSOR = enum.auto()


class Named(Protocol):
    """Something that the host holds."""

    id: int


Array: TypeAlias = NDArray[Any]
Value: TypeAlias = "Array | bytes | int | float | np.int32 | np.float32 | list[Value] | Named | None"
# The operation, its target, the ID of what it makes, a function's index, and a timeout in nanoseconds or 0.
Head: TypeAlias = tuple[int, int, int, int, int]


def write_request(window: mmap.mmap, head: Head, released: Sequence[int], values: Sequence[Value]) -> list[Array]:
    """Returns the bytes of each value that has to follow in pieces."""
    _HEAD.pack_into(window, 0, *head, len(released))
    at = _HEAD.size
    if released:
        struct.pack_into(f"<{len(released)}q", window, at, *released)
        at += _WORD.size * len(released)
    _WORD.pack_into(window, at, len(values))
    large: list[Array] = []
    _write_values(window, at + _WORD.size, values, large)
    return large


def _write_values(window: mmap.mmap, at: int, values: Sequence[Value], large: list[Array]) -> int:
    for value in values:
        if isinstance(value, np.ndarray):
            at = _write_data(window, at, _array_start(value.dtype, value.shape), value, large)
        elif isinstance(value, bytes):
            at = _write_data(window, at, _VALUE.pack(_BYTES, 0, len(value)), np.frombuffer(value, np.uint8), large)
        elif isinstance(value, list):
            _VALUE.pack_into(window, at, _LIST, 0, len(value))
            at = _write_values(window, at + _VALUE.size, value, large)
        else:
            window[at : at + _VALUE.size] = _small_value(value)
            at += _VALUE.size
        if at > MESSAGE_END:
            raise invalid("the arguments have too many items; pass tensors, not long lists")
    return at


def _small_value(value: "int | float | np.int32 | np.float32 | Named | None") -> bytes:
    if value is None:
        return _VALUE.pack(_NONE, 0, 0)
    if isinstance(value, int | np.int32):
        return _VALUE.pack(_INT, _elements.I64 if isinstance(value, int) else _elements.I32, value)
    if isinstance(value, float | np.float32):
        return _FLOAT_VALUE.pack(_FLOAT, _elements.F64 if isinstance(value, float) else _elements.F32, value)
    return _VALUE.pack(_HANDLE, 0, value.id)


@functools.lru_cache(maxsize=1024)
def _array_start(dtype: _elements.DType, shape: tuple[int, ...]) -> bytes:
    return struct.pack(f"<{3 + len(shape)}q", _ARRAY, _elements.NUMBERS[dtype], len(shape), *shape)


def _write_data(window: mmap.mmap, at: int, start: bytes, array: Array, large: list[Array]) -> int:
    data_at = at + len(start)
    window[at:data_at] = start
    size = array.nbytes
    if size > INLINE_END - data_at:
        large.append(_bytes_of(np.ascontiguousarray(array)))
        return data_at
    np.ndarray(array.shape, array.dtype, window, data_at)[...] = array
    return data_at + _padded(size)


class Reply:
    """The values of a reply. Its `large` arrays must be filled from pieces before `values` is used."""

    __slots__ = ("_at", "_window", "large", "values")

    def __init__(self, window: mmap.mmap) -> None:
        self._window = window
        self._at = _WORD.size
        self.large: list[Array] = []
        self.values = self._read_values(_WORD.unpack_from(window)[0])

    def _read_values(self, count: int) -> list[Any]:
        window = self._window
        values: list[Any] = []
        for _ in range(count):
            kind, element, number = _VALUE.unpack_from(window, self._at)
            self._at += _VALUE.size
            if kind == _ARRAY:
                shape = struct.unpack_from(f"<{number}q", window, self._at)
                self._at += _WORD.size * number
                values.append(self._read_data(np.empty(shape, _elements.dtype_of(element))))
            elif kind == _BYTES:
                data = bytearray(number)
                self._read_data(np.frombuffer(data, np.uint8))
                values.append(data)
            elif kind == _LIST:
                values.append(self._read_values(number))
            elif kind == _FLOAT:
                values.append(_FLOAT_VALUE.unpack_from(window, self._at - _VALUE.size)[2])
            else:
                values.append(number if kind == _INT else None)
        return values

    def _read_data(self, array: Array) -> Array:
        size = array.nbytes
        if size > INLINE_END - self._at:
            self.large.append(_bytes_of(array))
        else:
            array[...] = np.ndarray(array.shape, array.dtype, self._window, self._at)
            self._at += _padded(size)
        return array


def pieces_of(large: list[Array]) -> list[Array]:
    return [data[at : at + PIECE_SIZE] for data in large for at in range(0, len(data), PIECE_SIZE)]


def _bytes_of(contiguous: Array) -> Array:
    return contiguous.reshape(-1).view(np.uint8)


def _padded(size: int) -> int:
    return (size + 7) & ~7
