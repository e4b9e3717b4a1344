"""Check the files in deploy/kserve against KServe's schemas, as its Python package has them. scripts/serve-suite runs this."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import kserve.models
import kubernetes.client
import yaml

MANIFESTS = Path(__file__).resolve().parent.parent / "deploy" / "kserve"
# The last two may each be written as a number or as text.
SCALARS = {"str": (str,), "int": (int,), "bool": (bool,), "object": (int, str), "ResourceQuantity": (int, str)}


def problems(value: Any, kind: str, path: str) -> Iterator[str]:
    """Yields what is unknown, missing or of the wrong type in a value that should be of that kind."""
    if kind in SCALARS:
        if type(value) not in SCALARS[kind]:
            yield f"{path}: {value!r} is no {kind}"
        return
    if items := re.fullmatch(r"[Ll]ist\[(.*)\]", kind):
        if not isinstance(value, list):
            yield f"{path}: {value!r} is no list"
            return
        for i, item in enumerate(value):
            yield from problems(item, items[1], f"{path}[{i}]")
        return
    if not isinstance(value, dict):
        yield f"{path}: {value!r} is no {kind}"
    elif values := re.fullmatch(r"[Dd]ict[(\[]str, (.*)[)\]]", kind):
        for key, item in value.items():
            yield from problems(item, values[1], f"{path}.{key}")
    else:
        yield from object_problems(value, kind, path)


def object_problems(value: dict[str, Any], kind: str, path: str) -> Iterator[str]:
    schema = getattr(kserve.models, kind, None) or getattr(kubernetes.client, kind)
    attributes = {key: attribute for attribute, key in schema.attribute_map.items()}
    for key, item in value.items():
        if key in attributes:
            yield from problems(item, schema.openapi_types[attributes[key]], f"{path}.{key}")
        else:
            yield f"{path}: {kind} has no field {key}"
    try:
        schema(**{attributes[key]: item for key, item in value.items() if key in attributes})
    except ValueError as missing:
        yield f"{path}: {missing}"


def main() -> int:
    paths = sorted(MANIFESTS.glob("*.yaml"))
    found: list[str] = []
    for path in paths:
        manifest = yaml.safe_load(path.read_text(encoding="utf-8"))
        kind = manifest["apiVersion"].removeprefix("serving.kserve.io/").capitalize() + manifest["kind"]
        found += problems(manifest, kind, path.name)
        if not list(problems(manifest | {"spec": manifest["spec"] | {"misspelt": 1}}, kind, path.name)):
            found.append(f"{path.name}: the check lets an unknown field pass")
    print("\n".join(found) or f"ok: {len(paths)} files fit KServe's schemas")
    return 1 if found or not paths else 0


if __name__ == "__main__":
    sys.exit(main())
