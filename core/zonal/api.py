"""The public zonal statistics function."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..engine.job import start
from ..features.opening import FeatureInput
from ..feedback import Feedback, Progress
from ..parameters import Options
from ..rasters.opening import RasterInput
from ..tables.table import Table
from .plan import ZonalPlan, plan_zonal_statistics
from .run import run


def zonal_statistics(
    values: RasterInput | Iterable[RasterInput] | None = None,
    groupers: RasterInput | Iterable[RasterInput] | None = None,
    *,
    zones: FeatureInput | None = None,
    zone_fields: str | Iterable[str] | None = None,
    cell_rule: str = "auto",
    width: float | str | Sequence[object] = 0,
    weights: RasterInput | None = None,
    area_weight: str = "auto",
    statistics: str | Iterable[str] | None = ("sum", "mean"),
    percentiles: str | float | Iterable[float] | None = None,
    group_values: str | Mapping[str, Any] | None = None,
    bins: str | Mapping[str, Any] | None = None,
    keep_missing: bool = False,
    nodata: str | Mapping[str, float] | None = None,
    keep_fill_values: bool = False,
    bands: str | Mapping[str, Any] | None = None,
    band_layout: str = "columns",
    shares: bool = False,
    pivot: str | None = None,
    keep_geometry: bool = False,
    align: bool = False,
    resampling: str = "auto",
    reference: RasterInput | None = None,
    output: str | os.PathLike[str] | None = None,
    measure: str = "auto",
    tile_size: int | None = None,
    threads: int | None = None,
    scheduler: object = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Progress | Feedback | None = None,
) -> Table:
    """Summarise the rasters `values` for each combination of zone and labels that occurs.

    The keywords are the parameters of `terraburn:zonalstatistics` in lower case; with `output` the table is also
    saved. `progress(fraction, phase)` cancels by returning False, which raises `Cancelled`. Bad input raises
    `TerraburnError`, a `ValueError`.
    """
    options = Options(locals())
    feedback = Feedback.of(progress)
    return run_zonal_statistics(plan_zonal_statistics(options, feedback), scheduler, feedback)


def run_zonal_statistics(plan: ZonalPlan, scheduler: object, progress: Progress | Feedback | None) -> Table:
    feedback = start(plan.warnings, plan.sources, progress)
    return run(plan, scheduler, feedback)
