"""The grid of a zonal run, and bringing the value rasters onto it.

The grid has the cells of the finest raster, as far as there is anything to count. A value raster on another grid may be
resampled in several ways at once, since a sum takes its shared-out totals where a median takes its values.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..engine.tiling import BandStack
from ..errors import TerraburnError
from ..features.source import Extent, FeatureSource
from ..feedback import Feedback, QuietFeedback
from ..geo import crs
from ..geo.crs import columns_per_turn
from ..geo.grid import Grid
from ..parameters import Options
from ..rasters.align import AlignedRaster, Placement, ReferenceGrid
from ..rasters.common_grid import EVERYWHERE, NamedGrid, bounds_on, extended, finest, is_finer, over_those_that_line_up
from ..rasters.derived import stored_rasters
from ..rasters.resample import ResampledRaster
from ..rasters.source import RasterSource
from ..statistics import STATISTICS, Statistic
from .inputs import Inputs, resampling_method

# For rasters that are resampled, a grid grows to so many cells, or to so many times its size if that is more.
_MOST_CELLS, _MOST_GROWTH = 2**30, 16


def choose_grid(inputs: Inputs, zones: FeatureSource | None, options: Options) -> ReferenceGrid:
    """That of REFERENCE, or else the finest, extended so that it cuts off nothing that would count."""
    if inputs.reference:
        return NamedGrid(inputs.reference.name, _once_round(inputs.reference.grid))
    weights = [inputs.weights] if inputs.weights else []
    roles = [inputs.groupers, inputs.values, weights]
    chosen = [source for role in roles for source in role][finest([[one.grid for one in role] for role in roles])]
    others = {source.grid for source in (*inputs.groupers, *inputs.values)} - {chosen.grid}
    placements = [Placement(other, chosen.grid) for other in others]
    resampled = {placement.source for placement in placements if placement.overlaps() and placement.difference()}
    grid = over_those_that_line_up(chosen.grid, others)
    if resampled and options.align:
        grid = _over_resampled(NamedGrid(chosen.name, grid), resampled, inputs, zones, options)
    return NamedGrid(chosen.name, _once_round(grid))


def _over_resampled(
    chosen: ReferenceGrid, resampled: set[Grid], inputs: Inputs, zones: FeatureSource | None, options: Options
) -> Grid:
    """The grid, extended over those parts of the `resampled` rasters that lie within the zones and the groupers."""
    grid = chosen.grid
    limits: list[RasterSource | Extent | None] = [] if zones is None else [zones.extent()]
    if zones is None or not options.keep_missing:
        limits += inputs.groupers
    all_limits = np.array([EVERYWHERE, *(bounds_on(grid, one.grid, one.operation) for one in limits if one)])
    lowest, highest = all_limits[:, 0].max(axis=0), all_limits[:, 1].min(axis=0)

    def over(sources: Sequence[RasterSource]) -> Grid | None:
        """None if that would be too large."""
        if (lowest > highest).any():
            return grid
        own = [one for one in sources if one.grid in resampled]
        all_bounds = [bounds_on(grid, one.grid, one.operation).clip(lowest, highest) for one in own]
        if not np.isfinite(all_bounds).all():
            return None
        larger = extended(grid, all_bounds)
        most_cells = max(_MOST_CELLS, _MOST_GROWTH * grid.height * grid.width)
        return larger if larger.height * larger.width <= most_cells else None

    # A zone's classes are worth having whole too, but no total depends on the labels where there are no values.
    if zones is not None and (over_all := over([*inputs.values, *inputs.groupers])):
        return over_all
    if over_values := over(inputs.values):
        return over_values
    names = " and ".join(f"'{one.name}'" for one in inputs.values if one.grid in resampled)
    raise TerraburnError(
        f"'{chosen.name}' has the finest cells, but covers only a small part of where {names} would be summarised. "
        f"Make '{chosen.name}' the REFERENCE to summarise only that part, or else make a coarser raster the REFERENCE."
    )


def _once_round(grid: Grid) -> Grid:
    """Without the columns that repeat its first ones, as when both 0 and 360 degrees are stored."""
    return replace(grid, width=max(round(min(grid.width, columns_per_turn(grid))), 1))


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
        names = [*(raster.source.name for raster in resampled), *inputs.coarser_operands.values()]
        _check_meaning(method, names, are_densities, statistics, feedback)
        return BandStack(nearest) if method == "nearest" else stack(resampled, method), {}

    # A value that is multiplied by an area or a weight is a rate, and holds for each part of its cell as it is.
    amounts = [] if are_densities or inputs.weights else resampled
    if inputs.coarser_operands and STATISTICS["sum"] in statistics and not (are_densities or inputs.weights):
        raise _repeated_amounts_error(*next(iter(inputs.coarser_operands.items())))
    finer = [raster for raster in resampled if inputs.reference and is_finer(raster.source.grid, reference.grid)]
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


def _repeated_amounts_error(formula: str, coarser: str) -> TerraburnError:
    """Only the user knows if a formula of it is an amount per large cell, per small cell, or no amount at all."""
    return TerraburnError(
        f"The formula '{formula}' takes '{coarser}' in each of its own smaller cells, so its sum would count a cell "
        f"of '{coarser}' many times. If that holds amounts per cell, such as people, set RESAMPLING to 'sum'. If not, "
        "set RESAMPLING to 'nearest', or leave sum out of STATISTICS."
    )


def refuse_other_transformations(inputs: Inputs, reference: ReferenceGrid) -> None:
    """The user's datum transformations lead to the CRS of the run, so a formula cannot use them for another."""
    for raster in (*inputs.values, *inputs.groupers):
        operands = stored_rasters([raster])
        is_reprojecting = not all(crs.equivalent(one.grid.crs, raster.grid.crs) for one in operands)
        has_operations = any(one.operation for one in operands)
        if is_reprojecting and has_operations and not crs.equivalent(raster.grid.crs, reference.grid.crs):
            raise TerraburnError(
                f"The formula '{raster.name}' joins rasters in another CRS than that of '{reference.name}', so it "
                "cannot use the project's datum transformation. Make its finest raster the REFERENCE, or reproject "
                "them first."
            )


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
        if method != "nearest" and STATISTICS["circular_mean"] in statistics:
            raise TerraburnError(
                f"RESAMPLING '{method}' would take 350 and 10 degrees in '{name}' for numbers that are far apart. "
                "For circular_mean, set RESAMPLING to 'auto'."
            )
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
