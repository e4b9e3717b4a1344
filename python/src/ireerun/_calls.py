"""Calls that have been started, and tensors that stay on the device."""

import contextlib
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ireerun import _elements
from ireerun._errors import Error
from ireerun._host import Handle
from ireerun._signature import Signature
from ireerun._wire import Operation


class Tensor:
    """A value on the device, which any model of its runtime takes with no copy. It is freed when nothing refers to it.

    It may be the result of a call that has yet to run. Reading it, or its shape, then waits, and raises that call's error.
    """

    __slots__ = ("_handle",)

    def __init__(self, handle: Handle) -> None:
        """Is private. Tensors come from `Model.upload` and `Call.outputs`."""
        self._handle = handle

    def numpy(self, *, timeout: float | None = None) -> Any:
        """Returns a copy, once the calls that were started with it have ended. A result that is no tensor comes as it is."""
        return self._handle.host.request(Operation.DOWNLOAD, 0, [self._handle], timeout)[0]

    @property
    def dtype(self) -> np.dtype[Any]:
        return _elements.dtype_of(self._describe()[0])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._describe()[1:])

    def __repr__(self) -> str:
        return f"<ireerun.Tensor at {id(self):#x}>"

    def _describe(self) -> list[int]:
        return self._handle.host.request(Operation.DESCRIBE_TENSOR, 0, [self._handle])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a tensor on a device cannot be read without a copy")
        return np.asarray(self.numpy(), dtype)


class Call:
    """A call that has been started. Await it, ask for its `result`, or pass it on as an argument.

    It runs on if nothing refers to it. Its failure is that of every call that depends on it.
    """

    __slots__ = ("_handle", "_signature", "_tensors")

    def __init__(self, handle: Handle, signature: Signature) -> None:
        """Is private. Calls come from `start`."""
        self._handle = handle
        self._signature = signature
        self._tensors = [Tensor(Handle(handle.host, handle.id + 1 + i)) for i in range(len(signature.outputs))]

    @property
    def outputs(self) -> Any:
        """The results as they will be on the device: a `Tensor`, or a named tuple of them. This does not wait."""
        return self._signature.pack(self._tensors)

    def result(self, timeout: float | None = None) -> Any:
        """Waits, and returns what a plain call would.

        The timeout ends only the wait, and `done` tells it from the call's own. Ctrl-C cancels the call, and those that it needs.
        """
        return self._signature.pack(self._fetch(range(len(self._tensors)), timeout))

    def __repr__(self) -> str:
        return f"<ireerun.Call of {self._signature.name}>"

    def _fetch(self, positions: Sequence[int], timeout: float | None) -> list[Any]:
        wanted = [self._tensors[i]._handle for i in positions]
        return self._handle.host.request(Operation.RESULT, self._handle.id, wanted, timeout)

    def done(self) -> bool:
        """Returns whether the call has ended, in whatever way."""
        try:
            return bool(self._handle.host.request(Operation.DONE, self._handle.id)[0])
        except Error:
            if self._handle.host.is_usable():
                raise
            return True

    def cancel(self) -> None:
        """Stops the call, unless it has ended. Its result is then a `CancelledError`.

        That also stops the calls of stateless models that it waits for, if nothing else refers to them or their results.
        """
        try:
            self._handle.host.request(Operation.CANCEL, self._handle.id)
        except Error:
            if self._handle.host.is_usable():
                raise

    def __await__(self) -> Generator[Any, None, Any]:
        """Is `result` for asyncio. Cancelling the task cancels the call."""
        from ireerun import _watcher  # Only its users need wait for the import of asyncio.

        try:
            if not self.done():
                yield from _watcher.finished(self._handle).__await__()
        except _watcher.TaskCancelled:
            with contextlib.suppress(Error):
                self.cancel()
            raise
        return self.result()
