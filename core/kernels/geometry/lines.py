"""Rasterizing lines and points, with a width in metres. Coordinates are in cells, and `metric` turns them into metres.

A *piece* is a row of `segments`. The cells that a wide one takes are found row by row, from its outline.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..jit import inlined, kernel
from ..runs import END, ID, RUN_FIELDS, START, counting_up, no_runs, portions, put_run, union
from .metric import MOST_DOUBT, Jacobian, SampledMetric, closest_place, jacobian_at, jacobian_towards, place_along
from .shapes import (
    FIRST,
    MARGIN,
    OPEN,
    OWNER,
    PART,
    STOP,
    Point,
    Segment,
    Shapes,
    Window,
    Y,
    vertex,
    vertex_counts,
)

FROM_VERTEX, TO_VERTEX, SEGMENT_OWNER, SEGMENT_MARGIN = range(4)  # The columns of `segments`.
_MOST_ROWS = 2**22  # Of all the segments that are rasterized at once.
_SPARE_COLUMNS = 0.01  # By which an outline is widened, so that rounding loses no cell.
_BEYOND_ANY_GRID = 2.0**40  # Keeps the columns of an absurd width within what an integer holds.
_AT_RADIUS = 1e-9  # A centre whose distance differs from the radius by less than this share lies on the outline.
_STRAIGHT_ABOVE = 1e-6  # In columns. A centre that is less far to the side of a place lies above or below it.
_NO_RUN = -1
_LEFT, _RIGHT = -1, 1


class _WideSegment(NamedTuple):
    """A segment with its width."""

    segment: Segment  # It points down, so that its cells do not depend on which way it was drawn.
    radius: float  # In metres.
    margin: int  # The most cells that the radius spans.
    touched: bool  # Whether any part of a cell may be within the radius, or only its centre.
    jacobian: Jacobian  # At the segment's start.
    doubt: float  # The share by which that Jacobian may be off anywhere within the margin.


class _Outline(NamedTuple):
    """A shape that holds the centres of all cells near a wide segment: the places within `radius` of the segment.

    It is measured in metres from the segment's start, *across* along the rows, and *down* at right angles to them.
    """

    across_per_column: float
    across_per_row: float  # It is 0 unless the cells are sheared.
    down_per_row: float
    end_across: float
    end_down: float
    radius: float
    lean: float  # How much further down the segment lies than the places at `radius` on its right.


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


def rasterize_lines(
    points: np.ndarray,
    pieces: np.ndarray,
    radii: np.ndarray,
    metric: SampledMetric,
    touched: bool,
    window: Window,
    rough: bool = False,
) -> np.ndarray:
    """The `union` of the cells that the `pieces`, which are rows of `segments`, pass through or come near.

    Near is within `radii[owner]` metres of the centre, or with `touched` of any part of the cell. The runs count from
    the window's corner, and have the owner as id.

    Each cell that a line passes through shares a side with the next, so no water slips between two of them.

    Only the cells within a piece's margin are tried, so the caller must have set margins that cover the radii.

    `rough` is faster, for a caller that measures each cell anyway. It may add some cells that are not near.
    """
    top, left, height, width = window
    rises = np.abs(points[pieces[:, FROM_VERTEX], Y] - points[pieces[:, TO_VERTEX], Y])
    # A piece reaches beyond each of its ends by its margin and by part of a row.
    most_rows = np.minimum(rises + 2 * pieces[:, SEGMENT_MARGIN] + 2, height)
    found = [no_runs()]
    for portion in portions(most_rows, _MOST_ROWS):
        most_runs = 2 * (int(most_rows[portion].sum()) + 1)  # `_rasterize` gives up to two in a row.
        runs = np.empty((most_runs, RUN_FIELDS), np.int32)
        count = _rasterize(points, pieces[portion], radii, metric, touched, rough, top, left, height, width, runs)
        found.append(runs[:count].copy())
    return union(np.concatenate(found), (height, width))


@kernel
def _rasterize(
    points: np.ndarray,
    pieces: np.ndarray,
    radii: np.ndarray,
    metric: SampledMetric,
    touched: bool,
    rough: bool,
    top: int,
    left: int,
    height: int,
    width: int,
    runs: np.ndarray,
) -> int:
    """Fill `runs` with the cells that `rasterize_lines` describes, in no order, and return their number.

    A piece gives up to two runs in a row. One holds the cells that it passes through, which keeps even the thinnest
    line connected, and the other holds the cells that are near it. A run that meets the row's latest one only extends
    that, so a wide line does not leave a run for each of the many pieces that reach a row.
    """
    latest_in_row = np.full(height, _NO_RUN, np.int64)

    # numba inlines a nested function. A kernel of its own would count references to the arrays on every call.
    def is_known(row: int, start: int, end: int, owner: int) -> bool:
        """Whether the row's latest run holds these cells already."""
        latest = latest_in_row[row - top]
        if latest == _NO_RUN or runs[latest, ID] != owner:
            return False
        return bool(runs[latest, START] <= start - left and end - left <= runs[latest, END])

    def add(count: int, row: int, start: int, end: int, owner: int) -> int:
        """Add some cells, which may be none, and return the new count of runs."""
        if start >= end:
            return count
        latest = latest_in_row[row - top]
        is_owners = latest != _NO_RUN and runs[latest, ID] == owner
        if is_owners and start - left <= runs[latest, END] and runs[latest, START] <= end - left:
            runs[latest, START] = min(runs[latest, START], start - left)
            runs[latest, END] = max(runs[latest, END], end - left)
            return count
        put_run(runs, count, row - top, start - left, end - left, owner)
        latest_in_row[row - top] = count
        return count + 1

    right = left + width
    bottom = top + height
    first_open_row = top  # The owner has every cell above it. So a window deep inside a wide line is soon done.
    count = 0
    for piece in range(len(pieces)):
        segment = _downwards(vertex(points, pieces[piece, FROM_VERTEX]), vertex(points, pieces[piece, TO_VERTEX]))
        owner = pieces[piece, SEGMENT_OWNER]
        if piece > 0 and owner != pieces[piece - 1, SEGMENT_OWNER]:
            first_open_row = top
        while first_open_row < bottom and is_known(first_open_row, left, right, owner):
            first_open_row += 1
        margin = pieces[piece, SEGMENT_MARGIN]
        jacobian = jacobian_at(metric, segment.start)
        doubt = metric.drift * _most_cells_from_start(segment, margin)
        widened = _WideSegment(segment, radii[owner], margin, touched, jacobian, doubt)
        outline = _outline_of(widened)
        first_row, end_row = _cells_between(segment.start.y, segment.end.y)
        for row in range(max(first_row - margin, first_open_row), min(end_row + margin, bottom)):
            if first_row <= row < end_row:
                start, end = _columns_passed(segment, row, row + 1)
                count = add(count, row, max(start, left), min(end, right), owner)
            if widened.radius > 0:
                start, end = _columns_to_try(widened, outline, row)
                start = max(start, left)
                end = min(end, right)
                if is_known(row, start, end, owner):
                    continue
                # The cells near a segment are consecutive, so only the ends need testing.
                while not rough and start < end and not _is_near(widened, start, row, metric):
                    start += 1
                while not rough and start < end and not _is_near(widened, end - 1, row, metric):
                    end -= 1
                count = add(count, row, start, end, owner)
    return count


