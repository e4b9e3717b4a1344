"""Builds one case's model, and runs it through the command and through onnxruntime."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from numpy.typing import NDArray
from onnx import numpy_helper

import runtimes
from case_runner import Failure, Workshop

Array = NDArray[Any]
# The first recipe. Naming it keeps a fallback from hiding a rewrite that does not compile.
REWRITTEN = "--recipe=tiled"


def ints(*values: Any) -> Array:
    return np.array(values, np.int64)


class Bench(Workshop):
    """One case's folder, with a model.onnx and the model.vmfb that is compiled from it."""

    def __init__(self, ireerun: Path, folder: Path) -> None:
        super().__init__(ireerun, folder)
        self.environment = runtimes.environment() | {"XDG_CACHE_HOME": str(folder.parent / "cache")}
        self.source = folder / "model.onnx"
        self.random = np.random.default_rng(0)

    def floats(self, *shape: int) -> Array:
        return np.asarray(self.random.standard_normal(shape), np.float32)

    def integers(self, dtype: Any, *shape: int) -> Array:
        return np.asarray(self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))

    def model(self, inputs: str, body: str, *, opset: int = 20, **weights: Any) -> onnx.ModelProto:
        """Saves a model that is written in ONNX's text syntax. Each result that no node reads is an output.

        A weight that is not an array becomes one of float32 or int64. Each node has the name of its first result, with "_node".
        """
        domains = "".join(f', "{domain}": 1' for domain in set(re.findall(r"= ?([a-z.]+)\.[A-Z]", body)))
        header = f'<ir_version: 10, opset_import: ["": {opset}{domains}]>'
        model = onnx.parser.parse_model(f"{header} graph ({inputs}) => () {{ {body} }}")
        for name, weight in weights.items():
            array = np.asarray(weight)
            narrows = array.dtype == np.float64 and not isinstance(weight, np.ndarray)
            model.graph.initializer.append(numpy_helper.from_array(array.astype(np.float32) if narrows else array, name))
        for node in model.graph.node:
            node.name = f"{node.output[0]}_node"
        inferred = {value.name: value for value in onnx.shape_inference.infer_shapes(model).graph.value_info}
        for name in (name for node in model.graph.node for name in node.output):
            if name and len(re.findall(rf"\b{name}\b", body)) == 1:
                model.graph.output.append(inferred.get(name, onnx.ValueInfoProto(name=name)))
        self.save(model)
        return model

    def save(self, model: onnx.ModelProto) -> None:
        onnx.save(model, self.source)

    def compile(self, *flags: str, fails_with: Sequence[str] = ()) -> str:
        return self.command("compile", "model.onnx", "-o", "model.vmfb", *flags, fails_with=fails_with)

    def expected(self, *inputs: Array) -> dict[str, Array]:
        """Returns onnxruntime's results. Its own rewrites are off, since they change the rounding of quantized graphs."""
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        session = onnxruntime.InferenceSession(self.source, options, ["CPUExecutionProvider"])
        results = session.run(None, {value.name: array for value, array in zip(session.get_inputs(), inputs, strict=True)})
        return {value.name: result for value, result in zip(session.get_outputs(), results, strict=True)}

    def matches(self, *inputs: Array, module: str = "model.vmfb", tolerance: float = 1e-4) -> None:
        self.gives(self.expected(*inputs), *inputs, module=module, tolerance=tolerance)

    def gives(self, expected: dict[str, Array], *inputs: Array, module: str = "model.vmfb", tolerance: float = 1e-4) -> None:
        self.command("run", module, *self.inputs(inputs), *self.outputs(expected))
        self.compare(expected, f"for shapes {[array.shape for array in inputs]}", tolerance)

    def outputs(self, expected: dict[str, Array]) -> list[str]:
        """Returns the flags that save the results for `compare`."""
        return [f"--output=@output{index}.npy" for index in range(len(expected))]

    def compare(self, expected: dict[str, Array], call: str, tolerance: float) -> None:
        """Checks the saved results and deletes them. A failure describes the call with the given words."""
        faults = []
        for index, (name, wanted) in enumerate(expected.items()):
            file = self.folder / f"output{index}.npy"
            slack = tolerance if wanted.dtype.kind == "f" else 0
            try:
                np.testing.assert_allclose(np.load(file), wanted, rtol=slack, atol=slack, strict=True)
            except AssertionError as error:
                faults.append(f"the output {name}, {call}: {error}")
            file.unlink()
        if faults:
            raise Failure("\n".join(faults))

    def refuses(self, *inputs: Array, naming: Sequence[str]) -> None:
        """Checks that onnxruntime refuses a call, and that ireerun does so too."""
        try:
            self.expected(*inputs)
        except Exception:  # Its errors have no base of their own.
            self.command("run", "model.vmfb", *self.inputs(inputs), fails_with=naming)
        else:
            raise Failure(f"onnxruntime accepts {inputs}")


CASES: dict[str, Callable[[Bench], None]] = {}


def case(function: Callable[[Bench], None]) -> Callable[[Bench], None]:
    CASES[function.__name__] = function
    return function
