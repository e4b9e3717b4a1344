"""How a model is stored: external data, functions, the order of its nodes, and damage."""

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

from compile_cases.bench import REWRITTEN, Bench, case


@case
def external_data(bench: Bench) -> None:
    """The model's file stands for the module, so that it goes through the cache."""
    model = bench.model("float[n, 300] x", "y = MatMul(x, weights)", weights=bench.floats(300, 300))
    onnx.save(model, bench.source, save_as_external_data=True, location="weights.bin")
    data = bench.folder / "weights.bin"
    x = bench.floats(2, 300)
    bench.matches(x, module="model.onnx")
    data.write_bytes(bench.floats(300, 300).tobytes())
    bench.matches(x, module="model.onnx")

    data.write_bytes(data.read_bytes()[:-1])
    bench.compile(fails_with=["weights.bin is cut short"])
    data.unlink()
    bench.compile(fails_with=["weights.bin, which is missing"])
    model.graph.initializer[0].external_data[0].value = "../weights.bin"
    bench.source.write_bytes(model.SerializeToString())
    bench.compile(fails_with=["outside the model's folder"])


@case
def unusual_layout(bench: Bench) -> None:
    """The nodes are backwards, one is a function, a weight is also an input, and an input and a weight are outputs."""
    model = bench.model(
        "float[n, 3] x", "scaled = Mul(x, weights) twice = local.Twice(scaled) y = Relu(twice)", weights=bench.floats(3)
    )
    function = '<domain: "local", opset_import: ["": 20]> Twice(a) => (b) { b = Add(a, a) }'
    model.functions.append(onnx.parser.parse_function(function))
    graph = model.graph
    graph.node.reverse()
    graph.input.append(helper.make_tensor_value_info("weights", onnx.TensorProto.FLOAT, [3]))
    graph.output.extend(graph.input)
    bench.save(model)
    bench.compile(REWRITTEN)
    bench.matches(bench.floats(2, 3))


@case
def damaged_files(bench: Bench) -> None:
    model = bench.model("float[2] x", "a = Add(x, b) b = Relu(a) y = Neg(b)")
    bench.compile(fails_with=["depends on its own result"])
    bench.source.write_bytes(model.SerializeToString()[:30])
    bench.compile(fails_with=["cut short"])
    bench.source.write_text("version https://git-lfs.github.com/spec/v1\n")
    bench.compile(fails_with=["Git LFS"])
    bench.source.write_bytes(b"")
    bench.compile(fails_with=["no ONNX graph"])
    bench.model("float[2] x", "y = Add(x, absent)")
    bench.compile(fails_with=["y_node", "absent"])


@case
def weights_inside_branches(bench: Bench) -> None:
    """Each branch has a weight of its own, under the same name."""
    model = bench.model(
        "float[batch, 40] x, bool first",
        """y = If<
            then_branch = one() => (float[batch, 40] a) { a = MatMul(x, weights) },
            else_branch = other() => (float[batch, 40] b) { product = MatMul(x, weights) b = Neg(product) }
        >(first)""",
    )
    for branch in model.graph.node[0].attribute:
        branch.g.initializer.append(numpy_helper.from_array(bench.floats(40, 40), "weights"))
    bench.save(model)
    for recipe in (REWRITTEN, "--recipe=original"):
        bench.compile(recipe)
        for first in (True, False):
            bench.matches(bench.floats(3, 40), np.array(first))
