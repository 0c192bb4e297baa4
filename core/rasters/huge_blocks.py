"""Blocks that are larger than any tile, such as the one strip in which some programs store a GeoTIFF.

Each is decoded once, when it is first read, into a temporary file from which all tiles take their part. One
`gdal.Translate` into a tiled file takes up to 1.4 times as long and 1.5 to 2.5 times the memory. It takes ten times as
long for a block that is four times the size of GDAL's cache, which is the host's to set. It would also decode the
blocks that a run does not need.
"""

from __future__ import annotations

import math
import shutil
import tempfile
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakSet

import numpy as np
from osgeo import gdal

from ..errors import Cancelled
from ..gdal_utils import closed, flush_bands, translating_errors
from ..geo.grid import Window
from ..paths_and_urls import Address
from ..remote import is_remote
from ..spill import SpillFile
from .vrt import Part, Rectangle, parts_of

HUGE_CELLS = 2**22  # A block is huge if it has more.
STEP_CELLS = 2**20  # Of a sequential block, so many are in memory at once.
MAX_FILE_BYTES = 2**34
_MOST_FILES = 8  # In the whole process.
_PATIENCE_SECONDS = 0.25  # GDAL cannot be stopped within a block, so a run that is over waits no longer for it.
_SEQUENTIAL_DRIVERS = ("PNG", "JPEG")
_ROUNDING = 1e-3  # In cells. GDAL, too, takes a rectangle that is this near to whole cells for those.

# Reads a window of the arrays that are decoded together, such as the bands that share their blocks.
Decode = Callable[[gdal.Dataset, Window], Sequence[np.ndarray]]

_OPENING_LOCK = threading.RLock()  # So that each part of a VRT is opened once, however many threads ask.
_UNPACKING_LOCK = threading.Lock()
_stores: WeakSet[_Store] = WeakSet()


class HugeBlock(NamedTuple):
    window: Window
    is_sequential: bool  # GDAL decodes it row by row, and begins again at the top for any earlier row.


class _LargePart(NamedTuple):
    """A part of a VRT that has enough cells to hold a huge block, and is shown at its own size."""

    address: Address
    taken: Window
    shown: Window


class HugeBlocks:
    """Where a dataset has huge blocks, itself or through VRTs. Picklable."""

    def __init__(self, dataset: gdal.Dataset, address: Address, parts: Sequence[Part]) -> None:
        self._extent = Window(0, 0, dataset.RasterYSize, dataset.RasterXSize)
        self._first = _first_block(dataset, address)
        self._parts = list(dict.fromkeys(_large_parts(parts, self._extent)))
        self._shown = np.array([part.shown for part in self._parts], float).reshape(-1, 4).T
        self._behind: dict[Address, HugeBlocks] = {}  # A mosaic has many parts, so each is opened only when it is read.

    @property
    def are_its_own(self) -> bool:
        return self._first is not None

    def within(self, window: Window) -> list[HugeBlock]:
        """Those that reach into the window. The blocks of a VRT's parts may overlap each other."""
        if self._first:
            return list(self._own_within(window, self._first))
        if not self._parts:
            return []
        top, left, height, width = self._shown
        meets_across = (left < window.right) & (left + width > window.left)
        meets_down = (top < window.bottom) & (top + height > window.top)
        parts = [self._parts[index] for index in np.flatnonzero(meets_across & meets_down)]
        return [block for part in parts for block in self._shown_within(window, part)]

    def _own_within(self, window: Window, first: HugeBlock) -> Iterator[HugeBlock]:
        wanted = window.overlap(self._extent)
        if wanted is None:
            return
        for uncut in wanted.snapped(first.window.shape).blocks(first.window.shape):
            if inside := uncut.overlap(self._extent):
                yield first._replace(window=inside)

    def _shown_within(self, window: Window, part: _LargePart) -> Iterator[HugeBlock]:
        with _OPENING_LOCK:
            if part.address not in self._behind:
                with part.address.reading(), part.address.open(gdal.OF_RASTER) as dataset:
                    self._behind[part.address] = HugeBlocks(dataset, part.address, parts_of(dataset))
        down, across = part.shown.top - part.taken.top, part.shown.left - part.taken.left
        for block in self._behind[part.address].within(window.moved(-down, -across)):
            visible = block.window.moved(down, across).overlap(part.shown)
            inside = visible.overlap(self._extent) if visible else None
            if inside and inside.overlap(window):
                yield block._replace(window=inside)


