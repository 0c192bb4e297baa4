"""Cutting a job's rasters into what one task holds: the grid into tiles, and the bands into batches.

A *block* is a piece in which a file is stored, and which is decoded whole. It may hold several bands. Tiles and batches
are both fitted to the blocks of the inputs, so that few are decoded twice.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby, product
from typing import Generic, NamedTuple, TypeVar, overload

import numpy as np

from ..errors import TerraburnError
from ..feedback import Feedback
from ..geo.grid import Grid, Window
from ..kernels.runs import places_by
from ..parallel import in_parallel
from ..rasters.align import AlignedRaster
from ..rasters.band import Band, Cells
from ..rasters.cf.chunks import chunks_of
from ..rasters.derived import Request, is_shared
from ..rasters.remote_raster import is_on_a_server
from ..rasters.source import RasterSource, layer_of

MAX_TILE_SIZE = 8192
MAX_TILES = 2**24
USUAL_CELLS = 2**20
MIN_AUTOMATIC_CELLS = 256
MAX_AUTOMATIC_CELLS = 2**22
MAX_AUTOMATIC_BYTES = 2**27  # Of all that a task holds of its inputs at once.
VALUE_BYTES = 4  # A band that is being worked on has its real values in memory too.
BATCH_BYTES = 2**26  # Of the bands that are read at once.
_WINDOWS_AT_ONCE = 32  # In a search among shapes. One that only asks rasters is quicker on one thread.

Item = TypeVar("Item")
Payload = TypeVar("Payload")
Shape = tuple[int, int]  # A height and a width.


@dataclass(frozen=True)
class Tile(Generic[Payload]):
    """The item that a task is given: which tile to work on, and what it must know there."""

    index: int
    payload: Payload
    tiling: Tiling | None = field(default=None, compare=False, repr=False)  # Tells a runner where the tile lies.


@dataclass(frozen=True)
class Tiling:
    """Tiles are numbered in row-major order; those at the edges are cut short."""

    extent: Window
    height: int
    width: int
    grid: Grid | None = field(default=None, compare=False, repr=False)  # The one that it was chosen for.
    has_gaps: bool = field(default=True, compare=False)  # Whether a raster may know of empty windows within itself.

    @staticmethod
    def choose(
        grid: Grid,
        tile_size: int | None,
        held: Sequence[RasterSource],
        batched: Sequence[RasterSource] = (),
        side_step: int = 1,
    ) -> Tiling:
        """The user's TILE_SIZE, or else tiles that suit the inputs, with sides that are multiples of `side_step`.

        A task holds all `held` rasters at once, and goes through the `batched` ones a few bands at a time.
        """
        if tile_size is None:
            height, width = _best_shape(grid, [*held, *batched], _most_cells(held, batched), side_step)
        else:
            height = width = tile_size
        has_gaps = not all(chunks_of(raster) for raster in (*held, *batched))
        tiling = Tiling(grid.window, height, width, grid, has_gaps)
        if len(tiling) > MAX_TILES:
            raise TerraburnError(
                f"Tiles of {tiling.width} x {tiling.height} cells would number {len(tiling):,}, and the limit is "
                f"{MAX_TILES:,}. Choose a larger TILE_SIZE."
            )
        return tiling

    @property
    def rows(self) -> int:
        return math.ceil(self.extent.height / self.height)

    @property
    def columns(self) -> int:
        return math.ceil(self.extent.width / self.width)

    @property
    def shape(self) -> Shape:
        return self.height, self.width

    def __len__(self) -> int:
        return self.rows * self.columns

    def window(self, index: int) -> Window:
        row, column = divmod(index, self.columns)
        return self._cells(Window(row, column, 1, 1))

    def indexes_under(self, window: Window) -> list[int]:
        """Those of the tiles that have cells of a window, in order."""
        inside = window.overlap(self.extent)
        tiles = inside.snapped(self.shape).blocks(self.shape) if inside else []
        return [tile.top // self.height * self.columns + tile.left // self.width for tile in tiles]

    def all_tiles(
        self, payload_at: Callable[[int], Item], reading: Sequence[RasterSource] | None = None
    ) -> LazyTiles[Tile[Item]]:
        """`reading` is as for `LazyTiles`."""
        return LazyTiles(self, range(len(self)), lambda index: Tile(index, payload_at(index)), reading)

    def by_tile(self, cells: np.ndarray) -> dict[int, np.ndarray]:
        """For each tile that has any of some cells, their places among them. A cell is `row * width + column`."""
        rows, columns = np.divmod(cells, self.extent.width)
        return places_by(rows // self.height * self.columns + columns // self.width)

    def search(
        self,
        start: Payload,
        narrow: Callable[[Window, Payload], Payload | None],
        feedback: Feedback,
        has_shapes: bool = True,
    ) -> list[Tile[Payload]]:
        """The tiles with work, in order, found by halving the grid, so that empty space costs almost nothing.

        `narrow` gives what a window needs of its parent's payload, or None if the whole window can be skipped. It is
        called `in_parallel` if the payload `has_shapes` to clip.
        """
        found = []
        tiles_passed = 0
        at_once = _WINDOWS_AT_ONCE if has_shapes else 1
        pending = [(Window(0, 0, self.rows, self.columns), start)]  # These windows count tiles, not cells.
        while pending:
            some, pending = pending[-at_once:], pending[:-at_once]
            payloads = in_parallel(lambda entry: narrow(self._cells(entry[0]), entry[1]), some)
            for (tiles, _), payload in zip(some, payloads):
                is_one = tiles.shape == (1, 1)
                if payload is not None and not is_one and not self._is_needed_all_over(tiles, payload, narrow):
                    pending += [(half, payload) for half in self._halves(tiles)]
                    continue
                if payload is not None:
                    for row in range(tiles.top, tiles.bottom):
                        first = row * self.columns + tiles.left
                        found += [Tile(index, payload, self) for index in range(first, first + tiles.width)]
                        feedback.advance()
                tiles_passed += tiles.height * tiles.width
                feedback.advance(tiles_passed / len(self))
        return sorted(found, key=lambda tile: tile.index)

    def indexes_without(self, is_empty: Callable[[Window], bool], feedback: Feedback) -> list[int]:
        """The tiles that remain when every window that is empty is skipped."""

        def narrow(window: Window, _: Window) -> Window | None:
            return None if is_empty(window) else window

        return [tile.index for tile in self.search(self.extent, narrow, feedback, has_shapes=False)]

    def _is_needed_all_over(
        self, tiles: Window, payload: Payload, narrow: Callable[[Window, Payload], Payload | None]
    ) -> bool:
        """Whether opposite corners both need the very same payload, so that halving would find nothing to skip."""
        if self.has_gaps:
            return False
        corners = Window(tiles.top, tiles.left, 1, 1), Window(tiles.bottom - 1, tiles.right - 1, 1, 1)
        return all(narrow(self._cells(corner), payload) is payload for corner in corners)

    def _halves(self, tiles: Window) -> tuple[Window, Window]:
        is_wide = tiles.width * self.width > tiles.height * self.height
        return tiles.halves(side_by_side=tiles.height == 1 or (tiles.width > 1 and is_wide))

    def _cells(self, tiles: Window) -> Window:
        top = tiles.top * self.height
        left = tiles.left * self.width
        bottom = min(tiles.bottom * self.height, self.extent.height)
        right = min(tiles.right * self.width, self.extent.width)
        return Window(top, left, bottom - top, right - left)


def bytes_per_cell(bands: Sequence[Band]) -> int:
    """What a cell of these bands takes once it is read: its stored values, and a flag each for being missing."""
    return sum(band.dtype.itemsize + 1 for band in bands)


def _most_cells(held: Sequence[RasterSource], batched: Sequence[RasterSource]) -> int:
    """How large a tile may be, for the sake of memory."""
    held_bytes = sum(bytes_per_cell(raster.bands) + VALUE_BYTES for raster in held)
    # The smallest batch is made of the bands that share a block.
    batches = [raster.bands[: raster.block.bands] for raster in batched]
    batch_bytes = max((bytes_per_cell(bands) + VALUE_BYTES for bands in batches), default=0)
    affordable = MAX_AUTOMATIC_BYTES // (held_bytes + batch_bytes)
    # A block of many bands is in memory whole while it is decoded, so a smaller tile would save little, and would
    # have it decoded more often the more bands it has.
    deep_blocks = [math.prod(raster.block.shape) for raster in batched if raster.block.bands > 1]
    return min(max(affordable, MIN_AUTOMATIC_CELLS, *deep_blocks), MAX_AUTOMATIC_CELLS)


def _best_shape(grid: Grid, rasters: Sequence[RasterSource], most_cells: int, side_step: int) -> Shape:
    """The shape that decodes the fewest bytes twice, and among equals the nearest to a usual square."""
    usual_cells = min(USUAL_CELLS, most_cells)
    bytes_by_block: Counter[Shape] = Counter()
    # A chunk of an array is kept for all its tiles, but for longer if one of them lies across its edge.
    kept_blocks = set()
    for raster in rasters:
        chunks = chunks_of(raster)
        if chunks:
            kept_blocks.add(raster.block.shape)
        block = (1, 1) if chunks and chunks.depth == 1 else raster.block.shape
        bytes_by_block[block] += sum(band.dtype.itemsize for band in raster.bands)
    geotiffs = [raster for raster in rasters if raster.file and raster.file.driver == "GTiff"]
    geotiff_widths = {raster.block.width for raster in geotiffs}
    remote_height = max((raster.block.height for raster in geotiffs if is_on_a_server(raster)), default=0)

    def cost(shape: Shape) -> float:
        height, width = shape
        decoded = 0.0
        for (block_height, block_width), cell_bytes in bytes_by_block.items():
            times = _times_decoded(height, block_height, grid.height) * _times_decoded(width, block_width, grid.width)
            decoded += cell_bytes * times
        # In doublings: decoding counts eight times as much as an unusual size, and that eight times as much as a shape.
        unusual_size = abs(math.log2(height * width / usual_cells))
        oblongness = abs(math.log2(width / height))
        crossings = sum(
            _crosses(height, block_height, grid.height) + _crosses(width, block_width, grid.width)
            for block_height, block_width in kept_blocks
        )
        # A GeoTIFF's blocks are decoded in place if the tile is one block wide, which is worth a slightly oblong tile.
        # On a server it had better be one block high, since each row of blocks takes a request.
        is_slower = height > remote_height if remote_height else geotiff_widths != {width}
        return math.log2(decoded) + crossings / 4 + (unusual_size + (oblongness + 3 * is_slower) / 8) / 8

    blocks = [*bytes_by_block, *kept_blocks]
    heights = _sides(grid.height, [height for height, _ in blocks], side_step)
    widths = _sides(grid.width, [width for _, width in blocks], side_step)
    for height, width in kept_blocks:
        heights += _divisors(height, side_step)
        widths += _divisors(width, side_step)
    return min((shape for shape in product(heights, widths) if math.prod(shape) <= most_cells), key=cost)


def _sides(whole: int, block_sides: list[int], step: int) -> list[int]:
    """The sides worth trying along one axis: the step and each block's side, doubled until they span the grid."""
    bases = {step, *(math.lcm(step, side) for side in block_sides)}
    longest = math.ceil(whole / step) * step
    return sorted({min(base * 2**doublings, longest) for base in bases for doublings in range(22)})


