"""The two public burn functions."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any, Union

from ..dem.edit import BurnSummary
from ..engine.job import start
from ..features.opening import FeatureInput
from ..features.values import FeatureValue
from ..feedback import Feedback, Progress
from ..outputs.format import CreationOptions
from ..parameters import Options
from ..rasters.opening import RasterInput
from .plan import BurnPlan, plan_feature_burn, plan_mask_burn
from .run import run

OutputPath = Union[str, "os.PathLike[str]"]


def burn(
    input: RasterInput,
    mask: RasterInput,
    output: OutputPath,
    *,
    band: int = 1,
    mask_band: int = 1,
    method: str = "statistic",
    mask_values: str | float | Iterable[Any] | None = None,
    burn_values: str | float | Mapping[Any, float] | None = None,
    statistic: str = "min",
    percentile: float = 10,
    sample: str = "interior",
    offset: float = 0,
    connectivity: int | str = 8,
    apply: str = "always",
    fill_voids: bool = False,
    nodata: float | None = None,
    keep_fill_values: bool = False,
    data_type: str = "auto",
    creation_options: CreationOptions = None,
    change: OutputPath | None = None,
    regions: OutputPath | bool | None = None,
    align: bool = False,
    measure: str = "auto",
    z_unit: str = "auto",
    tile_size: int | None = None,
    threads: int | None = None,
    scheduler: object = None,
    checkpoint: OutputPath | None = None,
    progress: Progress | Feedback | None = None,
) -> BurnSummary:
    """Rewrite the DEM `input` inside the regions of the raster `mask`, and save it as `output`.

    The keywords are the parameters of `terraburn:burn` in lower case. `regions` is a path for the report, or True
    to get it in the summary only. `change` is a path for a raster of the new heights less the old ones.
    `progress(fraction, phase)` cancels by returning False, which raises `Cancelled`.
    Bad input raises `TerraburnError`, a `ValueError`.
    """
    options = Options(locals())
    feedback = Feedback.of(progress)
    return run_burn(plan_mask_burn(options, feedback), scheduler, feedback)


def burn_features(
    input: RasterInput,
    features: FeatureInput,
    output: OutputPath,
    *,
    band: int = 1,
    method: str = "statistic",
    burn_value: FeatureValue | None = None,
    statistic: str = "min",
    percentile: float = 10,
    sample: str = "interior",
    offset: FeatureValue = 0,
    cell_rule: str = "center",
    width: FeatureValue = 0,
    region_fields: str | Iterable[str] | None = None,
    end_radius: FeatureValue = 0,
    bank_width: FeatureValue = 0,
    side_slope: FeatureValue | None = None,
    taper: FeatureValue = 0,
    apply: str = "always",
    fill_voids: bool = False,
    nodata: float | None = None,
    keep_fill_values: bool = False,
    data_type: str = "auto",
    creation_options: CreationOptions = None,
    change: OutputPath | None = None,
    regions: OutputPath | bool | None = None,
    measure: str = "auto",
    z_unit: str = "auto",
    tile_size: int | None = None,
    threads: int | None = None,
    scheduler: object = None,
    checkpoint: OutputPath | None = None,
    progress: Progress | Feedback | None = None,
) -> BurnSummary:
    """Rewrite the DEM `input` under each polygon, line or point of `features`, and save it as `output`.

    The keywords are the parameters of `terraburn:burnfeatures` in lower case, and work as in `burn`.
    `burn_value`, `offset`, `side_slope` and the lengths each take a number, a field's name, or a sequence with a
    number per feature.
    """
    options = Options(locals())
    feedback = Feedback.of(progress)
    return run_burn(plan_feature_burn(options, feedback), scheduler, feedback)


def run_burn(plan: BurnPlan, scheduler: object, progress: Progress | Feedback | None) -> BurnSummary:
    feedback = start(plan.warnings, plan.sources, progress)
    return run(plan, scheduler, feedback)
