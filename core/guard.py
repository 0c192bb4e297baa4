"""GDAL failures as our own error, without touching the host's global settings."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from osgeo import gdal, ogr, osr

from .errors import TerraburnError
from .feedback import Advance
from .gdal_threads import safe_after_fork
from .redaction import secrets_in


@contextmanager
def guarded(action: str, cure: str = "") -> Iterator[None]:
    """Raise 'Cannot <action>: <cause>. <cure>' for a failure inside. The managers are thread-local."""
    try:
        with gdal.ExceptionMgr(), ogr.ExceptionMgr(), osr.ExceptionMgr(), safe_after_fork():
            yield
    except (RuntimeError, OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", None) or str(error).strip()
        origin = None if secrets_in(str(error)) else error  # A traceback would show it.
        raise TerraburnError(f"Cannot {action}: {cause.rstrip('.')}. {cure}".strip()) from origin


def reading(path: str) -> AbstractContextManager[None]:
    return guarded(f"read '{path}'", "Check that the file, and any that it refers to, is there and whole.")


def writing(path: str) -> AbstractContextManager[None]:
    return guarded(
        f"write '{path}'", "Check that the folder is writable, the disk has room and the file is not in use."
    )


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """GDAL's warnings on this thread, which it would otherwise print. A failure is raised at the end."""
    messages: list[str] = []
    failures: list[str] = []

    def collect(level: int, _code: int, text: str) -> None:
        if level == gdal.CE_Warning:
            messages.append(text)
        elif level > gdal.CE_Warning:
            failures.append(text)

    gdal.PushErrorHandler(collect)
    try:
        yield messages
    finally:
        gdal.PopErrorHandler()
    if failures:
        raise RuntimeError(failures[0])


def close(dataset: gdal.Dataset) -> None:
    """Flush and close, and raise if that fails. GDAL 3.10 frees a dataset twice if its own `Close` raises."""
    with gdal.ExceptionMgr(useExceptions=False), collected_warnings():
        dataset.Close()


@contextmanager
def closed(dataset: gdal.Dataset) -> Iterator[gdal.Dataset]:
    try:
        yield dataset
    finally:
        close(dataset)


@contextmanager
def gdal_progress(advance: Advance) -> Iterator[Callable[..., bool]]:
    """A callback for GDAL. What `advance` raises stops GDAL, and is raised again once it has returned."""
    stops: list[BaseException] = []

    def callback(fraction: float, *_: object) -> bool:
        try:
            advance(fraction)
        except BaseException as stop:
            stops.append(stop)
        return not stops

    try:
        yield callback
    finally:
        if stops:
            raise stops[0]
