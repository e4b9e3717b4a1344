import pickle

import ml_dtypes
import numpy as np
import pytest
from support import FOUR, load

import ireerun

DTYPES = [
    *["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"],
    *["float16", "float32", "float64", "complex64", "complex128"],
    *[ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fn],
]
MIB = 1 << 20


def assert_same(got, want):
    np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0,), (3,), (2, 0, 3), (2, 3, 5)])
def test_every_dtype_and_shape_comes_back(values, dtype, shape):
    array = np.random.default_rng(0).integers(0, 2, shape).astype(dtype)
    for _ in range(2):  # The second call repeats the first one's messages.
        assert_same(values["view"](array), array)


@pytest.mark.parametrize("size", [2 * MIB - 8, 2 * MIB - 1, 2 * MIB, 2 * MIB + 1, 4 * MIB, 9 * MIB + 3])
def test_sizes_around_the_window(values, size):
    array = np.random.default_rng(size).integers(0, 255, size, np.uint8)
    assert_same(values["view"](array), array)
    assert_same(values["view"].start(array).result(), array)
    assert_same(values.upload(array).numpy(), array)
    assert values["bytes"](array.tobytes()) == (size, array.tobytes())


def test_random_pairs_of_sizes_swap_places(values):
    random = np.random.default_rng(1)
    sizes = [0, 1, 3, 1000, MIB // 4, MIB // 2 - 1, MIB // 2, MIB]
    for _ in range(100):
        a, b = (random.random(random.choice(sizes), np.float32) for _ in range(2))
        got = values["pair"](a, b)
        assert_same(got[0], b)
        assert_same(got[1], a)


@pytest.mark.parametrize("rows", [3, 2000])
def test_layouts_in_memory_do_not_count(values, rows):
    grid = np.arange(rows * 600, dtype=np.float32).reshape(rows, 600)
    frozen = grid.copy()
    frozen.flags.writeable = False
    forms = [grid.T, grid[::-1, ::2], np.asfortranarray(grid), np.broadcast_to(grid[0], grid.shape), frozen]
    for array in [*forms, grid.astype(">f4"), pickle.loads(pickle.dumps(grid))]:
        assert_same(values["view"](array), array.astype(np.float32))


def test_a_repeated_call_sees_new_data_dtypes_and_shapes(values):
    for array in [FOUR, FOUR + 1, FOUR.astype(np.int32), FOUR.reshape(2, 2), FOUR[:1], FOUR]:
        assert_same(values["view"](array), array)


def test_results_are_the_callers_own(values):
    results = [values["view"](FOUR + i) for i in range(3)]
    results[1][:] = 0
    values.close()
    assert_same(results[0], FOUR)
    assert_same(results[2], FOUR + 2)
    assert all(result.flags.owndata for result in results)


def test_dlpack():
    class Foreign:
        def __dlpack__(self, **options):
            return FOUR.__dlpack__(**options)

        def __dlpack_device__(self):
            return FOUR.__dlpack_device__()

    with load("testdata/cases/double4") as model:
        assert_same(model(Foreign()), 2 * FOUR)


def test_lists_and_numbers_take_the_inputs_dtype(fenced):
    assert_same(fenced["increment"]([1, 2.0]), np.array([2, 3], np.int32))
    assert_same(fenced["increment"]([]), np.array([], np.int32))
    assert fenced["search"](9) == fenced["search"](np.int64(9)) == 2


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ([1.5], "1.5 does not fit int32"),
        ([1 << 31], "2147483648 does not fit int32"),
        ([float("nan")], "nan does not fit int32"),
        ([1j], "got complex numbers"),
        ([[1], [2, 3]], "inhomogeneous"),
        (np.ones(2), r"expected int32, but got float64; convert it first, as with .astype\('int32'\)"),
        (np.ones(2, np.int64), "expected int32, but got int64"),
        (np.ones((2, 2), np.int32), r"expected \?xi32, but got 2x2xi32"),
        (np.ones((2000, 2000), np.int32), r"expected \?xi32, but got 2000x2000xi32"),
        (None, "NoneType .* is not a tensor of numbers"),
        ("12", "str .* is not a tensor of numbers"),
    ],
)
def test_a_bad_argument_names_its_cause(fenced, argument, cause):
    with pytest.raises(ireerun.InvalidArgumentError, match=f"argument 0 of increment .*{cause}"):
        fenced["increment"](argument)
    assert fenced["increment"]([1]) == [2]


