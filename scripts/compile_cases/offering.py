"""The checks of models that are compiled with the recipe "offered"."""

import re
import subprocess
from collections import Counter

import onnx

import runtimes
from case_runner import Failure
from compile_cases.bench import Array, Bench

NO_PROVIDER = """
[devices.cpu]
driver = "local-task"
providers = []
"""
# The groups are the kernel without its version, and the label without its digest.
EXPORT = re.compile(r"offer_(\w+?)_v\d+__(\w*)_[0-9a-f]{6}\b")
# The parts of a label that give sizes, a window or a stride.
SIZES = re.compile(r"[\dDx]+|s\d+")


def also_return(bench: Bench, *names: str) -> None:
    """Makes outputs of results that nodes read too."""
    model = onnx.load(bench.source)
    inferred = {value.name: value for value in onnx.shape_inference.infer_shapes(model).graph.value_info}
    model.graph.output.extend(inferred[name] for name in names)
    bench.save(model)


def compile_offering(bench: Bench, wanted: dict[str, int]) -> None:
    """Compiles the model, which must offer just these dispatches.

    Each key is a kernel and the words of its label, as in "matmul add relu". Dispatches with equal code count once.
    Transposes count only if they are wanted, since the choice of layouts leaves some around most kernels.
    """
    bench.compile("--recipe=offered")
    exports = EXPORT.findall(bench.command("inspect", "model.vmfb"))
    offered = Counter(_describe(kernel, label) for kernel, label in exports)
    if "transpose" not in wanted:
        del offered["transpose"]
    if offered != Counter(wanted):
        raise Failure(f"it offers {dict(offered)}, wanted {wanted}; the exports are {exports}")


def _describe(kernel: str, label: str) -> str:
    words = [word for word in label.split("_") if not SIZES.fullmatch(word)]
    return " ".join([kernel, *words])


def matches_both_ways(bench: Bench, *inputs: Array, tolerance: float = 1e-4) -> None:
    """Compares the provider's kernels with onnxruntime, and then the module's own code."""
    expected = bench.expected(*inputs)
    bench.gives(expected, *inputs, tolerance=tolerance)
    (bench.folder / "plain.toml").write_text(NO_PROVIDER)
    bench.command("run", "model.vmfb", "--config=plain.toml", "--device=cpu", *bench.inputs(inputs), *bench.outputs(expected))
    bench.compare(expected, f"with no provider, for shapes {[array.shape for array in inputs]}", tolerance)


def matches_on_stock(bench: Bench, *inputs: Array, tolerance: float = 1e-4) -> None:
    """The model's weights must be small enough to stay in the module."""
    expected = bench.expected(*inputs)
    flags = ["--module=model.vmfb", "--function=main", "--device=local-task", *bench.inputs(inputs), *bench.outputs(expected)]
    subprocess.run([*runtimes.stock().run, *flags], cwd=bench.folder, stdout=subprocess.DEVNULL, timeout=60, check=True)
    bench.compare(expected, "on stock IREE", tolerance)
