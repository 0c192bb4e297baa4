"""A long call into GDAL that can be interrupted.

Python raises `KeyboardInterrupt` in whatever code the main thread runs next. During such a call that is a callback,
and GDAL drops what a callback raises. So the call is made on another thread, while the caller's own waits for it.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from .errors import Cancelled
from .feedback import Advance

POLL_SECONDS = 0.05

Result = TypeVar("Result")


def in_background(task: Callable[[Advance], Result], advance: Advance) -> Result:
    """Pass the task's progress on to `advance`, on this thread. Whatever ends the wait stops the task too."""
    is_over = threading.Event()
    done = 0.0

    def report(fraction: float) -> None:
        nonlocal done
        done = fraction
        if is_over.is_set():
            raise Cancelled

    with ThreadPoolExecutor(1, thread_name_prefix="terraburn") as thread:
        # An executor that is interrupted while it starts its thread does not wait for it, so start it without work.
        thread.submit(lambda: None).result()
        try:
            future = thread.submit(task, report)
            while wait([future], POLL_SECONDS).not_done:
                advance(done)
        finally:
            is_over.set()
    result = future.result()
    advance(1)
    return result
