#!/usr/bin/env python3
"""Serves an ONNX sentence encoder with Triton and onnxruntime, as the peer of the server's benchmark.

    serve_triton.py MODEL.onnx HTTP_PORT GRPC_PORT

It prints `ready`, and runs until its standard input ends. The model is served in three ways:

    one      a session with all cores, one request at a time
    each     a session with one thread for each core
    batched  as `one`, with Triton's dynamic batcher, which joins requests of equal length
"""

import os
import sys
import sysconfig
from collections.abc import Callable

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from pytriton.decorators import batch
from pytriton.model_config import ModelConfig, Tensor
from pytriton.triton import Triton, TritonConfig

Tensors = dict[str, NDArray[np.generic]]
INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
OUTPUT = "last_hidden_state"


def runner(path: str, threads: int) -> Callable[..., Tensors]:
    """Returns a function for Triton to call, with a session of its own."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Threads that spin between runs would take the cores from Triton and the clients.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options)

    def run(**inputs: NDArray[np.generic]) -> Tensors:
        return {OUTPUT: session.run([OUTPUT], inputs)[0]}

    batched: Callable[..., Tensors] = batch(run)
    return batched


def main() -> None:
    path, http_port, grpc_port = sys.argv[1:]
    cores = len(os.sched_getaffinity(0))
    # Triton's Python backend must load this Python's library, and not the system's.
    os.environ["LD_LIBRARY_PATH"] = sysconfig.get_config_var("LIBDIR")
    config = TritonConfig(
        http_address="127.0.0.1",
        http_port=int(http_port),
        grpc_address="127.0.0.1",
        grpc_port=int(grpc_port),
        allow_metrics=False,
    )
    ways = {
        "one": ([runner(path, cores)], 1),
        "each": ([runner(path, 1) for _ in range(cores)], 1),
        "batched": ([runner(path, cores)], 16),
    }
    with Triton(config=config) as triton:
        for name, (runners, max_batch_size) in ways.items():
            triton.bind(
                model_name=name,
                infer_func=runners,
                inputs=[Tensor(name=input_name, dtype=np.int64, shape=(-1,)) for input_name in INPUTS],
                outputs=[Tensor(name=OUTPUT, dtype=np.float32, shape=(-1, -1))],
                config=ModelConfig(max_batch_size=max_batch_size),
            )
        print("ready", flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    main()
