"""Starts the host, and makes lanes to it, on Windows. Its classes are those of _posix.py."""

import _winapi
import errno
import mmap
import multiprocessing.connection
import os
import secrets
import subprocess
import sys
from collections.abc import Mapping

from ireerun import _wire

assert sys.platform == "win32"

# A wait returns this often, so that Python runs the handler of a signal that has not interrupted it.
_WAKE_SECONDS = 0.05


class Bell:
    """Python's end of a lane's pipe."""

    def __init__(self, near: multiprocessing.connection.PipeConnection, window: mmap.mmap) -> None:
        self._pipe = near
        self._window = window

    def listen(self, after: bytes = b"") -> bytes | None:
        if after:
            self._pipe.send_bytes(after)
        try:
            return self._pipe.recv_bytes() if self._pipe.poll(_WAKE_SECONDS) else None
        except EOFError:
            return b""

    def accept(self) -> tuple[bytes, mmap.mmap | None] | None:
        greeting = self.listen()
        return None if greeting is None else (greeting, self._window)

    def close(self) -> None:
        self._pipe.close()


class Control:
    """The host's process, and the pipe that is its standard input."""

    def __init__(self, command: list[str], folder: str | None, variables: Mapping[str, str]) -> None:
        # In a group of its own it gets no Ctrl-C. It shares the console only to write its log there.
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | (0 if os.isatty(2) else subprocess.CREATE_NO_WINDOW)
        self.process = subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            cwd=folder,
            env=variables,
            creationflags=flags,
        )
        assert self.process.stdin is not None
        self._pipe = self.process.stdin

    def open_lane(self, lane: int) -> Bell:
        name = secrets.randbits(64)
        window = mmap.mmap(-1, _wire.WINDOW_SIZE, tagname=f"ireerun-{name}")
        near, far = multiprocessing.connection.Pipe()
        with far:
            self._send(_wire.ORDER.pack(_wire.OPEN_LANE, lane, self._give(far.fileno()), name))
        return Bell(near, window)

    def _give(self, handle: int) -> int:
        """Returns a copy of the handle that is the host's."""
        host = _winapi.OpenProcess(_winapi.PROCESS_DUP_HANDLE, False, self.process.pid)
        try:
            return _winapi.DuplicateHandle(_winapi.GetCurrentProcess(), handle, host, 0, False, _winapi.DUPLICATE_SAME_ACCESS)
        finally:
            _winapi.CloseHandle(host)

    def drop_lane(self, lane: int) -> None:
        self._send(_wire.ORDER.pack(_wire.DROP_LANE, lane, 0, 0))

    def _send(self, order: bytes) -> None:
        try:
            self._pipe.write(order)
        except ValueError as closed:
            raise OSError(errno.EPIPE, "the pipe is closed") from closed

    def hang_up(self) -> None:
        self._pipe.close()

    def close(self) -> None:
        self._pipe.close()
