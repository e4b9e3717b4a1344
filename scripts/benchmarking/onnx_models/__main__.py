"""Compiles models with no flags, checks them against onnxruntime, and prints Markdown tables of both runtimes' times and memory.

Each round measures both with the same number of threads, one straight after the other. A ratio is ireerun's figure over
onnxruntime's, as the median of the rounds' ratios. Run it on an idle machine. The first run downloads the models from
huggingface.co, and installs PyTorch to export six of them. The exit status is 1 for a wrong result or a failed command.

unet has random weights. distilgpt2 is one step of decoding, and its rows are named by the batch and the length of the past.

The first answer is the whole `ireerun run model.onnx` command with a warm cache, against creating an onnxruntime session
and calling it once, after Python's imports.

Peak memory is sampled in runs that are not timed. It covers a command and its plugin processes, and counts each resident
page once. The ratio is to onnxruntime's process less what Python holds with numpy alone.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

import runtimes
from benchmarking.onnx_models import report, sources, stock_build
from benchmarking.onnx_models.check import Mismatch, check
from benchmarking.onnx_models.commands import Ireerun, Module
from benchmarking.onnx_models.memory import Peaks, measure_peaks
from benchmarking.onnx_models.rows import ROWS, Row
from benchmarking.onnx_models.timing import Built, Calls, Starts, time_calls, time_starts

FAILURES = (Mismatch, OSError, subprocess.SubprocessError)
MESSAGE_BYTES = 3000


@dataclass
class Results:
    calls: list[Calls] = field(default_factory=list)
    starts: list[Starts] = field(default_factory=list)
    peaks: list[Peaks] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)


def parse_arguments() -> tuple[argparse.Namespace, list[Row]]:
    parser = argparse.ArgumentParser(
        "scripts/benchmark --onnx", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--rows", default="", metavar="REGEXP", help="only the rows whose names match, such as minilm/1x128")
    parser.add_argument("--list", action="store_true", help="print the rows' names instead")
    parser.add_argument("--check", action="store_true", help="only check the results")
    parser.add_argument("--stock-flags", action="store_true", help="also time modules from the stock tools' defaults")
    parser.add_argument("--reuse", action="store_true", help="take modules from the user's cache, and do not time compiling")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: one for each CPU")
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=0.5, help="least time of one measurement (default: %(default)s)")
    parser.add_argument("--ireerun", type=Path, metavar="BINARY", help="the command to measure (default: build it)")
    models = runtimes.CACHE / "onnx-models"
    parser.add_argument("--models", type=Path, default=models, metavar="FOLDER", help="where the models are kept")
    args = parser.parse_args()
    if args.rounds < 1 or args.threads < 1 or not args.seconds > 0:
        parser.error("--rounds, --threads and --seconds must be above 0")
    try:
        rows = [row for row in ROWS if re.search(args.rows, row.name)]
    except re.error as error:
        parser.error(f"--rows: {error}")
    if not rows:
        parser.error(f"no row matches {args.rows}; --list prints their names")
    return args, rows


def explain(name: str, error: Exception) -> None:
    output = getattr(error, "stderr", None) or b""
    print(f"{name}: {error}\n{output[:MESSAGE_BYTES].decode(errors='replace')}".rstrip(), file=sys.stderr)


def stock_module(name: str, model: Path) -> Module | None:
    try:
        return stock_build.build_once(model)
    except subprocess.SubprocessError as error:
        explain(f"{name}, with the stock tools", error)
        return None


def without_wrong_stock_module(ireerun: Ireerun, built: Built, row: Row, inputs: Path) -> Built:
    """A failure of the stock tools' module shows in the table, and does not fail the run."""
    try:
        if built.stock_module:
            check(ireerun, built.stock_module, built.source.path, row, inputs)
    except FAILURES as error:
        explain(f"{row.name}, with the stock tools", error)
        return replace(built, stock_module=None)
    return built


def measure_model(args: argparse.Namespace, ireerun: Ireerun, rows: list[Row], folder: Path, results: Results) -> None:
    """Compiles one model once, and uses that module for all of its rows."""
    name = rows[0].model
    model = sources.fetch(name, args.models.resolve())
    module = folder / "model.vmfb"
    compile_seconds = ireerun.compile(model, module)
    print(f"{name}: compiled in {compile_seconds:.1f} s", file=sys.stderr)
    timed = [] if args.check else [row for row in rows if row.timed]
    built = Built(Module(model), Module(module), stock_module(name, model) if args.stock_flags and timed else None)
    inputs = folder / "inputs.npz"
    for row in rows:
        np.savez(inputs, allow_pickle=False, **row.make_inputs(row.shape))
        try:
            print(f"{row.name}: right, {check(ireerun, built.module, model, row, inputs)}", file=sys.stderr)
        except FAILURES as error:
            explain(row.name, error)
            results.failed.append(row.name)
            continue
        if row not in timed:
            continue
        checked = without_wrong_stock_module(ireerun, built, row, inputs)
        calls = time_calls(ireerun, checked, row, inputs, args.rounds, args.seconds)
        print(f"{row.name}: {', '.join(report.comparison(calls.ours, calls.onnxruntime))}", file=sys.stderr)
        results.calls.append(calls)
        starts = time_starts(ireerun, built.source, row, inputs, args.rounds, None if args.reuse else compile_seconds)
        results.starts.append(starts)
        results.peaks.append(measure_peaks(ireerun, built.source, row, inputs, args.rounds, args.seconds))


def measure(args: argparse.Namespace, rows: list[Row], scratch: Path) -> Results:
    environment = runtimes.environment()
    if not args.reuse:
        environment["XDG_CACHE_HOME"] = str(scratch / "cache")
    ireerun = Ireerun(runtimes.ours(args.ireerun, scratch).run[0], args.threads, environment)
    results = Results()
    for name in dict.fromkeys(row.model for row in rows):
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            try:
                measure_model(args, ireerun, [row for row in rows if row.model == name], Path(folder), results)
            except FAILURES as error:
                explain(name, error)
                results.failed.append(name)
    return results


def main() -> None:
    args, rows = parse_arguments()
    if args.list:
        print(*(row.name if row.timed else f"{row.name} (not timed)" for row in rows), sep="\n")
        return
    load = os.getloadavg()[0]
    with tempfile.TemporaryDirectory() as scratch:
        results = measure(args, rows, Path(scratch))
    if results.calls:
        print(report.markdown(results.calls, results.starts, results.peaks, args.threads, load, args.stock_flags))
    if results.failed:
        sys.exit(f"failed: {', '.join(results.failed)}")
    print(f"All {len(rows)} rows match onnxruntime.", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
