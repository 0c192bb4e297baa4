"""Finding the blocks that are larger than any tile, such as the one strip in which some programs store a GeoTIFF."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from osgeo import gdal

from ..address import Address, is_remote
from ..earth.grid import Window
from .vrt import Part, Rectangle, parts_of

HUGE_CELLS = 2**22  # A block is huge if it has more.
_SEQUENTIAL_DRIVERS = ("PNG", "JPEG")
_MOST_MAGNIFICATION = 2  # In cells. A block that a VRT enlarges further would take much more memory than its own.
_LOCK = threading.RLock()  # So that each part of a VRT is opened once, however many threads ask.


class HugeBlock(NamedTuple):
    window: Window
    is_sequential: bool  # GDAL decodes it row by row, and begins again at the top for any earlier row.


class _LargePart(NamedTuple):
    """A part of a VRT that has enough cells to hold a huge block."""

    address: Address
    taken: Rectangle
    shown: Rectangle


class HugeBlocks:
    """Where a dataset has huge blocks, itself or through VRTs. This decides the speed, never a value. Picklable."""

    def __init__(self, dataset: gdal.Dataset, address: Address, parts: Sequence[Part]) -> None:
        self._extent = Window(0, 0, dataset.RasterYSize, dataset.RasterXSize)
        self._first = _first_block(dataset, address)
        self._parts = list(dict.fromkeys(_large_parts(parts, self._extent)))
        self._shown = np.array([part.shown for part in self._parts]).reshape(-1, 4).T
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
        left, top, width, height = self._shown
        meets_across = (left < window.right) & (left + width > window.left)
        meets_down = (top < window.bottom) & (top + height > window.top)
        parts = [self._parts[index] for index in np.flatnonzero(meets_across & meets_down)]
        return [block for part in parts for block in self._shown_within(window, part)]

    def _own_within(self, window: Window, first: HugeBlock) -> Iterator[HugeBlock]:
        height, width = first.window.shape
        for top in range(window.top - window.top % height, min(window.bottom, self._extent.bottom), height):
            for left in range(window.left - window.left % width, min(window.right, self._extent.right), width):
                if inside := Window(top, left, height, width).overlap(self._extent):
                    yield first._replace(window=inside)

    def _shown_within(self, window: Window, part: _LargePart) -> Iterator[HugeBlock]:
        with _LOCK:
            if part.address not in self._behind:
                with part.address.reading(), part.address.open(gdal.OF_RASTER) as dataset:
                    self._behind[part.address] = HugeBlocks(dataset, part.address, parts_of(dataset))
        behind = self._behind[part.address]
        wanted = _carried(window, part.shown, part.taken, behind._extent)
        for block in behind.within(wanted) if wanted else []:
            if shown := _carried(block.window, part.taken, part.shown, self._extent):
                yield block._replace(window=shown)


def _first_block(dataset: gdal.Dataset, address: Address) -> HugeBlock | None:
    """None if the dataset's own blocks are not huge."""
    whole = Window(0, 0, dataset.RasterYSize, dataset.RasterXSize)
    driver = dataset.GetDriver().ShortName
    if math.prod(whole.shape) <= HUGE_CELLS or driver == "VRT" or not dataset.RasterCount:
        return None
    band = dataset.GetRasterBand(1)
    width, height = band.GetBlockSize()
    may_be_split = driver == "GTiff" and height == 1 and gdal.GetDataTypeSizeBytes(band.DataType) == 1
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
    whole = Rectangle(*extent.gdal)
    for part in parts:
        taken, shown = part.taken or whole, part.shown or whole
        cells = taken.width * taken.height
        is_large = cells > HUGE_CELLS and shown.width * shown.height <= _MOST_MAGNIFICATION * cells
        is_laid_on_the_grid = part.kind.endswith("Source")  # And so neither warped, nor bare cells.
        if is_large and is_laid_on_the_grid and not is_remote(part.address.path):
            yield _LargePart(part.address, taken, shown)


def _carried(window: Window, old: Rectangle, new: Rectangle, limits: Window) -> Window | None:
    """Where the part of a window that lies in `old` comes to lie in `new`, to the nearest cell."""
    across = np.clip((np.array([window.left, window.right]) - old.left) / old.width, 0, 1)
    down = np.clip((np.array([window.top, window.bottom]) - old.top) / old.height, 0, 1)
    left, right = map(round, new.left + across * new.width)
    top, bottom = map(round, new.top + down * new.height)
    return Window(top, left, bottom - top, right - left).overlap(limits)
