"""Runs the ireerun command on a model or a module, and onnxruntime on a model."""

import json
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarking.measure import SECONDS_PER_UNIT
from benchmarking.onnx_models import time_onnxruntime

COMMAND_SECONDS = 1800


@dataclass(frozen=True)
class Module:
    """A .vmfb or a model file, and the function to call."""

    path: Path
    function: str = "main"


@dataclass(frozen=True)
class Ireerun:
    binary: str
    threads: int
    environment: dict[str, str]

    def execute(self, *arguments: str) -> bytes:
        command = [self.binary, *arguments]
        return subprocess.run(command, env=self.environment, capture_output=True, timeout=COMMAND_SECONDS, check=True).stdout

    def compile(self, model: Path, module: Path) -> float:
        """Returns the time that it took."""
        start = time.perf_counter()
        self.execute("compile", str(model), "-o", str(module))
        return time.perf_counter() - start

    def call_flags(self, module: Module, inputs: Path) -> list[str]:
        threads = f"--task_topology_group_count={self.threads}"
        return [str(module.path), f"--function={module.function}", f"--input=*{inputs}", threads]

    def run(self, module: Module, inputs: Path, outputs: Sequence[Path] = ()) -> float:
        """Loads, calls once and saves the results, if asked to. Returns the time from start to exit."""
        flags = [f"--output=@{path}" for path in outputs] or ["--output_max_element_count=1"]
        start = time.perf_counter()
        self.execute("run", *self.call_flags(module, inputs), *flags)
        return time.perf_counter() - start

    def benchmark_arguments(self, module: Module, inputs: Path, least: str, warm_up_seconds: float) -> list[str]:
        timing = [f"--benchmark_min_time={least}", f"--benchmark_min_warmup_time={warm_up_seconds:f}"]
        return ["benchmark", *self.call_flags(module, inputs), *timing, "--benchmark_format=json"]

    def benchmark(self, module: Module, inputs: Path, least: str, warm_up_seconds: float) -> float:
        """Returns the mean time of a call."""
        report = self.execute(*self.benchmark_arguments(module, inputs, least, warm_up_seconds))
        (row,) = json.loads(report)["benchmarks"]
        return float(row["real_time"]) * SECONDS_PER_UNIT[row["time_unit"]]


def onnxruntime_command(model: Path, inputs: Path, threads: int, seconds: float = 0, warm_up_seconds: float = 0) -> list[str]:
    flags = [f"--threads={threads}", f"--seconds={seconds}", f"--warm-up={warm_up_seconds}"]
    return [sys.executable, "-m", time_onnxruntime.__name__, str(model), str(inputs), *flags]


def onnxruntime_times(command: list[str]) -> dict[str, float]:
    report = subprocess.run(command, capture_output=True, timeout=COMMAND_SECONDS, check=True).stdout
    return dict(json.loads(report))
