"""What routing flow will do, checked before any work."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

import numpy as np
from osgeo import ogr

from ..dem.plan import (
    DemPlan,
    RasterOutput,
    WantedTable,
    band_of_heights,
    input_files_of,
    open_dem,
    optional_raster,
    optional_table,
    plan_dem,
    sample_table_of_shapes,
    wanted_table,
)
from ..engine.job import planning, refuse_unplaced
from ..engine.tiling import Tiling
from ..errors import TerraburnError
from ..features.opening import open_features
from ..features.source import FeatureSource
from ..feedback import Feedback
from ..geo.grid import Grid
from ..parameters import Options
from ..parsing import is_empty
from ..rasters.align import AlignedRaster
from ..rasters.band import Band
from ..rasters.opening import open_raster
from ..rasters.source import RasterSource
from ..tables.columns import side_by_side
from ..tables.write import check_table

SQUARE_SIDE = 1024
_IDS = dict.fromkeys(("id", "next_id"), np.empty(0, np.int64))
_STREAM_COLUMNS = (
    _IDS
    | {"strahler": np.empty(0, np.int64)}
    | dict.fromkeys(("length_m", "area_km2", "level_start", "level_end"), np.empty(0))
)
_CATCHMENT_COLUMNS = _IDS | dict.fromkeys(("area_km2", "longest_path_m"), np.empty(0))


@dataclass(frozen=True)
class FlowPlan(DemPlan):
    # The tiles of all passes after the input has been read. Work grows with their edges, so they are never strips.
    squares: Tiling
    is_d8: bool
    finds_sea: bool
    holes_drain: bool
    sinks: FeatureSource | None
    weights: AlignedRaster | None
    unit: str
    threshold: float | None  # In square kilometres.
    gauges: FeatureSource | None
    snap: float | None  # In metres.
    rasters: Mapping[str, RasterOutput]  # Those that are wanted, by their keywords.
    streams: WantedTable | None
    catchments: WantedTable | None

    @property
    def needs_basins(self) -> bool:
        return bool(self.catchments) or "basins" in self.rasters

    @property
    def needs_streams(self) -> bool:
        return bool(self.streams) or "hand" in self.rasters or (self.needs_basins and not self.gauges)

    @property
    def needs_threshold(self) -> bool:
        return self.needs_streams or self.needs_basins

    @property
    def needs_accumulation(self) -> bool:
        return self.needs_threshold or "accumulation" in self.rasters


def plan_flow(options: Options, host: Feedback | None = None) -> FlowPlan:
    feedback = planning(host)
    sinks, gauges = (None if is_empty(given) else open_features(given) for given in (options.sinks, options.outlets))
    with ExitStack() as opened:
        sources = [opened.enter_context(closing(open_dem(options, feedback)))]
        if not is_empty(options.weights):
            given = open_raster(options.weights, 1, None, options.fills_are_missing, feedback.advance)
            sources.append(opened.enter_context(closing(given)))
        dem = sources[0]
        refuse_unplaced(sources, [sinks, gauges])
        weights = AlignedRaster(sources[1], dem, options.align, feedback) if len(sources) > 1 else None
        input_files = input_files_of(dem, *(one.files for one in (*sources, sinks, gauges) if one))
        rasters = {
            keyword: raster
            for keyword, band in _bands(dem, options.unit, is_weighted=bool(weights)).items()
            if (raster := optional_raster(keyword.upper(), getattr(options, keyword), band, dem, input_files))
        }
        streams = optional_table("STREAMS", options.streams, input_files)
        catchments = optional_table("CATCHMENTS", options.catchments, input_files)
        outputs = list(rasters.values())
        dem_plan = plan_dem(options, tuple(sources), input_files, feedback, outputs, [streams, catchments])
    side = options.tile_size or SQUARE_SIDE
    plan = FlowPlan(
        **vars(dem_plan),
        squares=Tiling(dem.grid.window, side, side),
        is_d8=options.d8,
        finds_sea=options.fills_are_missing and not options.d8 and bool(dem.grid.crs),
        holes_drain=options.holes == "drain",
        sinks=sinks,
        weights=weights if "accumulation" in rasters else None,
        unit=options.unit,
        threshold=options.threshold,
        gauges=gauges,
        snap=options.snap,
        rasters=rasters,
        streams=wanted_table(options.streams, streams),
        catchments=wanted_table(options.catchments, catchments),
    )
    _refuse_impossible(plan)
    if streams:
        check_table(streams, sample_table_of_shapes(_STREAM_COLUMNS, dem.grid, ogr.wkbLineString))
    if catchments:
        check_table(catchments, sample_table_of_shapes(_catchment_columns(gauges), dem.grid, ogr.wkbMultiPolygon))
    _warn(plan, bool(weights), feedback)
    return replace(plan, gauges=gauges if plan.needs_basins else None, warnings=tuple(feedback.warnings))


def _bands(dem: RasterSource, unit: str, is_weighted: bool) -> dict[str, Band]:
    """Of the raster outputs, by their keywords."""
    return {
        "direction": Band(1, np.dtype(np.uint8), nodata_tag=255),
        "accumulation": _band_of_sums(dem.grid, unit, is_weighted),
        "basins": Band(1, np.dtype(np.int32), nodata_tag=0),
        "hand": band_of_heights(dem),
    }


def _band_of_sums(grid: Grid, unit: str, is_weighted: bool) -> Band:
    """A count must stay exact, which a float32 does only up to 17 million."""
    if unit != "cells" or is_weighted:
        return Band(1, np.dtype(np.float32), unit="" if is_weighted else unit, nodata_tag=np.nan)
    if grid.height * grid.width < 2**31:
        return Band(1, np.dtype(np.int32), unit=unit, nodata_tag=0)
    return Band(1, np.dtype(np.float64), unit=unit, nodata_tag=np.nan)


def _catchment_columns(gauges: FeatureSource | None) -> Mapping[str, np.ndarray]:
    if gauges is None:
        return _CATCHMENT_COLUMNS
    copied = dict.fromkeys(gauges.attributes, np.empty(0, object))
    return side_by_side(copied, _CATCHMENT_COLUMNS | {"moved_m": np.empty(0)})


def _refuse_impossible(plan: FlowPlan) -> None:
    if not (plan.rasters or plan.streams or plan.catchments):
        raise TerraburnError(
            "No output is asked for. Give any of STREAMS, CATCHMENTS, DIRECTION, ACCUMULATION, BASINS and HAND."
        )
    if plan.is_d8 and "hand" in plan.rasters:
        raise TerraburnError("HAND needs heights, and with D8 the input has none. Give the DEM, or leave HAND empty.")
    if plan.threshold == 0:
        raise TerraburnError("THRESHOLD is 0, so every cell would be a stream. Give a larger area, or leave it empty.")
    if not plan.dem.grid.crs and "accumulation" in plan.rasters and plan.unit != "cells":
        raise TerraburnError(
            f"'{plan.dem.name}' has no CRS, so ACCUMULATION cannot be in {plan.unit}. Assign it its CRS, or set UNIT "
            "to 'cells'."
        )


def _warn(plan: FlowPlan, is_weighted: bool, feedback: Feedback) -> None:
    if is_weighted and not plan.weights:
        feedback.warn("WEIGHTS do nothing without ACCUMULATION. Streams and catchments go by the area alone.")
    if plan.gauges and not plan.needs_basins:
        feedback.warn("OUTLETS do nothing without CATCHMENTS or BASINS.")
    if plan.snap is not None and not plan.gauges:
        feedback.warn("SNAP does nothing without OUTLETS.")
    if not plan.dem.grid.crs and (plan.threshold or plan.snap):
        feedback.warn(f"'{plan.dem.name}' has no CRS, so THRESHOLD and SNAP take its coordinates to be in metres.")
