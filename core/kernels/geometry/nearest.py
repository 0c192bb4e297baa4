"""For each cell, the distance to the nearest part of its owner, and the level there. Coordinates are in cells.

Trying every segment for every cell would cost their product. Instead the cells are halved into ever smaller boxes, and
each box hands on only its *contenders*: the segments that may be the nearest to one of its cells.

A segment is out if the *leader*, which is the nearest at the box's centre, is nearer all over the box. The distance
from a segment is a convex function of the place, so it never falls below its tangent plane at the centre, and the
leader's distance exceeds a plane most at a corner. Four comparisons therefore settle it. What remains are about the
segments that lie opposite the box, however far away they are, so the cost follows the cells and not the width.

Where segments reach only a few cells each, it is faster to try each for all of its cells.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..arithmetic import unsigned
from ..jit import inlined, kernel
from ..runs import END, ID, ROW, START, bounds, moved, ranges
from .lines import FROM_VERTEX, SEGMENT_MARGIN, SEGMENT_OWNER, TO_VERTEX
from .metric import MOST_DOUBT, SampledMetric, blend, closest_place, jacobian_at, jacobian_towards, metres_between
from .shapes import Point, Segment, Window, Z, vertex

NO_VERTEX = -1
TOP, LEFT, BOTTOM, RIGHT = range(4)  # The columns of an int64 array of boxes, each of which is as a `_Box`.

_NO_PIECE = -1
_NOT_WANTED = -1.0  # In place of the distance of a cell that is under none of the owner's runs.
_FEW_CONTENDERS, _FEW_CELLS = 2, 32  # With either, a box is measured rather than halved.
_TIE = 1e-6  # In cells. A segment that loses by less stays a contender, so that rounding decides nothing.
_TRIES_PER_CELL = 16  # Searching costs a cell about as much as trying so many pieces for it.


class NearestPoints(NamedTuple):
    """For each cell, the nearest place on its owner's pieces."""

    metres: np.ndarray  # From the cell's centre.
    levels: np.ndarray  # The Z there, interpolated along the segment.
    vertices: np.ndarray  # int64: the index of the point that the place is, or NO_VERTEX if it lies between two.


class _NearestPieces(NamedTuple):
    """For each cell, its nearest piece and the closest place on that, both by the cell's own Jacobian."""

    pieces: np.ndarray  # int64, or _NO_PIECE.
    alongs: np.ndarray
    squared_metres: np.ndarray


class _Box(NamedTuple):
    """A rectangle of the grid's cells. Bottom and right lie just outside it."""

    top: int
    left: int
    bottom: int
    right: int


def nearest(
    points: np.ndarray,
    pieces: np.ndarray,
    runs: np.ndarray,
    metric: SampledMetric,
    window: Window,
    boxes: np.ndarray | None = None,
) -> NearestPoints:
    """The nearest place on the `pieces`, which are rows of `lines.segments`, for the cells of `single_cells(runs)`.

    `points` has Z. The runs count from the window's corner, have the owner as id, and are sorted by it. They may
    overlap. Of two places that are equally near, the lower counts. Where the scale changes, that of the cell picks the
    segment.

    The answer is right for a cell that lies within the margin of its nearest piece. Any other may get a further piece,
    or an infinite distance and the level NaN.

    A caller that knows more may give `boxes` like those of `boxes_of`, outside which a piece is the nearest to no cell.
    """
    top, left, _, _ = window
    lengths = runs[:, END] - runs[:, START]
    count = int(lengths.sum())
    found = _NearestPieces(np.empty(count, np.int64), np.empty(count), np.empty(count))
    first_runs = np.flatnonzero(np.diff(runs[:, ID], prepend=-1))
    owners = runs[first_runs, ID]
    runs_of_owners = np.column_stack([first_runs, np.append(first_runs, len(runs))[1:]])
    asked, pieces_of_owners = _pieces_of(owners, pieces)
    pieces, boxes = pieces[asked], None if boxes is None else boxes[asked]
    on_grid = moved(runs, top, left)
    whole = _Box(*bounds(on_grid)) if count else _Box(0, 0, 0, 0)
    height, width = whole.bottom - whole.top, whole.right - whole.left
    around = (whole.top, whole.left, height, width)
    levels = _end_levels(points, pieces)
    boxes = boxes_of(points, pieces, pieces[:, SEGMENT_MARGIN].astype(np.float64)) if boxes is None else boxes
    has_one_jacobian_per_row = metric.knots.shape[1] == 1
    if has_one_jacobian_per_row and _box_cells(boxes, *around) <= _TRIES_PER_CELL * count:
        _spread(points, pieces, levels, boxes, pieces_of_owners, on_grid, runs_of_owners, metric, *around, found)
    else:
        first_cells = np.cumsum(lengths) - lengths
        most_depth = int(height).bit_length() + int(width).bit_length() + 2
        _search(
            points,
            pieces,
            levels,
            pieces_of_owners,
            on_grid,
            runs_of_owners,
            first_cells,
            metric,
            whole,
            most_depth,
            found,
        )
    return _as_result(found, points, pieces, on_grid, metric)


