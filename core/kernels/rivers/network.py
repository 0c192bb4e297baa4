"""Tracing lines into river cells, and finding where they touch. Coordinates are in cells."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..casts import unsigned, wide
from ..geometry.lines import Jacobian, Ruler, blend, closest_place, metres_between, place_along, step_at
from ..geometry.shapes import FIRST, STOP, Point, Segment, Shapes, X, Y, Z, vertex
from ..jit import inlined, kernel
from ..union_find import join_roots, root_of

## The cells that lines pass through, in order. Coordinates are in cells.
##
## A place belongs to the cell whose left and upper border it lies on, so two lines that meet always share a cell. Where a
## line passes exactly through a corner, it goes by the cell in the right-hand column, whichever way it was drawn.
##
## The Z of a vertex is its *position*: a number that grows along each line, and from each line to the next.


OUTSIDE = -1  # In place of a cell, for all that a line does between leaving the grid and returning.


class Visits(NamedTuple):
    """An entry for each time that a line enters a cell or leaves the grid."""

    cells: np.ndarray  # int64: row * width + column, or OUTSIDE.
    positions: np.ndarray  # float64: where on its line that happens.


def visits(lines: Shapes, shape: tuple[int, int], room: int) -> Visits:
    """The visits of each path in turn. `room` comes from `most_visits`."""
    height, width = shape
    found = Visits(np.empty(room, np.int64), np.empty(room))
    count = _visits(lines.points, lines.paths, height, width, found.cells, found.positions)
    return Visits(found.cells[:count], found.positions[:count])


@kernel
def most_visits(points: np.ndarray, paths: np.ndarray, height: int, width: int) -> int:
    """A number that the visits of some paths to a grid do not exceed."""
    count = len(paths)
    for path in range(len(paths)):
        for i in range(paths[path, FIRST], paths[path, STOP] - 1):
            start = vertex(points, i)
            end = vertex(points, i + 1)
            count += abs(_cell_of(end.x, width) - _cell_of(start.x, width))
            count += abs(_cell_of(end.y, height) - _cell_of(start.y, height))
    return count


@inlined
def _cell_of(coordinate: float, size: int) -> int:
    """The row or column of a coordinate. All that is beyond the grid counts as the first one beyond it."""
    return math.floor(min(max(coordinate, -1.0), float(size)))


@kernel
def _visits(
    points: np.ndarray, paths: np.ndarray, height: int, width: int, cells: np.ndarray, positions: np.ndarray
) -> int:
    """Fill the two arrays of `Visits`, and return the number of visits.

    A path that starts outside the grid has no visit until it enters. The last visit at or before a vertex's position
    is that of the vertex's own cell.
    """

    def enter(count: int, first: int, row: int, column: int, position: float) -> int:
        """Note the move into a cell, on a path whose visits begin at `first`. Returns the new count."""
        is_inside = 0 <= row < height and 0 <= column < width
        was_inside = count > first and cells[count - 1] != OUTSIDE
        if not is_inside and not was_inside:
            return count
        cells[count] = row * width + column if is_inside else OUTSIDE
        positions[count] = max(position, positions[count - 1]) if count > first else position
        return count + 1

    count = 0
    for path in range(len(paths)):
        first = count
        origin = vertex(points, paths[path, FIRST])
        row = _cell_of(origin.y, height)
        column = _cell_of(origin.x, width)
        count = enter(count, first, row, column, points[paths[path, FIRST], Z])
        for i in range(paths[path, FIRST], paths[path, STOP] - 1):
            start = vertex(points, i)
            end = vertex(points, i + 1)
            last_row = _cell_of(end.y, height)
            last_column = _cell_of(end.x, width)
            span = _Span(points[i, Z], np.nextafter(points[i, Z], np.inf), points[i + 1, Z])
            while row != last_row or column != last_column:
                next_row = row + _sign(last_row - row)
                row_border = max(row, next_row)
                exit_column = last_column
                if next_row != row:
                    crossed = _cell_of(_x_at(start, end, row_border), width)
                    exit_column = min(max(crossed, min(column, last_column)), max(column, last_column))
                while column != exit_column:
                    next_column = column + _sign(exit_column - column)
                    share = (max(column, next_column) - start.x) / (end.x - start.x)
                    column = next_column
                    count = enter(count, first, row, column, _position(span, share))
                if next_row != row:
                    share = (row_border - start.y) / (end.y - start.y)
                    row = next_row
                    count = enter(count, first, row, column, _position(span, share))
    return count


class _Span(NamedTuple):
    """The positions of a segment."""

    start: float
    after_start: float  # The next number there is.
    end: float


@inlined
def _position(span: _Span, share: float) -> float:
    """The position that lies a share of the way along a segment, but after its start."""
    return min(max(blend(span.start, span.end, share), span.after_start), span.end)


@inlined
def _sign(number: int) -> int:
    return int(number > 0) - int(number < 0)


@inlined
def _x_at(start: Point, end: Point, y: int) -> float:
    """Where a segment that is not level reaches a height. It is worked out from the upper end, to round alike."""
    upper, lower = (start, end) if start.y < end.y else (end, start)
    if y == lower.y:
        return lower.x
    return upper.x + (y - upper.y) * (lower.x - upper.x) / (lower.y - upper.y)


@kernel
def metres_on_grid(points: np.ndarray, paths: np.ndarray, height: int, width: int, ruler: Ruler) -> np.ndarray:
    """For each path, the length of what it has on the grid."""
    lengths = np.zeros(len(paths))
    for path in range(len(paths)):
        for i in range(paths[path, FIRST], paths[path, STOP] - 1):
            start = vertex(points, i)
            end = vertex(points, i + 1)
            x_from, x_to = _shares_within(start.x, end.x, width)
            y_from, y_to = _shares_within(start.y, end.y, height)
            entry = max(x_from, y_from)
            share = min(x_to, y_to) - entry
            if share <= 0:
                continue
            middle = place_along(Segment(start, end), entry + share / 2)
            east, north = metres_between(start, end, step_at(ruler, middle))
            lengths[path] += share * math.hypot(east, north)
    return lengths


@inlined
def _shares_within(start: float, end: float, size: int) -> tuple[float, float]:
    """From which share of the way to which a coordinate is between 0 and `size`. They are in order if it ever is."""
    if start == end:
        return 0.0, (1.0 if 0 <= start < size else 0.0)
    at_zero = -start / (end - start)
    at_size = (size - start) / (end - start)
    return max(min(at_zero, at_size), 0.0), min(max(at_zero, at_size), 1.0)


## Numbering the river cells, and finding them again. A cell's *key* is row * width + column.


@kernel
def numbered_cells(cells: np.ndarray, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """From the keys of visits, which are overwritten: the distinct keys in order, and each visit's place among them.

    A place is an int32, or OUTSIDE. The visits are sorted by column and then by row, each time by counting. They take
    along what the next step needs, so every step reads its input in order.
    """
    column_firsts = np.zeros(width + 1, np.int32)
    row_firsts = np.zeros(height + 1, np.int32)
    places = np.empty(len(cells), np.int32)  # At first, the rows.
    for visit in range(len(cells)):
        places[visit] = OUTSIDE
        if cells[visit] != OUTSIDE:
            row = unsigned(cells[visit]) // unsigned(width)
            column = unsigned(cells[visit]) - row * unsigned(width)
            places[visit], cells[visit] = row, column
            row_firsts[row + unsigned(1)] += 1
            column_firsts[column + unsigned(1)] += 1
    column_firsts[:] = np.cumsum(column_firsts)
    row_firsts[:] = np.cumsum(row_firsts)

    by_column = np.empty(column_firsts[width], np.int64)
    next_places = column_firsts.copy()
    for visit in range(len(cells)):
        if cells[visit] != OUTSIDE:
            by_column[unsigned(next_places[unsigned(cells[visit])])] = _pair(wide(places[visit]), visit)
            next_places[unsigned(cells[visit])] += 1

    by_row = cells
    next_places = row_firsts.copy()
    for column in range(width):
        for i in range(unsigned(column_firsts[column]), unsigned(column_firsts[column + 1])):
            row, visit = _parts(by_column[i])
            by_row[unsigned(next_places[row])] = _pair(column, wide(visit))
            next_places[row] += 1

    keys = cells  # There are never more of them than visits that have been read.
    count = 0
    for row in range(height):
        for i in range(unsigned(row_firsts[row]), unsigned(row_firsts[row + 1])):
            column, visit = _parts(by_row[i])
            key = row * width + wide(column)
            if count == 0 or key != keys[unsigned(count - 1)]:
                keys[unsigned(count)] = key
                count += 1
            places[visit] = count - 1
    return keys[:count], places


@inlined
def _pair(first: int, second: int) -> int:
    """Two numbers from 0 to 2**31 as one."""
    return (first << 32) | second


@inlined
def _parts(pair: int) -> tuple[int, int]:
    return unsigned(pair >> 32), unsigned(pair & 0xFFFFFFFF)


@kernel
def cells_in(keys: np.ndarray, width: int, top: int, left: int, bottom: int, right: int, most: int) -> np.ndarray:
    """The places among sorted keys of the cells in a window, in order. It stops at the row that brings it to `most`."""
    firsts = np.empty(bottom - top, np.int64)
    stops = np.empty(bottom - top, np.int64)
    place = count = rows = 0
    while rows < bottom - top and count < most:
        row_start = (top + rows) * width
        firsts[rows] = _first_from(keys, place, row_start + left)
        stops[rows] = place = _first_from(keys, firsts[rows], row_start + right)
        count += stops[rows] - firsts[rows]
        rows += 1

    found = np.empty(count, np.int64)
    count = 0
    for row in range(rows):
        for place in range(firsts[row], stops[row]):
            found[unsigned(count)] = place
            count += 1
    return found


@inlined
def _first_from(keys: np.ndarray, place: int, key: int) -> int:
    """The place of the first key that is not below `key`, which is not before `place`. The search widens from there."""
    stride = 1
    while place + stride < len(keys) and keys[unsigned(place + stride)] < key:
        place += stride
        stride *= 2
    stop = min(place + stride, len(keys))
    while place < stop:
        middle = (place + stop) // 2
        if keys[unsigned(middle)] < key:
            place = middle + 1
        else:
            stop = middle
    return place


@kernel
def rows_and_columns(keys: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Of each key. It is fastest for sorted ones, since it divides only where the row changes."""
    rows = np.empty(len(keys), np.int64)
    columns = np.empty(len(keys), np.int64)
    row = 0
    for i in range(len(keys)):
        if not 0 <= keys[i] - row * width < width:
            row = keys[i] // width
        rows[i] = row
        columns[i] = keys[i] - row * width
    return rows, columns


