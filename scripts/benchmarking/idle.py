"""Measures stock IREE's latency after idleness. `go run ./tools/load` measures ireerun's.

Stock's tools cannot pause between calls, so this goes through the lowest level of its Python binding. Both figures
hold the binding's cost; their difference is that of waking up.
"""

import statistics
import time
from pathlib import Path

import iree.runtime as stock
import numpy as np

from benchmarking.report import duration
from runtimes import DRIVERS

NAME = "idle/mlp"
CALLS = 1000
IDLE_SECONDS = 0.001


def median_call(case: Path, driver: str, pause: float) -> float:
    instance, device = stock.VmInstance(), stock.get_device(driver)  # Cached, so it outlives its buffers.
    module = stock.VmModule.mmap(instance, str(case / "module.vmfb"))
    context = stock.VmContext(instance, modules=[stock.create_hal_module(instance, device), module])
    function, arguments = module.lookup_function("main"), stock.VmVariantList(1)
    arguments.push_ref(stock.asdevicearray(device, np.load(case / "input_0.npy"))._buffer_view)
    times = []
    for _ in range(CALLS):
        results = stock.VmVariantList(1)
        if pause:
            time.sleep(pause)
        start = time.perf_counter()
        context.invoke(function, arguments, results)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def markdown(mlp: Path) -> str:
    lines = ["| Stock IREE, mlp from Python | Straight after a call | After 1 ms of sleep |", "|---|---|---|"]
    for driver in DRIVERS:
        busy, idle = (duration(median_call(mlp, driver, pause)) for pause in (0, IDLE_SECONDS))
        lines.append(f"| {driver} | {busy} | {idle} |")
    return "\n".join(lines)
