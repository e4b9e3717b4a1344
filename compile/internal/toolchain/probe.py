"""Prints the version and the file of each module that is named, or fails with those that are missing. It is run with -c."""

import sys

# With -c the working folder comes first, and a file there must not stand in for a module.
sys.path = [folder for folder in sys.path if folder]

import importlib.metadata  # noqa: E402
import importlib.util  # noqa: E402


def origin(name: str) -> str | None:
    try:
        spec = importlib.util.find_spec(name)
    except ModuleNotFoundError:
        return None
    return None if spec is None else spec.origin or name


def version(name: str) -> str:
    return next((package.version for package in importlib.metadata.distributions(name=name.replace(".", "-"))), "?")


missing = [name for name in sys.argv[1:] if origin(name) is None]
if missing:
    sys.exit("no module " + ", ".join(missing))
for name in sys.argv[1:]:
    print(version(name), origin(name))
