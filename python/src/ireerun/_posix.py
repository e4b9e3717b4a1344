"""Starts the host, and makes lanes to it, on Linux and macOS."""

import mmap
import os
import socket
import struct
import subprocess
import sys
from collections.abc import Callable, Mapping

from ireerun import _wire

assert sys.platform != "win32"

# A wait returns this often, so that Python runs the handler of a signal that has not interrupted it.
_WAKE_MICROSECONDS = 50_000
# A script may have given SIGPIPE its default action.
_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    near, far = socket.socketpair()
    near.setblocking(True)  # Whatever socket.setdefaulttimeout says.
    return near, far


class Bell:
    """Python's end of a lane's socket."""

    def __init__(self, near: socket.socket) -> None:
        near.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, _WAKE_MICROSECONDS))
        self._socket = near

    def ring(self, bell: bytes) -> None:
        self._socket.send(bell, _NO_SIGPIPE)

    def listen(self) -> bytes | None:
        """Returns the host's byte, or none if it has hung up, or None after a moment of silence."""
        try:
            return self._socket.recv(1)
        except BlockingIOError:
            return None

    def accept(self) -> tuple[bytes, mmap.mmap | None] | None:
        """Is `listen` for the host's greeting, and also returns the window."""
        try:
            greeting, descriptors, _, _ = socket.recv_fds(self._socket, 4096, 1)
        except BlockingIOError:
            return None
        if not descriptors:
            return greeting, None
        try:
            return greeting, mmap.mmap(descriptors[0], _wire.WINDOW_SIZE)
        finally:
            os.close(descriptors[0])

    def close(self) -> None:
        self._socket.close()


class Control:
    """The host's process, and the socket that is its standard input."""

    def __init__(self, command: list[str], folder: str | None, variables: Mapping[str, str]) -> None:
        self._socket, far = _socket_pair()
        try:
            # In a session of its own, it gets no Ctrl-C from the terminal.
            self.process = subprocess.Popen(
                command, stdin=far, stdout=subprocess.DEVNULL, cwd=folder, env=variables, start_new_session=True
            )
        except BaseException:
            self._socket.close()
            raise
        finally:
            far.close()

    def open_lane(self, lane: int, keep: Callable[[Bell], None]) -> None:
        """Gives the bell to `keep` before the host hears of it."""
        near, far = _socket_pair()
        with far:
            keep(Bell(near))
            rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", far.fileno()))
            self._socket.sendmsg([_wire.ORDER.pack(_wire.OPEN_LANE, lane, 0, 0)], [rights], _NO_SIGPIPE)

    def drop_lane(self, lane: int) -> None:
        self._socket.sendall(_wire.ORDER.pack(_wire.DROP_LANE, lane, 0, 0), _NO_SIGPIPE)

    def hang_up(self) -> None:
        """Makes the host exit, also if a child of a fork still has the socket."""
        self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()