def _divisors(side: int, step: int) -> list[int]:
    return [divisor for divisor in range(step, min(side, MAX_TILE_SIZE) + 1, step) if side % divisor == 0]


def _crosses(tile: int, block: int, whole: int) -> bool:
    """Along one axis, whether some tile holds a part of one block and some of another."""
    return max(tile, block) < whole and max(tile, block) % min(tile, block) != 0


def _times_decoded(tile: int, block: int, whole: int) -> float:
    """Along one axis, how many tiles the average block lies in."""
    if tile >= whole:
        return 1
    return (tile + block - math.gcd(tile, block)) / tile


class LazySequence(Sequence[Item]):
    """`item_at(index)` for each of the indexes. Items are made when asked for, and so are never all in memory."""

    def __init__(self, indexes: Sequence[int], item_at: Callable[[int], Item]) -> None:
        self.indexes, self.item_at = indexes, item_at

    def __len__(self) -> int:
        return len(self.indexes)

    @overload
    def __getitem__(self, place: int) -> Item: ...

    @overload
    def __getitem__(self, place: slice) -> list[Item]: ...

    def __getitem__(self, place: int | slice) -> Item | list[Item]:
        if isinstance(place, slice):
            return [self.item_at(index) for index in self.indexes[place]]
        return self.item_at(self.indexes[place])


