"""Calling GDAL inside a host that owns its global settings: errors, threads, Ctrl-C and SQL."""

from __future__ import annotations

import errno
import os
import re
import signal
import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from osgeo import gdal, ogr, osr

from .errors import TerraburnError
from .feedback import Advance
from .redaction import secrets_in

## GDAL's own pool of threads, which a forked process must not use.
##
## A fork copies the pool but none of its threads, so GDAL would wait for ever for the work that it gives them.


ONE_THREAD = {"GDAL_NUM_THREADS": "1", "VRT_NUM_THREADS": "1"}  # Configuration options.

_IMPORTING_PROCESS = os.getpid()


def with_threads(options: Mapping[str, str], threads: int) -> dict[str, str]:
    """Creation options that compress on so many threads, unless they name a number themselves."""
    if _is_forked():
        return {**options, "NUM_THREADS": "1"}
    return {"NUM_THREADS": str(threads), **options}


def safe_after_fork() -> AbstractContextManager[object]:
    """Within this, GDAL does not turn to a lost pool by itself, as it would to read a mosaic."""
    return gdal.config_options(ONE_THREAD) if _is_forked() else nullcontext()


def _is_forked() -> bool:
    return os.getpid() != _IMPORTING_PROCESS


## Ctrl-C during a long call into GDAL.
##
## Python raises `KeyboardInterrupt` in whatever code the main thread runs next. During such a call that is the first line
## of a callback, before any `try` in it, and GDAL drops what a callback raises.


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


## GDAL failures as our own error, without touching the host's global settings.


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


## Users' names in SQL.


def quoted(name: str) -> str:
    """A name as it stands in SQL."""
    return '"' + name.replace('"', '""') + '"'


## Finding things in the tree that `gdal.ParseXMLString` returns.


Node = list[Any]  # GDAL's own form: the node's type, its name or text, and then its children.


def name_of(element: Node) -> str:
    return str(element[1])


def elements_in(node: Node) -> Iterator[Node]:
    """The elements below a node, at any depth, in the order of the document."""
    for element in _children(node, gdal.CXT_Element):
        yield element
        yield from elements_in(element)


def child(node: Node, name: str) -> Node | None:
    """The first element of that name directly below a node."""
    return next((element for element in node[2:] if element[1] == name and element[0] == gdal.CXT_Element), None)


def text_of(node: Node) -> str:
    return "".join(text[1] for text in _children(node, gdal.CXT_Text))


def attribute(element: Node, name: str) -> str:
    """Empty if the element has no such attribute."""
    return "".join(text_of(item) for item in _children(element, gdal.CXT_Attribute) if item[1] == name)


def _children(node: Node, node_type: int) -> list[Node]:
    return [item for item in node[2:] if item[0] == node_type]
