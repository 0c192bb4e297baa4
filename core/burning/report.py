"""The REGIONS report: what each tile measures, and the table that it adds up to."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..earth.grid import Grid, Window
from ..engine.groups import Groups, statistic_of, summarise
from ..features.source import Features
from ..kernels import paint, summaries
from ..kernels.runs import ID, ROW, START
from ..rasters.band import Band, buffer_type
from ..rasters.z_unit import metres_per_height
from ..table import Table
from ..tables.columns import distinct_names
from ..writing.table_file import Geometries
from .regions import TileRegions
from .request import Request

_SUMMARY_OF = {
    "cells": ("cells", "sum"),
    "area_m2": ("area", "sum"),
    "dem_min": ("dem", "min"),
    "dem_max": ("dem", "max"),
    "dem_mean": ("dem", "sum"),
    "level": ("level", "min"),
    "max_cut": ("cut", "max"),
    "max_fill": ("fill", "max"),
    "cut_m3": ("cut", "sum"),
    "fill_m3": ("fill", "sum"),
}
_WKB_POINT = np.dtype([("order", "u1"), ("type", "<u4"), ("x", "<f8"), ("y", "<f8")])


def measure(
    regions: TileRegions,
    strokes: np.ndarray,
    levels: np.ndarray,
    values: np.ndarray,
    areas: np.ndarray,
    brush: paint.Brush,
    window: Window,
    grid: Grid,
) -> Groups:
    """`strokes` are the regions' runs with ids that index `levels`. `areas` are those of the window's cells."""
    runs, count = regions.runs, len(regions)
    owners = np.ascontiguousarray(runs[:, ID])
    found = summarise("dem", ["weight", "sum", "min", "max"], runs, summaries.UNWEIGHTED, values, count)
    found["cells", "sum"], found["area", "sum"] = summaries.coverage(runs, summaries.UNWEIGHTED, areas, count)
    earthworks = paint.earthworks(strokes, owners, levels, values, areas, brush, count)
    found["cut", "max"], found["fill", "max"], found["cut", "sum"], found["fill", "sum"] = earthworks
    written = paint.as_written(levels, brush)[strokes[:, ID]]
    found["level", "min"] = summaries.lowest_by(owners, written, count)
    found["level", "max"] = -summaries.lowest_by(owners, -written, count)
    firsts = (runs[:, ROW] + float(window.top)) * grid.width + runs[:, START] + window.left
    found["first", "min"] = summaries.lowest_by(owners, firsts, count)
    return Groups(regions.keys, found)


def mask_report(request: Request, mask: Band, found: Groups | None) -> Table:
    """A point on each region's first cell, in the order of those cells."""
    grid = request.dem.grid
    firsts = found.summaries["first", "min"].astype(np.int64) if found else np.empty(0, np.int64)
    classes = found.keys[1] if found else np.empty(0, buffer_type(mask.dtype))
    order = np.argsort(firsts)
    columns = {"region": np.arange(1, len(order) + 1), "mask_value": mask.real(classes[order])}
    columns |= _columns(request, found, np.argsort(order), len(order))
    points = np.ones(len(order), _WKB_POINT)
    rows, across = np.divmod(firsts[order], grid.width)
    points["x"], points["y"] = grid.to_map(across + 0.5, rows + 0.5)
    geometries = Geometries(points.view(f"V{points.itemsize}").tolist(), grid.crs)
    return Table(columns, request.inputs, request.feedback.warnings, geometries=geometries)


def feature_report(request: Request, features: Features, attributes: Sequence[str], found: Groups | None) -> Table:
    """Every feature as it came, also those that were skipped."""
    count = len(features.geometries)
    own = {"region": np.arange(1, count + 1)}
    own |= _columns(request, found, found.keys[0] if found else np.empty(0, int), count)
    columns = dict(zip(distinct_names(attributes, own), (features.columns[name] for name in attributes))) | own
    geometries = Geometries(features.geometries, features.crs)
    return Table(columns, request.inputs, request.feedback.warnings, geometries=geometries)


def _columns(request: Request, measured: Groups | None, rows: np.ndarray, count: int) -> dict[str, np.ndarray]:
    """The measured columns, with entry i of the summaries in row `rows[i]`."""
    columns = {
        name: np.full(count, np.nan if summary[0] in ("dem", "level") else 0.0) for name, summary in _SUMMARY_OF.items()
    }
    if measured:
        found = measured.summaries
        for name, summary in _SUMMARY_OF.items():
            columns[name][rows] = statistic_of(found, "dem", "mean") if name == "dem_mean" else found[summary]
        varies = found["level", "min"] != found["level", "max"]
        columns["level"][rows[varies | (request.rule.method == "relative")]] = np.nan
    columns["cells"] = columns["cells"].astype(np.int64)
    metres = metres_per_height(request.z_unit, request.dem, request.feedback) if request.dem.grid.crs else np.nan
    columns["cut_m3"] *= metres
    columns["fill_m3"] *= metres
    return columns
