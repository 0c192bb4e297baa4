"""The public function `remove_depressions`, and its parameters."""

from __future__ import annotations

from dataclasses import replace

from ..dem import parameters as dem
from ..engine import job
from ..features.opening import FeatureInput
from ..feedback import Feedback, Progress
from ..outputs.format import CreationOptions
from ..parameters import (
    Choice,
    Number,
    Options,
    OutputPath,
    RasterOutput,
    ReportOutput,
    Switch,
    with_parameters,
)
from ..rasters.opening import RasterInput
from .plan import plan_removal
from .report import DepressionSummary
from .run import run


@with_parameters(
    input=dem.DEM,
    output=RasterOutput("DEM without depressions", "A name ending in .cog.tif gives a COG, and .vrt an overlay."),
)
def remove_depressions(
    input: RasterInput,
    output: OutputPath,
    *,
    band: int = replace(dem.BAND, help="The band with the heights. The output has only this one."),
    method: str = Choice(
        "Method",
        "<b>breach</b>: move as little earth as it can. Cut the cheapest way out of each pit, raise its floor where "
        "that is cheaper, and fill what remains. <b>fill</b>: raise each cell to the lowest level from which it "
        "drains, which floods the valley behind every road.",
        "breach",
        choices={"breach": "Breach: cut and fill as little as possible", "fill": "Fill: only raise"},
    ),
    max_length: float | None = Number(
        "Longest cut in metres",
        "Measured from the pit's floor. A pit without a way out within this length is filled. If not set, 100 cells.",
        low=0,
    ),
    max_cut: float | None = Number(
        "Deepest cut",
        "In the DEM's units. A pit that would need more is filled up to the cut. If not set, there is no limit.",
        low=0,
    ),
    sinks: FeatureInput | None = dem.SINKS,
    holes: str = dem.HOLES,
    fill_voids: bool = Switch(
        "Fill holes", "Write the level of the water into the holes. Otherwise they stay missing."
    ),
    min_depth: float | None = Number(
        "Least depth to report",
        "In the DEM's units. Shallower cuts and depressions stay out of the two reports. It does not change the DEM. "
        "If not set, 0.5 m.",
        low=0,
    ),
    nodata: float | None = dem.NODATA,
    keep_fill_values: bool = job.KEEP_FILL_VALUES,
    data_type: str = dem.DATA_TYPE,
    creation_options: CreationOptions = dem.CREATION_OPTIONS,
    measure: str = job.MEASURE,
    z_unit: str = dem.Z_UNIT,
    tile_size: int | None = job.TILE_SIZE,
    threads: int | None = job.THREADS,
    scheduler: object = job.SCHEDULER,
    checkpoint: OutputPath | None = job.CHECKPOINT,
    change: OutputPath | None = dem.CHANGE,
    breaches: OutputPath | bool | None = ReportOutput(
        "Breaches",
        "A line for each cut, drawn downstream, with its length, depth and levels. These are the likely culverts.",
        geometry="line",
    ),
    depressions: OutputPath | bool | None = ReportOutput(
        "Depressions",
        "A polygon for each depression of the DEM, as filling would flood it, with its level, depth, area and volume.",
        geometry="polygon",
    ),
    progress: Progress | Feedback | None = None,
) -> DepressionSummary:
    """Make every cell of the DEM `input` drain to an outlet, and save it as `output`.

    This is `terraburn:removedepressions`. Bad input raises `TerraburnError`, a `ValueError`.
    """
    return job.run_job(Options(remove_depressions, locals()), progress, plan_removal, run)
