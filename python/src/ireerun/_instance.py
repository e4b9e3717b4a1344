"""A loaded module with its state, across the hosts that it may come to need."""

import contextlib
import json
import os
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

from ireerun import _errors
from ireerun._host import Handle
from ireerun._keeper import Field, Keeper, ProcessLock, encode_fields
from ireerun._signature import Signature
from ireerun._wire import Operation


class Source:
    """What a model and its clones are loaded from."""

    def __init__(self, keeper: Keeper, fields: Sequence[Field], timeout: float | None, *, owns_runtime: bool) -> None:
        self.keeper = keeper
        self.timeout = timeout
        self.owns_runtime = owns_runtime
        self.instances: weakref.WeakSet[Instance] = weakref.WeakSet()
        self._fields = encode_fields(fields)
        self._stamps = {path: _stamp(path) for name, path in fields if name in ("path", "parameters")}

    def load(self) -> tuple[Handle, Any]:
        """Returns the module and its description."""
        handle = Handle(self.keeper.host())
        (described,) = handle.host.request(Operation.LOAD, 0, self._fields, self.timeout, handle.id)
        return handle, json.loads(described)

    def load_again(self) -> Handle:
        for path, stamp in self._stamps.items():
            if _stamp(path) != stamp:
                cause = f"{os.fsdecode(path)} is needed again for a new process, but has changed or gone; load the model again"
                raise _errors.make(_errors.DataLossError, cause)
        return self.load()[0]


def _stamp(path: str | bytes | os.PathLike[str]) -> tuple[int, int] | None:
    try:
        facts = os.stat(path)
    except (OSError, ValueError):
        return None
    return facts.st_size, facts.st_mtime_ns


class Instance:
    def __init__(self, source: Source, handle: Handle, signatures: Iterable[Signature], *, stateful: bool) -> None:
        self.signatures = tuple(signatures)
        self.stateful = stateful
        self._source = source
        self._handle: Handle | None = handle
        self._lock = ProcessLock()
        # Set by a call, since a state that nothing has changed can be made again.
        self.used = False
        source.instances.add(self)

    __reduce__ = Handle.__reduce__

    @classmethod
    def load(cls, source: Source) -> "Instance":
        handle, described = source.load()
        signatures = [Signature(index, function) for index, function in enumerate(described["functions"])]
        return cls(source, handle, signatures, stateful=described["stateful"])

    def handle(self, *, needs_state: bool = True) -> Handle:
        """Returns the module, which it loads again if its host is gone."""
        handle = self._handle
        if handle is not None and handle.host.is_usable():
            return handle
        with self._lock.get():
            if self._handle is None:
                raise _errors.make(_errors.FailedPreconditionError, "the model is closed")
            host = self._handle.host
            if host.is_usable():
                return self._handle
            if host.closed:
                raise host.why_unusable()
            if needs_state and self.stateful and self.used:
                cause = host.why_unusable()
                raise _errors.state_lost(cause, f"{cause}\n  the model's state was there; reset the model")
            self._handle = self._source.load_again()
            return self._handle

    def clone(self) -> "Instance":
        original = self._any_handle()
        if original is None:
            made = self._source.load_again()
        else:
            made = Handle(original.host)
            original.host.request(Operation.CLONE, original.id, (), self._source.timeout, made.id)
        return Instance(self._source, made, self.signatures, stateful=self.stateful)

    def _any_handle(self) -> Handle | None:
        """Returns None if the state is lost, which only a reset may forget."""
        try:
            return self.handle()
        except _errors.StateLostError:
            return None

    def reset(self, timeout: float | None) -> None:
        handle = self.handle(needs_state=False)
        handle.host.request(Operation.RESET, handle.id, (), timeout)
        self.used = False

    def close(self) -> None:
        with self._lock.get():
            handle = self._handle
            self._handle = None
        self._source.instances.discard(self)
        if self._source.owns_runtime and not self._source.instances:
            self._source.keeper.close()
        elif handle is not None:
            with contextlib.suppress(_errors.Error):  # The module has gone with its host.
                handle.host.request(Operation.CLOSE_MODEL, handle.id)
