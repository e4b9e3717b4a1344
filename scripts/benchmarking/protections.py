"""Prints a Markdown table of what --sandbox, --zero_memory and --guard_buffers cost, beside ireerun without them.

Each round measures the command with and without a flag, one straight after the other, and the rounds alternate which
goes first. The first row of each table has no flag on either side, and so shows the noise. Run it on an idle machine.
"""

import argparse
import contextlib
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median, quantiles

import runtimes
from benchmarking import report
from benchmarking.__main__ import build_case, check
from benchmarking.measure import Sample, first_call, per_call, whole_command
from benchmarking.rows import MODELS, TITLES
from regenerate_modules import CURRENT_RELEASE
from runtimes import CACHE, DRIVERS, Runtime

Measure = Callable[[Runtime, str, float], Sample]
Pair = tuple[float, float]  # With the flag, and without.
MEASURES: dict[str, Measure] = {"call": per_call, "first-call": first_call, "command": whole_command}
HEADINGS = {"call": "Per call", "first-call": "First call", "command": "Whole command"}
PROVIDER_CASE = "vmvx-add-exp"
NO_FLAG = "none"


def rows() -> Iterator[tuple[str, str, str, str]]:
    """Yields a kind, a case, a driver and a flag."""
    yield "call", "mlp", "local-sync", NO_FLAG
    for case in MODELS:
        for driver in DRIVERS:
            yield "call", case, driver, "sandbox"
    for case in ("chain", "bytes-40", PROVIDER_CASE):
        yield "call", case, "local-task", "sandbox"
    for flag in ("zero_memory", "guard_buffers"):
        for case in MODELS:
            yield "call", case, "local-task", flag
    yield "first-call", "minilm", "local-task", NO_FLAG
    yield "first-call", "minilm", "local-task", "sandbox"
    yield "command", "mlp", "local-task", NO_FLAG
    for driver in DRIVERS:
        yield "command", "mlp", driver, "sandbox"
    yield "command", PROVIDER_CASE, "local-task", "sandbox"


def with_flag(runtime: Runtime, flag: str) -> Runtime:
    flags = () if flag == NO_FLAG else (f"--{flag}",)
    return Runtime(runtime.run + flags, runtime.benchmark + flags)


def cells(kind: str, pairs: list[Pair]) -> list[str]:
    """Returns the times, and the median and quartiles of their ratios, or for a command of their differences."""
    times = [report.duration(median(pair[side] for pair in pairs)) for side in (0, 1)]
    if kind == "command":
        low, middle, high = quantiles(1000 * (flagged - plain) for flagged, plain in pairs)
        return [*times, f"{middle:+.1f} ms ({low:+.1f} to {high:+.1f})"]
    low, middle, high = quantiles(flagged / plain for flagged, plain in pairs)
    return [*times, f"{middle:.2f} ({low:.2f} to {high:.2f})"]


def take_pairs(measure: Measure, both: tuple[Runtime, Runtime], driver: str, rounds: int, seconds: float) -> list[Pair]:
    pairs = []
    for turn in range(rounds):
        order = (1, 0) if turn % 2 else (0, 1)
        times = {side: measure(both[side], driver, seconds).value for side in order}
        pairs.append((times[0], times[1]))
    return pairs


def main() -> None:
    parser = argparse.ArgumentParser(
        "scripts/benchmark --protections", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--rows", default="", metavar="REGEXP", help="only the rows that match, such as call/mlp/.*/sandbox")
    parser.add_argument("--rounds", type=int, default=21, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=0.2, help="least time of one measurement (default: %(default)s)")
    parser.add_argument("--ireerun", type=Path, metavar="BINARY", help="the command to measure (default: build it)")
    parser.add_argument("--models", type=Path, default=CACHE / f"models-{CURRENT_RELEASE}", metavar="FOLDER")
    args = parser.parse_args()
    if args.rounds < 2 or not args.seconds > 0:
        parser.error("--rounds must be at least 2, and --seconds above 0")

    print(f"{report.machine(os.getloadavg()[0])}. Medians of {args.rounds} rounds; brackets hold the quartiles.")
    with tempfile.TemporaryDirectory() as scratch:
        plain, shown = runtimes.ours(args.ireerun, Path(scratch)), ""
        for kind, name, driver, flag in (row for row in rows() if re.search(args.rows, "/".join(row))):
            case, flagged = build_case(name, args.models), with_flag(plain, flag)
            check(name, case, flagged)
            with contextlib.chdir(case):
                pairs = take_pairs(MEASURES[kind], (flagged, plain), driver, args.rounds, args.seconds)
            if kind != shown:
                columns = [HEADINGS[kind], "Driver", "Flag", "With", "Without", "Difference" if kind == "command" else "Ratio"]
                print("", report.table_line(columns), "|---" * len(columns) + "|", sep="\n")
                shown = kind
            print(report.table_line([TITLES.get(name, name), driver, flag, *cells(kind, pairs)]), flush=True)


if __name__ == "__main__":
    main()
