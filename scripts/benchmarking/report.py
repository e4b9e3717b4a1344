"""Writes results as Markdown."""

import os
import platform
import re
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from statistics import median

from benchmarking.measure import Sample
from benchmarking.rows import MIB, Row

COLUMNS = {
    "call": ["Per call", "Driver", "ireerun", "Stock", "Ratio", "Target", "Met", "ireerun CPU", "Stock CPU", "onnxruntime"],
    "first-call": ["First call", "Driver", "ireerun", "Stock", "Ratio", "Target", "Met"],
    "crowded": ["Beside two busy processes", "Driver", "ireerun", "Stock", "Ratio", "Target", "Met"],
    "command": ["Whole command", "Driver", "ireerun", "Stock", "Ratio", "Target", "Met"],
    "memory": ["Peak memory (PSS)", "Driver", "ireerun", "Stock", "Difference", "Target", "Met"],
    "growth": ["Growth, per call", "Driver", "ireerun", "Stock", "Ratio"],
    "growth-command": ["Growth, whole command", "Driver", "ireerun", "Stock", "Ratio"],
}


@dataclass
class Result:
    """A row's samples, one of each runtime for each round."""

    row: Row
    ours: list[Sample] = field(default_factory=list)
    stock: list[Sample] = field(default_factory=list)
    onnxruntime: float | None = None

    def scores(self) -> list[float]:
        """Returns what the target bounds, round by round."""
        pairs = zip(self.ours, self.stock, strict=True)
        return [a.value - b.value if self.row.kind == "memory" else a.value / b.value for a, b in pairs]

    def met(self) -> bool:
        return self.row.target is not None and median(self.scores()) <= self.row.target


def duration(seconds: float) -> str:
    for unit, length in (("µs", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * length:
            return f"{seconds / length:#.3g}".removesuffix(".") + f" {unit}"
    return f"{seconds:.2f} s"


def cells(result: Result) -> list[str]:
    row, scores, both = result.row, result.scores(), (result.ours, result.stock)
    middle, low, high = median(scores), min(scores), max(scores)
    values = [median(sample.value for sample in samples) for samples in both]
    line = [row.title, row.driver]
    if row.kind == "memory":
        line += [f"{value / MIB:.0f} MiB" for value in values]
        line += [f"{middle / MIB:+.0f} MiB ({low / MIB:+.0f} to {high / MIB:+.0f})"]
    else:
        digits = 3 if middle < 0.1 else 2
        line += [*map(duration, values), f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"]
    if row.target is not None:
        line += [f"{row.target / MIB:+.0f} MiB" if row.kind == "memory" else str(row.target), "yes" if result.met() else "**no**"]
    if row.kind == "call":
        line += [duration(median(sample.cpu for sample in samples)) for samples in both]
        line += [duration(result.onnxruntime) if result.onnxruntime else ""]
    return line


def table_line(line: list[str]) -> str:
    return f"| {' | '.join(line)} |"


def machine(load: float) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} CPUs, load {load:.1f} at the start"


def markdown(results: list[Result], load: float) -> str:
    lines = [
        f"{machine(load)}; stock IREE {version('iree-base-runtime')}, onnxruntime {version('onnxruntime')}.",
        f"Figures are medians of {len(results[0].ours)} rounds, taken in turns; brackets hold the least and the greatest.",
    ]
    for kind, columns in COLUMNS.items():
        if rows := [table_line(cells(result)) for result in results if result.row.kind == kind]:
            lines += ["", table_line(columns), "|---" * len(columns) + "|", *rows]
    met = [result.met() for result in results if result.row.target is not None]
    return "\n".join([*lines, "", f"{sum(met)} of {len(met)} targets are met."])
