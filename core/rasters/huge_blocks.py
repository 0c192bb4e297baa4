"""Blocks that are larger than any tile, such as the one strip in which some programs store a GeoTIFF."""

from __future__ import annotations

import math
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from typing import IO, TYPE_CHECKING, NamedTuple, Protocol
from weakref import WeakSet

import numpy as np
from osgeo import gdal

from ..address import Address, is_remote
from ..errors import Cancelled
from ..gdal_utils import closed, guarded
from ..geo.grid import Window
from .band import Band, Cells, buffer_type, either
from .gdal_band import read_stored, read_uncached, release_rows
from .vrt import Part, Rectangle, parts_of

if TYPE_CHECKING:
    from .gdal_band import GdalBand
    from .source import Block


## Finding the blocks that are larger than any tile, such as the one strip in which some programs store a GeoTIFF.


HUGE_CELLS = 2**22  # A block is huge if it has more.
_SEQUENTIAL_DRIVERS = ("PNG", "JPEG")
_ROUNDING = 1e-3  # In cells. GDAL, too, takes a rectangle that is this near to whole cells for those.
_LOCK = threading.RLock()  # So that each part of a VRT is opened once, however many threads ask.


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
        with _LOCK:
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


## Huge blocks are decoded once, into a temporary file, from which all tiles take their part.


MAX_FILE_BYTES = 2**34
MOST_FILES = 8  # In the whole process.
STEP_CELLS = 2**20  # Of a sequential block, so many are in memory at once.
PATIENCE_SECONDS = 0.25  # GDAL cannot be stopped within a block, so a run that is over waits no longer for it.

_stores: WeakSet[_Store] = WeakSet()
_UNPACKING_LOCK = threading.Lock()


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
        with _UNPACKING_LOCK:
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
        with _UNPACKING_LOCK:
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


## Reading a window that reaches into huge blocks: from the unpacker where they lie, and from GDAL elsewhere.


@dataclass(frozen=True)
class _StoredPlanes:
    """The cells of the bands that share their blocks."""

    first_place: int  # Tells these planes from the others that the unpacker keeps.
    bands: Sequence[Band] = field(compare=False)
    block: Block

    @property
    def dtypes(self) -> list[np.dtype]:
        return [buffer_type(band.dtype) for band in self.bands]

    def read(self, dataset: gdal.Dataset, window: Window) -> list[np.ndarray]:
        if len(self.bands) == 1:
            return [read_uncached(dataset, self.bands[0], window)]
        return read_stored(dataset, self.bands, window, self.block)


@dataclass(frozen=True)
class _MaskPlane:
    """The cells that a band's mask or alpha band hides."""

    place: int  # Tells this plane from the others that the unpacker keeps.
    band: GdalBand = field(compare=False)
    dtypes = (np.dtype(bool),)

    def read(self, dataset: gdal.Dataset, window: Window) -> list[np.ndarray]:
        masked = self.band.read_masked(dataset, window)
        dataset.GetRasterBand(self.band.band.number).GetMaskBand().FlushCache()
        return [np.zeros(window.shape, bool) if masked is None else masked]


@dataclass
class HugeRead:
    """One read of a window."""

    window: Window
    huge_blocks: Sequence[HugeBlock]
    unpacker: Unpacker
    handle: Callable[[], AbstractContextManager[gdal.Dataset]]

    def cells(self, bands: Sequence[GdalBand], places: Sequence[int], block: Block) -> list[Cells]:
        """As `RasterSource.read`, for a source that has opened these bands."""
        stored = {place: np.empty(self.window.shape, buffer_type(bands[place].band.dtype)) for place in places}
        for first in sorted({place - place % block.bands for place in places}):
            sharing = [one.band for one in bands[first : first + block.bands]]
            targets = {place - first: stored[place] for place in places if first <= place < first + block.bands}
            self._fill(_StoredPlanes(first, sharing, block), targets)
        return [bands[place].band.cells(stored[place], self._masked(place, bands[place])) for place in places]

    def _masked(self, place: int, band: GdalBand) -> np.ndarray | None:
        if not band.band.is_masked:
            return None
        masked = np.empty(self.window.shape, bool)
        self._fill(_MaskPlane(place, band), {0: masked})
        return either([masked])

    def _fill(self, planes: Planes, targets: dict[int, np.ndarray]) -> None:
        for piece, block in _pieces(self.window, self.huge_blocks):
            parts = {index: target[piece.slices_in(self.window)] for index, target in targets.items()}
            if block:
                self.unpacker.copy(block, planes, piece, parts)
                continue
            with self.handle() as dataset:
                arrays = planes.read(dataset, piece)
                dataset.FlushCache()
            for index, part in parts.items():
                part[:] = arrays[index]


def _pieces(window: Window, blocks: Sequence[HugeBlock]) -> Iterator[tuple[Window, HugeBlock | None]]:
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
