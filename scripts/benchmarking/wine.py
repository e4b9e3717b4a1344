"""Checks the Windows build's results under Wine, and prints a Markdown table of its time against stock IREE's Windows build.

Both run the same modules under the same Wine, in turns. Wine's system calls do not cost what Windows' do, so the ratios
of short calls are only a guide to Windows itself.
"""

import argparse
import contextlib
import os
import re
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarking import report
from benchmarking.__main__ import build_case, measure
from benchmarking.rows import MODELS, Row
from check_cases import failure
from regenerate_modules import CURRENT_RELEASE, ROOT
from runtimes import CACHE, DRIVERS, Runtime

ROWS = [
    Row("call", "mlp", "local-task", 1.0),
    Row("call", "mlp", "local-sync", 1.05),
    # Stock cannot load gpt2's weights under Wine 8, which lacks WerRegisterExcludedMemoryBlock.
    *(Row("call", model, driver, 1.05) for model in ("minilm", "resnet18") for driver in DRIVERS),
    *(Row(kind, "minilm", "local-task", 1.05) for kind in ("first-call", "command")),
    *(Row("growth", case, "local-task") for case in ("bytes-4", "bytes-40", "chain-100", "chain")),
]


def stock() -> Runtime:
    """Installs the Windows wheel of the release that this environment has, if need be."""
    release = version("iree-base-runtime")
    folder = CACHE / f"iree-windows-{release}"
    tools = folder / "iree" / "_runtime_libs"
    if not (tools / "iree-run-module.exe").exists():
        wheel = ["--platform=win_amd64", "--python-version=3.12", "--only-binary=:all:", "--no-deps"]
        install = [sys.executable, "-m", "pip", "install", "--quiet", f"--target={folder}", *wheel]
        subprocess.run([*install, f"iree-base-runtime=={release}"], stdout=sys.stderr, check=True)
    return Runtime(("wine", str(tools / "iree-run-module.exe")), ("wine", str(tools / "iree-benchmark-module.exe")))


def ours(scratch: Path) -> Runtime:
    binary = str(scratch / "ireerun.exe")
    variables = os.environ | {"CGO_ENABLED": "0", "GOOS": "windows"}
    subprocess.run(["go", "build", "-trimpath", "-o", binary, "./cmd/ireerun"], cwd=ROOT, env=variables, check=True)
    return Runtime(("wine", binary, "run"), ("wine", binary, "benchmark"))


def main() -> None:
    parser = argparse.ArgumentParser(
        "scripts/benchmark --wine", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--rows", default="", metavar="REGEXP", help="only the rows that match, such as call/mlp")
    parser.add_argument("--check", action="store_true", help="only check the results of the four models")
    parser.add_argument("--rounds", type=int, default=15, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=0.4, help="least time of one measurement (default: %(default)s)")
    parser.add_argument("--models", type=Path, default=CACHE / f"models-{CURRENT_RELEASE}", metavar="FOLDER")
    args = parser.parse_args()
    rows = [row for row in ROWS if re.search(args.rows, row.name)]
    if args.rounds < 1 or not args.seconds > 0 or not rows:
        parser.error("--rounds and --seconds must be above 0, and --rows must match a row")

    load = os.getloadavg()[0]
    with tempfile.TemporaryDirectory() as scratch:
        ireerun = ours(Path(scratch))
        names = MODELS if args.check else dict.fromkeys(row.case for row in rows)
        cases = {name: build_case(name, args.models) for name in names}
        for name, case in cases.items():
            for driver in DRIVERS:
                if why := failure(ireerun, case, driver):
                    sys.exit(f"{name} fails on {driver}: {why}")
            print(f"{name}: right on {' and '.join(DRIVERS)}", file=sys.stderr)
        if args.check:
            return
        results = []
        for row in rows:
            with contextlib.chdir(cases[row.case]):
                results.append(measure(row, ireerun, args.rounds, args.seconds, stock()))
    print(report.markdown(results, load))


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error}\n{(error.stderr or b'').decode(errors='replace')}")
