import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import psutil

import ireerun

ROOT = Path(__file__).resolve().parents[2]
PATIENCE = 60

FOUR = np.array([1, 2, 3, 4], np.float32)
TABLE = np.array([10, 20, 30, 40, 50], np.int32)
NEAR = np.array([1, 2], np.int64)
FAR = np.array([1, 1 << 40], np.int64)


def path_of(name):
    return ROOT / f"{name}.vmfb"


def load(name, **options):
    return ireerun.load(path_of(name), **options)


def wait_for(condition, what):
    end = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < end, f"gave up waiting for {what}"
        time.sleep(0.01)


def host_process(parent=None):
    (host,) = psutil.Process(parent).children()
    return host


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def lose_host(model):
    """Kills the host, and lets the model notice."""
    host = host_process()
    host.kill()
    wait_for(lambda: is_gone(host), "the host to die")
    try:
        model.reset()
    except ireerun.DeviceLostError:
        return
    raise AssertionError("the model did not notice")


def wait_for_busy_plugin(parent=None):
    """Returns once a plugin has used more time than its start takes, as only an endless kernel makes it."""
    plugins = host_process(parent).children()

    def used():
        return sum(plugin.cpu_times().user for plugin in plugins)

    before = used()
    wait_for(lambda: used() > before + 0.1, "a kernel to run")


def script(text, **options):
    """Starts another interpreter, which has all the names of this module."""
    code = f"import os, sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\nfrom support import *\n{textwrap.dedent(text)}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-W", "error::ResourceWarning", "-c", code], text=True, **pipes, **options)


def finish(process):
    """Returns the output of a script that must succeed, and write nothing to standard error."""
    try:
        output, errors = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    assert (process.returncode, errors) == (0, "")
    return output
