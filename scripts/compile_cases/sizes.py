"""Open dimensions: what is worked out from them, and what the compiler would guess wrongly."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper

from case_runner import Failure
from compile_cases.bench import REWRITTEN, Bench, case, ints

NUMBERS: dict[str, Any] = {"at0": [0], "at1": [1], "at2": [2], "at3": [3], "rest": [-1]}


@case
def computed_sizes(bench: Bench) -> None:
    """Each mask has a size of 1 that only the front end can know of, and that must be broadcast."""
    bench.model(
        "float[batch, length, 8] x, float[batch, length] mask",
        """shape = Shape(x)
        leading = Slice(shape, at0, at2)
        target = Concat<axis=0>(leading, at2, rest)
        heads = Reshape(x, target)
        mask_target = Concat<axis=0>(leading, rest, at1)
        reshaped_mask = Reshape(mask, mask_target)
        masked = Mul(heads, reshaped_mask)

        length = Slice(shape, at1, at2)
        pairs = Concat<axis=0>(length, at0, at0, at0, at0, at0, at0, at0)
        table = Reshape(pairs, by_two)
        reversed = Slice(table, rest, before_all, at0, rest)
        columns = Transpose(reversed)
        pads = Reshape(columns, rest)
        padded = Pad(reshaped_mask, pads)
        shifted = Add(padded, per_head)

        count = Size(mask)
        total = Unsqueeze(count, at0)
        batch = Slice(shape, at0, at1)
        quotient = Div(total, batch)
        end = Squeeze(quotient)
        positions = Range(zero, end, one)
        row = Cast<to=1>(positions)
        filled_shape = Concat<axis=0>(batch, at1)
        filled = ConstantOfShape(filled_shape)
        ramp = Add(row, filled)

        turned = Transpose(weights)
        doubled = Add(turned, turned)
        product = MatMul(x, doubled)
        width = Shape<start=2>(x)""",
        **NUMBERS,
        zero=0,
        one=1,
        by_two=[-1, 2],
        before_all=[-(2**63) + 1],
        per_head=bench.floats(2, 1),
        weights=bench.floats(300, 8),
    )
    bench.compile(REWRITTEN)
    for batch, length in ((1, 1), (3, 5)):
        bench.matches(bench.floats(batch, length, 8), bench.floats(batch, length))


@case
def reshapes(bench: Bench) -> None:
    bench.model(
        "float[a, b, 4, 8] x, uint8[n] bytes, int64[3] wish",
        """shape = Shape(x)
        a = Slice(shape, at0, at1)
        b = Slice(shape, at1, at2)
        turned = Transpose<perm=[1, 0, 2, 3]>(x)
        rows = Reshape(turned, by_32)
        kept = Reshape(x, keep_two)
        swapped_target = Concat<axis=0>(b, rest, a)
        swapped = Reshape(x, swapped_target)
        twice = Mul(b, at2)
        moved_target = Concat<axis=0>(a, twice, rest)
        moved = Reshape(x, moved_target)
        less = Sub(b, at1)
        half = Div(less, at2)
        rounded_up = Add(half, at1)
        split_target = Concat<axis=0>(rounded_up, twice, rest)
        split = Reshape(bytes, split_target)
        wished = Reshape(x, wish)""",
        **NUMBERS,
        by_32=[-1, 32],
        keep_two=[0, 0, -1],
    )
    for recipe in (REWRITTEN, "--recipe=plain"):
        bench.compile(recipe)
        bench.matches(bench.floats(3, 5, 4, 8), bench.integers(np.uint8, 60), np.array([0, -1, 16]))
    bench.matches(bench.floats(1, 1, 4, 8), bench.integers(np.uint8, 2), np.array([2, 2, 8]))
    bench.refuses(bench.floats(3, 5, 4, 8), bench.integers(np.uint8, 61), np.array([0, -1, 16]), naming=["Reshape", "split_node"])


@case
def open_sizes_that_differ(bench: Bench) -> None:
    """ONNX broadcasts a size of 1. The compiler cannot, so such a call must fail."""
    others = ("added", "multiplied", "summed", "offset", "joined")
    bench.model(
        "float[n, 4, 4] x, float[a, 4, 4] a, float[b, 4, 4] b, float[c, 4, 4] c, float[d, 4] d, float[e, 4, 4] e",
        """added = Add(x, a)
        multiplied = MatMul(b, x)
        summed = Einsum<equation="...ij,...jk->...ik">(x, c)
        rows = ReduceSum<keepdims=0>(x, at1)
        offset = Gemm(rows, weights, d)
        joined = Concat<axis=1>(x, e)""",
        at1=[1],
        weights=bench.floats(4, 4),
    )
    inputs = [bench.floats(3, 4) if name == "offset" else bench.floats(3, 4, 4) for name in ("x", *others)]
    bench.compile(REWRITTEN)
    bench.matches(*inputs)
    for index, name in enumerate(others, 1):
        call = [array[:1] if i == index else array for i, array in enumerate(inputs)]
        bench.command("run", "model.vmfb", *bench.inputs(call), fails_with=[f"{name}_node", "--shape"])
    bench.compile(REWRITTEN, "--shape=a=1x4x4", "--shape=b=1x4x4")
    bench.matches(inputs[0], inputs[1][:1], inputs[2][:1], *inputs[3:])


@case
def sizes_in_branches(bench: Bench) -> None:
    bench.model(
        "float[a, b, 4, 8] x, float[n, 32] offsets, bool add",
        """y = If<
            then_branch = adding() => (float[?, 32] c) { rows = Reshape(x, by_32) c = Add(rows, offsets) },
            else_branch = plain() => (float[?, 32] d) { d = Reshape(x, by_32) }
        >(add)""",
        by_32=[-1, 32],
    )
    bench.compile(REWRITTEN)
    x = bench.floats(2, 3, 4, 8)
    bench.matches(x, bench.floats(6, 32), np.array(True))
    bench.matches(x, bench.floats(5, 32), np.array(False))
    bench.refuses(x, bench.floats(5, 32), np.array(True), naming=["Add", "to be equal"])


@case
def stale_declarations(bench: Bench) -> None:
    """The model's inputs were opened after export, and its other tensors still declare their first sizes."""
    model = bench.model("float[batch, 6] x", "positive = Greater(x, zero) places = NonZero(positive) y = Neg(places)", zero=0.0)
    model.graph.value_info.append(helper.make_tensor_value_info("places", TensorProto.INT64, [2, 3]))
    bench.save(model)
    bench.compile(REWRITTEN)
    x = bench.floats(4, 6)
    bench.gives({"y": -np.array(np.nonzero(x > 0))}, x)


