"""Offered attention: its layouts, its masks, and its weights as outputs."""

import numpy as np

from compile_cases.bench import Array, Bench, case
from compile_cases.offering import also_return, compile_offering, matches_both_ways, matches_on_stock

LOWEST = np.finfo(np.float32).min
HEADS = "float[batch, 2, queries, 4] q, float[batch, 2, 4, keys] k, float[batch, 2, keys, 3] v"


def _heads(bench: Bench, batch: int, queries: int, keys: int) -> list[Array]:
    return [bench.floats(batch, 2, queries, 4), bench.floats(batch, 2, 4, keys), bench.floats(batch, 2, keys, 3)]


def _attend(name: str, steps: str = "@z = Identity(@s)", operands: str = "q k v") -> str:
    """Returns the nodes that make NAME. The steps turn the scores @s into @z, and the weights are @w. @ stands for NAME_."""
    query, key, value = operands.split()
    nodes = f"@s = MatMul({query}, {key}) {steps} @w = Softmax(@z) {name} = MatMul(@w, {value})"
    return nodes.replace("@", f"{name}_")


@case
def offered_attention_layouts(bench: Bench) -> None:
    bench.model(
        "float[batch, queries, 8] x, float[batch, keys, 8] memory, float[batch, values, 8] other, float[keys, 4] single",
        f"""x_heads = Reshape(x, by_head)
        q = Transpose<perm=[0, 2, 1, 3]>(x_heads)
        memory_heads = Reshape(memory, by_head)
        k = Transpose<perm=[0, 2, 3, 1]>(memory_heads)
        other_heads = Reshape(other, by_head)
        v = Transpose<perm=[0, 2, 1, 3]>(other_heads)
        small_q = Mul(half, q)
        negative_k = Div(k, minus_two)
        {_attend("split", operands="small_q negative_k v")}
        by_query = Transpose<perm=[0, 2, 1, 3]>(split)
        merged = Reshape(by_query, whole)

        own_keys = Transpose<perm=[0, 2, 1]>(x)
        {_attend("itself", "@z = Mul(@s, half)", "x own_keys x")}

        single_keys = Transpose(single)
        {_attend("shared", operands="q single_keys single")}
        {_attend("learned", operands="x w_keys w_values")}""",
        by_head=[0, 0, 2, 4],
        whole=[0, 0, 8],
        half=0.5,
        minus_two=-2.0,
        w_keys=bench.floats(8, 5),
        w_values=bench.floats(5, 1),
    )
    compile_offering(bench, {"attention": 4})

    def inputs(batch: int, queries: int, keys: int, values: int) -> list[Array]:
        return [bench.floats(*shape) for shape in [(batch, queries, 8), (batch, keys, 8), (batch, values, 8), (keys, 4)]]

    for batch, queries, keys in ((1, 1, 1), (3, 19, 70), (2, 1, 5)):
        matches_both_ways(bench, *inputs(batch, queries, keys, keys))
    matches_on_stock(bench, *inputs(2, 3, 5, 5))
    bench.refuses(*inputs(1, 2, 3, 4), naming=["attention", "to be equal"])


