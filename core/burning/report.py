"""The REGIONS report: what each tile measures, and the table that it adds up to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..dem.paint import TilePainter
from ..dem.plan import EditPlan
from ..dem.z_unit import metres_per_height
from ..engine import groups
from ..engine.groups import Groups, Subject, Summaries
from ..features.source import Features
from ..geo.grid import Grid, Window
from ..kernels import paint
from ..kernels.runs import ID, ROW, START, no_runs
from ..kernels.statistics.summaries import UNWEIGHTED, highest_by, lowest_by
from ..rasters.band import Band, buffer_type
from ..statistics import MAX, MIN, STATISTICS, SUM, WEIGHT
from ..tables.columns import Contents, Geometries, side_by_side
from .methods import Method
from .regions import RunLevels, TileRegions

# The subjects that tiles measure for each region.
_DEM, _COVERAGE, _CUT, _FILL, _LEVEL, _FIRST_CELL = "dem", "coverage", "cut", "fill", "level", "first cell"
_TOTALS = frozenset({"cells", "area_m2"})


def measure_shapes(
    grid: Grid, painter: TilePainter, window: Window, regions: TileRegions, burned: RunLevels, dem: np.ndarray
) -> Groups:
    """Each region of a tile as if it were burned alone. `dem` holds the window's original values."""
    runs, count = regions.runs, len(regions)
    areas = painter.cell_areas(window)
    burned_regions = np.ascontiguousarray(burned.regions)
    earthworks = paint.earthworks(burned.runs, burned_regions, burned.levels, dem, areas, painter.paint_rule, count)
    levels = paint.as_written(burned.levels, painter.paint_rule)[burned.runs[:, ID]]
    # A run without a level keeps its cells as they are, so its region does not end at one level.
    highest_levels = highest_by(burned_regions, np.where(np.isnan(levels), np.inf, levels), count)
    # A cell's index in the grid, as a float64, which holds it exactly up to 2**53.
    cell_indexes = (runs[:, ROW] + float(window.top)) * grid.width + runs[:, START] + window.left
    subjects: dict[Subject, Summaries] = {
        _DEM: groups.summarise([WEIGHT, SUM, MIN, MAX], runs, UNWEIGHTED, dem, count),
        _COVERAGE: groups.coverage(runs, UNWEIGHTED, areas, count),
        _CUT: {MAX: earthworks[paint.MAX_CUT], SUM: earthworks[paint.CUT_VOLUME]},
        _FILL: {MAX: earthworks[paint.MAX_FILL], SUM: earthworks[paint.FILL_VOLUME]},
        _LEVEL: {MIN: lowest_by(burned_regions, levels, count), MAX: highest_levels},
        _FIRST_CELL: {MIN: lowest_by(np.ascontiguousarray(regions.region_of_run), cell_indexes, count)},
    }
    return Groups(regions.keys, subjects)


def measure_banks(
    grid: Grid, painter: TilePainter, window: Window, regions: TileRegions, burned: RunLevels, dem: np.ndarray
) -> Groups:
    """A bank adds to its region's cut and fill, but neither to its cells nor to its level."""
    measured = measure_shapes(grid, painter, window, replace(regions, runs=no_runs()), burned, dem)
    measured.subjects[_LEVEL] = {extreme: np.full(len(regions), np.nan) for extreme in (MIN, MAX)}
    return measured


def mask_report(plan: EditPlan, method: Method, mask: Band, measured: Groups | None) -> Contents:
    """A point on each region's first cell, in the order of those cells."""
    measured = measured or _nothing_measured([np.empty(0, np.int64), np.empty(0, buffer_type(mask.dtype))])
    _, classes = measured.keys
    first_cells = measured.subjects[_FIRST_CELL][MIN].astype(np.int64)
    order = np.argsort(first_cells)
    columns = {"region": np.arange(1, len(order) + 1), "mask_value": mask.real(classes[order])}
    columns |= _measured_columns(plan, method, measured, np.argsort(order), len(order))

    grid = plan.dem.grid
    cell_rows, cell_columns = np.divmod(first_cells[order], grid.width)
    x, y = grid.to_map(cell_columns + 0.5, cell_rows + 0.5)
    return Contents(columns, totals=_TOTALS, geometries=Geometries.points(x, y, grid.crs))


def feature_report(
    plan: EditPlan, method: Method, features: Features, attributes: Sequence[str], measured: Groups | None
) -> Contents:
    """Every feature as it came, also those that were skipped."""
    measured = measured or _nothing_measured([np.empty(0, np.int64)])
    (feature_of_group,) = measured.keys
    count = len(features.geometries)
    ours = {"region": np.arange(1, count + 1)} | _measured_columns(plan, method, measured, feature_of_group, count)
    copied = {name: features.columns[name] for name in attributes}
    return Contents(
        side_by_side(copied, ours), totals=_TOTALS, geometries=Geometries(features.geometries, features.crs)
    )


def _nothing_measured(no_keys: list[np.ndarray]) -> Groups:
    nothing = dict.fromkeys([WEIGHT, SUM, MIN, MAX], np.empty(0))
    return Groups(no_keys, dict.fromkeys([_DEM, _COVERAGE, _CUT, _FILL, _LEVEL, _FIRST_CELL], nothing))


def _measured_columns(
    plan: EditPlan, method: Method, measured: Groups, row_of_group: np.ndarray, row_count: int
) -> dict[str, np.ndarray]:
    def column(per_group: np.ndarray, if_unmeasured: float) -> np.ndarray:
        values = np.full(row_count, if_unmeasured, np.float64)
        values[row_of_group] = per_group
        return values

    found = measured.subjects
    has_one_level = (found[_LEVEL][MIN] == found[_LEVEL][MAX]) & (not method.is_relative)
    # Without a CRS there are no areas, and so no volumes.
    metres = metres_per_height(plan.z_unit, plan.dem) if plan.dem.grid.crs else np.nan
    return {
        "cells": column(found[_COVERAGE][WEIGHT], 0).astype(np.int64),
        "area_m2": column(found[_COVERAGE][SUM], 0),
        "dem_min": column(found[_DEM][MIN], np.nan),
        "dem_max": column(found[_DEM][MAX], np.nan),
        "dem_mean": column(STATISTICS["mean"].of(dict(found[_DEM].items())), np.nan),
        "level": column(np.where(has_one_level, found[_LEVEL][MIN], np.nan), np.nan),
        "max_cut": column(found[_CUT][MAX], 0),
        "max_fill": column(found[_FILL][MAX], 0),
        "cut_m3": column(found[_CUT][SUM], 0) * metres,
        "fill_m3": column(found[_FILL][SUM], 0) * metres,
    }
