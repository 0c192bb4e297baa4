"""A raster that is on a server, or refers to files there, and the blocks that a run has downloaded of such rasters."""

from __future__ import annotations

import math
import shutil
import tempfile
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from ..gdal_utils import writing
from ..geo.grid import Window
from ..parallel import in_parallel
from ..remote import is_remote
from ..spill import SpillFile
from ..waiting import side_by_side, wait_for, waited_for
from .band import Cells, buffer_type
from .nodata import either
from .source import Category, RasterSource, RasterView, layer_of

SHARE_OF_FREE_DISK = 0.25
MOST_BLOCKS = 2**19  # That are kept. To know where one is takes some 300 bytes of memory.
_MOST_BYTES_IN_MEMORY = 2**25
_LEAST_BLOCK_CELLS = 2**10  # Smaller blocks are not worth an entry each.
_MOST_SURPLUS_CELLS = 2**23  # That are decoded beyond a window, to complete its blocks.

_Key = tuple[RasterSource, int, Window]  # A raster, the place of a band, and a block.
_this_thread = threading.local()


def is_on_a_server(raster: RasterSource) -> bool:
    """Also if only some of its files are."""
    return any(map(is_remote, raster.files))


class RemoteRaster(RasterView):
    """Whatever may ask the server is `waited_for`."""

    def read(self, window: Window, places: Sequence[int]) -> list[Cells]:
        layers = [list(sharing) for _, sharing in groupby(places, partial(layer_of, self._source))]
        downloads: Downloads | None = getattr(_this_thread, "downloads", None)
        read = partial(downloads.read if downloads else _download, self._source, window)
        return [cells for some in in_parallel(read, layers) for cells in some]

    def is_empty(self, window: Window) -> bool:
        return waited_for(partial(self._source.is_empty, window))

    def categories(self, place: int = 0) -> list[Category]:
        return waited_for(partial(self._source.categories, place))


class Downloads:
    """The blocks that a run will need again, as cells in a temporary file, so that each is fetched once.

    GDAL's own cache of downloads is the host's to size, and holds 16 MB. Any thread may use this. It must be closed.
    """

    def __init__(self, folder: Path | None, keeps_all: bool) -> None:
        """`keeps_all` is for a job of several passes. Any other needs again only blocks that reach beyond a tile."""
        self._folder_name, self._keeps_all = str(folder or tempfile.gettempdir()), keeps_all
        self._file = SpillFile(folder, _MOST_BYTES_IN_MEMORY)
        with writing(self._folder_name):
            self._room = shutil.disk_usage(self._folder_name).free * SHARE_OF_FREE_DISK
        self._offsets: dict[_Key, int] = {}
        self._under_way: dict[_Key, Future[None]] = {}
        self._lock = threading.Lock()

    def use_on_this_thread(self) -> None:
        _this_thread.downloads = self

    def read(self, raster: RasterSource, window: Window, places: Sequence[int]) -> list[Cells]:
        """As `RasterSource.read`, for bands that share their blocks."""
        whole = window.snapped(raster.block.shape).overlap(raster.grid.window) or window
        surplus = math.prod(whole.shape) - math.prod(window.shape)
        is_unsuited = math.prod(raster.block.shape) < _LEAST_BLOCK_CELLS or surplus * len(places) > _MOST_SURPLUS_CELLS
        if is_unsuited or not (surplus or self._keeps_all):
            return _download(raster, window, places)
        read = _Read(raster, window, places)
        blocks = [uncut.overlap(whole) or uncut for uncut in whole.blocks(raster.block.shape)]
        while blocks:
            blocks = self._fill(read, blocks)
        return read.cells()

    def close(self) -> None:
        self._file.close()

    def _fill(self, read: _Read, blocks: Sequence[Window]) -> list[Window]:
        """Returns the blocks that other threads were fetching. They are kept by then, unless that has failed."""
        fetched: Future[None] = Future()
        with self._lock:
            kept = {block for block in blocks if all(key in self._offsets for key in read.keys(block))}
            coming = {block: one for block in blocks if (one := self._under_way.get(read.keys(block)[0]))}
            lacking = [block for block in blocks if block not in kept and block not in coming]
            wanted = {key for block in lacking if self._will_keep(block, read.window) for key in read.keys(block)}
            self._under_way.update(dict.fromkeys(wanted, fetched))
        try:
            self._fetch(read, lacking, wanted)
        finally:
            with self._lock:
                for key in wanted:
                    self._under_way.pop(key, None)
            fetched.set_result(None)
        with writing(self._folder_name):
            for block in kept:
                read.put(block, [self._file.read(self._offsets[key]) for key in read.keys(block)])
        for future in set(coming.values()):
            wait_for(future)
        return [block for block in coming if block not in kept]

    def _will_keep(self, block: Window, window: Window) -> bool:
        has_room = self._room > 0 and len(self._offsets) < MOST_BLOCKS
        return has_room and (self._keeps_all or block.overlap(window) != block)

    def _fetch(self, read: _Read, blocks: Sequence[Window], wanted: set[_Key]) -> None:
        areas = list(_joined(blocks))
        for area, found in zip(areas, side_by_side(partial(read.raster.read, one, read.places) for one in areas)):
            arrays = [(cells.stored, cells.masked) for cells in found]
            read.put(area, arrays)
            for block in filter(area.overlap, blocks):
                part = block.slices_in(area)
                for key, (stored, masked) in zip(read.keys(block), arrays):
                    if key in wanted:
                        self._keep(key, stored[part], None if masked is None else masked[part])

    def _keep(self, key: _Key, stored: np.ndarray, masked: np.ndarray | None) -> None:
        with writing(self._folder_name):
            offset = self._file.append((stored, masked))
        with self._lock:
            self._offsets[key] = offset
            self._room -= stored.nbytes + (0 if masked is None else masked.nbytes)


