"""Keeps a runtime's host going: starts another after its loss, and in the child of a fork."""

import os
import threading
from collections.abc import Iterable

from ireerun import _errors
from ireerun._host import Host
from ireerun._wire import Operation, Value

Field = tuple[str, str | bytes | os.PathLike[str]]


def encode_fields(fields: Iterable[Field]) -> list[Value]:
    values: list[Value] = []
    for name, data in fields:
        if not isinstance(data, str | bytes | os.PathLike):
            raise _errors.invalid(f"the {name} must be a string or a path, not {type(data).__name__}")
        values += [name.encode(), os.fsencode(data)]
    return values


class ProcessLock:
    """Gives each process a lock of its own, since a fork may come while another thread holds one."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.RLock] = {}

    def get(self) -> threading.RLock:
        return self._locks.setdefault(os.getpid(), threading.RLock())


class Keeper:
    """Each host gets the working folder and the variables that the first had."""

    def __init__(self, fields: Iterable[Field]) -> None:
        self._fields = encode_fields(fields)
        self._variables = dict(os.environ)
        try:
            self._folder = os.getcwd()
        except FileNotFoundError:
            self._folder = ""
        self._lock = ProcessLock()
        self._closed = False
        self._host = self._start()

    def _start(self) -> Host:
        host = Host(self._folder if os.path.isdir(self._folder) else None, self._variables)
        try:
            host.request(Operation.OPEN, values=self._fields)
        except BaseException:
            host.close()
            raise
        return host

    def host(self) -> Host:
        with self._lock.get():
            if self._closed or self._host.closed:
                raise _errors.make(_errors.FailedPreconditionError, "the runtime is closed")
            if not self._host.is_usable():
                self._host = self._start()
            return self._host

    def close(self) -> None:
        with self._lock.get():
            self._closed = True
            self._host.close()
