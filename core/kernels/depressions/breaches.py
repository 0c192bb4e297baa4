"""Finding the cheapest way out of each pit, and the level to cut it to (after Lindsay and Dhun, 2015).

A *floor* is a set of connected cells of one height that has no lower neighbour and no sink. Its *way* leads from one of
its cells to a lower cell or a sink. Every search sees the original terrain, so none depends on another.

The terrain here is a tile with a halo. A floor counts only as far as it lies in the tile.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...feedback import stop_if_over
from ..arithmetic import unsigned, wide
from ..geometry.metric import SampledMetric, jacobian_at, metres_between
from ..geometry.shapes import Point
from ..jit import inlined, kernel
from ..paint import PaintRule, read_back
from .neighbours import DIRECTIONS, MOVES, steps_in

IN_HALO, UNSEEN = -1, 0  # In place of the number of a floor.
_NO_CELL = -1
_ON_FLOOR = DIRECTIONS  # In place of the direction by which a cell was reached.
_STEP_CELLS = np.hypot(*MOVES.T)
_LEVEL_GROUND = 0.001  # What a step costs beyond its height, so that a way across a flat is straight.
_CELL_BITS = 32  # An entry of a heap has its key above so many bits, and its cell in them.
_CELLS_AT_ONCE = 2**20  # A task can be cancelled when the searches have reached so many.
_BLOCK_SIDE = 8  # The lowest height in each block of cells shows at once that most hopeless searches are so.
_SMALL_SEARCH = 200  # Cells. Most searches end before they have reached so many, and need not look at the blocks.
_LONGEST = 1 + 1e-5  # Lengths are shares of the longest way, which a sum of steps may exceed by its rounding.


class Limits(NamedTuple):
    length: float  # Of a way, from the floor to the last cell that it may cut.
    metric: SampledMetric  # Measures that, with the terrain's corner as its origin.
    halo: int  # No way has more steps.
    cut: float
    rule: PaintRule  # How the output rounds a level.


class Floors(NamedTuple):
    """An entry for each cell from which a floor was looked for. A floor's *number* is that of its entry, from 1."""

    goes_on: np.ndarray  # Whether it is a floor that goes on in the halo, where it may yet have a lower neighbour.
    costs: np.ndarray  # Of its way. Infinite if there is none.
    levels: np.ndarray  # What that is cut to. NaN if filling moves less.
    lengths: np.ndarray  # The number of its cells, or 0 if it is not cut.


class _Terrain(NamedTuple):
    heights: np.ndarray
    is_sink: np.ndarray
    steps: np.ndarray
    width: int
    block_minima: np.ndarray


class _Search(NamedTuple):
    """Room for one search at a time."""

    reached: np.ndarray  # The cells of the floor, and after them those that the search has come to.
    heap: np.ndarray
    step_lengths: np.ndarray
    # For each cell. Between searches, all costs are infinite.
    costs: np.ndarray
    lengths: np.ndarray
    came_by: np.ndarray


def find_ways(
    terrain: np.ndarray, is_sink: np.ndarray, floor_of_cell: np.ndarray, starts: np.ndarray, limits: Limits
) -> tuple[Floors, np.ndarray]:
    """The floors that hold the cells `starts`, and the cells of all their ways that are cut, one way after the other.

    `floor_of_cell` is int32, with IN_HALO or UNSEEN. Each cell of a floor gets its number there, and so may a cell that
    drains. The halo must be wider than `limits.halo`.
    """
    size, count = terrain.size, len(starts)
    minima = _block_minima(terrain, is_sink)
    ground = _Terrain(terrain.ravel(), is_sink.ravel(), steps_in(terrain), terrain.shape[1], minima)
    search = _Search(
        reached=np.empty(size, np.int32),
        heap=np.empty(2 * size, np.int64),  # A cell is entered at most once from a corner and once from a side.
        step_lengths=np.empty(DIRECTIONS),
        costs=np.full(size, np.inf, np.float32),
        lengths=np.empty(size, np.float32),
        came_by=np.empty(size, np.uint8),
    )
    floors = Floors(np.zeros(count, bool), np.full(count, np.inf), np.full(count, np.nan), np.zeros(count, np.int64))

    def portions() -> Iterator[np.ndarray]:
        way_cells = np.empty(_CELLS_AT_ONCE + size, np.int32)
        done = 0
        while done < count:
            stop_if_over()
            done, written = _find_ways(ground, floor_of_cell.ravel(), starts, done, limits, search, floors, way_cells)
            yield way_cells[:written].copy()

    return floors, np.concatenate([np.empty(0, np.int32), *portions()])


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


