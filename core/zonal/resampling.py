"""Bringing the value rasters onto the grid."""

from __future__ import annotations

from collections.abc import Sequence

from ..feedback import Feedback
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
    values = [AlignedRaster(source, reference, options.align, feedback) for source in sources]
    if STATISTICS["sum"] in statistics:
        _warn_of_resampled_sums(values, feedback)
    return values


def _warn_of_resampled_sums(values: Sequence[AlignedRaster], feedback: Feedback) -> None:
    for raster in values:
        if raster.is_resampled:
            feedback.warn(
                f"'{raster.source.name}' is resampled, which repeats or drops cells, so its sums are not totals "
                "of the original. Make it the REFERENCE to keep them."
            )
