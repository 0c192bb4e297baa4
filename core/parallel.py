"""Sharing out the cores of a run: idle threads help a task, and a task that waits leaves its core to another.

A task needs help when it is the only one, as for a series of thousands of files that has only one tile.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import contextmanager
from typing import TypeVar

from .feedback import POLL_SECONDS, stop_if_over

Item = TypeVar("Item")
Result = TypeVar("Result")
# Starts some work on each idle thread, but on at most so many.
StartHelpers = Callable[[Callable[[], None], int], "list[Future[None]]"]
_this_thread = threading.local()


def share_cores(cores: threading.Semaphore, start_helpers: StartHelpers) -> None:
    """A runner calls this in each of its threads. Each of its tasks holds one of the `cores`."""
    _this_thread.cores, _this_thread.start_helpers = cores, start_helpers


@contextmanager
def handing_out(start_helpers: StartHelpers) -> Iterator[None]:
    """For the run's own thread, which has no core. Within this, it leaves the work of `in_parallel` to the runner."""
    outer = getattr(_this_thread, "start_helpers", None)
    _this_thread.start_helpers = start_helpers
    try:
        yield
    finally:
        _this_thread.start_helpers = outer


@contextmanager
def core_released() -> Iterator[None]:
    """For a task that waits. It must hold no lock that another task may need."""
    cores: threading.Semaphore | None = getattr(_this_thread, "cores", None)
    if cores:
        cores.release()
    try:
        yield
    finally:
        if cores:
            cores.acquire()


def in_parallel(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """The results in the order of the items. A task's thread works too, and any does all if no other is idle."""
    pending = deque(enumerate(items))
    results: dict[int, Result] = {}

    def work() -> None:
        while True:
            try:
                place, item = pending.popleft()
            except IndexError:
                return
            stop_if_over()
            results[place] = function(item)

    start_helpers: StartHelpers | None = getattr(_this_thread, "start_helpers", None)
    has_a_core = hasattr(_this_thread, "cores")
    helpers = start_helpers(work, len(items) - has_a_core) if start_helpers and len(items) > 1 else []
    try:
        if has_a_core or not helpers:
            work()
        else:
            _watch(helpers)
    finally:
        pending.clear()
        helpers = [helper for helper in helpers if not helper.cancel()]
        if has_a_core and helpers:  # The runner waits for those of the run's own thread, once it has stopped them.
            with core_released():
                wait(helpers)
    for helper in helpers:
        helper.result()
    return [results.pop(place) for place in range(len(items))]


def _watch(helpers: Sequence[Future[None]]) -> None:
    """Until all have ended or one has failed."""
    while True:
        ended, working = wait(helpers, POLL_SECONDS, FIRST_EXCEPTION)
        for helper in ended:
            helper.result()
        if not working:
            return
        stop_if_over()