## Where the ends of lines touch lines. Coordinates are in cells, and Z is the position, as in `visits`.


CROWD = 16  # An end or a segment that has touched other lines so often is *crowded*.
_IN_CELLS = Jacobian(1.0, 0.0, 0.0, 1.0)


class Touches(NamedTuple):
    ends: np.ndarray
    positions: np.ndarray  # The nearest on the segment.
    gaps: np.ndarray  # In cells.


def touches(lines: Shapes, ends: np.ndarray, end_paths: np.ndarray, tolerances: np.ndarray, height: int) -> Touches:
    """An entry for each pair of an end, by its index, and a segment within its tolerance, in the order of the segments.

    `ends` has a row (x, y) for each end, and `end_paths` the index of its path. Those that are not in the grid's rows
    are passed over. So is a segment that has the end as a vertex.

    Where many lines end in one spot, the pairs would grow with the square of their number. So a crowded end and a
    crowded segment are left out if other pairs already connect their paths. Which those are follows the coordinates,
    and not the order of the paths.
    """
    rows = np.floor(ends[:, Y])
    by_row = np.lexsort((ends[:, Y], ends[:, X], rows))
    first_in_row = np.searchsorted(rows[by_row], np.arange(height + 1))
    found, segments = _touches(
        lines, _by_coordinates(lines), ends[by_row], end_paths[by_row], tolerances[by_row], first_in_row
    )
    order = np.argsort(segments, kind="stable")
    return Touches(by_row[found.ends[order]], found.positions[order], found.gaps[order])


