"""Breaching the pits of a tile: finding their floors, and the level to which the way out of each is cut.

A *floor* is a set of connected cells of one height that has no lower neighbour and no sink. Its *way* leads from one of
its cells to a lower cell or a sink. Every search sees the original terrain, so none depends on another.

A *pond* is a pool that would hold far more than its cut moves. A *dead end* is a small pit in which a way ends. That
would be filled rather than cut, and so flood a pond behind it. So the pond cuts the dead end's way too.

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
from ..heap import cell_of, entry_of, pop, push
from ..jit import inlined, kernel
from ..paint import PaintRule, read_back
from .neighbours import DIRECTIONS, MOVES
from .ways import NO_CELL, SMALL_SEARCH, Search, Terrain, find_way, forget

IN_HALO, UNSEEN = -1, 0  # In place of the number of a floor.
_CELLS_AT_ONCE = 2**20  # A task can be cancelled when the searches have reached so many.
_POND_GAIN = 8  # A pond holds so many times what its cut moves before it overflows, and has at least _POND_CELLS.
_POND_CELLS = 16
_DEAD_END_CELLS = 100  # At the most. A larger pool has more cells than nearly any cut, and so is cut and not filled.
_MOST_DEAD_ENDS = 3  # Of one way.


class Limits(NamedTuple):
    length: float  # Of a way, from the floor to the last cell that it may cut.
    metric: SampledMetric  # Measures that, with the terrain's corner as its origin.
    halo: int  # No way has more steps.
    cut: float
    rule: PaintRule  # How the output rounds a level.


class Floors(NamedTuple):
    """An entry for each cell from which a floor was looked for. A floor's *number* is that of its entry, from 1."""

    goes_on: np.ndarray  # Whether it is a floor that goes on in the halo, where it may yet have a lower neighbour.
    costs: np.ndarray  # Of its way, up to any dead end. Infinite if there is none.
    levels: np.ndarray  # What that is cut to. NaN if filling moves less.
    lengths: np.ndarray  # The number of its cells, or 0 if it is not cut.


class _DeadEnds(NamedTuple):
    """Room for their cells, which are raised to a floor so that its pool does not overflow there, and their heights."""

    cells: np.ndarray
    heights: np.ndarray


def find_breaches(
    terrain: np.ndarray,
    is_sink: np.ndarray,
    is_hole: np.ndarray,
    floor_of_cell: np.ndarray,
    starts: np.ndarray,
    limits: Limits,
) -> tuple[Floors, np.ndarray]:
    """The floors that hold the cells `starts`, and the cells of all their ways that are cut, one way after the other.

    `floor_of_cell` is int32, with IN_HALO or UNSEEN. Each cell of a floor gets its number there, and so may a cell that
    drains. The halo must be wider than `limits.halo`.
    """
    count = len(starts)
    ground, search = Terrain.of(terrain, is_sink, is_hole), Search.within(terrain)
    floors = Floors(np.zeros(count, bool), np.full(count, np.inf), np.full(count, np.nan), np.zeros(count, np.int64))

    def portions() -> Iterator[np.ndarray]:
        way_cells = np.empty(_CELLS_AT_ONCE + (_MOST_DEAD_ENDS + 1) * terrain.size, np.int32)
        done = 0
        while done < count:
            stop_if_over()
            done, written = _find_breaches(
                ground, floor_of_cell.ravel(), starts, done, limits, search, floors, way_cells
            )
            yield way_cells[:written].copy()

    return floors, np.concatenate([np.empty(0, np.int32), *portions()])


@kernel
def _find_breaches(
    terrain: Terrain,
    floor_of_cell: np.ndarray,
    starts: np.ndarray,
    first: int,
    limits: Limits,
    search: Search,
    floors: Floors,
    way_cells: np.ndarray,
) -> tuple[int, int]:
    """Fill some entries of `floors` from `first` on. Returns the next entry, and how many `way_cells` were written."""
    room = (_MOST_DEAD_ENDS + 1) * (_DEAD_END_CELLS + 2 * DIRECTIONS)
    dead_ends = _DeadEnds(np.empty(room, np.int32), np.empty(room, terrain.heights.dtype))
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
        floors.costs[entry], floors.levels[entry], length, cells_seen = _breach(
            terrain, floor_cells, limits, search, dead_ends, way_cells[written:]
        )
        floors.lengths[entry] = length
        written += length
        work += cells_seen
    return len(starts), written


