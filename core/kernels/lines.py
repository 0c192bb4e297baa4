"""Lines and points as runs, with a width in metres.

Coordinates are in cells. A *step* turns a difference in columns and rows into metres. It may change from place to
place, as it does on latitude and longitude, and a *ruler* tells what it is where.
"""

from __future__ import annotations

import math
from typing import NamedTuple, Protocol

import numpy as np

from .jit import kernel
from .runs import END, ID, ROW, RUN_FIELDS, START, counting_up, single_cells
from .shapes import FIRST, MARGIN, OPEN, OWNER, PART, STOP, Point, Segment, Shapes, Window, Y, Z, vertex, vertex_counts

FROM_VERTEX, TO_VERTEX, SEGMENT_OWNER, SEGMENT_MARGIN = range(4)  # The columns of `segments`.
MOST_DOUBT = 0.1  # Up to here, changes of scale from cell to cell can be taken to add up.
_FAR, _NEAR, _UNSURE = range(3)  # The answers of `_quick_verdict`.


class Ruler(Protocol):
    """The steps at evenly spaced knots. It must be a NamedTuple, for numba to read its fields."""

    @property
    def knots(self) -> np.ndarray:
        """float64, rows by columns by 2 by 2. Each matrix turns (columns, rows) into metres (east, north)."""

    @property
    def top(self) -> float:
        """The y of the first knot."""

    @property
    def left(self) -> float:
        """The x of the first knot."""

    @property
    def spacing(self) -> float:
        """The cells from one knot to the next."""

    @property
    def drift(self) -> float:
        """The most that a length changes from one cell to the next, as a share of itself."""


class _Step(NamedTuple):
    """One of a ruler's matrices, row by row, in metres."""

    east_per_column: float
    east_per_row: float
    north_per_column: float
    north_per_row: float


class _WideSegment(NamedTuple):
    """A segment with its width."""

    segment: Segment  # It points down, so that its cells do not depend on which way it was drawn.
    radius: float  # In metres.
    margin: int  # The most cells that the radius spans.
    touched: bool  # Whether any part of a cell may be within the radius, or only its centre.
    step: _Step  # At the segment's start.
    doubt: float  # The share by which that step may be off anywhere within the margin.


class _Closest(NamedTuple):
    """The place on a segment that is closest to some point."""

    squared_metres: float  # From the point.
    along: float  # From 0 at the segment's start to 1 at its end.


def segments(shapes: Shapes) -> np.ndarray:
    """An int64 row (FROM_VERTEX, TO_VERTEX, SEGMENT_OWNER, SEGMENT_MARGIN) for each segment of the lines, in order.

    The vertices are indices into `shapes.points`. A point is a segment from itself to itself, and rings have none.
    """
    open_paths = shapes.paths[shapes.paths[:, PART] == OPEN]
    counts = np.maximum(vertex_counts(open_paths) - 1, 1)
    paths = open_paths.repeat(counts, axis=0)
    from_vertices = paths[:, FIRST] + counting_up(counts)
    to_vertices = np.minimum(from_vertices + 1, paths[:, STOP] - 1)
    return np.column_stack([from_vertices, to_vertices, paths[:, OWNER], paths[:, MARGIN]])


def swept(
    points: np.ndarray, pieces: np.ndarray, radii: np.ndarray, ruler: Ruler, touched: bool, window: Window
) -> np.ndarray:
    """Runs of the cells that each of the `pieces`, which are rows of `segments`, passes through or comes near.

    Near is within `radii[owner]` metres of the centre, or with `touched` of any part of the cell. The runs count from
    the window's corner, have the piece's index as id, and may overlap.

    Only the cells within a piece's margin are tried, so the caller must have set margins that cover the radii.
    """
    top, left, height, width = window
    rises = np.abs(points[pieces[:, FROM_VERTEX], Y] - points[pieces[:, TO_VERTEX], Y])
    # A piece reaches beyond each of its ends by its margin and by part of a row.
    most_rows = np.minimum(rises + 2 * pieces[:, SEGMENT_MARGIN] + 2, height)
    most_runs = 2 * (int(most_rows.sum()) + 1)  # `_swept` gives up to two in a row.
    runs = np.empty((most_runs, RUN_FIELDS), np.int32)
    count = _swept(points, pieces, radii, ruler, touched, top, left, height, width, runs)
    return runs[:count]


