"""What a compiled model says of itself: names, signs and bounds."""

import numpy as np

from case_runner import Failure
from compile_cases.bench import REWRITTEN, Array, Bench, case, ints


@case
def names_and_signs(bench: Bench) -> None:
    model = bench.model(
        "uint8[rows, 2] pixels, int8[2] deltas", "brighter = Add(pixels, more) negated = Neg(deltas)", more=np.uint8(100)
    )
    model.graph.input[1].name = model.graph.node[1].input[0] = 'serving/deltas "é":0'
    bench.save(model)
    bench.compile()
    bench.matches(np.array([[100, 0], [155, 27]], np.uint8), np.array([-100, 100], np.int8))
    signature = bench.command("inspect", "model.vmfb")
    printed = bench.command("run", "model.vmfb", "--input=1x2xui8=100 155", "--input=2xsi8=56 -1")
    wanted = {signature: ["pixels", "rows", "serving/deltas", "brighter", "negated"], printed: ["200 255", "-56 1"]}
    for text, parts in wanted.items():
        if not all(part in text for part in parts):
            raise Failure(f"wanted {parts} in:\n{text}")


@case
def index_bounds(bench: Bench) -> None:
    """Only the first two inputs reach a table as they are. The others must not get its bounds."""
    bench.model(
        "int64[n] ids, int32[2] shifted, int64[2] clamped, int64[2] partly, int64[2] optional",
        """words = Gather(table, ids)
        wide = Cast<to=7>(shifted)
        moved = Add(wide, two)
        column = Unsqueeze(moved, at1)
        columns = Gather<axis=1>(table, column)
        inside = Clip(clamped, zero, two)
        clamped_rows = Gather(table, inside)
        first = Slice(partly, at0, at1)
        first_row = Gather(table, first)
        is_known = Less(optional, two)
        known = Where(is_known, optional, zero)
        known_rows = Gather(table, known)""",
        table=bench.floats(50, 6),
        zero=0,
        two=2,
        at0=[0],
        at1=[1],
    )

    def inputs(ids: list[int], shifted: list[int]) -> tuple[Array, ...]:
        return ints(*ids), np.array(shifted, np.int32), ints(-1000, 1000), ints(3, 1000), ints(1, 1000)

    bench.compile(REWRITTEN)
    bench.matches(*inputs([0, 49, -1, -50], [-8, 3]))
    bench.refuses(*inputs([0, 50], [0, 0]), naming=["ids", "50", "49"])
    bench.refuses(*inputs([-51], [0, 0]), naming=["ids", "-51", "-50"])
    bench.refuses(*inputs([0], [0, 4]), naming=["shifted", "4", "3"])
    bench.refuses(*inputs([0], [-9, 0]), naming=["shifted", "-9", "-8"])


@case
def bounds_of_a_scatter(bench: Bench) -> None:
    bench.model("int64[2] places, float[2] updates", "y = ScatterElements(table, places, updates)", table=bench.floats(5))
    bench.compile(REWRITTEN)
    bench.matches(ints(4, -5), bench.floats(2))
    bench.refuses(ints(0, 5), bench.floats(2), naming=["places", "is 5", "from -5 to 4"])


@case
def bounds_through_a_subtraction(bench: Bench) -> None:
    """The second input is the one that is subtracted, so it must not get the first one's bounds."""
    bench.model(
        "int64[2, 1] ids, int64[2] mirrored",
        """less = Sub(ids, three)
        picked = GatherElements(table, less)
        back = Sub(three, mirrored)
        rows = Gather(table, back)""",
        table=bench.floats(5, 1),
        three=3,
    )
    bench.compile(REWRITTEN)
    bench.matches(ints([-2], [7]), ints(8, -1))
    bench.refuses(ints([0], [8]), ints(0, 0), naming=["ids", "is 8", "from -2 to 7"])


@case
def position_bounds(bench: Bench) -> None:
    """The first table is sliced, and the second is indexed by a range. The third input is cut to fit, so it has no limit."""
    bench.model(
        "float[sliced, 4] a, float[ranged, 4] b, float[cut, 4] c, int64 start",
        """a_length = Shape<end=1>(a)
        a_positions = Slice(table, at0, a_length)
        a_sum = Add(a, a_positions)
        b_shape = Shape(b)
        b_length = Gather(b_shape, zero)
        range = Range(zero, b_length, one)
        moved = Add(range, one)
        b_positions = Gather(table, moved)
        b_sum = Add(b, b_positions)
        c_length = Shape<end=1>(c)
        c_positions = Slice(table, at0, c_length)
        c_start = Slice(c, at0, at8)
        c_sum = Add(c_start, c_positions)
        c_count = Squeeze(c_length)
        end = Add(start, c_count)
        from_start = Range(start, end, one)
        c_rows = Gather(table, from_start)""",
        table=bench.floats(8, 4),
        zero=0,
        one=1,
        at0=[0],
        at8=[8],
    )

    def inputs(*lengths: int) -> list[Array]:
        return [*(bench.floats(length, 4) for length in lengths), np.array(-8)]

    bench.compile(REWRITTEN)
    bench.matches(*inputs(8, 7, 16))
    bench.matches(*inputs(1, 1, 1))
    bench.refuses(*inputs(9, 7, 1), naming=["sliced", "9", "8"])
    bench.refuses(*inputs(8, 8, 1), naming=["ranged", "8", "7"])


@case
def unused_input(bench: Bench) -> None:
    """The module's code says nothing of it, so its type comes from the stored interface."""
    bench.model("float[n] x, uint8[n, 3] unused, bool flag", "y = Relu(x)")
    bench.compile()
    listing = bench.command("inspect", "model.vmfb")
    if "unused: n x 3 x ui8, flag: 0-d i1" not in listing:
        raise Failure(listing)
    bench.matches(bench.floats(2), bench.integers(np.uint8, 2, 3), np.array(True))