@case
def shape_flag(bench: Bench) -> None:
    bench.model("float[batch, length, width] x, float[batch, 3] y", "z = MatMul(x, w) negated = Neg(y)", w=bench.floats(4, 2))
    bench.compile("--shape=batch=2", "--shape=x=2x?x4")
    bench.matches(bench.floats(2, 7, 4), bench.floats(2, 3))
    bench.command("run", "model.vmfb", "--input=3x7x4xf32", "--input=3x3xf32", fails_with=["INVALID_ARGUMENT"])
    if "y: 2x3xf32" not in (signature := bench.command("inspect", "model.vmfb")):
        raise Failure(f"batch is not fixed in:\n{signature}")
    bench.compile(REWRITTEN, "--shape=lenght=2", fails_with=["did you mean length"])
    bench.compile(REWRITTEN, "--shape=x=2x3", fails_with=["has 2 dimensions, but x has 3"])
    bench.compile(REWRITTEN, "--shape=y=2x4", fails_with=["dimension 1 of y, which the model fixes"])
    bench.compile(REWRITTEN, "--shape=x=2x5x4", "--shape=batch=3", fails_with=["makes batch 3, but it is already 2"])
    bench.compile(REWRITTEN, "--shape=x=big", fails_with=["is not a shape"])


@case
def slices(bench: Bench) -> None:
    bench.model(
        "float[batch, length] x, float[7] fixed",
        """first = Slice(x, zero, one, one)
        last = Slice(x, minus_one, endless, minus_one)
        from_first = Sub(x, first)
        from_last = Sub(x, last)
        backwards = Slice(x, endless, far_before, one, minus_one)
        from_five = Slice(x, five, far_before, one, minus_one)
        fixed_backwards = Slice(fixed, endless, far_before, zero, minus_one)""",
        zero=[0],
        one=[1],
        five=[5],
        minus_one=[-1],
        far_before=[-100],
        endless=[2**63 - 1],
    )
    bench.compile(REWRITTEN)
    for shape in ((2, 7), (3, 5), (1, 1)):
        bench.matches(bench.floats(*shape), bench.floats(7))
    bench.command("run", "model.vmfb", "--input=2x0xf32", "--input=7xf32", fails_with=["is empty along its axis 1"])


