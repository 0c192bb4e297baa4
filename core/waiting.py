"""Waiting for a server. That is no work, so it takes none of a run's cores, and it can be cancelled.

GDAL cannot be interrupted while it waits. So a call that may ask a server is made on a *request thread*, and its caller
only watches it. A run that is over leaves the call behind, to end by itself.
"""

from __future__ import annotations

import atexit
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from functools import partial
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from osgeo import gdal

from .feedback import POLL_SECONDS, stop_if_over, stop_this_thread_on
from .parallel import core_released

MOST_AT_ONCE = 8
_IDLE_SECONDS = 10  # A thread has its own connections, which later requests reuse if it lives on.
_PATIENCE_SECONDS = 5  # With calls that were left behind, when the program ends. It outlasts the pauses of retries.

Result = TypeVar("Result")
_Inbox = SimpleQueue["_Call[Any]"]
_idle: list[_Inbox] = []  # One for each request thread that has nothing to do.
_under_way: set[Future[Any]] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
    os.register_at_fork(after_in_child=_under_way.clear)


def waited_for(call: Callable[[], Result]) -> Result:
    (result,) = side_by_side([call])
    return result


def side_by_side(calls: Iterable[Callable[[], Result]], on_result: Callable[[int], None] | None = None) -> list[Result]:
    """Their results in order, with several under way. `on_result` is told how many there are so far."""
    results: list[Result] = []
    is_over = threading.Event()
    remaining = (_started(call, is_over) for call in calls)
    under_way = deque(islice(remaining, MOST_AT_ONCE))
    try:
        while under_way:
            wait_for(under_way[0])
            results.append(under_way.popleft().result())
            under_way.extend(islice(remaining, 1))
            if on_result:
                on_result(len(results))
    finally:
        is_over.set()
    return results


def wait_for(future: Future[Any]) -> None:
    with core_released():
        while wait([future], POLL_SECONDS).not_done:
            stop_if_over()
    stop_if_over()  # Many tasks may have been waiting, and none need go on.


@atexit.register
def let_requests_end() -> None:
    """A thread crashes the program if it works in GDAL while that is being unloaded. One that hangs does no work."""
    wait(_under_way.copy(), _PATIENCE_SECONDS)


class _Call(Generic[Result]):
    """It has the options that GDAL has on the caller's thread, among which may be a user's credentials."""

    def __init__(self, function: Callable[[], Result], is_over: threading.Event) -> None:
        self._function, self._is_over = function, is_over
        own_options = {key: gdal.GetThreadLocalConfigOption(key) for key in gdal.GetConfigOptions()}
        self._options = {key: value for key, value in own_options.items() if value is not None}
        self.future: Future[Result] = Future()

    def answer(self, inbox: _Inbox) -> None:
        """On the request thread of that inbox."""
        stop_this_thread_on(self._is_over)
        try:
            with gdal.config_options(self._options):
                report = partial(self.future.set_result, self._function())
        except BaseException as error:
            report = partial(self.future.set_exception, error)
        _idle.append(inbox)  # First, so that the caller's next request finds this thread's connection.
        report()


def _started(function: Callable[[], Result], is_over: threading.Event) -> Future[Result]:
    stop_if_over()
    call = _Call(function, is_over)
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        # Unlike those of a `ThreadPoolExecutor`, a daemon does not keep the program from ending.
        threading.Thread(target=_serve, args=[inbox], name="terraburn-request", daemon=True).start()
    _under_way.add(call.future)
    call.future.add_done_callback(_under_way.discard)
    inbox.put(call)
    return call.future


def _serve(inbox: _Inbox) -> None:
    while True:
        try:
            inbox.get(timeout=_IDLE_SECONDS).answer(inbox)
        except Empty:
            try:
                _idle.remove(inbox)
            except ValueError:  # It has just been taken, so a call is on its way.
                continue
            return
