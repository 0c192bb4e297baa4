"""`bilinear`: each cell of the target is interpolated between the four centres of the source around its own."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...earth.grid import Window
from ...kernels.resampling import SNAP, interpolate
from ...rasters.aligned import MAX_READ_CELLS
from ...rasters.placement import Placement
from ...stopping import stop_if_over
from .real_values import RealValues


def bilinear(source: RealValues, placement: Placement, window: Window, places: Sequence[int]) -> np.ndarray:
    """A cube of values. A cell is NaN if its centre lies on a missing cell, or off the source."""
    result = np.full((len(places), *window.shape), np.nan)

    def fill(part: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> None:
        stop_if_over()
        is_inside = source.grid.window.holds(rows + SNAP, columns + SNAP)
        if not is_inside.any():
            return
        needed = Window.around(rows[is_inside] + SNAP, columns[is_inside] + SNAP).grown(1)
        if needed.height * needed.width * len(places) > MAX_READ_CELLS and rows.size > 1:
            whole = Window(0, 0, *rows.shape)
            for half in (one.slices_in(whole) for one in whole.halves(side_by_side=whole.width > whole.height)):
                fill(part[(slice(None), *half)], columns[half], rows[half])
            return
        values = _read_with_rim(source, needed, places, placement.source_is_a_ring)
        # The rim may begin at -1. Adding 1 in every window rounds alike in all, and the subtraction is then exact.
        interpolate(values, (columns + 1) - (needed.left + 1), (rows + 1) - (needed.top + 1), part)

    fill(result, *placement.positions(window))
    return result


def _read_with_rim(source: RealValues, window: Window, places: Sequence[int], is_ring: bool) -> np.ndarray:
    """A window that may reach beyond the source. There it is NaN, or goes on at the other end of a ring."""
    values = np.full((len(places), *window.shape), np.nan)
    for shift in (-source.grid.width, 0, source.grid.width) if is_ring else (0,):
        moved = window.moved(0, shift)
        if inside := moved.overlap(source.grid.window):
            values[(slice(None), *inside.slices_in(moved))] = source.read_cube(inside, places)
    return values
