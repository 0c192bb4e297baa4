"""The grid on which several rasters meet: which of them has the finest cells, and extending that over the others."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..geo import crs
from ..geo.crs import Operation, Transformation, columns_per_turn, period, wrapped
from ..geo.grid import Grid, Window
from .align import SAMPLES_PER_SIDE, TOLERANCE, Placement, x_range

_EQUALLY_FINE = 1.005  # Cells whose areas are within this ratio count as having one size.
# Bounds are the lowest column and row, and under them the highest, on the finest grid.
EVERYWHERE = np.array([[-np.inf, -np.inf], [np.inf, np.inf]])


@dataclass
class NamedGrid:
    """A `ReferenceGrid`."""

    name: str
    grid: Grid


def finest(roles: Sequence[Sequence[Grid]]) -> int:
    """The place of the grid with the finest cells, counted through the grids of the groupers, values and weights.

    Among equals the earlier role wins, so that a further value raster moves no grouper's cells. The order within a
    role never decides.
    """
    grids = [grid for role in roles for grid in role]
    role_of_grid = [number for number, role in enumerate(roles) for _ in role]
    sizes = _cell_sizes(grids)

    def precedence(place: int) -> tuple[object, ...]:
        grid = grids[place]
        return not grid.crs, role_of_grid[place], -grid.height * grid.width, _spelled(grid)

    return min(np.flatnonzero(sizes <= sizes.min() * _EQUALLY_FINE).tolist(), key=precedence)


def is_finer(grid: Grid, other: Grid) -> bool:
    own, theirs = _cell_sizes([grid, other])
    return bool(own * _EQUALLY_FINE < theirs)


def _cell_sizes(grids: Sequence[Grid]) -> np.ndarray:
    """The area of a cell of each grid, in one unit. Grids in several CRSs are compared where the smallest lies."""
    if len({grid.crs for grid in grids} - {""}) < 2:
        return np.array([abs(grid.determinant) for grid in grids])

    def nominal_area(grid: Grid) -> float:
        return grid.height * grid.width * abs(grid.determinant) * crs.metres_per_unit(grid.crs) ** 2

    smallest = min((grid for grid in grids if grid.crs), key=lambda grid: (nominal_area(grid), _spelled(grid)))
    sizes = {grid: _cell_size_on(grid, smallest) for grid in set(grids)}
    return np.array([sizes[grid] for grid in grids])


def _cell_size_on(grid: Grid, other: Grid) -> float:
    """How many cells in the middle of `other` a cell of `grid` covers; infinite if it has no place there."""
    middle = Window(other.height // 2, other.width // 2, 2, 4)
    positions = np.array(Placement(grid, other).positions(middle))
    across = np.diff(positions[:, 0], axis=1)
    down = positions[:, 1, 1:] - positions[:, 0, 1:]
    # Of three steps, since one may cross the edge of the grid's map.
    cells_per_cell = float(np.median(np.abs(across[0] * down[1] - across[1] * down[0])))
    return 1 / cells_per_cell if cells_per_cell > 0 else math.inf


def _spelled(grid: Grid) -> tuple[object, ...]:
    """Something to sort by that tells any two grids apart."""
    return grid.transform, grid.height, grid.width, grid.crs


def over_those_that_line_up(grid: Grid, others: Iterable[Grid]) -> Grid:
    """The grid, extended over those of the others that overlap it and have the same cells."""
    placements = [Placement(other, grid) for other in set(others) - {grid}]
    lined_up = [one.source for one in placements if one.overlaps() and not one.difference()]
    return extended(grid, [np.rint(bounds_on(grid, other)) for other in lined_up])


def bounds_on(grid: Grid, other: Grid, operation: Operation | None = None) -> np.ndarray:
    """Everywhere, if a part of the other has no place in the grid's CRS."""
    turn, middle = period(grid.crs or other.crs), sum(x_range(grid)) / 2
    if Placement(other, grid).reprojects:
        points = Transformation(other.crs, grid.crs, operation)(other.lattice(SAMPLES_PER_SIDE))
        points[..., 0] = wrapped(points[..., 0], middle, turn)
    else:
        points = other.lattice(3)
        points[..., 0] += turn * round((middle - sum(x_range(other)) / 2) / turn) if turn else 0
    if np.isnan(points).any():
        return EVERYWHERE
    cells = np.stack(grid.to_cells(points[..., 0], points[..., 1]), axis=-1)
    # Between the points, an edge may bulge by a part of this. Where they jump across the map, it is the map's width.
    bend = np.max([np.abs(np.diff(cells, 2, axis)).max(axis=(0, 1)) for axis in (0, 1)], axis=0)
    return np.array([cells.min(axis=(0, 1)) - bend, cells.max(axis=(0, 1)) + bend])


def extended(grid: Grid, all_bounds: Sequence[np.ndarray]) -> Grid:
    """Over the bounds, but never to more than once round the earth."""
    corners = np.concatenate([[[0, 0], [grid.width, grid.height]], *all_bounds])
    left, top = map(math.floor, corners.min(axis=0) + TOLERANCE)
    right, bottom = map(math.ceil, corners.max(axis=0) - TOLERANCE)
    height, width = bottom - top, right - left
    if (turn := columns_per_turn(grid)) < math.inf:
        width = min(width, max(round(turn), grid.width))
        left = max(left, grid.width - width)
    return replace(grid, height=height, width=width, transform=grid.transform_of(Window(top, left, height, width)))
