"""The public function `burn_surface`, and its parameters."""

from __future__ import annotations

from ..dem import parameters as dem
from ..dem.edit import BurnSummary
from ..engine import job
from ..features.opening import FeatureInput
from ..feedback import Feedback, Progress
from ..outputs.format import CreationOptions
from ..parameters import Choice, Features, Field, Number, Options, OutputPath, Raster, Switch, with_parameters
from ..rasters.opening import RasterInput
from .plan import plan_surface_burn
from .run import run


@with_parameters(input=dem.DEM, output=dem.BURNED_DEM)
def burn_surface(
    input: RasterInput,
    output: OutputPath,
    *,
    band: int = dem.BAND,
    surface: RasterInput | None = Raster(
        "Surface as a raster",
        "A surveyed bed or a design, on any grid. Its first band is averaged if it is finer than the DEM, and "
        "interpolated if it is coarser. Give this or a survey.",
    ),
    survey: FeatureInput | None = Features(
        "Survey as points or lines",
        "Soundings, contours, cross sections or the lines of a design. The surface is linear between them, and keeps "
        "their lines as edges. Give this or a raster.",
        must_be_valid=False,
    ),
    z_field: str | None = Field(
        "Field with the survey's heights or depths",
        "In the DEM's units. If not set, the Z of each vertex.",
        of="survey",
    ),
    values: str = Choice(
        "The values are",
        "<b>depths</b> lie below the water level of each area, which is the median of the DEM on its shore. Along a "
        "centre line, that of the banks nearby.",
        "heights",
        choices={"heights": "Heights", "depths": "Depths below the water"},
    ),
    area: FeatureInput | None = Features(
        "Areas",
        "Lakes, or a river between its banks. Nothing changes outside them. Inside one, only its own survey counts, "
        "and meets the DEM at its outline. If not set, all that the raster or the survey covers.",
        geometry="polygon",
    ),
    centerline: FeatureInput | None = Features(
        "Centre lines of rivers",
        "The survey is then interpolated along the river, so that its bed follows the bends between cross sections.",
        geometry="line",
    ),
    blend: float = Number(
        "Width of the blend in metres",
        "The result goes evenly from the DEM at the surface's edge to all of the surface at this distance inside it.",
        0,
        low=0,
    ),
    offset: float = Number(
        "Offset below the surface", "Subtracted from the raster or the survey, in the DEM's units. Negative raises.", 0
    ),
    apply: str = dem.APPLY,
    fill_voids: bool = Switch("Fill missing cells", "Missing DEM cells under the surface take its height.", True),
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
    progress: Progress | Feedback | None = None,
) -> BurnSummary:
    """Put the raster `surface` or the features `survey` into the DEM `input`, and save it as `output`.

    This is `terraburn:burnsurface`. Bad input raises `TerraburnError`, a `ValueError`.
    """
    return job.run_job(Options(burn_surface, locals()), progress, plan_surface_burn, run)
