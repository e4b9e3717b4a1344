"""Starts the host, and makes lanes to it, on Linux and macOS."""

import contextlib
import mmap
import os
import socket
import struct
import subprocess
import sys
from collections.abc import Mapping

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
    """Python's ends of a lane's sockets."""

    def __init__(self, outgoing: socket.socket, incoming: socket.socket) -> None:
        incoming.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, _WAKE_MICROSECONDS))
        self._outgoing = outgoing
        self._incoming = incoming

    def listen(self, after: bytes = b"") -> bytes | None:
        """Rings any bell, and returns the host's, or no byte if it has hung up, or None after a moment of silence."""
        if after:
            self._outgoing.send(after, _NO_SIGPIPE)
        try:
            return self._incoming.recv(1)
        except BlockingIOError:
            return None

    def accept(self) -> tuple[bytes, mmap.mmap | None] | None:
        """Is `listen` for the host's greeting, and also returns the window."""
        try:
            greeting, descriptors, _, _ = socket.recv_fds(self._incoming, 4096, 1)
        except BlockingIOError:
            return None
        if not descriptors:
            return greeting, None
        try:
            return greeting, mmap.mmap(descriptors[0], _wire.WINDOW_SIZE)
        finally:
            os.close(descriptors[0])

    def close(self) -> None:
        self._outgoing.close()
        self._incoming.close()


class Control:
    """The host's process, and the socket that is its standard input."""

    def __init__(self, command: list[str], folder: str | None, variables: Mapping[str, str]) -> None:
        self._socket, far = _socket_pair()
        try:
            # In a session of its own, it gets no Ctrl-C from the terminal.
            self.process = subprocess.Popen(
                command, stdin=far.fileno(), stdout=subprocess.DEVNULL, cwd=folder, env=variables, start_new_session=True
            )
        except BaseException:
            self._socket.close()
            raise
        finally:
            far.close()

    def open_lane(self, lane: int) -> Bell:
        with contextlib.ExitStack() as unless_opened, contextlib.ExitStack() as far_ends:
            near, far = [], []
            for _ in range(2):
                ours, theirs = _socket_pair()
                near.append(unless_opened.enter_context(ours))
                far.append(far_ends.enter_context(theirs).fileno())
            rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("2i", *far))
            self._socket.sendmsg([_wire.ORDER.pack(_wire.OPEN_LANE, lane, 0, 0)], [rights], _NO_SIGPIPE)
            unless_opened.pop_all()
        return Bell(*near)

    def drop_lane(self, lane: int) -> None:
        self._socket.sendall(_wire.ORDER.pack(_wire.DROP_LANE, lane, 0, 0), _NO_SIGPIPE)

    def hang_up(self) -> None:
        """Makes the host exit, also if a child of a fork still has the socket."""
        self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()
