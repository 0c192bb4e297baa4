"""The open handles of raster files, of which each thread needs its own and a process may have only so many."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from weakref import WeakSet

from osgeo import gdal

from ..gdal_utils import close
from ..paths_and_urls import Address

_MOST_KEPT_OPEN = 256  # In the whole process.
_OPEN_FILES = "/dev/fd"
_ANY_THREAD = 0  # No thread has this identifier.
_kept: WeakSet[gdal.Dataset] = WeakSet()


class HandlePool:
    """The open datasets of a raster. However many rasters there are, only so many stay open between reads.

    Picklable, without its datasets.
    """

    def __init__(self, address: Address, kind: int = gdal.OF_RASTER, keeps_open: bool = True) -> None:
        """`kind` is as in `Address.open`. Without `keeps_open`, each read opens the file anew."""
        self._address, self._kind, self._keeps_open = address, kind, keeps_open
        # A VRT's handles share open files with others from the same thread, so they must stay there.
        # VRT_SHARED_SOURCE=0 is no cure: GDAL then lends any idle source of that name, even a replaced one.
        self.may_change_threads = False
        self._idle: dict[int, list[gdal.Dataset]] = {}  # By who may use them.

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_idle": {}}

    def for_file(self, address: Address) -> HandlePool:
        other = HandlePool(address, self._kind, self._keeps_open)
        other.may_change_threads = self.may_change_threads
        return other

    @contextmanager
    def one(self) -> Iterator[gdal.Dataset]:
        """A dataset that no other thread is using."""
        idle = self._idle.setdefault(_ANY_THREAD if self.may_change_threads else threading.get_ident(), [])
        with self._address.reading():
            try:
                dataset = idle.pop()
            except IndexError:
                dataset = self._address.open(self._kind)
            try:
                yield dataset
            except BaseException:
                with suppress(RuntimeError):
                    close(dataset)
                raise
            # None makes way for another: a run goes round its rasters, so the oldest is the next to be needed.
            if dataset in _kept or (self._keeps_open and _has_room()):
                _kept.add(dataset)
                idle.append(dataset)
            else:
                close(dataset)

    def close(self) -> None:
        self._idle.clear()


def _has_room() -> bool:
    """Half of the files that the process may open are left to the host, the outputs and the reads under way."""
    if len(_kept) >= _MOST_KEPT_OPEN:
        return False
    if not os.path.isdir(_OPEN_FILES):  # Windows has no such limit.
        return True
    return not 0 < os.sysconf("SC_OPEN_MAX") < 2 * len(os.listdir(_OPEN_FILES))
