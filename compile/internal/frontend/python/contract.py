"""What every front end shares: its command line, its report, and the description that it stores in the module.

A front end is run as

    python import_KIND.py MODEL FOLDER [--form=FORM] [--shape=NAME=SIZES ...]

It writes FOLDER/model.mlirbc, with the weights inside, and FOLDER/report.json. A failure is a report with an error.
"""

import argparse
import difflib
import json
import re
import traceback
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from iree.compiler import ir

INTERFACE_KEY = "ireerun.interface"
INTERFACE_VERSION = 1


class ModelError(Exception):
    """A fault of the model or the request, worded for the user."""


@dataclass
class Dimension:
    name: str | None = None
    # The least and the greatest size that a call may have.
    min: int | None = None
    max: int | None = None


@dataclass
class Value:
    """An input or an output, as docs/compiling.md describes it."""

    name: str
    # "signed" or "unsigned", for integers.
    sign: str | None = None
    dims: list[Dimension] = field(default_factory=list)
    # The least and the greatest element that a call may pass.
    min: int | None = None
    max: int | None = None
    # As in tensor<?x3xi64>. The module's code does not tell that of an input which it never reads.
    type: str | None = None


@dataclass
class Report:
    """What the caller needs for its cache and its errors."""

    # Other files that the model was read from, relative to its folder, each with its time of change in nanoseconds.
    files: dict[str, int] = field(default_factory=dict)
    # The operator of each node, by the name that its location has.
    operators: dict[str, str] = field(default_factory=dict)
    error: str | None = None
    # Whether the error is a failure of the front end or its libraries, which another form may avoid.
    crashed: bool = False
    # Whether a product gives one row of an open length. With early data tiling, the compiler leaves the padding in that.
    has_open_row: bool = False


def is_open_row(shape: Sequence[object]) -> bool:
    return bool(shape) and not isinstance(shape[-1], int) and all(isinstance(size, int) and size == 1 for size in shape[:-1])


@dataclass
class Request:
    model: Path
    folder: Path
    shapes: list[str]
    # How far to rewrite the graph: "offered" to a provider's kernels, "cpu", "generic" for any device, "upgraded" for only
    # a newer opset, or "original".
    form: str


# A dimension of an input: its size, its name, or None if it has neither.
Extent = int | str | None


def fix_shapes(inputs: dict[str, list[Extent]], flags: Sequence[str]) -> dict[str, list[Extent]]:
    """Applies --shape flags. Each is INPUT=1x128, in which ? is open and unnamed, or DIMENSION=128."""
    names = {extent for shape in inputs.values() for extent in shape if isinstance(extent, str)}
    sizes: dict[str, int] = {}
    fixed = dict(inputs)
    for flag in flags:
        name, _, text = flag.rpartition("=")
        name = name.strip()
        wanted = _parse_shape(flag, text)
        if name in inputs and (name not in names or len(wanted) == len(inputs[name])):
            _check_shape(flag, name, inputs[name], wanted)
            fixed[name] = [
                old if new is None and isinstance(old, int) else new for old, new in zip(inputs[name], wanted, strict=True)
            ]
            pairs = list(zip(inputs[name], wanted, strict=True))
        elif name in names and len(wanted) == 1 and wanted[0] is not None:
            pairs = [(name, wanted[0])]
        else:
            raise _unknown_name(flag, name, list(inputs), sorted(names))
        for dimension, size in pairs:
            if isinstance(dimension, str) and size is not None and sizes.setdefault(dimension, size) != size:
                raise ModelError(f"--shape={flag} makes {dimension} {size}, but it is already {sizes[dimension]}")
    return {name: [sizes.get(e, e) if isinstance(e, str) else e for e in shape] for name, shape in fixed.items()}


def _parse_shape(flag: str, text: str) -> list[int | None]:
    parts = re.split(r"\s*[x,×]\s*", text.strip().strip("[]()").lower())  # noqa: RUF001
    if not all(re.fullmatch(r"\?|-1|[0-9]{1,12}", part) for part in parts):
        raise ModelError(f"--shape={flag} is not a shape; write INPUT=1x128, with ? for an open dimension, or DIMENSION=128")
    return [None if part in ("?", "-1") else int(part) for part in parts]


def _check_shape(flag: str, name: str, shape: list[Extent], wanted: list[int | None]) -> None:
    spelled = "x".join("?" if extent is None else str(extent) for extent in shape) or "a scalar"
    if len(wanted) != len(shape):
        raise ModelError(f"--shape={flag} has {len(wanted)} dimensions, but {name} has {len(shape)}: {spelled}")
    for axis, (old, new) in enumerate(zip(shape, wanted, strict=True)):
        if isinstance(old, int) and new not in (None, old):
            raise ModelError(f"--shape={flag} changes dimension {axis} of {name}, which the model fixes: {spelled}")


def _unknown_name(flag: str, name: str, inputs: list[str], dimensions: list[str]) -> ModelError:
    if name in dimensions:
        return ModelError(f"--shape={flag} must give the dimension {name} one size, as in {name}=128")
    near = difflib.get_close_matches(name, inputs + dimensions, 1)
    hint = f"did you mean {near[0]}?" if near else f"it has {', '.join(inputs + dimensions) or 'none'}"
    return ModelError(f"--shape={flag} names no input or open dimension of the model; {hint}")


def describe(function: ir.Operation, inputs: list[Value], outputs: list[Value]) -> None:
    """Stores names and bounds in a function's reflection data, which the compiler keeps and stock IREE ignores."""

    def without_blanks(fields: list[tuple[str, Any]]) -> dict[str, Any]:
        return {key: value for key, value in fields if value not in (None, [])}

    for value, argument in zip(inputs, function.regions[0].blocks[0].arguments, strict=False):
        if match := re.fullmatch(r"!torch\.v?tensor<\[(.*)\],[su]?(\w+)>", str(argument.type)):
            value.type = f"tensor<{'x'.join(filter(None, [*match[1].split(','), match[2]]))}>"

    description = {
        "version": INTERFACE_VERSION,
        "inputs": [asdict(value, dict_factory=without_blanks) for value in inputs],
        "outputs": [asdict(value, dict_factory=without_blanks) for value in outputs],
    }
    text = json.dumps(description, separators=(",", ":"))
    with function.context:
        function.attributes["iree.reflection"] = ir.DictAttr.get({INTERFACE_KEY: ir.StringAttr.get(text)})


def save(module: ir.Operation, request: Request) -> None:
    with (request.folder / "model.mlirbc").open("wb") as file:
        module.write_bytecode(file)


def main(convert: Callable[[Request, Report], None]) -> None:
    """Runs a front end, which fills in the report as it goes and calls save."""
    parser = argparse.ArgumentParser()
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shape", action="append", default=[])
    parser.add_argument("--form", choices=["offered", "cpu", "generic", "upgraded", "original"], default="cpu")
    args = parser.parse_args()
    report = Report()
    try:
        convert(Request(args.model, args.folder, args.shape, args.form), report)
    except ModelError as error:
        report.error = str(error)
    except MemoryError:
        raise
    except Exception as error:  # The importers raise many kinds. The trace goes to the log.
        traceback.print_exc()
        report.crashed = True
        report.error = f"{type(error).__name__}: {error}"
    (args.folder / "report.json").write_text(json.dumps(asdict(report)))
