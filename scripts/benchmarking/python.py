"""Prints a Markdown table of the Python package's time against stock IREE's binding, onnxruntime, and a call from Go.

Each side takes its inputs from its own memory, and gives the results back there. Each round loads both afresh, and times one
after the other. Beside Go, where the target is far smaller than the noise, they take turns call by call instead.
All run on local-task, or with onnxruntime on all cores.
"""

import argparse
import contextlib
import functools
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

import iree.runtime as stock
import numpy as np
import onnxruntime
from numpy.typing import NDArray

import ireerun
import runtimes
from benchmarking import report
from benchmarking.__main__ import build_case
from benchmarking.rows import MIB
from regenerate_modules import CURRENT_RELEASE, ROOT

DRIVER = "local-task"
WARM_UP_SHARE = 0.2


@dataclass(frozen=True)
class Case:
    module: Path
    inputs: Sequence[NDArray[Any]]


@dataclass(frozen=True)
class Times:
    """Seconds from the start of loading to the first result, and of each warm call."""

    first: float | None
    warm: float


Call = Callable[[], Any]
Loader = Callable[[Case], contextlib.AbstractContextManager[Call]]


@contextlib.contextmanager
def package(case: Case) -> Iterator[Call]:
    with ireerun.load(case.module, device=DRIVER) as model:
        yield lambda: model(*case.inputs)


@contextlib.contextmanager
def binding(case: Case) -> Iterator[Call]:
    main = stock.load_vm_flatbuffer_file(str(case.module), driver=DRIVER).main
    yield lambda: main(*case.inputs).to_host()


@contextlib.contextmanager
def session(library: Any, case: Case) -> Iterator[Call]:
    opened = library.InferenceSession(case.module.with_name("model.onnx"))
    feed = {arg.name: array for arg, array in zip(opened.get_inputs(), case.inputs, strict=True)}
    yield lambda: opened.run(None, feed)[0]


def mean_time(call: Call, seconds: float) -> float:
    start = time.perf_counter()
    calls = 0
    while (elapsed := time.perf_counter() - start) < seconds or not calls:
        call()
        calls += 1
    return elapsed / calls


def from_python(loader: Loader, case: Case, seconds: float) -> Times:
    start = time.perf_counter()
    with loader(case) as call:
        call()
        first = time.perf_counter() - start
        mean_time(call, WARM_UP_SHARE * seconds)
        return Times(first, mean_time(call, seconds))


def beside_go(case: Case, seconds: float, scratch: Path) -> tuple[Times, Times]:
    """Returns the median calls of Python and of tools/turns."""
    inputs = [scratch / f"input_{i}.bin" for i in range(len(case.inputs))]
    for path, array in zip(inputs, case.inputs, strict=True):
        array.tofile(path)
    ours: list[float] = []
    theirs: list[float] = []
    command = [scratch / "turns", case.module, *inputs]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as go, package(case) as call:
        assert go.stdin and go.stdout
        while len(ours) < 2 or sum(ours[1:]) < seconds:
            go.stdin.write(b"\n")
            theirs.append(float(go.stdout.readline()))
            ours.append(mean_time(call, 0))
    return Times(None, median(ours[1:])), Times(None, median(theirs[1:]))


def rounds_beside_go(case: Case, rounds: int, seconds: float) -> tuple[list[Times], list[Times]]:
    with package(case) as call:
        np.testing.assert_allclose(call(), np.load(case.module.with_name("output_0.npy")), atol=1e-3)
    with tempfile.TemporaryDirectory() as scratch:
        build = ["go", "build", "-trimpath", "-o", scratch, "./tools/turns"]
        subprocess.run(build, cwd=ROOT, env=os.environ | {"CGO_ENABLED": "0"}, check=True)
        pairs = [beside_go(case, 2 * seconds, Path(scratch)) for _ in range(rounds)]
    return [ours for ours, _ in pairs], [theirs for _, theirs in pairs]


