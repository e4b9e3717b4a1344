"""Models and their functions."""

import types
from collections.abc import Mapping, Sequence
from typing import Any

from ireerun._arguments import convert_all, convert_upload
from ireerun._calls import Call, Tensor
from ireerun._errors import DeviceLostError, NotFoundError, make
from ireerun._host import Handle
from ireerun._instance import Instance
from ireerun._signature import Signature, Spec, hint
from ireerun._wire import Operation


class Function:
    """An export of a model. Printing it gives its signature."""

    __slots__ = ("_instance", "_signature", "_timeout")

    def __init__(self, instance: Instance, signature: Signature, timeout: float | None) -> None:
        """Is private. Functions come from a `Model`."""
        self._instance = instance
        self._signature = signature
        self._timeout = timeout

    @property
    def name(self) -> str:
        return self._signature.name

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return self._signature.inputs

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return self._signature.outputs

    def __repr__(self) -> str:
        return self._signature.text

    def __call__(self, /, *args: object, timeout: float | None = None, **named: object) -> Any:
        """Runs the function, and returns its one result as an array, or several as a named tuple.

        Arguments go by position or by name. The timeout is in seconds, and replaces that of `load`.
        """
        return self._signature.pack(self._call(args, named, timeout))

    def start(self, /, *args: object, timeout: float | None = None, **named: object) -> Call:
        """Queues a call, which runs once its arguments are ready. It copies arrays at once, and waits if the queue is full.

        The timeout begins when the call does.
        """
        return self._start(args, named, timeout)

    def _call(self, args: Sequence[object], named: Mapping[str, object], timeout: float | None) -> list[Any]:
        return self._request(Operation.CALL, self._instance.handle(), args, named, timeout, 0)

    def _start(self, args: Sequence[object], named: Mapping[str, object], timeout: float | None) -> Call:
        model = self._instance.handle()
        made = Handle(model.host)
        call = Call(made, self._signature)
        self._request(Operation.START, model, args, named, timeout, made.id)
        return call

    def _request(
        self, operation: int, model: Handle, args: Sequence[object], named: Mapping[str, object], timeout: float | None, made: int
    ) -> list[Any]:
        signature = self._signature
        if timeout is None:
            timeout = self._timeout
        values: Sequence[Any] = signature.arrange(args, named) if named else args
        if not signature.takes_as_is(values):
            values = convert_all(signature, signature.arrange(values, {}), model.host, timeout)
        self._instance.used = True
        try:
            return model.host.request(operation, model.id, values, timeout, made, signature.index)
        except DeviceLostError:
            if not model.host.is_lost():
                raise
            raise self._instance.explain(model.host.why_unusable()) from None


class Model:
    """A loaded module with its own state. It stands for its function `main`, or for its only one; `model[name]` is any other."""

    def __init__(self, instance: Instance, timeout: float | None) -> None:
        """Is private. Models come from `load`."""
        self._instance = instance
        self._timeout = timeout
        self._exports = {signature.name: Function(instance, signature, timeout) for signature in instance.signatures}
        self._functions = {name: function for name, function in self._exports.items() if _is_ordinary(name)}
        self._main = self._functions.get("main")
        if len(self._functions) == 1:
            (self._main,) = self._functions.values()

    @property
    def functions(self) -> Mapping[str, Function]:
        """The exports, without those that the compiler adds."""
        return types.MappingProxyType(self._functions)

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return self._default().inputs

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return self._default().outputs

    @property
    def stateful(self) -> bool:
        """Whether calls can change the model. If so they take turns, and otherwise they run side by side."""
        return self._instance.stateful

    def __getitem__(self, name: str) -> Function:
        if name not in self._exports:
            raise make(NotFoundError, f"the model has no function {name!r}; {hint(name, self._functions)}")
        return self._exports[name]

    __iter__ = None  # Python would otherwise ask __getitem__ for 0, 1 and so on.

    def _default(self) -> Function:
        if self._main is None:
            raise make(NotFoundError, f"the model has no function main, so pick one as model[name]; {hint('', self._functions)}")
        return self._main

    def __call__(self, /, *args: object, timeout: float | None = None, **named: object) -> Any:
        """Is that of a `Function`."""
        function = self._main or self._default()
        return function._signature.pack(function._call(args, named, timeout))

    def start(self, /, *args: object, timeout: float | None = None, **named: object) -> Call:
        """Is that of a `Function`."""
        return self._default()._start(args, named, timeout)

    def upload(self, value: object) -> Tensor:
        """Copies an array to the model's device, for use in many calls."""
        array = convert_upload(value)
        model = self._instance.handle()
        made = Handle(model.host)
        model.host.request(Operation.UPLOAD, model.id, [array], self._timeout, made.id)
        return Tensor(made)

    def clone(self) -> "Model":
        """Returns a model with fresh state, on the same weights and runtime. Each is closed on its own."""
        return Model(self._instance.clone(), self._timeout)

    def reset(self, *, timeout: float | None = None) -> None:
        """Gives the model fresh state, once the calls that have been started on it have ended."""
        self._instance.reset(timeout)

    def close(self) -> None:
        """Unloads the model, and cancels its calls. Arrays that it has returned stay good."""
        self._instance.close()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<ireerun.Model {'; '.join(map(repr, self._functions.values()))}>"


def _is_ordinary(name: str) -> bool:
    return not name.startswith("__") and "$" not in name
