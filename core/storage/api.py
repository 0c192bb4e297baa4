"""The public function `storage_curves`, and its parameters."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from ..dem import parameters as dem
from ..engine import job
from ..features.opening import FeatureInput
from ..feedback import Feedback, Progress
from ..parameters import Features, Fields, HtmlOutput, Number, Options, OutputPath, TableOutput, Text, with_parameters
from ..rasters.opening import RasterInput
from ..tables.table import Table
from .plan import plan_storage
from .run import run


@with_parameters(input=replace(dem.DEM, help="The elevations, with the bed under any water. The file is not changed."))
def storage_curves(
    input: RasterInput,
    zones: FeatureInput | None = Features(
        "Zones", "A polygon round each pond, lake or reservoir. If not set, the whole DEM.", geometry="polygon"
    ),
    *,
    band: int = replace(dem.BAND, help="The band with the heights."),
    zone_fields: str | Iterable[str] | None = Fields(
        "Fields that name a zone",
        "Features that share these values are one zone. If not set, each feature is one, and keeps all its fields.",
        of="zones",
    ),
    step: float | None = Number(
        "Step between levels",
        "In the DEM's units. The levels are its multiples. If not set, a round number that gives about 50 of them, "
        "and the highest level is added.",
        low=0,
    ),
    max_level: float | None = Number(
        "Highest level", "If not set, the level at which each zone would spill over its outline."
    ),
    levels: str | float | Iterable[float] | None = Text(
        "Levels, like 120,121.5,125", "The same for all zones, in place of a step and a highest level."
    ),
    z_unit: str = replace(dem.Z_UNIT, help=f"It turns volumes into cubic metres. {dem.Z_UNIT_CHOICES}"),
    nodata: float | None = replace(dem.NODATA, help="A DEM value to treat as missing."),
    keep_fill_values: bool = job.KEEP_FILL_VALUES,
    measure: str = job.MEASURE,
    tile_size: int | None = job.TILE_SIZE,
    threads: int | None = job.THREADS,
    scheduler: object = job.SCHEDULER,
    checkpoint: OutputPath | None = job.CHECKPOINT,
    output: OutputPath | None = TableOutput(
        "Storage curves", "A row for each zone and level, with its depth, the area below it, and the volume."
    ),
    chart: OutputPath | None = HtmlOutput("Chart", "A web page with the curves of the largest zones."),
    progress: Progress | Feedback | None = None,
) -> Table:
    """The area and the volume below each of some levels, in each of the `zones` of the DEM `input`.

    This is `terraburn:storagecurves`. Bad input raises `TerraburnError`, a `ValueError`.
    """
    return job.run_job(Options(storage_curves, locals()), progress, plan_storage, run)