def test_scalars(values):
    assert values["scalars"](-1, np.int64(1 << 40), 0.5, np.array(0.1)) == (-1, 1 << 40, 0.5, 0.1)
    for bad in [1 << 32, 1 << 63, 1 << 70, 1.5, [1, 2], "1"]:
        with pytest.raises(ireerun.InvalidArgumentError, match="argument 0 of scalars"):
            values["scalars"](bad, 0, 0, 0)


def test_lists_buffers_and_bytes(values):
    wrapped = values["wrap"](7, FOUR)
    assert wrapped[0] == 7
    number, view = values["unwrap"]([np.int32(7), values.upload(wrapped[1])])
    assert number == 7
    assert_same(view, FOUR)
    assert values["buffer"](b"abc").tobytes() == b"abc"
    assert values["bytes"]("é") == (2, "é".encode())

    storage = values.upload(np.zeros(4, np.float32))
    values["into"](FOUR, storage)
    assert_same(storage.numpy(), 2 * FOUR)


def test_lists_have_limits(values):
    endless = []
    endless.append(endless)
    with pytest.raises(ireerun.InvalidArgumentError, match="nested more than 64 deep"):
        values["unwrap"](endless)
    with pytest.raises(ireerun.InvalidArgumentError, match="too many items"):
        values["unwrap"]([0] * 50_000)
    assert_same(values["view"](FOUR), FOUR)


def test_odd_integers_cross_as_wider_ones():
    with load("testdata/features/odd_widths") as model:
        narrow = model["narrow"]([1, -2, 3, 20])
        assert [array.dtype for array in narrow] == [np.int8, np.int32, np.int64]
        assert model["sum"](*narrow).tolist() == [3, -6, 9, 60]
        with pytest.raises(ireerun.InvalidArgumentError, match=r"argument 0 of twice .*100"):
            model["twice"]([1, 2, 3, 100])
    with load("testdata/cases/i4_text") as model:
        assert model([1, -2, 7, -8]).tolist() == [1, 14, 7, 8]  # It widens them as unsigned.


def test_packed_booleans_have_a_byte_each():
    flags = np.arange(16) % 3 == 0
    with load("testdata/features/packed_booleans") as model:
        assert_same(model["widen"](flags), flags.astype(np.int32))
        assert_same(model["bits"](np.packbits(flags, bitorder="little")), flags)


def test_names():
    with load("testdata/features/interface") as model:
        assert model.inputs[0] == ireerun.Spec("ids", "tensor", np.dtype(np.int64), ("batch", "length"))
        assert model(mask=[[1, 0]], ids=[[1, 4]]).tolist() == model([[1, 4]], mask=[[1, 0]]).tolist() == [[20, 0]]

        results = model["brighten"](**{"image/pixels:0": [200, 1], "change.1": [5, -1]})
        assert_same(results.sum, np.array([205, 0], np.uint8))
        assert_same(pickle.loads(pickle.dumps(results)).sum, results.sum)


@pytest.mark.parametrize(
    ("args", "named", "cause"),
    [
        ([[[1]]], {}, "the input 'mask' is missing"),
        ([[[1]]] * 3, {}, "takes 2 arguments, but 3 were given"),
        ([[[1]]], {"masks": [[1]]}, "no input 'masks'; did you mean 'mask'?"),
        ([[[1]]], {"ids": [[1]]}, "'ids' is given both by position and by name"),
        ([{"ids": [[1]], "mask": [[1]]}], {}, r"write \*\* before it"),
        ([[[5]], [[1]]], {}, "is 5, but must be from 0 to 4"),
        ([[[1]], [[1]]], {"timeout": -1}, "a timeout must be"),
        ([[[1]], [[1]]], {"timeout": "1s"}, "a timeout must be"),
    ],
)
def test_a_call_that_does_not_fit(args, named, cause):
    with load("testdata/features/interface") as model, pytest.raises(ValueError, match=cause):
        model(*args, **named)
