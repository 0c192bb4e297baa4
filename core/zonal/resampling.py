"""Bringing the value rasters onto the grid of a zonal run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .. import choices
from ..engine.resampling.raster import ResampledRaster
from ..errors import TerraburnError
from ..feedback import Feedback, QuietFeedback
from ..parsing import choice, switch
from ..rasters.aligned import AlignedRaster, Reference
from ..rasters.stack import BandStack
from ..statistics import STATISTICS, Statistic
from .grid import is_finer
from .inputs import Inputs
from .options import ZonalOptions


class Values(NamedTuple):
    """The value rasters on the grid."""

    stack: BandStack
    # By the name of a statistic, the same bands as RESAMPLING 'auto' reads them for it, where that is another way.
    for_statistic: Mapping[str, BandStack]


def resampling_method(options: ZonalOptions) -> str:
    method = choice("RESAMPLING", options.resampling, choices.RESAMPLINGS)
    if method not in ("auto", "nearest") and not switch("ALIGN", options.align):
        raise TerraburnError(
            f"RESAMPLING '{method}' needs ALIGN, without which nothing is resampled. "
            "Turn on ALIGN, or set RESAMPLING to 'auto'."
        )
    return method


def aligned_values(
    inputs: Inputs,
    reference: Reference,
    options: ZonalOptions,
    statistics: Sequence[Statistic],
    are_densities: bool,
    feedback: Feedback,
) -> Values:
    method = resampling_method(options)
    nearest = [AlignedRaster(source, reference, options.align, feedback) for source in inputs.values]
    resampled = [raster for raster in nearest if raster.is_resampled]

    def stack(some: Sequence[AlignedRaster], by: str) -> BandStack:
        # Their warnings have been given above.
        others = {raster: ResampledRaster(raster.source, reference, by, QuietFeedback()) for raster in some}
        return BandStack([others.get(raster, raster) for raster in nearest])

    if method != "auto":
        _check_meaning(method, [raster.source.name for raster in resampled], are_densities, statistics, feedback)
        return Values(BandStack(nearest) if method == "nearest" else stack(resampled, method), {})

    # A value that is multiplied by an area or a weight is a rate, and holds for each part of its cell as it is.
    amounts = [] if are_densities or inputs.weights else resampled
    finer = [raster for raster in resampled if inputs.reference and is_finer(raster.source, reference)]
    ways = {"sum": (amounts, "sum"), "count": (amounts, "count"), "mean": (finer, "average")}
    if not amounts:
        ways["sum"] = (finer, "average")
    sampled = [statistic.name for statistic in statistics if statistic.name not in ways]
    for raster in finer if sampled else ():
        feedback.warn(
            f"'{raster.source.name}' has finer cells than the REFERENCE, so its {', '.join(sampled)} can use only one "
            "of them in each cell of the grid. Clear REFERENCE to use them all."
        )
    wanted = {statistic.name: ways[statistic.name] for statistic in statistics if statistic.name in ways}
    return Values(BandStack(nearest), {name: stack(some, by) for name, (some, by) in wanted.items() if some})


def _check_meaning(
    method: str, resampled: Sequence[str], are_densities: bool, statistics: Sequence[Statistic], feedback: Feedback
) -> None:
    """`resampled` are the names of the value rasters that are on another grid."""
    if method != "nearest" and not resampled:
        feedback.warn(
            f"RESAMPLING '{method}' does nothing, since no value raster is on another grid. To resample them, "
            "make the raster whose grid they should take the REFERENCE."
        )
    for name in resampled:
        if method == "sum" and are_densities:
            raise TerraburnError(
                f"RESAMPLING 'sum' takes '{name}' for amounts per cell, but AREA_WEIGHT takes it for a density. "
                "For a density, set RESAMPLING to 'average'. For amounts, set AREA_WEIGHT to 'auto'."
            )
        if method != "sum" and not are_densities and STATISTICS["sum"] in statistics:
            feedback.warn(
                f"'{name}' is resampled by '{method}', so its sums are not totals of the original. "
                "To keep them, set RESAMPLING to 'auto'."
            )