@case
def reversed_slices_of_old_opsets(bench: Bench) -> None:
    """The compiler has no Slice before opset 13, so those need the upgrade."""
    for opset in (10, 12, 13):
        bench.model(
            "float[7] fixed, float[n] x",
            """fixed_backwards = Slice(fixed, endless, far_before, zero, minus_one)
            backwards = Slice(x, endless, far_before, zero, minus_one)""",
            opset=opset,
            zero=[0],
            minus_one=[-1],
            far_before=[-100],
            endless=[2**63 - 1],
        )
        if opset < 13:
            bench.compile("--recipe=original", fails_with=["does not support the operator"])
        bench.compile(REWRITTEN if opset < 13 else "--recipe=original")
        bench.matches(bench.floats(7), bench.floats(5))


@case
def chain_of_slices(bench: Bench) -> None:
    """If each slice doubled the expression of the size, this would never be imported."""
    for step in (
        "x{next} = Slice(x{i}, one, endless)",
        "longer{i} = Concat<axis=0>(x{i}, more) x{next} = Slice(longer{i}, minus_nine, endless)",
        "tail{i} = Slice(x{i}, one, endless) head{i} = Slice(x{i}, zero, two) x{next} = Concat<axis=0>(tail{i}, head{i})",
    ):
        body = "\n".join(step.format(i=i, next=i + 1) for i in range(30))
        bench.model("float[n] x0", body, zero=[0], one=[1], two=[2], minus_nine=[-9], endless=[2**63 - 1], more=[0.5])
        bench.compile(REWRITTEN)
        bench.matches(bench.floats(33))


@case
def slice_with_steps_from_the_call(bench: Bench) -> None:
    bench.model("float[2, n] x, int64[1] start, int64[1] end, int64[1] step", "y = Slice(x, start, end, last, step)", last=[-1])
    bench.compile(REWRITTEN)
    for start, end, step in ((2**63 - 1, -100, -1), (5, 0, -2), (3, 1, -1), (-1, -100, -1), (1, 100, 2)):
        bench.matches(bench.floats(2, 5), ints(start), ints(end), ints(step))


@case
def size_that_weights_require(bench: Bench) -> None:
    """The product fixes the width, after the slice and the cast have been seen with an open one."""
    bench.model(
        "float[batch, length, width] x, int64[width] counts",
        "first = Slice(x, at0, at1, at1) pooled = MatMul(first, w) narrow = Cast<to=5>(counts)",
        at0=[0],
        at1=[1],
        w=bench.floats(4, 2),
    )
    bench.compile(REWRITTEN)
    bench.matches(bench.floats(2, 3, 4), ints(1, -2, 3, 4))


@case
def unknown_rank(bench: Bench) -> None:
    bench.model("float[batch, 1] x", "squeezed = Squeeze(x)\n total = ReduceSum<keepdims=0>(squeezed)")
    bench.compile(fails_with=["rank", "squeezed_node", "--shape"])
    bench.compile("--shape=batch=4")
    bench.matches(bench.floats(4, 1))


@case
def size_declared_for_one_example(bench: Bench) -> None:
    model = bench.model("float[5] x", "found = NonZero(x)")
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = 2
    bench.save(model)
    bench.compile()
    bench.matches(bench.floats(5))


@case
def product_of_one_open_row(bench: Bench) -> None:
    bench.model(
        "float[1, 8] query, float[8, length] keys, float[length, 4] values",
        """scores = MatMul(query, keys)
        weights = Softmax(scores)
        mixed = MatMul(weights, values)
        copy = Identity(scores)""",
    )
    for flags in ([], [REWRITTEN]):
        bench.compile(*flags)
        for length in (1, 37):
            bench.matches(bench.floats(1, 8), bench.floats(8, length), bench.floats(length, 4))
