"""Checks ireerun's results, and prints a Markdown table of its time and memory against stock IREE's.

Each round measures both runtimes on the same module and driver, one straight after the other, and the rounds
alternate which goes first. A ratio is the median of the rounds' ratios. Run it on an idle machine.
The exit status is 1 for a wrong result or a failed command; a missed target only shows in the table.
With --onnx, it measures published models against onnxruntime instead: see --onnx --help.
With --protections, it measures what the sandbox and its like cost: see --protections --help.
With --vulkan, it measures both runtimes on a Vulkan device: see --vulkan --help.
With --wine, it measures the Windows builds of both under Wine: see --wine --help.
With --python, it measures the Python package: see --python --help.
"""

import argparse
import contextlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import runtimes
from benchmarking import idle, report, workloads
from benchmarking.measure import onnxruntime_call
from benchmarking.rows import MEASURES, MODELS, ROWS, Row
from check_cases import failure
from regenerate_modules import CURRENT_RELEASE, ROOT, BuildError
from runtimes import CACHE


def parse_arguments() -> tuple[argparse.Namespace, list[Row]]:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", default="", metavar="REGEXP", help="only the rows whose names match, such as call/mlp")
    parser.add_argument("--list", action="store_true", help="print the rows' names instead")
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=0.3, help="least time of one measurement (default: %(default)s)")
    parser.add_argument("--ireerun", type=Path, metavar="BINARY", help="the command to measure (default: build it)")
    models = CACHE / f"models-{CURRENT_RELEASE}"
    parser.add_argument("--models", type=Path, default=models, metavar="FOLDER", help="where the models are built and kept")
    args = parser.parse_args()
    if args.rounds < 1 or not args.seconds > 0:
        parser.error("--rounds and --seconds must be above 0")
    try:
        rows = [row for row in ROWS if re.search(args.rows, row.name)]
        args.idle = bool(re.search(args.rows, idle.NAME))
    except re.error as error:
        parser.error(f"--rows: {error}")
    if not rows and not args.idle:
        parser.error(f"no row matches {args.rows}; --list prints their names")
    return args, rows


def build_case(name: str, models: Path) -> Path:
    if name not in MODELS:
        return workloads.build_once(name, CACHE)
    subprocess.run([sys.executable, ROOT / "scripts" / "models.py", models, name], stdout=sys.stderr, check=True)
    return models.resolve() / name


def check(name: str, case: Path, ours: runtimes.Runtime) -> None:
    for driver in runtimes.DRIVERS:
        if why := failure(ours, case, driver):
            sys.exit(f"{name} fails on {driver}: {why}")
    print(f"{name}: right on {' and '.join(runtimes.DRIVERS)}", file=sys.stderr)


def measure(
    row: Row, ours: runtimes.Runtime, rounds: int, seconds: float, stock: runtimes.Runtime | None = None
) -> report.Result:
    result = report.Result(row)
    turns = [(ours, result.ours), (stock or runtimes.stock(), result.stock)]
    for _ in range(rounds):
        for runtime, samples in turns:
            samples.append(MEASURES[row.kind](runtime, row.driver, seconds))
        turns.reverse()
    if stock is None and row.kind == "call" and row.case in MODELS and row.driver in runtimes.DRIVERS:
        result.onnxruntime = onnxruntime_call(row.driver, 3 * seconds)
    print(row.kind, report.table_line(report.cells(result)), file=sys.stderr)
    return result


def compare(args: argparse.Namespace, rows: list[Row]) -> None:
    load, results = os.getloadavg()[0], []
    with tempfile.TemporaryDirectory() as scratch:
        ours = runtimes.ours(args.ireerun, Path(scratch))
        cases = {name: build_case(name, args.models) for name in dict.fromkeys(row.case for row in rows)}
        for name, case in cases.items():
            check(name, case, ours)
        for row in rows:
            with contextlib.chdir(cases[row.case]):
                results.append(measure(row, ours, args.rounds, args.seconds))
    print(report.markdown(results, load))
    if missed := [name for name, case in cases.items() if failure(runtimes.stock(), case, "local-task")]:
        print(f"Stock IREE fails the check of results, which ireerun passes, on: {', '.join(missed)}.")


def main() -> None:
    args, rows = parse_arguments()
    if args.list:
        print(*(row.name for row in rows), *([idle.NAME] if args.idle else []), sep="\n")
        return
    if rows:
        compare(args, rows)
    if args.idle:  # Last, since it leaves stock's worker threads in this process.
        print(f"\n{idle.markdown(build_case('mlp', args.models))}")


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error}\n{(error.stderr or b'').decode(errors='replace')}")
    except (BuildError, OSError) as error:
        sys.exit(str(error))
