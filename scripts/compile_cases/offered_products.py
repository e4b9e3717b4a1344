"""Offered products and norms, and the nodes that they take in."""

import math
from typing import Any

import numpy as np

from case_runner import Failure
from compile_cases.bench import Array, Bench, case
from compile_cases.offering import also_return, compile_offering, matches_both_ways, matches_on_stock


@case
def offered_products(bench: Bench) -> None:
    bench.model(
        "float[rows, 7] x, float[batch, rows, 7] deep, float[7] vector, float[others, 70] other, float[rows, 70] skip",
        """of_vector = MatMul(vector, w)
        general = Gemm<alpha=-0.5, beta=2.0, transB=1>(x, w_turned, five)
        unbiased = Gemm<beta=0.0>(x, w_three, endless)

        flat = Flatten<axis=2>(deep)
        flat_product = Gemm(flat, w_square, seven)
        shape = Shape(deep)
        restored = Reshape<allowzero=1>(flat_product, shape)
        residual = Add(deep, restored)
        residual_active = Relu(residual)

        wide = MatMul(x, w)
        scaled = Mul(seventy, wide)
        lowered = Sub(scaled, seventy)
        divided = Div(lowered, two)
        skipped = Add(divided, skip)
        late_bias = Add(skipped, seventy)
        late_scale = Mul(late_bias, seventy)

        left = MatMul(x, w_three)
        right = Gemm(x, w_three, three)
        both = Add(left, right)

        open_product = MatMul(x, w)
        open_sum = Add(open_product, other)""",
        w=bench.floats(7, 70),
        w_turned=bench.floats(5, 7),
        w_three=bench.floats(7, 3),
        w_square=bench.floats(7, 7),
        endless=np.full(3, np.inf, np.float32),
        three=bench.floats(3),
        five=bench.floats(5),
        seven=bench.floats(7),
        seventy=bench.floats(70),
        two=2.0,
    )
    compile_offering(bench, {"matmul": 4, "matmul add": 2, "matmul add relu": 1})

    def inputs(batch: int, rows: int, others: int) -> list[Array]:
        return [bench.floats(*shape) for shape in [(rows, 7), (batch, rows, 7), (7,), (others, 70), (rows, 70)]]

    for batch, rows in ((1, 1), (3, 13), (2, 0)):
        matches_both_ways(bench, *inputs(batch, rows, rows))
    matches_on_stock(bench, *inputs(2, 5, 5))
    bench.refuses(*inputs(1, 3, 2), naming=["open_sum_node", "to be equal"])


@case
def products_left_alone(bench: Bench) -> None:
    """Each product has a width of its own. Those that are offered must take in nothing."""
    weights: dict[str, Any] = {f"w{width}": bench.floats(4, width) for width in range(1, 10)}
    bench.model(
        "float[4, 4] x, float[3, 4, 1] stack, bool flag",
        """turned = Gemm<transA=1>(x, w4)
        row_bias = Gemm(x, w4, by_row)
        computed_bias = Gemm(x, w4, x)
        of_constant = MatMul(w4, x)
        by_vector = MatMul(x, four)
        batched = MatMul(x, w_batched)
        halves = Cast<to=10>(x)
        of_halves = MatMul(halves, w_halves)

        a = MatMul(x, w4)
        by_rows = Mul(a, by_row)
        b = MatMul(x, w1)
        widened = Add(b, four)
        c = MatMul(x, w2)
        reversed = Sub(two, c)
        d = MatMul(x, w3)
        by_zero = Div(d, zero)
        e = MatMul(x, w5)
        raised = Add(e, stack)
        f = MatMul(x, w6)
        doubled = Add(f, f)
        returned = MatMul(x, w7)
        after_returned = Relu(returned)
        shared = MatMul(x, w8)
        first = Relu(shared)
        second = Neg(shared)
        borrowed = MatMul(x, w9)
        after_borrowed = Relu(borrowed)
        chosen = If(flag) <
            then_branch = yes () => (float[4, 9] negative) { negative = Neg(borrowed) },
            else_branch = no () => (float[4, 9] positive) { positive = Abs(borrowed) }>""",
        **weights,
        w_batched=bench.floats(2, 4, 3),
        w_halves=np.eye(4, dtype=np.float16),
        by_row=bench.floats(4, 1),
        four=bench.floats(4),
        two=2.0,
        zero=0.0,
    )
    also_return(bench, "returned")
    compile_offering(bench, {"matmul": 9})
    matches_both_ways(bench, bench.floats(4, 4), bench.floats(3, 4, 1), np.array(True))