@kernel
def _find_ways(
    terrain: _Terrain,
    floor_of_cell: np.ndarray,
    starts: np.ndarray,
    first: int,
    limits: Limits,
    search: _Search,
    floors: Floors,
    way_cells: np.ndarray,
) -> tuple[int, int]:
    """Fill some entries of `floors` from `first` on. Returns the next entry, and how many `way_cells` were written."""
    written = work = 0
    is_measured = False
    for entry in range(first, len(starts)):
        if work > _CELLS_AT_ONCE:
            return entry, written
        start = wide(starts[entry])
        if floor_of_cell[start] != UNSEEN or not math.isfinite(terrain.heights[start]):
            continue
        floor_cells, floors.goes_on[entry] = _spread_floor(terrain, start, entry + 1, floor_of_cell, search.reached)
        if not floor_cells:
            continue
        if not is_measured or limits.metric.drift:
            _measure_steps(limits, start, terrain.width, search.step_lengths)
            is_measured = True
        last, floors.costs[entry], reached = _cheapest_way(terrain, floor_cells, search)
        work += reached + 1
        if last == _NO_CELL:
            continue
        way = way_cells[written : written + _trace(terrain, last, search.came_by, way_cells[written:])]
        level, flooded = _best_level(terrain, floor_cells, way, limits, search)
        work += flooded
        if not math.isnan(level):
            floors.levels[entry] = level
            floors.lengths[entry] = len(way)
            written += len(way)
    return len(starts), written


@inlined
def _spread_floor(
    terrain: _Terrain, start: int, number: int, floor_of_cell: np.ndarray, cells: np.ndarray
) -> tuple[int, bool]:
    """Write the `cells` of the floor around `start`. Returns their count, and whether the floor goes on in the halo.

    The count is 0 if they drain, which they also do if they meet cells that an earlier call has given up on.
    """
    heights, is_sink, steps, _, _ = terrain
    floor = heights[start]
    floor_of_cell[start] = number
    cells[0] = start
    count = 1
    done = 0
    goes_on = False
    while done < count:
        cell = wide(cells[unsigned(done)])
        done += 1
        if is_sink[unsigned(cell)]:
            return 0, False
        for direction in range(DIRECTIONS):
            neighbour = unsigned(cell + steps[direction])
            if heights[neighbour] < floor:
                return 0, False
            if heights[neighbour] != floor or floor_of_cell[neighbour] == number:
                continue
            if floor_of_cell[neighbour] == IN_HALO:
                goes_on = True
            elif floor_of_cell[neighbour] == UNSEEN:
                floor_of_cell[neighbour] = number
                cells[unsigned(count)] = neighbour
                count += 1
            else:
                return 0, False
    return count, goes_on


