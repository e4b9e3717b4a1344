"""One caller's connection to the host. cmd/ireerun/internal/pyhost/lane describes the turns that the two sides take."""

import contextlib
import errno
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ireerun import _errors, _wire

if sys.platform == "win32":
    from ireerun._windows import Bell, Control
else:
    from ireerun._posix import Bell, Control

__all__ = ["Control", "Lane"]

# The host keeps timeouts itself. One that is silent for this many seconds more is taken to be frozen.
_GRACE = 5.0
# A listen that takes longer was in a pause of the machine, which is not the host's fault.
_LONGEST_LISTEN = 0.1

T = TypeVar("T")


class Lane:
    """After any exception, a lane must be dropped. A failure to reach the host is an OSError with a number."""

    _is_open = False
    _bell: Bell
    _writer: _wire.Writer
    _reader: _wire.Reader
    _piece: _wire.Array

    def __init__(self, control: Control, name: int) -> None:
        self._control = control
        self._pid = os.getpid()
        self.id = name

    def open(self, timeout: float | None) -> None:
        self._bell = self._control.open_lane(self.id)
        self._is_open = True
        greeting, window = _wait(self._bell.accept, timeout)
        if greeting.startswith(_wire.ERROR):
            cause = greeting.removeprefix(_wire.ERROR).decode(errors="replace")
            raise _errors.make(_errors.UnavailableError, f"the runtime's process cannot serve another caller: {cause}")
        if greeting != _wire.MESSAGE or window is None:
            raise OSError(errno.EMFILE, "too many files are open; raise ulimit -n")  # Unless the host has ended.
        self._writer = _wire.Writer(window)
        self._reader = _wire.Reader(window)
        self._piece = np.frombuffer(window, np.uint8, offset=_wire.PIECE_START)

    def drop(self) -> None:
        """Cancels the request under way. In the child of a fork, it only closes this process's copy."""
        if not self._is_open:
            return
        if self._pid == os.getpid():
            with contextlib.suppress(OSError):  # The host has ended.
                self._control.drop_lane(self.id)
        self._is_open = False
        self._bell.close()

    __del__ = drop

    def exchange(
        self, head: _wire.Head, released: Sequence[int], values: Sequence[_wire.Value], timeout: float | None
    ) -> list[Any] | _errors.Error:
        """Returns the reply, or the host's error, after which the lane is still good."""
        outgoing = self._writer.write(head, released, values)
        bell = self._ask(_wire.MESSAGE, timeout)
        if bell == _wire.PIECE:
            bell = self._send(outgoing, timeout)
        if bell != _wire.ERROR:
            reply, incoming = self._reader.read()
            if bell == _wire.MESSAGE or self._receive(incoming, timeout) != _wire.ERROR:
                return reply
        (described,), _ = self._reader.read()
        return _errors.decode(described)

    def _send(self, pieces: Sequence[_wire.Array], timeout: float | None) -> bytes:
        for piece in pieces:
            self._piece[: len(piece)] = piece
            bell = self._ask(_wire.PIECE, timeout)
            if bell != _wire.PIECE:
                return bell
        raise _errors.make(_errors.InternalError, "the runtime's process has asked for more data than the request has")

    def _receive(self, pieces: Sequence[_wire.Array], timeout: float | None) -> bytes:
        for piece in pieces:
            bell = self._ask(_wire.PIECE, timeout)
            if bell != _wire.PIECE:
                return bell
            piece[:] = self._piece[: len(piece)]
        return self._ask(_wire.PIECE, timeout)

    def _ask(self, bell: bytes, timeout: float | None) -> bytes:
        """Gives the host its turn, and returns the bell with which it ends that."""
        answer = self._bell.listen(bell)
        if answer is None:
            answer = _wait(self._bell.listen, timeout)
        if not answer:
            raise OSError(errno.ECONNRESET, "the connection has ended")
        return answer


def _wait(listen: Callable[[], T | None], timeout: float | None) -> T:
    silence = 0.0
    before = time.monotonic()
    while (heard := listen()) is None:
        now = time.monotonic()
        silence += min(now - before, _LONGEST_LISTEN)
        before = now
        if timeout is not None and silence > timeout + _GRACE:
            cause = f"the timeout of {timeout:g}s has passed, and the runtime's process does not answer; it may be stopped"
            raise _errors.make(_errors.DeadlineExceededError, cause)
    return heard
