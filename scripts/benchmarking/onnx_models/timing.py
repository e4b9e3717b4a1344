"""Times the runtimes in turns. Each list holds one time in seconds for each round."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from benchmarking.onnx_models import time_onnxruntime
from benchmarking.onnx_models.commands import COMMAND_SECONDS, Ireerun, Module
from benchmarking.onnx_models.rows import Row

WARM_UP_SHARE = 0.2


@dataclass(frozen=True)
class Built:
    """A model, its module from `ireerun compile`, and the one from the stock tools if that was asked for and works."""

    source: Module
    module: Module
    stock_module: Module | None


@dataclass
class Calls:
    row: Row
    ours: list[float] = field(default_factory=list)
    ours_first: list[float] = field(default_factory=list)
    onnxruntime: list[float] = field(default_factory=list)
    onnxruntime_first: list[float] = field(default_factory=list)
    stock_flags: list[float] = field(default_factory=list)


@dataclass
class Starts:
    """Whole commands, which load and call once."""

    row: Row
    compile_seconds: float | None
    from_model: list[float] = field(default_factory=list)
    from_module: list[float] = field(default_factory=list)


def in_turns(turns: list[Callable[[], None]], rounds: int) -> None:
    """Each round starts one place further on, so that none always goes first."""
    for start in range(rounds):
        for offset in range(len(turns)):
            turns[(start + offset) % len(turns)]()


def time_calls(ireerun: Ireerun, built: Built, row: Row, inputs: Path, rounds: int, seconds: float) -> Calls:
    calls = Calls(row)
    warm_up = WARM_UP_SHARE * seconds

    def ours() -> None:
        calls.ours_first.append(ireerun.benchmark(built.module, inputs, "1x", 0))
        calls.ours.append(ireerun.benchmark(built.module, inputs, f"{seconds:f}s", warm_up))

    def onnxruntime() -> None:
        command = [sys.executable, "-m", time_onnxruntime.__name__, str(built.source.path), str(inputs)]
        command += [f"--threads={ireerun.threads}", f"--warm-up={warm_up}", f"--seconds={seconds}"]
        first, warm = subprocess.run(command, capture_output=True, timeout=COMMAND_SECONDS, check=True).stdout.split()
        calls.onnxruntime_first.append(float(first))
        calls.onnxruntime.append(float(warm))

    def stock_flags() -> None:
        assert built.stock_module
        calls.stock_flags.append(ireerun.benchmark(built.stock_module, inputs, f"{seconds:f}s", warm_up))

    in_turns([ours, onnxruntime, stock_flags] if built.stock_module else [ours, onnxruntime], rounds)
    return calls


def time_starts(ireerun: Ireerun, built: Built, row: Row, inputs: Path, rounds: int, compile_seconds: float | None) -> Starts:
    starts = Starts(row, compile_seconds)

    def from_model() -> None:
        starts.from_model.append(ireerun.run(built.source, inputs))

    def from_module() -> None:
        starts.from_module.append(ireerun.run(built.module, inputs))

    in_turns([from_model, from_module], rounds)
    return starts
