import os
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import FAR, FOUR, NEAR, ROOT, TABLE, host_process, load, path_of

import ireerun

WEIGHTS = ROOT / "testdata" / "cases" / "inputs" / "net.irpa"


def test_functions(fenced):
    assert list(fenced.functions) == ["increment", "lookup", "search"]
    assert repr(fenced["increment"]) == "increment(input0: ?xi32) -> (output0: ?xi32)"
    assert fenced["increment"].outputs[0].shape == (None,)
    with pytest.raises(ireerun.NotFoundError, match="did you mean 'lookup'"):
        fenced["look_up"]
    with pytest.raises(ireerun.NotFoundError, match=r"model\[name\]; the names are: increment, lookup, search"):
        fenced(FOUR)


def test_bytes_of_a_module():
    with ireerun.load(path_of("testdata/cases/double4").read_bytes()) as model:
        assert model(FOUR).tolist() == [2, 4, 6, 8]


def test_a_path_is_relative_to_the_folder_of_the_moment(monkeypatch):
    name = "modèle 日本=1.vmfb"
    with ireerun.Runtime() as runtime:
        os.mkdir("later")
        monkeypatch.chdir("later")
        Path(name).write_bytes(path_of("testdata/cases/double4").read_bytes())
        assert runtime.load(name)(FOUR).tolist() == [2, 4, 6, 8]


@pytest.mark.parametrize(
    ("model", "options", "kind", "cause"),
    [
        ("missing.vmfb", {}, ireerun.NotFoundError, "missing.vmfb"),
        (b"no module", {}, ireerun.InvalidArgumentError, "module"),
        (None, {}, ireerun.InvalidArgumentError, "the model must be a path, not NoneType"),
        (path_of("testdata/cases/wrong_device"), {}, ireerun.IncompatibleError, "needs a hip device"),
        (path_of("testdata/cases/missing_parameters"), {}, ireerun.NotFoundError, 'parameters={"net": FILE}'),
        ("m.vmfb", {"device": "local-tusk"}, ireerun.NotFoundError, "local-task"),
        ("m.vmfb", {"config": "missing.toml"}, ireerun.NotFoundError, "missing.toml"),
        ("m.vmfb", {"settings": {"log.levl": "info"}}, ireerun.InvalidArgumentError, 'did you mean "level"'),
        ("m.vmfb", {"settings": {"log": {"level": "info"}}}, ireerun.InvalidArgumentError, "its whole key"),
        ("m.vmfb", {"timeout": -1}, ireerun.InvalidArgumentError, "a timeout must be"),
        ("m.vmfb", {"memory_limit": "lots"}, ireerun.InvalidArgumentError, "memory_limit: .* is not a size"),
    ],
)
def test_a_failed_load_names_its_cause_and_leaves_nothing(model, options, kind, cause):
    with pytest.raises(kind, match=cause):
        ireerun.load(model, **options)
    assert not psutil.Process().children()


def test_parameters():
    with load("testdata/cases/missing_parameters", parameters={"net": WEIGHTS}) as model:
        bias = model(np.zeros(4, np.float32))
        assert bias.any()
        np.testing.assert_array_equal(model(FOUR), FOUR + bias)


def test_a_config_file_names_devices():
    Path("devices.toml").write_text('[devices.small]\ndriver = "local-sync"\nmemory_limit = "1MiB"\n')
    with load("testdata/cases/oom_result", config="devices.toml", device="small") as model:
        with pytest.raises(ireerun.OutOfMemoryError) as caught:
            model(2 << 20)
        assert (caught.value.device, caught.value.limit) == ("small", 1 << 20)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the sandbox")
def test_the_sandbox_forbids_system_calls():
    open_file = [257, 0, 0, 0, 0, 0, 0]
    with load("core/testdata/unruly", sandbox=True) as model, pytest.raises(ireerun.ForbiddenError) as caught:
        model["stored_constant"](open_file, [0] * 7, [0] * 256)
    assert caught.value.system_call == "openat"
    assert isinstance(caught.value, ireerun.DeviceLostError)
    with pytest.raises(ireerun.FailedPreconditionError, match="can run any code"):
        ireerun.load("model.pt2", sandbox=True)


def test_clones_and_reset(tally):
    assert tally.stateful
    assert tally(TABLE, NEAR).tolist() == [20, 30]
    with tally.clone() as clone:
        assert clone(TABLE, NEAR).tolist() == [20, 30]
        assert tally(TABLE, NEAR).tolist() == [40, 60]
        tally.reset()
        assert tally(TABLE, NEAR).tolist() == [20, 30]
        tally.close()
        assert clone(TABLE, NEAR).tolist() == [40, 60]
    assert not psutil.Process().children()


def test_a_closed_model_does_not_keep_the_runtime(tally):
    clone = tally.clone()
    tally.close()
    del clone
    assert not psutil.Process().children()


def test_models_of_one_runtime_share_a_process_and_tensors():
    with ireerun.Runtime() as runtime:
        double = runtime.load(path_of("testdata/cases/double4"))
        with runtime.load(path_of("testdata/features/values")) as values:
            tensor = values["view"].start(FOUR).outputs
            tensor.numpy()
        assert host_process()
        assert double(tensor).tolist() == [2, 4, 6, 8]
        with pytest.raises(ireerun.FailedPreconditionError, match="closed"):
            values["view"](FOUR)
    for use in [lambda: double(FOUR), double.clone, double.reset, tensor.numpy, lambda: runtime.load("m.vmfb")]:
        with pytest.raises(ireerun.FailedPreconditionError, match="closed"):
            use()


def test_a_crash_leaves_other_runtimes_alone(tally, fenced):
    tally(TABLE, NEAR)
    with pytest.raises(ireerun.DeviceLostError):
        fenced["lookup"](TABLE, FAR)
    assert tally(fenced.upload(TABLE), NEAR).tolist() == [40, 60]