@case
def offered_attention_masks(bench: Bench) -> None:
    """The first query has no key that it may see, as when a prompt is padded at its start."""
    bench.model(
        f"{HEADS}, float[batch, 1, 1, width] padding, bool[batch, 1, 1, keys] real, bool[queries, keys] past, "
        "float[2, queries, keys] bias",
        f"""{_attend("padded", "@z = Add(padding, @s)")}
        {_attend("biased", "@b = Add(@s, bias) @z = Div(@b, two)")}
        {_attend("causal", "@m = Mul(@s, two) @z = Where(past, @m, lowest)")}
        future = Not(past)
        {_attend("filled", "@m = Mul(@s, three) @z = Where(future, lowest, @m)")}
        {_attend("chosen_twice", "@m = Where(past, @s, lowest) @z = Where(real, @m, lowest)")}
        {_attend("chosen_last", "@d = Div(@s, three) @m = Add(@d, padding) @z = Where(past, @m, lowest)")}

        scores = MatMul(q, k)
        masked = Where(past, scores, endless)
        shares = Softmax(masked)
        is_lost = IsNaN(shares)
        safe_shares = Where(is_lost, zero, shares)
        safe = MatMul(safe_shares, v)""",
        zero=0.0,
        two=2.0,
        three=3.0,
        lowest=LOWEST,
        endless=-np.inf,
    )
    compile_offering(bench, {"attention masked": 7})

    def inputs(batch: int, queries: int, keys: int, width: int) -> list[Array]:
        real = np.broadcast_to(np.arange(keys) >= keys // 2, (batch, 1, 1, keys))
        padding = np.resize(np.where(real, np.float32(0), LOWEST), (batch, 1, 1, width))
        past = np.tri(queries, keys, -1, bool)
        return [*_heads(bench, batch, queries, keys), padding, real, past, bench.floats(2, queries, keys)]

    for batch, queries, keys in ((1, 1, 1), (2, 21, 21), (3, 2, 70)):
        matches_both_ways(bench, *inputs(batch, queries, keys, keys))
    bench.refuses(*inputs(1, 2, 3, 2), naming=["to be equal"])


@case
def offered_attention_weights(bench: Bench) -> None:
    bench.model(
        f"{HEADS}, bool flag",
        f"""{_attend("plain")}
        {_attend("copied", "@z = Mul(@s, two)")}
        copy = Identity(copied_w)
        {_attend("borrowed", "@z = Div(@s, two)")}
        chosen = If(flag) <
            then_branch = yes () => (float[batch, 2, queries, keys] negative) {{ negative = Neg(borrowed_w) }},
            else_branch = no () => (float[batch, 2, queries, keys] positive) {{ positive = Abs(borrowed_w) }}>""",
        two=2.0,
    )
    also_return(bench, "plain_w", "borrowed_w")
    compile_offering(bench, {"attention weights": 2, "attention": 1})
    for batch, queries, keys in ((1, 1, 1), (2, 7, 35)):
        matches_both_ways(bench, *_heads(bench, batch, queries, keys), np.array(True))


@case
def attention_left_alone(bench: Bench) -> None:
    """The sizes are all equal, so that a wrong axis gives the right shape."""
    bench.model(
        "float[2, 2, 2, 2] q, float[2, 2, 2, 2] k, float[2, 2, 2, 2] v, float[2, 1, 2, 2] by_item, bool[2, 2] seen",
        f"""{_attend("mild", "@z = Where(seen, @s, minus_one)")}
        {_attend("flipped", "@m = Where(seen, @s, lowest) @z = Mul(@m, minus_one)")}
        {_attend("inverted", "@z = Div(minus_one, @s)")}
        {_attend("by_head", "@z = Mul(@s, head_scales)")}
        {_attend("by_query", "@z = Add(@s, column)")}
        {_attend("widened", "@z = Add(@s, deep)")}
        {_attend("regrouped", "@z = Reshape(@s, regrouping)", "q k by_item")}
        {_attend("returned", "@z = Add(@s, q)")}
        scores = MatMul(q, k)
        shares = Softmax<axis=2>(scores)
        across = MatMul(shares, v)""",
        minus_one=-1.0,
        lowest=LOWEST,
        head_scales=bench.floats(2, 1, 1),
        column=bench.floats(2, 1),
        deep=bench.floats(2, 1, 1, 1, 2),
        regrouping=[2, 2, 1, 2, 2],
    )
    also_return(bench, "returned_s")
    compile_offering(bench, {})
    operands = [bench.floats(2, 2, 2, 2) for _ in range(3)]
    matches_both_ways(bench, *operands, bench.floats(2, 1, 2, 2), np.tri(2, dtype=bool))
