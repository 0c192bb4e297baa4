"""Sharing out the cores of a run: idle threads help a task, and a task that waits leaves its core to another.

A task needs help when it is the only one, as for a series of thousands of files that has only one tile.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import TypeVar

from .feedback import stop_if_over

Item = TypeVar("Item")
Result = TypeVar("Result")
# Starts some work on each idle thread, but on at most so many.
StartHelpers = Callable[[Callable[[], None], int], "list[Future[None]]"]
_this_thread = threading.local()


def share_cores(cores: threading.Semaphore, start_helpers: StartHelpers) -> None:
    """A runner calls this in each of its threads. Each of its tasks holds one of the `cores`."""
    _this_thread.cores, _this_thread.start_helpers = cores, start_helpers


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
    """The results in the order of the items. This thread works too, and does all the work if no other is idle."""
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
    helpers = start_helpers(work, len(items) - 1) if start_helpers and len(items) > 1 else []
    try:
        work()
    finally:
        pending.clear()
        helpers = [helper for helper in helpers if not helper.cancel()]
        if helpers:
            with core_released():
                wait(helpers)
    for helper in helpers:
        helper.result()
    return [results.pop(place) for place in range(len(items))]
