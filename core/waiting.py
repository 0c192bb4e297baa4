"""Waiting for a server. That is no work, so it takes none of a run's cores, and it can be cancelled.

GDAL cannot be interrupted while it waits. So a call that may ask a server is made on a *request thread*, and its caller
only watches it. A run that is over leaves the call behind, to end by itself.
"""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from functools import partial
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from osgeo import gdal

from .feedback import POLL_SECONDS, stop_if_over
from .parallel import core_released

MOST_AT_ONCE = 8
_IDLE_SECONDS = 10  # A thread has its own connections, which later requests reuse if it lives on.

Result = TypeVar("Result")
_Inbox = SimpleQueue[tuple[Callable[[], Any], "Future[Any]"]]
_idle: list[_Inbox] = []  # One for each request thread that has nothing to do.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def waited_for(call: Callable[[], Result]) -> Result:
    return result_of(_started(call))


def side_by_side(calls: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    """Their results in order, with several under way."""
    remaining = iter(calls)
    under_way = deque(map(_started, islice(remaining, MOST_AT_ONCE)))
    while under_way:
        result = result_of(under_way.popleft())
        under_way.extend(map(_started, islice(remaining, 1)))
        yield result


def result_of(future: Future[Result]) -> Result:
    with core_released():
        while wait([future], POLL_SECONDS).not_done:
            stop_if_over()
    stop_if_over()  # Many tasks may have been waiting, and none need go on.
    return future.result()


def _started(call: Callable[[], Result]) -> Future[Result]:
    """The call has the options that GDAL has on this thread, among which may be a user's credentials."""
    own_options = {key: gdal.GetThreadLocalConfigOption(key) for key in gdal.GetConfigOptions()}
    future: Future[Result] = Future()
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        # Unlike those of a `ThreadPoolExecutor`, a daemon does not keep the program from ending.
        threading.Thread(target=_serve, args=[inbox], name="terraburn-request", daemon=True).start()
    inbox.put((partial(_with_options, own_options, call), future))
    return future


def _with_options(options: dict[str, str | None], call: Callable[[], Result]) -> Result:
    with gdal.config_options({key: value for key, value in options.items() if value is not None}):
        return call()


def _serve(inbox: _Inbox) -> None:
    while True:
        try:
            _answer(inbox, *inbox.get(timeout=_IDLE_SECONDS))
        except Empty:
            try:
                _idle.remove(inbox)
            except ValueError:  # It has just been taken, so a call is on its way.
                continue
            return


def _answer(inbox: _Inbox, call: Callable[[], Result], future: Future[Result]) -> None:
    try:
        report = partial(future.set_result, call())
    except BaseException as error:
        report = partial(future.set_exception, error)
    _idle.append(inbox)  # First, so that the caller's next request finds this thread's connection.
    report()
