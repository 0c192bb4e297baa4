"""Choosing the grid of a zonal run, and bringing the value rasters onto it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .. import choices
from ..earth import crs
from ..earth.grid import Grid, Window
from ..engine.resampling.raster import ResampledRaster
from ..errors import TerraburnError
from ..feedback import Feedback, QuietFeedback
from ..parsing import choice, switch
from ..rasters.aligned import AlignedRaster, Reference
from ..rasters.placement import Placement, x_range
from ..rasters.source import RasterSource
from ..rasters.stack import BandStack
from ..statistics import STATISTICS, Statistic
from .inputs import Inputs
from .options import ZonalOptions

EQUALLY_FINE = 1.005  # Cells whose areas are within this ratio count as having one size.


@dataclass
class _ChosenGrid:
    name: str
    grid: Grid


class Values(NamedTuple):
    """The value rasters on the grid."""

    stack: BandStack
    # By the name of a statistic, the same bands as RESAMPLING 'auto' reads them for it, where that is another way.
    for_statistic: Mapping[str, BandStack]


def choose_grid(inputs: Inputs) -> Reference:
    """That of REFERENCE, or else the finest, extended over the groupers and value rasters that line up with it."""
    if inputs.reference:
        return inputs.reference
    weights = [inputs.weights] if inputs.weights else []
    roles = [inputs.groupers, inputs.values, weights]
    chosen = [source for role in roles for source in role][finest([[one.grid for one in role] for role in roles])]
    others = {source.grid for source in (*inputs.groupers, *inputs.values)} - {chosen.grid}
    return _ChosenGrid(chosen.name, _extended(chosen.grid, others))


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

    return min(np.flatnonzero(sizes <= sizes.min() * EQUALLY_FINE).tolist(), key=precedence)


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


def _extended(grid: Grid, others: set[Grid]) -> Grid:
    """Over those of the others that line up with it and overlap it, but never to more than once round the earth."""
    corners = [(0.0, 0.0), (grid.width, grid.height)]
    most_columns = math.inf
    for other in others:
        placement = Placement(other, grid)
        if placement.difference() or not placement.overlaps():
            continue
        x, y = other.to_map(np.array([0.0, other.width]), np.array([0.0, other.height]))
        if turn := placement.turn:
            x += turn * round((sum(x_range(grid)) - sum(x_range(other))) / 2 / turn)
            if grid.rows_are_level:
                most_columns = max(round(turn / abs(grid.transform[1])), grid.width)
        corners += zip(*grid.to_cells(x, y))
    columns, rows = np.rint(corners).astype(int).T.tolist()
    top, left = min(rows), min(columns)
    height, width = max(rows) - top, max(columns) - left
    if width > most_columns:
        width = int(most_columns)
        left = max(left, grid.width - width)
    return replace(grid, height=height, width=width, transform=grid.transform_of(Window(top, left, height, width)))


def resampling_method(options: ZonalOptions) -> str:
    method = choice("RESAMPLING", options.resampling, choices.RESAMPLINGS)
    if method not in ("auto", "nearest") and not switch("ALIGN", options.align):
        raise TerraburnError(
            f"RESAMPLING '{method}' needs ALIGN, without which nothing is resampled. "
            "Turn on ALIGN, or set RESAMPLING to 'auto'."
        )
    return method


def aligned_values(
    inputs: Inputs,
    reference: Reference,
    options: ZonalOptions,
    statistics: Sequence[Statistic],
    are_densities: bool,
    feedback: Feedback,
) -> Values:
    method = resampling_method(options)
    nearest = [AlignedRaster(source, reference, options.align, feedback) for source in inputs.values]
    resampled = [raster for raster in nearest if raster.is_resampled]

    def stack(some: Sequence[AlignedRaster], by: str) -> BandStack:
        # Their warnings have been given above.
        others = {raster: ResampledRaster(raster.source, reference, by, QuietFeedback()) for raster in some}
        return BandStack([others.get(raster, raster) for raster in nearest])

    if method != "auto":
        _check_meaning(method, [raster.source.name for raster in resampled], are_densities, statistics, feedback)
        return Values(BandStack(nearest) if method == "nearest" else stack(resampled, method), {})

    # A value that is multiplied by an area or a weight is a rate, and holds for each part of its cell as it is.
    amounts = [] if are_densities or inputs.weights else resampled
    finer = [raster for raster in resampled if inputs.reference and _is_finer(raster.source, reference)]
    ways = {"sum": (amounts, "sum"), "count": (amounts, "count"), "mean": (finer, "average")}
    if not amounts:
        ways["sum"] = (finer, "average")
    sampled = [statistic.name for statistic in statistics if statistic.name not in ways]
    for raster in finer if sampled else ():
        feedback.warn(
            f"'{raster.source.name}' has finer cells than the REFERENCE, so its {', '.join(sampled)} can use only one "
            "of them in each cell of the grid. Clear REFERENCE to use them all."
        )
    wanted = {statistic.name: ways[statistic.name] for statistic in statistics if statistic.name in ways}
    return Values(BandStack(nearest), {name: stack(some, by) for name, (some, by) in wanted.items() if some})


def _is_finer(source: RasterSource, reference: Reference) -> bool:
    own, theirs = _cell_sizes([source.grid, reference.grid])
    return bool(own * EQUALLY_FINE < theirs)


def _check_meaning(
    method: str, resampled: Sequence[str], are_densities: bool, statistics: Sequence[Statistic], feedback: Feedback
) -> None:
    """`resampled` are the names of the value rasters that are on another grid."""
    if method != "nearest" and not resampled:
        feedback.warn(
            f"RESAMPLING '{method}' does nothing, since no value raster is on another grid. To resample them, "
            "make the raster whose grid they should take the REFERENCE."
        )
    for name in resampled:
        if method == "sum" and are_densities:
            raise TerraburnError(
                f"RESAMPLING 'sum' takes '{name}' for amounts per cell, but AREA_WEIGHT takes it for a density. "
                "For a density, set RESAMPLING to 'average'. For amounts, set AREA_WEIGHT to 'auto'."
            )
        if method != "sum" and not are_densities and STATISTICS["sum"] in statistics:
            feedback.warn(
                f"'{name}' is resampled by '{method}', so its sums are not totals of the original. "
                "To keep them, set RESAMPLING to 'auto'."
            )
