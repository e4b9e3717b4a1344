"""Times the runtimes in turns. Each list holds one time in seconds for each round."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from benchmarking.onnx_models.commands import Ireerun, Module, onnxruntime_command, onnxruntime_times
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
    """Times to the first answer.

    ireerun's is the whole `ireerun run model.onnx` command, with a warm cache. onnxruntime's is to create a session and
    call it once, in a new Python that has already done its imports and read the inputs.
    """

    row: Row
    compile_seconds: float | None
    ours: list[float] = field(default_factory=list)
    onnxruntime: list[float] = field(default_factory=list)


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
        times = onnxruntime_times(onnxruntime_command(built.source.path, inputs, ireerun.threads, seconds, warm_up))
        calls.onnxruntime_first.append(times["first"])
        calls.onnxruntime.append(times["warm"])

    def stock_flags() -> None:
        assert built.stock_module
        calls.stock_flags.append(ireerun.benchmark(built.stock_module, inputs, f"{seconds:f}s", warm_up))

    in_turns([ours, onnxruntime, stock_flags] if built.stock_module else [ours, onnxruntime], rounds)
    return calls


def time_starts(ireerun: Ireerun, source: Module, row: Row, inputs: Path, rounds: int, compile_seconds: float | None) -> Starts:
    starts = Starts(row, compile_seconds)

    def ours() -> None:
        starts.ours.append(ireerun.run(source, inputs))

    def onnxruntime() -> None:
        times = onnxruntime_times(onnxruntime_command(source.path, inputs, ireerun.threads))
        starts.onnxruntime.append(times["session"] + times["first"])

    in_turns([ours, onnxruntime], rounds)
    return starts