GELU = "@r = Div(@x, root_two) @e = Erf(@r) @s = Add(@e, one) @m = Mul(@x, @s) @y = Mul(@m, half)"
TANH_GELU = "@c = Mul(cubic, @p) @i = Add(@x, @c) @k = Mul(@i, tanh_scale) @t = Tanh(@k) @s = Add(one, @t)"
# Each is the nodes that make @y of @x, and the label of the product that they follow. @ stands for a prefix of their own.
ACTIVATIONS = [
    ("@y = Relu(@x)", "relu"),
    ("@y = Clip(@x, zero, six)", "clamp"),
    ('@y = Clip(@x, "", one)', "clamp"),
    ("@y = LeakyRelu(@x)", "leaky relu"),
    ("@y = LeakyRelu<alpha=2.0>(@x)", "leaky relu"),
    ("@y = LeakyRelu<alpha=-1.0>(@x)", "leaky relu"),
    ("@y = Gelu(@x)", "gelu"),
    (GELU, "gelu"),
    ("@h = Mul(half, @x) @r = Div(@x, root_two) @e = Erf(@r) @s = Add(one, @e) @y = Mul(@s, @h)", "gelu"),
    ('@y = Gelu<approximate="tanh">(@x)', "tanh gelu"),
    (f"@p = Pow(@x, three) {TANH_GELU} @h = Mul(@x, half) @y = Mul(@h, @s)", "tanh gelu"),
    (f"@q = Mul(@x, @x) @p = Mul(@q, @x) {TANH_GELU} @h = Mul(@s, half) @y = Mul(@x, @h)", "tanh gelu"),
    ("@s = Sigmoid(@x) @y = Mul(@s, @x)", "swish"),
    ("@k = Mul(@x, quick) @s = Sigmoid(@k) @y = Mul(@x, @s)", "swish"),
    ("@y = HardSwish(@x)", "hard swish"),
    ("@s = HardSigmoid<alpha=0.16666667>(@x) @y = Mul(@x, @s)", "hard swish"),
    ("@a = Add(@x, three) @c = Clip(@a, zero, six) @m = Mul(@x, @c) @y = Div(@m, six)", "hard swish"),
    # The rest are near misses.
    ("@y = Clip(@x, one, zero)", ""),
    ("@y = Clip(@x, limit)", ""),
    (GELU.replace("root_two", "quick"), ""),
    (GELU.replace("half", "three"), ""),
    (f"{GELU} @other = Neg(@e)", ""),
    ("@k = Mul(@x, three) @s = Sigmoid(@k) @y = Mul(@x, @s)", ""),
    ("@s = Sigmoid(@x) @y = Mul(@s, limit)", ""),
    ("@s = HardSigmoid(@x) @y = Mul(@x, @s)", ""),
]


@case
def offered_activations(bench: Bench) -> None:
    """Each product has a width of its own."""
    nodes = []
    weights: dict[str, Any] = {}
    wanted: dict[str, int] = {}
    for index, (spelling, label) in enumerate(ACTIVATIONS):
        nodes.append(f"@x = MatMul(x, @w) {spelling}".replace("@", f"n{index}_"))
        weights[f"n{index}_w"] = bench.floats(1, index + 1)
        dispatch = f"matmul {label}".strip()
        wanted[dispatch] = wanted.get(dispatch, 0) + 1
    bench.model(
        "float[41, 1] x, float limit",
        "\n".join(nodes),
        **weights,
        zero=0.0,
        half=0.5,
        one=1.0,
        three=3.0,
        six=6.0,
        root_two=math.sqrt(2),
        quick=1.702,
        cubic=0.044715,
        tanh_scale=math.sqrt(2 / math.pi),
    )
    compile_offering(bench, wanted)
    x = np.linspace(-8, 8, 41, dtype=np.float32).reshape(41, 1)
    limit = np.array(0.25, np.float32)
    matches_both_ways(bench, x, limit)
    matches_both_ways(bench, x**7, limit, tolerance=1e-3)