@kernel
def _swept(
    points: np.ndarray,
    pieces: np.ndarray,
    radii: np.ndarray,
    ruler: Ruler,
    touched: bool,
    top: int,
    left: int,
    height: int,
    width: int,
    runs: np.ndarray,
) -> int:
    """Fill `runs` as `swept` describes, by piece and then by row, and return their number.

    A piece gives up to two runs in a row. One holds the cells that it passes through, which keeps even the thinnest
    line connected, and the other holds the cells that are near it.
    """

    # numba inlines a nested function. A kernel of its own would count references to the ruler's knots for each cell.
    def is_near(widened: _WideSegment, column: int, row: int) -> bool:
        """Whether a cell is within a wide segment's radius."""
        verdict = _quick_verdict(widened, column, row)
        if verdict != _UNSURE:
            return verdict == _NEAR
        true_step = _step_towards(widened.segment, Point(column + 0.5, row + 0.5), ruler)
        return _is_within(widened.segment, column, row, true_step, widened.radius, widened.touched)

    right = left + width
    count = 0
    for piece in range(len(pieces)):
        segment = _downwards(vertex(points, pieces[piece, FROM_VERTEX]), vertex(points, pieces[piece, TO_VERTEX]))
        radius = radii[pieces[piece, SEGMENT_OWNER]]
        margin = pieces[piece, SEGMENT_MARGIN]
        step = _step_at(ruler, segment.start)
        doubt = ruler.drift * _most_cells_from_start(segment, margin)
        widened = _WideSegment(segment, radius, margin, touched, step, doubt)
        first_row, end_row = _cells_between(segment.start.y, segment.end.y)
        for row in range(max(first_row - margin, top), min(end_row + margin, top + height)):
            if first_row <= row < end_row:
                start, end = _columns_passed(segment, row, row + 1)
                start = max(start, left)
                end = min(end, right)
                count = _add_run(runs, count, row - top, start - left, end - left, piece)
            if radius > 0:
                start, end = _columns_in_margin(widened, row)
                start = max(start, left)
                end = min(end, right)
                # The cells near a segment are consecutive, so only the ends need testing.
                while start < end and not is_near(widened, start, row):
                    start += 1
                while start < end and not is_near(widened, end - 1, row):
                    end -= 1
                count = _add_run(runs, count, row - top, start - left, end - left, piece)
    return count


@kernel
def _downwards(a: Point, b: Point) -> Segment:
    """The segment between two points that starts at the upper one."""
    return Segment(a, b) if a.y <= b.y else Segment(b, a)


@kernel
def _most_cells_from_start(segment: Segment, margin: int) -> float:
    """The most columns plus rows from a downward segment's start to a place within `margin` cells of the segment."""
    start, end = segment
    return abs(end.x - start.x) + end.y - start.y + 2 * margin


@kernel
def _add_run(runs: np.ndarray, count: int, row: int, start: int, end: int, piece: int) -> int:
    """Write a run to `runs[count]` unless it is empty, and return the new count."""
    if start >= end:
        return count
    runs[count, ROW] = row
    runs[count, START] = start
    runs[count, END] = end
    runs[count, ID] = piece
    return count + 1


@kernel
def _cells_between(low: float, high: float) -> tuple[int, int]:
    """The first and the end cell that a range along one axis passes through. A range on a border gets the next cell."""
    first = math.floor(low)
    return first, max(math.ceil(high), first + 1)


@kernel
def _columns_passed(segment: Segment, top: int, bottom: int) -> tuple[int, int]:
    """The first and the end column that a segment, which points down, passes through between two heights."""
    upper, lower = segment
    dx = lower.x - upper.x
    dy = lower.y - upper.y
    entry_x = upper.x
    if upper.y < min(top, lower.y):
        entry_x = upper.x + (top - upper.y) * dx / dy
    exit_x = lower.x
    if max(bottom, upper.y) < lower.y:
        exit_x = upper.x + (bottom - upper.y) * dx / dy
    return _cells_between(min(entry_x, exit_x), max(entry_x, exit_x))


