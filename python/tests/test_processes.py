"""Threads, signals, forks, and the deaths of either side."""

import _thread
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import (
    FOUR,
    NEAR,
    TABLE,
    finish,
    host_process,
    is_gone,
    load,
    lose_host,
    path_of,
    script,
    wait_for,
    wait_for_busy_plugin,
)

import ireerun

posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork, and no such signals")


def test_threads_get_their_own_results(fenced):
    def count(start):
        array = np.full(1 + start % 7, start, np.int32)
        for _ in range(100):
            array = fenced["increment"](array)
        return array[-1]

    with ThreadPoolExecutor(48) as pool:
        assert list(pool.map(count, range(96))) == list(range(100, 196))


@pytest.mark.parametrize("runtime_lives_on", [False, True])
def test_a_thread_in_a_call_holds_up_no_other(fenced, runtime_lives_on):
    with ThreadPoolExecutor(1) as pool, fenced.clone() if runtime_lives_on else fenced:
        endless = pool.submit(fenced["search"], 0)
        try:
            wait_for_busy_plugin()
            assert fenced["increment"]([1]) == [2]
        finally:
            fenced.close()
        with pytest.raises(ireerun.CancelledError, match="closed"):
            endless.result()


@pytest.mark.parametrize("started", [False, True])
def test_an_interrupt_stops_the_call(fenced, started):
    def interrupt():
        wait_for_busy_plugin()
        _thread.interrupt_main()

    plugins = host_process().children()
    if started:
        first = fenced["search"].start(0)
        second = fenced["search"].start(first)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        if started:
            second.result()
        else:
            fenced["search"](0)
    wait_for(lambda: any(map(is_gone, plugins)), "the endless kernel's process to be ended")
    assert fenced["search"](9) == 2
    if started:
        assert first.done()


