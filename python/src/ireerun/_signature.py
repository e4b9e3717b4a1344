"""What a function takes and returns."""

import collections
import difflib
import functools
import keyword
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy import ndarray

from ireerun import _elements
from ireerun._errors import NotFoundError, invalid, make


@dataclass(frozen=True)
class Spec:
    """An input or an output, as far as the module tells. It may gain fields."""

    name: str
    kind: str
    """One of "tensor", "scalar", "buffer", "bytes", "list", "fence" and "ref"."""
    dtype: _elements.DType | None
    shape: tuple[int | str | None, ...] | None
    """An open dimension is its name, or None."""


def _spec(described: Mapping[str, Any]) -> Spec:
    shape = None if described["shape"] is None else tuple(described["shape"])
    return Spec(described["name"], described["kind"], _elements.DTYPES.get(described["type"]), shape)


def hint(name: object, names: Iterable[str]) -> str:
    """Returns what to say after a name that is none of the names."""
    choices = list(names)
    if near := difflib.get_close_matches(str(name), choices, n=1):
        return f"did you mean {near[0]!r}?"
    return f"the names are: {', '.join(choices)}" if choices else "there are none"


class Signature:
    def __init__(self, index: int, described: Mapping[str, Any]) -> None:
        self.index = index
        self.name: str = described["name"]
        self.text: str = described["signature"]
        self.inputs = tuple(map(_spec, described["inputs"]))
        self.outputs = tuple(map(_spec, described["outputs"]))
        self._input_names = tuple(spec.name for spec in self.inputs)
        self._input_dtypes = tuple(spec.dtype if spec.kind == "tensor" else None for spec in self.inputs)
        self._output_names = tuple(spec.name for spec in self.outputs)

    def takes_as_is(self, args: Sequence[Any]) -> bool:
        """Returns whether the arguments are all in order, and plain arrays of the inputs' dtypes."""
        dtypes = self._input_dtypes
        if len(args) != len(dtypes):
            return False
        position = 0
        for arg in args:  # With zip or enumerate, a small call takes measurably longer.
            if type(arg) is not ndarray or arg.dtype is not dtypes[position]:
                return False
            position += 1  # noqa: SIM113
        return True

    def arrange(self, args: Sequence[object], named: Mapping[str, object]) -> Sequence[object]:
        """Returns the arguments of a call in the function's order."""
        if not named and len(args) == len(self.inputs):
            return args
        rest = self._input_names[len(args) :]
        if len(args) + len(named) == len(self.inputs) and named.keys() == set(rest):
            return [*args, *map(named.__getitem__, rest)]
        raise invalid(f"{self._misfit(args, named)}\n  the function is {self.text}")

    def _misfit(self, args: Sequence[object], named: Mapping[str, object]) -> str:
        names = self._input_names
        if len(args) > len(names):
            return f"{self.name} takes {len(names)} arguments, but {len(args)} were given"
        for name in named:
            if name not in names:
                return f"{self.name} has no input {name!r}; {hint(name, names)}"
            if name not in names[len(args) :]:
                return f"the input {name!r} is given both by position and by name"
        if any(isinstance(arg, Mapping) for arg in args):
            return "a mapping is no argument; to pass its items by name, write ** before it"
        for name in names[len(args) :]:
            if name not in named:
                return f"the input {name!r} is missing"
        return "two inputs have the same name, so pass them by position"

    def pack(self, results: Sequence[Any]) -> Any:
        """Returns None for no result, the result if there is one, and otherwise a named tuple."""
        if len(results) == 1:
            return results[0]
        return _results(self._output_names, results) if results else None


def _results(names: tuple[str, ...], values: Iterable[Any]) -> tuple[Any, ...]:
    """Pickles name this function."""
    return tuple.__new__(_results_class(names), values)


@functools.cache
def _results_class(names: tuple[str, ...]) -> type[tuple[Any, ...]]:
    base: Any = collections.namedtuple("Results", map(_field, names), rename=True)  # type: ignore[misc]

    class Results(base):
        __slots__ = ()

        def __getitem__(self, key: Any) -> Any:
            if isinstance(key, str):
                if key not in names:
                    raise make(NotFoundError, f"there is no output {key!r}; {hint(key, names)}")
                key = names.index(key)
            return tuple.__getitem__(self, key)

        def __reduce__(self) -> tuple[Any, ...]:
            return _results, (names, tuple(self))

    return Results


def _field(name: str) -> str:
    field = re.sub(r"\W+", "_", name).strip("_")
    return field if field.isidentifier() and not keyword.iskeyword(field) else f"output_{field}"