class LazyTiles(LazySequence[Item]):
    """An item for each of some tiles. It tells a runner where they lie, without making any."""

    def __init__(
        self,
        tiling: Tiling,
        indexes: Sequence[int],
        item_at: Callable[[int], Item],
        reading: Sequence[RasterSource] | None = None,
        halo: int = 0,
    ) -> None:
        """`reading` are the rasters that the pass reads, if not all of the job's, up to `halo` cells around a tile."""
        super().__init__(indexes, item_at)
        self.tiling, self.reading, self.halo = tiling, reading, halo


class _Origin(NamedTuple):
    """Where a band of the stack comes from."""

    raster: AlignedRaster
    place: int


@dataclass
class BandBatch:
    """Some bands of a stack, in one window."""

    indexes: Sequence[int]
    bands: list[Band]
    cells: list[Cells]

    def map(self, function: Callable[[int, np.ndarray], Item]) -> list[Item]:
        """Of each band's index and its real values. Those are made one by one, being larger than the stored ones."""

        def of_place(place: int) -> Item:
            return function(self.indexes[place], self.bands[place].values(self.cells[place]))

        return in_parallel(of_place, range(len(self.indexes)))

    def fills(self) -> list[tuple[int, np.ndarray]]:
        """The index and the `fills` of each band that has any."""
        return [(index, cells.fills) for index, cells in zip(self.indexes, self.cells) if cells.fills is not None]

    def valueless(self) -> np.ndarray | None:
        """The cells that are missing in every band; None if there are no bands, or one has no missing cell."""
        common = None
        for cells in self.cells:
            if cells.missing is None:
                return None
            common = cells.missing if common is None else common & cells.missing
        return common