@inlined
def _downwards(a: Point, b: Point) -> Segment:
    """The segment between two points that starts at the upper one."""
    return Segment(a, b) if a.y <= b.y else Segment(b, a)


@inlined
def _most_cells_from_start(segment: Segment, margin: int) -> float:
    """The most columns plus rows from a downward segment's start to a place within `margin` cells of the segment."""
    start, end = segment
    return abs(end.x - start.x) + end.y - start.y + 2 * margin


@inlined
def _outline_of(widened: _WideSegment) -> _Outline:
    """The outline by the Jacobian at the segment's start, widened by that Jacobian's doubt."""
    (start, end), radius, _, touched, jacobian, doubt = widened
    column_east, row_east, column_north, row_north = jacobian
    across_per_column = math.hypot(column_east, column_north)
    across_per_row = (column_east * row_east + column_north * row_north) / across_per_column
    down_per_row = abs(column_east * row_north - column_north * row_east) / across_per_column
    end_across = (end.x - start.x) * across_per_column + (end.y - start.y) * across_per_row
    end_down = (end.y - start.y) * down_per_row

    reach = radius * (1 + doubt) + _SPARE_COLUMNS * across_per_column
    if touched:
        reach += math.hypot(across_per_column + abs(across_per_row), down_per_row) / 2  # From a centre to a corner.
    length = math.hypot(end_across, end_down)
    lean = reach * end_across / length if length > 0 else 0.0
    return _Outline(across_per_column, across_per_row, down_per_row, end_across, end_down, reach, lean)


@inlined
def _cells_between(low: float, high: float) -> tuple[int, int]:
    """The first and the end cell that a range along one axis passes through. A range on a border gets the next cell."""
    first = math.floor(low)
    return first, max(math.ceil(high), first + 1)


@kernel
def _columns_passed(segment: Segment, top: int, bottom: int) -> tuple[int, int]:
    """The first and the end column that a segment, which points down, passes through between two heights.

    A corner of four cells belongs to the right-hand column. So all segments that reach it, in the row above or the one
    below, have cells there that share a side.
    """
    upper, lower = segment
    dx = lower.x - upper.x
    dy = lower.y - upper.y
    entry_x = upper.x
    if upper.y < min(top, lower.y):
        entry_x = upper.x + (top - upper.y) * dx / dy
    exit_x = lower.x
    if max(bottom, upper.y) < lower.y:
        exit_x = upper.x + (bottom - upper.y) * dx / dy
    first, end = _cells_between(min(entry_x, exit_x), max(entry_x, exit_x))
    enters_at_corner = entry_x == end and upper.y <= top
    leaves_at_corner = exit_x == end and (lower.y >= bottom or lower.y == top)
    return first, (end + 1 if enters_at_corner or leaves_at_corner else end)


