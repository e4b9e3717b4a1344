"""Builds small ONNX models, runs them through the ireerun command, and compares the results with onnxruntime's.

    scripts/with-stock python scripts/compile_suite.py --ireerun PATH [CASE...]

The cases are in scripts/compile_cases.
"""

import case_runner
from compile_cases import files, interface, operators, rewrites, sizes  # noqa: F401
from compile_cases.bench import CASES, Bench

if __name__ == "__main__":
    case_runner.main(__doc__, Bench, CASES)
