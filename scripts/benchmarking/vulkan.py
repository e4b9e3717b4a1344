"""Prints a Markdown table of ireerun's time and device memory against stock IREE's, on the default Vulkan device.

Both run the same modules, in turns. For the software device, run this under scripts/with-vulkan. Device memory is the
peak of all that a runtime allocates from Vulkan or imports into it, as plugins/vulkan/testdata/spy.c counts it.
"""

import argparse
import contextlib
import os
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import runtimes
import vulkan_models
from benchmarking import report, workloads
from benchmarking.__main__ import measure
from benchmarking.rows import MIB, Row
from check_cases import failure
from regenerate_modules import CURRENT_RELEASE, ROOT
from runtimes import CACHE, Runtime

DRIVER = "vulkan"
LOOPS = ("vulkan-loop-20", "vulkan-loop-200")
ROWS = [
    Row("call", "mlp", DRIVER, 1.0),
    Row("call", "minilm", DRIVER, 1.0),
    Row("call", LOOPS[0], DRIVER, 1.0),
    Row("call", LOOPS[1], DRIVER, 1.0),
    *(Row(kind, model, DRIVER, 1.0) for kind in ("first-call", "command") for model in ("mlp", "minilm")),
]
MEMORY_CASES = (*LOOPS, "mlp", "minilm")


def build_spy(scratch: Path) -> Path:
    prefix = subprocess.run([ROOT / "scripts" / "with-vulkan", "--prefix"], stdout=subprocess.PIPE, text=True, check=True)
    source = ROOT / "plugins" / "vulkan" / "testdata" / "spy.c"
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{prefix.stdout.strip()}/include", source, "-o", scratch / "spy.so"], check=True)
    return scratch / "spy.so"


def device_memory(runtime: Runtime, spy: Path) -> int:
    """Returns the most bytes that one call of the case in the working folder holds."""
    counts = spy.with_name("counts")
    counts.write_bytes(bytes(4096))
    command = [*runtime.run, *runtimes.case_flags(DRIVER), f"--vulkan_libvulkan_search_path={spy}"]
    subprocess.run(command, env=runtimes.environment() | {"VULKAN_SPY": str(counts)}, stdout=subprocess.DEVNULL, check=True)
    _, peak = struct.unpack_from("qq", counts.read_bytes())
    if peak == 0:
        sys.exit(f"{runtime.run[0]} did not go through the library that counts its memory")
    return int(peak)


def memory_table(cases: dict[str, Path], ours: Runtime, spy: Path) -> str:
    lines = [report.table_line(["Peak device memory", "ireerun", "Stock", "Ratio"]), "|---" * 4 + "|"]
    for name, case in cases.items():
        with contextlib.chdir(case):
            held = [device_memory(runtime, spy) for runtime in (ours, runtimes.stock())]
        sizes = [f"{size / MIB:.1f} MiB" for size in held]
        lines.append(report.table_line([Row("memory", name, DRIVER).title, *sizes, f"{held[0] / held[1]:.3f}"]))
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(
        "scripts/benchmark --vulkan", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--rows", default="", metavar="REGEXP", help="only the rows that match, such as call/mlp or memory")
    parser.add_argument("--rounds", type=int, default=7, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=1.0, help="least time of one measurement (default: %(default)s)")
    parser.add_argument("--ireerun", type=Path, metavar="BINARY", help="the command to measure (default: build it)")
    parser.add_argument("--models", type=Path, default=CACHE / f"models-{CURRENT_RELEASE}", metavar="FOLDER")
    args = parser.parse_args()
    rows = [row for row in ROWS if re.search(args.rows, row.name)]
    weighed = [name for name in MEMORY_CASES if re.search(args.rows, f"memory/{name}/{DRIVER}")]
    if args.rounds < 1 or not args.seconds > 0 or not (rows or weighed):
        parser.error("--rounds and --seconds must be above 0, and --rows must match a row")

    load = os.getloadavg()[0]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        ours = runtimes.ours(args.ireerun, scratch)
        cases = {}
        for name in dict.fromkeys([*(row.case for row in rows), *weighed]):
            if name in LOOPS:
                cases[name] = workloads.build_once(name, CACHE)
            else:
                cases[name] = vulkan_models.build(ours.run[0], name, args.models, scratch)
            if why := failure(ours, cases[name], DRIVER):
                sys.exit(f"{name} fails: {why}")
        subprocess.run([*ours.run, f"--dump_devices={DRIVER}"], env=runtimes.environment(), stdout=sys.stderr, check=True)
        results = []
        for row in rows:
            with contextlib.chdir(cases[row.case]):
                results.append(measure(row, ours, args.rounds, args.seconds))
        if results:
            print(report.markdown(results, load), end="\n\n")
        if weighed:
            print(memory_table({name: cases[name] for name in weighed}, ours, build_spy(scratch)))


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error}\n{(error.stderr or b'').decode(errors='replace')}")