class BandStack:
    """The bands of several rasters, which are read a batch at a time, so that memory is bounded however many there are.

    Bands that share their blocks stay in one batch, since each batch would otherwise decode those blocks again.
    It is picklable. A band's index counts from 0 through all the rasters.
    """

    def __init__(self, rasters: Sequence[AlignedRaster]) -> None:
        self.rasters = rasters
        self._origins = [_Origin(raster, place) for raster in rasters for place in range(len(raster.source.bands))]
        self.bands = [origin.raster.source.bands[origin.place] for origin in self._origins]

    def __len__(self) -> int:
        return len(self.bands)

    def raster_of(self, index: int) -> AlignedRaster:
        return self._origins[index].raster

    def batches(self, window_cells: int) -> list[list[int]]:
        """The indexes of the bands to read at once, in windows of this size. An empty stack has one empty batch."""
        batches: list[list[int]] = [[]]
        room = BATCH_BYTES
        for indexes in self._sharing_blocks():
            size = window_cells * bytes_per_cell([self.bands[index] for index in indexes])
            if batches[-1] and size > room:
                batches.append([])
                room = BATCH_BYTES
            batches[-1] += indexes
            room -= size
        return [sorted(batch) for batch in batches]

    def requests(self, indexes: Iterable[int]) -> list[Request]:
        """For `sharing_reads`."""
        return [(raster.source, [place]) for raster, place in (self._origins[index] for index in indexes)]

    def read(self, window: Window, indexes: Sequence[int]) -> BandBatch:
        by_raster = groupby((self._origins[index] for index in indexes), key=lambda origin: origin.raster)
        reads = [(raster, [origin.place for origin in origins]) for raster, origins in by_raster]
        # What these rasters keep for a task belongs to its thread.
        needs_this_thread = any(is_shared(raster.source) or chunks_of(raster.source) for raster, _ in reads)
        found = (map if needs_this_thread else in_parallel)(lambda read: read[0].read(window, read[1]), reads)
        return BandBatch(indexes, [self.bands[index] for index in indexes], [one for some in found for one in some])

    def _sharing_blocks(self) -> Iterator[list[int]]:
        """Derived rasters come last, date by date, so that what they have in common is not kept for long."""

        def layer(index: int) -> tuple[AlignedRaster, int]:
            raster, place = self._origins[index]
            return raster, layer_of(raster.source, place)

        def date(index: int) -> tuple[datetime, int]:
            time = self.bands[index].time
            return (time, 0) if time else (datetime.min, self._origins[index].place)

        plain = [index for index, origin in enumerate(self._origins) if not is_shared(origin.raster.source)]
        for _, indexes in groupby(plain, key=layer):
            yield list(indexes)
        for index in sorted(sorted(set(range(len(self))).difference(plain)), key=date):
            yield [index]
