"""Runs built cases with stock IREE and with ireerun on both CPU drivers, and fails on any that only stock passes.

    scripts/with-stock python scripts/check_cases.py FOLDER...

A case is a folder with module.vmfb and a `flags` file, as models.py and onnx_suite.py build them.
With --compile, ireerun runs what `ireerun compile` makes of the case's model.onnx, and stock still runs module.vmfb.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import runtimes
from regenerate_modules import LIMITS

RUN_SECONDS = 120
COMPILE_SECONDS = 300
REPORT_BYTES = 1500


def cap_memory() -> None:
    """Leaves the size of files alone, since the kernel counts shared memory as one."""
    for kind in (resource.RLIMIT_AS, resource.RLIMIT_CORE):
        _, hard = resource.getrlimit(kind)
        lowest = LIMITS[kind] if hard == resource.RLIM_INFINITY else min(LIMITS[kind], hard)
        resource.setrlimit(kind, (lowest, lowest))


class Misuse(Exception):
    """Vulkan's validation layers have complained."""


def failure(runtime: runtimes.Runtime, case: Path, driver: str) -> str | None:
    """Returns why the case fails, or None if it passes. A miscompiled kernel can loop, or allocate without end."""
    with tempfile.TemporaryFile() as log:
        why = None
        try:
            subprocess.run(
                [*runtime.run, *runtimes.case_flags(driver)],
                cwd=case,
                env=runtimes.environment(),
                stdout=log,
                stderr=log,
                timeout=RUN_SECONDS,
                preexec_fn=cap_memory,
                check=True,
            )
        except subprocess.SubprocessError as error:
            why = error
        log.seek(0)
        output = log.read().decode(errors="replace")
    complaint = output.find("Validation")
    if complaint >= 0:
        raise Misuse(f"on {case}, Vulkan's validation layers say:\n{output[complaint:][:REPORT_BYTES]}")
    return f"{why}\n{output[:REPORT_BYTES]}" if why else None


def compiled_copy(ours: runtimes.Runtime, case: Path, folder: Path) -> Path | str:
    """Returns a copy of the case with a module that ireerun compiled, or why there is none."""
    shutil.copytree(case, folder, ignore=shutil.ignore_patterns("module.*"))
    command = [ours.run[0], "compile", "model.onnx", "-o", "module.vmfb", "--no_cache", f"--timeout={COMPILE_SECONDS}s"]
    result = subprocess.run(command, cwd=folder, env=runtimes.environment(), capture_output=True, text=True)
    return f"status {result.returncode}\n{result.stderr[-REPORT_BYTES:]}" if result.returncode else folder


def check(cases: dict[Path, Path | str], ours: runtimes.Runtime, driver: str, verbose: bool) -> Counter[tuple[bool, bool]]:
    """Counts the cases by whether stock passes them and whether ireerun passes its copy."""
    counts: Counter[tuple[bool, bool]] = Counter()
    for case, copy in cases.items():
        stock_passes = failure(runtimes.stock(), case, driver) is None
        why = failure(ours, copy, driver) if isinstance(copy, Path) else copy
        counts[stock_passes, why is None] += 1
        if why and stock_passes:
            print(f"FAIL {case} on {driver}: {why}", flush=True)
        elif verbose and not stock_passes:
            print(f"stock fails {case} on {driver}; ireerun: {why or 'passes'}", flush=True)
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER", help="searched for cases, at any depth")
    parser.add_argument("--ireerun", type=Path, metavar="BINARY", help="the command to test (default: build it)")
    parser.add_argument("--compile", action="store_true", help="test ireerun's own compiling of each model.onnx")
    parser.add_argument("--driver", action="append", help="a driver to run on, in place of both for a CPU")
    parser.add_argument("--flag", action="append", default=[], help="a further flag for ireerun, as in --flag=--sandbox")
    parser.add_argument("--all", action="store_true", help="also fail on a case that neither passes")
    parser.add_argument("--verbose", action="store_true", help="also list the cases that stock fails")
    args = parser.parse_args()
    cases = []
    for folder in args.folders:
        found = sorted(path.parent for path in folder.rglob("flags") if path.with_name("module.vmfb").exists())
        if not found:
            parser.error(f"there is no built case in {folder}")
        cases += found

    total: Counter[tuple[bool, bool]] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        ours = runtimes.ours(args.ireerun, Path(scratch))
        ours = runtimes.Runtime((*ours.run, *args.flag), ours.benchmark)
        copies: dict[Path, Path | str] = {}
        for index, case in enumerate(cases):
            copies[case] = compiled_copy(ours, case, Path(scratch) / str(index)) if args.compile else case
        for driver in args.driver or runtimes.DRIVERS:
            counts = check(copies, ours, driver, args.verbose or args.all)
            total += counts
            print(
                f"{driver}: of {len(cases)} cases, both pass {counts[True, True]}, only stock {counts[True, False]}, "
                f"only ireerun {counts[False, True]}, neither {counts[False, False]}"
            )
    passed = total[True, True] + total[False, True]
    skipped = 0 if args.all else total[False, False]
    failed = total.total() - passed - skipped
    print(f"{passed} passed, {failed} failed, {skipped} skipped")
    return 1 if failed or not total[True, True] else 0


if __name__ == "__main__":
    sys.exit(main())
