"""A loaded module with its state, across the hosts that it may come to need."""

import contextlib
import json
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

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
        self._stamps: dict[str, str] = {}

    def _load(self) -> tuple[Handle, Any]:
        handle = Handle(self.keeper.host())
        (described,) = handle.host.request(Operation.LOAD, 0, self._fields, self.timeout, handle.id)
        return handle, json.loads(described)

    def load(self) -> tuple[Handle, Any]:
        """Returns the module and its description."""
        handle, described = self._load()
        self._stamps = described["stamps"]
        return handle, described

    def load_again(self) -> Handle:
        handle, described = self._load()
        if changed := self._stamps.items() ^ described["stamps"].items():
            path, _ = min(changed)
            cause = f"a new process needs {path} again, but it or a file that it refers to has changed; load the model again"
            raise _errors.make(_errors.DataLossError, cause)
        return handle


class _Loaded(NamedTuple):
    source: Source
    handle: Handle


class Instance:
    def __init__(self, source: Source, handle: Handle, signatures: Iterable[Signature], *, stateful: bool) -> None:
        self.signatures = tuple(signatures)
        self.stateful = stateful
        self._loaded: _Loaded | None = _Loaded(source, handle)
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

    def _open(self) -> _Loaded:
        loaded = self._loaded
        if loaded is None:
            raise _errors.make(_errors.FailedPreconditionError, "the model is closed")
        return loaded

    def handle(self, *, needs_state: bool = True) -> Handle:
        """Returns the module, which it loads again if its host is gone."""
        loaded = self._loaded
        if loaded is not None and loaded.handle.host.is_usable():
            return loaded.handle
        with self._lock.get():
            source, handle = self._open()
            if handle.host.is_usable():
                return handle
            if handle.host.closed:
                raise handle.host.why_unusable()
            if needs_state and self.stateful and self.used:
                raise self.explain(handle.host.why_unusable())
            self._loaded = _Loaded(source, source.load_again())
            return self._loaded.handle

    def explain(self, loss: _errors.Error) -> _errors.Error:
        """Adds what the end of its host means for this module."""
        if self.stateful and self.used:
            return _errors.state_lost(loss, f"{loss}\n  the model's state was there; reset the model")
        if isinstance(loss, _errors.DeviceLostError):
            loss.retryable = True
        return loss

    def clone(self) -> "Instance":
        source = self._open().source
        original = self._any_handle()
        if original is None:
            made = source.load_again()
        else:
            made = Handle(original.host)
            original.host.request(Operation.CLONE, original.id, (), source.timeout, made.id)
        return Instance(source, made, self.signatures, stateful=self.stateful)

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
            if self._loaded is None:
                return
            source, handle = self._loaded
            self._loaded = None
        source.instances.discard(self)
        if source.owns_runtime and not source.instances:
            source.keeper.close()
        else:
            with contextlib.suppress(_errors.Error):  # The module has gone with its host.
                handle.host.request(Operation.CLOSE_MODEL, handle.id)
