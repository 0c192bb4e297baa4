"""Rasters that are computed from others as they are read, and reading those others once, however many use them.

Every raster that another is computed from is wrapped in a `SharedRaster`. A task says beforehand which bands it will
read, from which follows how often each shared band will be asked for. That band is then kept from the first time to
the last.
"""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

from ..geo.crs import Operation
from ..geo.grid import Grid, Window
from .align import AlignedRaster
from .band import Band, Cells
from .source import Block, Category, ChosenBands, Diagnostics, RasterFile, RasterSource, RasterView, layer_of

# Rasters on different grids ask for different windows, and so leave bands behind that nobody will ask for again.
# The oldest are dropped once a raster has both more bytes than this, and so many more bands than share a block.
MOST_KEPT_BYTES, MOST_KEPT_BANDS = 2**28, 16

Request = tuple[RasterSource, Iterable[int]]  # A raster, and the places of some of its bands.
_reads: ContextVar[_SharedReads | None] = ContextVar("shared_reads", default=None)


class DerivedRaster:
    """A `RasterSource` without a file of its own. `stored_rasters` finds those that a job must watch and close."""

    is_shared = True
    file: RasterFile | None = None
    files: Collection[str] = ()
    diagnostics = Diagnostics()

    def __init__(
        self, name: str, grid: Grid, block: Block, bands: Sequence[Band], operation: Operation | None = None
    ) -> None:
        self.name, self.grid, self.block, self.bands, self.operation = name, grid, block, bands, operation

    def inputs_of(self, place: int) -> Iterable[tuple[RasterSource, int]]:
        """The bands that one band is computed from, each as often as it is read for that."""
        return ()

    def is_empty(self, window: Window) -> bool:
        return False

    def categories(self, place: int = 0) -> list[Category]:
        return []

    def signature(self) -> object:
        """All that it consists of, among which are the rasters that it is computed from."""
        return list(vars(self).values())

    def check_unchanged(self) -> None:
        pass

    def stop_reading(self) -> None:
        pass

    def close(self) -> None:
        pass


class SharedRaster(RasterView):
    """Unlike those of other sources, the arrays that it gives must not be changed."""

    is_shared = True

    def read(self, window: Window, places: Sequence[int]) -> list[Cells]:
        return (_reads.get() or _SharedReads([])).read(self, window, places)

    def read_anew(self, window: Window, places: Sequence[int]) -> list[Cells]:
        return self._source.read(window, places)


class RenamedRaster(RasterView):
    """Some bands of a shared raster, as a raster of their own."""

    def __init__(self, source: RasterSource, name: str, places: Sequence[int]) -> None:
        super().__init__(ChosenBands(source, [source.bands[place].number for place in places]))
        self.name = name
        self.bands: Sequence[Band] = [replace(band, number=number) for number, band in enumerate(self._source.bands, 1)]

    def signature(self) -> object:
        return [self._source]  # Whose bands still have the numbers that tell them apart.


class OnGrid(DerivedRaster):
    """A shared raster on the grid of one that is computed from it."""

    def __init__(self, aligned: AlignedRaster, grid: Grid) -> None:
        super().__init__(aligned.source.name, grid, Block(1, 1), aligned.source.bands)
        self.aligned = aligned

    def inputs_of(self, place: int) -> Iterable[tuple[RasterSource, int]]:
        return [(self.aligned.source, place)]

    def read(self, window: Window, places: Sequence[int]) -> list[Cells]:
        return self.aligned.read(window, places)

    def is_empty(self, window: Window) -> bool:
        return self.aligned.is_empty(window)


def is_shared(source: RasterSource) -> bool:
    """Whether it is a `SharedRaster` or a `DerivedRaster`, or a view of one."""
    return getattr(source, "is_shared", False)


def shared(source: RasterSource) -> RasterSource:
    return source if is_shared(source) else SharedRaster(source)


def stored_rasters(sources: Iterable[RasterSource]) -> list[RasterSource]:
    """The rasters, with each derived one replaced by those that it is computed from, as far as their bands are used."""
    sources = list(sources)
    found = [source for source in sources if not is_shared(source)]
    readers = _count_readers((source, range(len(source.bands))) for source in sources)
    is_resampling = any(isinstance(one, OnGrid) and one.aligned.is_resampled for one in readers)
    for source, places in readers.items():
        if not is_shared(source):
            used = ChosenBands(source, [source.bands[place].number for place in sorted(places)])
            if used.chunks:
                used.chunks.is_read_in_order = used.chunks.depth == 1 and not is_resampling
            found.append(used)
    return found


@contextmanager
def sharing_reads(requests: Iterable[Request]) -> Iterator[None]:
    """Within this, a thread that reads these bands reads no block of a shared raster twice for one window."""
    token = _reads.set(_SharedReads(requests))
    try:
        yield
    finally:
        _reads.reset(token)


def _count_readers(requests: Iterable[Request]) -> dict[RasterSource, Counter[int]]:
    """For every raster that the requests for shared ones lead to, how often each band is asked for."""
    readers: dict[RasterSource, Counter[int]] = defaultdict(Counter)
    pending = [(source, place) for source, places in requests if is_shared(source) for place in places]
    while pending:
        source, place = pending.pop()
        readers[source][place] += 1
        is_kept_by_then = isinstance(source, SharedRaster) and readers[source][place] > 1
        if is_shared(source) and not is_kept_by_then:
            pending += source.inputs_of(place)  # type: ignore[attr-defined]
    return readers


class _SharedReads:
    """Those of one task."""

    def __init__(self, requests: Iterable[Request]) -> None:
        self._readers = _count_readers(requests)
        self._kept: dict[SharedRaster, _KeptBands] = {}

    def read(self, raster: SharedRaster, window: Window, places: Sequence[int]) -> list[Cells]:
        if raster not in self._kept:
            self._kept[raster] = _KeptBands(raster, self._readers[raster])
        return self._kept[raster].read(window, places)


class _KeptBands:
    """The bands of one raster that have been read, and will be asked for again."""

    def __init__(self, raster: SharedRaster, readers: Counter[int]) -> None:
        self._raster, self._readers = raster, readers
        self._layers = {place: layer_of(raster, place) for place in readers}
        self._places_by_layer: dict[int, list[int]] = defaultdict(list)
        for place, layer in self._layers.items():
            self._places_by_layer[layer].append(place)
        self._cells: OrderedDict[tuple[Window, int], Cells] = OrderedDict()
        self._served: Counter[tuple[Window, int]] = Counter()

    def read(self, window: Window, places: Sequence[int]) -> list[Cells]:
        lacking = {place for place in places if (window, place) not in self._cells}
        for layer in {self._layers[place] for place in lacking if place in self._layers}:  # It is decoded anyway.
            lacking.update(place for place in self._places_by_layer[layer] if self._is_still_to_read(window, place))
        if lacking:
            in_order = sorted(lacking)
            self._cells.update(zip([(window, place) for place in in_order], self._raster.read_anew(window, in_order)))
        found = [self._cells[window, place] for place in places]
        self._served.update((window, place) for place in places)
        for place in set(places):
            self._cells.move_to_end((window, place))
            if self._served[window, place] >= self._readers[place]:
                del self._cells[window, place]
        most_bands = max(self._raster.block.bands + MOST_KEPT_BANDS, MOST_KEPT_BYTES // found[0].stored.nbytes)
        while len(self._cells) > most_bands:
            self._cells.popitem(last=False)
        return found

    def _is_still_to_read(self, window: Window, place: int) -> bool:
        return (window, place) not in self._cells and self._served[window, place] < self._readers[place]
