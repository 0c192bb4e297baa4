"""The public function that burns rivers."""

from __future__ import annotations

from ..burning.api import OutputPath
from ..engine.job import start
from ..features.opening import FeatureInput
from ..features.values import FeatureValue
from ..feedback import Feedback, Progress
from ..outputs.format import CreationOptions
from ..parameters import Options
from ..rasters.opening import RasterInput
from .plan import RiverPlan, plan_river_burn
from .report import RiverSummary
from .run import run


def burn_rivers(
    input: RasterInput,
    rivers: FeatureInput,
    output: OutputPath,
    *,
    band: int = 1,
    direction: str = "auto",
    method: str = "cut",
    depth: FeatureValue = 0,
    min_slope: float = 0,
    max_cut: float | None = None,
    width: FeatureValue = 0,
    bank_width: FeatureValue = 0,
    side_slope: FeatureValue | None = None,
    water: FeatureInput | None = None,
    fill_voids: bool = False,
    nodata: float | None = None,
    keep_fill_values: bool = False,
    data_type: str = "auto",
    creation_options: CreationOptions = None,
    change: OutputPath | None = None,
    regions: OutputPath | bool | None = None,
    profile: OutputPath | bool | None = None,
    chart: OutputPath | None = None,
    measure: str = "auto",
    z_unit: str = "auto",
    tile_size: int | None = None,
    threads: int | None = None,
    scheduler: object = None,
    checkpoint: OutputPath | None = None,
    progress: Progress | Feedback | None = None,
) -> RiverSummary:
    """Make the lines of `rivers` run downhill in the DEM `input`, and save it as `output`.

    The keywords are the parameters of `terraburn:burnrivers` in lower case, and work as in `burn`. `depth`, `width`,
    `bank_width` and `side_slope` each take a number, a field's name, or a sequence with a number per feature.
    `regions` and `profile` are each a path, or True to get that table in the summary only.
    """
    options = Options(locals())
    feedback = Feedback.of(progress)
    return run_river_burn(plan_river_burn(options, feedback), scheduler, feedback)


def run_river_burn(plan: RiverPlan, scheduler: object, progress: Progress | Feedback | None) -> RiverSummary:
    feedback = start(plan.warnings, plan.sources, progress)
    return run(plan, scheduler, feedback)
