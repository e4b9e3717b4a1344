"""Takes one measurement of one runtime. Each function works on the case in the working folder."""

import contextlib
import json
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
import psutil

from runtimes import Runtime, case_flags, environment

SECONDS_PER_UNIT = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}
SAMPLE_PAUSE = 0.002


@dataclass(frozen=True)
class Sample:
    """Seconds or bytes, and the seconds of processor time that a call took."""

    value: float
    cpu: float = 0.0


def benchmark_command(runtime: Runtime, driver: str, seconds: float) -> list[str]:
    timing = [f"--benchmark_min_time={seconds}s", f"--benchmark_min_warmup_time={seconds / 5:f}"]
    return [*runtime.benchmark, *case_flags(driver), *timing, "--benchmark_format=json"]


def reported_call(command: list[str]) -> Sample:
    """Runs a runtime's own benchmark tool, and returns the mean that it reports."""
    done = subprocess.run(command, env=environment(), capture_output=True, check=True)
    (row,) = json.loads(done.stdout)["benchmarks"]
    unit = SECONDS_PER_UNIT[row["time_unit"]]
    return Sample(row["real_time"] * unit, row["cpu_time"] * unit)


def per_call(runtime: Runtime, driver: str, seconds: float) -> Sample:
    """Returns the mean of warm calls."""
    return reported_call(benchmark_command(runtime, driver, seconds))


def first_call(runtime: Runtime, driver: str, seconds: float) -> Sample:
    """Returns the median time of the one call of a fresh process, with no warm-up."""
    once = ["--benchmark_min_time=1x", "--benchmark_min_warmup_time=0", "--benchmark_format=json"]
    times: list[float] = []
    while not times or sum(times) < seconds:
        times.append(reported_call([*runtime.benchmark, *case_flags(driver), *once]).value)
    return Sample(statistics.median(times))


def crowded_call(runtime: Runtime, driver: str, seconds: float) -> Sample:
    """Returns the wall time that each further call adds to a command, while two other processes keep cores busy.

    The tools' own figures will not do: stock's pauses its clock between calls, which is where it is mostly preempted.
    """

    def wall_time(calls: int) -> float:
        command = [*runtime.benchmark, *case_flags(driver), f"--benchmark_min_time={calls}x", "--benchmark_format=json"]
        start = time.perf_counter()
        reported_call(command)
        return time.perf_counter() - start

    calls = round(3 * seconds / per_call(runtime, driver, seconds / 3).value)
    with contextlib.ExitStack() as stack:
        for _ in range(2):
            neighbour = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(neighbour.kill)
        return Sample((wall_time(calls + 1) - wall_time(1)) / calls)


def whole_command(runtime: Runtime, driver: str, seconds: float) -> Sample:
    """Returns the median time from start to exit of a command that loads, calls once and compares."""
    command, variables = [*runtime.run, *case_flags(driver)], environment()
    times: list[float] = []
    while not times or sum(times) < seconds:
        start = time.perf_counter()
        subprocess.run(command, env=variables, stdout=subprocess.DEVNULL, check=True)
        times.append(time.perf_counter() - start)
    return Sample(statistics.median(times))


def peak_memory(runtime: Runtime, driver: str, seconds: float) -> Sample:
    """Returns the greatest sum of PSS over a process and its descendants, sampled while it loads and calls."""
    command, peak = benchmark_command(runtime, driver, seconds), 0
    with subprocess.Popen(command, env=environment(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        root = psutil.Process(child.pid)
        while child.poll() is None:
            with contextlib.suppress(psutil.Error):  # A process ended while it was being read.
                peak = max(peak, sum(p.memory_full_info().pss for p in [root, *root.children(recursive=True)]))
            time.sleep(SAMPLE_PAUSE)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)
    return Sample(peak)


def onnxruntime_call(driver: str, seconds: float) -> float:
    """Returns the median time of a warm call from Python: on one thread beside local-sync, or else on all cores."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1 if driver == "local-sync" else 0
    session = onnxruntime.InferenceSession(Path("model.onnx").resolve(), options)
    inputs = {value.name: np.load(f"input_{i}.npy") for i, value in enumerate(session.get_inputs())}
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < end:
        start = time.perf_counter()
        session.run(None, inputs)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])
