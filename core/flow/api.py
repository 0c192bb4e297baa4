"""The public function `route_flow`, and its parameters."""

from __future__ import annotations

from dataclasses import replace

from ..dem import parameters as dem
from ..engine import job
from ..features.opening import FeatureInput
from ..feedback import Feedback, Progress
from ..parameters import (
    Choice,
    Features,
    Number,
    Options,
    OutputPath,
    Raster,
    RasterOutput,
    ReportOutput,
    Switch,
    with_parameters,
)
from ..rasters.opening import RasterInput
from .plan import plan_flow
from .run import FlowSummary, run


@with_parameters(input=replace(dem.DEM, help="The elevations. It need not drain. The file is not changed."))
def route_flow(
    input: RasterInput,
    *,
    band: int = replace(dem.BAND, help="The band with the heights."),
    threshold: float | None = Number(
        "Area at which a stream begins, in km²",
        "A larger one gives fewer streams and larger catchments. If not set, that of 1,000 cells.",
        low=0,
        decimals=6,
    ),
    outlets: FeatureInput | None = Features(
        "Outlets",
        "Points, such as gauges or culverts, whose whole catchments are wanted. If not set, each reach gets one.",
        geometry="point",
    ),
    snap: float | None = Number(
        "Furthest move of an outlet, in metres",
        "Each outlet moves to the nearest stream cell within this distance, or else to the cell with the most flow "
        "within it. If not set, 3 cells.",
        low=0,
    ),
    sinks: FeatureInput | None = dem.SINKS,
    holes: str = dem.HOLES,
    d8: bool = Switch(
        "The input holds D8 directions",
        "In place of heights, as in MERIT Hydro and HydroSHEDS: 1 east, 2 south-east, and so on to 128.",
        is_advanced=True,
    ),
    weights: RasterInput | None = Raster(
        "Weights",
        "Its first band multiplies each cell's part in the accumulation, as runoff does. Streams and catchments still "
        "go by the area.",
        is_advanced=True,
    ),
    align: bool = replace(
        job.ALIGN,
        label="Resample weights that are on another grid",
        help="Each cell of the DEM takes the weight under its centre. Without this, another grid is an error.",
        is_advanced=True,
    ),
    unit: str = Choice(
        "Unit of the accumulation",
        "Areas are true ones, also on latitude and longitude. <b>cells</b> counts the cells, whatever their size.",
        "km2",
        is_advanced=True,
        choices={"km2": "km2: square kilometres", "m2": "m2: square metres", "cells": "Cells"},
    ),
    nodata: float | None = replace(dem.NODATA, help="A value of the input to treat as missing."),
    keep_fill_values: bool = replace(
        job.KEEP_FILL_VALUES, help=f"{job.KEEP_FILL_VALUES.help} It also routes flow across a sea that is stored as 0."
    ),
    measure: str = job.MEASURE,
    tile_size: int | None = job.TILE_SIZE,
    threads: int | None = job.THREADS,
    scheduler: object = job.SCHEDULER,
    checkpoint: OutputPath | None = job.CHECKPOINT,
    streams: OutputPath | bool | None = ReportOutput(
        "Streams",
        "A line for each reach between junctions, drawn downstream, with its Strahler order, length and area.",
        geometry="line",
        is_made_in_dialog=True,
    ),
    catchments: OutputPath | bool | None = ReportOutput(
        "Catchments",
        "A polygon for the whole catchment of each outlet, or else for the land that drains directly to each reach.",
        geometry="polygon",
        is_made_in_dialog=True,
    ),
    direction: OutputPath | None = RasterOutput(
        "Flow direction", "1 east, 2 south-east, 4 south and so on to 128. It is 0 at an outlet, and 255 if missing."
    ),
    accumulation: OutputPath | None = RasterOutput(
        "Flow accumulation", "The area that drains through each cell, with its own."
    ),
    basins: OutputPath | None = RasterOutput(
        "Basins", "The id of the catchment that each cell's water comes to first. Zonal statistics can group by it."
    ),
    hand: OutputPath | None = RasterOutput(
        "Height above the nearest stream (HAND)", "Each cell's height above the stream cell that it drains to."
    ),
    progress: Progress | Feedback | None = None,
) -> FlowSummary:
    """Route the water over the DEM `input`, and give those of the outputs that are asked for.

    This is `terraburn:routeflow`. Bad input raises `TerraburnError`, a `ValueError`.
    """
    return job.run_job(Options(route_flow, locals()), progress, plan_flow, run)