def _first_block(dataset: gdal.Dataset, address: Address) -> HugeBlock | None:
    """None if the dataset's own blocks are not huge."""
    whole = Window(0, 0, dataset.RasterYSize, dataset.RasterXSize)
    driver = dataset.GetDriver().ShortName
    if math.prod(whole.shape) <= HUGE_CELLS or driver == "VRT" or not dataset.RasterCount:
        return None
    band = dataset.GetRasterBand(1)
    width, height = band.GetBlockSize()
    may_be_split = driver == "GTiff" and height == 1 and band.DataType in (gdal.GDT_Byte, gdal.GDT_Int8)
    if driver in _SEQUENTIAL_DRIVERS or (may_be_split and _is_one_strip(address)):
        return HugeBlock(whole, is_sequential=True)
    cells = min(height, whole.height) * min(width, whole.width)
    return HugeBlock(Window(0, 0, height, width), is_sequential=False) if cells > HUGE_CELLS else None


def _is_one_strip(address: Address) -> bool:
    """GDAL presents the one strip of an 8-bit GeoTIFF as blocks of one row, unless it is told not to."""
    with gdal.config_option("GDAL_ENABLE_TIFF_SPLIT", "NO"), address.open(gdal.OF_RASTER) as dataset:
        _, height = dataset.GetRasterBand(1).GetBlockSize()
    return bool(height > 1)


def _large_parts(parts: Sequence[Part], extent: Window) -> Iterator[_LargePart]:
    for part in parts:
        taken = _whole_cells(part.taken) if part.taken else extent
        shown = _whole_cells(part.shown) if part.shown else extent
        # What GDAL makes of a part that it resamples or warps can depend on the window that is read.
        if taken is None or shown is None or taken.shape != shown.shape or not part.kind.endswith("Source"):
            continue
        if math.prod(taken.shape) > HUGE_CELLS and not is_remote(part.address.path):
            yield _LargePart(part.address, taken, shown)


def _whole_cells(rectangle: Rectangle) -> Window | None:
    """None if the rectangle cuts cells."""
    if any(abs(number - round(number)) > _ROUNDING for number in rectangle):
        return None
    return Window(round(rectangle.top), round(rectangle.left), round(rectangle.height), round(rectangle.width))


def split_by_blocks(window: Window, blocks: Sequence[HugeBlock]) -> Iterator[tuple[Window, HugeBlock | None]]:
    """The window, cut into pieces that each lie in one of the blocks, or in none."""
    remaining = [window]
    for block in blocks:
        outside = []
        for piece in remaining:
            inside = piece.overlap(block.window)
            if inside:
                yield inside, block
            outside += _around(inside, piece) if inside else [piece]
        remaining = outside
    for piece in remaining:
        yield piece, None


def _around(hole: Window, window: Window) -> list[Window]:
    above = window._replace(height=hole.top - window.top)
    below = window._replace(top=hole.bottom, height=window.bottom - hole.bottom)
    before = hole._replace(left=window.left, width=hole.left - window.left)
    after = hole._replace(left=hole.right, width=window.right - hole.right)
    return [piece for piece in (above, below, before, after) if piece.height and piece.width]


