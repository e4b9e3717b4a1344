"""The part of onnxruntime's API that scripts use to run a model, so that they can `import ireerun as ort`."""

import enum
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ireerun._errors import UnavailableError, invalid
from ireerun._model import Model
from ireerun._runtime import Path, Runtime
from ireerun._signature import Spec, hint

_CPU = "CPUExecutionProvider"
_DRIVERS = {_CPU: "local-task", "CUDAExecutionProvider": "cuda", "ROCMExecutionProvider": "hip"}
_ONNX_TYPES = {"float32": "float", "float64": "double"}

Provider = str | tuple[str, Mapping[str, Any]]


class GraphOptimizationLevel(enum.IntEnum):
    """Has no effect, since the compiler always optimizes."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_ALL = 99


class SessionOptions:
    """Any attribute may be set, but only `intra_op_num_threads` has an effect."""

    def __init__(self) -> None:
        self.intra_op_num_threads = 0
        self.inter_op_num_threads = 0
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
        self.log_severity_level = 2


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. Its type is like "tensor(float)", and an open dimension is its name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


def get_available_providers() -> list[str]:
    """Returns the provider that is always there. Those for GPUs are tried when a session asks for them."""
    return [_CPU]


class InferenceSession:
    """A model on a runtime of its own, which ends when the session is collected."""

    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Takes the first of the providers that can start, and warns of those before it."""
        settings = {}
        if sess_options is not None and sess_options.intra_op_num_threads > 0:
            settings["devices.local-task.options.workers"] = sess_options.intra_op_num_threads
        self._provider, runtime = _open(_with_options(providers or [], provider_options), settings)
        try:
            self._model = _load(runtime, path_or_bytes)
            self._function = self._model._default()
        except BaseException:
            runtime.close()
            raise
        self._positions = {spec.name: position for position, spec in enumerate(self._function.outputs)}

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: object = None) -> list[Any]:
        """Returns the named outputs, or all of them. The options have no effect."""
        if not isinstance(input_feed, Mapping):
            raise invalid(f"input_feed must be a dict of arrays by name, not {type(input_feed).__name__}")
        if isinstance(output_names, str):
            raise invalid(f"output_names must be a list of names, such as [{output_names!r}]")
        if not output_names:
            return self._function._call((), input_feed, None)
        positions = [self._position(name) for name in output_names]
        if positions == list(range(len(self._function.outputs))):
            return self._function._call((), input_feed, None)
        return self._function._start((), input_feed, None)._fetch(positions, None)  # The others are not copied.

    def _position(self, name: str) -> int:
        if name not in self._positions:
            raise invalid(f"the model has no output {name!r}; {hint(name, self._positions)}")
        return self._positions[name]

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(spec) for spec in self._function.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(spec) for spec in self._function.outputs]

    def get_providers(self) -> list[str]:
        """Returns the one that runs the model."""
        return [self._provider]


def _with_options(providers: Sequence[Provider], options: Sequence[Mapping[str, Any]] | None) -> dict[str, Mapping[str, Any]]:
    if isinstance(providers, str) or (options and len(options) != len(providers)):
        raise invalid("providers must be a list, and provider_options one of the same length")
    paired = {}
    for position, provider in enumerate(providers):
        if isinstance(provider, str):
            paired[provider] = options[position] if options else {}
        else:
            paired[provider[0]] = provider[1]
    return paired


def _open(providers: Mapping[str, Mapping[str, Any]], settings: Mapping[str, object]) -> tuple[str, Runtime]:
    for name, options in providers.items():
        if name == _CPU:
            break
        cause = "ireerun has no driver for it"
        if name in _DRIVERS:
            try:
                return name, Runtime(f"{_DRIVERS[name]}://{options.get('device_id', 0)}")
            except UnavailableError as error:
                cause = str(error)
        warnings.warn(f"{name} is passed over: {cause}", stacklevel=3)
    return _CPU, Runtime(_DRIVERS[_CPU], settings=settings)


def _load(runtime: Runtime, path_or_bytes: Path | bytes) -> Model:
    if isinstance(path_or_bytes, bytes | bytearray | memoryview):
        return runtime._load([("onnx", bytes(path_or_bytes))], None, None)
    return runtime.load(path_or_bytes)


def _node_arg(spec: Spec) -> NodeArg:
    element = "undefined" if spec.dtype is None else spec.dtype.name
    return NodeArg(spec.name, f"tensor({_ONNX_TYPES.get(element, element.replace('_', ''))})", list(spec.shape or ()))
