"""Huge blocks are decoded once, into a temporary file, from which all tiles take their part."""

from __future__ import annotations

import math
import shutil
import tempfile
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, suppress
from typing import IO, NamedTuple, Protocol

import numpy as np
from osgeo import gdal

from ..address import Address
from ..earth.grid import Window
from ..errors import Cancelled
from ..guard import closed, guarded
from .gdal_blocks import release_rows
from .huge_blocks import HugeBlock

MAX_FILE_BYTES = 2**34
STEP_CELLS = 2**20  # Of a sequential block, so many are in memory at once.
PATIENCE_SECONDS = 0.25  # GDAL cannot be stopped within a block, so a run that is over waits no longer for it.


class Planes(Protocol):
    """Arrays that are decoded together, such as the bands that share their blocks. Hashable."""

    @property
    def dtypes(self) -> Sequence[np.dtype]: ...

    def read(self, dataset: gdal.Dataset, window: Window) -> Sequence[np.ndarray]: ...


class _Kept(NamedTuple):
    """One plane of a block in the file, row after row."""

    offset: int
    dtype: np.dtype


class Unpacker:
    """Serves any number of threads from one of its own, so that only one block is ever in memory."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="terraburn")  # It starts at its first task.
        self._is_used = False
        self._is_stopped = threading.Event()
        self._file: IO[bytes] | None = None
        self._size = 0
        self._kept: dict[tuple[HugeBlock, Planes], list[_Kept]] = {}

    def copy(self, block: HugeBlock, planes: Planes, window: Window, targets: dict[int, np.ndarray]) -> None:
        """Fill the targets, which are given by the index of their plane, with a window that lies in the block."""
        self._is_used = True
        copying = self._thread.submit(self._copy, block, planes, window, targets)
        while wait([copying], PATIENCE_SECONDS).not_done:
            self._stop_if_asked()
        copying.result()

    def stop(self) -> None:
        """From now on, unpacking raises `Cancelled` at its next step."""
        self._is_stopped.set()

    def close(self) -> None:
        """If a block is still being decoded, the thread drops it and the file afterwards."""
        if not self._is_used:
            return
        closing = self._thread.submit(self._close_file)
        is_idle = not wait([closing], PATIENCE_SECONDS).not_done
        self._thread.shutdown(wait=is_idle)

    def _stop_if_asked(self) -> None:
        if self._is_stopped.is_set():
            raise Cancelled

    def _close_file(self) -> None:
        if self._file:
            with suppress(OSError):  # It may fail to write what nobody will read.
                self._file.close()

    def _copy(self, block: HugeBlock, planes: Planes, window: Window, targets: dict[int, np.ndarray]) -> None:
        with self._using_the_file():
            file = self._file = self._file or tempfile.TemporaryFile(prefix="terraburn-")  # noqa: SIM115
            if (block, planes) not in self._kept:
                self._kept[block, planes] = self._unpack(file, block, planes)
            for index, target in targets.items():
                kept = self._kept[block, planes][index]
                cells = np.memmap(file, kept.dtype, "r", kept.offset, block.window.shape)
                target[:] = cells[window.slices_in(block.window)]

    def _unpack(self, file: IO[bytes], block: HugeBlock, planes: Planes) -> list[_Kept]:
        places = self._make_room(math.prod(block.window.shape), planes.dtypes)
        # A handle of its own, since GDAL holds on to the compressed block until the file is closed.
        with self._address.reading(), closed(self._address.open(gdal.OF_RASTER)) as dataset:
            for step in _steps(block):
                self._stop_if_asked()
                arrays = planes.read(dataset, step)
                self._stop_if_asked()
                release_rows(dataset)
                cells_before = (step.top - block.window.top) * step.width
                with self._using_the_file():
                    for kept, array in zip(places, arrays):
                        file.seek(kept.offset + cells_before * kept.dtype.itemsize)
                        file.write(array.data)
                    file.flush()
        return places

    def _make_room(self, cells: int, dtypes: Sequence[np.dtype]) -> list[_Kept]:
        """A file that is too long, or longer than the room left on its disk, is written over from its start."""
        if self._size > min(MAX_FILE_BYTES, shutil.disk_usage(tempfile.gettempdir()).free):
            self._kept.clear()
            self._size = 0
        places = []
        for dtype in dtypes:
            places.append(_Kept(self._size, dtype))
            self._size += cells * dtype.itemsize
        return places

    def _using_the_file(self) -> AbstractContextManager[None]:
        return guarded(
            f"unpack the huge blocks of '{self._address}' in the temporary folder",
            "Make room there, or save the raster as a tiled GeoTIFF.",
        )


def _steps(block: HugeBlock) -> Iterator[Window]:
    """A block that is not sequential must be read at once: GDAL's cache may not keep it until the next read."""
    window = block.window
    rows = max(STEP_CELLS // window.width, 1) if block.is_sequential else window.height
    for top in range(window.top, window.bottom, rows):
        yield window._replace(top=top, height=min(rows, window.bottom - top))
