import gc
import os
import signal

import psutil
import pytest
from support import PATIENCE, load, wait_for


@pytest.fixture(autouse=True)
def clean_slate(monkeypatch, tmp_path):
    """Keeps the user's settings out, and checks that a test's processes end."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IREERUN_CONFIG", os.devnull)
    monkeypatch.setattr("ireerun._lane._GRACE", PATIENCE)  # A host on a slow machine is not frozen.
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job would ignore it.
    yield
    gc.collect()
    wait_for(lambda: not psutil.Process().children(recursive=True), "the test's processes to end")


@pytest.fixture
def values():
    with load("testdata/features/values") as model:
        yield model


@pytest.fixture
def fenced():
    """Has increment, lookup, which can crash, and search, which never finds 0."""
    with load("core/testdata/fenced", settings={"devices.local-task.kill_timeout": "200ms"}) as model:
        yield model


@pytest.fixture
def tally():
    with load("core/testdata/tally") as model:
        yield model
