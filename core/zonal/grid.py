"""The grid of a zonal run, and bringing the value rasters onto it.

The grid has the cells of the finest raster, as far as there is anything to count. A value raster on another grid may be
resampled in several ways at once, since a sum takes its shared-out totals where a median takes its values.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..engine.tiling import BandStack
from ..errors import TerraburnError
from ..features.source import Extent, FeatureSource
from ..feedback import Feedback, QuietFeedback
from ..geo import crs
from ..geo.crs import Transformation, period, wrapped
from ..geo.grid import Grid, Window
from ..parameters import Options
from ..rasters.align import SAMPLES_PER_SIDE, TOLERANCE, AlignedRaster, Placement, ReferenceGrid, x_range
from ..rasters.resample import ResampledRaster
from ..rasters.source import RasterSource
from ..statistics import STATISTICS, Statistic
from .inputs import Inputs

_EQUALLY_FINE = 1.005  # Cells whose areas are within this ratio count as having one size.
# For rasters that are resampled, a grid grows to so many cells, or to so many times its size if that is more.
_MOST_CELLS, _MOST_GROWTH = 2**30, 16
# Bounds are the lowest column and row, and under them the highest, on the finest grid.
_EVERYWHERE = np.array([[-np.inf, -np.inf], [np.inf, np.inf]])


@dataclass
class _ChosenGrid:
    name: str
    grid: Grid


def choose_grid(inputs: Inputs, zones: FeatureSource | None, options: Options) -> ReferenceGrid:
    """That of REFERENCE, or else the finest, extended so that it cuts off nothing that would count."""
    if inputs.reference:
        return _ChosenGrid(inputs.reference.name, _once_round(inputs.reference.grid))
    weights = [inputs.weights] if inputs.weights else []
    roles = [inputs.groupers, inputs.values, weights]
    chosen = [source for role in roles for source in role][finest([[one.grid for one in role] for role in roles])]
    others = {source.grid for source in (*inputs.groupers, *inputs.values)} - {chosen.grid}
    overlapping = [placement for other in others if (placement := Placement(other, chosen.grid)).overlaps()]
    resampled = {placement.source for placement in overlapping if placement.difference()}
    lined_up = [Extent(placement.source) for placement in overlapping if placement.source not in resampled]
    grid = _extended(chosen.grid, [np.rint(_bounds_on(chosen.grid, one)) for one in lined_up])
    if resampled and options.align:
        grid = _over_resampled(_ChosenGrid(chosen.name, grid), resampled, inputs, zones, options)
    return _ChosenGrid(chosen.name, _once_round(grid))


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


def _over_resampled(
    chosen: ReferenceGrid, resampled: set[Grid], inputs: Inputs, zones: FeatureSource | None, options: Options
) -> Grid:
    """The grid, extended over those parts of the `resampled` rasters that lie within the zones and the groupers."""
    grid = chosen.grid
    limits: list[RasterSource | Extent | None] = [] if zones is None else [zones.extent()]
    if zones is None or not options.keep_missing:
        limits += inputs.groupers
    all_limits = np.array([_EVERYWHERE, *(_bounds_on(grid, one) for one in limits if one)])
    lowest, highest = all_limits[:, 0].max(axis=0), all_limits[:, 1].min(axis=0)

    def over(sources: Sequence[RasterSource]) -> Grid | None:
        """None if that would be too large."""
        if (lowest > highest).any():
            return grid
        all_bounds = [_bounds_on(grid, one).clip(lowest, highest) for one in sources if one.grid in resampled]
        if not np.isfinite(all_bounds).all():
            return None
        extended = _extended(grid, all_bounds)
        most_cells = max(_MOST_CELLS, _MOST_GROWTH * grid.height * grid.width)
        return extended if extended.height * extended.width <= most_cells else None

    # A zone's classes are worth having whole too, but no total depends on the labels where there are no values.
    if zones is not None and (extended := over([*inputs.values, *inputs.groupers])):
        return extended
    if extended := over(inputs.values):
        return extended
    names = " and ".join(f"'{one.name}'" for one in inputs.values if one.grid in resampled)
    raise TerraburnError(
        f"'{chosen.name}' has the finest cells, but covers only a small part of where {names} would be summarised. "
        f"Make '{chosen.name}' the REFERENCE to summarise only that part, or else make a coarser raster the REFERENCE."
    )


def _bounds_on(grid: Grid, other: RasterSource | Extent) -> np.ndarray:
    """Everywhere, if a part of the other has no place in the grid's CRS."""
    turn, middle = period(grid.crs or other.grid.crs), sum(x_range(grid)) / 2
    if Placement(other.grid, grid).reprojects:
        points = Transformation(other.grid.crs, grid.crs, other.operation)(other.grid.lattice(SAMPLES_PER_SIDE))
        points[..., 0] = wrapped(points[..., 0], middle, turn)
    else:
        points = other.grid.lattice(3)
        points[..., 0] += turn * round((middle - sum(x_range(other.grid)) / 2) / turn) if turn else 0
    if np.isnan(points).any():
        return _EVERYWHERE
    cells = np.stack(grid.to_cells(points[..., 0], points[..., 1]), axis=-1)
    # Between the points, an edge may bulge by a part of this. Where they jump across the map, it is the map's width.
    bend = np.max([np.abs(np.diff(cells, 2, axis)).max(axis=(0, 1)) for axis in (0, 1)], axis=0)
    return np.array([cells.min(axis=(0, 1)) - bend, cells.max(axis=(0, 1)) + bend])


