"""Times onnxruntime's CPU provider, and prints seconds as JSON: to create the session, its first call, and its mean warm call.

It is a process of its own, as ireerun is: the first call is then a real one, and no thread spins during ireerun's turn.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarking.onnx_models.rows import Tensors


def open_session(model: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def mean_call(session: onnxruntime.InferenceSession, inputs: Tensors, seconds: float) -> float:
    """Calls at least once, and until that time has passed."""
    calls = 0
    start = time.perf_counter()
    while calls == 0 or time.perf_counter() - start < seconds:
        session.run(None, inputs)
        calls += 1
    return (time.perf_counter() - start) / calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("inputs", type=Path, help="an .npz file")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--warm-up", type=float, required=True)
    parser.add_argument("--seconds", type=float, required=True, help="0 for no warm calls")
    args = parser.parse_args()
    inputs = dict(np.load(args.inputs))
    start = time.perf_counter()
    session = open_session(args.model, args.threads)
    times = {"session": time.perf_counter() - start}
    times["first"] = mean_call(session, inputs, 0)
    if args.seconds:
        mean_call(session, inputs, args.warm_up)
        times["warm"] = mean_call(session, inputs, args.seconds)
    print(json.dumps(times))


if __name__ == "__main__":
    main()
