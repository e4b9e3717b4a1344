"""Finds the ireerun command that was installed with this package."""

import functools
import sys
from importlib import metadata
from pathlib import Path

from ireerun._errors import FailedPreconditionError, make

_NAME = "ireerun.exe" if sys.platform == "win32" else "ireerun"


def version() -> str:
    return next((package.version for package in metadata.distributions(name="ireerun")), "unknown")


@functools.cache
def find() -> Path:
    """Never takes the one on PATH, which may be of another release."""
    for package in metadata.distributions(name="ireerun"):
        moved = package.locate_file(f"bin/{_NAME}")  # pip install --target puts it here, and records another place.
        recorded = [file.locate() for file in package.files or [] if file.name == _NAME]
        for candidate in (moved, *recorded):
            program = Path(str(candidate))
            if program.is_file():
                return program.resolve()
    raise make(FailedPreconditionError, "the ireerun command that comes with this package is missing; install it again with pip")
