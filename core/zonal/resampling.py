"""Bringing the value rasters onto the grid."""

from __future__ import annotations

from collections.abc import Sequence

from .. import choices
from ..engine.resampling.raster import ResampledRaster
from ..errors import TerraburnError
from ..feedback import Feedback, QuietFeedback
from ..parsing import choice, switch
from ..rasters.aligned import AlignedRaster
from ..rasters.source import RasterSource
from ..statistics import STATISTICS, Statistic
from .options import ZonalOptions


def aligned_values(
    sources: Sequence[RasterSource],
    reference: RasterSource,
    options: ZonalOptions,
    statistics: Sequence[Statistic],
    feedback: Feedback,
) -> list[AlignedRaster]:
    method = choice("RESAMPLING", options.resampling, choices.RESAMPLINGS)
    if method != "nearest" and not switch("ALIGN", options.align):
        raise TerraburnError(
            f"RESAMPLING '{method}' needs ALIGN, without which nothing is resampled. "
            "Turn on ALIGN, or set RESAMPLING to 'nearest'."
        )
    values = [AlignedRaster(source, reference, options.align, feedback) for source in sources]
    resampled = [raster.source.name for raster in values if raster.is_resampled]
    _check_meaning(method, resampled, options, statistics, feedback)
    if method == "nearest":
        return values
    # Its warnings have been given above.
    return [
        ResampledRaster(raster.source, reference, method, QuietFeedback()) if raster.is_resampled else raster
        for raster in values
    ]


def _check_meaning(
    method: str, resampled: Sequence[str], options: ZonalOptions, statistics: Sequence[Statistic], feedback: Feedback
) -> None:
    """`resampled` are the names of the value rasters that are on another grid."""
    are_densities = choice("AREA_WEIGHT", options.area_weight, choices.AREA_WEIGHTS) != "none"
    if method != "nearest" and not resampled:
        feedback.warn(
            f"RESAMPLING '{method}' does nothing, since no value raster is on another grid. To resample them, "
            "make the raster whose grid they should take the REFERENCE."
        )
    for name in resampled:
        if method == "sum" and are_densities:
            raise TerraburnError(
                f"RESAMPLING 'sum' takes '{name}' for amounts per cell, but AREA_WEIGHT takes it for a density. "
                "For a density, set RESAMPLING to 'average'. For amounts, set AREA_WEIGHT to 'none'."
            )
        if method != "sum" and not are_densities and STATISTICS["sum"] in statistics:
            feedback.warn(
                f"'{name}' is resampled by '{method}', so its sums are not totals of the original. "
                "To keep them, set RESAMPLING='sum' or make it the REFERENCE."
            )
