"""The area and the volume below levels, by counting cells.

Each zone has some rising levels, and those of zone `z` are `levels[firsts[z] : firsts[z + 1]]`. A *slice* holds the
cells that lie below one level but not below the one before. `slices` is a float64 array with a row (AREA, VOLUME) for
each level, and slices from different tiles add up.
"""

from __future__ import annotations

import numpy as np

from ..arithmetic import unsigned, wide
from ..jit import kernel
from ..runs import END, ID, ROW, START

AREA, VOLUME = range(2)


@kernel
def lowest_at_edges(runs: np.ndarray, heights: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` ids, the lowest height on its outline and on its shore, or NaN.

    The *shore* is the cells outside the runs that share a side or a corner with them, and the *outline* those of the
    runs that do so with the shore. The runs are a `union`, and must hold what lies up to one cell around `heights` too.
    """
    lowest = np.full((count, 2), np.inf)
    height, width = heights.shape

    def take_in(zone: int, edge: int, row: int, start: int, end: int) -> None:
        if 0 <= row < height:
            least = lowest[zone, edge]
            for column in range(max(start, 0), min(end, width)):
                value = np.float64(heights[unsigned(row), unsigned(column)])
                least = value if value < least else least
            lowest[zone, edge] = least

    for step in (-1, 1):
        first = 0  # The first run that may lie beside this one, in the row so far from its own.
        for i in range(len(runs)):
            zone, row, start, end = wide(runs[i, ID]), wide(runs[i, ROW]), wide(runs[i, START]), wide(runs[i, END])
            outermost = start if step < 0 else end - 1
            take_in(zone, 0, row, outermost, outermost + 1)
            take_in(zone, 1, row, outermost + step, outermost + step + 1)
            while first < len(runs) and (runs[first, ID], runs[first, ROW], runs[first, END]) < (
                zone,
                row + step,
                start,
            ):
                first += 1
            other, gap = first, start - 1
            while gap <= end:
                is_beside = other < len(runs) and runs[other, ID] == zone and runs[other, ROW] == row + step
                gap_end = min(wide(runs[other, START]), end + 1) if is_beside else end + 1
                if gap < gap_end:
                    take_in(zone, 0, row, max(gap - 1, start), min(gap_end + 1, end))
                    take_in(zone, 1, row + step, gap, gap_end)
                gap = wide(runs[other, END]) if is_beside else end + 1
                other += 1
    return np.where(lowest < np.inf, lowest, np.nan)


@kernel
def packed(runs: np.ndarray, heights: np.ndarray, count: int) -> np.ndarray:
    """The heights of the `count` cells of some runs, one run after the other. `heights` has the tile's shape."""
    found = np.empty(count, heights.dtype)
    cell = unsigned(0)
    for i in range(len(runs)):
        row = unsigned(runs[i, ROW])
        for column in range(unsigned(runs[i, START]), unsigned(runs[i, END])):
            found[cell] = heights[row, column]
            cell += unsigned(1)
    return found


@kernel
def slices_of(
    runs: np.ndarray, heights: np.ndarray, areas: np.ndarray, firsts: np.ndarray, levels: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """The slices of some runs, which have the zone as id. A slice's volume is that of its cells up to its own level.

    `heights` are `packed`, and `areas` as for `paint`. A cell lies below a level if it is less than that level's limit,
    which is the level as the cells would store it.
    """
    slices = np.zeros((len(levels), 2))
    last_area_column = unsigned(areas.shape[1] - 1)
    cell = unsigned(0)
    for i in range(len(runs)):
        first, last = firsts[runs[i, ID]], firsts[runs[i, ID] + 1] - 1
        lowest, highest = (limits[first], limits[last]) if first <= last else (0.0, -np.inf)
        # If the levels are evenly spaced, this leads straight to a cell's slice. The last step may be a shorter one.
        per_height = (last - first - 1) / (limits[last - 1] - lowest) if last - first > 1 else 0.0
        row = unsigned(runs[i, ROW])
        for column in range(unsigned(runs[i, START]), unsigned(runs[i, END])):
            height = np.float64(heights[cell])
            cell += unsigned(1)
            if not height < highest:
                continue
            level = first + int(min(last - first, max(0.0, (height - lowest) * per_height + 1)))
            while height >= limits[unsigned(level)]:
                level += 1
            while level > first and height < limits[unsigned(level - 1)]:
                level -= 1
            area = areas[row, min(column, last_area_column)]
            slices[unsigned(level), AREA] += area
            slices[unsigned(level), VOLUME] += area * (levels[unsigned(level)] - height)
    return slices


@kernel
def accumulate(slices: np.ndarray, firsts: np.ndarray, levels: np.ndarray) -> None:
    """Turn each slice in place into all that lies below its level."""
    for zone in range(len(firsts) - 1):
        for level in range(firsts[zone] + 1, firsts[zone + 1]):
            area, volume = slices[level - 1, AREA], slices[level - 1, VOLUME]
            slices[level, AREA] += area
            slices[level, VOLUME] += volume + area * (levels[level] - levels[level - 1])