@inlined
def _columns_to_try(widened: _WideSegment, outline: _Outline, row: int) -> tuple[int, int]:
    """The first and the end column of the cells in a row that may be near a wide segment."""
    if widened.doubt >= MOST_DOUBT:  # The outline cannot be trusted, so the whole margin is tried.
        margin = widened.margin
        start, end = _columns_passed(widened.segment, row - margin, row + 1 + margin)
        return start - margin, end + margin
    origin = widened.segment.start
    rows_down = row + 0.5 - origin.y
    lowest_x = max(origin.x + _columns_to_side(outline, rows_down, _LEFT), -_BEYOND_ANY_GRID)
    highest_x = min(origin.x + _columns_to_side(outline, rows_down, _RIGHT), _BEYOND_ANY_GRID)
    return math.ceil(lowest_x - 0.5), math.floor(highest_x - 0.5) + 1


@inlined
def _columns_to_side(outline: _Outline, rows_down: float, side: int) -> float:
    """How many columns right of the segment's start the _LEFT or _RIGHT side of an outline lies, so many rows down.

    That place is on the circle around one point of the segment: the one at right angles to it, or else an end. Above
    and below the outline, both sides are at that end's own place across.
    """
    down = rows_down * outline.down_per_row
    ideal_down = down + side * outline.lean  # Of the point at right angles, if the segment were endless.
    if ideal_down <= 0:
        along = 0.0
    elif ideal_down >= outline.end_down:
        along = 1.0
    else:
        along = ideal_down / outline.end_down
    gap = down - along * outline.end_down
    half_chord = math.sqrt(max(outline.radius * outline.radius - gap * gap, 0.0))
    across = along * outline.end_across + side * half_chord
    return (across - rows_down * outline.across_per_row) / outline.across_per_column


@inlined
def _is_near(widened: _WideSegment, column: int, row: int, metric: SampledMetric) -> bool:
    """Whether a cell is within a wide segment's radius.

    The Jacobian at the segment's start decides, unless its error may matter. That leaves only the cells at very nearly
    the radius for the slow work of finding their own.
    """
    segment, radius, _, touched, jacobian, doubt = widened
    if doubt < MOST_DOUBT:
        if not _is_within(segment, column, row, jacobian, radius * (1 + doubt), touched):
            return False
        if doubt == 0 or _is_within(segment, column, row, jacobian, radius * (1 - doubt), touched):
            return True
    true_jacobian = jacobian_towards(segment, Point(column + 0.5, row + 0.5), metric)
    return _is_within(segment, column, row, true_jacobian, radius, touched)


@kernel
def _is_within(segment: Segment, column: int, row: int, jacobian: Jacobian, radius: float, touched: bool) -> bool:
    """Whether a cell's centre, or with `touched` any part of it, is within `radius` metres of a segment."""
    centre = Point(column + 0.5, row + 0.5)
    closest = closest_place(segment, centre, jacobian)
    if closest.squared_metres < (radius * (1 - _AT_RADIUS)) ** 2:
        return True
    if touched:
        return _is_outline_within(segment, column, row, jacobian, radius)
    is_on_outline = closest.squared_metres <= (radius * (1 + _AT_RADIUS)) ** 2
    return is_on_outline and _lies_left_or_below(segment, closest.along, centre)


@kernel
def _is_outline_within(segment: Segment, column: int, row: int, jacobian: Jacobian, radius: float) -> bool:
    """Whether a cell's outline comes closer than `radius` metres to a segment that does not cross it.

    Two segments that do not cross are closest at an end of one of them. Just the radius is not close enough, because
    the cell would then share no area with the wide segment.
    """
    left, right = float(column), float(column + 1)
    top, bottom = float(row), float(row + 1)
    corner = Point(left, top)
    for next_corner in (Point(right, top), Point(right, bottom), Point(left, bottom), Point(left, top)):
        # The next side covers the case that `next_corner` is the closest place.
        side = Segment(corner, next_corner)
        from_start = closest_place(side, segment.start, jacobian).squared_metres
        from_end = closest_place(side, segment.end, jacobian).squared_metres
        from_corner = closest_place(segment, corner, jacobian).squared_metres
        if min(from_start, from_end, from_corner) < radius * radius:
            return True
        corner = next_corner
    return False


@inlined
def _lies_left_or_below(segment: Segment, along: float, centre: Point) -> bool:
    """Whether the place that is a share of the way along a segment lies left of a centre, or else straight below it.

    A centre on the outline of a wide line is taken only then, as on the edge of a polygon. Taking it on both sides
    would make an even width a cell too wide.
    """
    place = place_along(segment, along)
    columns_to_centre = centre.x - place.x
    if abs(columns_to_centre) > _STRAIGHT_ABOVE:
        return columns_to_centre > 0
    return centre.y < place.y
