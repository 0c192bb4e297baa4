"""The cheapest way out of a pit, to a lower cell or a sink (after Lindsay and Dhun, 2015). Those are its *ends*."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..arithmetic import unsigned, wide
from ..heap import cell_of, entry_of, pop, push
from ..jit import inlined, kernel
from .neighbours import DIRECTIONS, MOVES, NORTH, NORTH_EAST, NORTH_WEST, WEST, steps_in

NO_CELL = -1
_ON_FLOOR = DIRECTIONS  # In place of the direction by which a cell was reached.
_STEP_CELLS = np.hypot(*MOVES.T)
_LEVEL_GROUND = 0.001  # What a step costs beyond its height, so that a way across a flat is straight.
_BLOCK_SIDE = 8  # The lowest height in each block of cells shows at once that most hopeless searches are so.
SMALL_SEARCH = 200  # Cells. Most searches end before they have reached so many, and need not look at the blocks.
_LONGEST = 1 + 1e-5  # The longest way, which a sum of steps may exceed by its rounding.


class Terrain(NamedTuple):
    """All that a search reads. The first three have an entry for each cell."""

    heights: np.ndarray
    is_sink: np.ndarray
    is_hole: np.ndarray
    steps: np.ndarray
    width: int
    block_minima: np.ndarray

    @staticmethod
    def of(terrain: np.ndarray, is_sink: np.ndarray, is_hole: np.ndarray) -> Terrain:
        flat = terrain.ravel(), is_sink.ravel(), is_hole.ravel()
        return Terrain(*flat, steps_in(terrain), terrain.shape[1], _block_minima(terrain, is_sink))


class Search(NamedTuple):
    """Room for one search at a time."""

    reached: np.ndarray  # The cells of the floor, and after them those that the search has come to.
    heap: np.ndarray
    step_lengths: np.ndarray  # By direction, as shares of the longest way.
    # For each cell. Between searches, all costs are infinite.
    costs: np.ndarray
    lengths: np.ndarray
    came_by: np.ndarray

    @staticmethod
    def within(terrain: np.ndarray) -> Search:
        size = terrain.size
        return Search(
            reached=np.empty(2 * size, np.int32),
            heap=np.empty(2 * size, np.int64),  # A cell is entered at most once from a corner and once from a side.
            step_lengths=np.empty(DIRECTIONS),
            costs=np.full(size, np.inf, np.float32),
            lengths=np.empty(size, np.float32),
            came_by=np.empty(size, np.uint8),
        )


@kernel
def _block_minima(terrain: np.ndarray, is_sink: np.ndarray) -> np.ndarray:
    """The lowest height in each block, or minus infinity if it has a sink."""
    height, width = terrain.shape
    minima = np.full((height // _BLOCK_SIDE + 1, width // _BLOCK_SIDE + 1), np.inf)
    of_columns = np.empty(width, terrain.dtype)
    for top in range(0, height, _BLOCK_SIDE):
        of_columns[:] = np.inf
        for row in range(top, min(top + _BLOCK_SIDE, height)):
            heights = terrain[row]
            sinks = is_sink[row]
            for column in range(unsigned(0), unsigned(width)):
                lower = heights[column] if heights[column] < of_columns[column] else of_columns[column]
                of_columns[column] = -np.inf if sinks[column] else lower
        own = minima[top // _BLOCK_SIDE]
        for column in range(width):
            own[column // _BLOCK_SIDE] = min(own[column // _BLOCK_SIDE], of_columns[column])
    return minima


@inlined
def find_way(
    terrain: Terrain, reached: np.ndarray, floor_cells: int, search: Search, way: np.ndarray
) -> tuple[int, float, int]:
    """Write the cheapest `way`. Returns its number of cells or 0, its cost, and the number of cells reached.

    `reached` is a part of `search.reached` that begins with the pit's floor. `search.step_lengths` must be set.

    A search keeps one way to each cell, which may be a cheap detour that leaves too little length for the rest. A
    second search then takes only the steps from which it can still get to the end that the first has missed.
    """
    length = work = 0
    least = math.inf
    goal = wide(NO_CELL)
    while True:
        last, cost, missed, cells_seen = _search_from(terrain, reached, floor_cells, goal, search)
        work += cells_seen
        if cost < least:
            least = cost
            length = _trace(terrain, last, search.came_by, way)
        if missed == goal:
            return length, least, work
        goal = missed


@inlined
def _search_from(
    terrain: Terrain, reached: np.ndarray, floor_cells: int, goal: int, search: Search
) -> tuple[int, float, int, int]:
    """Dijkstra's search (1959) from a floor, where a step costs its height above the floor times its length in cells.

    Returns a sink or a cell with a neighbour below the floor, and the cost of the way there, which is infinite if there
    is none. Then comes an end that was missed only by a detour, or else `goal`, and the number of cells reached.
    """
    heights, is_sink, steps, width = terrain.heights, terrain.is_sink, terrain.steps, terrain.width
    heap, step_lengths = search.heap, search.step_lengths
    costs, lengths, came_by = search.costs, search.lengths, search.came_by
    floor = heights[reached[0]]
    for i in range(floor_cells):
        cell = unsigned(reached[i])
        costs[cell] = lengths[cell] = 0
        came_by[cell] = _ON_FLOOR
    count = floor_cells
    waiting = wide(0)
    floor_done = 0
    last = NO_CELL
    is_small = True
    missed = goal
    while last == NO_CELL and (waiting or floor_done < floor_cells):
        if is_small and count > SMALL_SEARCH:
            is_small = False
            if _nearest_end(terrain, reached[:floor_cells], floor, _LONGEST, step_lengths) == NO_CELL:
                break
        is_on_floor = floor_done < floor_cells
        if is_on_floor:
            here = wide(reached[floor_done])
            floor_done += 1
        else:
            entry = heap[0]
            waiting = pop(heap, waiting)
            here = cell_of(entry)
            if entry != entry_of(costs[unsigned(here)], here):  # A cheaper way to it has been found since.
                continue
        cost = costs[unsigned(here)]
        length = lengths[unsigned(here)]
        is_last = is_sink[unsigned(here)]
        is_too_long = False
        for direction in range(DIRECTIONS):
            neighbour = here + steps[direction]
            cell = unsigned(neighbour)
            rise = np.float64(heights[cell]) - floor
            is_last |= rise < 0
            new_cost = np.float32(cost + (rise + _LEVEL_GROUND) * _STEP_CELLS[direction])
            if not new_cost < costs[cell]:
                continue
            new_length = length + step_lengths[direction]
            is_too_long |= new_length > _LONGEST
            # The floor's cells in the halo are another tile's to search from.
            if new_length > _LONGEST or rise < 0 or (is_on_floor and rise == 0):
                continue
            if goal != NO_CELL and new_length + _length_between(neighbour, goal, 1, width, step_lengths) > _LONGEST:
                continue
            if costs[cell] == np.inf:
                reached[unsigned(count)] = neighbour
                count += 1
            costs[cell] = new_cost
            lengths[cell] = new_length
            came_by[cell] = direction
            waiting = push(heap, waiting, entry_of(new_cost, neighbour))
        if is_last:
            last = here
        elif is_too_long and missed == NO_CELL:
            missed = _missed_end(terrain, here, came_by, step_lengths)
    least = math.inf if last == NO_CELL else float(costs[last])
    forget(reached, count, costs)
    return last, least, missed, count


@kernel
def _missed_end(terrain: Terrain, cell: int, came_by: np.ndarray, step_lengths: np.ndarray) -> int:
    """An end that a way could still get to from a cell, had it come there in a straight line."""
    origin = cell
    while came_by[origin] != _ON_FLOOR:
        origin -= terrain.steps[came_by[origin]]
    spare = _LONGEST - _length_between(origin, cell, 0, terrain.width, step_lengths)
    return _nearest_end(terrain, np.full(1, cell, np.int32), terrain.heights[origin], spare, step_lengths)


@kernel
def _nearest_end(terrain: Terrain, cells: np.ndarray, floor: float, length: float, step_lengths: np.ndarray) -> int:
    """The sink or the cell below a floor that is nearest to the box around some cells.

    It is NO_CELL unless a straight way of this length gets next to it.
    """
    heights, width, minima = terrain.heights, terrain.width, terrain.block_minima
    top = left = len(heights)
    bottom = right = 0
    for i in range(len(cells)):
        row, column = divmod(wide(cells[i]), width)
        top, bottom = min(top, row), max(bottom, row)
        left, right = min(left, column), max(right, column)
    shortest = math.inf
    for direction in range(DIRECTIONS):
        shortest = min(shortest, step_lengths[direction])
    reach = int(length / shortest) + 2
    rows = max(top - reach, 0), min(bottom + reach, len(heights) // width)
    columns = max(left - reach, 0), min(right + reach, width)
    nearest = NO_CELL
    for block_top in range(rows[0] - rows[0] % _BLOCK_SIDE, rows[1], _BLOCK_SIDE):
        for block_left in range(columns[0] - columns[0] % _BLOCK_SIDE, columns[1], _BLOCK_SIDE):
            if not minima[block_top // _BLOCK_SIDE, block_left // _BLOCK_SIDE] < floor:
                continue
            down = max(block_top - bottom - 1, top - block_top - _BLOCK_SIDE, 0)
            across = max(block_left - right - 1, left - block_left - _BLOCK_SIDE, 0)
            if _straight_length(down, across, step_lengths) > length:
                continue
            for row in range(block_top, min(block_top + _BLOCK_SIDE, rows[1])):
                for column in range(block_left, min(block_left + _BLOCK_SIDE, columns[1])):
                    down = max(row - bottom - 1, top - row - 1, 0)
                    across = max(column - right - 1, left - column - 1, 0)
                    is_end = heights[row * width + column] < floor or terrain.is_sink[row * width + column]
                    if is_end and _straight_length(down, across, step_lengths) <= length:
                        length = _straight_length(down, across, step_lengths)
                        nearest = row * width + column
    return nearest


@inlined
def _straight_length(down: int, across: int, step_lengths: np.ndarray) -> float:
    """No way across so many rows and columns is shorter."""
    diagonal = min(step_lengths[NORTH_WEST], step_lengths[NORTH_EAST])
    vertical = min(step_lengths[NORTH], diagonal)
    horizontal = min(step_lengths[WEST], diagonal)
    diagonals = min(down, across)
    return diagonals * diagonal + (down - diagonals) * vertical + (across - diagonals) * horizontal


@inlined
def _length_between(cell: int, other: int, spared: int, width: int, step_lengths: np.ndarray) -> float:
    """That of a straight way, less some steps."""
    down = max(abs(cell // width - other // width) - spared, 0)
    across = max(abs(cell % width - other % width) - spared, 0)
    return _straight_length(down, across, step_lengths)


@inlined
def forget(reached: np.ndarray, count: int, costs: np.ndarray) -> None:
    for i in range(count):
        costs[unsigned(reached[i])] = np.inf


@inlined
def _trace(terrain: Terrain, last: int, came_by: np.ndarray, way: np.ndarray) -> int:
    """Write the cells of a way from its floor on, and return their count.

    It ends in the lowest neighbour of `last`, unless that is a sink, or the water leaves the DEM there.
    """
    heights, is_sink, steps = terrain.heights, terrain.is_sink, terrain.steps
    count = 1
    cell = last
    while came_by[cell] != _ON_FLOOR:
        cell -= steps[came_by[cell]]
        count += 1
    way[count - 1] = last
    for i in range(count - 1, 0, -1):
        way[i - 1] = way[i] - steps[came_by[way[i]]]
    end = last
    for direction in range(DIRECTIONS):
        if heights[last + steps[direction]] < heights[end]:
            end = last + steps[direction]
    way[count] = end
    return count if is_sink[last] or heights[end] == -np.inf else count + 1
