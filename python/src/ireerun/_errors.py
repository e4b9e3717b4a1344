"""An exception class for each kind of error in docs/errors.md."""

import json
from typing import Any, TypeVar


class Error(Exception):
    """Any error of ireerun. Its text is the code, the first cause, and then where that was met."""

    code: str = "UNKNOWN"


class _KernelError(Error):
    """An error that may be of one dispatch. What is not known is empty, or None."""

    device: str = ""
    executable: str = ""
    dispatch: str = ""
    workgroup: tuple[int, int, int] | None = None


class InvalidArgumentError(Error, ValueError):
    """An argument or a setting is wrong, or a file is damaged."""

    code = "INVALID_ARGUMENT"


class NotFoundError(Error, LookupError):
    """There is no such file, function, driver or parameter."""

    code = "NOT_FOUND"


class IncompatibleError(Error):
    """The module was built for another device or runtime."""

    code = "INCOMPATIBLE"


class OutOfRangeError(_KernelError):
    """An access or a dispatch is past a bound."""

    code = "OUT_OF_RANGE"


class OutOfMemoryError(Error, MemoryError):
    """An allocation has failed, or another limit is reached. Sizes are in bytes, and 0 if it was no allocation."""

    code = "RESOURCE_EXHAUSTED"
    device: str = ""
    requested: int = 0
    in_use: int = 0
    limit: int = 0


class DeviceLostError(_KernelError):
    """A process of the runtime has died, and the tensors on its device with it. The next call starts another."""

    code = "DEVICE_LOST"
    signal: str = ""
    """A name such as "SIGSEGV"."""
    address: int = 0
    """That of a bad access."""
    stderr: str = ""
    """The last of what the process wrote there."""
    culprit: bool = False
    """Whether this call caused the crash."""
    retryable: bool = False
    """Whether this call was a bystander, and can be repeated with arrays as its arguments."""


class ForbiddenError(DeviceLostError):
    """A kernel has tried what its sandbox forbids."""

    code = "FORBIDDEN"
    system_call: str = ""


class UnavailableError(Error):
    """A device cannot be started."""

    code = "UNAVAILABLE"


class DeadlockError(Error):
    """The module waits for something that can never come. `chain` has a sentence for each fence on the way."""

    code = "DEADLOCK"
    chain: tuple[str, ...] = ()


class DeadlineExceededError(Error, TimeoutError):
    """A timeout has passed."""

    code = "DEADLINE_EXCEEDED"


class CancelledError(Error):
    """The call was cancelled, or its model was closed while it ran."""

    code = "CANCELLED"


class DataLossError(Error):
    """A file of the model has changed since it was loaded."""

    code = "DATA_LOSS"


class FailedPreconditionError(Error):
    """Something is closed, or is missing, such as the compiler."""

    code = "FAILED_PRECONDITION"


class PermissionDeniedError(Error):
    """A file may not be opened, a constant was written to, or a plugin fails its pin."""

    code = "PERMISSION_DENIED"


class UnimplementedError(Error):
    """ireerun or a driver does not do this, or not on this system."""

    code = "UNIMPLEMENTED"


class InternalError(_KernelError):
    """A kernel, a driver or the compiler has failed."""

    code = "INTERNAL"


class AbortedError(Error):
    """The module has failed a fence, and given no cause."""

    code = "ABORTED"


class UnknownError(Error):
    """An error with no code, or with one that only a module or a driver gives."""


class StateLostError(Error):
    """The model refuses calls until its `reset`. Such an error is also of the class of its first cause."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _with_state_lost, (_BY_CODE.get(self.code, UnknownError), str(self)), vars(self)


_BY_CODE: dict[str, type[Error]] = {
    kind.code: kind
    for kind in (
        AbortedError,
        CancelledError,
        DataLossError,
        DeadlineExceededError,
        DeadlockError,
        DeviceLostError,
        FailedPreconditionError,
        ForbiddenError,
        IncompatibleError,
        InternalError,
        InvalidArgumentError,
        NotFoundError,
        OutOfMemoryError,
        OutOfRangeError,
        PermissionDeniedError,
        UnavailableError,
        UnimplementedError,
        UnknownError,
    )
}

_WITH_STATE_LOST: dict[type[Error], type[Error]] = {
    kind: type(kind.__name__, (StateLostError, kind), {"__module__": "ireerun"}) for kind in _BY_CODE.values()
}

E = TypeVar("E", bound=Error)


def make(kind: type[E], cause: str, **details: Any) -> E:
    """Returns an error that is worded as the runtime's own are."""
    error = kind(f"{kind.code}: {cause}")
    vars(error).update(details)
    return error


def invalid(cause: str) -> InvalidArgumentError:
    return make(InvalidArgumentError, cause)


def state_lost(cause: Error, text: str) -> Error:
    """Returns an error like the cause that is also a StateLostError."""
    error = _with_state_lost(type(cause), text)
    vars(error).update(vars(cause))
    if isinstance(error, DeviceLostError):
        error.retryable = False
    return error


def _with_state_lost(kind: type[Error], text: str) -> Error:
    return _WITH_STATE_LOST[kind](text)


def decode(data: bytes) -> Error:
    """Returns the error that the host has described."""
    described = json.loads(data)
    error = _BY_CODE.get(described["code"], UnknownError)(described["text"])
    error.code = described["code"]
    for name, value in described["details"].items():
        setattr(error, name, tuple(value) if isinstance(value, list) else value)
    return state_lost(error, str(error)) if described["state_lost"] else error