class Unpacker:
    """Serves any number of threads from one, so that only one of a raster's blocks is ever in memory. Picklable."""

    def __init__(self, address: Address, kind: int = gdal.OF_RASTER) -> None:
        """`kind` is as in `Address.open`."""
        self._address, self._kind = address, kind
        self._use = _Use()

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_use": _Use()}

    def copy(
        self, block: HugeBlock, key: Hashable, decode: Decode, window: Window, targets: dict[int, np.ndarray]
    ) -> None:
        """Fill the targets with a window that lies in the block. They are given by their index in what `decode` gives.

        `key` tells those arrays from the block's others, such as its mask.
        """
        with _UNPACKING_LOCK:
            use = self._use
            store = use.store = use.store or _least_used_store()

        def copy_on_the_stores_thread() -> None:
            with self._using_the_file():
                if (use, block, key) not in store.unpacked:
                    store.unpacked[use, block, key] = self._unpack(use, store, block, decode)
                for index, target in targets.items():
                    cells = store.file.mapped_cells(*store.unpacked[use, block, key][index], block.window.shape)
                    target[:] = cells[window.slices_in(block.window)]

        copying = store.thread.submit(copy_on_the_stores_thread)
        while wait([copying], _PATIENCE_SECONDS).not_done:
            use.raise_if_stopped()
        copying.result()

    def stop(self) -> None:
        """Until `close`, unpacking raises `Cancelled` at its next step."""
        self._use.is_stopped = True

    def close(self) -> None:
        with _UNPACKING_LOCK:
            store, self._use = self._use.store, _Use()
            if store is None:
                return
            store.users -= 1
            if not store.users:
                _stores.discard(store)
                store.close()

    def _unpack(self, use: _Use, store: _Store, block: HugeBlock, decode: Decode) -> list[_Unpacked]:
        places: list[_Unpacked] = []
        # A handle of its own, since GDAL holds on to the compressed block until the file is closed.
        with self._address.reading(), closed(self._address.open(self._kind)) as dataset:
            for step in _steps(block):
                use.raise_if_stopped()
                arrays = decode(dataset, step)
                use.raise_if_stopped()
                flush_bands(dataset)
                cells_before = (step.top - block.window.top) * step.width
                with self._using_the_file():
                    places = places or store.make_room(block, [array.dtype for array in arrays])
                    for place, array in zip(places, arrays):
                        store.file.write_cells(place.offset + cells_before * array.itemsize, array)
        return places

    def _using_the_file(self) -> AbstractContextManager[None]:
        return translating_errors(
            f"unpack the huge blocks of '{self._address}' in the temporary folder",
            "Make room there, or save the raster as a tiled GeoTIFF.",
        )


def _steps(block: HugeBlock) -> Iterator[Window]:
    """A block that is not sequential must be read at once: GDAL's cache may not keep it until the next read."""
    window = block.window
    rows = max(STEP_CELLS // window.width, 1) if block.is_sequential else window.height
    for top in range(window.top, window.bottom, rows):
        yield window._replace(top=top, height=min(rows, window.bottom - top))


@dataclass(eq=False)
class _Use:
    """Of a store by one raster, until that is closed."""

    store: _Store | None = None  # Until it is needed.
    is_stopped: bool = False

    def raise_if_stopped(self) -> None:
        if self.is_stopped:
            raise Cancelled


class _Unpacked(NamedTuple):
    """Where one array of a block lies in the file, row after row."""

    offset: int
    dtype: np.dtype


class _Store:
    """A temporary file, and the one thread that uses it. Rasters share a few of them, however many they are."""

    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1, thread_name_prefix="terraburn")
        self.users = 0
        self.file = SpillFile(None, most_bytes_in_memory=0)
        self.unpacked: dict[tuple[_Use, HugeBlock, Hashable], list[_Unpacked]] = {}
        self._size = 0

    def make_room(self, block: HugeBlock, dtypes: Sequence[np.dtype]) -> list[_Unpacked]:
        """A file that is too long, or longer than the room left on its disk, is written over from its start."""
        if self._size > min(MAX_FILE_BYTES, shutil.disk_usage(tempfile.gettempdir()).free):
            self.unpacked.clear()
            self._size = 0
        places = []
        for dtype in dtypes:
            places.append(_Unpacked(self._size, dtype))
            self._size += math.prod(block.window.shape) * dtype.itemsize
        return places

    def close(self) -> None:
        """If a block is still being decoded, the thread drops it and the file afterwards."""
        closing = self.thread.submit(self.file.close)
        is_idle = not wait([closing], _PATIENCE_SECONDS).not_done
        self.thread.shutdown(wait=is_idle)


def _least_used_store() -> _Store:
    """With one more user."""
    store = _Store() if len(_stores) < _MOST_FILES else min(_stores, key=lambda one: one.users)
    _stores.add(store)
    store.users += 1
    return store