class _Read:
    """A window of some bands, while it is put together from blocks."""

    def __init__(self, raster: RasterSource, window: Window, places: Sequence[int]) -> None:
        self.raster, self.window, self.places = raster, window, places
        self._bands = [raster.bands[place] for place in places]
        self._stored = [np.empty(window.shape, buffer_type(band.dtype)) for band in self._bands]
        self._masked = [np.zeros(window.shape, bool) if band.is_masked else None for band in self._bands]

    def keys(self, block: Window) -> list[_Key]:
        return [(self.raster, place, block) for place in self.places]

    def put(self, area: Window, arrays: Sequence[tuple[np.ndarray, np.ndarray | None]]) -> None:
        """`arrays` are the stored and the masked cells of each band, in an area that reaches into the window."""
        shared = area.overlap(self.window) or area
        source, target = shared.slices_in(area), shared.slices_in(self.window)
        for (stored, masked), all_stored, all_masked in zip(arrays, self._stored, self._masked):
            all_stored[target] = stored[source]
            if masked is not None and all_masked is not None:
                all_masked[target] = masked[source]

    def cells(self) -> list[Cells]:
        return [band.cells(one, either([masked])) for band, one, masked in zip(self._bands, self._stored, self._masked)]


def _download(raster: RasterSource, window: Window, places: Sequence[int]) -> list[Cells]:
    return waited_for(partial(raster.read, window, places))


def _joined(blocks: Sequence[Window]) -> Iterator[Window]:
    """Rectangles of the blocks, which come row by row. GDAL asks for neighbours in one request if one read has them."""
    rows: list[Window] = []
    for block in blocks:
        if rows and (rows[-1].top, rows[-1].right) == (block.top, block.left):
            rows[-1] = rows[-1]._replace(width=rows[-1].width + block.width)
        else:
            rows.append(block)
    by_lower_edge: dict[tuple[int, int, int], Window] = {}
    for row in rows:
        above = by_lower_edge.pop((row.top, row.left, row.right), row._replace(height=0))
        by_lower_edge[row.bottom, row.left, row.right] = above._replace(height=above.height + row.height)
    yield from by_lower_edge.values()
