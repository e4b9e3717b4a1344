"""Opens runtimes, and loads models on them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from ireerun._errors import invalid
from ireerun._host import nanoseconds
from ireerun._instance import Instance, Source
from ireerun._keeper import Field, Keeper
from ireerun._model import Model

Path: TypeAlias = str | os.PathLike[str]
Parameters: TypeAlias = Path | Sequence[Path] | Mapping[str, Path | Sequence[Path]]
Shapes: TypeAlias = Mapping[str, int | Sequence[int | None]]

T = TypeVar("T")


class Runtime:
    """Devices with their processes, for models that are to share them and pass tensors to each other.

    Args:
        device: A configured device, a driver or a URI such as "hip://1", or several. The default is the config file's.
        config: The config file. The default is found as the command finds it.
        settings: Changes to that, by key, as in {"devices.local-task.options.workers": 2}.
        memory_limit: The most memory that each device may use, in bytes or like "2GiB".
        sandbox: Confines the kernels of a module that is not trusted.
    """

    def __init__(
        self,
        device: str | Sequence[str] | None = None,
        *,
        config: Path | None = None,
        settings: Mapping[str, object] | None = None,
        memory_limit: int | str | None = None,
        sandbox: bool = False,
    ) -> None:
        fields: list[Field] = [("device", name) for name in _several(device)]
        if config is not None:
            fields.append(("config", config))
        for key, value in _items("settings", settings):
            fields.append(("setting", f"{key}={_spell_setting(key, value)}"))
        if memory_limit is not None:
            fields.append(("memory_limit", str(memory_limit)))
        if sandbox:
            fields.append(("sandbox", ""))
        self._keeper = Keeper(fields)
        self._is_private = False

    def load(
        self,
        model: Path | bytes,
        *,
        parameters: Parameters | None = None,
        shapes: Shapes | None = None,
        recipe: str | None = None,
        compile_flags: Sequence[str] = (),
        timeout: float | None = None,
        load_timeout: float | None = None,
    ) -> Model:
        """Loads a .vmfb, or the bytes of one, or compiles an .onnx, .pt2 or .mlir file unless the cache has the result.

        Args:
            parameters: Files of weights, by scope, as in {"model": "weights.irpa"}. Files alone are for the unnamed scope.
            shapes: Fixes open dimensions, as in {"batch_size": 1} or {"input_ids": (1, None)}.
            recipe: Compiles with only the recipe of this name.
            compile_flags: More flags for the compiler.
            timeout: Seconds that each call may take, unless it says otherwise.
            load_timeout: Seconds that compiling and loading may take.
        """
        if timeout is not None:
            nanoseconds(timeout)  # A bad one is refused now, and not by each call.
        fields = [_model_field(model), *_parameter_fields(parameters)]
        fields += [("shape", f"{name}={_spell_shape(shape)}") for name, shape in _items("shapes", shapes)]
        fields += [("recipe", name) for name in _several(recipe)]
        fields += [("compile_flag", flag) for flag in _several(compile_flags)]
        return self._load(fields, timeout, load_timeout)

    def _load(self, fields: Sequence[Field], timeout: float | None, load_timeout: float | None) -> Model:
        return Model(Instance.load(Source(self._keeper, fields, load_timeout, owns_runtime=self._is_private)), timeout)

    def close(self) -> None:
        """Cancels all calls, and returns once the processes have ended."""
        self._keeper.close()

    def __enter__(self) -> "Runtime":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def load(
    model: Path | bytes,
    *,
    device: str | Sequence[str] | None = None,
    config: Path | None = None,
    settings: Mapping[str, object] | None = None,
    memory_limit: int | str | None = None,
    sandbox: bool = False,
    parameters: Parameters | None = None,
    shapes: Shapes | None = None,
    recipe: str | None = None,
    compile_flags: Sequence[str] = (),
    timeout: float | None = None,
    load_timeout: float | None = None,
) -> Model:
    """Loads a model on a runtime of its own, which ends when the model and its clones are closed.

    The arguments are those of `Runtime` and `Runtime.load`.
    """
    runtime = Runtime(device, config=config, settings=settings, memory_limit=memory_limit, sandbox=sandbox)
    runtime._is_private = True
    try:
        return runtime.load(
            model,
            parameters=parameters,
            shapes=shapes,
            recipe=recipe,
            compile_flags=compile_flags,
            timeout=timeout,
            load_timeout=load_timeout,
        )
    except BaseException:
        runtime.close()
        raise


def _several(value: object) -> Sequence[Any]:
    if value is None:
        return []
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return value
    return [value]


def _items(name: str, mapping: Mapping[str, T] | None) -> list[tuple[str, T]]:
    if mapping is not None and not isinstance(mapping, Mapping):
        raise invalid(f"{name} must be a dict, not {type(mapping).__name__}")
    return list((mapping or {}).items())


def _absolute(what: str, path: Path) -> str:
    """Is relative to Python's working folder, which may no longer be the host's."""
    if not isinstance(path, str | os.PathLike):
        raise invalid(f"{what} must be a path, not {type(path).__name__}")
    return os.fspath(path) if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def _model_field(model: Path | bytes) -> Field:
    if isinstance(model, bytes | bytearray | memoryview):
        return ("module", bytes(model))
    return ("path", _absolute("the model", model))


def _parameter_fields(parameters: Parameters | None) -> Iterator[Field]:
    scopes = parameters if isinstance(parameters, Mapping) else {"": parameters}
    for scope, paths in scopes.items():
        yield ("scope", scope)
        for path in _several(paths):
            yield ("parameters", _absolute("a file of parameters", path))


def _spell_setting(key: str, value: object) -> str:
    if isinstance(value, Mapping):
        raise invalid(f"the setting {key} is a dict; give each value its whole key, as in 'log.level'")
    if isinstance(value, list | tuple):
        return (os.pathsep if key == "plugin_dirs" else ",").join(map(str, value))
    return str(value)


def _spell_shape(shape: int | Sequence[int | None]) -> str:
    return "x".join("?" if size is None else str(size) for size in _several(shape))