def _pieces_of(owners: np.ndarray, pieces: np.ndarray) -> tuple[slice | np.ndarray, np.ndarray]:
    """An index of the owners' pieces, and a row per owner with its first among those and the one after its last.

    A caller asks for its owners a few at a time, so the pieces of the others must cost nothing.
    """
    firsts, stops = np.searchsorted(pieces[:, SEGMENT_OWNER], [owners, owners + 1])
    counts = stops - firsts
    new_stops = np.cumsum(counts)
    index = slice(None) if counts.sum() == len(pieces) else ranges(firsts, counts)
    return index, np.column_stack([new_stops - counts, new_stops])


@kernel
def boxes_of(points: np.ndarray, pieces: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """For each piece, the box of the cells whose centres are within its float64 margin of rows and columns."""
    boxes = np.empty((len(pieces), 4), np.int64)
    for piece in range(len(pieces)):
        start, end = _segment_of(points, pieces, piece)
        margin = margins[piece]
        boxes[piece, TOP] = math.ceil(min(start.y, end.y) - 0.5 - margin)
        boxes[piece, LEFT] = math.ceil(min(start.x, end.x) - 0.5 - margin)
        boxes[piece, BOTTOM] = math.floor(max(start.y, end.y) + 0.5 + margin)
        boxes[piece, RIGHT] = math.floor(max(start.x, end.x) + 0.5 + margin)
    return boxes


@kernel
def _end_levels(points: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """A row for each piece, with the Z at its start and at its end."""
    levels = np.empty((len(pieces), 2))
    for piece in range(len(pieces)):
        levels[piece, 0] = points[pieces[piece, FROM_VERTEX], Z]
        levels[piece, 1] = points[pieces[piece, TO_VERTEX], Z]
    return levels


@kernel
def _box_cells(boxes: np.ndarray, top: int, left: int, height: int, width: int) -> int:
    """How many cells of a window the boxes have in all."""
    count = 0
    for i in range(len(boxes)):
        rows = min(boxes[i, BOTTOM], top + height) - max(boxes[i, TOP], top)
        columns = min(boxes[i, RIGHT], left + width) - max(boxes[i, LEFT], left)
        count += max(rows, 0) * max(columns, 0)
    return count


@kernel
def _spread(
    points: np.ndarray,
    pieces: np.ndarray,
    levels: np.ndarray,
    boxes: np.ndarray,
    pieces_of_owners: np.ndarray,
    runs: np.ndarray,
    runs_of_owners: np.ndarray,
    metric: SampledMetric,
    top: int,
    left: int,
    height: int,
    width: int,
    found: _NearestPieces,
) -> None:
    """Fill `found` for the cells of the runs, which count in the grid's cells and lie in the window.

    It tries each piece for all the cells of its box. For lines up to 16 cells wide, that is 1.5 to 2 times as fast as
    `_search`, and gives the same bits.

    The metric has one Jacobian per row. `levels` comes from `_end_levels`. Both `..._of_owners` have a row per owner,
    with its first index and the one after its last.
    """
    closest_pieces, closest_alongs, closest_squares = found
    jacobians = [jacobian_at(metric, Point(0.0, top + row + 0.5)) for row in range(height)]
    # For each cell of the window, its best piece so far.
    least = np.full((height, width), _NOT_WANTED)
    alongs = np.empty((height, width))
    best = np.empty((height, width), np.int32)

    def centre_of(row: int, column: int) -> Point:
        return Point(left + column + 0.5, top + row + 0.5)

    def level_at(piece: int, along: float) -> float:
        return _level_along(levels[unsigned(piece), 0], levels[unsigned(piece), 1], along)

    def offer(piece: int) -> None:
        segment = _segment_of(points, pieces, piece)
        first_column = max(boxes[piece, LEFT] - left, 0)
        end_column = min(boxes[piece, RIGHT] - left, width)
        if first_column >= end_column:
            return
        for row in range(max(boxes[piece, TOP] - top, 0), min(boxes[piece, BOTTOM] - top, height)):
            jacobian = jacobians[row]
            for column in range(first_column, end_column):
                at = unsigned(row), unsigned(column)
                if least[at] == _NOT_WANTED:
                    continue
                squared_metres, along, _, _ = closest_place(segment, centre_of(row, column), jacobian)
                is_better = squared_metres < least[at]
                if squared_metres == least[at]:
                    is_better = level_at(piece, along) < level_at(best[at], alongs[at])
                if is_better:
                    least[at] = squared_metres
                    alongs[at] = along
                    best[at] = piece

    def cells_of(run: int) -> tuple[int, range]:
        """Its row and its columns in the window."""
        return unsigned(runs[run, ROW] - top), range(unsigned(runs[run, START] - left), unsigned(runs[run, END] - left))

    cell = unsigned(0)
    for owner in range(len(runs_of_owners)):
        own_runs = range(runs_of_owners[owner, 0], runs_of_owners[owner, 1])
        for run in own_runs:
            row, columns = cells_of(run)
            for column in columns:
                least[row, column] = np.inf
                best[row, column] = _NO_PIECE
        for piece in range(pieces_of_owners[owner, 0], pieces_of_owners[owner, 1]):
            offer(piece)
        for run in own_runs:
            row, columns = cells_of(run)
            for column in columns:
                closest_pieces[cell] = best[row, column]
                closest_alongs[cell] = alongs[row, column]
                closest_squares[cell] = least[row, column]
                cell += unsigned(1)
        if owner + 1 < len(runs_of_owners):
            for run in own_runs:
                row, columns = cells_of(run)
                for column in columns:
                    least[row, column] = _NOT_WANTED


@kernel
def _search(
    points: np.ndarray,
    pieces: np.ndarray,
    levels: np.ndarray,
    pieces_of_owners: np.ndarray,
    runs: np.ndarray,
    runs_of_owners: np.ndarray,
    first_cells: np.ndarray,
    metric: SampledMetric,
    whole: _Box,
    most_depth: int,
    found: _NearestPieces,
) -> None:
    """Fill `found`, in which the cells of run `i` begin at `first_cells[i]`. Here the runs count in the grid's cells.

    Both `..._of_owners` have a row per owner, with its first index and the one after its last.

    The search is depth first, so one list of runs and one of contenders for each depth are enough. A box fills those
    of its depth from the ones above, and the lists at depth 0 hold all that the owner has. Each further depth halves a
    side of at least two cells, so `most_depth` is enough if it is the bits of both sides of `whole`, plus 2.
    """
    run_lists = np.empty((most_depth, len(runs)), np.int32)
    piece_lists = np.empty((most_depth, len(pieces)), np.int32)
    run_counts = np.empty(most_depth, np.int64)
    piece_counts = np.empty(most_depth, np.int64)
    for owner in range(len(runs_of_owners)):
        run_counts[0] = _count_up(runs_of_owners[owner, 0], runs_of_owners[owner, 1], run_lists[0])
        piece_counts[0] = _count_up(pieces_of_owners[owner, 0], pieces_of_owners[owner, 1], piece_lists[0])
        pending = [(1, whole)]
        while pending:
            depth, half = pending.pop()
            runs_above = run_lists[depth - 1, : run_counts[depth - 1]]
            run_counts[depth], cell_count, box = _runs_in(half, runs, runs_above, run_lists[depth])
            pieces_above = piece_lists[depth - 1, : piece_counts[depth - 1]]
            piece_counts[depth] = _contenders(box, points, pieces, pieces_above, metric, piece_lists[depth])
            # Runs may overlap, and then have more cells than the box. A box of one cell cannot be halved.
            area = (box.bottom - box.top) * (box.right - box.left)
            if piece_counts[depth] <= _FEW_CONTENDERS or min(cell_count, area) <= _FEW_CELLS:
                own_runs = run_lists[depth, : run_counts[depth]]
                contenders = piece_lists[depth, : piece_counts[depth]]
                _measure(box, runs, own_runs, first_cells, points, pieces, levels, contenders, metric, found)
            else:
                first_half, second_half = _halves(box)
                pending.append((depth + 1, second_half))
                pending.append((depth + 1, first_half))


@inlined
def _count_up(first: int, stop: int, indexes: np.ndarray) -> int:
    """Write the numbers from `first` to before `stop` to the front of `indexes`, and return how many they are."""
    for number in range(first, stop):
        indexes[number - first] = number
    return stop - first


@inlined
def _runs_in(box: _Box, runs: np.ndarray, indexes: np.ndarray, kept: np.ndarray) -> tuple[int, int, _Box]:
    """Write to `kept` those `indexes` whose runs have cells in the box, of which there must be one.

    Returns their number, the number of those cells, and the smallest box that holds them.
    """
    count = 0
    cell_count = 0
    bottom, right, top, left = box  # Inside out, until a run widens it.
    for i in indexes:
        row = runs[i, ROW]
        start = max(runs[i, START], box.left)
        end = min(runs[i, END], box.right)
        if box.top <= row < box.bottom and start < end:
            kept[count] = i
            count += 1
            cell_count += end - start
            top = min(top, row)
            left = min(left, start)
            bottom = max(bottom, row + 1)
            right = max(right, end)
    return count, cell_count, _Box(top, left, bottom, right)


@inlined
def _contenders(
    box: _Box, points: np.ndarray, pieces: np.ndarray, indexes: np.ndarray, metric: SampledMetric, kept: np.ndarray
) -> int:
    """Write to `kept` those `indexes` whose pieces may be the nearest to a cell of the box. Returns their number."""
    centre = Point((box.left + box.right) / 2, (box.top + box.bottom) / 2)
    jacobian = jacobian_at(metric, centre)
    count = 0
    leader = _NO_PIECE
    least = np.inf
    for piece in indexes:
        segment = _segment_of(points, pieces, piece)
        if _may_reach(segment, pieces[piece, SEGMENT_MARGIN], box):
            kept[count] = piece
            count += 1
            squared_metres = closest_place(segment, centre, jacobian).squared_metres
            if squared_metres < least:
                leader = piece
                least = squared_metres
    doubt = metric.drift * (box.right - box.left + box.bottom - box.top)  # Of the Jacobian, within the box.
    if leader == _NO_PIECE or doubt >= MOST_DOUBT:
        return count

    leading = _segment_of(points, pieces, leader)
    tie = _TIE * math.hypot(jacobian.east_per_column, jacobian.north_per_column)

    def corner(x: float, y: float) -> tuple[float, float, float]:
        """How far east and north of the centre a corner cell lies, and the distance that loses to the leader there."""
        east, north = metres_between(centre, Point(x, y), jacobian)
        leaders_metres = math.sqrt(closest_place(leading, Point(x, y), jacobian).squared_metres)
        return east, north, leaders_metres * (1 + doubt) / (1 - doubt) + tie

    left, top, right, bottom = box.left + 0.5, box.top + 0.5, box.right - 0.5, box.bottom - 0.5
    corners = (corner(left, top), corner(right, top), corner(left, bottom), corner(right, bottom))
    remaining = 0
    for k in range(count):
        closest = closest_place(_segment_of(points, pieces, kept[k]), centre, jacobian)
        metres = math.sqrt(closest.squared_metres)
        is_out = True
        for east, north, losing_metres in corners:
            # Both sides are multiplied by `metres`, which may be 0.
            is_out &= closest.squared_metres + closest.east * east + closest.north * north > losing_metres * metres
        if not is_out:
            kept[remaining] = kept[k]
            remaining += 1
    return remaining


@inlined
def _may_reach(segment: Segment, margin: int, box: _Box) -> bool:
    """Whether the box around a segment, grown by `margin` cells, meets `box`."""
    start, end = segment
    meets_columns = min(start.x, end.x) - margin <= box.right and max(start.x, end.x) + margin >= box.left
    meets_rows = min(start.y, end.y) - margin <= box.bottom and max(start.y, end.y) + margin >= box.top
    return meets_columns and meets_rows


@inlined
def _measure(
    box: _Box,
    runs: np.ndarray,
    own_runs: np.ndarray,
    first_cells: np.ndarray,
    points: np.ndarray,
    pieces: np.ndarray,
    levels: np.ndarray,
    contenders: np.ndarray,
    metric: SampledMetric,
    found: _NearestPieces,
) -> None:
    """Try each contender for each cell that the runs `own_runs` have in the box, and write the best to `found`."""
    closest_pieces, alongs, squares = found
    is_even = metric.drift == 0
    even_jacobian = jacobian_at(metric, Point(0.0, 0.0))

    def level_at(piece: int, along: float) -> float:
        return _level_along(levels[unsigned(piece), 0], levels[unsigned(piece), 1], along)

    for i in own_runs:
        for column in range(max(runs[i, START], box.left), min(runs[i, END], box.right)):
            centre = Point(column + 0.5, runs[i, ROW] + 0.5)
            jacobian = even_jacobian if is_even else jacobian_at(metric, centre)
            best = _NO_PIECE
            least = np.inf
            along = 0.0
            for piece in contenders:
                closest = closest_place(_segment_of(points, pieces, piece), centre, jacobian)
                is_better = closest.squared_metres < least
                if closest.squared_metres == least:
                    is_better = level_at(piece, closest.along) < level_at(best, along)
                # Choosing values, and not branches, leaves nothing to mispredict.
                best = piece if is_better else best
                along = closest.along if is_better else along
                least = min(least, closest.squared_metres)
            cell = first_cells[i] + column - runs[i, START]
            closest_pieces[cell], alongs[cell], squares[cell] = best, along, least


@inlined
def _halves(box: _Box) -> tuple[_Box, _Box]:
    """Cut across the longer side. If the box fits its cells tightly, each half has some."""
    top, left, bottom, right = box
    if right - left >= bottom - top:
        middle = (left + right) // 2
        return _Box(top, left, bottom, middle), _Box(top, middle, bottom, right)
    middle = (top + bottom) // 2
    return _Box(top, left, middle, right), _Box(middle, left, bottom, right)


@kernel
def _as_result(
    found: _NearestPieces, points: np.ndarray, pieces: np.ndarray, runs: np.ndarray, metric: SampledMetric
) -> NearestPoints:
    """For the cells of some runs, which count in the grid's cells. The arrays of `found` are reused."""
    closest_pieces, alongs, squares = found
    cell = unsigned(0)
    for i in range(len(runs)):
        for column in range(runs[i, START], runs[i, END]):
            piece, along, squared_metres = closest_pieces[cell], alongs[cell], squares[cell]
            level = np.nan
            point = NO_VERTEX
            if piece != _NO_PIECE:
                start, end = pieces[unsigned(piece), FROM_VERTEX], pieces[unsigned(piece), TO_VERTEX]
                if metric.drift != 0:
                    segment = Segment(vertex(points, start), vertex(points, end))
                    centre = Point(column + 0.5, runs[i, ROW] + 0.5)
                    squared_metres, along, _, _ = closest_place(
                        segment, centre, jacobian_towards(segment, centre, metric)
                    )
                level = _level_along(points[unsigned(start), Z], points[unsigned(end), Z], along)
                nearer_end = start if along == 0 else end
                point = NO_VERTEX if 0 < along < 1 else nearer_end
            closest_pieces[cell], alongs[cell], squares[cell] = point, level, math.sqrt(squared_metres)
            cell += unsigned(1)
    return NearestPoints(squares, alongs, closest_pieces)


@inlined
def _segment_of(points: np.ndarray, pieces: np.ndarray, piece: int) -> Segment:
    row = unsigned(piece)
    return Segment(vertex(points, pieces[row, FROM_VERTEX]), vertex(points, pieces[row, TO_VERTEX]))


@inlined
def _level_along(from_z: float, to_z: float, along: float) -> float:
    """Blending all the way could miss the last vertex's Z by a rounding error."""
    return to_z if along == 1 else blend(from_z, to_z, along)
