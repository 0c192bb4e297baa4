"""The public function `burn_rivers`, and its parameters."""

from __future__ import annotations

from ..dem import parameters as dem
from ..engine import job
from ..features.opening import FeatureInput
from ..features.values import FeatureValue
from ..feedback import Feedback, Progress
from ..outputs.format import CreationOptions
from ..parameters import (
    Choice,
    Features,
    HtmlOutput,
    Number,
    NumberPerFeature,
    Options,
    OutputPath,
    ReportOutput,
    Switch,
    with_parameters,
)
from ..rasters.opening import RasterInput
from .plan import least_slope, plan_river_burn
from .report import RiverSummary
from .run import run


@with_parameters(
    input=dem.DEM,
    rivers=Features(
        "Rivers",
        "Lines. They need no topology: they join wherever they share a cell.",
        geometry="line",
        must_be_valid=False,  # GEOS finds fault with a line of no length, which is common and does no harm here.
    ),
    output=dem.BURNED_DEM,
)
def burn_rivers(
    input: RasterInput,
    rivers: FeatureInput,
    output: OutputPath,
    *,
    band: int = dem.BAND,
    method: str = Choice(
        "Method",
        "<b>cut</b>: lower each river cell to the lowest level upstream of it, and raise nothing. <b>fit</b>: the "
        "downhill profile that changes the least, by cutting and filling, so that one false pit is filled and not dug "
        "out for miles.",
        "cut",
        choices={"cut": "Cut: only lower what is in the way", "fit": "Fit: cut and fill as little as possible"},
    ),
    depth: FeatureValue = NumberPerFeature(
        "Depth below the DEM",
        "In the DEM's units. With 0, only what is in the way is cut. NULL counts as 0.",
        0,
        of="rivers",
        low=0,
    ),
    width: FeatureValue = NumberPerFeature(
        "Width in metres",
        "The full width of the bed, whose cells are lowered to the level of the nearest river cell.",
        0,
        of="rivers",
        low=0,
    ),
    bank_width: FeatureValue = NumberPerFeature(
        "Width of each bank in metres",
        "A band beside the bed, in which the terrain drops smoothly to the river. It is only lowered.",
        0,
        of="rivers",
        low=0,
    ),
    side_slope: FeatureValue | None = NumberPerFeature(
        "Side slope, horizontal per vertical",
        "Cuts the banks to a plane slope instead, as far as the bank width reaches. 2 rises 1 m in 2 m.",
        of="rivers",
        low=0,
    ),
    water: FeatureInput | None = Features(
        "Water of wide rivers",
        "Polygons. Each of their cells takes the level of the nearest river cell in the same polygon, so the water is "
        "level from bank to bank and falls downstream. A polygon without a river is left alone.",
        geometry="polygon",
    ),
    direction: str = Choice(
        "Direction of flow",
        "<b>auto</b>: keep the lines as they were drawn, but turn those that contradict their neighbours or clearly "
        "climb. <b>drawn</b>: each line flows from its first vertex to its last.",
        "auto",
        choices={
            "auto": "Automatic: turn the lines that were drawn upstream",
            "drawn": "Drawn: from each line's first vertex to its last",
        },
    ),
    min_slope: float = Number(
        "Least slope, as fall per length",
        "0.001 is a metre per kilometre. With 0, a river may run level. Above 0, every step falls, which needs a float "
        "output if the slope is small.",
        0,
        low=0,
        decimals=8,
        check=least_slope,
    ),
    max_cut: float | None = Number(
        "Deepest cut beyond the depth",
        "In the DEM's units. Where a river would be cut deeper, it starts anew from the DEM, as behind a dam, and the "
        "place is reported as blocked. If not set, there is no limit.",
        low=0,
    ),
    fill_voids: bool = Switch(
        "Fill missing cells in rivers",
        "Missing DEM cells in a river take its level. The level carries across them either way.",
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
    regions: OutputPath | bool | None = dem.regions_report(
        "line", "The lines, turned downstream, with their levels at both ends and their deepest cut."
    ),
    change: OutputPath | None = dem.CHANGE,
    profile: OutputPath | bool | None = ReportOutput(
        "Profile points",
        "A point for each river cell, with its distance to the outlet and its height before and after. For a large "
        "network, a file is much faster than a temporary layer.",
        geometry="point",
    ),
    chart: OutputPath | None = HtmlOutput(
        "Chart", "A page with the profile of the longest river before and after, the totals and the ten deepest cuts."
    ),
    progress: Progress | Feedback | None = None,
) -> RiverSummary:
    """Make the lines of `rivers` run downhill in the DEM `input`, and save it as `output`.

    This is `terraburn:burnrivers`. Bad input raises `TerraburnError`, a `ValueError`.
    """
    return job.run_job(Options(burn_rivers, locals()), progress, plan_river_burn, run)
