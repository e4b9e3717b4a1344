import _thread
import asyncio
import gc
import sys
import threading
import traceback
import weakref

import numpy as np
import psutil
import pytest
from support import FAR, FOUR, NEAR, TABLE, load, path_of, wait_for, wait_for_busy_plugin

import ireerun

ENDLESS = 0


def test_results_stay_on_the_device(values):
    call = values["pair"].start(FOUR, FOUR[:2])
    short, long = call.outputs
    assert (short.shape, short.dtype) == ((2,), np.float32)
    assert values["view"](long).tolist() == np.asarray(long).tolist() == [1, 2, 3, 4]
    assert call.result().output0.tolist() == [1, 2]
    assert call.done()
    with pytest.raises(ireerun.InvalidArgumentError, match=r"pass one of its \.outputs"):
        values["view"](call)


def test_start_copies_its_arrays(fenced):
    array = np.zeros(3, np.int32)
    calls = []
    for i in range(300):
        array[:] = i
        calls.append(fenced["increment"].start(array))
    assert [call.result()[2] for call in calls] == list(range(1, 301))


def test_start_does_not_wait_for_a_function_that_is_not_asynchronous():
    with load("testdata/cases/vm_loop_forever") as model:
        call = model.start(ENDLESS)
        follower = model.start(call)
        with pytest.raises(ireerun.DeadlineExceededError, match="while waiting for a started call of main"):
            follower.result(timeout=0.01)
        assert not call.done()
        assert not follower.done()
        call.cancel()
        for cancelled in [call, follower]:
            with pytest.raises(ireerun.CancelledError, match="the call was cancelled"):
                cancelled.result()


def test_a_chain_reports_its_first_cause(fenced):
    first = last = fenced["lookup"].start(TABLE, FAR)
    for _ in range(1000):
        last = fenced["increment"].start(last)
    with pytest.raises(ireerun.DeviceLostError) as origin:
        first.result()
    with pytest.raises(ireerun.DeviceLostError) as caught:
        last.result()
    assert str(caught.value) == f"{origin.value}\n  all that was in an earlier call of lookup, on which this one depends"
    assert (origin.value.culprit, caught.value.culprit, caught.value.retryable) == (True, False, False)
    assert fenced["increment"].start([1]).result() == [2]


def test_a_long_chain_leaves_memory_flat(fenced):
    def memory():
        return sum(process.memory_info().rss for process in [psutil.Process(), *psutil.Process().children(recursive=True)])

    def chain(call, steps):
        for _ in range(steps):
            call = increment.start(call)
        call.result()
        return call

    increment = fenced["increment"]
    call = chain(np.zeros(64, np.int32), 20_000)
    before = memory()
    call = chain(call, 100_000)
    assert call.result().tolist() == [120_000] * 64
    assert memory() - before < 8 << 20  # A leak of 100 bytes a call would pass it.


def test_an_interrupt_stops_a_chain_that_fills_the_queue():
    def interrupt():
        wait_for(lambda: "_wait" in [frame.name for frame in traceback.extract_stack(sys._current_frames()[main])], "a long wait")
        _thread.interrupt_main()

    main = threading.get_ident()
    with load("testdata/cases/vm_loop_forever") as model:
        calls = [model.start(ENDLESS)]
        while len(calls) < 256:
            calls.append(model.start(calls[-1]))
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            model.start(calls[-1])
        wait_for(calls[0].done, "the chain's first call to end")
        assert model.start(1).result() > 0


def test_a_timeout_begins_with_its_call():
    with load("testdata/cases/vm_loop_forever") as model:
        first = model.start(ENDLESS)
        follower = model.start(first, timeout=0.001)
        with pytest.raises(ireerun.DeadlineExceededError):
            follower.result(timeout=0.1)
        assert not follower.done()


def test_a_timeout_covers_a_tensor_from_another_runtime():
    with load("testdata/cases/vm_loop_forever") as one, load("testdata/cases/vm_loop_forever") as other:
        foreign = one.start(ENDLESS)
        with pytest.raises(ireerun.DeadlineExceededError):
            other(foreign, timeout=0.05)


def test_cancelling_stops_what_only_that_call_needs():
    with load("testdata/cases/vm_loop_forever") as model:
        held = model.start(ENDLESS)
        for _ in range(300):  # They would fill the queue, or take every place among the running calls.
            model.start(model.start(model.start(ENDLESS))).cancel()
            model.start(held).cancel()
        assert not held.done()
        assert model.start(1).result() > 0


