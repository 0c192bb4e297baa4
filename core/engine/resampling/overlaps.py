"""`average` and `sum`: each cell of the source goes to the target's cells by its overlap with them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ...earth.grid import Grid, Window
from ...earth.transformation import period
from ...kernels.resampling import SNAP, share_out
from ...rasters.placement import Placement
from ...rasters.source import Block
from ...stopping import stop_if_over
from .patches import LARGEST_SIDE, PatchFinder
from .real_values import RealValues

CHUNK_CELLS = 2**22  # Of all the bands that are read at once.


def by_overlap(
    source: RealValues, placement: Placement, window: Window, places: Sequence[int], keeps_totals: bool
) -> np.ndarray:
    """A cube of sums, or else of averages. A cell that no value overlaps is NaN."""
    result = np.zeros((len(places), *window.shape))
    areas = np.zeros(result.shape)
    bounds = (window.top, window.left, window.height, window.width)
    last_x = _end_of_first_turn(placement.target) if keeps_totals else math.inf
    for patches in PatchFinder(placement, window).by_chunk(*_chunk_shape(source.block)):
        stop_if_over()
        needed = patches.window
        if source.is_empty(needed):
            continue
        boxes = patches.boxes - [needed.top, needed.left, needed.top, needed.left]
        for start in range(0, len(places), source.block.bands):
            some = slice(start, start + source.block.bands)
            values = source.read_cube(needed, places[some])
            share_out(values, boxes, patches.corners, bounds, last_x, keeps_totals, result[some], areas[some])
    result[areas == 0] = np.nan
    return result


def _chunk_shape(block: Block) -> tuple[int, int]:
    """Square, unless the source's blocks are wider than that. The sides are powers of two."""
    cells = max(CHUNK_CELLS >> (block.bands - 1).bit_length(), LARGEST_SIDE**2)
    wanted_width = max(block.width, math.isqrt(cells))
    width = min(1 << (wanted_width - 1).bit_length(), cells // LARGEST_SIDE)
    return cells // width, width


def _end_of_first_turn(grid: Grid) -> float:
    """The column from which a grid that goes more than once round the earth repeats itself."""
    turn = period(grid.crs)
    if not turn or not grid.rows_are_level:
        return math.inf
    columns = turn / abs(grid.transform[1])
    return float(round(columns)) if abs(columns - round(columns)) < SNAP else columns
