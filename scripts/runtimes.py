"""The two runtimes that the suites compare, as commands that take the same flags."""

import os
import subprocess
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from regenerate_modules import ROOT

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ireerun"
DRIVERS = ("local-task", "local-sync")


@dataclass(frozen=True)
class Runtime:
    """The commands that run a module once, and that time it."""

    run: tuple[str, ...]
    benchmark: tuple[str, ...]


def stock() -> Runtime:
    """Returns stock IREE's native binaries. Those on PATH are Python launchers, which would slow it down."""
    folder = resources.files("iree._runtime_libs")
    return Runtime((str(folder / "iree-run-module"),), (str(folder / "iree-benchmark-module"),))


def ours(binary: Path | None, scratch: Path) -> Runtime:
    """Returns the given ireerun, or else builds one into scratch as a release does."""
    if binary is None:
        binary = scratch / "ireerun"
        command = ["go", "build", "-trimpath", "-o", str(binary), "./cmd/ireerun"]
        subprocess.run(command, cwd=ROOT, env={**os.environ, "CGO_ENABLED": "0"}, check=True)
    return Runtime((str(binary.resolve()), "run"), (str(binary.resolve()), "benchmark"))


def case_flags(driver: str) -> list[str]:
    """Returns the flags that run the case in the working folder."""
    return ["--flagfile=flags", f"--device={driver}"]


def environment() -> dict[str, str]:
    """Returns the environment without the user's own ireerun settings."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("IREERUN_")}
    return kept | {"IREERUN_CONFIG": os.devnull}
