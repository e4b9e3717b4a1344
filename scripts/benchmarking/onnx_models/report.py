"""Writes results as Markdown."""

from importlib.metadata import version
from statistics import geometric_mean, median

from benchmarking.onnx_models.memory import Peaks
from benchmarking.onnx_models.timing import Calls, Starts
from benchmarking.report import duration, machine, table_line
from benchmarking.rows import MIB


def ratios(times: list[float], others: list[float]) -> list[float]:
    return [time / other for time, other in zip(times, others, strict=True)]


def spread(values: list[float]) -> str:
    return f"{median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def comparison(times: list[float], others: list[float]) -> list[str]:
    return [duration(median(times)), duration(median(others)), spread(ratios(times, others))]


def mean_ratio(pairs: list[tuple[list[float], list[float]]]) -> str:
    """Returns the geometric mean of the rows' median ratios. A row without times is left out, and the cell says so."""
    medians = [median(ratios(times, others)) for times, others in pairs if times]
    if not medians:
        return ""
    part = f", of {len(medians)} rows" if len(medians) < len(pairs) else ""
    return f"**{geometric_mean(medians):.2f}**{part}"


def table(heading: list[str], lines: list[list[str]]) -> str:
    return "\n".join([table_line(heading), "|---" * len(heading) + "|", *map(table_line, lines)])


def warm_table(results: list[Calls], stock_flags: bool) -> str:
    heading = ["Per call", "ireerun", "onnxruntime", "Ratio"]
    lines = [[calls.row.name, *comparison(calls.ours, calls.onnxruntime)] for calls in results]
    mean = ["Geometric mean", "", "", mean_ratio([(calls.ours, calls.onnxruntime) for calls in results])]
    if stock_flags:
        heading.append("Ratio with the stock tools' defaults")
        for line, calls in zip(lines, results, strict=True):
            line.append(spread(ratios(calls.stock_flags, calls.onnxruntime)) if calls.stock_flags else "fails")
        mean.append(mean_ratio([(calls.stock_flags, calls.onnxruntime) for calls in results]))
    return table(heading, [*lines, mean])


def token_table(results: list[Calls]) -> str:
    """Returns nothing if no row generates tokens."""
    lines = []
    for calls in results:
        if calls.row.new_tokens:
            rates = [calls.row.new_tokens / median(times) for times in (calls.ours, calls.onnxruntime)]
            lines.append([calls.row.name, *(f"{rate:.1f}" for rate in rates)])
    return table(["Tokens a second", "ireerun", "onnxruntime"], lines) if lines else ""


def first_call_table(results: list[Calls]) -> str:
    lines = [[calls.row.name, *comparison(calls.ours_first, calls.onnxruntime_first)] for calls in results]
    mean = ["Geometric mean", "", "", mean_ratio([(calls.ours_first, calls.onnxruntime_first) for calls in results])]
    return table(["First call", "ireerun", "onnxruntime", "Ratio"], [*lines, mean])


def start_table(results: list[Starts]) -> str:
    lines = []
    for starts in results:
        compiling = "not timed" if starts.compile_seconds is None else f"{starts.compile_seconds:.0f} s"
        lines.append([starts.row.name, *comparison(starts.ours, starts.onnxruntime), compiling])
    mean = ["Geometric mean", "", "", mean_ratio([(starts.ours, starts.onnxruntime) for starts in results]), ""]
    return table(["First answer", "ireerun run, cached", "New onnxruntime session", "Ratio", "Compiling, once"], [*lines, mean])


def memory_table(results: list[Peaks]) -> str:
    lines = []
    for peaks in results:
        columns = [peaks.ours, peaks.onnxruntime_less_python, peaks.onnxruntime_whole]
        ours, less_python, whole = (f"{median(sizes) / MIB:.0f} MiB" for sizes in columns)
        lines.append([peaks.row.name, ours, less_python, spread(ratios(peaks.ours, peaks.onnxruntime_less_python)), whole])
    mean = ["Geometric mean", "", "", mean_ratio([(peaks.ours, peaks.onnxruntime_less_python) for peaks in results]), ""]
    return table(["Peak memory", "ireerun", "onnxruntime, less Python", "Ratio", "onnxruntime, whole"], [*lines, mean])


def markdown(calls: list[Calls], starts: list[Starts], peaks: list[Peaks], threads: int, load: float, stock_flags: bool) -> str:
    conditions = (
        f"{machine(load)}; IREE's compiler {version('iree-base-compiler')}, onnxruntime {version('onnxruntime')}, "
        f"{threads} threads each.\n"
        f"Figures are medians of {len(calls[0].ours)} rounds, taken in turns; brackets hold the least and the greatest."
    )
    parts = [
        conditions,
        warm_table(calls, stock_flags),
        token_table(calls),
        first_call_table(calls),
        start_table(starts),
        memory_table(peaks),
    ]
    return "\n\n".join(part for part in parts if part)
