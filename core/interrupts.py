"""Ctrl-C during a long call into GDAL.

Python raises `KeyboardInterrupt` in whatever code the main thread runs next. During such a call that is the first line
of a callback, before any `try` in it, and GDAL drops what a callback raises.
"""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def held_interrupts(held: list[BaseException]) -> Iterator[None]:
    """Within this, what the host's handler of Ctrl-C raises is added to `held` instead."""
    hosts_handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(hosts_handler):
        yield  # No exception can come from it.
        return

    def hold(number: int, frame: FrameType | None) -> None:
        try:
            hosts_handler(number, frame)
        except BaseException as interrupt:
            held.append(interrupt)

    signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, hosts_handler)
