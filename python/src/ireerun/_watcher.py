"""Wakes the tasks that await calls. One thread serves all those of a host, for as long as there are any."""

import asyncio
import concurrent.futures
import threading
import weakref

from ireerun._errors import Error
from ireerun._host import Handle, Host
from ireerun._wire import Operation

TaskCancelled = asyncio.CancelledError


class _Watcher:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # The thread runs while this has any.
        self._waiting: dict[int, concurrent.futures.Future[None]] = {}

    def watch(self, call: Handle) -> concurrent.futures.Future[None]:
        future: concurrent.futures.Future[None] = concurrent.futures.Future()
        future.set_running_or_notify_cancel()  # It can then not be cancelled, so the thread can always finish it.
        token = call.host.new_id()
        with self._lock:
            call.host.request(Operation.WATCH, call.id, made=token)
            if not self._waiting:
                threading.Thread(target=self._run, args=(call.host,), name="ireerun", daemon=True).start()
            self._waiting[token] = future
        return future

    def _run(self, host: Host) -> None:
        more = True
        while more:
            try:
                (token,) = host.request(Operation.NEXT_FINISHED)
            except Error as error:
                self._fail_all(error)
                return
            with self._lock:
                future = self._waiting.pop(token, None)
                more = bool(self._waiting)
            if future is not None:
                future.set_result(None)

    def _fail_all(self, error: Error) -> None:
        with self._lock:
            waiting = self._waiting
            self._waiting = {}
        for future in waiting.values():
            future.set_exception(error)


_watchers: weakref.WeakKeyDictionary[Host, _Watcher] = weakref.WeakKeyDictionary()


def finished(call: Handle) -> asyncio.Future[None]:
    """Returns a future of the running loop that is done when the call is."""
    return asyncio.wrap_future(_watchers.setdefault(call.host, _Watcher()).watch(call))