@kernel
def _columns_in_margin(widened: _WideSegment, row: int) -> tuple[int, int]:
    """The first and the end column of the cells in a row that are within a wide segment's margin."""
    margin = widened.margin
    start, end = _columns_passed(widened.segment, row - margin, row + 1 + margin)
    return start - margin, end + margin


@kernel
def _quick_verdict(widened: _WideSegment, column: int, row: int) -> int:
    """Whether a cell is _NEAR or _FAR by the step at the segment's start, or _UNSURE if its error may matter.

    That leaves only the cells at very nearly the radius for the slow work of finding their own step.
    """
    segment, radius, _, touched, step, doubt = widened
    if doubt < MOST_DOUBT:
        if not _is_within(segment, column, row, step, radius * (1 + doubt), touched):
            return _FAR
        if doubt == 0 or _is_within(segment, column, row, step, radius * (1 - doubt), touched):
            return _NEAR
    return _UNSURE


@kernel
def _is_within(segment: Segment, column: int, row: int, step: _Step, radius: float, touched: bool) -> bool:
    """Whether a cell's centre, or with `touched` any part of it, is within `radius` metres of a segment."""
    centre = Point(column + 0.5, row + 0.5)
    if _closest(segment, centre, step).squared_metres <= radius * radius:
        return True
    return touched and _is_outline_within(segment, column, row, step, radius)


@kernel
def _is_outline_within(segment: Segment, column: int, row: int, step: _Step, radius: float) -> bool:
    """Whether a cell's outline comes closer than `radius` metres to a segment that does not cross it.

    Two segments that do not cross are closest at an end of one of them. Just the radius is not close enough, because
    the cell would then share no area with the wide segment.
    """
    left, right = float(column), float(column + 1)
    top, bottom = float(row), float(row + 1)
    top_left, top_right = Point(left, top), Point(right, top)
    bottom_left, bottom_right = Point(left, bottom), Point(right, bottom)

    def is_side_within(corner: Point, next_corner: Point) -> bool:
        """Whether one side is that close. The next side covers the case that `next_corner` is its closest place."""
        side = Segment(corner, next_corner)
        from_start = _closest(side, segment.start, step).squared_metres
        from_end = _closest(side, segment.end, step).squared_metres
        from_corner = _closest(segment, corner, step).squared_metres
        return min(from_start, from_end, from_corner) < radius * radius

    return (
        is_side_within(top_left, top_right)
        or is_side_within(top_right, bottom_right)
        or is_side_within(bottom_right, bottom_left)
        or is_side_within(bottom_left, top_left)
    )


@kernel
def _closest(segment: Segment, point: Point, step: _Step) -> _Closest:
    """The place on a segment that is the fewest metres from a point, where one step holds for both."""
    east, north = _metres_between(segment.start, segment.end, step)
    point_east, point_north = _metres_between(segment.start, point, step)
    squared_length = east * east + north * north
    along = 0.0
    if squared_length != 0:
        projection = (point_east * east + point_north * north) / squared_length
        along = min(max(projection, 0.0), 1.0)
    gap_east = point_east - along * east
    gap_north = point_north - along * north
    return _Closest(gap_east * gap_east + gap_north * gap_north, along)


@kernel
def _metres_between(start: Point, end: Point, step: _Step) -> tuple[float, float]:
    """How many metres east and north of one point another lies."""
    columns = end.x - start.x
    rows = end.y - start.y
    east = step.east_per_column * columns + step.east_per_row * rows
    north = step.north_per_column * columns + step.north_per_row * rows
    return east, north


