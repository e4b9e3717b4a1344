"""Prints the file of each module that is named, or fails with those that are missing. It is run with python -c."""

import sys

# With -c the working folder comes first, and a file there must not stand in for a module.
sys.path = [folder for folder in sys.path if folder]


def origin(name: str) -> str | None:
    import importlib.util

    try:
        spec = importlib.util.find_spec(name)
    except ModuleNotFoundError:
        return None
    return spec and (spec.origin or name)


origins = {name: origin(name) for name in sys.argv[1:]}
missing = [name for name, path in origins.items() if path is None]
if missing:
    sys.exit("no module " + ", ".join(missing))
print(*origins.values(), sep="\n")
