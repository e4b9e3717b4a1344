"""What the suites of compiled models share: each case gets a folder, in which it runs the ireerun command."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray


class Failure(Exception):
    pass


class Workshop:
    """One case's folder. The folder above it is shared by all cases of a run."""

    timeout_seconds = 300
    # None stands for this process's own.
    environment: dict[str, str] | None = None

    def __init__(self, ireerun: Path, folder: Path) -> None:
        self.ireerun = ireerun
        self.folder = folder

    def command(self, *arguments: str, fails_with: Sequence[str] = ()) -> str:
        """Runs ireerun. It must succeed, or else fail with all of the given patterns in its message."""
        log = self.folder / "log"
        with log.open("wb") as file:
            line = [str(self.ireerun), *arguments]
            status = subprocess.call(
                line, cwd=self.folder, env=self.environment, stdout=file, stderr=file, timeout=self.timeout_seconds
            )
        with log.open(errors="replace") as text:
            output = text.read(20_000)
        if status != (1 if fails_with else 0) or not all(re.search(pattern, output) for pattern in fails_with):
            raise Failure(f"ireerun {' '.join(arguments)} exited with {status}, wanted {fails_with or 'success'}:\n{output}")
        return output

    def inputs(self, arrays: Iterable[NDArray[Any]]) -> list[str]:
        """Saves the arrays, and returns the flags that pass them."""
        flags = []
        for index, array in enumerate(arrays):
            np.save(self.folder / f"input{index}.npy", array)
            flags.append(f"--input=@input{index}.npy")
        return flags


W = TypeVar("W", bound=Workshop)


def main(description: str, workshop: type[W], cases: Mapping[str, Callable[[W], None]]) -> None:
    """Runs the cases that the command line names, or all, and exits with 1 if any fails."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--ireerun", type=Path, required=True)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(cases)}")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(cases):
        parser.error(f"there is no case {', '.join(sorted(unknown))}")
    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.cases or cases:
            start = time.monotonic()
            folder = Path(scratch) / name
            folder.mkdir()
            try:
                cases[name](workshop(args.ireerun.resolve(), folder))
            except Exception:
                traceback.print_exc()
                failed.append(name)
            print("FAIL" if name in failed else "ok  ", name, f"({time.monotonic() - start:.1f} s)", flush=True)
    sys.exit(1 if failed else 0)