def rounds_in_python(
    our_loader: Loader, their_loader: Loader, case: Case, rounds: int, seconds: float
) -> tuple[list[Times], list[Times]]:
    with our_loader(case) as ours_once, their_loader(case) as theirs_once:
        np.testing.assert_allclose(ours_once(), theirs_once(), atol=1e-3)
    del ours_once, theirs_once  # onnxruntime's threads last as long as its session.
    ours: list[Times] = []
    theirs: list[Times] = []
    turns = [(our_loader, ours), (their_loader, theirs)]
    for _ in range(rounds):
        for loader, samples in turns:
            samples.append(from_python(loader, case, seconds))
        turns.reverse()
    return ours, theirs


@dataclass(frozen=True)
class Row:
    case: str
    peer: str
    target: float | None = None

    @property
    def name(self) -> str:
        return f"{self.case}/{self.peer}"


SESSIONS = (functools.partial(session, ireerun), functools.partial(session, onnxruntime))
# For each peer, its title and what measures a case.
PEERS: dict[str, tuple[str, Callable[[Case, int, float], tuple[list[Times], list[Times]]]]] = {
    "go": ("Go", rounds_beside_go),
    "stock": ("Stock IREE's binding", functools.partial(rounds_in_python, package, binding)),
    "onnxruntime": ("onnxruntime", functools.partial(rounds_in_python, *SESSIONS)),
}
ROWS = [
    Row("minilm", "go", 1.02),
    Row("mlp", "stock", 1.0),
    Row("minilm", "stock"),
    Row("4-MiB", "stock"),
    Row("40-MiB", "stock"),
    Row("minilm", "onnxruntime"),
    Row("mlp", "onnxruntime"),
]


def make_case(name: str, models: Path) -> Case:
    if size := re.fullmatch(r"(\d+)-MiB", name):
        return Case(ROOT / "testdata" / "cases" / "empty_input.vmfb", [np.ones(int(size[1]) * MIB // 4, np.float32)])
    folder = build_case(name, models)
    return Case(folder / "module.vmfb", [np.load(path) for path in sorted(folder.glob("input_*.npy"))])


def ratio(ours: Sequence[float], theirs: Sequence[float]) -> tuple[float, str]:
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    return median(ratios), f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def measure_row(row: Row, case: Case, rounds: int, seconds: float) -> list[str]:
    title, measure = PEERS[row.peer]
    ours, theirs = measure(case, rounds, seconds)
    warm = [[times.warm for times in samples] for samples in (ours, theirs)]
    first = [[times.first for times in samples if times.first] for samples in (ours, theirs)]
    middle, spread = ratio(*warm)
    verdict = "" if row.target is None else f"{row.target}: {'met' if middle <= row.target else '**missed**'}"
    answers = " and ".join(report.duration(median(times)) for times in first if times)
    return [row.case.replace("-", " "), title, *(report.duration(median(times)) for times in warm), spread, verdict, answers]


def main() -> None:
    parser = argparse.ArgumentParser(
        "scripts/benchmark --python", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--rows", default="", metavar="REGEXP", help="only the rows that match, such as mlp/stock")
    parser.add_argument("--rounds", type=int, default=41, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=0.25, help="least time of one measurement (default: %(default)s)")
    parser.add_argument("--models", type=Path, default=runtimes.CACHE / f"models-{CURRENT_RELEASE}", metavar="FOLDER")
    args = parser.parse_args()
    rows = [row for row in ROWS if re.search(args.rows, row.name)]
    if args.rounds < 1 or not args.seconds > 0 or not rows:
        parser.error("--rounds and --seconds must be above 0, and --rows must match a row")

    os.environ["IREERUN_CONFIG"] = os.devnull
    peers = f"stock IREE {version('iree-base-runtime')}, onnxruntime {version('onnxruntime')}"
    print(f"{report.machine(os.getloadavg()[0])}; Python {sys.version.split()[0]}, {peers}; medians of {args.rounds} rounds.\n")
    columns = ["Model", "Peer", "ireerun", "The peer", "Ratio", "Target", "Loading and a first call"]
    print(report.table_line(columns), "|---" * len(columns) + "|", sep="\n")
    for row in rows:
        print(report.table_line(measure_row(row, make_case(row.case, args.models), args.rounds, args.seconds)), flush=True)


if __name__ == "__main__":
    main()
