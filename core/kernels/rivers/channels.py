"""The new surface of a tile under its rivers, cell by cell.

The kernels share these arguments:

    runs     cells of the tile; an array with an entry per cell follows the order of `single_cells(runs)`
    dem      the DEM's real values, as a float array of the tile's shape, with NaN in its voids
    surface  a float64 array of that shape, with NaN where a cell is to stay as it is
"""

from __future__ import annotations

import math

import numpy as np

from ..arithmetic import unsigned, wide
from ..geometry.nearest import BOTTOM, LEFT, RIGHT, TOP
from ..geometry.shapes import X, Y
from ..jit import inlined, kernel
from ..paint import LargestChange, PaintRule, bank_level, bank_step, larger_change, read_back
from ..runs import END, ID, ROW, RUN_FIELDS, START, put_run

# The columns of an array of cross sections. Lengths are in metres, and RISE is as `bank_level` takes it.
RADIUS, BANK_WIDTH, RISE = range(3)


@kernel
def lowerable(
    runs: np.ndarray,
    firsts: np.ndarray,
    to_rivers: np.ndarray,
    river_levels: np.ndarray,
    most_metres: np.ndarray,
    dem: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The runs of those cells that are voids or lie above the level of their nearest river cell, and each cell's level.

    The metres to that river cell and its level begin at `firsts[i]` for run `i`. It counts only within
    `most_metres[id]`.
    """
    most_cells = 0
    for i in range(len(runs)):
        most_cells += wide(runs[i, END] - runs[i, START])
    kept = np.empty((most_cells, RUN_FIELDS), np.int32)
    levels = np.empty(most_cells)
    run_count = cell_count = unsigned(0)
    for i in range(len(runs)):
        row, owner = runs[i, ROW], runs[i, ID]
        is_in_run = False
        cell = unsigned(firsts[i])
        for column in range(runs[i, START], runs[i, END]):
            is_above = not dem[unsigned(row), unsigned(column)] <= river_levels[cell]
            is_kept = is_above and to_rivers[cell] <= most_metres[owner]
            if is_kept:
                if not is_in_run:
                    put_run(kept, run_count, row, column, column, owner)
                    run_count += unsigned(1)
                kept[run_count - unsigned(1), END] = column + 1
                levels[cell_count] = river_levels[cell]
                cell_count += unsigned(1)
            is_in_run = is_kept
            cell += unsigned(1)
    return kept[:run_count], levels[:cell_count]


@kernel
def lower_to_channels(
    runs: np.ndarray,
    sections: np.ndarray,
    to_lines: np.ndarray,
    levels: np.ndarray,
    dem: np.ndarray,
    surface: np.ndarray,
    rim: float,
) -> LargestChange:
    """Lower `surface` in place to the channel and the banks of `sections[id]`. The runs and levels are `lowerable`.

    For each cell, `to_lines` holds the metres to its nearest line of that section. It is read only for banks.
    Returns the greatest `bank_step`.
    """
    step = LargestChange(0.0, 0, 0)
    cell = unsigned(0)
    for i in range(len(runs)):
        row = unsigned(runs[i, ROW])
        radius = sections[runs[i, ID], RADIUS]
        bank_width = sections[runs[i, ID], BANK_WIDTH]
        rise = sections[runs[i, ID], RISE]
        for column in range(unsigned(runs[i, START]), unsigned(runs[i, END])):
            terrain = np.float64(dem[row, column])
            height = levels[cell]
            if bank_width > 0 and to_lines[cell] > radius:
                metres = to_lines[cell] - radius
                if not math.isnan(rise):
                    gap = bank_step(height, terrain, metres, bank_width, rise, rim)
                    step = larger_change(step, gap, wide(row), wide(column))
                height = bank_level(height, terrain, metres, bank_width, rise)
            surface[row, column] = np.fmin(surface[row, column], height)
            cell += unsigned(1)
    return step


@kernel
def lower_to_levels(runs: np.ndarray, levels: np.ndarray, surface: np.ndarray) -> None:
    """Lower `surface` in place to a level for each cell."""
    cell = unsigned(0)
    for i in range(len(runs)):
        row = unsigned(runs[i, ROW])
        for column in range(unsigned(runs[i, START]), unsigned(runs[i, END])):
            surface[row, column] = np.fmin(surface[row, column], levels[cell])
            cell += unsigned(1)


@kernel
def changed_cells(
    rows: np.ndarray, columns: np.ndarray, levels: np.ndarray, dem: np.ndarray, rule: PaintRule
) -> np.ndarray:
    """A run for each of some cells that its level would change in the output. The id is the cell's index."""
    runs = np.empty((len(levels), RUN_FIELDS), np.int32)
    count = 0
    for cell in range(len(levels)):
        row, column = rows[cell], columns[cell]
        put_run(runs, unsigned(count), row, column, column + 1, cell)
        count += _changes(levels[cell], np.float64(dem[unsigned(row), unsigned(column)]), rule)
    return runs[:count]


@inlined
def _changes(level: float, terrain: float, rule: PaintRule) -> bool:
    return not math.isnan(level) and read_back(level, rule) != read_back(terrain, rule)


@kernel
def changed_surface(surface: np.ndarray, dem: np.ndarray, rule: PaintRule) -> np.ndarray:
    """As `changed_cells`, for all cells of a surface. The ids are flat indexes."""
    runs = np.empty((surface.size, RUN_FIELDS), np.int32)  # The pages that are not written take no memory.
    height, width = surface.shape
    count = 0
    for row in range(height):
        for column in range(width):
            at = unsigned(row), unsigned(column)
            if _changes(surface[at], np.float64(dem[at]), rule):
                put_run(runs, unsigned(count), row, column, column + 1, row * width + column)
                count += 1
    return runs[:count]


@kernel
def narrow_by_neighbours(centres: np.ndarray, owners: np.ndarray, boxes: np.ndarray) -> None:
    """Cut from each cell's box, in place, all that lies towards a cell of its owner that it shares a side with.

    That neighbour is nearer to all of it, if the cells are rectangles. So most river cells, which lie between two
    others, keep only the cells straight across from them. Neighbours are found among cells that are sorted by owner,
    row and column. In any other order some are missed, which does no harm.
    """

    def place_of(i: int, down: int, across: int) -> tuple[int, float, float]:
        return owners[i], centres[i, Y] + down, centres[i, X] + across

    below = 0  # The first cell that is not before the place below the current one.
    for i in range(len(centres)):
        row = int(centres[i, Y])
        column = int(centres[i, X])
        if i + 1 < len(centres) and place_of(i + 1, 0, 0) == place_of(i, 0, 1):
            boxes[i, RIGHT] = boxes[i + 1, LEFT] = column + 1
        while below < len(centres) and place_of(below, 0, 0) < place_of(i, 1, 0):
            below += 1
        if below < len(centres) and place_of(below, 0, 0) == place_of(i, 1, 0):
            boxes[i, BOTTOM] = boxes[below, TOP] = row + 1
