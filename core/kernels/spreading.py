"""Finding the nearest places by trying each piece for all the cells that it may reach. See `nearest`.

A *box* is an int64 row (TOP, LEFT, BOTTOM, RIGHT) of the grid's cells. Bottom and right lie just outside it.
"""

from __future__ import annotations

import math

import numpy as np

from .integers import unsigned
from .jit import kernel
from .places import NO_PIECE, Picks, level_along, segment_of
from .rulers import Ruler, closest_place, step_at
from .runs import END, ROW, START
from .shapes import Point

TOP, LEFT, BOTTOM, RIGHT = range(4)
_NOT_WANTED = -1.0  # In place of the distance of a cell that is under none of the owner's runs.


@kernel
def boxes_of(points: np.ndarray, pieces: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """For each piece, the box of the cells whose centres are within its float64 margin of rows and columns."""
    boxes = np.empty((len(pieces), 4), np.int64)
    for piece in range(len(pieces)):
        start, end = segment_of(points, pieces, piece)
        margin = margins[piece]
        boxes[piece, TOP] = math.ceil(min(start.y, end.y) - 0.5 - margin)
        boxes[piece, LEFT] = math.ceil(min(start.x, end.x) - 0.5 - margin)
        boxes[piece, BOTTOM] = math.floor(max(start.y, end.y) + 0.5 + margin)
        boxes[piece, RIGHT] = math.floor(max(start.x, end.x) + 0.5 + margin)
    return boxes


@kernel
def box_cells(boxes: np.ndarray, top: int, left: int, height: int, width: int) -> int:
    """How many cells of a window the boxes have in all."""
    count = 0
    for i in range(len(boxes)):
        rows = min(boxes[i, BOTTOM], top + height) - max(boxes[i, TOP], top)
        columns = min(boxes[i, RIGHT], left + width) - max(boxes[i, LEFT], left)
        count += max(rows, 0) * max(columns, 0)
    return count


@kernel
def spread(
    points: np.ndarray,
    pieces: np.ndarray,
    levels: np.ndarray,
    boxes: np.ndarray,
    pieces_of_owners: np.ndarray,
    runs: np.ndarray,
    runs_of_owners: np.ndarray,
    ruler: Ruler,
    top: int,
    left: int,
    height: int,
    width: int,
    found: Picks,
) -> None:
    """Fill `found` for the cells of the runs, which count in the grid's cells and lie in the window.

    The ruler has one step per row. `levels` comes from `end_levels`. Both `..._of_owners` have a row per owner, with
    its first index and the one after its last.
    """
    picked, picked_alongs, picked_squares = found
    steps = [step_at(ruler, Point(0.0, top + row + 0.5)) for row in range(height)]
    # For each cell of the window, its best piece so far.
    least = np.full((height, width), _NOT_WANTED)
    alongs = np.empty((height, width))
    best = np.empty((height, width), np.int32)

    def centre_of(row: int, column: int) -> Point:
        return Point(left + column + 0.5, top + row + 0.5)

    def level_at(piece: int, along: float) -> float:
        return level_along(levels[unsigned(piece), 0], levels[unsigned(piece), 1], along)

    def offer(piece: int) -> None:
        segment = segment_of(points, pieces, piece)
        first_column = max(boxes[piece, LEFT] - left, 0)
        end_column = min(boxes[piece, RIGHT] - left, width)
        if first_column >= end_column:
            return
        for row in range(max(boxes[piece, TOP] - top, 0), min(boxes[piece, BOTTOM] - top, height)):
            step = steps[row]
            for column in range(first_column, end_column):
                at = unsigned(row), unsigned(column)
                if least[at] == _NOT_WANTED:
                    continue
                squared_metres, along, _, _ = closest_place(segment, centre_of(row, column), step)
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
                best[row, column] = NO_PIECE
        for piece in range(pieces_of_owners[owner, 0], pieces_of_owners[owner, 1]):
            offer(piece)
        for run in own_runs:
            row, columns = cells_of(run)
            for column in columns:
                picked[cell] = best[row, column]
                picked_alongs[cell] = alongs[row, column]
                picked_squares[cell] = least[row, column]
                cell += unsigned(1)
        if owner + 1 < len(runs_of_owners):
            for run in own_runs:
                row, columns = cells_of(run)
                for column in columns:
                    least[row, column] = _NOT_WANTED
