"""One life of the process that holds a runtime."""

import atexit
import collections
import contextlib
import copy
import functools
import itertools
import math
import numbers
import os
import signal
import subprocess
import sys
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from ireerun import _errors, _program, _wire
from ireerun._lane import Control, Lane

_MOST_IDLE_LANES = 32
_MOST_RELEASED = 1 << 16
# Each new ID is followed by this many, less one, for the results of a call.
_ID_STEP = 1 << 20
_LONGEST_TIMEOUT = 1 << 62
# Seconds for which a host may take to exit, once it is told to or has hung up.
_EXIT_TIME = 10
_DYING_TIME = 2

_hosts: "weakref.WeakSet[Host]" = weakref.WeakSet()


class Handle:
    """Something that the host holds until the next request after this is collected."""

    __slots__ = ("__del__", "host", "id")

    def __init__(self, host: "Host", name: int | None = None) -> None:
        self.host = host
        self.id = host.new_id() if name is None else name
        # A destructor in Python would swallow any Ctrl-C that came while it ran.
        self.__del__ = functools.partial(host.released.append, self.id)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a model, call or tensor of ireerun cannot be pickled or copied; load or clone the model, or use arrays")


class Host:
    """Ends its process when it is closed or collected, or the interpreter exits."""

    _control: Control | None = None

    def __init__(self, folder: str | None, variables: Mapping[str, str]) -> None:
        self._pid = os.getpid()
        self._ids = itertools.count(_ID_STEP, _ID_STEP)
        self._lanes: weakref.WeakSet[Lane] = weakref.WeakSet()
        self._idle: list[Lane] = []
        self._loss: _errors.Error | None = None
        self.closed = False
        self.released: collections.deque[int] = collections.deque()

        program = _program.find()
        # This interpreter and its compiler come first, also in an environment that is not activated.
        folders = [str(program.parent), os.path.dirname(sys.executable), variables.get("PATH", os.defpath)]
        path = os.pathsep.join(filter(None, folders))
        command = [str(program), "python-host", f"--protocol={_wire.PROTOCOL}"]
        try:
            self._control = Control(command, folder, {**variables, "PATH": path})
        except OSError as error:
            raise _errors.make(_errors.UnavailableError, f"cannot start {program}: {error}") from error
        _hosts.add(self)

    def new_id(self) -> int:
        return next(self._ids)

    def is_usable(self) -> bool:
        """Compares processes itself, since C code may fork without telling Python."""
        return self._pid == os.getpid() and self._loss is None and not self.closed

    def is_lost(self) -> bool:
        return self._loss is not None

    def why_unusable(self) -> _errors.Error:
        if self._pid != os.getpid():
            cause = "the runtime belongs to the process that this one was forked from"
            return _errors.make(_errors.FailedPreconditionError, cause)
        if self._loss is not None:
            return copy.copy(self._loss)
        return _errors.make(_errors.FailedPreconditionError, "the model or its runtime is closed")

    def request(
        self,
        operation: int,
        target: int = 0,
        values: Sequence[_wire.Value] = (),
        timeout: float | None = None,
        made: int = 0,
        function: int = 0,
    ) -> list[Any]:
        """Returns the host's reply. Any exception in this thread, such as Ctrl-C's, cancels the request."""
        if not self.is_usable():
            raise self.why_unusable()
        head = (operation, target, made, function, 0 if timeout is None else nanoseconds(timeout))
        if timeout is not None and operation == _wire.Operation.START:
            timeout = None  # It is the call's, and the request may wait longer for room in the queue.
        lane = None
        released: list[int] = []
        try:
            try:
                lane = self._idle.pop()
            except IndexError:
                lane = self._new_lane()
                lane.open(timeout)
            if self.released:
                self._take_released(released)
            reply = lane.exchange(head, released, values, timeout)
        except BaseException as error:
            self.released.extend(released)
            if lane is not None:
                lane.drop()
                self.released.appendleft(lane.id)
            if _is_from_system(error):
                raise self._explain(error) from None
            raise
        if len(self._idle) < _MOST_IDLE_LANES:
            self._idle.append(lane)
        if isinstance(reply, list):
            return reply
        try:
            raise reply
        finally:
            del reply  # It would keep this frame, and so the host, in a cycle.

    def _new_lane(self) -> Lane:
        assert self._control is not None
        lane = Lane(self._control, self.new_id())
        self._lanes.add(lane)
        return lane

    def _take_released(self, released: list[int]) -> None:
        with contextlib.suppress(IndexError):  # Other threads take them too.
            for _ in range(min(len(self.released), _MOST_RELEASED)):
                released.append(self.released.popleft())

    def _explain(self, error: BaseException) -> _errors.Error:
        """Returns the first cause of a failure to reach the host."""
        assert self._control is not None
        process = self._control.process
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0 if self.closed else _DYING_TIME)
        if self.closed:
            return _errors.make(_errors.CancelledError, "the runtime was closed")
        if process.returncode is None:
            return _errors.make(_errors.UnavailableError, f"cannot reach the runtime's process: {error}")
        self._loss = _loss(process.returncode)
        self._let_go()
        return self.why_unusable()

    def close(self) -> None:
        """Returns once the process has ended, which it does after its plugins."""
        if self.closed or self._control is None:
            return
        self.closed = True
        process = self._control.process
        if self._pid == os.getpid():
            with contextlib.suppress(OSError):  # It has ended already.
                self._control.hang_up()
            try:
                process.wait(_EXIT_TIME)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        self._let_go()

    __del__ = close

    def _let_go(self) -> None:
        """Closes what no thread is using."""
        assert self._control is not None
        self._idle.clear()
        self._control.close()
        self._control.process.poll()  # In the child of a fork, this finds that there is no process to wait for.

    def disown(self) -> None:
        """Closes a forked child's copies of the sockets, so that the host still sees its own interpreter end."""
        for lane in list(self._lanes):
            lane.drop()
        self._let_go()


def _is_from_system(error: BaseException) -> bool:
    """Is false for the TimeoutError that a signal's handler may raise."""
    return isinstance(error, OSError) and error.errno is not None


def nanoseconds(timeout: float) -> int:
    if not isinstance(timeout, numbers.Real) or not timeout >= 0:
        raise _errors.invalid(f"a timeout must be None or a number of seconds from 0 up, not {timeout!r}")
    return math.ceil(min(timeout * 1e9, _LONGEST_TIMEOUT)) or 1


def _loss(status: int) -> _errors.DeviceLostError:
    name = ""
    how = f"exited with status {status}; its standard error may say why"
    if status < 0:
        name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
        how = f"died of {name}"
    if name == "SIGKILL":
        how += "; it was killed from outside, perhaps for a lack of memory"
    return _errors.make(_errors.DeviceLostError, f"the runtime's process {how}", signal=name)


@atexit.register
def _close_all() -> None:
    for host in list(_hosts):
        host.close()


def _disown_all() -> None:
    for host in list(_hosts):
        host.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
