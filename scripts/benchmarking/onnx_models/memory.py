"""Measures the peak memory of both runtimes, in turns, in runs that are not timed.

Each is given the ONNX file, and loads it and calls it repeatedly. ireerun's cache is warm. The peak is the greatest of samples,
a few milliseconds apart, of the pages that the process and its descendants hold in memory. Each page counts once, however
many of them map it: shared tensors, mapped weights, binaries and libraries. A shorter peak can be missed.

The count is the sum of the processes' PSS, or the RSS of one of them if that is greater. PSS alone would count only part of
onnxruntime's library, since this script has it loaded too. It likewise counts only part of ireerun's binary and module if
another command is using them, so run no other.

Python's own share is the same count for a Python that imports numpy but not onnxruntime.
"""

import contextlib
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarking.measure import SAMPLE_PAUSE
from benchmarking.onnx_models.commands import COMMAND_SECONDS, Ireerun, Module, onnxruntime_command
from benchmarking.onnx_models.rows import Row
from benchmarking.onnx_models.timing import WARM_UP_SHARE, in_turns

# What time_onnxruntime.py imports before onnxruntime. numpy needs zipfile to read the inputs.
IDLE_PYTHON = [sys.executable, "-c", "import argparse, time, zipfile, numpy.typing; time.sleep(0.05)"]


@dataclass
class Peaks:
    """Each list holds one size in bytes for each round."""

    row: Row
    ours: list[float] = field(default_factory=list)
    onnxruntime_whole: list[float] = field(default_factory=list)
    onnxruntime_less_python: list[float] = field(default_factory=list)


def resident_bytes(root: psutil.Process) -> int:
    sizes = [process.memory_full_info() for process in [root, *root.children(recursive=True)]]
    return int(max(sum(size.pss for size in sizes), *(size.rss for size in sizes)))


def peak_bytes(command: list[str], environment: dict[str, str] | None = None) -> int:
    peak = 0
    deadline = time.monotonic() + COMMAND_SECONDS
    with tempfile.TemporaryFile() as errors:
        with psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=errors) as child:
            while child.poll() is None:
                if time.monotonic() > deadline:
                    child.kill()
                    raise subprocess.TimeoutExpired(command, COMMAND_SECONDS)
                with contextlib.suppress(psutil.Error):  # A process ended while it was being read.
                    peak = max(peak, resident_bytes(child))
                time.sleep(SAMPLE_PAUSE)
        if status := child.poll():
            errors.seek(0)
            raise subprocess.CalledProcessError(status, command, stderr=errors.read())
    return peak


def measure_peaks(ireerun: Ireerun, source: Module, row: Row, inputs: Path, rounds: int, seconds: float) -> Peaks:
    peaks = Peaks(row)
    warm_up = WARM_UP_SHARE * seconds

    def ours() -> None:
        arguments = ireerun.benchmark_arguments(source, inputs, f"{seconds:f}s", warm_up)
        peaks.ours.append(peak_bytes([ireerun.binary, *arguments], ireerun.environment))

    def onnxruntime() -> None:
        whole = peak_bytes(onnxruntime_command(source.path, inputs, ireerun.threads, seconds, warm_up))
        peaks.onnxruntime_whole.append(whole)
        peaks.onnxruntime_less_python.append(whole - peak_bytes(IDLE_PYTHON))

    in_turns([ours, onnxruntime], rounds)
    return peaks
