import json
import pickle

import numpy as np
import pytest
from support import FAR, NEAR, TABLE, load

import ireerun
from ireerun._errors import decode


def test_a_crash_is_an_exception_with_its_details(fenced):
    table = fenced.upload(TABLE)
    with pytest.raises(ireerun.DeviceLostError, match=r"^DEVICE_LOST: .* died of .*SIGSEGV") as caught:
        fenced["lookup"](table, FAR)
    for error in [caught.value, pickle.loads(pickle.dumps(caught.value))]:
        assert (error.code, error.device, error.signal) == ("DEVICE_LOST", "local-task", "SIGSEGV")
        assert (error.culprit, error.retryable, error.workgroup) == (True, False, (0, 0, 0))
        assert error.dispatch.startswith("lookup_dispatch")
    assert fenced["lookup"](TABLE, NEAR).tolist() == [20, 30]
    with pytest.raises(ireerun.DeviceLostError):
        table.numpy()


def test_an_endless_kernel_meets_its_timeout(fenced):
    with pytest.raises(ireerun.DeadlineExceededError, match="the timeout of 100ms has passed") as caught:
        fenced["search"](0, timeout=0.1)
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), TimeoutError)
    assert fenced["search"](9) == 2


def test_the_timeout_of_load_is_for_each_call():
    with load("testdata/cases/vm_loop_forever", timeout=0.05) as model:
        for call in [lambda: model(0), lambda: model.start(0).result(), lambda: model.clone()(0)]:
            with pytest.raises(ireerun.DeadlineExceededError):
                call()
        assert model(1, timeout=float("inf")) > 0


def test_an_allocation_past_the_limit():
    with load("testdata/cases/oom_result", memory_limit="16MiB") as model:
        with pytest.raises(ireerun.OutOfMemoryError) as caught:
            model(1 << 40)
        assert (caught.value.requested, caught.value.in_use, caught.value.limit) == (1 << 40, 0, 16 << 20)
        assert isinstance(caught.value, MemoryError)
        with pytest.raises(ireerun.OutOfMemoryError):
            model.upload(np.zeros(17 << 20, np.uint8))
        with pytest.raises(ireerun.OutOfMemoryError):
            model.start(1 << 40).result()
        for _ in range(5):  # Each fits only if the one before has been freed.
            assert model(10 << 20).shape == (10 << 20,)
            assert model.start(10 << 20).result().shape == (10 << 20,)
            model.upload(np.zeros(10 << 20, np.uint8))


def test_a_started_calls_large_array_counts_against_the_limit():
    with load("testdata/features/values", memory_limit="16MiB") as model, pytest.raises(ireerun.OutOfMemoryError):
        model["view"].start(np.zeros(65 << 20, np.uint8))


def test_a_deadlock():
    with load("testdata/cases/fence_unsignalled") as model, pytest.raises(ireerun.DeadlockError) as caught:
        model()
    assert "no queued work can signal" in caught.value.chain[0]


def test_a_kernels_own_error():
    with load("testdata/cases/vmvx_kernel_error") as model, pytest.raises(ireerun.OutOfRangeError) as caught:
        model(TABLE, [1, 40])
    assert caught.value.dispatch.startswith("main_dispatch")


def test_a_crash_loses_state_until_reset(tally):
    with pytest.raises(ireerun.DeviceLostError):
        tally(TABLE, FAR)
    with pytest.raises(ireerun.StateLostError, match="SIGSEGV") as caught:
        tally(TABLE, NEAR)
    for error in [caught.value, pickle.loads(pickle.dumps(caught.value))]:
        assert isinstance(error, ireerun.StateLostError)
        assert isinstance(error, ireerun.DeviceLostError)
        assert (error.code, error.signal, error.retryable) == ("DEVICE_LOST", "SIGSEGV", False)
    tally.reset()
    assert tally(TABLE, NEAR).tolist() == [20, 30]


def test_handles_cannot_be_pickled(fenced):
    for held in [fenced, fenced.upload(TABLE), fenced["search"].start(9)]:
        with pytest.raises(TypeError, match="of ireerun cannot be pickled"):
            pickle.dumps(held)


def test_each_code_leads_to_its_class():
    kinds = {getattr(ireerun, name) for name in ireerun.__all__ if name.endswith("Error")}
    for kind in kinds - {ireerun.Error, ireerun.StateLostError}:
        described = {"code": kind.code, "text": "", "state_lost": False, "details": {}}
        assert type(decode(json.dumps(described))) is kind