def _by_coordinates(lines: Shapes) -> np.ndarray:
    """The indexes that sort the paths by the sums of their x and of their y."""
    sum_x, sum_y = (np.add.reduceat(lines.points[:, axis], lines.paths[:, FIRST]) for axis in (X, Y))
    return np.lexsort((sum_y, sum_x))


@kernel
def _touches(
    lines: Shapes,
    order: np.ndarray,
    ends: np.ndarray,
    end_paths: np.ndarray,
    tolerances: np.ndarray,
    first_in_row: np.ndarray,
) -> tuple[Touches, np.ndarray]:
    """As `touches`, for the paths in the given order, and with the first vertex of each segment.

    The ends are sorted by row and then by x. `first_in_row` has one entry more than the rows.
    """
    points, paths = lines
    found = []
    positions = []
    gaps = []
    segments = []
    networks = np.arange(len(paths), dtype=np.int32)  # The paths that the pairs so far connect, as disjoint sets.
    end_counts = np.zeros(len(ends), np.int64)
    # The ends from `k` to before `skips[k]` are in one network, and all are crowded if `k` is.
    skips = np.arange(1, len(ends) + 1)

    def is_crowded_in(k: int, network: int) -> bool:
        return bool(end_counts[k] >= CROWD and root_of(networks, end_paths[k]) == network)

    def past_crowd(first: int, stop: int, network: int) -> int:
        """The first end from `first` on that is not a crowded one of the network, or any number from `stop` on."""
        past = first
        while past < stop and is_crowded_in(past, network):
            past = skips[past]
        while first < past:
            following = skips[first]
            skips[first] = past
            first = following
        return past

    widest = tolerances.max() if len(tolerances) else 0.0
    height = len(first_in_row) - 1
    for path in order:
        for i in range(paths[path, FIRST], paths[path, STOP] - 1):
            segment = Segment(vertex(points, i), vertex(points, i + 1))
            segment_count = 0
            top = max(min(segment.start.y, segment.end.y) - widest, 0.0)
            bottom = min(max(segment.start.y, segment.end.y) + widest, height - 1.0)
            for row in range(math.floor(top), math.floor(bottom) + 1):
                left, right = _x_between(segment, row - widest, row + 1 + widest)
                stop = first_in_row[row + 1]
                k = _first_end_from(ends, first_in_row[row], stop, left - widest)
                while k < stop and ends[k, X] <= right + widest:
                    if segment_count >= CROWD and is_crowded_in(k, root_of(networks, path)):
                        k = past_crowd(k, stop, root_of(networks, path))
                        continue
                    end = vertex(ends, k)
                    closest = closest_place(segment, end, _IN_CELLS)
                    if closest.squared_metres <= tolerances[k] ** 2 and end not in (segment.start, segment.end):
                        found.append(k)
                        positions.append(blend(points[i, Z], points[i + 1, Z], closest.along))
                        gaps.append(math.sqrt(closest.squared_metres))
                        segments.append(i)
                        if end_paths[k] != path:
                            end_counts[k] += 1
                            segment_count += 1
                            join_roots(networks, root_of(networks, path), root_of(networks, end_paths[k]))
                    k += 1
    pairs = Touches(np.array(found, np.int64), np.array(positions, np.float64), np.array(gaps, np.float64))
    return pairs, np.array(segments, np.int64)


@inlined
def _x_between(segment: Segment, top: float, bottom: float) -> tuple[float, float]:
    """The lowest and the highest x that a segment has between two heights, which it must reach."""
    start, end = segment
    if start.y == end.y:
        return min(start.x, end.x), max(start.x, end.x)
    at_top = blend(start.x, end.x, min(max((top - start.y) / (end.y - start.y), 0.0), 1.0))
    at_bottom = blend(start.x, end.x, min(max((bottom - start.y) / (end.y - start.y), 0.0), 1.0))
    return min(at_top, at_bottom), max(at_top, at_bottom)


@inlined
def _first_end_from(ends: np.ndarray, first: int, stop: int, x: float) -> int:
    """The first of `ends[first:stop]`, which are sorted by x, that is not left of `x`; `stop` if all are."""
    while first < stop:
        middle = (first + stop) // 2
        if ends[middle, X] < x:
            first = middle + 1
        else:
            stop = middle
    return first