def test_reading_waits_for_a_call_that_may_write():
    with ireerun.Runtime() as runtime:
        values, endless = (runtime.load(path_of(name)) for name in ["testdata/features/values", "testdata/cases/vm_loop_forever"])
        storage = values.upload(np.zeros(4, np.float32))
        blocker = endless.start(ENDLESS)
        values["into"].start(blocker, storage)
        with pytest.raises(ireerun.DeadlineExceededError, match="started call of into"):
            storage.numpy(timeout=0.05)
        blocker.cancel()
        values["into"].start(FOUR, storage)
        assert storage.numpy().tolist() == [2, 4, 6, 8]


def test_a_stateful_model_keeps_the_order_of_starts(tally):
    calls = [tally.start(TABLE, NEAR) for _ in range(500)]
    assert tally(TABLE, NEAR)[0] == 20 * 501
    assert [call.result()[0] for call in calls] == [20 * step for step in range(1, 501)]
    tally.start(TABLE, NEAR)
    tally.reset()
    assert tally(TABLE, NEAR)[0] == 20


def test_a_skipped_step_loses_the_state(tally):
    failed = tally.start(TABLE, [1, 2, 3])
    for call in [lambda: tally(TABLE, NEAR)] * 2 + [lambda: tally.start(TABLE, NEAR).result()] * 2:
        with pytest.raises(ireerun.StateLostError, match=r"(?s)expected 2xi64, but got 3xi64.*reset the model"):
            call()
        with pytest.raises(ireerun.InvalidArgumentError):
            failed.result()
    tally.reset()
    assert tally(TABLE, NEAR)[0] == 20


def test_a_refusal_that_is_seen_at_once_keeps_the_state(tally):
    tally(TABLE, NEAR)
    with pytest.raises(ireerun.InvalidArgumentError):
        tally.start(TABLE, [1, 2, 3]).result()
    assert tally(TABLE, NEAR)[0] == 40


def test_a_failure_that_nobody_asks_for_is_logged_once(capfd):
    with load("core/testdata/fenced") as model:
        with pytest.raises(ireerun.InvalidArgumentError):
            model["increment"].start([[1]]).result()
        last = model["increment"].start([[[1]]])
        for _ in range(10):
            last = model["increment"].start(last)
        wait_for(last.done, "the chain to fail")
    log = capfd.readouterr().err
    assert log.count("never asked for") == 1
    assert "but got 1x1x1xi32" in log


def test_closing_a_model_cancels_its_calls():
    with ireerun.Runtime() as runtime:
        with runtime.load(path_of("testdata/cases/vm_loop_forever")) as model:
            call = model.start(ENDLESS)
        with pytest.raises((ireerun.CancelledError, ireerun.FailedPreconditionError), match="closed"):
            call.result()


def test_a_call_outlives_its_model():
    call = load("testdata/cases/double4").start(FOUR)
    assert call.result().tolist() == [2, 4, 6, 8]


def test_awaiting(fenced):
    async def many():
        return await asyncio.gather(*(fenced["increment"].start(fenced["increment"].start([i])) for i in range(300)))

    assert [result[0] for result in asyncio.run(many())] == list(range(2, 302))

    async def crash():
        await fenced["lookup"].start(TABLE, FAR)

    with pytest.raises(ireerun.DeviceLostError):
        asyncio.run(crash())


def test_cancelling_a_task_cancels_its_call():
    async def give_up(call):
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(call, 0.2)
        assert await model.start(1) > 0

    with load("testdata/cases/vm_loop_forever") as model:
        call = model.start(ENDLESS)
        asyncio.run(give_up(call))
        with pytest.raises(ireerun.CancelledError):
            call.result()


def test_closing_wakes_a_task(fenced):
    async def close_under():
        task = asyncio.ensure_future(fenced["search"].start(ENDLESS))
        await asyncio.to_thread(wait_for_busy_plugin)
        fenced.close()
        await task

    with pytest.raises((ireerun.CancelledError, ireerun.FailedPreconditionError), match="closed"):
        asyncio.run(close_under())
    wait_for(lambda: all(thread.name != "ireerun" for thread in threading.enumerate()), "the watcher to end")


def test_a_dropped_model_needs_no_collection():
    gc.disable()
    try:
        model = load("testdata/cases/double4")
        with pytest.raises(ireerun.InvalidArgumentError):
            model([1])
        model.start(FOUR).result()
        watched = weakref.ref(model)
        del model
        assert watched() is None
        assert not psutil.Process().children()
    finally:
        gc.enable()


def test_only_the_model_that_lost_its_state_says_so():
    with ireerun.Runtime() as runtime:
        tally, fenced = (runtime.load(path_of(f"core/testdata/{name}")) for name in ["tally", "fenced"])
        crashed = tally.start(TABLE, FAR)
        with pytest.raises(ireerun.DeviceLostError) as caught:
            fenced["increment"](fenced["increment"].start(crashed))
        assert not isinstance(caught.value, ireerun.StateLostError)
        with pytest.raises(ireerun.StateLostError):
            tally(crashed, NEAR)
