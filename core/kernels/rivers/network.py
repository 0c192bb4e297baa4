"""Tracing lines into river cells, and numbering those as the nodes of a network. Coordinates are in cells.

A place belongs to the cell whose left and upper border it lies on, so two lines that meet always share a cell. Where a
line passes exactly through a corner, it goes by the cell in the right-hand column, whichever way it was drawn.

    position  The Z of a vertex: a number that grows along each line, and from each line to the next.
    visit     A line's entering a cell, or leaving the grid.
    key       A cell's row * width + column.
    reach     A stretch of a line from one junction to the next.
    node      A number from 0. The river cells come first, row by row. The others stand for places outside the grid,
              which have no elevation and only carry a level on.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..arithmetic import unsigned, wide
from ..geometry.metric import SampledMetric, blend, jacobian_at, metres_between, place_along
from ..geometry.shapes import FIRST, STOP, Point, Segment, Shapes, Z, vertex
from ..jit import inlined, kernel

OUTSIDE = -1  # In place of a cell, for all that a line does between leaving the grid and returning.
FROM, TO = range(2)  # The columns of an array that has a row for each reach, with its two ends as they were drawn.


class Visits(NamedTuple):
    """An entry for each time that a line enters a cell or leaves the grid."""

    cells: np.ndarray  # int64: the key, or OUTSIDE.
    positions: np.ndarray  # float64: where on its line that happens.


class ReachNodes(NamedTuple):
    """Reach `i` passes `nodes[firsts[i] : firsts[i + 1]]`, in the order in which it was drawn. A node may repeat."""

    nodes: np.ndarray  # int32.
    firsts: np.ndarray  # int64.
    node_count: int


class _Span(NamedTuple):
    """The positions of a segment."""

    start: float
    after_start: float  # The next number there is.
    end: float


def visits(lines: Shapes, shape: tuple[int, int], room: int) -> Visits:
    """The visits of each path in turn. `room` comes from `most_visits`."""
    height, width = shape
    found = Visits(np.empty(room, np.int64), np.empty(room))
    count = _visits(lines.points, lines.paths, height, width, found.cells, found.positions)
    return Visits(found.cells[:count], found.positions[:count])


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


@inlined
def _cell_of(coordinate: float, size: int) -> int:
    """The row or column of a coordinate. All that is beyond the grid counts as the first one beyond it."""
    return math.floor(min(max(coordinate, -1.0), float(size)))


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


@inlined
def _position(span: _Span, share: float) -> float:
    """The position that lies a share of the way along a segment, but after its start."""
    return min(max(blend(span.start, span.end, share), span.after_start), span.end)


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


@kernel
def metres_on_grid(points: np.ndarray, paths: np.ndarray, height: int, width: int, metric: SampledMetric) -> np.ndarray:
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
            east, north = metres_between(start, end, jacobian_at(metric, middle))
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


@kernel
def numbered_cells(cells: np.ndarray, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """From the keys of visits, which are overwritten: the distinct keys in order, and each visit's place among them.

    A place is an int32, or OUTSIDE. The visits are sorted by column and then by row, each time by counting. They take
    along what the next pass needs, so every pass reads its input in order. That is 2.8 times as fast as `np.unique`.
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
    _add_up(column_firsts)
    _add_up(row_firsts)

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
def _add_up(counts: np.ndarray) -> None:
    """Replace each count in place by the sum of those up to it."""
    for i in range(1, len(counts)):
        counts[i] += counts[i - 1]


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
    """Of each key. It divides only where the row changes, so for sorted keys it is twice as fast as `np.divmod`."""
    rows = np.empty(len(keys), np.int64)
    columns = np.empty(len(keys), np.int64)
    row = 0
    for i in range(len(keys)):
        if not 0 <= keys[i] - row * width < width:
            row = keys[i] // width
        rows[i] = row
        columns[i] = keys[i] - row * width
    return rows, columns


@kernel
def reach_nodes(
    visited: np.ndarray,
    visits_of_reaches: np.ndarray,
    own_firsts: np.ndarray,
    junctions: np.ndarray,
    cell_count: int,
    junction_count: int,
) -> ReachNodes:
    """From each visit's node or OUTSIDE, and the visit and the junction that each reach was drawn FROM and TO.

    `own_firsts` holds the first visit of each reach's line. The one before that stands for the line's start outside the
    grid. Each junction has a node, which the reaches that end there share if that is outside the grid.
    """
    reach_count = len(junctions)
    firsts = np.zeros(reach_count + 1, np.int64)
    for reach in range(reach_count):
        visit_count = visits_of_reaches[reach, TO] - visits_of_reaches[reach, FROM] + 1
        firsts[reach + 1] = firsts[reach] + max(visit_count, 2)  # One visit outside may lead to another junction.

    nodes = np.empty(firsts[reach_count], np.int32)
    node_count = cell_count + junction_count
    for reach in range(reach_count):
        first = firsts[reach]
        last = firsts[reach + 1] - 1
        for place in range(first, last + 1):
            visit = min(visits_of_reaches[reach, FROM] + place - first, visits_of_reaches[reach, TO])
            node = visited[visit] if visit >= own_firsts[reach] else OUTSIDE
            if node != OUTSIDE:
                nodes[place] = node
            elif place in (first, last):
                nodes[place] = cell_count + junctions[reach, FROM if place == first else TO]
            else:
                nodes[place] = node_count
                node_count += 1
    return ReachNodes(nodes, firsts, node_count)


@kernel
def values_at_ends(reaches: ReachNodes, values: np.ndarray) -> np.ndarray:
    """For each reach, the value of the node nearest each of its ends that has one. NaN stands for none."""
    nodes, firsts, _ = reaches
    found = np.full((len(firsts) - 1, 2), np.nan)
    for reach in range(len(found)):
        for place in range(firsts[reach], firsts[reach + 1]):
            if not math.isnan(values[nodes[place]]):
                found[reach, FROM] = values[nodes[place]]
                break
        for place in range(firsts[reach + 1] - 1, firsts[reach] - 1, -1):
            if not math.isnan(values[nodes[place]]):
                found[reach, TO] = values[nodes[place]]
                break
    return found


@kernel
def highest_by_node(reaches: ReachNodes, values: np.ndarray) -> np.ndarray:
    """From a float64 for each reach: for each node the highest among the reaches that pass it, or -infinity."""
    nodes, firsts, node_count = reaches
    highest = np.full(node_count, -np.inf)
    for reach in range(len(values)):
        for place in range(firsts[reach], firsts[reach + 1]):
            highest[nodes[place]] = max(highest[nodes[place]], values[reach])
    return highest


def highest_along(reaches: ReachNodes, values: np.ndarray) -> np.ndarray:
    """From a float64 for each node: for each reach the highest among its nodes, or NaN if all are."""
    return np.fmax.reduceat(values[reaches.nodes], reaches.firsts[:-1])
