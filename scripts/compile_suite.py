"""Builds small ONNX models, runs them through the ireerun command, and compares the results with onnxruntime's.

    scripts/with-stock python scripts/compile_suite.py --ireerun PATH [CASE...]

The cases are in scripts/compile_cases.
"""

import argparse
import sys
import tempfile
import time
import traceback
from pathlib import Path

from compile_cases import files, interface, operators, rewrites, sizes  # noqa: F401
from compile_cases.bench import CASES, Bench


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--ireerun", type=Path, required=True)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"there is no case {', '.join(sorted(unknown))}")
    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.cases or CASES:
            start = time.monotonic()
            folder = Path(scratch) / name
            folder.mkdir()
            try:
                CASES[name](Bench(args.ireerun.resolve(), folder))
            except Exception:
                traceback.print_exc()
                failed.append(name)
            print("FAIL" if name in failed else "ok  ", name, f"({time.monotonic() - start:.1f} s)", flush=True)
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
