"""The two public burn functions. They check everything, and only then load the compiled engine."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Any

from .. import choices
from ..features.source import FeatureInput, open_features
from ..feedback import Feedback, Progress
from ..installation import require_numba
from ..parsing import choice, is_empty, number
from ..rasters.aligned import Source
from ..rasters.gdal_raster import Raster, RasterInput
from ..writing.raster_format import CreationOptions
from .feature_values import FeatureValue, FeatureValues
from .request import OutputPath, Request, Rule
from .selection import Selection
from .summary import BurnSummary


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
    data_type: str = "same",
    creation_options: CreationOptions = None,
    regions: OutputPath | bool | None = None,
    align: bool = False,
    measure: str = "auto",
    z_unit: str = "auto",
    tile_size: int | None = None,
    threads: int | None = None,
    scheduler: Any = None,
    progress: Progress | Feedback | None = None,
) -> BurnSummary:
    """Rewrite the DEM `input` inside the regions of the raster `mask`, and save it as `output`.

    The keywords are the parameters of `terraburn:burn` in lower case. `regions` is a path for the report, or True
    to get it in the summary only. `progress(fraction, phase)` cancels by returning False, which raises `Cancelled`.
    Bad input raises `TerraburnError`, a `ValueError`.
    """
    feedback = Feedback.of(progress)
    method = choice("METHOD", method, choices.METHODS)
    rule = Rule.parse(method, statistic, percentile, sample, connectivity, apply, fill_voids)
    nodata = _nodata(nodata)
    with closing(Raster(input, band, nodata)) as dem, closing(Raster(mask, mask_band)) as classes:
        source = Source(classes, dem, align, feedback)
        selection = Selection(source.band, method, mask_values, burn_values, offset)
        outputs = (output, regions, nodata, data_type, creation_options)
        request = Request(
            rule, [dem, classes], (), *outputs, tile_size, threads, scheduler, feedback, measure=measure, z_unit=z_unit
        )
        request.warn_of_unused("BURN_VALUES", burn_values, offset, percentile)
        request.warn_of_rounding(selection.possible_amounts)
        feedback.phase("Starting", 0.01)
        require_numba()
        from .mask_regions import survey_mask
        from .run import run

        return run(request, lambda runner: survey_mask(request, source, selection, runner))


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
    apply: str = "always",
    fill_voids: bool = False,
    nodata: float | None = None,
    data_type: str = "same",
    creation_options: CreationOptions = None,
    regions: OutputPath | bool | None = None,
    measure: str = "auto",
    z_unit: str = "auto",
    tile_size: int | None = None,
    threads: int | None = None,
    scheduler: Any = None,
    progress: Progress | Feedback | None = None,
) -> BurnSummary:
    """Rewrite the DEM `input` under each polygon, line or point of `features`, and save it as `output`.

    The keywords are the parameters of `terraburn:burnfeatures` in lower case, and work as in `burn`.
    `burn_value`, `offset` and `width` each take a number, a field's name, or a sequence with a number per feature.
    """
    feedback = Feedback.of(progress)
    method = choice("METHOD", method, choices.FEATURE_METHODS)
    rule = Rule.parse(method, statistic, percentile, sample, 8, apply, fill_voids)
    touched = choice("CELL_RULE", cell_rule, choices.BURN_CELL_RULES) == "touched"
    nodata = _nodata(nodata)
    source = open_features(features)
    values = FeatureValues(source, method, burn_value, offset, width)
    with closing(Raster(input, band, nodata)) as dem:
        outputs = (output, regions, nodata, data_type, creation_options)
        request = Request(
            rule, [dem], source.files, *outputs, tile_size, threads, scheduler, feedback, measure=measure, z_unit=z_unit
        )
        request.warn_of_unused("BURN_VALUE", burn_value, offset, percentile)
        feedback.phase("Starting", 0.01)
        require_numba()
        from .feature_regions import survey_features
        from .run import run

        return run(request, lambda _runner: survey_features(request, source, values, touched))


def _nodata(given: float | None) -> float | None:
    is_nan = given != given  # NaN is missing anyway.
    return None if is_empty(given) or is_nan else number("NODATA", given)