def _extended(grid: Grid, all_bounds: Sequence[np.ndarray]) -> Grid:
    """Over the bounds, but never to more than once round the earth."""
    corners = np.concatenate([[[0, 0], [grid.width, grid.height]], *all_bounds])
    left, top = map(math.floor, corners.min(axis=0) + TOLERANCE)
    right, bottom = map(math.ceil, corners.max(axis=0) - TOLERANCE)
    height, width = bottom - top, right - left
    if (turn := period(grid.crs)) and grid.rows_are_level:
        width = min(width, max(round(turn / abs(grid.transform[1])), grid.width))
        left = max(left, grid.width - width)
    return replace(grid, height=height, width=width, transform=grid.transform_of(Window(top, left, height, width)))


def _once_round(grid: Grid) -> Grid:
    """Without the columns that repeat its first ones, as when both 0 and 360 degrees are stored."""
    turn = period(grid.crs)
    if not turn or not grid.rows_are_level:
        return grid
    return replace(grid, width=min(grid.width, max(round(turn / abs(grid.transform[1])), 1)))


def aligned_values(
    inputs: Inputs,
    reference: ReferenceGrid,
    options: Options,
    statistics: Sequence[Statistic],
    are_densities: bool,
    feedback: Feedback,
) -> tuple[BandStack, dict[str, BandStack]]:
    """The value rasters on the grid, and by the name of a statistic, the same bands as RESAMPLING 'auto' reads them.

    The latter are given only for the statistics that need them read in another way.
    """
    method = resampling_method(options)
    nearest = [AlignedRaster(source, reference, options.align, feedback) for source in inputs.values]
    resampled = [raster for raster in nearest if raster.is_resampled]

    def stack(some: Sequence[AlignedRaster], by: str) -> BandStack:
        # Their warnings have been given above.
        others = {raster: ResampledRaster(raster.source, reference, by, QuietFeedback()) for raster in some}
        return BandStack([others.get(raster, raster) for raster in nearest])

    if method != "auto":
        _check_meaning(method, [raster.source.name for raster in resampled], are_densities, statistics, feedback)
        return BandStack(nearest) if method == "nearest" else stack(resampled, method), {}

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
    return BandStack(nearest), {name: stack(some, by) for name, (some, by) in wanted.items() if some}


def resampling_method(options: Options) -> str:
    method = options.resampling
    if method not in ("auto", "nearest") and not options.align:
        raise TerraburnError(
            f"RESAMPLING '{method}' needs ALIGN, without which nothing is resampled. "
            "Turn on ALIGN, or set RESAMPLING to 'auto'."
        )
    return method


def _is_finer(source: RasterSource, reference: ReferenceGrid) -> bool:
    own, theirs = _cell_sizes([source.grid, reference.grid])
    return bool(own * _EQUALLY_FINE < theirs)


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
