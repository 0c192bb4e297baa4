"""GDAL failures as our own error, without touching the host's global settings."""

from __future__ import annotations

import errno
import os
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from types import ModuleType
from typing import NamedTuple

from osgeo import gdal, ogr, osr

from .errors import TerraburnError
from .feedback import Advance
from .gdal_threads import safe_after_fork
from .interrupts import held_interrupts
from .redaction import secrets_in

_LONGEST_QUOTE = 500
_MOST_FAILURES = 4
_UNSUPPORTED = re.compile(r"(?i)unsupported (codec|format for)|missing codec|(compressor|filter) \S+ not handled")


@contextmanager
def guarded(action: str, cure: str = "") -> Iterator[None]:
    """Raise 'Cannot <action>: <cause>. <cure>' for a failure inside. The managers are thread-local."""
    try:
        with _exceptions(True, (gdal, ogr, osr)), safe_after_fork():
            yield
    except (RuntimeError, OSError, sqlite3.Error, UnicodeError) as error:
        cause = _cause(error)
        if os.strerror(errno.EMFILE) in cause:  # Then there is nothing wrong with the file, or with the disk.
            cure = "Close some layers or files, lower THREADS, or raise the limit on open files, as with ulimit -n."
        elif action.startswith("read") and _UNSUPPORTED.search(cause):
            cure = "This release of GDAL lacks what the file needs. Use a newer one, or convert the file."
        origin = None if secrets_in(str(error)) else error  # A traceback would show it.
        raise TerraburnError(f"Cannot {action}: {cause.rstrip('.')}. {cure}".strip()) from origin


def without_exceptions(*modules: ModuleType) -> AbstractContextManager[None]:
    """Inside, these modules of `osgeo` report a failure by what they return."""
    return _exceptions(False, modules)


@contextmanager
def _exceptions(are_raised: bool, modules: Sequence[ModuleType]) -> Iterator[None]:
    """In GDAL 3.8, a manager raises the thread's last error again as it begins or ends, unless that is cleared."""
    with ExitStack() as managers:
        gdal.ErrorReset()
        for module in modules:
            managers.enter_context(module.ExceptionMgr(are_raised))
        managers.callback(gdal.ErrorReset)
        yield


def _cause(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):  # GDAL's own message, which quotes a damaged file.
        return error.object.decode(errors="replace").strip()[:_LONGEST_QUOTE]
    return getattr(error, "strerror", None) or str(error).strip()


def reading(path: str, is_remote: bool = False) -> AbstractContextManager[None]:
    on_a_server = "Check the address and the connection, or try again later."
    on_disk = "Check that the file, and any that it refers to, is there and whole."
    return guarded(f"read '{path}'", on_a_server if is_remote else on_disk)


def writing(path: str) -> AbstractContextManager[None]:
    return guarded(
        f"write '{path}'", "Check that the folder is writable, the disk has room and the file is not in use."
    )


class Message(NamedTuple):
    is_failure: bool  # Or else a warning.
    code: int
    text: str


@contextmanager
def messages_to(receive: Callable[[Message], None]) -> Iterator[None]:
    """Within this, `receive` is given what GDAL reports on this thread, and would otherwise print."""

    def handle(level: int, code: int, text: str) -> None:
        if level >= gdal.CE_Warning:
            receive(Message(level > gdal.CE_Warning, code, text))

    gdal.PushErrorHandler(handle)
    try:
        yield
    finally:
        gdal.PopErrorHandler()


@contextmanager
def collected_messages() -> Iterator[list[Message]]:
    """The list is filled with GDAL's messages as they come."""
    messages: list[Message] = []
    with messages_to(messages.append):
        yield messages


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """The list is filled with GDAL's warnings at the end, and a failure is raised then."""
    warnings: list[str] = []
    with collected_messages() as messages:
        yield warnings
    warnings += warnings_among(messages)


def warnings_among(messages: Sequence[Message]) -> list[str]:
    """Raises if there are failures. Of those, the first gives the cause and a later one often names the file."""
    failures = list(dict.fromkeys(message.text.strip().rstrip(".") for message in messages if message.is_failure))
    if failures:
        raise RuntimeError("; ".join(failures[:_MOST_FAILURES]))
    return [message.text for message in messages]


def close(dataset: gdal.Dataset) -> None:
    """Flush and close, and raise if that fails. GDAL 3.10 frees a dataset twice if its own `Close` raises."""
    with without_exceptions(gdal), collected_warnings():
        dataset.Close()


@contextmanager
def closed(dataset: gdal.Dataset) -> Iterator[gdal.Dataset]:
    try:
        yield dataset
    finally:
        close(dataset)


@contextmanager
def gdal_progress(advance: Advance) -> Iterator[Callable[..., bool]]:
    """A callback for GDAL. What `advance` or Ctrl-C raises stops GDAL, and is raised again once it has returned."""
    stops: list[BaseException] = []

    def callback(fraction: float, *_: object) -> bool:
        try:
            advance(fraction)
        except BaseException as stop:
            stops.append(stop)
        return not stops

    try:
        with held_interrupts(stops):
            yield callback
    finally:
        if stops:
            raise stops[0]