@kernel
def _step_towards(segment: Segment, point: Point, ruler: Ruler) -> _Step:
    """The step halfway from a point to a segment, which measures that way truly although the scale changes on it."""
    start, end = segment
    along = _closest(segment, point, _step_at(ruler, point)).along
    closest = Point(_blend(start.x, end.x, along), _blend(start.y, end.y, along))
    halfway = Point((closest.x + point.x) / 2, (closest.y + point.y) / 2)
    return _step_at(ruler, halfway)


@kernel
def _step_at(ruler: Ruler, point: Point) -> _Step:
    """The step at a point, interpolated bilinearly between the ruler's knots. Beyond them, the outermost ones hold."""
    knots = ruler.knots
    upper, lower, down = _knots_around((point.y - ruler.top) / ruler.spacing, knots.shape[0])
    before, after, across = _knots_around((point.x - ruler.left) / ruler.spacing, knots.shape[1])

    def entry(i: int, j: int) -> float:
        """The matrix's entry in row i and column j."""
        above = _blend(knots[upper, before, i, j], knots[upper, after, i, j], across)
        below = _blend(knots[lower, before, i, j], knots[lower, after, i, j], across)
        return _blend(above, below, down)

    return _Step(entry(0, 0), entry(0, 1), entry(1, 0), entry(1, 1))


@kernel
def _knots_around(position: float, count: int) -> tuple[int, int, float]:
    """Of `count` knots at 0, 1, 2 and so on: the two around a position, and the share of the second."""
    held = min(max(position, 0.0), count - 1.0)
    before = int(held)
    after = min(before + 1, count - 1)
    return before, after, held - before


@kernel
def _blend(first: float, second: float, share: float) -> float:
    """The value that lies a share of the way from one value to another."""
    return float(first + share * (second - first))


def heights(
    points: np.ndarray, pieces: np.ndarray, runs: np.ndarray, ruler: Ruler, window: Window
) -> tuple[np.ndarray, np.ndarray]:
    """The cells of the runs from `swept`, and for each the Z of the owner's place that is closest to its centre.

    The cells are runs of one cell, with the owner as id, sorted by owner, row and column. An owner has each cell once,
    and where two of its places are equally close, the lower Z wins.
    """
    top, left, height, width = window
    cells = single_cells(runs)
    distances, levels = _heights(points, pieces, cells, ruler, top, left)
    cells[:, ID] = pieces[cells[:, ID], SEGMENT_OWNER]
    # A key stands for one cell of one owner. Sorting puts the best of each key's entries first.
    keys = (cells[:, ID].astype(np.int64) * height + cells[:, ROW]) * width + cells[:, START]
    order = np.lexsort((levels, distances, keys))
    _, first_of_each_key = np.unique(keys[order], return_index=True)
    best = order[first_of_each_key]
    return cells[best], levels[best]


@kernel
def _heights(
    points: np.ndarray, pieces: np.ndarray, cells: np.ndarray, ruler: Ruler, top: int, left: int
) -> tuple[np.ndarray, np.ndarray]:
    """Two float64 for each cell: the squared metres from its centre to its piece, and Z at the piece's closest place.

    `cells` holds runs of one cell, which count from `top` and `left` and have an index into `pieces` as id.
    """
    distances = np.empty(len(cells))
    levels = np.empty(len(cells))
    is_even = ruler.drift == 0
    even_step = _step_at(ruler, Point(0.0, 0.0))
    for i in range(len(cells)):
        from_vertex = pieces[cells[i, ID], FROM_VERTEX]
        to_vertex = pieces[cells[i, ID], TO_VERTEX]
        segment = Segment(vertex(points, from_vertex), vertex(points, to_vertex))
        centre = Point(left + int(cells[i, START]) + 0.5, top + int(cells[i, ROW]) + 0.5)
        step = even_step if is_even else _step_towards(segment, centre, ruler)
        closest = _closest(segment, centre, step)
        from_z = float(points[from_vertex, Z])
        to_z = float(points[to_vertex, Z])
        distances[i] = closest.squared_metres
        # Blending all the way could miss the last vertex's Z by a rounding error.
        levels[i] = to_z if closest.along == 1 else _blend(from_z, to_z, closest.along)
    return distances, levels
