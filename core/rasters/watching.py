"""Watching over the input rasters while a job reads them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..errors import Cancelled
from .source import RasterSource


@contextmanager
def watching(sources: Sequence[RasterSource]) -> Iterator[None]:
    """Fail if a source has changed by the end of the block, since a result could then mix old cells with new ones.

    Enter this inside the runner. A runner waits for its tasks, so their long reads must be stopped before it is left.
    """
    try:
        yield
    except BaseException as error:
        for source in sources:
            source.stop_reading()
        # A changed input can cause any error at all, and is then the cause to report.
        if isinstance(error, Exception) and not isinstance(error, Cancelled):
            _refuse_changed(sources)
        raise
    _refuse_changed(sources)


def _refuse_changed(sources: Sequence[RasterSource]) -> None:
    for source in sources:
        source.check_unchanged()