@inlined
def _measure_steps(limits: Limits, cell: int, width: int, lengths: np.ndarray) -> None:
    """Write the length of a step in each direction, as it is at a cell. None is so short that a way leaves the halo."""
    jacobian = jacobian_at(limits.metric, Point(cell % width + 0.5, cell // width + 0.5))
    for direction in range(DIRECTIONS):
        move = Point(float(MOVES[direction, 1]), float(MOVES[direction, 0]))
        east, north = metres_between(Point(0.0, 0.0), move, jacobian)
        lengths[direction] = max(np.sqrt(east * east + north * north) / limits.length, 1 / (limits.halo + 0.5))


@inlined
def _cheapest_way(terrain: _Terrain, floor_cells: int, search: _Search) -> tuple[int, float, int]:
    """Dijkstra's search (1959) from a floor, where a step costs its height above the floor times its length in cells.

    Returns a sink or a cell with a neighbour below the floor, or else _NO_CELL, then the cost of the way there, and the
    number of cells that were reached.
    """
    heights, is_sink, steps, _, _ = terrain
    reached, heap, step_lengths, costs, lengths, came_by = search
    floor = heights[reached[0]]
    for i in range(floor_cells):
        cell = unsigned(reached[i])
        costs[cell] = lengths[cell] = 0
        came_by[cell] = _ON_FLOOR
    count = floor_cells
    waiting = wide(0)
    floor_done = 0
    last = _NO_CELL
    is_small = True
    while last == _NO_CELL and (waiting or floor_done < floor_cells):
        if is_small and count > _SMALL_SEARCH:
            is_small = False
            if _is_hopeless(terrain, reached[:floor_cells], step_lengths):
                break
        is_on_floor = floor_done < floor_cells
        if is_on_floor:
            here = wide(reached[floor_done])
            floor_done += 1
        else:
            entry = heap[0]
            waiting = _pop(heap, waiting)
            here = _cell_of(entry)
            if entry != _entry(costs[unsigned(here)], here):  # A cheaper way to it has been found since.
                continue
        cost = costs[unsigned(here)]
        length = lengths[unsigned(here)]
        is_last = is_sink[unsigned(here)]
        for direction in range(DIRECTIONS):
            neighbour = here + steps[direction]
            cell = unsigned(neighbour)
            rise = np.float64(heights[cell]) - floor
            is_last |= rise < 0
            new_cost = np.float32(cost + (rise + _LEVEL_GROUND) * _STEP_CELLS[direction])
            if not new_cost < costs[cell]:
                continue
            new_length = length + step_lengths[direction]
            # The floor's cells in the halo are another tile's to search from.
            if new_length > _LONGEST or rise < 0 or (is_on_floor and rise == 0):
                continue
            if costs[cell] == np.inf:
                reached[unsigned(count)] = neighbour
                count += 1
            costs[cell] = new_cost
            lengths[cell] = new_length
            came_by[cell] = direction
            waiting = _push(heap, waiting, _entry(new_cost, neighbour))
        if is_last:
            last = here
    least = np.inf if last == _NO_CELL else np.float64(costs[last])
    _forget(reached, count, costs)
    return last, least, count


@kernel
def _is_hopeless(terrain: _Terrain, floor: np.ndarray, step_lengths: np.ndarray) -> bool:
    """Whether every block with a lower cell or a sink is too far from the box around a floor for any way."""
    top = left = len(terrain.heights)
    bottom = right = 0
    for i in range(len(floor)):
        row, column = divmod(wide(floor[i]), terrain.width)
        top, bottom = min(top, row), max(bottom, row)
        left, right = min(left, column), max(right, column)
    shortest = diagonal = math.inf
    for direction in range(DIRECTIONS):
        shortest = min(shortest, step_lengths[direction])
        diagonal = min(diagonal, step_lengths[direction] if _STEP_CELLS[direction] > 1 else math.inf)
    detour = min(diagonal - shortest, shortest)
    reach = int(_LONGEST / shortest) + 2
    minima, level = terrain.block_minima, terrain.heights[floor[0]]
    for block_row in range(max(top - reach, 0) // _BLOCK_SIDE, min((bottom + reach) // _BLOCK_SIDE + 1, len(minima))):
        down = _steps_to_block(top, bottom, block_row)
        last_block = min((right + reach) // _BLOCK_SIDE + 1, minima.shape[1])
        for block_column in range(max(left - reach, 0) // _BLOCK_SIDE, last_block):
            if minima[block_row, block_column] < level:
                across = _steps_to_block(left, right, block_column)
                if not max(down, across) * shortest + min(down, across) * detour > _LONGEST * _LONGEST:
                    return False
    return True


@inlined
def _steps_to_block(first: int, last: int, block: int) -> int:
    """Along one axis, from some cells to a neighbour of a block."""
    return max(block * _BLOCK_SIDE - 1 - last, first - (block + 1) * _BLOCK_SIDE, 0)


@inlined
def _forget(reached: np.ndarray, count: int, costs: np.ndarray) -> None:
    for i in range(count):
        costs[unsigned(reached[i])] = np.inf


@inlined
def _trace(terrain: _Terrain, last: int, came_by: np.ndarray, way: np.ndarray) -> int:
    """Write the cells of a way from its lower end to its floor, and return their count.

    It ends in the lowest neighbour of `last`, unless that is a sink, or the water leaves the DEM there.
    """
    heights, is_sink, steps, _, _ = terrain
    end = last
    for direction in range(DIRECTIONS):
        if heights[last + steps[direction]] < heights[end]:
            end = last + steps[direction]
    way[0] = end
    count = 0 if is_sink[last] or heights[end] == -np.inf else 1
    cell = last
    while True:
        way[count] = cell
        count += 1
        if came_by[cell] == _ON_FLOOR:
            return count
        cell -= steps[came_by[cell]]


@inlined
def _best_level(
    terrain: _Terrain, floor_cells: int, way: np.ndarray, limits: Limits, search: _Search
) -> tuple[float, int]:
    """The level at which the cut along a way plus the fill of its floor's pool is least, and the cells flooded.

    The pool rises as in a priority-flood. That moves less than cutting does for as long as the pool has fewer cells
    than the cut. It then rises on, and the level is NaN if it overflows by itself before it has cost as much.
    """
    heights, is_sink, steps, _, _ = terrain
    reached, heap, _, costs, _, _ = search
    floor = np.float64(heights[reached[0]])
    lowest = _lowest_level(heights, way, floor, limits)
    for i in range(floor_cells):
        costs[unsigned(reached[i])] = 0
    count = floor_cells
    waiting = wide(0)
    area = 0
    level = float(floor)
    volume = 0.0
    best = math.nan
    least_volume = math.inf
    overflows = False
    while volume < least_volume and not overflows:
        if area - floor_cells > 4 * limits.halo**2:  # It has outgrown any cut, and a search's own work.
            best = max(level, lowest) if math.isnan(best) else best
            break
        if area < floor_cells:
            here = wide(reached[area])
        else:
            here = _cell_of(heap[0]) if waiting else _NO_CELL
            shore = np.float64(heights[unsigned(here)]) if waiting else math.inf
            if shore > level:
                if level < lowest:
                    shore = min(shore, lowest)
                elif math.isnan(best):
                    cut_cells, cut, lowest_cut_cell = _cut_to(heights, way, level)
                    if area >= cut_cells:
                        best = level
                        least_volume = volume + cut
                    else:
                        shore = min(shore, lowest_cut_cell)
                volume += area * (shore - level)
                level = shore
                continue
            waiting = _pop(heap, waiting)
            volume += level - shore
        area += 1
        overflows = is_sink[unsigned(here)]
        for direction in range(DIRECTIONS):
            neighbour = here + steps[direction]
            rise = np.float32(heights[unsigned(neighbour)] - floor)
            overflows |= heights[unsigned(neighbour)] < floor
            if costs[unsigned(neighbour)] != 0 and rise >= 0:
                costs[unsigned(neighbour)] = 0
                reached[unsigned(count)] = neighbour
                count += 1
                waiting = _push(heap, waiting, _entry(abs(rise), neighbour))
    _forget(reached, count, costs)
    return math.nan if overflows else best, count


@inlined
def _cut_to(heights: np.ndarray, way: np.ndarray, level: float) -> tuple[int, float, float]:
    """Of a way's cells above a level: their count, the sum of their heights above it, and the lowest of them."""
    count = 0
    cut = 0.0
    lowest = math.inf
    for i in range(len(way)):
        height = np.float64(heights[unsigned(way[i])])
        if height > level:
            count += 1
            cut += height - level
            lowest = min(lowest, height)
    return count, cut, lowest


@inlined
def _lowest_level(heights: np.ndarray, way: np.ndarray, floor: float, limits: Limits) -> float:
    """What a way may be cut to at the most. The terrain and the output can both hold it."""
    crest = floor
    for i in range(len(way)):
        crest = max(crest, np.float64(heights[unsigned(way[i])]))
    level = floor
    spare = 0.0
    while crest - level > limits.cut:
        held = heights.dtype.type(read_back(crest - limits.cut + spare, limits.rule))
        level = min(np.float64(held), crest)
        spare = max(2 * spare, 1e-12)
    return level


@inlined
def _entry(key: np.float32, cell: int) -> int:
    """Entries sort by their keys, which must not be negative, and then by their cells."""
    return (wide(np.float32(key).view(np.int32)) << _CELL_BITS) | cell


@inlined
def _cell_of(entry: int) -> int:
    return wide(entry) & (2**_CELL_BITS - 1)


@inlined
def _push(heap: np.ndarray, count: int, entry: int) -> int:
    """Add to a binary heap of `count` entries, and return its new count."""
    _sift_up(heap, count, entry)
    return count + 1


@inlined
def _sift_up(heap: np.ndarray, place: int, entry: int) -> None:
    while place > 0 and heap[unsigned((place - 1) >> 1)] > entry:
        heap[unsigned(place)] = heap[unsigned((place - 1) >> 1)]
        place = (place - 1) >> 1
    heap[unsigned(place)] = entry


@inlined
def _pop(heap: np.ndarray, count: int) -> int:
    """Remove the least entry, `heap[0]`, and return the new count.

    The gap sinks to the bottom before the last entry fills it (Wegener, 1993), so the way down has no branch.
    """
    count -= 1
    place = 0
    child = 1
    while child < count:
        child += wide(heap[unsigned(child + 1)] < heap[unsigned(child)])
        heap[unsigned(place)] = heap[unsigned(child)]
        place = child
        child = 2 * place + 1
    _sift_up(heap, place, heap[unsigned(count)])
    return count
