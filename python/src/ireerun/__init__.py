"""Runs ONNX, PyTorch and IREE models in processes of their own, so that a crash or a hang is an exception.

    with ireerun.load("model.onnx") as model:
        y = model(x)

The manual is docs/python.md. Everything here is safe for many threads.
"""

from ireerun import _program
from ireerun._calls import Call, Tensor
from ireerun._errors import (
    AbortedError,
    CancelledError,
    DataLossError,
    DeadlineExceededError,
    DeadlockError,
    DeviceLostError,
    Error,
    FailedPreconditionError,
    ForbiddenError,
    IncompatibleError,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    OutOfMemoryError,
    OutOfRangeError,
    PermissionDeniedError,
    StateLostError,
    UnavailableError,
    UnimplementedError,
    UnknownError,
)
from ireerun._model import Function, Model
from ireerun._runtime import Runtime, load
from ireerun._session import GraphOptimizationLevel, InferenceSession, NodeArg, SessionOptions, get_available_providers
from ireerun._signature import Spec

__all__ = [
    "AbortedError",
    "Call",
    "CancelledError",
    "DataLossError",
    "DeadlineExceededError",
    "DeadlockError",
    "DeviceLostError",
    "Error",
    "FailedPreconditionError",
    "ForbiddenError",
    "Function",
    "GraphOptimizationLevel",
    "IncompatibleError",
    "InferenceSession",
    "InternalError",
    "InvalidArgumentError",
    "Model",
    "NodeArg",
    "NotFoundError",
    "OutOfMemoryError",
    "OutOfRangeError",
    "PermissionDeniedError",
    "Runtime",
    "SessionOptions",
    "Spec",
    "StateLostError",
    "Tensor",
    "UnavailableError",
    "UnimplementedError",
    "UnknownError",
    "get_available_providers",
    "load",
]

__version__: str = _program.version()

# Tracebacks and pickles then name the errors as users do.
for _name in __all__:
    if _name.endswith("Error"):
        globals()[_name].__module__ = __name__