@inlined
def _breach(
    terrain: Terrain, floor_cells: int, limits: Limits, search: Search, dead_ends: _DeadEnds, way: np.ndarray
) -> tuple[float, float, int, int]:
    """Write a floor's `way` if it is to be cut. Returns its cost, level and length, and the cells reached."""
    heights = terrain.heights
    floor = heights[search.reached[0]]
    cost, level = math.inf, math.nan
    length = work = raised = dead_end_cells = 0
    # Where in `search.reached` the floor lies that is searched from: this one, and then that of each dead end.
    first, stop = wide(0), floor_cells
    for _ in range(_MOST_DEAD_ENDS + 1):
        added, added_cost, cells_seen = find_way(terrain, search.reached[first:], stop - first, search, way[length:])
        work += cells_seen
        if not length:
            cost = added_cost
        if not added or (length and _cut_to(heights, way[length : length + added], level)[0] <= dead_end_cells):
            break  # There is no way on, or the dead end is wide enough to be cut as low by itself.
        for i in range(raised, raised + dead_end_cells):
            dead_ends.heights[i] = heights[dead_ends.cells[i]]
            heights[dead_ends.cells[i]] = max(dead_ends.heights[i], floor)
        raised += dead_end_cells
        new_level, is_pond, cells_seen = _best_level(terrain, floor_cells, way[: length + added], limits, search)
        work += cells_seen
        if math.isnan(new_level):
            break
        level = new_level
        length += added
        if not is_pond:
            break
        dead_end_cells = _dead_end(terrain, wide(way[length - 1]), level, dead_ends.cells[raised:], search.costs)
        if not dead_end_cells:
            break
        first = floor_cells
        stop = first + _lowest_cells(heights, dead_ends.cells[raised : raised + dead_end_cells], search.reached[first:])
    for i in range(raised - 1, -1, -1):
        heights[dead_ends.cells[i]] = dead_ends.heights[i]
    return cost, level, length, work


@inlined
def _lowest_cells(heights: np.ndarray, cells: np.ndarray, lowest: np.ndarray) -> int:
    """Write those of some cells that share the least height to `lowest`, and return their count."""
    count = 0
    for i in range(len(cells)):
        if count and heights[cells[i]] < heights[lowest[0]]:
            count = 0
        if not count or heights[cells[i]] == heights[lowest[0]]:
            lowest[count] = cells[i]
            count += 1
    return count


@inlined
def _spread_floor(
    terrain: Terrain, start: int, number: int, floor_of_cell: np.ndarray, cells: np.ndarray
) -> tuple[int, bool]:
    """Write the `cells` of the floor around `start`. Returns their count, and whether the floor goes on in the halo.

    The count is 0 if they drain, which they also do if they meet cells that an earlier call has given up on.
    """
    heights, is_sink, steps = terrain.heights, terrain.is_sink, terrain.steps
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
def _best_level(
    terrain: Terrain, floor_cells: int, way: np.ndarray, limits: Limits, search: Search
) -> tuple[float, bool, int]:
    """The level at which the cut along a way plus the fill of its floor's pool is least.

    The pool rises as in a priority-flood. That moves less than cutting does for as long as the pool has fewer cells
    than the cut, not counting holes. It then rises on. The level is NaN if it overflows before it has cost as much.

    Also returns whether the pool is a pond, and the number of cells that were reached.
    """
    heights, is_sink, is_hole, steps = terrain.heights, terrain.is_sink, terrain.is_hole, terrain.steps
    reached, heap, costs = search.reached, search.heap, search.costs
    floor = np.float64(heights[reached[0]])
    lowest = _lowest_level(heights, way, floor, limits)
    for i in range(floor_cells):
        costs[unsigned(reached[i])] = 0
    count = floor_cells
    waiting = wide(0)
    flooded = area = 0
    most_flooded = floor_cells + max(4 * limits.halo**2, SMALL_SEARCH)  # As many cells as a search may reach.
    level = float(floor)
    volume = 0.0
    best = math.nan
    least_volume = math.inf
    overflows = False
    while not overflows and (volume < _POND_GAIN * least_volume or area < _POND_CELLS) and level < math.inf:
        if flooded > most_flooded:
            best = max(level, lowest) if math.isnan(best) else best
            break
        if flooded < floor_cells:
            here = wide(reached[flooded])
        else:
            here = cell_of(heap[0]) if waiting else NO_CELL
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
            waiting = pop(heap, waiting)
        flooded += 1
        if is_hole[unsigned(here)]:
            most_flooded += wide(level == floor)  # The shore of a hole may lie far out in the halo.
        else:
            area += 1
            volume += level - heights[unsigned(here)]
        overflows = is_sink[unsigned(here)]
        for direction in range(DIRECTIONS):
            neighbour = here + steps[direction]
            rise = np.float32(heights[unsigned(neighbour)] - floor)
            overflows |= heights[unsigned(neighbour)] < floor
            if costs[unsigned(neighbour)] != 0 and rise >= 0:
                costs[unsigned(neighbour)] = 0
                reached[unsigned(count)] = neighbour
                count += 1
                waiting = push(heap, waiting, entry_of(abs(rise), neighbour))
    forget(reached, count, costs)
    return math.nan if overflows and volume < least_volume else best, not overflows, count


@inlined
def _dead_end(terrain: Terrain, start: int, level: float, cells: np.ndarray, costs: np.ndarray) -> int:
    """Write the `cells` that water at a level floods from `start`. Returns their count, or 0 if it is no dead end."""
    heights, is_sink, steps = terrain.heights, terrain.is_sink, terrain.steps
    cells[0] = start
    costs[start] = 0
    count = 1
    done = 0
    is_open = not heights[start] <= level
    while done < count and not is_open:
        cell = wide(cells[done])
        done += 1
        is_open = is_sink[unsigned(cell)] or count > _DEAD_END_CELLS
        for direction in range(DIRECTIONS):
            neighbour = unsigned(cell + steps[direction])
            is_open |= not heights[neighbour] > -np.inf  # The water leaves the DEM, or the halo.
            if heights[neighbour] <= level and costs[neighbour] != 0:
                costs[neighbour] = 0
                cells[count] = neighbour
                count += 1
    forget(cells, count, costs)
    return 0 if is_open else count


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