def _spread(name: str, square: str, axes: str = "last") -> str:
    """Returns the nodes that make NAME_spread, the root of the mean of the squares."""
    return f"""{name}_square = {square}
        {name}_variance = ReduceMean({name}_square, {axes})
        {name}_padded = Add({name}_variance, {name}_epsilon)
        {name}_spread = Sqrt({name}_padded)"""


@case
def offered_norms(bench: Bench) -> None:
    """Each has an epsilon of its own. The input is square, so that a wrong axis gives the right shape."""
    spelled = ["centred", "root", "inverse", "across", "columns", "fourth", "twice"]
    epsilons: dict[str, Any] = {f"{name}_epsilon": (index + 1) / 100 for index, name in enumerate(spelled)}
    bench.model(
        "float[batch, 19, 19] x",
        f"""whole = LayerNormalization<epsilon=0.5>(x, scale, bias)
        unbiased = LayerNormalization<axis=2>(x, scale)
        active = Relu(unbiased)

        mean = ReduceMean(x, last)
        deviation = Sub(x, mean)
        {_spread("centred", "Pow(deviation, two)")}
        centred = Div(deviation, centred_spread)
        scaled = Mul(centred, scale)
        shifted = Add(scaled, bias)
        residual = Add(shifted, x)

        {_spread("root", "Mul(x, x)")}
        reciprocal = Reciprocal(root_spread)
        root = Mul(reciprocal, x)
        {_spread("inverse", "Pow(x, two)")}
        quotient = Div(one, inverse_spread)
        inverse = Mul(x, quotient)

        column_mean = ReduceMean(x, middle)
        column_deviation = Sub(x, column_mean)
        {_spread("across", "Pow(column_deviation, two)")}
        across = Div(column_deviation, across_spread)

        two_axes = LayerNormalization<axis=1>(x, square_scale)
        computed, computed_mean, computed_inverse = LayerNormalization<epsilon=0.25>(x, scale)
        {_spread("columns", "Mul(x, x)", axes="middle")}
        columns = Div(x, columns_spread)
        {_spread("fourth", "Pow(x, four)")}
        fourth = Div(x, fourth_spread)
        {_spread("twice", "Mul(x, x)")}
        double_quotient = Div(two, twice_spread)
        twice = Mul(x, double_quotient)""",
        **epsilons,
        scale=bench.floats(19),
        bias=bench.floats(19),
        square_scale=bench.floats(19, 19),
        last=[-1],
        middle=[1],
        one=1.0,
        two=2.0,
        four=4.0,
    )
    compile_offering(bench, {"layer_norm": 6})
    for batch in (1, 3):
        matches_both_ways(bench, bench.floats(batch, 19, 19))
    matches_both_ways(bench, bench.floats(2, 19, 19) + 100, tolerance=2e-3)


@case
def fixed_shapes_record_once(bench: Bench) -> None:
    """Recording its commands at each call would take a small model several times as long as running them."""
    bench.model(
        "float[3, 7] x",
        """product = MatMul(x, w)
        active = Sigmoid(product)
        normal = LayerNormalization(active, scale)""",
        w=bench.floats(7, 19),
        scale=bench.floats(19),
    )
    compile_offering(bench, {"matmul": 1, "layer_norm": 1})
    x = bench.floats(3, 7)
    matches_both_ways(bench, x)
    matches_on_stock(bench, x)

    bench.command("run", "model.vmfb", "--trace_execution", *bench.inputs([x]))
    loading, _, call = (bench.folder / "log").read_text().partition("[module.main")
    recording = "@hal.command_buffer.create"
    if not call or recording not in loading or recording in call:
        raise Failure("the module should record its commands as it loads, and not in a call")
