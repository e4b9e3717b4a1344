"""Writes requests into a lane's window, and reads replies. cmd/ireerun/internal/pyhost/lane describes the format.

A small call spends most of its time in Python, whose code is cold after each wait. So both directions remember the last
message, and one that has the same arrays again only has their data copied.
"""

import mmap
import struct
from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ireerun import _elements
from ireerun._errors import invalid

PROTOCOL = 1

_REQUEST_START = 0
_REPLY_START = 1 << 20
_DATA_START = 2 << 20
PIECE_START = 4 << 20
WINDOW_SIZE = 6 << 20

MESSAGE = b"M"
LONG_MESSAGE = b"L"
PIECE = b"P"
ERROR = b"E"

ORDER = struct.Struct("<4Q")
OPEN_LANE = 1
DROP_LANE = 2

_NONE, _INT, _FLOAT, _ARRAY, _BYTES, _LIST, _HANDLE = range(7)
_WORD_SIZE = 8
_NDARRAY = np.ndarray  # Attributes of numpy are slow to look up.


class Operation:
    """Is no Enum, whose members are slow to look up."""

    OPEN = 0
    LOAD = 1
    CLONE = 2
    RESET = 3
    CLOSE_MODEL = 4
    CALL = 5
    START = 6
    RESULT = 7
    DONE = 8
    CANCEL = 9
    WATCH = 10
    NEXT_FINISHED = 11
    UPLOAD = 12
    DOWNLOAD = 13
    DESCRIBE_TENSOR = 14


class Named(Protocol):
    """Something that the host holds."""

    id: int


Array: TypeAlias = NDArray[Any]
Value: TypeAlias = "Array | bytes | int | float | np.int32 | np.float32 | list[Value] | Named | None"
# The operation, its target, the ID of what it makes, a function's index, and a timeout in nanoseconds or 0.
Head: TypeAlias = tuple[int, int, int, int, int]


class _Data:
    """Finds the places of one message's data."""

    def __init__(self, window: mmap.mmap) -> None:
        self._window = window
        self._at = _DATA_START
        self.places: list[Array] = []
        self.pieces: list[Array] = []

    def take(self, array: Array) -> Array | None:
        """Returns the array's place in the window, or None if it has to cross in pieces."""
        if array.nbytes > PIECE_START - self._at:
            data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            size = WINDOW_SIZE - PIECE_START
            self.pieces += [data[at : at + size] for at in range(0, len(data), size)]
            return None
        place: Array = np.ndarray(array.shape, array.dtype, self._window, self._at)
        self._at += array.nbytes + -array.nbytes % _WORD_SIZE
        self.places.append(place)
        return place

    def has_all_of(self, values: Sequence[object]) -> bool:
        """Returns whether each value is an array with a place."""
        return len(self.places) == len(values) and all(isinstance(value, np.ndarray) for value in values)


class Writer:
    def __init__(self, window: mmap.mmap) -> None:
        self._window = window
        self._last_head: Head | None = None
        self._last_places: list[Array] = []

    def write(self, head: Head, released: Sequence[int], values: Sequence[Any]) -> Sequence[Array]:
        """Returns the pieces that have to follow."""
        if head == self._last_head and not released and len(values) == len(self._last_places):
            position = 0
            for place in self._last_places:
                value = values[position]
                if type(value) is not _NDARRAY or value.dtype is not place.dtype or value.shape != place.shape:
                    break
                place[...] = value
                position += 1  # noqa: SIM113 - With zip or enumerate, a small call takes measurably longer.
            else:
                return ()
        data = _Data(self._window)
        words = [*head, len(released), *released, len(values)]
        _encode(values, words, data)
        if len(words) * _WORD_SIZE > _REPLY_START:
            raise invalid("the arguments have too many items; pass tensors, not long lists")
        struct.pack_into(f"<{len(words)}q", self._window, _REQUEST_START, *words)
        self._last_head = head if not released and data.has_all_of(values) else None
        self._last_places = data.places
        return data.pieces


def _encode(values: Sequence[Value], words: list[int], data: _Data) -> None:
    for value in values:
        if isinstance(value, np.ndarray):
            words += (_ARRAY, _elements.NUMBERS[value.dtype], value.ndim, *value.shape)
            _put(value, data)
        elif isinstance(value, bytes):
            words += (_BYTES, 0, len(value))
            _put(np.frombuffer(value, np.uint8), data)
        elif isinstance(value, list):
            words += (_LIST, 0, len(value))
            _encode(value, words, data)
        elif isinstance(value, (int, np.int32)):
            words += (_INT, _elements.I64 if isinstance(value, int) else _elements.I32, int(value))
        elif isinstance(value, (float, np.float32)):
            (bits,) = struct.unpack("<q", struct.pack("<d", value))
            words += (_FLOAT, _elements.F64 if isinstance(value, float) else _elements.F32, bits)
        elif value is None:
            words += (_NONE, 0, 0)
        else:
            words += (_HANDLE, 0, value.id)


def _put(array: Array, data: _Data) -> None:
    place = data.take(array)
    if place is not None:
        place[...] = array


class Reader:
    def __init__(self, window: mmap.mmap) -> None:
        self._window = window
        self._at = _REPLY_START
        self._last_words: bytes | None = None
        self._last_places: list[Array] = []

    def read(self) -> tuple[list[Any], Sequence[Array]]:
        """Returns the values, and the pieces of them that are still to be filled."""
        if self._window[_REPLY_START : self._at] == self._last_words:
            return [*map(_NDARRAY.copy, self._last_places)], ()
        self._at = _REPLY_START
        data = _Data(self._window)
        values = self._values(self._words(1)[0], data)
        self._last_words = self._window[_REPLY_START : self._at] if data.has_all_of(values) else None
        self._last_places = data.places
        return values, data.pieces

    def _words(self, count: int) -> tuple[int, ...]:
        words = struct.unpack_from(f"<{count}q", self._window, self._at)
        self._at += count * _WORD_SIZE
        return words

    def _values(self, count: int, data: _Data) -> list[Any]:
        values: list[Any] = []
        for _ in range(count):
            kind, element, number = self._words(3)
            if kind == _ARRAY:
                values.append(np.empty(self._words(number), _elements.dtype_of(element)))
                _fill(values[-1], data)
            elif kind == _BYTES:
                values.append(bytearray(number))
                _fill(np.frombuffer(values[-1], np.uint8), data)
            elif kind == _LIST:
                values.append(self._values(number, data))
            elif kind == _FLOAT:
                values.append(struct.unpack("<d", struct.pack("<q", number))[0])
            else:
                values.append(number if kind == _INT else None)
        return values


def _fill(array: Array, data: _Data) -> None:
    place = data.take(array)
    if place is not None:
        array[...] = place
