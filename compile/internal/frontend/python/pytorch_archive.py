"""Loads a .pt2 file, without the Python packages and classes of the program that wrote it."""

import json
import zipfile
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch._export.serde.serialize import ExportedProgramDeserializer
from torch.export import ExportedProgram

from contract import ModelError

HOW_TO_EXPORT = 'torch.export.save(torch.export.export(model.eval(), example_inputs), "model.pt2")'


def load(path: Path) -> ExportedProgram:
    saved_by = _saving_version(path)
    deserialize = ExportedProgramDeserializer.deserialize
    failures: list[Exception] = []

    # torch.export.load has no option for this. The example inputs are left out because they are a pickle of the user's classes.
    def deserialize_plainly(self: Any, program: Any, weights: Any, constants: Any, _examples: Any, **options: Any) -> Any:
        _make_containers_plain(program.graph_module)
        try:
            return deserialize(self, program, weights, constants, None, **options)
        except Exception as error:
            failures.append(error)  # torch.export.load replaces it with an error that names no cause.
            raise

    try:
        with mock.patch.object(ExportedProgramDeserializer, "deserialize", deserialize_plainly), path.open("rb") as file:
            return torch.export.load(file)
    except MemoryError:
        raise
    except Exception as error:
        raise _cannot_load(saved_by, failures[0] if failures else error) from error


def _saving_version(path: Path) -> str:
    """Returns the version of torch that saved the program, and refuses the other kinds of file that torch writes."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            for name in names:
                if name.endswith(("/models/model.json", "serialized_exported_program.json")):
                    return str(json.loads(archive.read(name)).get("torch_version", "an old release"))
    except (zipfile.BadZipFile, ValueError) as error:
        raise ModelError(f"the file is not a .pt2 archive, or is damaged ({error}); write it with {HOW_TO_EXPORT}") from error
    if any("/aotinductor/" in name for name in names):
        kind = "an AOTInductor package, which holds machine code"
    elif any(name.endswith("/constants.pkl") for name in names):
        kind = "TorchScript, from torch.jit.save"
    elif any(name.endswith("/data.pkl") for name in names):
        kind = "a state dict or a pickled model, from torch.save"
    else:
        kind = "a zip archive of something else"
    raise ModelError(f"the file is {kind}, not an exported program; write it with {HOW_TO_EXPORT}")


def _cannot_load(saved_by: str, error: BaseException) -> ModelError:
    while error.__cause__ is not None:
        error = error.__cause__
    cause = str(error).strip().partition("\n")[0][:300]
    ours = _release(torch.__version__)
    if _release(saved_by) != ours:
        fix = f"export it with torch {ours}"
        return ModelError(f"torch {ours} cannot load this program, which torch {saved_by} saved: {cause}; {fix}")
    return ModelError(f"torch cannot load the program: {cause}; export it again, on the CPU and without custom operators")


def _release(version: str) -> str:
    return ".".join(version.split(".")[:2])


def _make_containers_plain(module: Any) -> None:
    """Turns the containers of inputs and outputs, such as the result classes of transformers, into dicts and tuples."""
    fields = {name: list(definition.field_names) for name, definition in module.treespec_namedtuple_fields.items()}

    def plain(text: str) -> str:
        protocol, tree = json.loads(text)
        return json.dumps([protocol, _plain_tree(tree, fields)])

    for entry in module.module_call_graph:
        if entry.signature is not None:
            entry.signature.in_spec = plain(entry.signature.in_spec)
            entry.signature.out_spec = plain(entry.signature.out_spec)


def _plain_tree(tree: dict[str, Any], fields: dict[str, list[str]]) -> dict[str, Any]:
    if tree["type"] is None:
        return tree
    children = [_plain_tree(child, fields) for child in tree["children_spec"]]
    keys = fields.get(tree["context"]) if tree["type"] == "collections.namedtuple" else _keys(tree["context"])
    if keys is None or len(keys) != len(children):
        return {"type": "builtins.tuple", "context": "null", "children_spec": children}
    return {"type": "builtins.dict", "context": json.dumps(keys), "children_spec": children}


def _keys(context: object) -> list[str | int] | None:
    """Returns the keys of a mapping or the fields of a dataclass, if that is what a container's context holds."""
    try:
        keys = json.loads(context) if isinstance(context, str) else context
    except ValueError:
        return None
    if isinstance(keys, list) and keys and isinstance(keys[0], list):
        keys = keys[0]  # A dataclass lists the fields that are set, and then those that are None.
    if isinstance(keys, list) and all(isinstance(key, str | int) for key in keys):
        return keys
    return None
