"""Compiles ONNX models with the compiler of the wheel's extra, and compares with onnxruntime."""

import os
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from support import FOUR, ROOT, lose_host

import ireerun

MODEL = """
<ir_version: 9, opset_import: ["" : 17]>
sample (int64[batch, length] ids, float[3] shift) => (float[batch, length, 3] "out/shifted", bool[batch, length] large)
<float[4, 3] table = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, int64 one = {1}>
{
  rows = Gather(table, ids)
  "out/shifted" = Add(rows, shift)
  large = Greater(ids, one)
}
"""
FEED = {"ids": np.array([[0, 3], [2, 1], [1, 1]]), "shift": np.array([0.5, 0, -1], np.float32)}


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("onnx")
    onnx.save(onnx.parser.parse_model(MODEL), folder / "sample.onnx")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IREERUN_COMPILE_CACHE_DIR", str(folder / "cache"))
        yield folder / "sample.onnx"


def assert_same(got, want):
    for ours, theirs in zip(got, want, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def usual_script(ort, model):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    assert "CPUExecutionProvider" in ort.get_available_providers()
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    described = [(arg.name, arg.type, arg.shape) for arg in session.get_inputs() + session.get_outputs()]
    results = [session.run(names, FEED) for names in (None, [], ["large"], ["large", "out/shifted"])]
    return (described, session.get_providers()), results


@pytest.mark.parametrize("form", [str, Path, Path.read_bytes])
def test_a_script_switches_by_its_import(sample, form):
    described, results = usual_script(ireerun, form(sample))
    want_described, want_results = usual_script(onnxruntime, form(sample))
    assert described == want_described
    for got, want in zip(results, want_results, strict=True):
        assert isinstance(got, list)
        assert_same(got, want)


def test_a_sessions_mistakes(sample):
    with pytest.warns(UserWarning, match="TensorrtExecutionProvider is passed over"):
        session = ireerun.InferenceSession(sample, providers=[("TensorrtExecutionProvider", {}), "CPUExecutionProvider"])
    with pytest.raises(ValueError, match="no output 'larg'; did you mean 'large'"):
        session.run(["larg"], FEED)
    with pytest.raises(ValueError, match="'shift' is missing"):
        session.run(None, {"ids": FEED["ids"]})
    with pytest.raises(ValueError, match="is 4, but must be from -4 to 3"):
        session.run(["large"], FEED | {"ids": np.array([[4]])})


def test_a_gpu_that_cannot_start_is_passed_over(sample, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    providers = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    with pytest.warns(UserWarning, match="(?s)CUDAExecutionProvider is passed over: UNAVAILABLE.*cuda://3"):
        session = ireerun.InferenceSession(sample, providers=providers, provider_options=[{"device_id": 3}, {}])
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert_same(session.run(None, FEED), onnxruntime.InferenceSession(sample).run(None, FEED))


def test_a_sessions_threads_are_the_devices_workers(sample):
    options = ireerun.SessionOptions()
    options.intra_op_num_threads = 1_000_000
    with pytest.raises(ireerun.InvalidArgumentError, match="workers"):
        ireerun.InferenceSession(sample, options)


@pytest.mark.usefixtures("sample")  # For its cache.
def test_load_compiles_mlir_with_a_recipe_and_flags():
    source = ROOT / "testdata/cases/double4.mlir"
    with ireerun.load(source, device=["local-sync", "local-task"], recipe="plain") as model:
        assert model(FOUR).tolist() == [2, 4, 6, 8]
    with pytest.raises(ireerun.Error, match="no-such-recipe"):
        ireerun.load(source, recipe="no-such-recipe")
    with pytest.raises(ireerun.Error, match="no-such-flag"):
        ireerun.load(source, compile_flags=["--iree-no-such-flag"])


def test_load_compiles_with_fixed_shapes(sample):
    with ireerun.load(sample, shapes={"ids": (None, 2), "shift": [3]}) as model:
        assert model.inputs[0].shape == (None, 2)
        results = model(**FEED)
    assert results._fields == ("out_shifted", "large")
    assert results["out/shifted"] is results[0]
    assert_same(results, onnxruntime.InferenceSession(sample).run(None, FEED))


def test_changed_external_data_is_not_loaded_in_silence(sample):
    model = onnx.load(sample)
    table = model.graph.initializer[0]
    table.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(table), table.name))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    with ireerun.load("m.onnx") as loaded:
        lose_host(loaded)
        assert loaded(**FEED)[0][0, 0, 1] == 2
        Path("weights.bin").write_bytes(np.zeros(12, np.float32).tobytes())
        lose_host(loaded)
        with pytest.raises(ireerun.DataLossError, match="a file that it refers to has changed"):
            loaded(**FEED)


def test_a_compilation_ends_with_its_timeout(sample):
    with pytest.raises(ireerun.DeadlineExceededError):
        ireerun.load(sample, shapes={"batch": 7}, load_timeout=0.05)


def test_the_command_finds_the_compiler_beside_it(sample, tmp_path):
    command = [Path(sysconfig.get_path("scripts"), "ireerun"), sample, "--input=ids=[[3]]", "--input=shift=[0,0,1]"]
    variables = os.environ | {"PATH": os.defpath, "XDG_CACHE_HOME": str(tmp_path)}
    assert "[10 11 13]" in subprocess.run(command, env=variables, stdout=subprocess.PIPE, text=True, check=True).stdout
