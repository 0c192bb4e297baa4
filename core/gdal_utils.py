"""Calling GDAL inside a host such as QGIS: errors, warnings, progress, Ctrl-C, threads and virtual files.

GDAL's error mode, options and block cache belong to the host. So they are only ever set for one thread and for a while,
and whoever reads cells flushes them from the cache.
"""

from __future__ import annotations

import errno
import io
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

ONE_THREAD = {"GDAL_NUM_THREADS": "1", "VRT_NUM_THREADS": "1"}  # Configuration options.

_IMPORTING_PROCESS = os.getpid()
_LONGEST_QUOTE = 500
_MOST_FAILURES = 4
_UNSUPPORTED = re.compile(r"(?i)unsupported (codec|format for)|missing codec|(compressor|filter) \S+ not handled")


@contextmanager
def translating_errors(action: str, cure: str = "") -> Iterator[None]:
    """Within this GDAL raises, and a failure becomes the `TerraburnError` 'Cannot <action>: <cause>. <cure>'."""
    # GDAL would turn to its pool of threads by itself, as it does to read a mosaic.
    threads = gdal.config_options(ONE_THREAD) if _is_forked() else nullcontext()
    try:
        with _exceptions(True, (gdal, ogr, osr)), threads:
            yield
    except (RuntimeError, OSError, sqlite3.Error, UnicodeError) as error:
        cause = _cause(error)
        if os.strerror(errno.EMFILE) in cause:  # Then there is nothing wrong with the file, or with the disk.
            cure = "Close some layers or files, lower THREADS, or raise the limit on open files, as with ulimit -n."
        elif action.startswith("read") and _UNSUPPORTED.search(cause):
            cure = "This release of GDAL lacks what the file needs. Use a newer one, or convert the file."
        origin = None if secrets_in(str(error)) else error  # A traceback would show it.
        raise TerraburnError(f"Cannot {action}: {cause.rstrip('.')}. {cure}".strip()) from origin


def reading(path: str, is_remote: bool = False) -> AbstractContextManager[None]:
    on_a_server = "Check the address and the connection, or try again later."
    on_disk = "Check that the file, and any that it refers to, is there and whole."
    return translating_errors(f"read '{path}'", on_a_server if is_remote else on_disk)


def writing(path: str) -> AbstractContextManager[None]:
    return translating_errors(
        f"write '{path}'", "Check that the folder is writable, the disk has room and the file is not in use."
    )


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


def flush_bands(dataset: gdal.Dataset) -> None:
    """Empty the cache band by band. A dataset that is flushed whole forgets how far it has decoded a split strip."""
    for number in range(1, dataset.RasterCount + 1):
        dataset.GetRasterBand(number).FlushCache()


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
        with _held_interrupts(stops):
            yield callback
    finally:
        if stops:
            raise stops[0]


@contextmanager
def _held_interrupts(held: list[BaseException]) -> Iterator[None]:
    """Within this, what the host's handler of Ctrl-C raises is added to `held` instead.

    Python raises `KeyboardInterrupt` in whatever code the main thread runs next. During a long call into GDAL that is
    the first line of a callback, before any `try` in it, and GDAL drops what a callback raises.
    """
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


def with_threads(options: Mapping[str, str], threads: int) -> dict[str, str]:
    """Creation options that compress on so many threads, unless they name a number themselves."""
    if _is_forked():
        return {**options, "NUM_THREADS": "1"}
    return {"NUM_THREADS": str(threads), **options}


def _is_forked() -> bool:
    """A fork copies GDAL's pool but none of its threads, so GDAL would wait for ever for work that it gave them."""
    return os.getpid() != _IMPORTING_PROCESS


class VirtualFile(io.RawIOBase):
    """A file that is read through GDAL, and so may be in memory, in an archive or on a server. It is not buffered.

    GDAL has such a class itself only in its latest releases.
    """

    _handle: Any = None

    def __init__(self, path: str) -> None:
        self._handle = gdal.VSIFOpenL(path, "rb")
        if self._handle is None:
            raise OSError("it cannot be opened as a file")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = gdal.VSIFReadL(1, len(buffer), self._handle) or b""
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        gdal.VSIFSeekL(self._handle, offset, whence)
        return int(gdal.VSIFTellL(self._handle))

    def close(self) -> None:
        if self._handle is not None and not self.closed:
            gdal.VSIFCloseL(self._handle)
        super().close()


def quoted(name: str) -> str:
    """A user's name for a table or a field, as it stands in SQL."""
    return '"' + name.replace('"', '""') + '"'


def dbf_encoding(layer: ogr.Layer) -> str:
    """As the .cpg file or the header of a .dbf states it. Empty if neither does."""
    stated = layer.GetMetadata("SHAPEFILE")
    return str(stated.get("ENCODING_FROM_CPG") or stated.get("ENCODING_FROM_LDID", ""))
