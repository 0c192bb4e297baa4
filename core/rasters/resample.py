"""Reading a raster on another grid by `bilinear`, `average`, `sum` or `count`.

`gdal.Warp` gives other numbers, even if it transforms every point. From lat/lon to UTM, its `bilinear` depended on the
tiling, its `average` differed from the mean by overlap by up to half the range of random values, and its `sum` took
seven times as long. On a map of the world its `sum` depended on the tiling too, though it was thirty times as fast.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..feedback import Feedback, stop_if_over
from ..geo import crs
from ..geo.crs import Transformation, columns_per_turn, period, wrapped
from ..geo.grid import Grid, Window
from ..kernels.resampling import SNAP, interpolate, share_out
from ..kernels.runs import places_by
from .align import MAX_READ_CELLS, TOLERANCE, AlignedRaster, Placement, ReferenceGrid, x_range
from .band import Band, Cells
from .source import Block, Category, RasterSource, RasterView

CHUNK_CELLS = 2**22  # Of all the bands that are read at once.
_FIRST_PATCHES_PER_SIDE = 32  # Even on a map of the world, samples of these show where each lies.
_LARGEST_SIDE = 64
# Where the target's map is torn or ends, no patch is ever bilinear. It becomes a point once it is this small.
_POINT_SIDE, _POINT_REACH = 2**-4, 2  # In cells of the source, and of the target.
_SMALLEST_SIDE = 2**-20
_ROUND_TRIP_METRES = 10_000  # Far more than datums differ by.
_ENDS_AND_MIDDLE = np.array([0, 0.5, 1])


class ResampledRaster(AlignedRaster):
    """Picklable. Its bands are float64 in real units, and no cell depends on the window that it is read in.

    The method `count` is the `sum` of a 1 for each value, and so gives the share of a source cell that a cell covers.
    """

    source: _RealValues

    def __init__(self, source: RasterSource, reference: ReferenceGrid, method: str, feedback: Feedback) -> None:
        super().__init__(_Ones(source) if method == "count" else _RealValues(source), reference, True, feedback)
        self._method = method
        self._nearest = AlignedRaster(source, reference, True, feedback)

    def read(self, window: Window, places: Sequence[int]) -> list[Cells]:
        if self._method == "bilinear":
            cube = _bilinear(self.source, self._placement, window, places)
        else:
            cube = _by_overlap(self.source, self._placement, window, places, keeps_totals=self._method != "average")
        found = [self.source.bands[place].cells(values) for place, values in zip(places, cube)]
        if not self.source.has_met_lacks:
            return found
        # They are counted as under `nearest`, so that the tiles do not change the count.
        nearest = self._nearest.read(window, places)
        return [cells._replace(fills=near.fills, incomplete=near.incomplete) for cells, near in zip(found, nearest)]


class _RealValues(RasterView):
    """The cells of a raster, on its own grid, as float64 in real units with NaN for missing."""

    def __init__(self, original: RasterSource) -> None:
        super().__init__(original)
        self.has_met_lacks = False  # Fill values or incomplete sums.
        self.bands: Sequence[Band] = [_as_real(band) for band in original.bands]

    def read(self, window: Window, places: Sequence[int]) -> list[Cells]:
        cube = self.read_cube(window, places).astype(np.float64, copy=False)
        return [self.bands[place].cells(values) for place, values in zip(places, cube)]

    def read_cube(self, window: Window, places: Sequence[int]) -> np.ndarray:
        """Some bands as one array, of float32 where that loses nothing."""
        read = self._source.read(window, places)
        if any(cells.fills is not None or cells.incomplete is not None for cells in read):
            self.has_met_lacks = True
        values = [self._source.bands[place].values(cells) for place, cells in zip(places, read)]
        return np.ascontiguousarray(values[0][None] if len(values) == 1 else np.stack(values))

    def categories(self, place: int = 0) -> list[Category]:
        return []

    def signature(self) -> object:
        original = self._source.signature()
        return None if original is None else (original, list(self._source.bands))


class _Ones(_RealValues):
    """A 1 in each cell that has a value."""

    def read_cube(self, window: Window, places: Sequence[int]) -> np.ndarray:
        cube = super().read_cube(window, places)
        return np.where(np.isnan(cube), cube, cube.dtype.type(1))


def _as_real(band: Band) -> Band:
    return replace(
        band,
        dtype=np.dtype(np.float64),
        scale=1.0,
        offset=0.0,
        nodata_tag=None,
        also_missing=(),
        invalid=(),
        is_masked=False,
        fills_are_missing=False,
    )


def _bilinear(source: _RealValues, placement: Placement, window: Window, places: Sequence[int]) -> np.ndarray:
    """A cube in which each cell is interpolated between the four centres of the source around its own.

    A cell is NaN if its centre lies on a missing cell, or off the source.
    """
    result = np.full((len(places), *window.shape), np.nan)

    def fill(part: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> None:
        stop_if_over()
        is_inside = source.grid.window.holds(rows + SNAP, columns + SNAP)
        if not is_inside.any():
            return
        needed = Window.around(rows[is_inside] + SNAP, columns[is_inside] + SNAP).grown(1)
        if needed.height * needed.width * len(places) > MAX_READ_CELLS and rows.size > 1:
            whole = Window(0, 0, *rows.shape)
            for half in (one.slices_in(whole) for one in whole.halves(side_by_side=whole.width > whole.height)):
                fill(part[(slice(None), *half)], columns[half], rows[half])
            return
        values = _read_with_rim(source, needed, places, placement.source_is_a_ring)
        # The rim may begin at -1. Adding 1 in every window rounds alike in all, and the subtraction is then exact.
        interpolate(values, (columns + 1) - (needed.left + 1), (rows + 1) - (needed.top + 1), part)

    fill(result, *placement.positions(window))
    return result


def _read_with_rim(source: _RealValues, window: Window, places: Sequence[int], is_ring: bool) -> np.ndarray:
    """A window that may reach beyond the source. There it is NaN, or goes on at the other end of a ring."""
    values = np.full((len(places), *window.shape), np.nan)
    for shift in (-source.grid.width, 0, source.grid.width) if is_ring else (0,):
        moved = window.moved(0, shift)
        if inside := moved.overlap(source.grid.window):
            values[(slice(None), *inside.slices_in(moved))] = source.read_cube(inside, places)
    return values


def _by_overlap(
    source: _RealValues, placement: Placement, window: Window, places: Sequence[int], keeps_totals: bool
) -> np.ndarray:
    """A cube of sums, or else of averages, to which each cell of the source adds by its overlap with the target's.

    A cell that no value overlaps is NaN.
    """
    result = np.zeros((len(places), *window.shape))
    areas = np.zeros(result.shape)
    bounds = (window.top, window.left, window.height, window.width)
    last_x = _end_of_first_turn(placement.target) if keeps_totals else math.inf
    for patches in _PatchFinder(placement, window).by_chunk(*_chunk_shape(source.block)):
        stop_if_over()
        needed = patches.window
        if source.is_empty(needed):
            continue
        boxes = patches.boxes - [needed.top, needed.left, needed.top, needed.left]
        for start in range(0, len(places), source.block.bands):
            some = slice(start, start + source.block.bands)
            values = source.read_cube(needed, places[some])
            share_out(values, boxes, patches.corners, bounds, last_x, keeps_totals, result[some], areas[some])
    result[areas == 0] = np.nan
    return result


def _chunk_shape(block: Block) -> tuple[int, int]:
    """Square, unless the source's blocks are wider than that. The sides are powers of two."""
    cells = max(CHUNK_CELLS >> (block.bands - 1).bit_length(), _LARGEST_SIDE**2)
    wanted_width = max(block.width, math.isqrt(cells))
    width = min(1 << (wanted_width - 1).bit_length(), cells // _LARGEST_SIDE)
    return cells // width, width


def _end_of_first_turn(grid: Grid) -> float:
    """The column from which a grid that goes more than once round the earth repeats itself."""
    columns = columns_per_turn(grid)
    return float(round(columns)) if columns < math.inf and abs(columns - round(columns)) < SNAP else columns


class _Patches(NamedTuple):
    """Bilinear patches of the source, as `share_out` takes them."""

    boxes: np.ndarray
    corners: np.ndarray

    @property
    def window(self) -> Window:
        """The source's cells that they hold."""
        top, left = map(math.floor, self.boxes[:, :2].min(axis=0))
        bottom, right = map(math.ceil, self.boxes[:, 2:].max(axis=0))
        return Window(top, left, bottom - top, right - left)


class _Squares(NamedTuple):
    """Patches of one size that are yet to be looked at."""

    origins: np.ndarray  # A row and a column of the source for each.
    reach: np.ndarray  # That of the patch which each is a quarter of; infinite if it is not known.
    side: float

    def where(self, chosen: np.ndarray) -> _Squares:
        return _Squares(self.origins[chosen], self.reach[chosen], self.side)


class _PatchFinder:
    """Cuts the source into the patches that reach one window of the target. Belongs to the thread that made it.

    A *patch* is a square of the source whose side is a power of two, and may be a part of one cell. It is quartered
    until it is bilinear on the target, and so lies there as a plain quadrilateral. That does not depend on the window,
    which only decides what is dropped. `samples` hold the target's column and row at 3 x 3 points of each patch.
    """

    def __init__(self, placement: Placement, window: Window) -> None:
        self._source, self._target = placement.source, placement.target
        self._low = np.array([window.left, window.top])
        self._high = np.array([window.right, window.bottom])
        self._transformation = _CheckedTransformation(placement) if placement.reprojects else None
        self._turn = period(self._target.crs or self._source.crs)
        self._shifts = self._shifts_by_turns()

    def by_chunk(self, height: int, width: int) -> Iterator[_Patches]:
        """The patches that reach the window, for one chunk of the source after the other.

        A chunk's sides are powers of two, of at least `_LARGEST_SIDE`, and it is no higher than wide.
        """
        longest = max(self._source.height, self._source.width)
        side = 2.0 ** max(math.ceil(math.log2(longest / _FIRST_PATCHES_PER_SIDE)), 0)
        tops, lefts = (np.arange(0, length, side) for length in self._source.window.shape)
        origins = np.stack(np.meshgrid(tops, lefts, indexing="ij"), axis=-1).reshape(-1, 2)
        squares = self._near(_Squares(origins, np.full(len(origins), np.inf), side))
        while squares.side > height:
            squares = self._near(self._quarters(squares))
        rows, columns = squares.origins.T
        chunks = (rows // height) * self._source.width + columns // width
        for in_chunk in places_by(chunks).values():
            found = [patches for patches in self._refined(squares.where(in_chunk)) if len(patches.boxes)]
            if found:
                yield _Patches(*map(np.concatenate, zip(*found)))

    def _near(self, squares: _Squares) -> _Squares:
        samples = self._samples(self._boxes(squares))
        return squares.where(self._is_near(samples, _reach(samples, squares.reach)))

    def _refined(self, squares: _Squares) -> Iterator[_Patches]:
        while len(squares.origins):
            boxes = self._boxes(squares)
            samples = self._samples(boxes)
            reach = _reach(samples, squares.reach)
            is_plain = (_bend(samples) <= TOLERANCE) & (squares.side <= _LARGEST_SIDE)
            yield from self._in_window(boxes[is_plain], samples[is_plain, ::2, ::2])
            is_left = ~is_plain & self._is_near(samples, reach)
            if squares.side <= _POINT_SIDE:
                is_point = is_left & ((reach <= _POINT_REACH) | np.isinf(reach) | (squares.side <= _SMALLEST_SIDE))
                yield from self._in_window(boxes[is_point], _as_points(samples[is_point]))
                is_left &= ~is_point
            squares = self._quarters(squares._replace(reach=reach).where(is_left))

    def _in_window(self, boxes: np.ndarray, corners: np.ndarray) -> Iterator[_Patches]:
        low, high = corners.min(axis=(1, 2)), corners.max(axis=(1, 2))
        for shift in self._shifts:
            meets = ((low + shift < self._high) & (high + shift > self._low - TOLERANCE * (low == high))).all(axis=1)
            yield _Patches(boxes[meets], corners[meets] + shift)

    def _is_near(self, samples: np.ndarray, reach: np.ndarray) -> np.ndarray:
        is_near = np.zeros(len(samples), bool)
        for shift in self._shifts:
            beyond = np.maximum(self._low - shift - samples, samples - (self._high - shift))
            distances = np.maximum(beyond[..., 0], beyond[..., 1])
            is_near |= (distances <= reach[:, None, None]).any(axis=(1, 2))
        return is_near

    def _quarters(self, squares: _Squares) -> _Squares:
        side = squares.side / 2
        origins = (squares.origins[:, None] + side * np.array([[0, 0], [0, 1], [1, 0], [1, 1]])).reshape(-1, 2)
        return _Squares(origins, squares.reach.repeat(4), side).where(self._source.window.holds(*origins.T))

    def _boxes(self, squares: _Squares) -> np.ndarray:
        return np.hstack([squares.origins, np.minimum(squares.origins + squares.side, self._source.window.shape)])

    def _samples(self, boxes: np.ndarray) -> np.ndarray:
        top, left, bottom, right = boxes.T[:, :, None, None]
        x, y = self._source.to_map(
            left + (right - left) * _ENDS_AND_MIDDLE, top + (bottom - top) * _ENDS_AND_MIDDLE[:, None]
        )
        if self._transformation:
            x, y = np.moveaxis(self._transformation(np.stack([x, y], axis=-1)), -1, 0)
        if self._turn:
            # A patch stays in one piece, and is moved as a whole to the turn in which the target lies.
            any_x = np.fmax.reduce(x, axis=(1, 2), keepdims=True)
            whole = any_x + wrapped(x - any_x, 0, self._turn) if self._transformation else x
            x = whole + self._turn * np.rint((np.mean(x_range(self._target)) - any_x) / self._turn)
        return np.stack(self._target.to_cells(x, y), axis=-1)

    def _shifts_by_turns(self) -> list[np.ndarray]:
        """The columns and rows by which a patch must be moved to each place where the target may show it."""
        if not self._turn:
            return [np.zeros(2)]
        one_turn = np.linalg.solve(self._target.matrix, [self._turn, 0])
        return [turns * one_turn for turns in (-1, 0, 1)]


class _CheckedTransformation:
    """To the target's CRS. Far from its home a projection gives plausible nonsense, which a round trip turns to NaN."""

    def __init__(self, placement: Placement) -> None:
        own, theirs, operation = placement.source.crs, placement.target.crs, placement.operation
        self._there = Transformation(own, theirs, operation)
        self._back = Transformation(theirs, own, operation.reversed() if operation else None)
        self._turn, self._full_circle = placement.turn, crs.full_turn(own)
        self._allowed = _ROUND_TRIP_METRES / crs.metres_per_unit(own)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        moved = self._there(points)
        off_x, off_y = np.moveaxis(self._back(moved) - points, -1, 0)
        off_x = wrapped(off_x, 0, self._turn)
        if self._full_circle:  # At a pole, any longitude is right.
            off_x *= np.cos(points[..., 1] * 2 * math.pi / self._full_circle)
        moved[~(np.hypot(off_x, off_y) <= self._allowed)] = np.nan
        return moved


def _bend(samples: np.ndarray) -> np.ndarray:
    """How far each patch is from being bilinear, in cells of the target; NaN if a sample has no place there."""
    down = samples[:, 1] - (samples[:, 0] + samples[:, 2]) / 2
    across = samples[:, :, 1] - (samples[:, :, 0] + samples[:, :, 2]) / 2
    return np.abs(down).max(axis=(1, 2)) + np.abs(across).max(axis=(1, 2))


def _reach(samples: np.ndarray, of_parents: np.ndarray) -> np.ndarray:
    """A generous bound on how far any point of a patch is from one of its samples, in cells of the target.

    A tear lengthens one of the two steps of a line of samples, and a pole one of the three lines. Neither counts.
    """
    reach = np.zeros(len(samples))
    for lines in (samples, samples.swapaxes(1, 2)):
        moves = np.abs(np.diff(lines, axis=2))
        steps = np.maximum(moves[..., 0], moves[..., 1])
        shortest, middle, _ = np.sort(np.fmin(steps[..., 0], steps[..., 1]), axis=1).T
        reach += 2 * np.fmax(shortest, middle)
    # Where a map ends, too few samples may be left to measure. Towards a pole that is infinitely far away, steps
    # grow as fast as the distance, and without a limit no patch there would ever be dropped.
    return np.where(np.isnan(reach), of_parents / 2, np.minimum(reach, of_parents))


def _as_points(samples: np.ndarray) -> np.ndarray:
    """Corners that all lie at a patch's centre, or else at a sample that has a place on the target."""
    centre_first = np.roll(samples.reshape(-1, 9, 2), -4, axis=1)
    chosen = np.isfinite(centre_first[..., 0]).argmax(axis=1)
    points = centre_first[np.arange(len(samples)), chosen]
    return np.broadcast_to(points[:, None, None], (len(samples), 2, 2, 2))