@posix
def test_ctrl_c_reaches_only_the_interpreter():
    text = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with load("core/testdata/fenced") as model:
            plugins = host_process().children()
            print(flush=True)
            try:
                model["search"](0)
            except KeyboardInterrupt:
                wait_for(lambda: any(map(is_gone, plugins)), "the endless kernel's process to be ended")
                print(model["search"](9))
    """
    with script(text, start_new_session=True) as child:
        try:
            child.stdout.readline()
            wait_for_busy_plugin(child.pid)
            os.killpg(child.pid, signal.SIGINT)
            assert child.stdout.readline() == "2\n"
        finally:
            child.kill()


@posix
def test_interrupts_at_any_moment_never_give_a_wrong_result():
    text = """
        import random, signal

        class Interrupt(BaseException):
            pass

        def interrupt(*_):
            if armed:
                raise Interrupt

        signal.signal(signal.SIGALRM, interrupt)
        random.seed(0)
        with load("testdata/features/values") as model:
            for i in range(1000):
                array = np.full(random.choice([4, 4, 4, 600_000]), i, np.float32)
                try:
                    armed = True
                    signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, 300e-6))
                    result = model["view"].start(array).result() if i % 2 else model["view"](array)
                    armed = False
                except Interrupt:
                    armed = False
                    result = model["view"](array)
                assert np.array_equal(result, array)
    """
    finish(script(text))


@posix
def test_no_interrupt_is_lost_in_a_chain():
    text = """
        import random, signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        random.seed(0)
        with load("testdata/cases/double4") as model:
            for _ in range(300):
                call = model.start(FOUR)
                try:
                    signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-4, 2e-3))
                    while True:
                        call = model.start(call)
                except KeyboardInterrupt:
                    pass
    """
    finish(script(text))


@pytest.mark.parametrize("ending", ["", "os._exit(0)", "psutil.Process().kill()"])
def test_no_process_outlives_the_interpreter(ending):
    text = f"""
        model = load("core/testdata/fenced")
        call = model["search"].start(0)
        print(flush=True)
        input()
        {ending}
    """
    with script(text) as child:
        try:
            child.stdout.readline()
            family = psutil.Process(child.pid).children(recursive=True)
        finally:
            child.stdin.write("\n")
            child.stdin.flush()
        child.wait()
        assert len(family) >= 2
        if ending:
            wait_for(lambda: all(map(is_gone, family)), "the host and its plugins to end")
        assert all(map(is_gone, family))


@posix
@pytest.mark.parametrize("fork", ["os.fork", "ctypes.PyDLL(None).fork"])
def test_the_child_of_a_fork_gets_its_own_runtime(fork):
    text = f"""
        import ctypes, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        double, used, unused = load("testdata/cases/double4"), load("core/testdata/tally"), load("core/testdata/tally")
        tensor = double.upload(FOUR)
        used(TABLE, NEAR)
        child = {fork}()
        if not child:
            try:
                tensor.numpy()
            except ireerun.FailedPreconditionError as error:
                print("forked from" in str(error))
            try:
                used(TABLE, NEAR)
            except ireerun.StateLostError:
                used.reset()
            print(double(FOUR)[3], used(TABLE, NEAR)[0], unused(TABLE, NEAR)[0])
            sys.exit()
        os.waitpid(child, 0)
        print(double(tensor)[3], used(TABLE, NEAR)[0])
    """
    assert finish(script(text)) == "True\n8.0 20 20\n8.0 40\n"


@posix
@pytest.mark.parametrize("fork", ["os.fork", "ctypes.PyDLL(None).fork"])
def test_the_child_of_a_fork_does_not_keep_the_host(fork):
    text = f"""
        import ctypes, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        model = load("testdata/cases/double4")
        print(flush=True)
        input()
        if not {fork}():
            sys.stdin.read()
        os._exit(0)
    """
    with script(text) as child:
        child.stdout.readline()
        host = host_process(child.pid)
        child.stdin.write("\n")
        child.stdin.flush()
        wait_for(lambda: is_gone(host), "the host to end")


def test_a_killed_host_is_replaced():
    with ireerun.Runtime() as runtime:
        double = runtime.load(path_of("testdata/cases/double4"))
        tally = runtime.load(path_of("core/testdata/tally"))
        tally(TABLE, NEAR)
        tensor = double.upload(FOUR)
        host = host_process()
        host.kill()
        wait_for(lambda: is_gone(host), "the host to die")
        for use in [lambda: double(FOUR), tensor.numpy]:
            with pytest.raises(ireerun.DeviceLostError, match="the runtime's process") as caught:
                use()
            assert caught.value.retryable == (use != tensor.numpy)
        assert double(FOUR)[3] == 8
        with pytest.raises(ireerun.StateLostError, match="the runtime's process"):
            tally(TABLE, NEAR)
        assert tally.clone()(TABLE, NEAR)[0] == 20
        tally.reset()
        assert tally(TABLE, NEAR)[0] == 20


def test_the_loss_of_the_host_loses_state_at_once(tally):
    tally(TABLE, NEAR)
    host = host_process()
    host.terminate()
    wait_for(lambda: is_gone(host), "the host to end")
    with pytest.raises(ireerun.StateLostError, match=r"exited with status [1-9]") as caught:
        tally(TABLE, NEAR)
    assert not caught.value.retryable


def test_a_changed_file_is_not_loaded_in_silence():
    Path("m.vmfb").write_bytes(path_of("testdata/cases/double4").read_bytes())
    with ireerun.load("m.vmfb") as model:
        Path("m.vmfb").write_bytes(path_of("core/testdata/tally").read_bytes())
        lose_host(model)
        with pytest.raises(ireerun.DataLossError, match=r"m\.vmfb again, but .* has changed"):
            model(FOUR)


@posix
def test_a_timeout_holds_when_the_host_is_frozen(fenced, monkeypatch):
    monkeypatch.setattr("ireerun._lane._GRACE", 0.1)
    host = host_process()
    host.suspend()
    try:
        wait_for(lambda: host.status() == psutil.STATUS_STOPPED, "the host to stop")
        with pytest.raises(ireerun.DeadlineExceededError, match="does not answer"):
            while True:  # One of its threads may not have stopped yet.
                fenced["increment"]([1], timeout=1)
    finally:
        host.resume()
    assert fenced["increment"]([1]) == [2]


@posix
def test_a_scripts_own_settings_do_no_harm():
    text = """
        import signal, socket
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        socket.setdefaulttimeout(1e-6)
        os.close(0)
        with load("testdata/cases/double4") as model:
            print(model(FOUR)[3])
            host = host_process()
            host.kill()
            wait_for(lambda: is_gone(host), "the host to die")
            try:
                model(FOUR)
            except ireerun.DeviceLostError as error:
                print(error.signal)
    """
    assert finish(script(text)) == "8.0\nSIGKILL\n"


@posix
def test_loading_and_closing_leaves_no_descriptors():
    before = psutil.Process().num_fds()
    closed = []
    for _ in range(5):
        with load("testdata/cases/double4") as model:
            model(FOUR)
        closed.append(model)
    assert psutil.Process().num_fds() <= before
