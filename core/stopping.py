"""Lets a long task end early once its run is over, so that cancelling need not wait for a whole tile."""

from __future__ import annotations

import threading

from .errors import Cancelled

_this_thread = threading.local()


def stop_this_thread_on(is_over: threading.Event) -> None:
    """A runner calls this in each of its threads."""
    _this_thread.is_over = is_over


def stop_if_over() -> None:
    """A task calls this between its steps. It does nothing outside the threads of a runner."""
    is_over = getattr(_this_thread, "is_over", None)
    if is_over is not None and is_over.is_set():
        raise Cancelled("The run is over.")
