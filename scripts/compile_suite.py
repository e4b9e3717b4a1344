"""Builds small ONNX models, runs them through the ireerun command, and compares the results with onnxruntime's.

    scripts/with-stock python scripts/compile_suite.py --ireerun PATH [CASE...]

The cases are in scripts/compile_cases.
"""

import case_runner
from compile_cases import (  # noqa: F401
    files,
    interface,
    offered_attention,
    offered_bytes,
    offered_products,
    offered_windows,
    operators,
    rewrites,
    sizes,
)
from compile_cases.bench import CASES, Bench

if __name__ == "__main__":
    case_runner.main(__doc__, Bench, CASES)
