"""Huge blocks are decoded once, into a temporary file, from which all tiles take their part."""

from __future__ import annotations

import math
import shutil
import tempfile
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import IO, NamedTuple, Protocol
from weakref import WeakSet

import numpy as np
from osgeo import gdal

from ..address import Address
from ..earth.grid import Window
from ..errors import Cancelled
from ..guard import closed, guarded
from .gdal_blocks import release_rows
from .huge_blocks import HugeBlock

MAX_FILE_BYTES = 2**34
MOST_FILES = 8  # In the whole process.
STEP_CELLS = 2**20  # Of a sequential block, so many are in memory at once.
PATIENCE_SECONDS = 0.25  # GDAL cannot be stopped within a block, so a run that is over waits no longer for it.

_stores: WeakSet[_Store] = WeakSet()
_LOCK = threading.Lock()


class Planes(Protocol):
    """Arrays that are decoded together, such as the bands that share their blocks. Hashable."""

    @property
    def dtypes(self) -> Sequence[np.dtype]: ...

    def read(self, dataset: gdal.Dataset, window: Window) -> Sequence[np.ndarray]: ...


class _Kept(NamedTuple):
    """One plane of a block in the file, row after row."""

    offset: int
    dtype: np.dtype


class _Store:
    """A temporary file, and the one thread that uses it. Rasters share a few of them, however many they are."""

    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1, thread_name_prefix="terraburn")
        self.users = 0
        self.file: IO[bytes] | None = None
        self.kept: dict[tuple[object, HugeBlock, Planes], list[_Kept]] = {}  # The first of a key is its user's.
        self._size = 0

    def make_room(self, cells: int, dtypes: Sequence[np.dtype]) -> list[_Kept]:
        """A file that is too long, or longer than the room left on its disk, is written over from its start."""
        if self._size > min(MAX_FILE_BYTES, shutil.disk_usage(tempfile.gettempdir()).free):
            self.kept.clear()
            self._size = 0
        places = []
        for dtype in dtypes:
            places.append(_Kept(self._size, dtype))
            self._size += cells * dtype.itemsize
        return places

    def close(self) -> None:
        """If a block is still being decoded, the thread drops it and the file afterwards."""
        closing = self.thread.submit(self._close_file)
        is_idle = not wait([closing], PATIENCE_SECONDS).not_done
        self.thread.shutdown(wait=is_idle)

    def _close_file(self) -> None:
        if self.file:
            with suppress(OSError):  # It may fail to write what nobody will read.
                self.file.close()


@dataclass(eq=False)
class _Use:
    """Of a store by one raster, until that is closed."""

    store: _Store | None = None  # Until it is needed.
    is_stopped: bool = False


class Unpacker:
    """Serves any number of threads from one, so that only one of a raster's blocks is ever in memory. Picklable."""

    def __init__(self, address: Address, kind: int = gdal.OF_RASTER) -> None:
        """`kind` is as in `Address.open`."""
        self._address, self._kind = address, kind
        self._use = _Use()

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_use": _Use()}

    def copy(self, block: HugeBlock, planes: Planes, window: Window, targets: dict[int, np.ndarray]) -> None:
        """Fill the targets, which are given by the index of their plane, with a window that lies in the block."""
        with _LOCK:
            use = self._use
            store = use.store = use.store or _least_used_store()
        copying = store.thread.submit(self._copy, use, store, block, planes, window, targets)
        while wait([copying], PATIENCE_SECONDS).not_done:
            _stop_if_asked(use)
        copying.result()

    def stop(self) -> None:
        """Until `close`, unpacking raises `Cancelled` at its next step."""
        self._use.is_stopped = True

    def close(self) -> None:
        with _LOCK:
            store, self._use = self._use.store, _Use()
            if store is None:
                return
            store.users -= 1
            if not store.users:
                _stores.discard(store)
                store.close()

    def _copy(
        self, use: _Use, store: _Store, block: HugeBlock, planes: Planes, window: Window, targets: dict[int, np.ndarray]
    ) -> None:
        key = use, block, planes
        with self._using_the_file():
            file = store.file = store.file or tempfile.TemporaryFile(prefix="terraburn-")  # noqa: SIM115
            if key not in store.kept:
                places = store.make_room(math.prod(block.window.shape), planes.dtypes)
                self._unpack(use, file, block, planes, places)
                store.kept[key] = places
            for index, target in targets.items():
                kept = store.kept[key][index]
                cells = np.memmap(file, kept.dtype, "r", kept.offset, block.window.shape)
                target[:] = cells[window.slices_in(block.window)]

    def _unpack(self, use: _Use, file: IO[bytes], block: HugeBlock, planes: Planes, places: list[_Kept]) -> None:
        # A handle of its own, since GDAL holds on to the compressed block until the file is closed.
        with self._address.reading(), closed(self._address.open(self._kind)) as dataset:
            for step in _steps(block):
                _stop_if_asked(use)
                arrays = planes.read(dataset, step)
                _stop_if_asked(use)
                release_rows(dataset)
                cells_before = (step.top - block.window.top) * step.width
                with self._using_the_file():
                    for kept, array in zip(places, arrays):
                        file.seek(kept.offset + cells_before * kept.dtype.itemsize)
                        file.write(array.data)
                    file.flush()

    def _using_the_file(self) -> AbstractContextManager[None]:
        return guarded(
            f"unpack the huge blocks of '{self._address}' in the temporary folder",
            "Make room there, or save the raster as a tiled GeoTIFF.",
        )


def _least_used_store() -> _Store:
    """With one more user."""
    store = _Store() if len(_stores) < MOST_FILES else min(_stores, key=lambda one: one.users)
    _stores.add(store)
    store.users += 1
    return store


def _stop_if_asked(use: _Use) -> None:
    if use.is_stopped:
        raise Cancelled


def _steps(block: HugeBlock) -> Iterator[Window]:
    """A block that is not sequential must be read at once: GDAL's cache may not keep it until the next read."""
    window = block.window
    rows = max(STEP_CELLS // window.width, 1) if block.is_sequential else window.height
    for top in range(window.top, window.bottom, rows):
        yield window._replace(top=top, height=min(rows, window.bottom - top))
